/* Two networks as one graph, on the first one's input.
 *
 * Nodes that compute the same are there once. The graph has no head: its output is the first
 * network's last node, and then the second's. */
#ifndef QV_COMPARE_PRODUCT_H
#define QV_COMPARE_PRODUCT_H

#include "ir/graph.h"

struct qv_product_graph {
    struct qv_graph *graph;
    const struct qv_graph *sides[2];
    qv_id *places[2]; /* of each side's nodes; QV_NO_NODE for one that is not needed */
    qv_id last[2];
    struct qv_graph *alone[2]; /* each side on the shared input, with its head */
    bool one_runtime;
    size_t outputs; /* of one side */
};

/* The map from the first network's inputs within `range` to the second's: the same real number,
 * which meets `rule` if the second takes integers. NULL on failure. */
struct qv_graph *qv_adapter_new(const struct qv_graph *first, struct qv_range range,
                                const struct qv_graph *second, const struct qv_rule *rule,
                                struct qv_error *error);

/* Whether two tensors of one size hold their values in the same order. A flat one suits any. */
bool qv_axes_agree(const struct qv_port *first, const struct qv_port *second);

/* The three graphs must outlive the product. The caller releases it even on failure. */
bool qv_product_make(struct qv_product_graph *product, const struct qv_graph *first,
                     const struct qv_graph *adapter, const struct qv_graph *second,
                     bool one_runtime, struct qv_error *error);
void qv_product_release(struct qv_product_graph *product);

#endif
