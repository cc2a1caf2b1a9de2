#include "refine/terrain.h"

#include "branch/trace.h"

/* A proof can only state the distance row of a sum that is one node. */
static bool can_state(const struct qv_graph *graph, const struct qv_variable *variable)
{
    const struct qv_node *sum = &graph->nodes[graph->nodes[variable->node].map.source];
    bool direct = sum->kind == QV_AFFINE;
    for (size_t k = 0; direct && k < sum->affine.term_count; k++)
        direct = sum->affine.terms[k].source == 0;
    return direct;
}

void qv_terrain_fit(struct qv_terrain *terrain, size_t stage)
{
    const struct qv_slice *slice = terrain->slice;
    for (size_t v = slice->stage_start[stage]; v < slice->stage_start[stage + 1]; v++) {
        if (!slice->variables[v].table)
            continue;
        struct qv_bend *bend = &terrain->bends[v];
        *bend = qv_bend_fit(&slice->variables[v]);
        bend->first = stage == 1 &&
                      (!terrain->numbers || can_state(slice->query->graph, &slice->variables[v]));
        if (terrain->numbers)
            terrain->numbers[v] = qv_trace_neuron(slice, v);
        terrain->safe &= bend->value_size < QV_MOST_BEND_SIZE && bend->sum_size < QV_MOST_BEND_SIZE;
    }
}

static void lay_inputs(struct qv_terrain *terrain)
{
    const struct qv_slice *slice = terrain->slice;
    for (size_t v = 0; v < slice->inputs; v++) {
        const struct qv_variable *input = &slice->variables[v];
        double lower = input->range.lower - input->value_centre;
        double upper = input->range.upper - input->value_centre;
        float middle = terrain->middle[v] = (float)(lower / 2 + upper / 2);
        terrain->radius[v] =
            qv_float32_ceiling(qv_max(upper - middle, middle - lower) * (1 + 0x1p-40));
        terrain->safe &= terrain->radius[v] < QV_MOST_BEND_SIZE;
    }
    for (size_t k = 0; k < slice->backward.start[slice->inputs / QV_WIDTH]; k++)
        for (size_t n = 0; n < QV_WIDTH; n++)
            terrain->magnitudes[k][n] = fabsf(slice->backward.weight[k][n]);
}

static uint32_t longest_tile(const struct qv_slice *slice, const struct qv_tiles *tiles)
{
    uint32_t longest = 0;
    for (const uint32_t *start = tiles->start; start < tiles->start + slice->count / QV_WIDTH;
         start++)
        longest = start[1] - start[0] > longest ? start[1] - start[0] : longest;
    return longest;
}

/* A distance row rounds in the pressures, twice in the total, and in its sum at the reference. */
static void count_roundings(struct qv_terrain *terrain)
{
    const struct qv_slice *slice = terrain->slice;
    size_t total = 2 * (slice->count / QV_WIDTH) + 2 * (size_t)QV_WIDTH;
    terrain->roundings = (float)(longest_tile(slice, &slice->backward) + total);
    terrain->distance_sizes = 3 + (float)longest_tile(slice, &slice->forward) / terrain->roundings;
}

bool qv_terrain_init(struct qv_terrain *terrain, struct qv_query *query)
{
    struct qv_slice *slice = qv_slice_new(query);
    *terrain = (struct qv_terrain){.slice = slice, .safe = true};
    /* A proof would have to repeat the chains of the maxima in every tree. */
    if (!slice || (query->proof && slice->chain_count))
        return false;
    struct qv_arena *arena = &slice->arena;
    terrain->bends = QV_NEW(arena, struct qv_bend, slice->count);
    terrain->middle = QV_NEW(arena, float, slice->inputs);
    terrain->radius = QV_NEW(arena, float, slice->inputs);
    terrain->magnitudes = QV_NEW(arena, qv_floats, slice->backward.start[slice->inputs / QV_WIDTH]);
    terrain->numbers = query->proof ? QV_NEW(arena, uint32_t, slice->count) : NULL;
    if (qv_arena_failed(arena))
        return false;
    count_roundings(terrain);
    lay_inputs(terrain);
    for (size_t stage = 1; stage < slice->stage_count; stage++)
        qv_terrain_fit(terrain, stage);
    return terrain->safe && terrain->roundings * terrain->distance_sizes < 0x1p20;
}
