#include "bound/trace.h"

struct qv_trace {
    const struct qv_query *query;
    const struct qv_choices *choices;
    struct qv_passed *passed; /* per node */

    /* Scratch for one step. */
    struct qv_proof_factor *multipliers, *tilts;
    struct qv_proof_knee *knees;
    uint32_t *members;
    uint64_t **tilted; /* per node and element: the last step that listed its tilt */
    uint64_t step;
};

static size_t sources_of(const struct qv_node *node)
{
    return node->kind == QV_MAX ? qv_window_taps(&node->pool.window) : node->kind == QV_MAP;
}

struct qv_trace *qv_trace_new(const struct qv_query *query, struct qv_backward *backward,
                              struct qv_arena *arena)
{
    const struct qv_graph *graph = query->graph;
    struct qv_trace trace = {.query = query,
                             .passed = QV_NEW(arena, struct qv_passed, graph->count),
                             .tilts = QV_NEW(arena, struct qv_proof_factor, graph->elements),
                             .knees = QV_NEW(arena, struct qv_proof_knee, graph->elements),
                             .tilted = QV_NEW(arena, uint64_t *, graph->count)};
    size_t total = 0;
    size_t most = 0;
    for (size_t n = 0; !qv_arena_failed(arena) && n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        size_t sources = sources_of(node);
        trace.passed[n].slope =
            qv_arena_take(arena, node->size * sources, sizeof(double[QV_LANES]));
        trace.passed[n].knee =
            qv_arena_take(arena, node->kind == QV_MAP ? node->size : 0, sizeof(double[QV_LANES]));
        trace.tilted[n] = QV_NEW(arena, uint64_t, node->size);
        total += node->size * sources;
        most = sources > most ? sources : most;
    }
    trace.multipliers = QV_NEW(arena, struct qv_proof_factor, total);
    trace.members = QV_NEW(arena, uint32_t, most);
    if (qv_arena_failed(arena))
        return NULL;
    qv_backward_watch(backward, trace.passed);
    return qv_arena_copy(arena, &trace, 1, sizeof trace);
}

void qv_trace_take(struct qv_trace *trace, const struct qv_choices *choices,
                   double bounds[QV_LANES])
{
    const struct qv_graph *graph = trace->query->graph;
    trace->choices = choices;
    for (qv_id id = 0; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        const struct qv_passed *passed = &trace->passed[id];
        for (size_t i = passed->begin; i < passed->end; i++) {
            trace->members[0] = (uint32_t)i;
            size_t count =
                node->kind == QV_MAX ? qv_pool_members(&node->pool, i, trace->members) : 1;
            for (size_t k = 0; k < count; k++) {
                struct qv_range range =
                    qv_ranges_at(&trace->query->ranges, qv_node_source(node, 0), trace->members[k]);
                for (int lane = 0; lane < QV_LANES; lane++)
                    bounds[lane] -= QV_PROOF_MARGIN * qv_range_magnitude(range) *
                                    (fabs(passed->slope[i * sources_of(node) + k][lane]) +
                                     (node->kind == QV_MAP ? passed->knee[i][lane] : 0));
            }
        }
    }
}

static void add_knee(struct qv_trace *trace, int lane, qv_id id, size_t index,
                     struct qv_proof_bound *bound)
{
    const struct qv_proof *proof = trace->query->proof;
    const struct qv_choice *choice = trace->choices->of[id][index];
    const struct qv_hinge *hinge = choice->hinge;
    trace->knees[bound->knee_count++] = (struct qv_proof_knee){
        qv_proof_element(proof, id, index), (float)trace->passed[id].knee[index][lane],
        choice->level[lane], hinge->knee};
    for (const struct qv_entry *entry = hinge->entries; entry < hinge->entries + hinge->count;
         entry++) {
        if (trace->tilted[entry->node][entry->index] == trace->step)
            continue;
        trace->tilted[entry->node][entry->index] = trace->step;
        trace->tilts[bound->tilt_count++] =
            (struct qv_proof_factor){qv_proof_element(proof, entry->node, entry->index),
                                     trace->choices->keys[entry->node][entry->index][lane]};
    }
}

void qv_trace_write(struct qv_trace *trace, int lane, struct qv_proof_block *block,
                    struct qv_proof_bound bound)
{
    const struct qv_graph *graph = trace->query->graph;
    const struct qv_proof *proof = trace->query->proof;
    trace->step++;
    for (qv_id id = 0; id < graph->count; id++) {
        const struct qv_passed *passed = &trace->passed[id];
        bool map = graph->nodes[id].kind == QV_MAP;
        size_t sources = sources_of(&graph->nodes[id]);
        for (size_t i = passed->begin; i < passed->end; i++) {
            for (size_t k = 0; k < sources; k++)
                if (passed->slope[i * sources + k][lane] != 0)
                    trace->multipliers[bound.count++] = (struct qv_proof_factor){
                        map ? qv_proof_element(proof, id, i) : qv_proof_helper(proof, id, i, k),
                        (float)passed->slope[i * sources + k][lane]};
            if (map && passed->knee[i][lane] > 0)
                add_knee(trace, lane, id, i, &bound);
        }
    }
    bound.multipliers = trace->multipliers;
    bound.knees = trace->knees;
    bound.tilts = trace->tilts;
    qv_proof_bound(block, &bound);
}
