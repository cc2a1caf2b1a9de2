#include "verify/record.h"

#include "qverify.h"
#include "verify/certify.h"
#include "verify/identity.h"
#include "verify/inquiry/aim.h"
#include "verify/inquiry/rivalry.h"
#include "verify/pattern/pattern.h"
#include "verify/text.h"

#include <stdlib.h>
#include <string.h>

json_t *qv_record_number(double number)
{
    if (!isfinite(number))
        return json_null();
    return number == floor(number) && fabs(number) <= 0x1p53 ? json_integer((json_int_t)number)
                                                             : json_real(number);
}

json_t *qv_record_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (!string) {
        char *valid = qv_text_valid(text);
        string = json_string(valid);
        free(valid);
    }
    return string;
}

json_t *qv_record_range(struct qv_range range)
{
    return json_pack("{soso}", "lower", qv_record_number(range.lower), "upper",
                     qv_record_number(range.upper));
}

/* These use up the value, and on failure the container too. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new_nocheck(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *qv_record_with(json_t *record, const char *key, json_t *value)
{
    return with(record, key, value);
}

static json_t *append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *append_texts(json_t *array, const char *const *texts, size_t count)
{
    for (size_t k = 0; k < count; k++)
        array = append(array, qv_record_text(texts[k]));
    return array;
}

static json_t *seconds_of(double seconds)
{
    return json_real(round(seconds * 1e6) / 1e6);
}

static json_t *option_value(const struct qv_option_row *row, const struct qv_option *option)
{
    switch (row->kind) {
    case QV_OPTION_FLAG:
        return json_boolean(option->text);
    case QV_OPTION_REPEATED:
        return append_texts(json_array(), option->texts, option->count);
    case QV_OPTION_WHOLE:
        return json_integer((json_int_t)option->whole);
    case QV_OPTION_SECONDS:
        return qv_record_number(option->seconds);
    default:
        return qv_record_text(option->text);
    }
}

static json_t *options_of(const struct qv_plan *plan)
{
    json_t *object = json_object();
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(plan->options, &row);
        if (option->text || row.setting)
            object = with(object, row.name, option_value(&row, option));
    }
    object = with(object, "trust", json_string(qv_trust_name(plan->trust)));
    return with(object, "jobs", json_integer(qv_options_jobs(plan->options)));
}

static json_t *radii_of(const struct qv_units *units)
{
    json_t *array = json_array();
    for (size_t k = 0; k < units->radius_count; k++) {
        struct qv_radius radius = units->radii[k];
        array = append(
            array,
            json_pack("{sosssoso}", "eps", qv_record_number(radius.value), "unit",
                      qv_unit_name(radius.unit), "lsb",
                      qv_record_number(qv_units_radius_in(units, radius, QV_UNIT_LSB)), "real",
                      qv_record_number(qv_units_radius_in(units, radius, QV_UNIT_REAL))));
    }
    return array;
}

static json_t *range_of(const struct qv_units *units)
{
    static const char *const sources[] = {
        [QV_RANGE_TYPE] = "type", [QV_RANGE_MODEL] = "model", [QV_RANGE_OPTION] = "option"};
    return json_pack("{sssoso}", "source", sources[units->source], "lsb",
                     units->step > 0 ? qv_record_range(qv_units_range_in(units, QV_UNIT_LSB))
                                     : json_null(),
                     "real", qv_record_range(qv_units_range_in(units, QV_UNIT_REAL)));
}

static json_t *region_of(const struct qv_plan *plan)
{
    const struct qv_pattern *pattern = plan->pattern;
    if (!pattern)
        return json_pack("{ss}", "kind", plan->vnnlib.part_count ? "vnnlib" : "box");
    const struct qv_grid *grid = &pattern->grid;
    json_t *region = json_pack("{ssss}", "kind", pattern->name, "text", pattern->text);
    if (pattern->kind == QV_PATTERN_BRIGHTNESS)
        return region;
    region = with(region, "size", json_integer((json_int_t)pattern->size));
    region = with(region, "free", json_boolean(pattern->freely));
    return with(region, "grid",
                json_pack("{sIsIsIss}", "height", (json_int_t)grid->height, "width",
                          (json_int_t)grid->width, "channels", (json_int_t)grid->channels, "layout",
                          grid->planar ? "chw" : "hwc"));
}

static json_t *estimate_of(const struct qv_plan *plan, const struct qv_estimate *estimate)
{
    return json_pack("{sIsIsfsf}", "draws", (json_int_t)estimate->draws, "doubtful",
                     (json_int_t)estimate->doubtful, "share_at_most", estimate->share, "confidence",
                     plan->confidence);
}

static json_t *accuracy_of(const struct qv_plan *plan, const struct qv_accuracy *accuracy)
{
    if (!accuracy->count)
        return json_null();
    return json_pack("{sIsIsoso}", "samples", (json_int_t)accuracy->count, "same_class",
                     (json_int_t)accuracy->same, "correct_before",
                     qv_record_number(plan->labels ? (double)accuracy->before : NAN),
                     "correct_after",
                     qv_record_number(plan->labels ? (double)accuracy->after : NAN));
}

json_t *qv_record_run(const struct qv_plan *plan, const char *command,
                      const struct qv_accuracy *accuracy)
{
    const struct qv_model *model = qv_plan_model(plan);
    const struct qv_samples *samples = &plan->inputs.samples;
    json_t *record = json_pack("{sssisssssossss}", "type", "run", "format", QV_RECORD_FORMAT,
                               "version", qverify_version(), "command", command, "model",
                               qv_record_text(plan->source->path), "model_sha256", model->sha256,
                               "runtime", qv_subject_runtime(&plan->subject));
    if (*model->external_sha256)
        record = with(record, "external_sha256", json_string(model->external_sha256));
    if (plan->rivalry) {
        const struct qv_model *other = qv_plan_model(plan->rivalry->others[0]);
        record = with(record, "other_sha256", json_string(other->sha256));
        if (*other->external_sha256)
            record = with(record, "other_external_sha256", json_string(other->external_sha256));
        record = with(record, "other_runtime", json_string(qv_rivalry_runtime(plan->rivalry)));
    }
    record = with(record, "options", options_of(plan));
    record = with(record, "network",
                  json_string(plan->subject.profiles[0].requantised ? "requantised"
                              : plan->subject.profiles[0].unrolled  ? "unrolled"
                                                                    : "file"));
    record = with(record, "accuracy", accuracy_of(plan, accuracy));
    record = with(record, "region", region_of(plan));
    record = with(record, "radii", radii_of(&plan->units));
    record = with(record, "range", range_of(&plan->units));
    record = with(record, "queries", json_integer((json_int_t)qv_plan_shard_size(plan)));
    if (plan->options->shard.text)
        record = with(record, "shard",
                      json_pack("{sIsI}", "index", (json_int_t)plan->shard + 1, "count",
                                (json_int_t)plan->shard_count));
    json_t *notes = append_texts(json_array(), model->notes, model->note_count);
    return with(record, "notes", append_texts(notes, samples->notes, samples->note_count));
}

/* A counter that is 0 is left out, except for the nodes. */
static json_t *with_counters(json_t *record, const struct qv_counters *counters)
{
    record = with(record, "nodes", json_integer(0));
#define X(name, help)   \
    if (counters->name) \
        record = with(record, #name, json_integer((json_int_t)counters->name));
    QV_COUNTERS(X)
#undef X
    return record;
}

static json_t *with_root(json_t *record, const struct qv_result *result)
{
    const struct qv_root *root = &result->root;
    if (!root->measured && !(result->engine && strcmp(result->engine, "mip") == 0))
        return record;
    record = with(record, "root_bound",
                  qv_record_number(root->measured ? floor(root->cut * 1e6) / 1e6 : NAN));
    record = with(record, "uncut_bound",
                  qv_record_number(root->measured ? floor(root->uncut * 1e6) / 1e6 : NAN));
    return with(record, "cuts",
                json_pack("{sIsI}", "root",
                          (json_int_t)root->cuts + (json_int_t)result->counters.root_cuts, "tree",
                          (json_int_t)result->counters.tree_cuts));
}

static json_t *with_answer(json_t *record, const struct qv_plan *plan,
                           const struct qv_result *result, const char *path)
{
    if (plan->aim) {
        record = with(record, "status", json_string(qv_aim_status(result->outcome)));
        record = with(record, "value", qv_record_number(result->value));
        record = with(record, "bound", qv_record_number(result->bound));
        return with(record, "point", qv_record_text(path));
    }
    record = with(record, "other_runtime", qv_record_text(result->other_runtime));
    record = with(record, "other_label",
                  qv_record_number(result->rival == QV_NO_LABEL ? NAN : (double)result->rival));
    return with(record, "difference", qv_record_range(result->difference));
}

json_t *qv_record_with_points(json_t *record, const struct qv_plan *plan,
                              const struct qv_result *result, const double *payload)
{
    enum { MOST_LISTED_INPUTS = 256 };
    if (!plan->aim)
        return record;
    size_t size = plan->units.size;
    json_t *best = json_array();
    for (size_t k = 0; payload && k < result->points; k++) {
        json_t *input = size <= MOST_LISTED_INPUTS ? json_array() : json_null();
        for (size_t i = 0; size <= MOST_LISTED_INPUTS && i < size; i++)
            input = append(input, qv_record_number(payload[plan->aim->wanted + k * size + i]));
        best = append(best, json_pack("{soso}", "value", qv_record_number(payload[k]), "x", input));
    }
    return with(record, "best", best);
}

json_t *qv_record_query(const struct qv_plan *plan, const struct qv_result *result,
                        const char *counterexample)
{
    bool unknown = result->outcome == QV_OUTCOME_UNKNOWN;
    const char **names = plan->inputs.samples.names;
    json_t *record = with(json_object(), "type", json_string("query"));
    record = with(record, "index", json_integer((json_int_t)result->row));
    if (names)
        record = with(record, "sample", qv_record_text(names[result->row]));
    if (plan->row_count)
        record = with(record, "sample_id",
                      json_string(qv_identity_of_sample(&plan->inputs, result->row).text));
    record =
        with(record, "label",
             result->label == QV_NO_LABEL ? json_null() : json_integer((json_int_t)result->label));
    record = with(record, "eps", qv_record_number(result->radius.value));
    record = with(
        record, "unit",
        qv_record_text(isnan(result->radius.value) ? NULL : qv_unit_name(result->radius.unit)));
    if (plan->purpose == QV_PURPOSE_RADIUS) {
        record = with(record, "proved_eps", qv_record_number(result->proved));
        record = with(record, "broken_eps", qv_record_number(result->broken));
    }
    record = with(record, "verdict", json_string(qv_outcome_name(result->outcome)));
    if (unknown)
        record = with(record, "reason", qv_record_text(result->reason));
    if (result->estimate.draws)
        record = with(record, "estimate", estimate_of(plan, &result->estimate));
    record = with(record, "trust", qv_record_text(unknown ? NULL : qv_trust_name(result->trust)));
    record = with(record, "engine", qv_record_text(result->engine));
    record = with(record, "runtime", qv_record_text(result->runtime));
    record = with(record, "seconds", seconds_of(result->seconds));
    record = with(record, "margin", qv_record_range(result->margin));
    record = with_root(with_counters(record, &result->counters), result);
    if (plan->purpose >= QV_PURPOSE_OPTIMIZE)
        record = with_answer(record, plan, result, counterexample);
    record = with(record, "counterexample", qv_record_text(plan->aim ? NULL : counterexample));
    char *certificate = result->certificate ? qv_certificate_path(plan, result) : NULL;
    record = with(record, "certificate",
                  result->certificate && !certificate ? NULL : qv_record_text(certificate));
    free(certificate);
    return record;
}

json_t *qv_record_summary(const struct qv_tally *tally)
{
    json_t *record = with(json_object(), "type", json_string("summary"));
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        record = with(record, qv_outcome_name(outcome),
                      json_integer((json_int_t)tally->outcomes[outcome]));
    return with(record, "seconds", seconds_of(tally->seconds));
}

/* Whether every real within a value reads back the same from DBL_DIG digits. */
static bool short_reals(json_t *value)
{
    if (json_is_real(value)) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", DBL_DIG, json_real_value(value));
        return strtod(text, NULL) == json_real_value(value);
    }
    for (size_t k = 0; k < json_array_size(value); k++)
        if (!short_reals(json_array_get(value, k)))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!short_reals(json_object_iter_value(at)))
            return false;
    return true;
}

char *qv_record_line(json_t *record)
{
    size_t digits = short_reals(record) ? DBL_DIG : DBL_DECIMAL_DIG;
    char *line = record ? json_dumps(record, JSON_COMPACT | JSON_REAL_PRECISION(digits)) : NULL;
    json_decref(record);
    return line;
}
