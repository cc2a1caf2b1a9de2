/* Samples as a file holds them, turned into a model's inputs one row at a time. */
#ifndef QV_VERIFY_INPUTS_H
#define QV_VERIFY_INPUTS_H

#include "read/samples.h"
#include "verify/region.h"

struct qv_inputs {
    const struct qv_units *units;
    const char *name; /* for messages */
    struct qv_samples samples;
    bool borrowed; /* the values belong to someone else */
    size_t count;

    bool ready;                /* the values are the model's inputs as they stand */
    struct qv_range plausible; /* normal values beyond this were not scaled for the model */

    /* If not 0, each sample is a matrix with this many columns, to be transposed. */
    size_t columns;

    bool uniform;  /* every channel is scaled alike */
    bool unscaled; /* the values are normal as they stand */
};

/* Reads a file, and settles how its types and axes meet the model's. */
bool qv_inputs_read(struct qv_inputs *inputs, const char *path, const struct qv_units *units,
                    const struct qv_options *options, struct qv_error *error);

/* Takes rows of input values if `ready`, and else of normal ones. They must outlive `inputs`. */
void qv_inputs_borrow(struct qv_inputs *inputs, const struct qv_array *values, bool ready,
                      const char *name, const struct qv_units *units);

void qv_inputs_release(struct qv_inputs *inputs);

/* The row's values before they are rounded to the input's type, and after. Only a row that passes
 * qv_inputs_check has a meaning. */
void qv_inputs_load(const struct qv_inputs *inputs, size_t row, struct qv_sample *sample);

/* The input value that qv_inputs_load makes of each byte, valid or not. False unless the samples
 * are bytes in the model's order, and all are scaled alike. */
bool qv_inputs_tabulate(const struct qv_inputs *inputs, double table[256]);

/* Loads a row, and fails unless it is a valid input within the range in force. */
bool qv_inputs_check(const struct qv_inputs *inputs, size_t row, struct qv_sample *sample,
                     struct qv_error *error);

/* A large file is read as its rows are needed. Fails if it was written to in the meantime. */
bool qv_inputs_check_unchanged(const struct qv_inputs *inputs, struct qv_error *error);

/* A quick answer for an input that takes every value of its type. False if in doubt. */
bool qv_inputs_valid_by_type(const struct qv_inputs *inputs);

/* Checks the rows listed, or the first `count` if that is NULL, and loads few of them. */
bool qv_inputs_check_rows(const struct qv_inputs *inputs, const size_t *rows, size_t count,
                          struct qv_sample *scratch, struct qv_error *error);

/* Whether the rows that pass the check are input values as they lie in memory. */
bool qv_inputs_plain(const struct qv_inputs *inputs);

/* Covers the input values of every row, leaving out those that are not finite. */
struct qv_range qv_inputs_hull(const struct qv_inputs *inputs, struct qv_sample *scratch);

#endif
