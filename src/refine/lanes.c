/* Moving the nodes of trees into and out of the lanes of a bundle. */
#include "refine/lanes.h"

#include <string.h>

static void take_listing(struct qv_bundle *bundle, struct qv_listing *listing, size_t entries)
{
    listing->start = QV_NEW(&bundle->arena, uint32_t, bundle->terrain->slice->count / QV_WIDTH + 1);
    listing->entries = QV_NEW(&bundle->arena, struct qv_listed, entries + 1);
}

bool QV_KERNEL(qv_bundle_init)(struct qv_bundle *bundle, const struct qv_terrain *terrain)
{
    const struct qv_slice *slice = terrain->slice;
    size_t groups = slice->count / QV_WIDTH;
    *bundle = (struct qv_bundle){.terrain = terrain, .width = QV_FLOATS};
    float **vectors[] = {&bundle->multiplier, &bundle->distance_multiplier, &bundle->value,
                         &bundle->base, &bundle->anchor};
    for (size_t k = 0; k < QV_COUNT(vectors); k++)
        *vectors[k] = QV_NEW(&bundle->arena, float, slice->count *QV_FLOATS);
    bundle->neurons = QV_NEW(&bundle->arena, struct qv_lane_neuron, slice->count);
    bundle->bent = QV_NEW(&bundle->arena, uint32_t, slice->count);
    bundle->reached = QV_NEW(&bundle->arena, uint8_t, slice->count);
    bundle->uses = QV_NEW(&bundle->arena, uint8_t, slice->count);
    bundle->groups = QV_NEW(&bundle->arena, uint32_t, groups);
    take_listing(bundle, &bundle->forward, slice->forward.start[groups]);
    take_listing(bundle, &bundle->backward, slice->backward.start[groups]);
    take_listing(bundle, &bundle->distances, slice->backward.start[slice->inputs / QV_WIDTH]);
    return !qv_arena_failed(&bundle->arena);
}

static void seed(struct qv_bundle *bundle, size_t lane)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    const struct qv_lane_objective *objective = bundle->lanes[lane].objective;
    if (objective->sign == 0) {
        for (size_t v = objective->first_read; v < slice->count; v++) {
            QV_LANES(bundle->base, v)[lane] = objective->weight[v];
            bundle->reached[v] |= objective->weight[v] != 0 ? QV_REACHED : 0;
        }
        return;
    }
    size_t v = objective->variable;
    if (!bundle->reached[v]) {
        const struct qv_tiles *tiles = &slice->forward;
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++)
            bundle->reached[tiles->column[k]] |=
                tiles->weight[k][v % QV_WIDTH] != 0 ? QV_REACHED : 0;
        bundle->reached[v] = QV_SEEDED;
        QV_LANES(bundle->multiplier, v) = qv_all(0);
    }
    QV_LANES(bundle->multiplier, v)[lane] = objective->sign;
}

/* Whether a variable's multiplier can be other than 0. */
static bool passes_on(const struct qv_bundle *bundle, size_t v)
{
    return bundle->reached[v] == QV_SEEDED ||
           (bundle->reached[v] && bundle->terrain->bends[v].kind != QV_BEND_FLAT);
}

static void find_reach(struct qv_bundle *bundle)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    const struct qv_tiles *tiles = &slice->forward;
    for (size_t group = slice->count / QV_WIDTH; group-- > slice->inputs / QV_WIDTH;) {
        bool passes = false;
        for (size_t v = group * QV_WIDTH; v < (group + 1) * QV_WIDTH; v++)
            passes |= bundle->reached[v] == QV_REACHED && passes_on(bundle, v);
        uint8_t *reached = bundle->reached;
        const uint32_t *end = tiles->column + tiles->start[group + 1];
        for (const uint32_t *v = tiles->column + tiles->start[group]; passes && v < end; v++)
            reached[*v] |= QV_REACHED;
    }
    bundle->group_count = bundle->bent_count = 0;
    for (uint32_t v = 0; v < slice->count; v++) {
        if (bundle->reached[v] != QV_REACHED)
            continue;
        if (!bundle->group_count || bundle->groups[bundle->group_count - 1] != v / QV_WIDTH)
            bundle->groups[bundle->group_count++] = v / QV_WIDTH;
        if (bundle->terrain->bends[v].kind == QV_BEND_BENT)
            bundle->bent[bundle->bent_count++] = v;
    }
}

enum wanted { VALUES = 1, MULTIPLIERS = 2, DISTANCES = 4 };

