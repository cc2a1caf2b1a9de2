#include "ir/same.h"

#include <string.h>

static bool same_bytes(const void *a, const void *b, size_t count, size_t size)
{
    return a == b || !count || (a && b && memcmp(a, b, count * size) == 0);
}

static bool same_term(const struct qv_term *a, const struct qv_term *b, size_t size)
{
    if (a->source != b->source || a->zero != b->zero || !a->row_start != !b->row_start)
        return false;
    bool alike = a->row_start
                     ? same_bytes(a->row_start, b->row_start, size + 1, sizeof *a->row_start) &&
                           same_bytes(a->column, b->column, a->row_start[size], sizeof *a->column)
                     : a->groups == b->groups && a->filters == b->filters &&
                           same_bytes(&a->window, &b->window, 1, sizeof a->window);
    return alike && same_bytes(a->weight, b->weight, qv_term_weight_count(a, size), sizeof(double));
}

static bool same_affine(const struct qv_affine *a, const struct qv_affine *b, size_t size)
{
    bool same = a->term_count == b->term_count && a->bits == b->bits &&
                a->headroom == b->headroom && a->band == b->band && a->roundings == b->roundings &&
                same_bytes(a->constant, b->constant, size, sizeof *a->constant);
    for (size_t k = 0; same && k < a->term_count; k++)
        same = same_term(&a->terms[k], &b->terms[k], size);
    return same;
}

bool qv_same_node(const struct qv_node *a, const struct qv_node *b)
{
    if (a->kind != b->kind || a->size != b->size || a->integer != b->integer)
        return false;
    if (a->kind == QV_AFFINE)
        return same_affine(&a->affine, &b->affine, a->size);
    if (a->kind == QV_MAX)
        return a->pool.source == b->pool.source &&
               same_bytes(&a->pool.window, &b->pool.window, 1, sizeof a->pool.window);
    if (a->kind == QV_LOOP)
        return a->loop.source == b->loop.source &&
               same_bytes(a->loop.weight, b->loop.weight, a->size * a->size, sizeof(double));
    if (a->kind == QV_INPUT)
        return true;
    bool same = a->map.source == b->map.source && a->map.period == b->map.period;
    for (size_t k = 0; same && k < a->map.period; k++)
        same = qv_table_same(&a->map.tables[k], &b->map.tables[k]);
    return same;
}

bool qv_same_head(const struct qv_head *p, const struct qv_head *q)
{
    return p->softmax == q->softmax && p->width == q->width && p->beta == q->beta &&
           p->logarithm == q->logarithm && p->multiplier == q->multiplier &&
           p->exponent == q->exponent && !p->after == !q->after &&
           (!p->after || qv_table_same(p->after, q->after));
}

bool qv_same_graph(const struct qv_graph *a, const struct qv_graph *b)
{
    bool same = a->count == b->count && qv_same_head(&a->head, &b->head);
    for (size_t n = 0; same && n < a->count; n++)
        same = qv_same_node(&a->nodes[n], &b->nodes[n]);
    return same;
}
