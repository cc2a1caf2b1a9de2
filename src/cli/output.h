/* Files that the program writes. None replaces an input, and none replaces an existing file before
 * it is itself worth having. */
#ifndef QV_CLI_OUTPUT_H
#define QV_CLI_OUTPUT_H

#include "cli/command.h"

#include <jansson.h>
#include <stdio.h>

struct qv_output {
    const char *name; /* as the user gave it */
    FILE *stream;
    /* Where the bytes go: a new file beside the target until it is published. A device or a pipe
     * is written directly. */
    char *path;
    char *target; /* NULL once `path` is the target */
};

/* Fails if a path is, or lies in, something that the invocation reads. */
bool qv_output_check(const struct qv_invocation *call, const char *name, struct qv_error *error);

/* Whether a path that exists is a file or folder that is read, or lies in it. */
bool qv_output_within(const char *name, const char *input);

/* Makes a folder to write in, with its parents. `option` is for messages. */
bool qv_output_make_folder(const struct qv_invocation *call, const char *option, const char *folder,
                           struct qv_error *error);

/* Whether a name is "-", or the file that standard output goes to. */
bool qv_output_is_standard(const char *name);

/* Fails if another run is writing the same file. On failure there is nothing to close. */
bool qv_output_open(struct qv_output *output, const struct qv_invocation *call, const char *name,
                    struct qv_error *error);

/* Puts what is written so far in the target's place. The stream stays open. */
bool qv_output_publish(struct qv_output *output, struct qv_error *error);

/* Publishes the output, unless the error is set, in which case an unpublished one is dropped.
 * A zeroed output is allowed. False if the error is then set. */
bool qv_output_close(struct qv_output *output, struct qv_error *error);

/* Writes a whole file through a function that takes a path, such as qv_npy_write. */
typedef bool qv_array_writer(const char *path, const struct qv_array *array,
                             struct qv_error *error);
bool qv_output_array(const struct qv_invocation *call, const char *name, qv_array_writer *writer,
                     const struct qv_array *array, struct qv_error *error);

/* Opens --json, if it is given, and publishes it with its first record, which this uses up. */
bool qv_output_open_json(struct qv_output *output, const struct qv_invocation *call, json_t *first,
                         struct qv_error *error);

/* Uses up a record. Its line reaches the file whole. Does nothing to an output that is not open. */
bool qv_output_record(struct qv_output *output, json_t *record, struct qv_error *error);

/* Where text for people goes: standard error if JSON has standard output. */
FILE *qv_output_people(const struct qv_output *json);

#endif
