#include "verify/plan.h"

#include "read/assertion.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_qnn(const struct qv_plan *plan)
{
    return strcmp(qv_plan_model(plan)->format, "qnn") == 0;
}

/* A carried option belongs to the carried question, so it gives way when the user asks another. */
static bool displaced(const struct qv_options *user, const char *name, bool other_samples)
{
    static const char *const of_samples[] = {"eps",  "assert", "select", "scale",
                                             "mean", "std",    "layout", "range"};
    for (size_t k = 0; user->vnnlib.given && k < QV_COUNT(of_samples); k++)
        if (strcmp(name, of_samples[k]) == 0)
            return true;
    return other_samples && strcmp(name, "select") == 0;
}

static bool take_carried_options(struct qv_plan *plan, const struct qv_options *user, bool held,
                                 struct qv_error *error)
{
    const struct qv_model *model = qv_plan_model(plan);
    const char *eps = NULL;
    for (size_t k = 0; k < model->option_count; k++) {
        const struct qv_carried_option *option = &model->options[k];
        eps = strcmp(option->name, "eps") == 0 ? option->value : eps;
        if (!displaced(user, option->name, held || user->inputs.given) &&
            !qv_options_carry(plan->options, option->name, option->value, error))
            return qv_fail_in(error, "%s", plan->source->path);
    }
    /* A carried range keeps its units when the user gives --eps in others. */
    const struct qv_option *range = &plan->options->range;
    if (!range->carried || strstr(range->text, "lsb") || strstr(range->text, "real"))
        return true;
    char *text;
    if (asprintf(&text, "%s%s", range->text, qv_unit_name(qv_units_of(eps, &model->graph->input))) <
        0)
        return qv_fail_memory(error);
    bool carried = qv_options_carry(plan->options, "range", text, error);
    free(text);
    return carried;
}

static bool read_model(struct qv_plan *plan, struct qv_range whole_range, struct qv_error *error)
{
    qv_subject_release(&plan->subject);
    return qv_subject_read(&plan->subject, plan->source, plan->options, whole_range, error);
}

static bool open_model(struct qv_plan *plan, const struct qv_options *user, bool held,
                       struct qv_error *error)
{
    if (!read_model(plan, QV_EVERYTHING, error) || !take_carried_options(plan, user, held, error))
        return false;
    bool late = plan->options->integer_inputs.text && !qv_plan_graph(plan)->nodes[0].integer;
    if (late && !read_model(plan, QV_EVERYTHING, error))
        return false;
    /* Readers stop whole numbers where float32 does, which is nobody's word on what is valid. */
    const struct qv_graph *graph = qv_plan_graph(plan);
    bool capped = !qv_type_integer(graph->input.type) && graph->nodes[0].integer &&
                  qv_range_inside((struct qv_range){-0x1p24, 0x1p24}, graph->nodes[0].range);
    return qv_units_init(&plan->units, graph, is_qnn(plan) && !capped, plan->options, &plan->arena,
                         error);
}

static bool read_labels(struct qv_plan *plan, const struct qv_array *beside, struct qv_error *error)
{
    const char *path = plan->options->labels.text;
    size_t count = plan->inputs.count;
    if (path ? !qv_labels_read(path, count, plan->inputs.samples.names, &plan->own_labels, error)
             : beside && beside->data &&
                   !qv_labels_from_array(beside, count, &plan->own_labels, error))
        return false;
    plan->labels =
        plan->own_labels.classes ? plan->own_labels.classes : plan->inputs.samples.labels.classes;
    return true;
}

static bool refuse_given(const struct qv_plan *plan, const char *const *names, size_t count,
                         const char *why, struct qv_error *error)
{
    for (size_t k = 0; k < count; k++) {
        struct qv_option_row row;
        if (!qv_option_find(names[k], &row, error))
            return false;
        const struct qv_option *option = qv_option_of(plan->options, &row);
        if (option->given && !option->carried)
            return qv_fail(error, "--%s %s", names[k], why);
    }
    return true;
}

