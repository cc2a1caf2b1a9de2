/* Growing a random network. Each layer is fitted to the values that some inputs of the region give
 * the last one, so that its steps and corners lie where they matter. */
#ifndef TESTS_DIFFERENTIAL_MAKER_H
#define TESTS_DIFFERENTIAL_MAKER_H

#include "differential/truth.h"

#include <stdio.h>

enum { PROBES = 8, MOST_MADE_NODES = 96, MOST_MADE_INPUTS = 128 };

struct maker_style {
    bool real_input;
    bool floats;  /* some layers are real */
    bool dyadic;  /* real weights and scales are short in binary, so that ties are exact */
    bool extreme; /* real weights of any magnitude */
    bool big;     /* integers beyond 24 bits */
    bool wide;    /* too many inputs to enumerate */
    bool low_bit; /* few levels and small weights */
    bool binary;  /* signs and ternary weights */
    bool loop;    /* the first hidden layer is an equilibrium */
};

struct maker {
    struct qv_random random;
    struct maker_style style;
    struct qv_graph *graph;
    bool failed; /* the graph refused a node, and the input stands in for it */

    /* The region is around a sample if the radius is not NaN. */
    double lower[MOST_MADE_INPUTS], upper[MOST_MADE_INPUTS], sample[MOST_MADE_INPUTS];
    double radius;
    double *probes[PROBES][MOST_MADE_NODES];

    struct qv_property property;
    struct truth truth;
};

static inline int maker_between(struct maker *maker, int least, int most)
{
    return qv_random_between(&maker->random, least, most);
}

static inline bool maker_one_in(struct maker *maker, int count)
{
    return qv_random_below(&maker->random, (uint64_t)count) == 0;
}

static inline double maker_real(struct maker *maker, double least, double most)
{
    return least + (most - least) * qv_random_unit(&maker->random);
}

#define MAKER_CHOOSE(maker, ...)                                      \
    ((const double[]){__VA_ARGS__})[qv_random_below(&(maker)->random, \
                                                    QV_COUNT(((const double[]){__VA_ARGS__})))]
#define MAKER_NEW(maker, type, count) QV_NEW(&(maker)->graph->arena, type, count)

/* Void once another node is added. */
static inline const struct qv_node *maker_node(const struct maker *maker, qv_id id)
{
    return &maker->graph->nodes[id];
}

static inline double maker_round(double value, bool integer)
{
    return integer ? rint(value) : (float)qv_clamp(value, -FLT_MAX, FLT_MAX);
}

qv_id maker_add(struct maker *maker, struct qv_node node);

/* The range over the probes of elements first, first + stride, and so on. */
struct qv_range maker_seen(const struct maker *maker, qv_id id, size_t first, size_t stride);

/* A dense sum has `size` elements; others may have more or fewer. */
qv_id maker_sum(struct maker *maker, qv_id source, size_t size);
qv_id maker_dense(struct maker *maker, qv_id source, size_t size);
qv_id maker_pool(struct maker *maker, qv_id source);
qv_id maker_loop(struct maker *maker, qv_id source);
qv_id maker_map(struct maker *maker, qv_id source);
void maker_head(struct maker *maker, qv_id output);

/* Makes the region and the graph. The caller frees the graph even on failure. */
bool maker_network(struct maker *maker);

/* Chooses a property and finds its worst input. */
bool maker_question(struct maker *maker);

/* Moves the property to where it just holds; or, after that, to where it just breaks. */
void maker_place(struct maker *maker, bool breaks);

/* Writes the model with its question, and the property's own file if it needs one. */
bool maker_write(struct maker *maker, FILE *model, FILE *vnnlib);

#endif
