/* One query as a user would ask it: the text of its files and its options. */
#ifndef TESTS_DIFFERENTIAL_TRIAL_H
#define TESTS_DIFFERENTIAL_TRIAL_H

#include "base/error.h"

/* Starts a comment at the end of a model that gives one input of the region. */
#define TRIAL_PLANT "# planted"

/* Owns its texts. */
struct trial {
    char *model;   /* a .qnn, which carries the question if there is no other */
    char *vnnlib;  /* may be empty */
    char *options; /* a line "NAME VALUE" for each */
};

/* Formats into a new string. Like the rest of the tester, it aborts if memory runs out. */
char *text_new(const char *format, ...) QV_PRINTF(1);

struct trial trial_copy(const struct trial *trial);
void trial_free(struct trial *trial);

/* The files are STEM.qnn, with the options in comments at its top, and perhaps STEM.vnnlib. */
bool trial_write(const struct trial *trial, const char *stem, const char *remark,
                 struct qv_error *error);
bool trial_read(struct trial *trial, const char *model_path, struct qv_error *error);

#endif
