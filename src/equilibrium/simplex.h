/* The best multipliers for a system within some spans, by a dual simplex method. They amount to
 * the best slope for every neuron and the best multiplier for every split. All of this only
 * guesses.
 *
 * The least of a claim is concave and piecewise linear in q. It bends where an input's coefficient
 * is 0, and where two corners of a neuron tie. A basis holds one such kink per sum, and each row of
 * its inverse is a direction that leaves one kink and keeps to the others. */
#ifndef QV_EQUILIBRIUM_SIMPLEX_H
#define QV_EQUILIBRIUM_SIMPLEX_H

#include "equilibrium/claim.h"

/* A neuron's corners are the lower end of its span, the point nearest 0, and the upper end. */
enum { QV_SIMPLEX_CORNERS = 3 };

struct qv_simplex_slot {
    /* IDLE holds no kink, and PINNED keeps the multiplier of the goal's main row at 1. */
    enum { QV_SLOT_IDLE, QV_SLOT_PINNED, QV_SLOT_INPUT, QV_SLOT_EDGE } kind;
    uint32_t index;
    int corner;  /* the edge leads there from the neuron's key */
    double v, z; /* and is this long */
};

/* What the next solve starts from. */
struct qv_simplex_basis {
    double *multiplier;
    struct qv_matrix inverse;
    struct qv_simplex_slot *slots;
    int *key; /* per neuron: one of its best corners */
};

struct qv_simplex {
    const struct qv_system *system;
    struct qv_simplex_basis basis;
    struct qv_spans spans;
    struct qv_loop_claim claim; /* shares the multipliers of the basis */
    uint64_t pivots;

    double *corner;   /* per input: -1 or 1, or 0 in the basis */
    unsigned *tied;   /* per neuron: a bit for each corner that an edge in the basis leads to */
    double *residual; /* of the equations at those corners and the keys */
    double *share;    /* per slot: how far the point goes along it */
    double *norm;     /* per slot: the squared length of its direction */

    /* Along one direction. */
    double *direction, *rate, *column;
    double *when, *drop; /* per input, and twice per neuron: a kink, and the slope that it takes */
    int *next;           /* the corners that the neurons' kinks lead to */
    struct qv_simplex_kink {
        double when;
        size_t index;
    } * kinks;
};

/* The caller asks the arena whether these failed. */
struct qv_simplex qv_simplex_new(const struct qv_system *system, struct qv_arena *arena);
struct qv_simplex_basis qv_simplex_basis_new(const struct qv_system *system,
                                             struct qv_arena *arena);

void qv_simplex_basis_copy(const struct qv_simplex_basis *from, struct qv_simplex_basis *to);

/* Starts from the multipliers in `claim`, of which that of sum `main` is 1. */
void qv_simplex_start(struct qv_simplex *simplex, size_t main);

/* Improves the multipliers until their bound is clearly positive, or the best, or the pivots are
 * spent. Leaves `claim` weighed. */
void qv_simplex_solve(struct qv_simplex *simplex, struct qv_spans spans, size_t most_pivots);

/* The relaxed solution that goes with the last solve. */
void qv_simplex_point(const struct qv_simplex *simplex, double *x, double *v);

/* simplex_step.c: moves along a slot's direction, whose slope is positive, to the kink at which the
 * bound stops rising, and puts that in the slot. False if there is none. */
bool qv_simplex_step(struct qv_simplex *simplex, size_t slot, double sign, double slope);

/* residual += v * (the column of a sum) + z * (the column of its value). */
void qv_simplex_add_neuron(const struct qv_system *system, size_t i, double v, double z,
                           double *residual);

static inline double qv_simplex_corner(const struct qv_simplex *simplex, size_t i, int corner)
{
    double lower = simplex->spans.lower[i];
    double upper = simplex->spans.upper[i];
    return corner == 0 ? lower : corner == 2 ? upper : qv_clamp(0, lower, upper);
}

/* A corner that coincides with the middle one does not count. */
static inline bool qv_simplex_has_corner(const struct qv_simplex *simplex, size_t i, int corner)
{
    return corner == 1 || qv_simplex_corner(simplex, i, corner) != qv_simplex_corner(simplex, i, 1);
}

/* The edge between two corners of a neuron. */
static inline struct qv_simplex_slot qv_simplex_edge(const struct qv_simplex *simplex, size_t i,
                                                     int from, int to)
{
    double start = qv_simplex_corner(simplex, i, from);
    double end = qv_simplex_corner(simplex, i, to);
    return (struct qv_simplex_slot){QV_SLOT_EDGE, (uint32_t)i, to, end - start,
                                    qv_max(end, 0) - qv_max(start, 0)};
}

#endif
