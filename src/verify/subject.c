#include "verify/subject.h"

#include "ir/hoist.h"
#include "ir/requantise.h"
#include "ir/same.h"
#include "verify/iterations.h"

#include <string.h>

static bool add_profile(struct qv_subject *subject, const struct qv_source *source,
                        const struct qv_read_options *how, struct qv_error *error)
{
    struct qv_profile *profile = &subject->profiles[subject->count++];
    if (!qv_model_parse(source->bytes, how, &profile->model, error))
        return qv_fail_in(error, "%s", source->path);
    profile->graph = profile->model.graph;
    size_t *place = &subject->profile_of[profile->graph->runtime];
    *place = subject->count - 1;
    for (const struct qv_profile *other = subject->profiles; other < profile; other++)
        if (qv_same_graph(other->graph, profile->graph)) {
            *place = (size_t)(other - subject->profiles);
            qv_model_release(&profile->model);
            *profile = (struct qv_profile){0};
            subject->count--;
            break;
        }
    return true;
}

bool qv_subject_read(struct qv_subject *subject, const struct qv_source *source,
                     const struct qv_options *options, struct qv_range whole_range,
                     struct qv_error *error)
{
    bool any = options->runtime.given && options->runtime.whole == QV_RUNTIME_COUNT;
    *subject = (struct qv_subject){.any = any, .whole_range = whole_range};
    struct qv_read_options how = {.runtime_given = options->runtime.given && !any,
                                  .runtime = any ? 0 : (enum qv_runtime)options->runtime.whole,
                                  .integer_inputs = options->integer_inputs.text != NULL,
                                  .input_range = whole_range,
                                  .path = source->path};
    if (!add_profile(subject, source, &how, error))
        return false;
    /* The other formats have one device's arithmetic each. */
    subject->any &= strcmp(subject->profiles[0].model.format, "tflite") == 0;
    how.runtime_given = true;
    for (how.runtime = QV_TFLITE_REFERENCE; subject->any && how.runtime <= QV_CMSIS_NN_SINGLE;
         how.runtime++)
        if (!add_profile(subject, source, &how, error))
            return qv_fail_in(error, "under %s", qv_runtime_name(how.runtime));
    return true;
}

static bool requantise(struct qv_profile *profile, const struct qv_unrolled *unrolled,
                       const char *text, struct qv_error *error)
{
    struct qv_bits bits;
    if (!qv_bits_parse(text, &bits, error) ||
        !(unrolled->graph ? qv_unrolled_requantise(profile->model.graph, unrolled, &bits,
                                                   &profile->requantised, error)
                          : qv_requantise(profile->graph, &bits, &profile->requantised, error)))
        return false;
    if (profile->requantised)
        profile->graph = profile->requantised;
    return true;
}

bool qv_subject_deploy(struct qv_subject *subject, const struct qv_options *options,
                       const double *calibration, size_t count, struct qv_error *error)
{
    for (size_t k = 0; k < subject->count; k++) {
        struct qv_profile *profile = &subject->profiles[k];
        struct qv_unrolled unrolled = {0};
        bool made = qv_iterations_apply(profile, options, &unrolled, error);
        if (made && count &&
            !qv_calibrate(unrolled.graph ? unrolled.graph : profile->model.graph, calibration,
                          count, error))
            return qv_fail_in(error, "--calibrate");
        if (!made ||
            (options->bits.text && !requantise(profile, &unrolled, options->bits.text, error)))
            return false;
        if (options->integer_inputs.text && !profile->graph->nodes[0].integer)
            return qv_fail_internal(error, "the model was not read for whole inputs");
        if (!qv_hoist_pools(profile->graph, &profile->hoisted, error) ||
            !qv_front_init(&profile->front, profile->hoisted ? profile->hoisted : profile->graph,
                           error))
            return false;
    }
    return true;
}

void qv_subject_release(struct qv_subject *subject)
{
    for (size_t k = 0; k < subject->count; k++) {
        struct qv_profile *profile = &subject->profiles[k];
        qv_front_release(&profile->front);
        qv_graph_free(profile->hoisted);
        qv_graph_free(profile->requantised);
        qv_graph_free(profile->unrolled);
        qv_model_release(&profile->model);
    }
    *subject = (struct qv_subject){0};
}

const char *qv_subject_runtime(const struct qv_subject *subject)
{
    return subject->any ? "any" : qv_runtime_name(subject->profiles[0].graph->runtime);
}
