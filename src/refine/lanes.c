/* Moving the nodes of trees into and out of the lanes of a batch. */
#include "refine/lanes.h"

#include <string.h>

static void take_listing(struct qv_batch *batch, struct qv_listing *listing, size_t entries)
{
    listing->start = QV_NEW(&batch->arena, uint32_t, batch->terrain->slice->count / QV_WIDTH + 1);
    listing->entries = QV_NEW(&batch->arena, struct qv_listed, entries + 1);
}

bool QV_KERNEL(qv_batch_init)(struct qv_batch *batch, const struct qv_terrain *terrain)
{
    const struct qv_slice *slice = terrain->slice;
    size_t groups = slice->count / QV_WIDTH;
    *batch = (struct qv_batch){.terrain = terrain, .width = QV_FLOATS};
    float **vectors[] = {&batch->multiplier, &batch->distance_multiplier, &batch->value,
                         &batch->base};
    for (size_t k = 0; k < QV_COUNT(vectors); k++)
        *vectors[k] = QV_NEW(&batch->arena, float, slice->count *QV_FLOATS);
    batch->neurons = QV_NEW(&batch->arena, struct qv_lane_neuron, slice->count);
    batch->bent = QV_NEW(&batch->arena, uint32_t, slice->count);
    batch->reached = QV_NEW(&batch->arena, uint8_t, slice->count);
    batch->groups = QV_NEW(&batch->arena, uint32_t, groups);
    take_listing(batch, &batch->forward, slice->forward.start[groups]);
    take_listing(batch, &batch->backward, slice->backward.start[groups]);
    take_listing(batch, &batch->distances, slice->backward.start[slice->inputs / QV_WIDTH]);
    return !qv_arena_failed(&batch->arena);
}

static void seed(struct qv_batch *batch, size_t lane)
{
    const struct qv_slice *slice = batch->terrain->slice;
    const struct qv_objective *objective = batch->lanes[lane].objective;
    if (objective->sign == 0) {
        for (size_t v = objective->first_read; v < slice->count; v++) {
            QV_LANES(batch->base, v)[lane] = objective->weight[v];
            batch->reached[v] |= objective->weight[v] != 0 ? QV_REACHED : 0;
        }
        return;
    }
    size_t v = objective->variable;
    if (!batch->reached[v]) {
        const struct qv_tiles *tiles = &slice->forward;
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++)
            batch->reached[tiles->column[k]] |=
                tiles->weight[k][v % QV_WIDTH] != 0 ? QV_REACHED : 0;
        batch->reached[v] = QV_SEEDED;
        QV_LANES(batch->multiplier, v) = qv_all(0);
    }
    QV_LANES(batch->multiplier, v)[lane] = objective->sign;
}

/* Whether a variable's multiplier can be other than 0. */
static bool passes_on(const struct qv_batch *batch, size_t v)
{
    return batch->reached[v] == QV_SEEDED ||
           (batch->reached[v] && batch->terrain->bends[v].kind != QV_BEND_FLAT);
}

static void find_reach(struct qv_batch *batch)
{
    const struct qv_slice *slice = batch->terrain->slice;
    const struct qv_tiles *tiles = &slice->forward;
    for (size_t group = slice->count / QV_WIDTH; group-- > slice->inputs / QV_WIDTH;) {
        bool passes = false;
        for (size_t v = group * QV_WIDTH; v < (group + 1) * QV_WIDTH; v++)
            passes |= batch->reached[v] == QV_REACHED && passes_on(batch, v);
        for (size_t k = tiles->start[group]; passes && k < tiles->start[group + 1]; k++)
            batch->reached[tiles->column[k]] |= QV_REACHED;
    }
    batch->group_count = batch->bent_count = 0;
    for (uint32_t v = 0; v < slice->count; v++) {
        if (batch->reached[v] != QV_REACHED)
            continue;
        if (!batch->group_count || batch->groups[batch->group_count - 1] != v / QV_WIDTH)
            batch->groups[batch->group_count++] = v / QV_WIDTH;
        if (batch->terrain->bends[v].kind == QV_BEND_BENT)
            batch->bent[batch->bent_count++] = v;
    }
}

enum wanted { VALUES, MULTIPLIERS, DISTANCES };

