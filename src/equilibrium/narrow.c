#include "equilibrium/narrow.h"

#include <string.h>

/* An end moves if that takes this share off its span. */
#define WORTHWHILE 1e-4

struct qv_narrower qv_narrower_new(const struct qv_system *system, struct qv_arena *arena)
{
    size_t neurons = system->neurons;
    return (struct qv_narrower){system,
                                false,
                                QV_NEW(arena, double, neurons),
                                qv_matrix_new(arena, neurons, neurons),
                                qv_matrix_new(arena, neurons, system->size),
                                qv_matrix_new(arena, neurons, system->weights.columns),
                                QV_NEW(arena, size_t, neurons)};
}

bool qv_narrower_slant(struct qv_narrower *narrower, struct qv_spans spans)
{
    const struct qv_system *system = narrower->system;
    double *slope = narrower->slope;
    for (size_t i = 0; i < system->neurons; i++)
        slope[i] = qv_spans_straddle(spans, i)
                       ? (float)(spans.upper[i] / (spans.upper[i] - spans.lower[i]))
                       : spans.upper[i] > 0;
    for (size_t i = 0; i < system->neurons; i++) {
        const double *feedback = qv_matrix_row(&system->weights, i) + system->z_at;
        double *row = qv_matrix_row(&narrower->inverse, i);
        for (size_t j = 0; j < narrower->inverse.stride; j++)
            row[j] = j < system->neurons ? -feedback[j] * slope[j] : 0;
        row[i] += 1;
    }
    return qv_matrix_invert(&narrower->inverse, narrower->chosen);
}

void qv_narrower_substitute(const struct qv_narrower *narrower, size_t row,
                            struct qv_loop_claim *claim)
{
    const struct qv_system *system = narrower->system;
    const double *reads = qv_matrix_row(&system->weights, system->neurons + row) + system->z_at;
    for (size_t i = 0; i < system->neurons; i++)
        claim->weight[i] = reads[i] * narrower->slope[i];
    memset(claim->multiplier, 0, system->size * sizeof *claim->multiplier);
    qv_matrix_combine(&narrower->inverse, claim->weight, claim->multiplier);
    claim->multiplier[system->neurons + row] = 1;
    qv_loop_claim_weigh(system, claim);
}

/* The bound is concave in the price, and best where its corner spends just the gap. What is spent
 * falls about with the square of the price. */
static double least_at_best_price(const struct qv_system *system, struct qv_spans spans,
                                  const struct qv_loop_claim *own, double sign,
                                  const struct qv_shortfall *shortfall, float *price)
{
    enum { TRIES = 2, FIRST_TRIES = 5 };
    const struct qv_loop_claim *other = shortfall->claim;
    int tries = *price > 0 ? TRIES : FIRST_TRIES;
    float next = *price;
    if (!(*price > 0))
        next = (float)sqrt(qv_vector_dot(own->weight, own->weight, system->z_at) /
                           (qv_vector_dot(other->weight, other->weight, system->z_at) + FLT_MIN));
    double best = -INFINITY;
    for (; tries > 0; tries--) {
        next = (float)qv_clamp(next, 1e-20, 1e20);
        struct qv_loop_claim_least least =
            qv_loop_claim_least_of_two(system, spans, own, sign, other, next);
        *price = least.value > best ? next : *price;
        best = qv_max(least.value, best);
        next *= (float)sqrt(qv_clamp(1 + least.slope / shortfall->gap, 0.25, 4));
    }
    return best;
}

/* Weighs the rows of the inverse that are wanted. */
static void choose(struct qv_narrower *narrower, struct qv_spans spans, bool all)
{
    size_t count = 0;
    for (size_t i = 0; i < narrower->system->neurons; i++) {
        if (!all && !qv_spans_straddle(spans, i))
            continue;
        memcpy(qv_matrix_row(&narrower->multipliers, count), qv_matrix_row(&narrower->inverse, i),
               narrower->system->neurons * sizeof(double));
        narrower->chosen[count++] = i;
    }
    narrower->multipliers.rows = count;
    qv_matrix_multiply(&narrower->multipliers, &narrower->system->weights, &narrower->weights);
}

/* Its least bounds a sum that was chosen. */
static struct qv_loop_claim claim_of(const struct qv_narrower *narrower, size_t place)
{
    struct qv_loop_claim claim = {.multiplier = qv_matrix_row(&narrower->multipliers, place),
                                  .weight = qv_matrix_row(&narrower->weights, place)};
    qv_loop_claim_settle(narrower->system, &claim);
    qv_loop_claim_add_sum(narrower->system, &claim, narrower->chosen[place]);
    return claim;
}

void qv_narrower_image(struct qv_narrower *narrower, struct qv_spans spans, struct qv_spans image)
{
    const struct qv_system *system = narrower->system;
    choose(narrower, spans, true);
    for (size_t k = 0; k < system->neurons; k++) {
        struct qv_loop_claim own = claim_of(narrower, k);
        image.lower[k] = qv_loop_claim_least_of_two(system, spans, &own, 1, &own, 0).value;
        image.upper[k] = -qv_loop_claim_least_of_two(system, spans, &own, -1, &own, 0).value;
    }
}

/* `own` bounds sum k. False if its span comes out empty. */
static bool narrow_sum(const struct qv_system *system, struct qv_spans spans, size_t k,
                       const struct qv_loop_claim *own, const struct qv_shortfall *shortfall,
                       struct qv_proof_block *block)
{
    for (size_t upper = 0; upper < 2 && spans.lower[k] <= spans.upper[k]; upper++) {
        double sign = upper ? -1 : 1;
        double *end = upper ? &spans.upper[k] : &spans.lower[k];
        float *price = shortfall ? &shortfall->price[2 * k + upper] : &(float){0};
        double least = shortfall
                           ? least_at_best_price(system, spans, own, sign, shortfall, price)
                           : qv_loop_claim_least_of_two(system, spans, own, sign, own, 0).value;
        if (least - sign * *end > WORTHWHILE * (spans.upper[k] - spans.lower[k])) {
            *end = sign * least;
            qv_system_record_end(block, k, upper, *price);
        }
    }
    return spans.lower[k] <= spans.upper[k];
}

bool qv_narrower_run(struct qv_narrower *narrower, struct qv_spans spans,
                     const struct qv_shortfall *shortfall, struct qv_proof_block *block)
{
    const struct qv_system *system = narrower->system;
    bool inhabited = true;
    choose(narrower, spans, narrower->thorough);
    qv_system_record_round(block, system, narrower->slope, shortfall ? shortfall->claim : NULL);
    for (size_t c = 0; inhabited && c < narrower->multipliers.rows; c++) {
        struct qv_loop_claim own = claim_of(narrower, c);
        inhabited = narrow_sum(system, spans, narrower->chosen[c], &own, shortfall, block);
    }
    qv_system_record_round_over(block);
    return inhabited;
}
