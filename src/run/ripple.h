/* A plan that follows changes: each row keeps the values of its last input, and a stage recomputes
 * only the cells that read something which changed. A change that rounds away goes no further.
 *
 * The plan's own kernels do the work. They take any list of cells and write them side by side, so a
 * stage is computed in a small buffer and then compared with what the row held. */
#ifndef QV_RUN_RIPPLE_H
#define QV_RUN_RIPPLE_H

#include "run/plan.h"

/* Cells of later stages, as bits of one word of a row's `pending`. */
struct qv_ripple_link {
    size_t word;
    uint64_t cells;
};

/* A copy of a tensor within a border, for a window to read. */
struct qv_ripple_image {
    struct qv_ripple_image *next;
    const struct qv_step *step;
    uint32_t *place; /* per piece, in bytes */
};

/* What a tensor holds after one stage; a later stage may add to it in place. Changes are followed
 * by pieces, which every cell that reads or writes it holds whole. */
struct qv_ripple_values {
    const struct qv_tensor *tensor;
    char *data;
    size_t cell, piece; /* elements */
    struct qv_ripple_image *images;
    uint32_t *first_link; /* per piece, and one more */
    struct qv_ripple_link *links;
};

/* A tensor that a stage uses element by element. */
struct qv_ripple_slot {
    const struct qv_tensor *tensor;
    struct qv_ripple_values *before, *after; /* to fetch and to keep; either may be NULL */
};

struct qv_ripple_stage {
    const struct qv_stage *stage;
    size_t cell, cells; /* elements in one, and how many a row has */
    size_t most;        /* cells at a time */
    size_t first_word;

    /* Unless the first step is elementwise. Without a slide it reads the whole row. */
    struct qv_ripple_values *source;
    const char *image; /* the source within its border, or NULL */
    const struct qv_slide *slide;

    size_t slot_count;
    struct qv_ripple_slot *slots;
    size_t (*operands)[2]; /* per step, the slots of its source and result */
};

struct qv_ripple {
    struct qv_run_plan plan;
    size_t stage_count;
    struct qv_ripple_stage *stages;
    struct qv_ripple_values *input, *output;

    size_t words;      /* of one row */
    uint64_t *pending; /* the cells to recompute */
    bool stale;        /* nothing that is held can be trusted */

    /* Scratch. */
    char **buffers; /* per slot */
    struct qv_ripple_cell {
        uint32_t row, cell;
    } * cells;
    struct qv_ripple_change {
        const char *data;
        uint32_t row, piece;
    } * changes;
    uint32_t *places;
};

/* The window of the first convolution, or NULL. */
const struct qv_window *qv_ripple_first_window(const struct qv_graph *graph);

/* False if memory runs out, or if a node is beyond the vector kernels. Either way the caller
 * releases the plan's arena. Every input of every row must be set before the first run. */
bool qv_ripple_build(struct qv_ripple *ripple, const struct qv_graph *graph,
                     const struct qv_kernels *kernels, size_t rows);

void qv_ripple_set(struct qv_ripple *ripple, size_t row, size_t index, double value);

/* Brings the output's values up to date. False if a row overflows. */
bool qv_ripple_run(struct qv_ripple *ripple);

#endif
