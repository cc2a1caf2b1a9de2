/* A folder with a file for each tensor, which holds its values for one sample after another. */
#ifndef QV_CLI_RELEASE_DUMP_H
#define QV_CLI_RELEASE_DUMP_H

#include "read/model.h"
#include "read/samples.h"

#include <stdio.h>

/* The file of a tensor in a dump that qverify writes. NULL if memory runs out. */
char *qv_dump_path(const char *folder, const struct qv_model_tensor *tensor,
                   struct qv_arena *arena);

/* Sets the path of each tensor that has a file, and fails if none has. */
bool qv_dump_find(const char *folder, const struct qv_model_tensor *tensors, size_t count,
                  const char **paths, struct qv_arena *arena, struct qv_error *error);

/* One file of a device's dump. A zeroed struct is closed. */
struct qv_dump_file {
    const char *path;
    const struct qv_model_tensor *tensor;
    FILE *raw;
    struct qv_samples samples;
};

/* Fails unless it has `rows` rows. Close it even then. */
bool qv_dump_open(struct qv_dump_file *file, const char *path, const struct qv_model_tensor *tensor,
                  size_t rows, struct qv_error *error);
void qv_dump_close(struct qv_dump_file *file);

/* Rows are read in order. `room` is as large as `values`. */
bool qv_dump_read(struct qv_dump_file *file, size_t row, double *values, void *room,
                  struct qv_error *error);

#endif
