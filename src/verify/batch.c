#include "verify/batch.h"

#include "base/clock.h"
#include "verify/estimate.h"
#include "verify/inquiry/aim.h"
#include "verify/inquiry/rivalry.h"
#include "verify/radius.h"

#include <string.h>

struct counting {
    const struct qv_observer *observer;
    struct qv_tally *tally;
    double started;
    const struct qv_plan *plan;
    struct qv_error *error;
};

static void answer(void *context, size_t number, double deadline, struct qv_desk *desk)
{
    struct qv_decider *decider = context;
    if (decider->plan->purpose >= QV_PURPOSE_OPTIMIZE) {
        (decider->plan->aim ? qv_optimum_search : qv_rivalry_decide)(decider->plan, number,
                                                                     deadline, desk);
        return;
    }
    decider->threads = &desk->threads;
    qv_decider_load(decider, number, &desk->result);
    if (decider->plan->purpose == QV_PURPOSE_RADIUS)
        qv_radius_search(decider, deadline, desk);
    else
        qv_decider_run(decider, qv_estimate_start(decider, deadline), desk);
    qv_estimate_run(decider, deadline, desk);
    if (decider->certifier)
        qv_certifier_write(decider->certifier, &desk->result);
}

static bool is_pending(const void *context, size_t number)
{
    return qv_plan_pending(((const struct qv_decider *)context)->plan, number);
}

static bool count_result(void *context, const struct qv_result *result,
                         const double *counterexample)
{
    const struct counting *counting = context;
    if (!qv_inputs_check_unchanged(&counting->plan->inputs, counting->error))
        return false;
    if (result->unwritten)
        return qv_fail(counting->error, "cannot write a certificate in %s: %s",
                       counting->plan->options->certificates.text, strerror(result->unwritten));
    counting->tally->outcomes[result->outcome]++;
    counting->tally->total++;
    return counting->observer->result(counting->observer->context, result, counterexample);
}

static bool count_time(void *context)
{
    const struct counting *counting = context;
    counting->tally->seconds = qv_now() - counting->started;
    return !counting->observer->pause || counting->observer->pause(counting->observer->context);
}

bool qv_batch_run(const struct qv_plan *plan, const struct qv_observer *observer,
                  struct qv_tally *tally, struct qv_error *error)
{
    *tally = (struct qv_tally){0};
    struct counting counting = {observer, tally, qv_now(), plan, error};
    struct qv_decider *decider = qv_decider_new(plan);
    if (!decider)
        return qv_fail_memory(error);
    struct qv_work work = {.count = qv_plan_count(plan),
                           .cores = qv_options_jobs(plan->options),
                           .timeout = plan->options->timeout.seconds,
                           .input_size = plan->aim ? qv_aim_payload(plan) : plan->units.size,
                           .run = answer,
                           .context = decider,
                           .wanted = is_pending};
    bool done =
        qv_workers_run(&work, &(struct qv_observer){&counting, count_result, count_time}, error);
    tally->seconds = qv_now() - counting.started;
    qv_decider_free(decider);
    return done && error->fault == QV_FAULT_NONE;
}
