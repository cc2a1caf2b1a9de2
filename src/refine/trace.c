/* As |d| = 2 relu(d) - d, a distance row with the multiplier k is a knee of weight 2 k at the
 * reference, with k added to the neuron's multiplier. Each input tilts by half its side. */
#include "refine/trace.h"

#include "branch/trace.h"

#include <string.h>

bool qv_lane_trace_init(struct qv_lane_trace *trace, struct qv_bundle *bundle)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    if (!slice->query->proof)
        return true;
    *trace = (struct qv_lane_trace){
        QV_NEW(&bundle->arena, struct qv_proof_factor, slice->most_rows + 1),
        QV_NEW(&bundle->arena, struct qv_proof_factor, slice->count + slice->most_rows),
        QV_NEW(&bundle->arena, struct qv_proof_knee, slice->count),
        QV_NEW(&bundle->arena, int8_t, slice->query->graph->nodes[0].size)};
    return !qv_arena_failed(&bundle->arena);
}

static void add_neuron(const struct qv_lane_trace *trace, const struct qv_bundle *bundle,
                       size_t lane, size_t v, struct qv_proof_bound *bound)
{
    const struct qv_terrain *terrain = bundle->terrain;
    const struct qv_bend *bend = &terrain->bends[v];
    size_t at = v * bundle->width + lane;
    float k = bend->kind == QV_BEND_BENT && bend->first ? bundle->distance_multiplier[at] : 0;
    float q = bundle->multiplier[at] + k;
    if (q != 0)
        trace->multipliers[bound->count++] = (struct qv_proof_factor){terrain->numbers[v], q};
    if (k > 0)
        trace->knees[bound->knee_count++] =
            (struct qv_proof_knee){terrain->numbers[v], 2 * k, 0.5F,
                                   terrain->slice->variables[v].sum_centre + bundle->anchor[at]};
}

void qv_lane_trace_bound(const struct qv_lane_trace *trace, const struct qv_bundle *bundle,
                         size_t lane, struct qv_proof_block *block)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    const struct qv_lane_objective *objective = bundle->lanes[lane].objective;
    struct qv_proof_bound bound = {.facts = trace->facts,
                                   .multipliers = trace->multipliers,
                                   .knees = trace->knees,
                                   .input_tilts = trace->tilts};
    if (objective->target) {
        qv_trace_weigh(slice, objective->target, NULL, block, &bound, trace->facts,
                       trace->multipliers);
    } else {
        bound.flags = objective->sign > 0 ? QV_BOUND_LEAST : QV_BOUND_MOST;
        bound.target = qv_trace_sum(slice, objective->variable);
    }
    size_t tilts = 0;
    for (size_t g = 0; g < bundle->group_count; g++)
        for (size_t n = 0, v = (size_t)bundle->groups[g] * QV_WIDTH; n < QV_WIDTH; n++, v++) {
            const struct qv_variable *variable = &slice->variables[v];
            if (bundle->reached[v] != QV_REACHED || variable->node == QV_NO_NODE)
                continue;
            if (variable->table) {
                add_neuron(trace, bundle, lane, v, &bound);
            } else {
                trace->tilts[variable->index] =
                    (int8_t)(bundle->anchor[v * bundle->width + lane] * QV_SIDE_STEPS);
                tilts = variable->index + 1;
            }
        }
    bound.input_tilt_count = bound.knee_count ? tilts : 0;
    qv_proof_bound(block, &bound);
    memset(trace->tilts, 0, tilts);
}

struct qv_proof_block *qv_lane_trace_split(const struct qv_terrain *terrain, size_t v,
                                           struct qv_proof_block *block)
{
    const struct qv_slice *slice = terrain->slice;
    return block
               ? qv_proof_split(block, qv_trace_sum(slice, v), true,
                                qv_table_start(slice->variables[v].table, terrain->bends[v].piece))
               : NULL;
}
