/* The steps of a plan that settle which network is checked. */
#include "verify/plan_steps.h"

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
    static const char *const of_region[] = {"eps", "patch", "pixels", "brightness"};
    bool other_region =
        user->vnnlib.given || user->patch.given || user->pixels.given || user->brightness.given;
    for (size_t k = 0; other_region && k < QV_COUNT(of_region); k++)
        if (strcmp(name, of_region[k]) == 0)
            return true;
    if (user->eps.given && strcmp(name, "brightness") == 0)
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
        if (strcmp(option->name, "eps") == 0 || strcmp(option->name, "brightness") == 0)
            eps = option->value;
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

bool qv_plan_open(struct qv_plan *plan, const struct qv_options *user, bool held,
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

/* Covers the inputs of every query that any selection of rows could make. */
static struct qv_range hull_of_regions(const struct qv_plan *plan, struct qv_sample *sample)
{
    const struct qv_units *units = &plan->units;
    /* Without a radius these take the whole range, and --fix may set any value of it. */
    if (plan->purpose >= QV_PURPOSE_OPTIMIZE &&
        (!units->radius_count || !plan->row_count || plan->options->fix.count))
        return units->range;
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
    if (plan->purpose == QV_PURPOSE_OPTIMIZE && !plan->units.radius_count && !plan->row_count &&
        !plan->units.quantised && plan->units.whole &&
        qv_range_inside((struct qv_range){-0x1p24, 0x1p24}, defined))
        return true; /* optimize refuses whole numbers beyond that itself */
    struct qv_range hull = hull_of_regions(plan, sample);
    return qv_range_inside(hull, defined) ||
           qv_fail(error,
                   "the inputs reach %g:%g, but the model is only understood on %g:%g. Give a "
                   "--range within that",
                   hull.lower, hull.upper, defined.lower, defined.upper);
}

bool qv_plan_deploy(struct qv_plan *plan, struct qv_sample *sample, struct qv_error *error)
{
    return reread_with_range(plan, sample, error) && deploy(plan, sample, error) &&
           check_regions_fit(plan, sample, error);
}
