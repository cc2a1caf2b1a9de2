/* The results of a batch as a table for people, and their summary. */
#ifndef QV_CLI_LISTING_H
#define QV_CLI_LISTING_H

#include "verify/batch.h"

#include <stdio.h>

/* Rows wait in a window of fixed size to be printed in order. One that is later than that is
 * printed when it comes. */
struct qv_listing {
    struct qv_arena arena;
    const struct qv_plan *plan;
    size_t next, window;
    struct qv_result *waiting;
    bool *present;
    size_t (*by_radius)[QV_OUTCOME_COUNT];
    FILE *stream; /* NULL leaves out the rows */
};

/* False if memory runs out. Release the arena in either case. */
bool qv_listing_init(struct qv_listing *listing, const struct qv_plan *plan);

/* Adds a result of an earlier run to the summary alone. */
void qv_listing_count(struct qv_listing *listing, size_t number, enum qv_outcome outcome);

/* Prints the heading. */
void qv_listing_start(struct qv_listing *listing, FILE *stream);
void qv_listing_add(struct qv_listing *listing, const struct qv_result *result);

/* Prints the rows that still wait, then the summary on `people`. */
void qv_listing_finish(struct qv_listing *listing, const struct qv_tally *tally, FILE *people);

#endif
