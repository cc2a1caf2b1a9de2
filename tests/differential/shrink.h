/* Making a failing trial small enough to read. It edits the text, so it knows no kind of node. */
#ifndef TESTS_DIFFERENTIAL_SHRINK_H
#define TESTS_DIFFERENTIAL_SHRINK_H

#include "differential/trial.h"

typedef bool trial_test(const struct trial *trial, void *context);

/* Keeps each simplification after which the trial still fails, until none does or the deadline
 * passes. */
void trial_shrink(struct trial *trial, trial_test *fails, void *context, double deadline);

#endif