static bool read_samples(struct qv_plan *plan, const struct qv_held_samples *held,
                         struct qv_error *error)
{
    static const char *const of_files[] = {"scale", "layout"};
    static const char *const of_rows[] = {"labels", "select"};
    const struct qv_options *options = plan->options;
    const struct qv_model *model = qv_plan_model(plan);
    const struct qv_array *values = held ? &held->values : &model->samples;
    const struct qv_array *labels = held ? &held->labels : &model->labels;
    if (options->inputs.text) {
        labels = NULL;
        if (!qv_inputs_read(&plan->inputs, options->inputs.text, &plan->units, options, error))
            return false;
    } else if (!options->calibrate.text &&
               !refuse_given(plan, of_files, QV_COUNT(of_files),
                             "applies to the samples of --inputs, and none are given", error)) {
        return false;
    } else if (values->data) {
        qv_inputs_borrow(&plan->inputs, values, held ? "the samples" : plan->source->path,
                         &plan->units);
    }
    if (!plan->inputs.count)
        return refuse_given(plan, of_rows, QV_COUNT(of_rows), "needs samples: add --inputs", error);
    return read_labels(plan, labels, error) &&
           qv_selection_parse(options->select.text, plan->inputs.count, &plan->arena, &plan->rows,
                              &plan->row_count, error);
}

/* A proof about ideal reals covers the file's own box, but a counterexample must fit the port. */
static bool round_witness(struct qv_plan *plan, struct qv_box *box)
{
    enum qv_type type = plan->units.port.type;
    double *lower = QV_NEW(&plan->arena, double, plan->units.size);
    double *upper = QV_NEW(&plan->arena, double, plan->units.size);
    for (size_t i = 0; lower && upper && i < plan->units.size; i++) {
        upper[i] = qv_float_floor(type, box->upper[i]);
        lower[i] = qv_min(qv_float_ceiling(type, box->lower[i]), upper[i]);
    }
    *box = (struct qv_box){lower, upper};
    return lower && upper;
}

static bool read_vnnlib(struct qv_plan *plan, struct qv_error *error)
{
    static const char *const others[] = {"inputs", "labels", "select", "eps", "assert"};
    static const char *const of_samples[] = {"scale", "mean", "std", "layout"};
    if (!refuse_given(plan, others, QV_COUNT(others),
                      "cannot go with --vnnlib, whose file holds the whole question", error) ||
        (!plan->options->calibrate.text &&
         !refuse_given(plan, of_samples, QV_COUNT(of_samples),
                       "cannot go with --vnnlib, whose bounds are the model's own inputs", error)))
        return false;
    const struct qv_units *units = &plan->units;
    struct qv_vnnlib_model model = {.input_count = units->size,
                                    .output_count = qv_plan_output_size(plan),
                                    .input_type = units->port.type,
                                    .input_range = units->range};
    if (units->whole && !units->quantised) {
        model.input_type = QV_INT64;
        model.input_range = qv_range_meet(units->range, qv_type_range(QV_INT64));
    } else if (units->ideal && !units->quantised) {
        model.input_type = QV_FLOAT64;
    }
    if (!qv_vnnlib_read(plan->options->vnnlib.text, &model, &plan->vnnlib, error))
        return false;
    for (size_t p = 0; p < plan->vnnlib.part_count; p++) {
        struct qv_vnnlib_part *part = &plan->vnnlib.parts[p];
        part->property.logits = plan->property.logits;
        if (model.input_type == QV_FLOAT64 && units->port.type == QV_FLOAT32 &&
            !round_witness(plan, &part->witness))
            return qv_fail_memory(error);
    }
    return true;
}

