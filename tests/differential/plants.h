/* Every input that a truth meets, planted in the query as engines see it, whose graph may have been
 * rewritten. They trap a wrong range, bound or closed goal even where the verdict comes out right.
 */
#ifndef TESTS_DIFFERENTIAL_PLANTS_H
#define TESTS_DIFFERENTIAL_PLANTS_H

#include "differential/truth.h"
#include "ir/query.h"
#include "verify/front.h"

/* What the region's inputs show of one goal. */
struct goal_truth {
    double least; /* at least the value of its largest row */
    bool breaks;  /* an input that breaks the property reaches it */
};

struct plants {
    struct truth *truth;
    struct qv_query *query; /* that no engine has seen */
    const struct qv_front *front;
    struct truth rewritten;
    double *steps;

    struct qv_range **seen; /* covers their values */
    struct goal_truth *goals;
    bool breaks_elsewhere; /* on a device that rounds otherwise */
    struct qv_error fault; /* the first */
};

/* Plants whatever the truth explores from now on. */
void plants_init(struct plants *plants, struct truth *truth, struct qv_query *query,
                 const struct qv_front *front, struct qv_arena *arena);

/* Plants the worst input as devices that round its float sums otherwise would compute it. */
void plants_add_devices(struct plants *plants);

/* The values on the engines' graph of the input that the truth judged last. */
double *const *plants_values(struct plants *plants, const double *input, double margin);

/* False if a query on the same graph and box has lost a plant. */
bool plants_check(const struct plants *plants, const struct qv_query *query,
                  struct qv_error *fault);

#endif
