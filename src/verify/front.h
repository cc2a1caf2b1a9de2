/* A graph without its input quantiser.
 *
 * Where the input feeds only a staircase, all that matters of an input is the step that it lands
 * on, and a box of inputs lands on exactly a box of steps. Engines then see whole numbers, and
 * neither relax the quantiser nor search within a step. */
#ifndef QV_VERIFY_FRONT_H
#define QV_VERIFY_FRONT_H

#include "ir/property.h"

struct qv_front {
    /* Borrows the arrays of the original, which must outlive it. NULL if there is no such front. */
    struct qv_graph *graph;

    const struct qv_graph *original;
    const struct qv_node *stairs;
    /* The new input is the piece of the staircase plus this, which makes it the level itself where
     * the levels count up by one. */
    double offset;
};

/* False only on failure. */
bool qv_front_init(struct qv_front *front, const struct qv_graph *graph, struct qv_error *error);
void qv_front_release(struct qv_front *front);

/* Maps an input of the original graph to the new one. It never decreases, so it maps the ends of a
 * box to the ends of its image. */
void qv_front_map(const struct qv_front *front, const double *input, double *steps);

/* The same for one value. */
static inline double qv_front_step(const struct qv_front *front, size_t i, double value)
{
    return front->offset + (double)qv_table_find(qv_node_table(front->stairs, i), value);
}

/* Finds an input in `box` that maps to `steps`, or as near as the box allows. It keeps the values
 * of `sample` that will do, and otherwise stays clear of the edges of a step. */
void qv_front_lift(const struct qv_front *front, const double *steps, struct qv_box box,
                   const double *sample, double *input);

#endif