static bool explain_no_property(const struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_units *units = &plan->units;
    const char *path = plan->source->path;
    const char *eps = units->step > 0 ? "2lsb" : "0.01";
    if (plan->inputs.count)
        return qv_fail(error,
                       "there is no radius to check around the samples. Add one, such as "
                       "--eps %s, or --eps 0 for the samples alone",
                       eps);
    if (plan->purpose != QV_PURPOSE_VERIFY)
        return qv_fail(error, "there are no samples. Add --inputs x.npy, with rows of shape %s",
                       qv_shape_tuple(&units->port.shape).text);
    return qv_fail(error,
                   "%s carries no property. Give one:\n"
                   "  qverify %s --inputs x.npy --labels y.npy --eps %s\n"
                   "  qverify %s --inputs x.npy --eps %s --assert 'y[0] >= 0'\n"
                   "  qverify %s --vnnlib property.vnnlib\n"
                   "Its input is %s of shape %s",
                   path, path, eps, path, eps, path, qv_type_name(units->port.type),
                   qv_shape_tuple(&units->port.shape).text);
}

static bool read_property(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    size_t classes = qv_plan_output_size(plan);
    bool asks = plan->purpose == QV_PURPOSE_VERIFY || plan->purpose == QV_PURPOSE_RADIUS;
    if (plan->purpose != QV_PURPOSE_MODEL &&
        (!plan->inputs.count || (plan->purpose == QV_PURPOSE_VERIFY && !plan->units.radius_count)))
        return explain_no_property(plan, error);
    if (options->assert.count)
        return qv_assertions_parse(options->assert.texts, options->assert.count, plan->units.size,
                                   classes, &plan->arena, &plan->property, error);
    if (asks && classes < 2)
        return qv_fail(error, "the model has one output, so there is no class to keep. Say what "
                              "must hold of it, such as --assert 'y[0] >= 0'");
    if (asks && !plan->labels && plan->inputs.samples.label_fault)
        return qv_fail(error, "%s: %s; give the classes with --labels", options->inputs.text,
                       plan->inputs.samples.label_fault);
    for (size_t r = 0; plan->labels && classes > 1 && r < plan->row_count; r++)
        if (plan->labels[plan->rows[r]] >= classes)
            return qv_fail(error, "the label of row %zu is %u, but the model has classes 0 to %zu",
                           plan->rows[r], plan->labels[plan->rows[r]], classes - 1);
    return true;
}

/* The width of the range in force, or without one of the samples' own values. */
static double natural_width(const struct qv_plan *plan, enum qv_unit unit, struct qv_sample *sample)
{
    const struct qv_units *units = &plan->units;
    struct qv_range range = qv_units_range_in(units, unit);
    if (range.upper - range.lower <= 0x1p24)
        return range.upper - range.lower;
    struct qv_range hull = qv_range_cover(qv_inputs_hull(&plan->inputs, sample), 0);
    double width = hull.upper > hull.lower ? hull.upper - hull.lower : 1;
    struct qv_radius radius = units->quantised
                                  ? (struct qv_radius){width, QV_UNIT_LSB}
                                  : (struct qv_radius){width * units->std[0], QV_UNIT_REAL};
    width = qv_units_radius_in(units, radius, unit);
    return unit == QV_UNIT_LSB ? ceil(width) : width;
}

/* A carried --eps is a question for verify, and only lends its unit. */
static bool choose_largest_radius(struct qv_plan *plan, struct qv_sample *sample,
                                  struct qv_error *error)
{
    struct qv_units *units = &plan->units;
    const struct qv_option *eps = &plan->options->eps;
    if (eps->given && !eps->carried)
        return units->radius_count == 1 ||
               qv_fail(error, "--eps: give one value, the largest radius to try");
    enum qv_unit unit = qv_units_of(eps->text, &units->port);
    struct qv_radius largest = {natural_width(plan, unit, sample), unit};
    units->radius_count = 1;
    units->radii = qv_arena_copy(&plan->arena, &largest, 1, sizeof largest);
    return units->radii || qv_fail_memory(error);
}

