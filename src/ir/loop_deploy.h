/* Equilibrium models as they are deployed. docs/equilibrium.md states the rules.
 *
 * Each of these makes a new graph with the same ports. The old graph must outlive it. */
#ifndef QV_IR_LOOP_DEPLOY_H
#define QV_IR_LOOP_DEPLOY_H

#include "ir/requantise.h"

enum { QV_MOST_ITERATIONS = 1000 };

enum qv_splitting { QV_FORWARD_BACKWARD, QV_PEACEMAN_RACHFORD };

struct qv_iteration {
    size_t count;
    enum qv_splitting splitting;
    double step; /* 0 for that of each loop */
};

/* A graph in which each loop has become some steps of a solver, from z = 0. */
struct qv_unrolled {
    struct qv_graph *graph;
    qv_id *origin; /* per node, the old one that it comes from; in the graph's arena */
};

/* The caller frees the graph even on failure. */
bool qv_loop_unroll(const struct qv_graph *graph, struct qv_iteration iteration,
                    struct qv_unrolled *unrolled, struct qv_error *error);

/* --bits on the steps. `bits` has widths for the layers of the old graph. A device runs one loop,
 * so its steps share a width and a range. The result is as for qv_requantise. */
bool qv_unrolled_requantise(const struct qv_graph *old, const struct qv_unrolled *unrolled,
                            const struct qv_bits *bits, struct qv_graph **result,
                            struct qv_error *error);

/* qv_requantise on a graph that keeps its loops, which rounds the weights alone. Fails if a loop is
 * then no longer strongly monotone. */
bool qv_loop_requantise(const struct qv_graph *graph, const struct qv_bits *bits,
                        struct qv_graph **result, struct qv_error *error);

#endif
