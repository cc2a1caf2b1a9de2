#include "verify/subject.h"

#include "ir/hoist.h"
#include "ir/requantise.h"

#include <string.h>

static bool same_bytes(const void *a, const void *b, size_t count, size_t size)
{
    return a == b || !count || (a && b && memcmp(a, b, count * size) == 0);
}

static bool same_term(const struct qv_term *a, const struct qv_term *b, size_t size)
{
    if (a->source != b->source || a->zero != b->zero || !a->row_start != !b->row_start)
        return false;
    bool alike = a->row_start
                     ? same_bytes(a->row_start, b->row_start, size + 1, sizeof *a->row_start) &&
                           same_bytes(a->column, b->column, a->row_start[size], sizeof *a->column)
                     : a->groups == b->groups && a->filters == b->filters &&
                           same_bytes(&a->window, &b->window, 1, sizeof a->window);
    return alike && same_bytes(a->weight, b->weight, qv_term_weight_count(a, size), sizeof(double));
}

static bool same_affine(const struct qv_affine *a, const struct qv_affine *b, size_t size)
{
    bool same = a->term_count == b->term_count && a->bits == b->bits &&
                a->headroom == b->headroom && a->band == b->band && a->roundings == b->roundings &&
                same_bytes(a->constant, b->constant, size, sizeof *a->constant);
    for (size_t k = 0; same && k < a->term_count; k++)
        same = same_term(&a->terms[k], &b->terms[k], size);
    return same;
}

static bool same_node(const struct qv_node *a, const struct qv_node *b)
{
    if (a->kind != b->kind || a->size != b->size || a->integer != b->integer)
        return false;
    if (a->kind == QV_AFFINE)
        return same_affine(&a->affine, &b->affine, a->size);
    if (a->kind == QV_MAX)
        return a->pool.source == b->pool.source &&
               same_bytes(&a->pool.window, &b->pool.window, 1, sizeof a->pool.window);
    if (a->kind == QV_INPUT)
        return true;
    bool same = a->map.source == b->map.source && a->map.period == b->map.period;
    for (size_t k = 0; same && k < a->map.period; k++)
        same = qv_table_same(&a->map.tables[k], &b->map.tables[k]);
    return same;
}

/* May miss a likeness, which only costs time. */
static bool same_graph(const struct qv_graph *a, const struct qv_graph *b)
{
    const struct qv_head *p = &a->head;
    const struct qv_head *q = &b->head;
    bool same = a->count == b->count && p->softmax == q->softmax && p->width == q->width &&
                p->beta == q->beta && p->multiplier == q->multiplier &&
                p->exponent == q->exponent && !p->after == !q->after &&
                (!p->after || qv_table_same(p->after, q->after));
    for (size_t n = 0; same && n < a->count; n++)
        same = same_node(&a->nodes[n], &b->nodes[n]);
    return same;
}

static bool add_profile(struct qv_subject *subject, const struct qv_source *source,
                        const struct qv_read_options *how, struct qv_error *error)
{
    struct qv_profile *profile = &subject->profiles[subject->count++];
    if (!qv_model_parse(source->bytes, how, &profile->model, error))
        return qv_fail_in(error, "%s", source->path);
    profile->graph = profile->model.graph;
    for (const struct qv_profile *other = subject->profiles; other < profile; other++)
        if (same_graph(other->graph, profile->graph)) {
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
    *subject = (struct qv_subject){.any = any};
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

static bool requantise(struct qv_profile *profile, const char *text, struct qv_error *error)
{
    struct qv_bits bits;
    if (!qv_bits_parse(text, &bits, error) ||
        !qv_requantise(profile->graph, &bits, &profile->requantised, error))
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
        if (count && !qv_calibrate(profile->model.graph, calibration, count, error))
            return qv_fail_in(error, "--calibrate");
        if (options->bits.text && !requantise(profile, options->bits.text, error))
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
        qv_model_release(&profile->model);
    }
    *subject = (struct qv_subject){0};
}

const char *qv_subject_runtime(const struct qv_subject *subject)
{
    return subject->any ? "any" : qv_runtime_name(subject->profiles[0].graph->runtime);
}
