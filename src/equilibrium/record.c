#include "equilibrium/record.h"

/* The facts and then the neurons, as a bound has them. A negative multiplier of a row gains
 * nothing, and is left out. */
static struct qv_proof_bound factors_of(const struct qv_system *system,
                                        const struct qv_loop_claim *claim)
{
    struct qv_proof_factor *factors = system->factors;
    struct qv_proof_bound bound = {.multipliers = factors, .facts = factors + system->neurons};
    for (; claim && bound.count < system->neurons; bound.count++)
        factors[bound.count] = (struct qv_proof_factor){
            qv_proof_element(system->query->proof, system->loop, bound.count),
            (float)claim->multiplier[bound.count]};
    for (size_t r = 0; claim && r < system->rows; r++)
        if (claim->multiplier[system->neurons + r] > 0)
            factors[system->neurons + bound.fact_count++] = (struct qv_proof_factor){
                QV_FACT_ROW(r), (float)claim->multiplier[system->neurons + r]};
    return bound;
}

void qv_system_record_refutation(struct qv_proof_block *block, const struct qv_system *system,
                                 const struct qv_loop_claim *claim)
{
    if (!block)
        return;
    struct qv_proof_bound bound = factors_of(system, claim);
    qv_proof_bound(block, &bound);
}

static void start_round(struct qv_proof_block *block, const struct qv_system *system,
                        const double *slopes, const struct qv_loop_claim *claim,
                        const struct qv_spans *trial)
{
    if (!block)
        return;
    struct qv_proof_bound bound = factors_of(system, claim);
    qv_proof_put_whole(block, QV_PROOF_ENCLOSE);
    qv_proof_put_whole(block, system->loop);
    qv_proof_put_whole(block, trial != NULL);
    qv_proof_put_factors(block, bound.facts, bound.fact_count);
    for (size_t i = 0; i < system->neurons; i++) {
        qv_proof_put_float(block, (float)slopes[i]);
        if (bound.fact_count)
            qv_proof_put_float(block, bound.multipliers[i].value);
        for (int end = 0; trial && end < 2; end++)
            qv_proof_put_float(block, (float)(end ? trial->upper : trial->lower)[i]);
    }
}

void qv_system_record_round(struct qv_proof_block *block, const struct qv_system *system,
                            const double *slopes, const struct qv_loop_claim *claim)
{
    start_round(block, system, slopes, claim, NULL);
}

void qv_system_record_trial(struct qv_proof_block *block, const struct qv_system *system,
                            const double *slopes, struct qv_spans trial)
{
    start_round(block, system, slopes, NULL, &trial);
    for (size_t end = 0; end < 2 * system->neurons; end++)
        qv_system_record_end(block, end / 2, end % 2, 0);
    qv_system_record_round_over(block);
}

void qv_system_record_end(struct qv_proof_block *block, size_t neuron, bool upper, float price)
{
    qv_proof_put_whole(block, 1 + 2 * neuron + upper);
    qv_proof_put_float(block, price);
}

void qv_system_record_round_over(struct qv_proof_block *block)
{
    qv_proof_put_whole(block, 0);
}

struct qv_proof_block *qv_system_record_side(struct qv_proof_block *block,
                                             const struct qv_system *system, size_t neuron,
                                             bool active)
{
    return block ? qv_proof_split(block,
                                  qv_proof_helper(system->query->proof, system->loop, neuron, 0),
                                  !active, 0)
                 : NULL;
}