/* Covers the inputs of every query that any selection of rows could make. */
static struct qv_range hull_of_regions(const struct qv_plan *plan, struct qv_sample *sample)
{
    const struct qv_units *units = &plan->units;
    struct qv_range hull = qv_inputs_hull(&plan->inputs, sample);
    double reach = 0;
    for (size_t k = 0; plan->purpose != QV_PURPOSE_RUN && k < units->radius_count; k++)
        for (size_t i = 0; i < units->size; i++)
            reach = qv_max(reach, qv_region_reach(units, units->radii[k], i));
    hull = (struct qv_range){floor(hull.lower - reach), ceil(hull.upper + reach)};
    for (size_t p = 0; p < plan->vnnlib.part_count; p++) {
        struct qv_box box = plan->vnnlib.parts[p].region;
        hull = p ? hull : QV_NOTHING;
        for (size_t i = 0; i < units->size; i++)
            hull = qv_range_cover(qv_range_cover(hull, box.lower[i]), box.upper[i]);
    }
    return qv_range_meet(hull, units->range);
}

/* A reader can prove float sums exact once it knows how large the whole numbers are. The samples
 * may only say so where they cannot change the network, which rules out --bits. */
static bool reread_with_range(struct qv_plan *plan, struct qv_sample *sample,
                              struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    bool stated = plan->units.source == QV_RANGE_OPTION;
    if (!options->integer_inputs.text || plan->units.quantised || is_qnn(plan) ||
        (!stated && (plan->purpose <= QV_PURPOSE_MODEL || options->bits.text ||
                     options->calibrate.text || qv_plan_graph(plan)->integer)))
        return true;
    struct qv_range range = stated ? plan->units.range : hull_of_regions(plan, sample);
    if (qv_range_empty(range) || qv_range_magnitude(range) > 0x1p24)
        return true;
    return read_model(plan, range, error);
}

static bool deploy_calibrated(struct qv_plan *plan, const struct qv_inputs *inputs,
                              struct qv_sample *sample, struct qv_error *error)
{
    size_t size = plan->units.size;
    double *values = calloc(inputs->count, size * sizeof *values);
    bool valid = values || qv_fail_memory(error);
    for (size_t row = 0; valid && row < inputs->count; row++) {
        valid = qv_inputs_check(inputs, row, sample, error);
        memcpy(values + row * size, sample->input, size * sizeof *values);
    }
    valid = valid && qv_subject_deploy(&plan->subject, plan->options, values, inputs->count, error);
    free(values);
    return valid;
}

static bool deploy(struct qv_plan *plan, struct qv_sample *sample, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    if (!options->calibrate.text)
        return qv_subject_deploy(&plan->subject, options, NULL, 0, error);
    struct qv_inputs inputs;
    bool deployed =
        qv_inputs_read(&inputs, options->calibrate.text, &plan->units, options, error) &&
        deploy_calibrated(plan, &inputs, sample, error);
    qv_inputs_release(&inputs);
    return deployed;
}

/* Only the range in force may clip a region, since that is the one that is reported. */
static bool check_regions_fit(const struct qv_plan *plan, struct qv_sample *sample,
                              struct qv_error *error)
{
    struct qv_range defined = qv_plan_graph(plan)->nodes[0].range;
    if (plan->purpose <= QV_PURPOSE_MODEL || qv_range_inside(plan->units.range, defined))
        return true;
    struct qv_range hull = hull_of_regions(plan, sample);
    return qv_range_inside(hull, defined) ||
           qv_fail(error,
                   "the inputs reach %g:%g, but the model is only understood on %g:%g. Give a "
                   "--range within that",
                   hull.lower, hull.upper, defined.lower, defined.upper);
}

static bool read_search(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    if (!qv_lineup_parse(options->engine.text, &plan->lineup, error))
        return false;
    plan->settings = qv_options_settings(options);
    plan->trust = QV_TRUST_SOUND;
    for (size_t k = 0; k < plan->lineup.count; k++)
        if (plan->lineup.engines[k]->trust < plan->trust)
            plan->trust = plan->lineup.engines[k]->trust;
    if (options->trust.given)
        plan->trust = (enum qv_trust)options->trust.whole;
    return plan->trust != QV_TRUST_CHECKED ||
           qv_fail(error, "--trust checked needs proof certificates, which this version does not "
                          "write; the most that it offers is --trust sound");
}

