/* A graph compiled to steps that evaluate a tile of rows.
 *
 * Plans assume that nothing overflows, so a node's range decides how it is stored. Wherever that
 * can fail a step checks it, and the tile is then left to the exact evaluator. */
#ifndef QV_RUN_PLAN_H
#define QV_RUN_PLAN_H

#include "base/vector.h"
#include "ir/graph.h"
#include "run/step.h"

/* Steps that take turns on each chunk, so that what passes between them stays in the first cache.
 * All but the first are elementwise. */
struct qv_stage {
    const struct qv_step *steps;
    size_t count;
    size_t chunk; /* elements */
};

struct qv_run_plan {
    struct qv_arena arena;
    const struct qv_graph *graph;
    const struct qv_kernels *kernels;
    size_t rows;                /* of a tile */
    struct qv_tensor **tensors; /* per node */
    size_t *readers;            /* per node, how often later nodes read it */
    size_t step_count;
    struct qv_step *steps;
    size_t *step_ends; /* per node, how many steps it and the earlier ones have */
    size_t stage_count;
    struct qv_stage *stages;
};

const struct qv_kernels *qv_plan_kernels(enum qv_simd widest);

/* With 0 `rows` it chooses them. False if memory runs out. Either way the caller releases the
 * arena. */
bool qv_plan_build(struct qv_run_plan *plan, const struct qv_graph *graph,
                   const struct qv_kernels *kernels, size_t rows);

/* Computes the last node's tensor from the input's. False if a row overflows. */
bool qv_plan_run(const struct qv_run_plan *plan, size_t rows);

/* The rest is for the planners. Whatever gives a tensor gives NULL if memory runs out, or if the
 * vector kernels cannot compute it exactly; and passes on a NULL that it is given. */

struct qv_tensor *qv_plan_affine(struct qv_run_plan *plan, qv_id id);
struct qv_tensor *qv_plan_map(struct qv_run_plan *plan, qv_id id);
struct qv_tensor *qv_plan_pool(struct qv_run_plan *plan, qv_id id);

/* One term of a sum, and what else its step is to do. */
struct qv_addition {
    const struct qv_term *term;
    struct qv_tensor *result;
    bool adds;     /* to earlier terms */
    size_t period; /* of the bias, which divides the term's filters; 0 for none */
    const double *bias;
};
struct qv_tensor *qv_plan_convolution(struct qv_run_plan *plan, const struct qv_addition *addition);

/* Groups the steps into stages and gives the tensors their memory. */
bool qv_plan_schedule(struct qv_run_plan *plan);

/* The values of a node that does not overflow. */
struct qv_range qv_plan_range(const struct qv_run_plan *plan, qv_id id);

/* Whether a type holds every such value exactly; QV_UINT8 may use an offset. */
bool qv_plan_fits(const struct qv_run_plan *plan, qv_id id, enum qv_type type);

/* A new tensor for a node. */
struct qv_tensor *qv_plan_tensor(struct qv_run_plan *plan, qv_id id, enum qv_type type);

/* A node that has been planned, converted if need be. */
struct qv_tensor *qv_plan_as(struct qv_run_plan *plan, qv_id id, enum qv_type type);

/* Appends a step with a copy of its constants, and gives its result. */
struct qv_tensor *qv_plan_step(struct qv_run_plan *plan, struct qv_step step,
                               size_t constant_bytes);

/* The source of a window, with a border of `fill` if a tap would fall outside it. */
struct qv_image {
    struct qv_tensor *tensor;
    size_t width; /* cells */
};
struct qv_image qv_plan_image(struct qv_run_plan *plan, struct qv_tensor *source,
                              const struct qv_window *window, double fill);

/* The kernel that fills such an image, and its constants: in bytes, apart from `lines`. */
qv_kernel qv_plan_copy_inside;
struct qv_border {
    size_t lines, line, pitch, corner;
    size_t image;
};

/* The place in an image of every cell of a tile, or of every so many along a row. */
const uint32_t *qv_plan_cells(struct qv_run_plan *plan, struct qv_image image,
                              const struct qv_window *window, size_t every);
const uint32_t *qv_plan_taps(struct qv_run_plan *plan, struct qv_image image,
                             const struct qv_window *window);

/* Zeroed constants for something that repeats after `period` elements. False if they are too many.
 */
bool qv_plan_lanes(struct qv_run_plan *plan, struct qv_lanes *lanes, size_t period, size_t fields);

/* Sets a field for element `index` of that period, wherever it recurs. */
void qv_plan_set(const struct qv_run_plan *plan, const struct qv_lanes *lanes, size_t period,
                 size_t index, size_t field, uint32_t word);

/* A value as a float's bits, or as an integer modulo 2^32. */
uint32_t qv_plan_word(double value, bool real);

size_t qv_common_multiple(size_t a, size_t b);

#endif
