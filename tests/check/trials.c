/* Certificates for random networks of every kind, whose property just holds or just breaks. */
#include "base/clock.h"
#include "check/origin.h"
#include "differential/draw.h"
#include "support/program.h"
#include "verify/decide.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(check_trials, .init = scratch_enter, .fini = scratch_leave);

struct answer {
    enum qv_outcome outcome;
    struct qv_bytes bytes; /* empty without a certificate */
    struct qv_claim claim;
    struct qv_origin origin;
};

static struct qv_plan *plan_for(const struct trial *trial, const struct qv_source *source,
                                const char *engine)
{
    struct qv_error error = {0};
    struct qv_options *options = qv_options_new();
    cr_assert(qv_options_set(options, "engine", engine, &error));
    cr_assert(qv_options_set(options, "certificates", ".", &error));
    if (trial->vnnlib[0]) {
        scratch_text("trial.vnnlib", trial->vnnlib);
        cr_assert(qv_options_set(options, "vnnlib", "trial.vnnlib", &error));
    }
    struct qv_plan *plan = qv_plan_new(source, options, NULL, QV_PURPOSE_VERIFY, &error);
    qv_options_free(options);
    return plan;
}

static struct answer ask(const struct trial *trial, const char *engine)
{
    struct qv_source source = {"trial.qnn", {(const uint8_t *)trial->model, strlen(trial->model)}};
    struct answer answer = {.outcome = QV_OUTCOME_UNKNOWN, .origin.bytes = source.bytes};
    struct qv_plan *plan = plan_for(trial, &source, engine);
    if (!plan)
        return answer;
    struct qv_decider *decider = qv_decider_new(plan);
    struct qv_desk desk = {.threads = 1,
                           .counterexample = QV_NEW(&decider->arena, double, plan->units.size)};
    qv_decider_load(decider, 0, &desk.result);
    qv_decider_run(decider, qv_now() + 0.01, &desk);
    answer.outcome = desk.result.outcome;
    struct qv_bytes bytes = qv_certifier_bytes(decider->certifier);
    if (bytes.size) {
        struct qv_error error = {0};
        answer.bytes =
            (struct qv_bytes){memcpy(malloc(bytes.size), bytes.data, bytes.size), bytes.size};
        cr_assert(qv_claim_parse(answer.bytes, &answer.claim, &error), "%s", error.message);
    }
    qv_decider_free(decider);
    qv_plan_free(plan);
    return answer;
}

static void release(struct answer *answer)
{
    qv_origin_release(&answer->origin);
    qv_arena_release(&answer->claim.arena);
    free((void *)answer->bytes.data);
}

static bool accepts(struct answer *answer, struct qv_error *error)
{
    *error = (struct qv_error){0};
    bool accepted = qv_origin_check(&answer->origin, &answer->claim, error);
    cr_assert_eq(error->fault, accepted ? QV_FAULT_NONE : QV_FAULT_INPUT, "%s", error->message);
    return accepted;
}

/* Claims that the broken property holds, with the proof of its neighbour and with mutants of it. */
static void transplant(const struct answer *holds, struct answer *broken, uint64_t seed)
{
    enum { MUTANTS = 6 };
    const struct qv_claim_part *proof = holds->claim.parts;
    struct qv_claim_part *part = broken->claim.parts;
    struct qv_random random = {seed};
    struct qv_error error;
    uint8_t *steps = malloc(proof->steps.size);
    part->witness = NULL;
    part->front = proof->front;
    part->hoist_count = proof->hoist_count;
    part->hoists = proof->hoists;
    part->steps = (struct qv_bytes){steps, proof->steps.size};
    for (int mutant = 0; mutant <= MUTANTS; mutant++) {
        memcpy(steps, proof->steps.data, proof->steps.size);
        for (int k = 0; k < (mutant + 1) / 2; k++)
            steps[qv_random_below(&random, proof->steps.size)] ^= 1 << qv_random_below(&random, 8);
        cr_assert_not(accepts(broken, &error), "seed %lu, mutant %d", seed, mutant);
    }
    free(steps);
}

struct score {
    size_t written, accepted, transplanted;
};

static bool count(struct score *score, struct answer *answer, uint64_t seed)
{
    struct qv_error error;
    if (!answer->bytes.size)
        return false;
    bool accepted = accepts(answer, &error);
    if (!accepted)
        cr_log_info("seed %lu, %s: %s", seed, qv_outcome_name(answer->outcome), error.message);
    score->written++;
    score->accepted += accepted;
    return accepted;
}

/* Some trials have magnitudes beyond the checker's fixed point, or margins below its rounding. */
static void try_seeds(const char *engine, uint64_t first, uint64_t seeds)
{
    struct score proofs = {0};
    struct score witnesses = {0};
    for (uint64_t seed = first; seed < first + seeds; seed++) {
        struct trial trials[TRIALS_OF_A_SEED];
        int drawn = draw_trials(seed, trials);
        if (drawn == TRIALS_OF_A_SEED) {
            struct answer holds = ask(&trials[0], engine);
            struct answer broken = ask(&trials[1], "auto");
            bool proved = holds.outcome == QV_OUTCOME_VERIFIED && count(&proofs, &holds, seed);
            if (broken.outcome != QV_OUTCOME_VERIFIED && count(&witnesses, &broken, seed) &&
                proved) {
                transplant(&holds, &broken, seed);
                proofs.transplanted++;
            }
            release(&holds);
            release(&broken);
        }
        while (drawn > 0)
            trial_free(&trials[--drawn]);
    }
    cr_log_info("%s: %zu of %zu proofs, %zu of %zu counterexamples, %zu transplants", engine,
                proofs.accepted, proofs.written, witnesses.accepted, witnesses.written,
                proofs.transplanted);
    cr_expect_geq(proofs.accepted, proofs.written * 8 / 10);
    cr_expect_geq(witnesses.accepted, witnesses.written * 9 / 10);
    cr_expect_gt(proofs.transplanted, 0);
}

Test(check_trials, deeppoly)
{
    try_seeds("deeppoly", 0, 150);
}

Test(check_trials, branch)
{
    try_seeds("branch", 1000, 150);
}

Test(check_trials, enumerate)
{
    try_seeds("enumerate", 2000, 60);
}

Test(check_trials, binary)
{
    try_seeds("binary", 3000, 100);
}
