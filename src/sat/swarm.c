/* Every lane of a vector holds one input, so a weight costs one instruction for all of them. Each
 * step evaluates the circuit exactly; only the way back is softened. */
#include "sat/swarm.h"

#include "sat/soft.h"

#include <string.h>

enum { LANES = 16 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
#define EACH_LANE _Pragma("omp simd") for (int l = 0; l < LANES; l++)

/* The sums that gates read, in the order of their first gates. */
struct stage {
    lanes total;
    lanes favour; /* a random factor on its pull, so that lanes recruit different gates */
    lanes seed;   /* 1 in the lanes that are after its goal */
    struct qv_circuit_sum sum;
    bool deep;    /* it reads a gate */
    float spread; /* the length of its weights times their variables' ranges */
};

struct rival {
    size_t goal;
    float shortfall; /* the least so far of the goal's sum */
};

struct qv_swarm {
    lanes width, stride; /* each lane's own factors on the softness */
    struct qv_circuit *circuit;
    struct stage *stages;
    size_t stage_count;
    uint32_t *stage_of;                 /* per sum */
    lanes *value, *gradient, *momentum; /* per variable */
    lanes *position;                    /* per input, before rounding */
    struct rival *rivals;               /* the open goals */
    size_t rival_count;
    size_t tried; /* how many of them, from the front, have had a lane */
    int32_t *best;
    float best_shortfall;
    bool offered; /* `best` has been */
};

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
        struct stage *stage = &swarm->stages[swarm->stage_count];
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
    swarm->stages = QV_NEW(arena, struct stage, circuit->sum_count);
    swarm->stage_of = QV_NEW(arena, uint32_t, circuit->sum_count);
    swarm->value = QV_NEW(arena, lanes, circuit->variable_count);
    swarm->gradient = QV_NEW(arena, lanes, circuit->variable_count);
    swarm->momentum = QV_NEW(arena, lanes, circuit->variable_count);
    swarm->position = QV_NEW(arena, lanes, circuit->input_count);
    swarm->best = QV_NEW(arena, int32_t, circuit->input_count);
    swarm->rivals = QV_NEW(arena, struct rival, count);
    if (qv_arena_failed(arena))
        return NULL;
    add_stages(swarm);
    for (size_t k = 0; k < count; k++)
        swarm->rivals[k] = (struct rival){goals[k], INFINITY};
    swarm->rival_count = count;
    swarm->best_shortfall = INFINITY;
    return swarm;
}

QV_INLINE void add_up(struct stage *stage, const lanes *value)
{
    const struct qv_addend *addend = stage->sum.addends;
    const struct qv_addend *end = addend + stage->sum.count;
    lanes part[4] = {{0}};
    for (; end - addend >= 4; addend += 4)
        for (size_t j = 0; j < 4; j++)
            part[j] += (float)addend[j].weight * value[addend[j].variable];
    for (; addend < end; addend++)
        part[0] += (float)addend->weight * value[addend->variable];
    stage->total = (part[0] + part[1]) + (part[2] + part[3]);
}

QV_INLINE void evaluate(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    for (struct stage *stage = swarm->stages; stage < swarm->stages + swarm->stage_count; stage++) {
        add_up(stage, swarm->value);
        for (uint32_t g = stage->sum.first_gate; g != QV_NO_GATE;
             g = circuit->variables[g].next_gate) {
            float least = (float)circuit->variables[g].least;
            lanes bit = {0};
            EACH_LANE bit[l] = stage->total[l] >= least ? 1 : 0;
            swarm->value[g] = bit;
        }
    }
}

/* Adds what one gate passes to its sum, and clears its gradient for the next step. */
QV_INLINE void pull_gate(struct qv_swarm *swarm, const struct stage *stage, uint32_t gate,
                         const lanes *width, lanes *pull)
{
    lanes wanted = swarm->momentum[gate] * QV_SOFT_MEMORY + swarm->gradient[gate];
    lanes distance = stage->total - ((float)swarm->circuit->variables[gate].least - 0.5F);
    lanes passed = {0};
    EACH_LANE
    {
        /* A pull that has died away would soon be a slow, subnormal number. */
        wanted[l] = fabsf(wanted[l]) > 1e-24F ? wanted[l] : 0;
        passed[l] = wanted[l] * qv_soft_slope(distance[l], (*width)[l], wanted[l]);
    }
    *pull += passed;
    swarm->momentum[gate] = wanted;
    swarm->gradient[gate] = (lanes){0};
}

QV_INLINE void differentiate(struct qv_swarm *swarm, struct qv_softness softness)
{
    const struct qv_circuit *circuit = swarm->circuit;
    lanes *gradient = swarm->gradient;
    for (size_t s = swarm->stage_count; s-- > 0;) {
        const struct stage *stage = &swarm->stages[s];
        float spreads = stage->deep ? softness.deep_width : softness.first_width;
        lanes width = swarm->width * (spreads * stage->spread) + 0.4F;
        lanes pull = stage->seed;
        for (uint32_t g = stage->sum.first_gate; g != QV_NO_GATE;
             g = circuit->variables[g].next_gate)
            pull_gate(swarm, stage, g, &width, &pull);
        pull *= stage->favour;
        const struct qv_addend *end = stage->sum.addends + stage->sum.count;
        for (const struct qv_addend *addend = stage->sum.addends; addend < end; addend++)
            gradient[addend->variable] += (float)addend->weight * pull;
    }
}