QV_INLINE void list(struct qv_batch *batch, struct qv_listing *listing,
                    const struct qv_tiles *tiles, enum wanted wanted)
{
    const struct qv_slice *slice = batch->terrain->slice;
    uint32_t count = 0;
    for (size_t g = 0; g < batch->group_count; g++) {
        size_t group = batch->groups[g];
        bool skipped = wanted == DISTANCES && group * QV_WIDTH >= slice->inputs;
        for (uint32_t k = tiles->start[group]; !skipped && k < tiles->start[group + 1]; k++) {
            uint32_t v = tiles->column[k];
            const struct qv_bend *bend = &batch->terrain->bends[v];
            listing->entries[count] = (struct qv_listed){k, v};
            if (wanted == VALUES)
                count +=
                    batch->reached[v] == QV_REACHED &&
                    (v < slice->inputs || bend->kind != QV_BEND_FLAT || bend->arm->offset != 0);
            else if (wanted == MULTIPLIERS)
                count += passes_on(batch, v);
            else
                count += batch->reached[v] == QV_REACHED && bend->kind == QV_BEND_BENT &&
                         v < slice->stage_start[2];
        }
        listing->start[g + 1] = count;
    }
}

static void start_neuron(struct qv_batch *batch, size_t v)
{
    const struct qv_bend *bend = &batch->terrain->bends[v];
    batch->neurons[v] =
        (struct qv_lane_neuron){.share = qv_all(bend->above / (bend->above - bend->below)),
                                .reference = qv_all((bend->above + bend->below) / 2),
                                .agility = qv_all(1)};
}

static void inherit(struct qv_batch *batch, size_t lane)
{
    const struct qv_lane *own = &batch->lanes[lane];
    for (const struct qv_memo *memo = own->memos; memo < own->memos + own->memo_count; memo++) {
        struct qv_lane_neuron *neuron = &batch->neurons[memo->variable];
        neuron->arm[lane] = memo->arm;
        neuron->share[lane] = memo->share;
        neuron->push[lane] = memo->push;
        neuron->lift[lane] = memo->lift;
        neuron->sum[lane] = memo->sum;
        neuron->reference[lane] = memo->reference;
    }
    if (own->arm != 0)
        batch->neurons[own->split].arm[lane] = own->arm;
}

void QV_KERNEL(qv_batch_load)(struct qv_batch *batch)
{
    const struct qv_slice *slice = batch->terrain->slice;
    for (size_t v = 0; v < slice->count; v++)
        if (batch->reached[v])
            QV_LANES(batch->base, v) = qv_all(0);
    memset(batch->reached, 0, slice->count);
    for (size_t lane = 0; lane < batch->count; lane++)
        seed(batch, lane);
    find_reach(batch);
    list(batch, &batch->forward, &slice->forward, VALUES);
    list(batch, &batch->backward, &slice->backward, MULTIPLIERS);
    list(batch, &batch->distances, &slice->backward, DISTANCES);
    for (size_t k = 0; k < batch->bent_count; k++)
        start_neuron(batch, batch->bent[k]);
    for (size_t lane = 0; lane < batch->count; lane++)
        inherit(batch, lane);
}

size_t QV_KERNEL(qv_batch_memos)(const struct qv_batch *batch, size_t lane, struct qv_memo *memos)
{
    size_t count = 0;
    for (size_t k = 0; k < batch->bent_count; k++) {
        const struct qv_lane_neuron *neuron = &batch->neurons[batch->bent[k]];
        memos[count] = (struct qv_memo){
            batch->bent[k],     neuron->arm[lane], neuron->share[lane],    neuron->push[lane],
            neuron->lift[lane], neuron->sum[lane], neuron->reference[lane]};
        count += neuron->gain[lane] != 0 || neuron->arm[lane] != 0;
    }
    return count;
}

void QV_KERNEL(qv_batch_blame)(const struct qv_batch *batch, const float *weights, float *worth)
{
    qv_vector weight = {0};
    for (size_t lane = 0; lane < batch->count; lane++)
        weight[lane] = weights[lane];
    for (size_t k = 0; k < batch->bent_count; k++) {
        size_t v = batch->bent[k];
        const struct qv_bend *bend = &batch->terrain->bends[v];
        const struct qv_lane_neuron *neuron = &batch->neurons[v];
        qv_vector bending = neuron->gain * (bend->arm[1].slope - bend->arm[0].slope);
        /* A neuron on its arms loses nothing at the root, but may cross over in the tree. */
        qv_vector chord = weight * qv_most(-bending, 0.3F * bending);
        float width = bend->above - bend->below;
        qv_vector along =
            qv_within((neuron->sum - bend->below) / width, qv_all(0.1F), qv_all(0.9F));
        worth[2 * v] += qv_total(chord * (1 - along)) * bend->above / width;
        worth[2 * v + 1] += qv_total(chord * along) * -bend->below / width;
    }
}
