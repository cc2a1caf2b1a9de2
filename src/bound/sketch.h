/* A relaxation of the graph in float32, on which multipliers are chosen. Nothing here makes a
 * claim.
 *
 * The elements of all nodes are numbered in one row, and each is scaled so that its range is
 * [-1, 1]. Those that vary are made by a list of operations, which read earlier ones only. */
#ifndef QV_BOUND_SKETCH_H
#define QV_BOUND_SKETCH_H

#include "bound/backward.h"
#include "cut/cut.h"
#include "ir/hull.h"

enum { QV_SKETCH_ROWS = 8 };

/* A few sums, with a weight on each element that any of them reads. */
struct qv_sketch_sums {
    uint32_t row[QV_SKETCH_ROWS];
    float bias[QV_SKETCH_ROWS];
    size_t count;
    const uint32_t *column;
    const float (*weight)[QV_SKETCH_ROWS];
};

/* The lines on one side of a neuron: any slope from `least` to `most`, through the corner that
 * keeps the line on its side. */
struct qv_sketch_side {
    float initial, least, most;
    size_t count;
    float x[QV_MOST_CORNERS], y[QV_MOST_CORNERS];
};

/* A neuron that is not linear over its range. */
struct qv_sketch_bend {
    struct qv_choice choice;
    qv_lane_floats slope[2];
    qv_lane_floats coefficient; /* in the last backward pass */
    qv_lane_floats spread[3];   /* sums of the squared gradients of both slopes and the weight */
    struct qv_sketch_side sides[2];
    struct qv_cut_hinge cut;
    float offset, tilt, rise; /* of the hinge */
};

/* In the units of the maximum, a member is middle + radius * its element. */
struct qv_sketch_member {
    uint32_t column;
    float middle, radius;
    float initial; /* its slope below */
};

/* Below a maximum lies any mean of its members, and above it the sum of a threshold and the chords
 * of relu(member - threshold). */
struct qv_sketch_maximum {
    struct qv_choice choice;
    qv_lane_floats threshold, coefficient, spread[2];
    float initial, least, most; /* of the threshold */
    size_t count;
    struct qv_sketch_member *members;
};

enum qv_sketch_kind {
    QV_SKETCH_INPUT,
    QV_SKETCH_SUMS,
    QV_SKETCH_LINE,
    QV_SKETCH_BEND,
    QV_SKETCH_MAXIMUM
};

struct qv_sketch_operation {
    enum qv_sketch_kind kind;
    bool keyed;              /* a cut reads what it makes */
    uint32_t result, source; /* where there is just one */
    union {
        struct {
            float slope, offset;
        };
        const struct qv_sketch_sums *sums;
        struct qv_sketch_bend *bend;
        struct qv_sketch_maximum *maximum;
    };
};

struct qv_sketch {
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    const struct qv_lines *lines;
    struct qv_arena *arena;
    bool slopes, cuts; /* what is chosen */
    qv_id end;         /* the first node that is not sketched yet */
    struct qv_choices choices;

    size_t size;     /* elements; the last is a sink for rows that are not there */
    uint32_t *first; /* per node: the number of its element 0 */
    double *middle, *radius;
    uint32_t *maker; /* per element: its operation, or 0 if it is taken as constant */
    qv_lane_floats *keys;
    size_t count; /* operations, of which the first is not used */
    struct qv_sketch_operation *operations;

    /* Scratch: one row of a term, and the sums that are being gathered. */
    uint32_t *row_column, *columns, *places;
    double *row_weight;
    float (*weights)[QV_SKETCH_ROWS];
};

/* Completes a sketch whose fields up to `cuts` are set. These two give false if memory runs out. */
bool qv_sketch_init(struct qv_sketch *sketch);

/* Adds the nodes before `end`, whose ranges must be final and whose lines must be drawn. */
bool qv_sketch_extend(struct qv_sketch *sketch, qv_id end);

#endif