QV_INLINE void move(struct qv_swarm *swarm, struct qv_softness softness, float memory)
{
    const struct qv_circuit *circuit = swarm->circuit;
    size_t count = circuit->input_count;
    lanes scale = {0};
    for (size_t v = 0; v < count; v++)
        scale += swarm->gradient[v] * swarm->gradient[v];
    EACH_LANE scale[l] = (1 - memory) / sqrtf(scale[l] / (float)count + 1e-30F);
    lanes stride = swarm->stride * softness.stride;
    /* A counter with a large random step is noise enough, and has no chain of multiplications. */
    uint32_t noise[LANES];
    uint32_t jump[LANES];
    for (int l = 0; l < LANES; l++) {
        uint64_t bits = qv_random_bits(&circuit->query->random);
        noise[l] = (uint32_t)bits;
        jump[l] = (uint32_t)(bits >> 32);
    }
    for (size_t v = 0; v < count; v++) {
        float most = (float)circuit->variables[v].most;
        lanes momentum = swarm->momentum[v] * memory + swarm->gradient[v] * scale;
        lanes x = swarm->position[v] + momentum * stride * most;
        lanes rounded = {0};
        EACH_LANE
        {
            noise[l] += jump[l];
            float y = x[l] + softness.noise * 0x1p-31F * most * (float)(int32_t)noise[l];
            y = y > 0 ? y : 0;
            x[l] = y = y < most ? y : most;
            rounded[l] = (float)(int32_t)(y + 0.5F);
            momentum[l] = fabsf(momentum[l]) > 1e-24F ? momentum[l] : 0;
        }
        swarm->momentum[v] = momentum;
        swarm->gradient[v] = (lanes){0};
        swarm->position[v] = x;
        swarm->value[v] = rounded;
    }
}

static struct stage *goal_stage(const struct qv_swarm *swarm, size_t goal)
{
    const struct qv_circuit *circuit = swarm->circuit;
    return &swarm->stages[swarm->stage_of[circuit->variables[circuit->goal_gate[goal]].source]];
}

/* Any lane may come near any goal. One that reaches it is offered at once; if that fails, as it
 * can within rounding, only an input that goes further is offered again. */
static void harvest(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    for (struct rival *rival = swarm->rivals; rival < swarm->rivals + swarm->rival_count; rival++) {
        const lanes *total = &goal_stage(swarm, rival->goal)->total;
        int lane = 0;
        for (int l = 1; l < LANES; l++)
            lane = (*total)[l] > (*total)[lane] ? l : lane;
        float shortfall =
            (float)circuit->variables[circuit->goal_gate[rival->goal]].least - (*total)[lane];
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
    struct rival *rivals = swarm->rivals;
    size_t tried = swarm->tried;
    size_t kept = 0;
    for (size_t k = 0; k < swarm->rival_count; k++) {
        struct rival rival = rivals[k];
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
    static const uint8_t rank[LANES - 1] = {0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0};
    if (swarm->tried < swarm->rival_count && (lane % 4 || swarm->best_shortfall == INFINITY))
        return swarm->tried++;
    if (lane == LANES - 1)
        return qv_random_below(&swarm->circuit->query->random, swarm->rival_count);
    return rank[lane] % swarm->rival_count;
}

/* Between 1 / most and most. */
static float random_factor(struct qv_random *random, float most)
{
    float up = 1 + (most - 1) * (float)qv_random_unit(random);
    return up / (1 + (most - 1) * (float)qv_random_unit(random));
}

QV_INLINE void launch(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    struct qv_random *random = &circuit->query->random;
    for (size_t s = 0; s < swarm->stage_count; s++) {
        struct stage *stage = &swarm->stages[s];
        stage->seed = (lanes){0};
        stage->favour = stage->seed + 1;
        for (int l = 0; swarm->tried && l < LANES; l++)
            stage->favour[l] = random_factor(random, stage->deep ? 4 : 2);
    }
    memset(swarm->momentum, 0, circuit->variable_count * sizeof(lanes));
    for (size_t v = 0; v < circuit->input_count; v++) {
        int32_t middle = circuit->variables[v].most / 2;
        swarm->value[v] = (lanes){0} + (float)middle;
        swarm->position[v] = (lanes){0} + (float)circuit->variables[v].most / 2;
    }
    for (int l = 0; l < LANES; l++) {
        goal_stage(swarm, swarm->rivals[choose_rival(swarm, l)].goal)->seed[l] = 1;
        swarm->width[l] = random_factor(random, 2.5F);
        swarm->stride[l] = random_factor(random, 2.5F);
    }
}

QV_VECTORISED QV_FUSED static void fly(struct qv_swarm *swarm, int steps)
{
    const struct qv_query *query = swarm->circuit->query;
    launch(swarm);
    evaluate(swarm);
    for (int step = 0; step < steps && !query->falsified && !qv_query_expired(query); step++) {
        struct qv_softness softness = qv_softness_at((float)step / (float)steps);
        differentiate(swarm, softness);
        move(swarm, softness, step ? QV_SOFT_MEMORY : 0);
        evaluate(swarm);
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
