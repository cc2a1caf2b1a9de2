/* Launching the lanes at the goals, and keeping the best input that they meet. */
#include "sat/swarm.h"

#include "sat/swarm_lanes.h"

#include <string.h>

static void add_stages(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    for (uint32_t s = 0; s < circuit->sum_count; s++) {
        const struct qv_circuit_sum sum = circuit->sums[s];
        if (sum.first_gate == QV_NO_GATE)
            continue;
        bool deep = false;
        int64_t squares = 0;
        for (uint32_t k = 0; k < sum.count; k++) {
            struct qv_addend addend = sum.addends[k];
            int64_t reach = (int64_t)addend.weight * circuit->variables[addend.variable].most;
            deep |= addend.variable >= circuit->input_count;
            squares += reach * reach;
        }
        struct qv_swarm_stage *stage = &swarm->stages[swarm->stage_count];
        stage->sum = sum;
        stage->deep = deep;
        stage->spread = sqrtf((float)squares);
        swarm->stage_of[s] = (uint32_t)swarm->stage_count++;
    }
}

struct qv_swarm *qv_swarm_new(struct qv_circuit *circuit, const size_t *goals, size_t count)
{
    struct qv_arena *arena = &circuit->arena;
    struct qv_swarm *swarm = QV_NEW(arena, struct qv_swarm, 1);
    if (!swarm)
        return NULL;
    swarm->circuit = circuit;
    swarm->stages = QV_NEW(arena, struct qv_swarm_stage, circuit->sum_count);
    swarm->stage_of = QV_NEW(arena, uint32_t, circuit->sum_count);
    swarm->value = QV_NEW(arena, qv_swarm_lanes, circuit->variable_count);
    swarm->gradient = QV_NEW(arena, qv_swarm_lanes, circuit->variable_count);
    swarm->momentum = QV_NEW(arena, qv_swarm_lanes, circuit->variable_count);
    swarm->position = QV_NEW(arena, qv_swarm_lanes, circuit->input_count);
    swarm->best = QV_NEW(arena, int32_t, circuit->input_count);
    swarm->rivals = QV_NEW(arena, struct qv_swarm_rival, count);
    if (qv_arena_failed(arena))
        return NULL;
    add_stages(swarm);
    for (size_t k = 0; k < count; k++)
        swarm->rivals[k] = (struct qv_swarm_rival){goals[k], INFINITY};
    swarm->rival_count = count;
    swarm->best_shortfall = INFINITY;
    return swarm;
}

static struct qv_swarm_stage *goal_stage(const struct qv_swarm *swarm, size_t goal)
{
    const struct qv_circuit *circuit = swarm->circuit;
    return &swarm->stages[swarm->stage_of[circuit->variables[circuit->goal_gate[goal]].source]];
}

/* Any lane may come near any goal. One that reaches it is offered at once; if that fails, as it
 * can within rounding, only an input that goes further is offered again. */
static void harvest(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    for (struct qv_swarm_rival *rival = swarm->rivals; rival < swarm->rivals + swarm->rival_count;
         rival++) {
        const float *total = goal_stage(swarm, rival->goal)->total;
        int lane = 0;
        for (int l = 1; l < QV_SWARM_LANES; l++)
            lane = total[l] > total[lane] ? l : lane;
        float shortfall =
            (float)circuit->variables[circuit->goal_gate[rival->goal]].least - total[lane];
        if (shortfall >= rival->shortfall)
            continue;
        rival->shortfall = shortfall;
        if (shortfall > 0 && shortfall >= swarm->best_shortfall)
            continue;
        for (size_t v = 0; v < circuit->input_count; v++)
            swarm->best[v] = (int32_t)swarm->value[v][lane];
        swarm->best_shortfall = shortfall;
        swarm->offered = shortfall <= 0;
        if (swarm->offered && qv_circuit_offer(circuit, swarm->best))
            return;
    }
}

