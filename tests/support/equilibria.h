/* Seeded equilibrium models on a box of real inputs, and samples of their fixed points. */
#ifndef TESTS_SUPPORT_EQUILIBRIA_H
#define TESTS_SUPPORT_EQUILIBRIA_H

#include "ir/query.h"

/* W = (1 - m) I - A'A + B - B', by columns. A has fewer rows than columns, so no more than m is
 * true of I - W. */
double *random_feedback(struct qv_random *random, size_t size, double monotonicity,
                        struct qv_arena *arena);

enum { EQUILIBRIUM_INPUTS = 12, EQUILIBRIUM_LOOP = 2, EQUILIBRIUM_OUTPUT = 3 };

/* The property is broken where the one output is at most `threshold`. */
struct equilibrium {
    struct qv_graph *graph;
    struct qv_random random;
    double monotonicity;
    size_t neurons;
    double lower[EQUILIBRIUM_INPUTS], upper[EQUILIBRIUM_INPUTS];

    /* The last sample: its place in the box from -1 to 1, and the value of every node. */
    double place[EQUILIBRIUM_INPUTS];
    double **values;
};

struct equilibrium equilibrium_new(uint64_t seed);

/* One whose I - W is monotone by far less than its size, on a small box. */
struct equilibrium equilibrium_new_weak(uint64_t seed);
void equilibrium_free(struct equilibrium *equilibrium);

/* Mostly at corners, where sets are tight. Returns the output. */
double equilibrium_sample(struct equilibrium *equilibrium);

/* The sample with the least output of a few hundred. */
double equilibrium_plant(struct equilibrium *equilibrium);

struct qv_query *equilibrium_query(struct equilibrium *equilibrium, double threshold);

#endif
