/* The commands that answer a batch of queries: verify, radius, optimize and compare. */
#include "cli/answers.h"
#include "cli/evidence.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/release/resume.h"
#include "verify/identity.h"
#include "verify/record.h"

#include <stdlib.h>

struct session {
    const struct qv_invocation *call;
    const struct qv_plan *plan;
    struct qv_error *error;
    struct qv_output json;
    struct qv_listing listing;
    struct qv_progress progress;
    struct qv_tally tally; /* of the results that are kept, those of earlier runs too */
    struct qv_tally batch;
    double earlier_seconds;
};

static bool take_result(void *context, const struct qv_result *result, const double *counterexample)
{
    struct session *session = context;
    char *path = NULL;
    if (counterexample && session->call->options->counterexamples.text &&
        !(path = qv_evidence_write(session->call, session->plan, result, counterexample,
                                   session->error)))
        return false;
    bool written =
        !session->json.stream ||
        qv_output_record(&session->json,
                         qv_record_with_points(qv_record_query(session->plan, result, path),
                                               session->plan, result, counterexample),
                         session->error);
    free(path);
    if (!written)
        return false;
    /* Only now, so that no result is shown that the file lacks. */
    session->tally.outcomes[result->outcome]++;
    session->tally.total++;
    qv_progress_hide(&session->progress);
    qv_listing_add(&session->listing, result);
    if (session->plan->aim && session->listing.stream && counterexample)
        qv_answers_points(session->listing.stream, session->plan, result, counterexample);
    return true;
}

static bool take_pause(void *context)
{
    struct session *session = context;
    if (qv_interrupted() || !qv_print_flush(stdout, "standard output", session->error))
        return false;
    session->tally.seconds = session->earlier_seconds + session->batch.seconds;
    qv_progress_draw(&session->progress, &session->tally);
    return true;
}

static bool run_session(struct session *session, const struct qv_accuracy *accuracy)
{
    const struct qv_plan *plan = session->plan;
    struct qv_error *error = session->error;
    FILE *people = qv_output_people(&session->json);
    qv_print_plan(people, plan, accuracy);
    if (plan->options->resume.text) {
        qv_print_label(people, "resumed");
        fprintf(people, "%zu of %zu results were there\n", session->tally.total,
                qv_plan_shard_size(plan));
    }
    qv_listing_start(&session->listing, people == stdout ? stdout : NULL);
    session->progress = qv_progress_start(qv_plan_shard_size(plan));
    session->earlier_seconds = session->tally.seconds;
    struct qv_observer observer = {session, take_result, take_pause};
    bool ran = qv_batch_run(plan, &observer, &session->batch, error);
    session->tally.seconds = session->earlier_seconds + session->batch.seconds;
    qv_progress_hide(&session->progress);
    if (!ran)
        return false;
    qv_listing_finish(&session->listing, &session->tally, people);
    /* A file without a summary is known to be incomplete. */
    return session->tally.total < qv_plan_shard_size(plan) ||
           qv_output_record(&session->json, qv_record_summary(&session->tally), error);
}

static bool open_results(struct session *session, struct qv_plan *plan,
                         const struct qv_accuracy *accuracy)
{
    const struct qv_invocation *call = session->call;
    struct qv_error *error = session->error;
    if (!qv_listing_init(&session->listing, plan))
        return qv_fail_memory(error);
    json_t *run = qv_record_run(plan, call->command->name, accuracy);
    if (call->options->json.text)
        run = qv_record_with(run, "digests", qv_identity_digests(plan));
    qv_interrupts_defer();
    if (call->options->resume.text)
        return qv_resume_open(&session->json, call, run, plan, &session->listing, &session->tally,
                              error);
    return qv_output_open_json(&session->json, call, run, error);
}

static enum qv_exit answer(const struct qv_invocation *call, enum qv_purpose purpose,
                           struct qv_error *error)
{
    struct qv_plan *plan = qv_plan_new(&call->source, call->options, NULL, purpose, error);
    struct session session = {.call = call, .plan = plan, .error = error};
    struct qv_accuracy accuracy;
    if (plan && qv_accuracy_measure(plan, &accuracy, error) && qv_evidence_prepare(call, error) &&
        open_results(&session, plan, &accuracy))
        run_session(&session, &accuracy);
    qv_output_close(&session.json, error);
    qv_arena_release(&session.listing.arena);
    qv_plan_free(plan);
    return qv_exit_of(&session.tally);
}

enum qv_exit qv_command_verify(const struct qv_invocation *call, struct qv_error *error)
{
    return answer(call, QV_PURPOSE_VERIFY, error);
}

enum qv_exit qv_command_radius(const struct qv_invocation *call, struct qv_error *error)
{
    return answer(call, QV_PURPOSE_RADIUS, error);
}

enum qv_exit qv_command_optimize(const struct qv_invocation *call, struct qv_error *error)
{
    return answer(call, QV_PURPOSE_OPTIMIZE, error);
}

enum qv_exit qv_command_compare(const struct qv_invocation *call, struct qv_error *error)
{
    if (call->operand_count > 1 && call->options->other.given)
        (void)qv_fail(error, "the second model is given twice, once with --other");
    else if (call->operand_count < 2 ||
             qv_options_set(call->options, "other", call->operands[1], error))
        return answer(call, QV_PURPOSE_COMPARE, error);
    return QV_EXIT_INPUT;
}

bool qv_command_purpose(const struct qv_command *command, enum qv_purpose *purpose)
{
    *purpose = command->run == qv_command_radius    ? QV_PURPOSE_RADIUS
               : command->run == qv_command_compare ? QV_PURPOSE_COMPARE
                                                    : QV_PURPOSE_VERIFY;
    return *purpose != QV_PURPOSE_VERIFY || command->run == qv_command_verify;
}