/* Drops the closed goals, and sorts those that have had a lane by how near they came. */
static void rank_rivals(struct qv_swarm *swarm)
{
    struct qv_swarm_rival *rivals = swarm->rivals;
    size_t tried = swarm->tried;
    size_t kept = 0;
    for (size_t k = 0; k < swarm->rival_count; k++) {
        struct qv_swarm_rival rival = rivals[k];
        if (!qv_circuit_open(swarm->circuit, rival.goal)) {
            swarm->tried -= k < tried;
            continue;
        }
        size_t at = kept++;
        for (; k < tried && at > 0 && rivals[at - 1].shortfall > rival.shortfall; at--)
            rivals[at] = rivals[at - 1];
        rivals[at] = rival;
    }
    swarm->rival_count = kept;
}

/* Every goal gets a lane once. Then half go to the nearest, a quarter to the next, and so on; the
 * last goes to any. */
static size_t choose_rival(struct qv_swarm *swarm, int lane)
{
    static const uint8_t rank[QV_SWARM_LANES - 1] = {0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0};
    if (swarm->tried < swarm->rival_count && (lane % 4 || swarm->best_shortfall == INFINITY))
        return swarm->tried++;
    if (lane == QV_SWARM_LANES - 1)
        return qv_random_below(&swarm->circuit->query->random, swarm->rival_count);
    return rank[lane] % swarm->rival_count;
}

/* Between 1 / most and most. */
static float random_factor(struct qv_random *random, float most)
{
    float up = 1 + (most - 1) * (float)qv_random_unit(random);
    return up / (1 + (most - 1) * (float)qv_random_unit(random));
}

static void launch(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    struct qv_random *random = &circuit->query->random;
    for (size_t s = 0; s < swarm->stage_count; s++) {
        struct qv_swarm_stage *stage = &swarm->stages[s];
        for (int l = 0; l < QV_SWARM_LANES; l++) {
            stage->seed[l] = 0;
            stage->favour[l] = swarm->tried ? random_factor(random, stage->deep ? 4 : 2) : 1;
        }
    }
    memset(swarm->momentum, 0, circuit->variable_count * sizeof(qv_swarm_lanes));
    for (size_t v = 0; v < circuit->input_count; v++) {
        int32_t middle = circuit->variables[v].most / 2;
        for (int l = 0; l < QV_SWARM_LANES; l++) {
            swarm->value[v][l] = (float)middle;
            swarm->position[v][l] = (float)circuit->variables[v].most / 2;
        }
    }
    for (int l = 0; l < QV_SWARM_LANES; l++) {
        goal_stage(swarm, swarm->rivals[choose_rival(swarm, l)].goal)->seed[l] = 1;
        swarm->width[l] = random_factor(random, 2.5F);
        swarm->stride[l] = random_factor(random, 2.5F);
    }
}

static void fly(struct qv_swarm *swarm, int steps)
{
    const struct qv_query *query = swarm->circuit->query;
    enum qv_simd simd = qv_simd_choose(QV_SIMD_AVX512);
    launch(swarm);
    QV_KERNEL_FOR(simd, qv_swarm_evaluate)(swarm);
    for (int step = 0; step < steps && !query->falsified && !qv_query_expired(query); step++) {
        struct qv_softness softness = qv_softness_at((float)step / (float)steps);
        QV_KERNEL_FOR(simd, qv_swarm_move)(swarm, softness, step ? QV_SOFT_MEMORY : 0);
        QV_KERNEL_FOR(simd, qv_swarm_evaluate)(swarm);
        harvest(swarm);
    }
}

void qv_swarm_fly(struct qv_swarm *swarm, int steps)
{
    rank_rivals(swarm);
    if (swarm->rival_count)
        fly(swarm, steps);
}

void qv_swarm_offer_best(struct qv_swarm *swarm)
{
    if (!swarm->offered && swarm->best_shortfall < INFINITY)
        qv_circuit_offer(swarm->circuit, swarm->best);
    swarm->offered = true;
}
