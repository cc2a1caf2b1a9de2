#include "equilibrium/narrow.h"

#include <string.h>

struct qv_narrower qv_narrower_new(const struct qv_system *system, struct qv_arena *arena)
{
    size_t neurons = system->neurons;
    return (struct qv_narrower){system,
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
        slope[i] = qv_spans_straddle(spans, i) ? spans.upper[i] / (spans.upper[i] - spans.lower[i])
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

void qv_narrower_substitute(const struct qv_narrower *narrower, size_t row, struct qv_claim *claim)
{
    const struct qv_system *system = narrower->system;
    const double *reads = qv_matrix_row(&system->weights, system->neurons + row) + system->z_at;
    for (size_t i = 0; i < system->neurons; i++)
        claim->weight[i] = reads[i] * narrower->slope[i];
    memset(claim->multiplier, 0, system->size * sizeof *claim->multiplier);
    qv_matrix_combine(&narrower->inverse, claim->weight, claim->multiplier);
    claim->multiplier[system->neurons + row] = 1;
    qv_claim_weigh(system, claim);
}

/* The bound is concave in the price, and best where its corner spends just the gap. What is spent
 * falls about with the square of the price. */
static double least_at_best_price(const struct qv_system *system, struct qv_spans spans,
                                  const struct qv_claim *own, double sign,
                                  const struct qv_shortfall *shortfall, float *price)
{
    enum { TRIES = 2, FIRST_TRIES = 5 };
    const struct qv_claim *other = shortfall->claim;
    int tries = *price > 0 ? TRIES : FIRST_TRIES;
    float next = *price;
    if (!(*price > 0))
        next = (float)sqrt(qv_vector_dot(own->weight, own->weight, system->z_at) /
                           (qv_vector_dot(other->weight, other->weight, system->z_at) + FLT_MIN));
    double best = -INFINITY;
    for (; tries > 0; tries--) {
        next = (float)qv_clamp(next, 1e-20, 1e20);
        struct qv_claim_least least = qv_claim_least_of_two(system, spans, own, sign, other, next);
        *price = least.value > best ? next : *price;
        best = qv_max(least.value, best);
        next *= (float)sqrt(qv_clamp(1 + least.slope / shortfall->gap, 0.25, 4));
    }
    return best;
}

static size_t choose(struct qv_narrower *narrower, struct qv_spans spans, bool all)
{
    size_t count = 0;
    for (size_t i = 0; i < narrower->system->neurons; i++) {
        if (!all && !qv_spans_straddle(spans, i))
            continue;
        memcpy(qv_matrix_row(&narrower->multipliers, count), qv_matrix_row(&narrower->inverse, i),
               narrower->system->neurons * sizeof(double));
        narrower->chosen[count++] = i;
    }
    return count;
}

bool qv_narrower_run(struct qv_narrower *narrower, struct qv_spans spans,
                     const struct qv_shortfall *shortfall)
{
    const struct qv_system *system = narrower->system;
    narrower->multipliers.rows = choose(narrower, spans, !shortfall);
    qv_matrix_multiply(&narrower->multipliers, &system->weights, &narrower->weights);
    for (size_t c = 0; c < narrower->multipliers.rows; c++) {
        size_t k = narrower->chosen[c];
        struct qv_claim own = {.multiplier = qv_matrix_row(&narrower->multipliers, c),
                               .weight = qv_matrix_row(&narrower->weights, c)};
        qv_claim_settle(system, &own);
        qv_claim_add_sum(system, &own, k);
        for (size_t side = 0; side < 2; side++) {
            double sign = side ? -1 : 1;
            double least = shortfall
                               ? least_at_best_price(system, spans, &own, sign, shortfall,
                                                     &shortfall->price[2 * k + side])
                               : qv_claim_least_of_two(system, spans, &own, sign, &own, 0).value;
            if (side)
                spans.upper[k] = qv_min(-least, spans.upper[k]);
            else
                spans.lower[k] = qv_max(least, spans.lower[k]);
            if (spans.lower[k] > spans.upper[k])
                return false;
        }
    }
    return true;
}
