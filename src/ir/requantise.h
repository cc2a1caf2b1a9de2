/* The network as deployed at fewer bits. docs/bits.md states the rule.
 *
 * A layer is a LOOP node, or an AFFINE node with a trained term. Its width bounds its weights and
 * the hidden activations that it produces. */
#ifndef QV_IR_REQUANTISE_H
#define QV_IR_REQUANTISE_H

#include "ir/graph.h"

enum { QV_BITS_KEEP = 0, QV_MOST_BITS = 16 };

/* One width for every layer, or one per layer in the graph's order. QV_BITS_KEEP is `f`. */
struct qv_bits {
    size_t count;
    uint8_t width[QV_MOST_NODES];
};

/* Reads the value of --bits, such as "4" or "8,4,f". */
bool qv_bits_parse(const char *text, struct qv_bits *bits, struct qv_error *error);

/* Fails unless the widths are as many as the graph needs. */
bool qv_bits_check(const struct qv_graph *graph, const struct qv_bits *bits,
                   struct qv_error *error);

bool qv_node_is_layer(const struct qv_node *node);
size_t qv_layer_count(const struct qv_graph *graph);

/* Sets `seen` on every node, in place of any earlier one, from `count` inputs that lie one after
 * the other and within the input's range. */
bool qv_calibrate(struct qv_graph *graph, const double *inputs, size_t count,
                  struct qv_error *error);

/* Makes a new graph with the same ports, which the caller frees. It shares nothing with an old one
 * that has no loops. If nothing is wider than asked, this succeeds and *result is NULL. */
bool qv_requantise(const struct qv_graph *graph, const struct qv_bits *bits,
                   struct qv_graph **result, struct qv_error *error);

#endif