/* A float input takes any value, but samples that drown its quantiser were not scaled for it. */
static struct qv_range plausible_floats(const struct qv_plan *plan)
{
    enum { LEAST_STEPS = 127, WIDTHS = 8 };
    const struct qv_graph *graph = qv_plan_graph(plan);
    const struct qv_units *units = &plan->units;
    if (plan->purpose < QV_PURPOSE_VERIFY || units->source != QV_RANGE_TYPE ||
        units->port.scale <= 0 || graph->count < 2 || graph->nodes[1].kind != QV_MAP ||
        graph->nodes[1].map.tables->pieces < LEAST_STEPS)
        return plan->inputs.plausible;
    double reach = (WIDTHS + 1) * (double)graph->nodes[1].map.tables->pieces * units->step;
    return (struct qv_range){-reach, reach};
}

static bool check_samples(struct qv_plan *plan, struct qv_sample *sample, struct qv_error *error)
{
    if (!plan->units.quantised)
        plan->inputs.plausible = plausible_floats(plan);
    for (size_t r = 0; r < plan->row_count && !qv_inputs_plain(&plan->inputs); r++)
        if (!qv_inputs_check(&plan->inputs, plan->rows[r], sample, error))
            return false;
    return true;
}

static bool prepare(struct qv_plan *plan, const struct qv_options *user,
                    const struct qv_held_samples *held, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    struct qv_sample sample;
    if (!read_search(plan, error) || !open_model(plan, user, held != NULL, error))
        return false;
    if (!qv_sample_init(&sample, plan->units.size, &plan->arena))
        return qv_fail_memory(error);
    plan->property.logits = options->scores.whole == QV_SCORES_LOGITS;
    plan->property.ties_first = options->ties.whole == QV_TIES_FIRST;
    if (plan->purpose <= QV_PURPOSE_RUN && plan->subject.count > 1)
        return qv_fail(error, "the runtimes differ on this model, so --runtime must name one");
    if (plan->purpose == QV_PURPOSE_NETWORK)
        return reread_with_range(plan, &sample, error) && deploy(plan, &sample, error);
    if (options->vnnlib.text && plan->purpose != QV_PURPOSE_VERIFY)
        return qv_fail(error, "--vnnlib is a property to verify, and gives no samples");
    if (options->vnnlib.text ? !read_vnnlib(plan, error)
                             : !read_samples(plan, held, error) || !read_property(plan, error))
        return false;
    if (!check_samples(plan, &sample, error))
        return false;
    if (plan->purpose == QV_PURPOSE_RADIUS && !choose_largest_radius(plan, &sample, error))
        return false;
    return reread_with_range(plan, &sample, error) && deploy(plan, &sample, error) &&
           check_regions_fit(plan, &sample, error);
}

struct qv_plan *qv_plan_new(const struct qv_source *source, const struct qv_options *options,
                            const struct qv_held_samples *held, enum qv_purpose purpose,
                            struct qv_error *error)
{
    struct qv_plan *plan = calloc(1, sizeof *plan);
    if (plan) {
        plan->purpose = purpose;
        plan->source = source;
        plan->options = qv_options_copy(options);
    }
    if (plan && plan->options ? prepare(plan, options, held, error) : qv_fail_memory(error))
        return plan;
    qv_plan_free(plan);
    return NULL;
}

void qv_plan_free(struct qv_plan *plan)
{
    if (!plan)
        return;
    qv_vnnlib_release(&plan->vnnlib);
    qv_labels_release(&plan->own_labels);
    qv_inputs_release(&plan->inputs);
    qv_subject_release(&plan->subject);
    qv_options_free(plan->options);
    qv_arena_release(&plan->arena);
    free(plan);
}
