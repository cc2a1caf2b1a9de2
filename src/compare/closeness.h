/* Bounds on how far two networks of the same build drift apart, layer by layer.
 *
 * Each element b of the second network is tied to its twin a in the first: b - ratio * a lies in a
 * range. The ratios are guesses, and the ranges hold for any of them. Where the networks are close
 * the ranges stay narrow however much a itself varies (Paulsen et al., ReluDiff, ICSE 2020). */
#ifndef QV_COMPARE_CLOSENESS_H
#define QV_COMPARE_CLOSENESS_H

#include "compare/product.h"
#include "ir/query.h"

struct qv_tie {
    double ratio;
    struct qv_range rest;
};

/* The ties of the last nodes, within the ranges of a query on the product. NULL if the layers do
 * not pair up, or time or memory runs out. */
const struct qv_tie *qv_closeness_ties(const struct qv_product_graph *product,
                                       const struct qv_query *query, struct qv_arena *arena);

/* Covers second * b - first * a for one output. `ties` may be NULL. */
struct qv_range qv_closeness_spread(const struct qv_product_graph *product,
                                    const struct qv_ranges *ranges, const struct qv_tie *ties,
                                    size_t index, double first, double second);

#endif
