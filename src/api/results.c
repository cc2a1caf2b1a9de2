/* The calls that deliver results, and what a callback can ask of one. */
#include "api/handle.h"

#include "audit/audit.h"
#include "audit/flips.h"
#include "base/clock.h"
#include "verify/batch.h"
#include "verify/inquiry/aim.h"
#include "verify/record.h"

#include <string.h>

struct qverify_result {
    enum qv_outcome outcome;
    json_t *record;
    const double *counterexample;
    size_t point_count, input_size;
    const double *values, *points;
};

_Static_assert((int)QVERIFY_VERIFIED == QV_OUTCOME_VERIFIED &&
                   (int)QVERIFY_FALSIFIED == QV_OUTCOME_FALSIFIED &&
                   (int)QVERIFY_MISCLASSIFIED == QV_OUTCOME_MISCLASSIFIED &&
                   (int)QVERIFY_UNKNOWN == QV_OUTCOME_UNKNOWN,
               "the public verdicts are the outcomes");

struct delivery {
    const struct qv_plan *plan;
    qverify_callback *callback;
    void *context;
    struct qv_error *error;
};

/* Uses up the record. */
static bool show(const struct delivery *delivery, qverify_result view)
{
    bool more = view.record ? delivery->callback(&view, delivery->context) == 0
                            : qv_fail_memory(delivery->error);
    json_decref(view.record);
    return more;
}

static bool deliver(void *context, const struct qv_result *result, const double *counterexample)
{
    const struct delivery *delivery = context;
    qverify_result view = {.outcome = result->outcome,
                           .record = qv_record_query(delivery->plan, result, NULL),
                           .counterexample = delivery->plan->aim ? NULL : counterexample,
                           .input_size = delivery->plan->units.size};
    if (delivery->plan->aim && counterexample) {
        view.point_count = result->points;
        view.values = counterexample;
        view.points = counterexample + delivery->plan->aim->wanted;
    }
    return show(delivery, view);
}

static bool deliver_flip(void *context, const struct qv_flips *sample, const struct qv_flip *flip)
{
    return show(context, (qverify_result){.outcome = QV_OUTCOME_FALSIFIED,
                                          .record = qv_flip_record(sample, flip)});
}

static void deliver_audit(struct delivery *delivery, struct qv_audit *audit)
{
    const struct qv_plan *plan = delivery->plan;
    double deadline = qv_now() + plan->options->timeout.seconds;
    for (struct qv_audit_layer *layer = audit->layers; layer < audit->layers + audit->count;
         layer++) {
        qv_audit_search(audit, layer, deadline);
        if (!show(delivery, (qverify_result){.outcome = layer->overflow.outcome,
                                             .record = qv_audit_record(audit, layer, NULL),
                                             .counterexample = layer->input}))
            return;
    }
    for (size_t k = 0; plan->options->bit_flips.text && k < plan->row_count; k++) {
        struct qv_flips flips;
        if (!qv_flips_run(plan, plan->rows[k], deliver_flip, delivery, &flips, delivery->error))
            return;
        enum qv_outcome outcome = flips.changed                       ? QV_OUTCOME_FALSIFIED
                                  : flips.overflowed || flips.skipped ? QV_OUTCOME_UNKNOWN
                                                                      : QV_OUTCOME_VERIFIED;
        if (!show(delivery,
                  (qverify_result){.outcome = outcome, .record = qv_flips_record(&flips)}))
            return;
    }
}

qverify_status qverify_audit(qverify *handle, qverify_callback *callback, void *context)
{
    struct qv_error *error = qv_handle_begin(handle);
    if (!qv_handle_has_model(handle))
        return qv_handle_status(handle, false);
    const struct qv_held_samples *held = handle->held.values.data ? &handle->held : NULL;
    struct qv_plan *plan =
        qv_plan_new(&handle->source, handle->options, held, QV_PURPOSE_AUDIT, error);
    struct qv_audit audit = {0};
    if (plan && qv_audit_init(&audit, plan, error) &&
        (!plan->options->bit_flips.text || qv_flips_check(plan, error)))
        deliver_audit(&(struct delivery){plan, callback, context, error}, &audit);
    qv_arena_release(&audit.arena);
    qv_plan_free(plan);
    return qv_handle_status(handle, error->fault == QV_FAULT_NONE);
}

static qverify_status answer(qverify *handle, enum qv_purpose purpose, qverify_callback *callback,
                             void *context)
{
    struct qv_error *error = qv_handle_begin(handle);
    if (!qv_handle_has_model(handle))
        return qv_handle_status(handle, false);
    const struct qv_held_samples *held = handle->held.values.data ? &handle->held : NULL;
    struct qv_plan *plan = qv_plan_new(&handle->source, handle->options, held, purpose, error);
    struct delivery delivery = {plan, callback, context, error};
    struct qv_tally tally;
    bool done =
        plan && qv_batch_run(plan, &(struct qv_observer){&delivery, deliver, NULL}, &tally, error);
    qv_plan_free(plan);
    return qv_handle_status(handle, done && error->fault == QV_FAULT_NONE);
}

qverify_status qverify_verify(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_VERIFY, callback, context);
}

qverify_status qverify_radius(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_RADIUS, callback, context);
}

qverify_status qverify_optimize(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_OPTIMIZE, callback, context);
}

qverify_status qverify_compare(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_COMPARE, callback, context);
}

const double *qverify_result_point(const qverify_result *result, size_t rank, double *value)
{
    if (rank >= result->point_count)
        return NULL;
    if (value)
        *value = result->values[rank];
    return result->points + rank * result->input_size;
}

qverify_verdict qverify_result_verdict(const qverify_result *result)
{
    return (qverify_verdict)result->outcome;
}

static const json_t *field_of(const qverify_result *result, const char *field)
{
    const char *dot = strchr(field, '.');
    return dot ? json_object_get(json_object_getn(result->record, field, (size_t)(dot - field)),
                                 dot + 1)
               : json_object_get(result->record, field);
}

double qverify_result_number(const qverify_result *result, const char *field)
{
    const json_t *value = field_of(result, field);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *qverify_result_text(const qverify_result *result, const char *field)
{
    return json_string_value(field_of(result, field));
}

const double *qverify_result_counterexample(const qverify_result *result)
{
    return result->counterexample;
}
