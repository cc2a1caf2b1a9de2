/* qverify verify and qverify radius. */
#include "cli/evidence.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "verify/record.h"

#include <stdlib.h>

struct session {
    const struct qv_invocation *call;
    const struct qv_plan *plan;
    struct qv_error *error;
    struct qv_output json;
    struct qv_listing listing;
    struct qv_progress progress;
    struct qv_tally tally;
};

static bool take_result(void *context, const struct qv_result *result, const double *counterexample)
{
    struct session *session = context;
    char *path = NULL;
    if (counterexample && session->call->options->counterexamples.text &&
        !(path = qv_evidence_write(session->call, session->plan, result, counterexample,
                                   session->error)))
        return false;
    qv_progress_hide(&session->progress);
    qv_listing_add(&session->listing, result);
    bool written = !session->json.stream ||
                   qv_output_record(&session->json, qv_record_query(session->plan, result, path),
                                    session->error);
    free(path);
    return written;
}

static bool take_pause(void *context)
{
    struct session *session = context;
    if (qv_interrupted() || !qv_print_flush(stdout, "standard output", session->error))
        return false;
    qv_progress_draw(&session->progress, &session->tally);
    return true;
}

static bool run_session(struct session *session, const struct qv_accuracy *accuracy)
{
    const struct qv_plan *plan = session->plan;
    struct qv_error *error = session->error;
    FILE *people = qv_output_people(&session->json);
    qv_print_plan(people, plan, accuracy);
    if (!qv_listing_start(&session->listing, plan, people == stdout ? stdout : NULL))
        return qv_fail_memory(error);
    session->progress = qv_progress_start(qv_plan_count(plan));
    qv_interrupts_defer();
    struct qv_observer observer = {session, take_result, take_pause};
    bool ran =
        qv_batch_run(plan, &observer, &session->tally, error) && error->fault == QV_FAULT_NONE;
    qv_progress_hide(&session->progress);
    if (!ran)
        return false;
    qv_listing_finish(&session->listing, &session->tally, people);
    /* A file without a summary is known to be incomplete. */
    return session->tally.total < qv_plan_count(plan) ||
           qv_output_record(&session->json, qv_record_summary(&session->tally), error);
}

static enum qv_exit answer(const struct qv_invocation *call, enum qv_purpose purpose,
                           struct qv_error *error)
{
    struct qv_plan *plan = qv_plan_new(&call->source, call->options, NULL, purpose, error);
    struct session session = {.call = call, .plan = plan, .error = error};
    struct qv_accuracy accuracy;
    if (plan && qv_accuracy_measure(plan, &accuracy, error) && qv_evidence_prepare(call, error) &&
        qv_output_open_json(&session.json, call,
                            qv_record_run(plan, call->command->name, &accuracy), error))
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
