/* Seeded random graphs that are too large to enumerate, with the shapes, types and extremes that
 * vector kernels get wrong. */
#ifndef TESTS_RUN_SHAPES_H
#define TESTS_RUN_SHAPES_H

#include "base/random.h"
#include "ir/graph.h"

struct qv_graph *shapes_graph(uint64_t seed);

/* An input that the graph can take, often at the ends of its range. */
void shapes_input(const struct qv_graph *graph, struct qv_random *random, double *input);

#endif
