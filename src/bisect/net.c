/* Laying out the drafted units that some row depends on. */
#include "bisect/net.h"

#include "bisect/draft.h"

/* Beyond this, values and weights leave float32 too little room. */
#define MOST_MAGNITUDE 0x1p60

/* Units times weights. A box may cost a sixteenth of this in vector products, and the clock is only
 * read between boxes. */
#define MOST_WORK 0x1p32

struct placing {
    struct qv_bisect_net *net;
    struct qv_bisect_draft draft;
    struct qv_arena *arena;
    bool *needed; /* these three per drafted unit */
    uint32_t *stage, *place;
};

static void assign_stages(struct placing *placing)
{
    const struct qv_bisect_draft *draft = &placing->draft;
    for (size_t u = draft->count; u-- > 0;) {
        placing->needed[u] |= u <= draft->inputs || u >= draft->first_row;
        for (size_t k = 0; placing->needed[u] && k < draft->sketches[u].count; k++)
            placing->needed[draft->sketches[u].products[k].source] = true;
    }
    uint32_t deepest = 0;
    for (size_t u = 0; u < draft->first_row; u++) {
        for (size_t k = 0; placing->needed[u] && k < draft->sketches[u].count; k++) {
            uint32_t after = placing->stage[draft->sketches[u].products[k].source] + 1;
            placing->stage[u] = after > placing->stage[u] ? after : placing->stage[u];
        }
        deepest = placing->stage[u] > deepest ? placing->stage[u] : deepest;
    }
    for (size_t u = draft->first_row; u < draft->count; u++)
        placing->stage[u] = deepest + 1;
    placing->net->stage_count = deepest + 2;
}

static bool place_units(struct placing *placing)
{
    struct qv_bisect_net *net = placing->net;
    const struct qv_bisect_draft *draft = &placing->draft;
    net->stages = QV_NEW(placing->arena, struct qv_bisect_stage, net->stage_count);
    if (!net->stages)
        return false;
    for (size_t u = 0; u < draft->count; u++)
        if (placing->needed[u])
            placing->place[u] = (uint32_t)net->stages[placing->stage[u]].end++;
    for (size_t s = 0; s < net->stage_count; s++) {
        net->stages[s].first = net->count;
        net->count = net->stages[s].reach = net->stages[s].end += net->count;
    }
    net->units = QV_NEW(placing->arena, struct qv_bisect_unit, net->count);
    if (!net->units || net->count > QV_BISECT_MOST_UNITS)
        return false;
    for (size_t u = 0; u < draft->count; u++) {
        if (!placing->needed[u])
            continue;
        size_t place = placing->place[u] += (uint32_t)net->stages[placing->stage[u]].first;
        net->units[place] = draft->sketches[u].unit;
        for (size_t k = 0; k < draft->sketches[u].count; k++) {
            size_t *reach =
                &net->stages[placing->stage[draft->sketches[u].products[k].source]].reach;
            size_t end = net->stages[placing->stage[u]].end;
            *reach = end > *reach ? end : *reach;
        }
    }
    return true;
}

/* A unit may be read twice by one sum. Where the two weights do not add up exactly, the sum's error
 * takes what is lost; `largest` bounds every value. */
static bool lay_weights(struct placing *placing, double largest)
{
    struct qv_bisect_net *net = placing->net;
    double weights = 0;
    for (size_t s = 0; s < net->stage_count; s++) {
        struct qv_bisect_stage *stage = &net->stages[s];
        stage->stride = qv_bisect_padded(stage->reach - stage->end);
        size_t size = (stage->end - stage->first) * stage->stride + stage->end;
        weights += (double)size;
        if (weights * (double)net->count > MOST_WORK)
            return false;
        stage->exact = QV_NEW(placing->arena, double, size);
        stage->weight = QV_NEW(placing->arena, float, size);
    }
    if (qv_arena_failed(placing->arena))
        return false;
    for (size_t u = 0; u < placing->draft.count; u++) {
        const struct qv_bisect_sketch *sketch = &placing->draft.sketches[u];
        for (size_t k = 0; placing->needed[u] && k < sketch->count; k++) {
            struct qv_bisect_product product = sketch->products[k];
            const struct qv_bisect_stage *stage = &net->stages[placing->stage[product.source]];
            size_t at =
                (placing->place[product.source] - stage->first) * stage->stride + placing->place[u];
            struct qv_bisect_unit *unit = &net->units[placing->place[u]];
            if (stage->exact[at] != 0)
                unit->error += (unit->rate + 0x1p-51) * largest *
                               (fabs(stage->exact[at]) + fabs(product.weight));
            stage->exact[at] += product.weight;
            if (!(fabs(stage->exact[at]) < MOST_MAGNITUDE))
                return false;
            stage->weight[at] = (float)stage->exact[at];
        }
    }
    return true;
}

/* The largest magnitude of any sum or value, rows aside. */
static double survey(struct qv_bisect_net *net)
{
    double largest = 1;
    net->all_relu = true;
    for (size_t u = 0; u < net->stages[net->stage_count - 1].first; u++) {
        const struct qv_bisect_unit *unit = &net->units[u];
        const struct qv_table *table = unit->table;
        largest = qv_max(largest, qv_range_magnitude(unit->range));
        if (!table || unit->relu || !(largest < MOST_MAGNITUDE))
            continue;
        largest = qv_max(largest, qv_range_magnitude(qv_table_image(table, unit->range)) +
                                      qv_table_error(table, unit->range, true));
        net->all_relu &=
            qv_table_find(table, unit->range.lower) == qv_table_find(table, unit->range.upper);
    }
    return largest;
}

static bool lay_out(struct placing *placing)
{
    struct qv_bisect_net *net = placing->net;
    struct qv_bisect_draft *draft = &placing->draft;
    placing->needed = QV_NEW(&draft->arena, bool, draft->count);
    placing->stage = QV_NEW(&draft->arena, uint32_t, draft->count);
    placing->place = QV_NEW(&draft->arena, uint32_t, draft->count);
    net->inputs = draft->inputs;
    net->has_maximum = draft->has_maximum;
    net->aim_count = draft->aim_count;
    net->aims = QV_NEW(placing->arena, struct qv_bisect_aim, net->aim_count);
    if (qv_arena_failed(&draft->arena) || !net->aims)
        return false;
    assign_stages(placing);
    if (!place_units(placing))
        return false;
    for (size_t a = 0; a < net->aim_count; a++) {
        net->aims[a] = draft->aims[a];
        net->aims[a].first += net->stages[net->stage_count - 1].first;
    }
    /* A pass has under 2^26 operations. Each loses under 2^-126 to underflow, which counts once for
     * each unit of a value's distance from its centre. */
    double largest = survey(net);
    net->underflow = 0x1p-96 * largest;
    return largest < MOST_MAGNITUDE && lay_weights(placing, largest);
}

bool qv_bisect_net_init(struct qv_bisect_net *net, struct qv_query *query, struct qv_arena *arena)
{
    *net = (struct qv_bisect_net){.query = query,
                                  .simd = qv_simd_choose((enum qv_simd)query->settings.vectors)};
    if (query->graph->loops)
        return false;
    struct placing placing = {.net = net, .arena = arena};
    bool made = qv_bisect_draft_init(&placing.draft, query, arena) && lay_out(&placing);
    qv_arena_release(&placing.draft.arena);
    return made;
}
