/* M-zonotopes: the sum of a zonotope and a box,
 *
 *     centre + generators * e + box * f,   with every entry of e and f between -1 and 1.
 *
 * The first generators are shared: their e stand for the same values in all zonotopes that are
 * combined or compared, such as the inputs of a network. Every operation covers its exact result
 * for each value of those, and puts its own rounding error into the box. */
#ifndef QV_ZONOTOPE_ZONOTOPE_H
#define QV_ZONOTOPE_ZONOTOPE_H

#include "base/matrix.h"
#include "base/range.h"

struct qv_zonotope {
    size_t shared;
    struct qv_matrix generators; /* a row per dimension, whose stride is the room for generators */
    double *centre, *box;
    double *radius; /* derived: at least how far each dimension reaches from the centre */
};

/* The origin. The caller asks the arena whether it failed. */
struct qv_zonotope qv_zonotope_new(struct qv_arena *arena, size_t dimensions, size_t shared,
                                   size_t room);

static inline size_t qv_zonotope_own(const struct qv_zonotope *zonotope)
{
    return zonotope->generators.columns - zonotope->shared;
}

/* Sets the number of generators. New ones are 0. */
void qv_zonotope_resize(struct qv_zonotope *zonotope, size_t count);
void qv_zonotope_copy(const struct qv_zonotope *from, struct qv_zonotope *to);

/* Derives the radii, after the other fields have been written. */
void qv_zonotope_measure(struct qv_zonotope *zonotope);

/* Rounded outward. Everything, if the zonotope is no longer finite. */
struct qv_range qv_zonotope_range(const struct qv_zonotope *zonotope, size_t dimension);

/* x -> matrix * x + offset, where each true entry of the matrix lies within `error` of the given.
 */
struct qv_zonotope_map {
    struct qv_matrix matrix;
    double error;
    const struct qv_zonotope *offset; /* with shared generators alone; may be NULL */
};

/* Turns each side of the box that is more than rounding into a generator, as far as there is room.
 * A map wraps the image of a box in a new box, and takes generators exactly. */
void qv_zonotope_unbox(struct qv_zonotope *zonotope);

void qv_zonotope_apply(const struct qv_zonotope_map *map, const struct qv_zonotope *from,
                       struct qv_zonotope *to);

/* Replaces each x by max(x, leak * x), for a leak of 0 (ReLU) or -1 (the magnitude). */
void qv_zonotope_rectify(struct qv_zonotope *zonotope, double leak);

/* ReLU, for the points whose x lie in `known`. How far x_i leaves its line is the e of generator
 * first + i, which depends on x_i and its range alone. So that generator may be in use already, if
 * it came from the same point and the same ranges. */
void qv_zonotope_rectify_known(struct qv_zonotope *zonotope, const struct qv_range *known,
                               size_t first);

/* zonotope += share * (other - zonotope), for a share between 0 and 1. Here all the generators
 * count as shared. */
void qv_zonotope_blend(struct qv_zonotope *zonotope, const struct qv_zonotope *other, double share);

/* A relative error that covers any sum over the dimensions or the generators. */
static inline double qv_zonotope_noise(const struct qv_zonotope *zonotope)
{
    return (double)(zonotope->generators.rows + zonotope->generators.columns + 16) * 0x1p-51;
}

#endif
