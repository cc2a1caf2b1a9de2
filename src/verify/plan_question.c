/* The steps of a plan that settle what is asked. */
#include "verify/plan_steps.h"

#include "read/assertion.h"
#include "verify/pattern/pattern.h"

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
        qv_inputs_borrow(&plan->inputs, values, held || !qv_model_real_samples(model),
                         held ? "the samples" : plan->source->path, &plan->units);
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
    static const char *const others[] = {"inputs", "labels", "select",     "eps", "assert",
                                         "patch",  "pixels", "brightness", "grid"};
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
    if (units->quantised) {
        model.step = units->step;
        model.zero = units->zero;
    }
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
    if (plan->purpose > QV_PURPOSE_MODEL && plan->purpose < QV_PURPOSE_OPTIMIZE &&
        (!plan->inputs.count || (plan->purpose == QV_PURPOSE_VERIFY && !plan->units.radius_count)))
        return explain_no_property(plan, error);
    if (options->assert.count && plan->purpose < QV_PURPOSE_OPTIMIZE)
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
    const struct qv_option *eps = qv_units_radius_option(plan->options);
    if (eps->given && !eps->carried)
        return units->radius_count == 1 ||
               qv_fail(error, "--%s: give one value, the largest radius to try",
                       eps == &plan->options->eps ? "eps" : "brightness");
    enum qv_unit unit = qv_units_of(eps->text, &units->port);
    struct qv_radius largest = {natural_width(plan, unit, sample), unit};
    units->radius_count = 1;
    units->radii = qv_arena_copy(&plan->arena, &largest, 1, sizeof largest);
    return units->radii || qv_fail_memory(error);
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
    return !plan->row_count ||
           qv_inputs_check_rows(&plan->inputs, plan->rows, plan->row_count, sample, error);
}

bool qv_plan_ask(struct qv_plan *plan, const struct qv_held_samples *held, struct qv_sample *sample,
                 struct qv_error *error)
{
    if (plan->options->vnnlib.text)
        return plan->purpose == QV_PURPOSE_VERIFY
                   ? read_vnnlib(plan, error)
                   : qv_fail(error, "--vnnlib is a property to verify, and gives no samples");
    return read_samples(plan, held, error) && qv_pattern_read(plan, error) &&
           read_property(plan, error) && check_samples(plan, sample, error) &&
           (plan->purpose != QV_PURPOSE_RADIUS || choose_largest_radius(plan, sample, error));
}
