#include "base/simd.h"
#include "sat/swarm_lanes.h"

enum { VECTORS = QV_SWARM_LANES / QV_FLOATS };
#define EACH_VECTOR _Pragma("GCC unroll 4") for (size_t h = 0; h < VECTORS; h++)
#define EACH_LANE _Pragma("omp simd") for (int l = 0; l < QV_SWARM_LANES; l++)
#define PART(lanes) ((qv_vector *)(lanes))[h]

QV_INLINE void add_up(struct qv_swarm_stage *stage, const struct qv_swarm *swarm)
{
    const struct qv_addend *addend = stage->sum.addends;
    const struct qv_addend *end = addend + stage->sum.count;
    qv_vector total[4][VECTORS] = {{{0}}};
    for (; end - addend >= 4; addend += 4) {
#pragma GCC unroll 4
        for (size_t j = 0; j < 4; j++)
            EACH_VECTOR total[j][h] +=
                (float)addend[j].weight * PART(swarm->value[addend[j].variable]);
    }
    for (; addend < end; addend++)
        EACH_VECTOR total[0][h] += (float)addend->weight * PART(swarm->value[addend->variable]);
    EACH_VECTOR PART(stage->total) = (total[0][h] + total[1][h]) + (total[2][h] + total[3][h]);
}

void QV_KERNEL(qv_swarm_evaluate)(struct qv_swarm *swarm)
{
    const struct qv_circuit *circuit = swarm->circuit;
    for (struct qv_swarm_stage *stage = swarm->stages; stage < swarm->stages + swarm->stage_count;
         stage++) {
        add_up(stage, swarm);
        for (uint32_t g = stage->sum.first_gate; g != QV_NO_GATE;
             g = circuit->variables[g].next_gate) {
            float least = (float)circuit->variables[g].least;
            EACH_VECTOR PART(swarm->value[g]) = qv_keep(PART(stage->total) >= least, qv_all(1));
        }
    }
}

/* A pull that has died away would soon be a slow, subnormal number. */
QV_INLINE float unless_faded(float pull)
{
    return fabsf(pull) > 1e-24F ? pull : 0;
}

/* Adds what one gate passes to its sum, and clears its gradient for the next step. */
QV_INLINE void pull_gate(struct qv_swarm *swarm, const struct qv_swarm_stage *stage, uint32_t gate,
                         float spread, float *restrict pull)
{
    float *restrict momentum = swarm->momentum[gate];
    float *restrict gradient = swarm->gradient[gate];
    float edge = (float)swarm->circuit->variables[gate].least - 0.5F;
    EACH_LANE
    {
        float wanted = unless_faded(momentum[l] * QV_SOFT_MEMORY + gradient[l]);
        float width = swarm->width[l] * spread + 0.4F;
        pull[l] += wanted * qv_soft_slope(stage->total[l] - edge, width, wanted);
        momentum[l] = wanted;
        gradient[l] = 0;
    }
}

QV_INLINE void differentiate(struct qv_swarm *swarm, struct qv_softness softness)
{
    const struct qv_circuit *circuit = swarm->circuit;
    qv_swarm_lanes *gradient = swarm->gradient;
    for (size_t s = swarm->stage_count; s-- > 0;) {
        const struct qv_swarm_stage *stage = &swarm->stages[s];
        float spreads = stage->deep ? softness.deep_width : softness.first_width;
        qv_swarm_lanes pull;
        EACH_VECTOR PART(pull) = PART(stage->seed);
        for (uint32_t g = stage->sum.first_gate; g != QV_NO_GATE;
             g = circuit->variables[g].next_gate)
            pull_gate(swarm, stage, g, spreads * stage->spread, pull);
        qv_vector favoured[VECTORS];
        EACH_VECTOR favoured[h] = PART(pull) * PART(stage->favour);
        const struct qv_addend *end = stage->sum.addends + stage->sum.count;
        for (const struct qv_addend *addend = stage->sum.addends; addend < end; addend++)
            EACH_VECTOR PART(gradient[addend->variable]) += (float)addend->weight * favoured[h];
    }
}

void QV_KERNEL(qv_swarm_move)(struct qv_swarm *swarm, struct qv_softness softness, float memory)
{
    const struct qv_circuit *circuit = swarm->circuit;
    size_t count = circuit->input_count;
    differentiate(swarm, softness);
    qv_swarm_lanes scale = {0};
    for (size_t v = 0; v < count; v++)
        EACH_VECTOR PART(scale) += PART(swarm->gradient[v]) * PART(swarm->gradient[v]);
    EACH_LANE scale[l] = (1 - memory) / sqrtf(scale[l] / (float)count + 1e-30F);
    /* A counter with a large random step is noise enough, and has no chain of multiplications. */
    uint32_t noise[QV_SWARM_LANES];
    uint32_t jump[QV_SWARM_LANES];
    for (int l = 0; l < QV_SWARM_LANES; l++) {
        uint64_t bits = qv_random_bits(&circuit->query->random);
        noise[l] = (uint32_t)bits;
        jump[l] = (uint32_t)(bits >> 32);
    }
    for (size_t v = 0; v < count; v++) {
        float most = (float)circuit->variables[v].most;
        EACH_LANE
        {
            float momentum = swarm->momentum[v][l] * memory + swarm->gradient[v][l] * scale[l];
            float x =
                swarm->position[v][l] + momentum * (swarm->stride[l] * softness.stride) * most;
            noise[l] += jump[l];
            x += softness.noise * 0x1p-31F * most * (float)(int32_t)noise[l];
            x = x > 0 ? x : 0;
            x = x < most ? x : most;
            swarm->position[v][l] = x;
            swarm->value[v][l] = (float)(int32_t)(x + 0.5F);
            swarm->momentum[v][l] = unless_faded(momentum);
            swarm->gradient[v][l] = 0;
        }
    }
}
