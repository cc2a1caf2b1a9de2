/* Seeded random networks that are small enough to enumerate, and their true answers. */
#ifndef TESTS_SUPPORT_NETWORKS_H
#define TESTS_SUPPORT_NETWORKS_H

#include "ir/query.h"

enum family {
    FAMILY_INT8,    /* dense, TFLite rounding, multipliers on and beside ties */
    FAMILY_LOW_BIT, /* dense, 2 to 4 bits */
    FAMILY_BINARY,  /* ternary weights; sign and multi-threshold neurons, some falling */
    FAMILY_CONV,    /* padded and depthwise convolutions, a residual sum, max pool */
    FAMILY_TABLES,  /* lookup tables that are not monotone, sparse terms, integer ReLU */
    FAMILY_SOFTMAX, /* int8 with a softmax that merges close logits */
    FAMILY_MIXED,   /* float and integer layers on integer inputs */
    FAMILY_COUNT,
    FAMILY_DEEP, /* five layers of float ReLUs; too slow for some engines, so not counted */
    FAMILY_LOOP  /* equilibria, which most engines decline */
};

enum { MOST_INPUTS = 16 };

struct instance {
    struct qv_graph *graph;
    double lower[MOST_INPUTS], upper[MOST_INPUTS];
    struct qv_property property;

    /* From enumeration with the exact evaluator. */
    bool broken;
    double worst_margin;
    double worst_input[MOST_INPUTS];
};

/* The property is a class, or for one seed in four comparisons; either way it is usually close to
 * the edge. */
struct instance instance_new(enum family family, uint64_t seed);
void instance_free(struct instance *instance);

struct qv_query *instance_query(const struct instance *instance);

/* Steps through the region like an odometer, from `lower`. False after the last input. */
bool instance_next(const struct instance *instance, double *input);

/* Fails the test if the query's verdict, margin or ranges contradict enumeration. */
void instance_check(const struct instance *instance, const struct qv_query *query, uint64_t seed);

/* Checks an engine on seeds 0 to count - 1, and returns how many it decided. */
size_t check_engine(void (*engine)(struct qv_query *), enum family family, size_t count);

#endif
