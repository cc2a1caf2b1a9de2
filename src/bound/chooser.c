#include "bound/chooser.h"

#include "bound/ascent.h"

#include <string.h>

struct qv_chooser {
    struct qv_bound_ascent ascent;
    const struct qv_query *query;
    bool *listed;      /* per element: it is among the seeded */
    uint64_t *reached; /* a bit per operation */
};

struct qv_chooser *qv_chooser_new(const struct qv_query *query, const struct qv_lines *lines,
                                  enum qv_bounds method, struct qv_arena *arena)
{
    struct qv_chooser *chooser = QV_NEW(arena, struct qv_chooser, 1);
    if (!chooser)
        return NULL;
    struct qv_bound_ascent *ascent = &chooser->ascent;
    ascent->sketch = (struct qv_sketch){.graph = query->graph,
                                        .ranges = &query->ranges,
                                        .lines = lines,
                                        .arena = arena,
                                        .slopes = method != QV_BOUNDS_FASTC2V,
                                        .cuts = method != QV_BOUNDS_LP};
    if (!qv_sketch_init(&ascent->sketch))
        return NULL;
    size_t size = ascent->sketch.size;
    ascent->seeds = QV_NEW(arena, qv_lane_floats, size);
    ascent->seeded = QV_NEW(arena, uint32_t, size);
    ascent->cone = QV_NEW(arena, uint32_t, size);
    ascent->values = QV_NEW(arena, float, size *QV_LANES);
    ascent->coefficients = QV_NEW(arena, float, size *QV_LANES);
    chooser->query = query;
    chooser->listed = QV_NEW(arena, bool, size);
    chooser->reached = QV_NEW(arena, uint64_t, size / 64 + 1);
    return qv_arena_failed(arena) ? NULL : chooser;
}

bool qv_chooser_extend(struct qv_chooser *chooser, qv_id end)
{
    return qv_sketch_extend(&chooser->ascent.sketch, end);
}

static void seed_element(struct qv_chooser *chooser, int lane, uint32_t element, double weight)
{
    struct qv_bound_ascent *ascent = &chooser->ascent;
    if (!ascent->sketch.maker[element])
        return;
    if (!chooser->listed[element])
        ascent->seeded[ascent->seeded_count++] = element;
    chooser->listed[element] = true;
    ascent->seeds[element][lane] += (float)(weight * ascent->sketch.radius[element]);
}

void qv_chooser_seed(struct qv_chooser *chooser, int lane, qv_id node, size_t index, double weight)
{
    const struct qv_sketch *sketch = &chooser->ascent.sketch;
    const struct qv_node *own = &sketch->graph->nodes[node];
    chooser->ascent.lanes = lane < chooser->ascent.lanes ? chooser->ascent.lanes : lane + 1;
    if (own->kind != QV_AFFINE)
        seed_element(chooser, lane, sketch->first[node] + (uint32_t)index, weight);
    for (size_t t = 0; own->kind == QV_AFFINE && t < own->affine.term_count; t++) {
        const struct qv_term *term = &own->affine.terms[t];
        size_t count = qv_term_row(term, index, sketch->row_column, sketch->row_weight);
        for (size_t k = 0; k < count; k++)
            seed_element(chooser, lane, sketch->first[term->source] + sketch->row_column[k],
                         weight * sketch->row_weight[k]);
    }
}

static void reach(struct qv_chooser *chooser, uint32_t element)
{
    uint32_t operation = chooser->ascent.sketch.maker[element];
    chooser->reached[operation / 64] |= (uint64_t)(operation != 0) << operation % 64;
}

/* Returns whether the operation has anything to choose. */
static bool reach_sources(struct qv_chooser *chooser, const struct qv_sketch_operation *operation)
{
    switch (operation->kind) {
    case QV_SKETCH_SUMS:
        for (size_t k = 0; k < operation->sums->count; k++)
            reach(chooser, operation->sums->column[k]);
        return false;
    case QV_SKETCH_MAXIMUM:
        for (size_t k = 0; k < operation->maximum->count; k++)
            reach(chooser, operation->maximum->members[k].column);
        return true;
    case QV_SKETCH_LINE:
        reach(chooser, operation->source);
        return false;
    case QV_SKETCH_BEND: {
        const struct qv_choice *choice = &operation->bend->choice;
        reach(chooser, operation->source);
        return choice->hinge || choice->slope[QV_BELOW] || choice->slope[QV_ABOVE];
    }
    default:
        return false;
    }
}

static bool find_cone(struct qv_chooser *chooser)
{
    struct qv_bound_ascent *ascent = &chooser->ascent;
    bool any = false;
    ascent->cone_count = 0;
    for (size_t k = 0; k < ascent->seeded_count; k++)
        reach(chooser, ascent->seeded[k]);
    for (size_t word = ascent->sketch.count / 64 + 1; word-- > 0;)
        while (chooser->reached[word]) {
            int bit = 63 - __builtin_clzll(chooser->reached[word]);
            uint32_t operation = (uint32_t)(64 * word) + (uint32_t)bit;
            chooser->reached[word] ^= (uint64_t)1 << bit;
            ascent->cone[ascent->cone_count++] = operation;
            any |= reach_sources(chooser, &ascent->sketch.operations[operation]);
        }
    return any;
}

const struct qv_choices *qv_chooser_run(struct qv_chooser *chooser, size_t steps)
{
    struct qv_bound_ascent *ascent = &chooser->ascent;
    bool any = find_cone(chooser);
    ascent->steps = steps;
    ascent->deadline = chooser->query->deadline;
    enum qv_simd simd = qv_simd_choose((enum qv_simd)chooser->query->settings.vectors);
    if (any)
        QV_KERNEL_FOR(simd, qv_bound_ascend)(ascent);
    for (size_t k = 0; k < ascent->seeded_count; k++) {
        chooser->listed[ascent->seeded[k]] = false;
        memset(ascent->seeds[ascent->seeded[k]], 0, sizeof *ascent->seeds);
    }
    ascent->seeded_count = 0;
    ascent->lanes = 0;
    return any ? &ascent->sketch.choices : NULL;
}
