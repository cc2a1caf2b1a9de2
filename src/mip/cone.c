/* Finding the elements that a request depends on. */
#include "mip/encoding.h"

static void need(struct qv_encoding *encoding, qv_id id, size_t index)
{
    struct qv_range range = qv_ranges_at(&encoding->request.query->ranges, id, index);
    encoding->needed[id][index] |= range.lower < range.upper;
}

static void need_request(struct qv_encoding *encoding)
{
    const struct qv_request *request = &encoding->request;
    const struct qv_graph *graph = request->query->graph;
    for (size_t g = 0; g < request->goal_count; g++) {
        const struct qv_goal *goal = &request->goals[g];
        for (size_t r = 0; r < goal->row_count; r++)
            for (size_t k = 0; k < goal->rows[r].count; k++)
                need(encoding, goal->rows[r].entries[k].node, goal->rows[r].entries[k].index);
        for (size_t f = 0; f < goal->fence_count; f++)
            need(encoding, goal->fences[f].node, goal->fences[f].index);
    }
    for (size_t e = 0; e < request->exclusion_count; e++)
        for (size_t i = 0; i < graph->nodes[request->exclusions[e].node].size; i++)
            need(encoding, request->exclusions[e].node, i);
    for (size_t i = 0; request->every_input && i < graph->nodes[0].size; i++)
        encoding->needed[0][i] = true;
}

size_t qv_encoding_contenders(const struct qv_query *query, qv_id id, size_t index,
                              uint32_t *members)
{
    const struct qv_pool *pool = &query->graph->nodes[id].pool;
    const double *lower = query->ranges.lower[pool->source];
    const double *upper = query->ranges.upper[pool->source];
    size_t count = qv_pool_members(pool, index, members);
    uint32_t surest = members[0];
    for (size_t k = 1; k < count; k++)
        surest = lower[members[k]] > lower[surest] ? members[k] : surest;
    size_t kept = 0;
    for (size_t k = 0; k < count; k++)
        if (members[k] == surest || upper[members[k]] > lower[surest])
            members[kept++] = members[k];
    return kept;
}

static void need_terms(struct qv_encoding *encoding, qv_id id, struct qv_arena *scratch,
                       struct qv_encoding_size *size)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    uint32_t *columns = QV_NEW(scratch, uint32_t, node->affine.longest_row);
    double *weights = QV_NEW(scratch, double, node->affine.longest_row);
    for (size_t i = 0; columns && weights && i < node->size; i++) {
        if (!encoding->needed[id][i] || size->entries > QV_MOST_ENTRIES)
            continue;
        size->sums++;
        for (size_t t = 0; t < node->affine.term_count; t++) {
            const struct qv_term *term = &node->affine.terms[t];
            for (size_t k = qv_term_row(term, i, columns, weights); k-- > 0;) {
                need(encoding, term->source, columns[k]);
                size->entries += encoding->needed[term->source][columns[k]];
            }
        }
    }
}

static void need_sources(struct qv_encoding *encoding, qv_id id, struct qv_arena *scratch,
                         struct qv_encoding_size *size)
{
    enum { ENTRIES_OF_A_PIECE = 8 };
    const struct qv_query *query = encoding->request.query;
    const struct qv_node *node = &query->graph->nodes[id];
    bool pool = node->kind == QV_MAX;
    uint32_t *members = QV_NEW(scratch, uint32_t, pool ? qv_window_taps(&node->pool.window) : 1);
    for (size_t i = 0; members && i < node->size; i++) {
        if (!encoding->needed[id][i])
            continue;
        members[0] = (uint32_t)i;
        size_t count = pool ? qv_encoding_contenders(query, id, i, members) : 1;
        for (size_t k = 0; k < count; k++)
            need(encoding, qv_node_source(node, 0), members[k]);
        size->entries += (double)(count * (count + ENTRIES_OF_A_PIECE));
    }
}

/* Each element of a loop depends on all the others. */
static void need_loop(struct qv_encoding *encoding, qv_id id, struct qv_encoding_size *size)
{
    const struct qv_query *query = encoding->request.query;
    const struct qv_node *node = &query->graph->nodes[id];
    bool any = false;
    for (size_t i = 0; i < node->size; i++)
        any |= encoding->needed[id][i];
    for (size_t i = 0; any && i < node->size; i++) {
        need(encoding, id, i);
        size->entries += encoding->needed[id][i] ? (double)node->size : 0;
        /* A folded sum is written out even where its range is one point. */
        encoding->needed[node->loop.source][i] |=
            encoding->needed[id][i] && qv_encoding_folds(query->graph, node->loop.source);
    }
}

bool qv_encoding_mark(struct qv_encoding *encoding, struct qv_encoding_size *size)
{
    const struct qv_graph *graph = encoding->request.query->graph;
    encoding->needed = QV_NEW(&encoding->arena, bool *, graph->count);
    for (size_t n = 0; encoding->needed && n < graph->count; n++)
        encoding->needed[n] = QV_NEW(&encoding->arena, bool, graph->nodes[n].size);
    *size = (struct qv_encoding_size){0, 0};
    if (!encoding->needed || qv_arena_failed(&encoding->arena))
        size->entries = INFINITY;
    else
        need_request(encoding);
    for (qv_id id = qv_graph_last(graph); id > 0 && size->entries <= QV_MOST_ENTRIES; id--) {
        struct qv_arena scratch = {0};
        if (graph->nodes[id].kind == QV_LOOP)
            need_loop(encoding, id, size);
        (graph->nodes[id].kind == QV_AFFINE ? need_terms : need_sources)(encoding, id, &scratch,
                                                                         size);
        if (qv_arena_failed(&scratch))
            size->entries = INFINITY;
        qv_arena_release(&scratch);
    }
    return size->entries <= QV_MOST_ENTRIES;
}

struct qv_encoding_size qv_encoding_size(const struct qv_request *request)
{
    struct qv_encoding encoding = {.request = *request};
    struct qv_encoding_size size;
    qv_encoding_mark(&encoding, &size);
    qv_encoding_release(&encoding);
    return size;
}