static void find_uses(struct qv_bundle *bundle)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    memset(bundle->uses, 0, slice->count);
    for (size_t v = 0; v < slice->count; v++) {
        const struct qv_bend *bend = &bundle->terrain->bends[v];
        if (!bundle->reached[v])
            continue;
        bool own = bundle->reached[v] == QV_REACHED;
        bool valued = v < slice->inputs || bend->kind != QV_BEND_FLAT || bend->arm->offset != 0;
        bundle->uses[v] = (own && valued ? VALUES : 0) | (passes_on(bundle, v) ? MULTIPLIERS : 0) |
                          (own && bend->kind == QV_BEND_BENT && bend->first ? DISTANCES : 0);
    }
}

QV_INLINE void list(struct qv_bundle *bundle, struct qv_listing *listing,
                    const struct qv_tiles *tiles, enum wanted wanted)
{
    const uint8_t *uses = bundle->uses;
    const uint32_t *column = tiles->column;
    struct qv_listed *entries = listing->entries;
    uint32_t count = 0;
    for (size_t g = 0; g < bundle->group_count; g++) {
        size_t group = bundle->groups[g];
        bool skipped = wanted == DISTANCES && group * QV_WIDTH >= bundle->terrain->slice->inputs;
        uint32_t end = skipped ? 0 : tiles->start[group + 1];
        for (uint32_t k = tiles->start[group]; k < end; k++) {
            uint32_t v = column[k];
            entries[count] = (struct qv_listed){k, v};
            count += (uses[v] & wanted) != 0;
        }
        listing->start[g + 1] = count;
    }
}

static void start_neuron(struct qv_bundle *bundle, size_t v)
{
    const struct qv_bend *bend = &bundle->terrain->bends[v];
    bundle->neurons[v] =
        (struct qv_lane_neuron){.share = qv_all(bend->above / (bend->above - bend->below)),
                                .reference = qv_all((bend->above + bend->below) / 2),
                                .agility = qv_all(1)};
}

static void inherit(struct qv_bundle *bundle, size_t lane)
{
    const struct qv_lane *own = &bundle->lanes[lane];
    for (const struct qv_memo *memo = own->memos; memo < own->memos + own->memo_count; memo++) {
        struct qv_lane_neuron *neuron = &bundle->neurons[memo->variable];
        neuron->arm[lane] = memo->arm;
        neuron->share[lane] = memo->share;
        neuron->push[lane] = memo->push;
        neuron->lift[lane] = memo->lift;
        neuron->sum[lane] = memo->sum;
        neuron->reference[lane] = memo->reference;
    }
    if (own->arm != 0)
        bundle->neurons[own->split].arm[lane] = own->arm;
}

void QV_KERNEL(qv_bundle_load)(struct qv_bundle *bundle)
{
    const struct qv_slice *slice = bundle->terrain->slice;
    for (size_t v = 0; v < slice->count; v++)
        if (bundle->reached[v])
            QV_LANES(bundle->base, v) = qv_all(0);
    memset(bundle->reached, 0, slice->count);
    for (size_t lane = 0; lane < bundle->count; lane++)
        seed(bundle, lane);
    find_reach(bundle);
    find_uses(bundle);
    list(bundle, &bundle->forward, &slice->forward, VALUES);
    list(bundle, &bundle->backward, &slice->backward, MULTIPLIERS);
    list(bundle, &bundle->distances, &slice->backward, DISTANCES);
    for (size_t k = 0; k < bundle->bent_count; k++)
        start_neuron(bundle, bundle->bent[k]);
    for (size_t lane = 0; lane < bundle->count; lane++)
        inherit(bundle, lane);
}

size_t QV_KERNEL(qv_bundle_memos)(const struct qv_bundle *bundle, size_t lane,
                                  struct qv_memo *memos)
{
    size_t count = 0;
    for (size_t k = 0; k < bundle->bent_count; k++) {
        const struct qv_lane_neuron *neuron = &bundle->neurons[bundle->bent[k]];
        memos[count] = (struct qv_memo){
            bundle->bent[k],    neuron->arm[lane], neuron->share[lane],    neuron->push[lane],
            neuron->lift[lane], neuron->sum[lane], neuron->reference[lane]};
        count += neuron->gain[lane] != 0 || neuron->arm[lane] != 0;
    }
    return count;
}

void QV_KERNEL(qv_bundle_blame)(const struct qv_bundle *bundle, const float *weights, float *worth)
{
    qv_vector weight = {0};
    for (size_t lane = 0; lane < bundle->count; lane++)
        weight[lane] = weights[lane];
    for (size_t k = 0; k < bundle->bent_count; k++) {
        size_t v = bundle->bent[k];
        const struct qv_bend *bend = &bundle->terrain->bends[v];
        const struct qv_lane_neuron *neuron = &bundle->neurons[v];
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
