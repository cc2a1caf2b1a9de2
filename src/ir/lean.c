#include "ir/lean.h"

/* The non-zero weights of a convolution, unrolled; or 0 if it is better applied as it is. That
 * takes a vector of filters per tap and channel, where a sparse row takes one weight at a time. */
static size_t lean_size(const struct qv_term *term, size_t size)
{
    enum { MOST = 1 << 20, LANES = 8, TAP_COST = 8 };
    if (term->row_start || qv_term_is_each(term))
        return 0;
    size_t stored = qv_term_weight_count(term, size);
    size_t used = 0;
    for (size_t k = 0; k < stored; k++)
        used += term->weight[k] != 0;
    size_t unrolled = used * qv_window_cells(&term->window);
    size_t cost = stored / LANES + TAP_COST * qv_window_taps(&term->window);
    return 2 * used <= stored && used <= cost && unrolled <= MOST ? unrolled : 0;
}

/* Rows keep the order of their weights, so a float32 sum rounds as before. */
static bool unroll(struct qv_term *term, size_t size, size_t count, struct qv_arena *arena)
{
    size_t room = count + qv_term_longest_row(term, size);
    uint32_t *start = QV_NEW(arena, uint32_t, size + 1);
    uint32_t *column = QV_NEW(arena, uint32_t, room);
    double *weight = QV_NEW(arena, double, room);
    if (!start || !column || !weight)
        return false;
    for (size_t i = 0; i < size; i++)
        start[i + 1] =
            start[i] + (uint32_t)qv_term_row(term, i, column + start[i], weight + start[i]);
    term->row_start = start;
    term->column = column;
    term->weight = weight;
    return true;
}

bool qv_lean_derive(struct qv_node *node, struct qv_arena *arena)
{
    struct qv_affine *affine = &node->affine;
    struct qv_term *lean = NULL;
    for (size_t k = 0; k < affine->term_count; k++) {
        size_t count = lean_size(&affine->terms[k], node->size);
        if (count && !lean)
            lean = qv_arena_copy(arena, affine->terms, affine->term_count, sizeof *lean);
        if (count && !(lean && unroll(&lean[k], node->size, count, arena)))
            return false;
    }
    affine->lean = lean;
    return true;
}
