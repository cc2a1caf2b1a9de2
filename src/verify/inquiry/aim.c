#include "verify/inquiry/aim.h"

#include "verify/inquiry/inquiry.h"

#include <string.h>

#define MOST_PAYLOAD 0x1p23

static bool read_objective(struct qv_plan *plan, struct qv_aim *aim, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    size_t classes = qv_plan_output_size(plan);
    if (options->maximize.text && options->minimize.text)
        return qv_fail(error, "give one of --maximize and --minimize");
    aim->maximize = options->maximize.text != NULL;
    aim->text = aim->maximize ? options->maximize.text : options->minimize.text;
    aim->text = aim->text ? aim->text : "margin";
    aim->margin = strcmp(aim->text, "margin") == 0;
    aim->objective = (struct qv_objective){.above = 1, .below = 1};
    if (!aim->margin)
        return qv_objective_parse(aim->text, plan->units.size, classes, &plan->arena,
                                  &aim->objective, error) ||
               qv_fail_in(error, aim->maximize ? "--maximize" : "--minimize");
    if (!plan->row_count || classes < 2)
        return qv_fail(error, "a margin needs %s. Say what to optimise, such as --maximize 'y[0]'",
                       classes < 2 ? "several outputs" : "samples from --inputs");
    return true;
}

static bool select_inputs(struct qv_plan *plan, const char *text, size_t length, size_t **inputs,
                          size_t *count, struct qv_error *error)
{
    const char *selection = qv_arena_text(&plan->arena, text, length);
    struct qv_error cause = {0};
    if (!selection)
        return qv_fail_memory(error);
    return qv_selection_parse(selection, plan->units.size, &plan->arena, inputs, count, &cause) ||
           qv_fail(error,
                   "'%s' does not name inputs, as 0:4 (end excluded) or 1,5 do; there are "
                   "x[0] to x[%zu]",
                   selection, plan->units.size - 1);
}

/* A bare size groups all inputs along the axis of that length. */
static bool read_groups(struct qv_plan *plan, struct qv_aim *aim, const char *text,
                        struct qv_error *error)
{
    const struct qv_shape *shape = &plan->units.port.shape;
    const char *slash = strrchr(text, '/');
    size_t *inputs = NULL;
    size_t count = plan->units.size;
    uint64_t size;
    const char *end = qv_whole_scan(slash ? slash + 1 : text, &size);
    if (!end || *end || size < 2)
        return qv_fail(error, "'%s' is not a group size of 2 or more, as in 4 or 8:20/4", text);
    if (slash && !select_inputs(plan, text, (size_t)(slash - text), &inputs, &count, error))
        return false;
    if (count % size)
        return qv_fail(error, "%zu inputs do not make groups of %ju", count, (uintmax_t)size);
    bool planar =
        !slash && shape->rank > 1 && shape->axis[0] == size &&
        (shape->axis[shape->rank - 1] != size || plan->units.port.layout == QV_LAYOUT_CHW);
    size_t *members = QV_NEW(&plan->arena, size_t, count);
    for (size_t k = 0; members && k < count; k++) {
        size_t i = members[k] = inputs   ? inputs[k]
                                : planar ? k % size * (count / size) + k / size
                                         : k;
        if (aim->group_of[i] != QV_NO_GROUP)
            return qv_fail(error, "x[%zu] is in two groups", i);
        if (k % size == 0)
            aim->groups[aim->group_count++] = (struct qv_one_hot){size, members + k};
        aim->group_of[i] = aim->group_count - 1;
        aim->whole[i] = true;
        if (plan->units.lower[i] > aim->cold || plan->units.upper[i] < aim->hot ||
            aim->cold == aim->hot)
            return qv_fail(error, "x[%zu] cannot take both 0 and 1", i);
    }
    return members || qv_fail_memory(error);
}

static bool fix_to(const struct qv_units *units, struct qv_aim *aim, size_t i, double value,
                   struct qv_error *error)
{
    struct qv_range range = {units->lower[i], units->upper[i]};
    range = aim->group_of[i] == QV_NO_GROUP ? range : (struct qv_range){0, 1};
    aim->fixing[i] = QV_FIX_VALUE;
    aim->fixed[i] = units->port.type == QV_FLOAT32 && fabs(value) <= FLT_MAX ? (float)value : value;
    if (aim->whole[i] && (value != floor(value) || (!units->quantised && fabs(value) > 0x1p24)))
        return qv_fail(error, "x[%zu] takes whole numbers%s, not %g", i,
                       units->quantised ? "" : " up to 2^24", value);
    return (aim->fixed[i] >= range.lower && aim->fixed[i] <= range.upper) ||
           qv_fail(error, "x[%zu] takes %g to %g, not %g", i, range.lower, range.upper, value);
}

static bool read_fixed(struct qv_plan *plan, struct qv_aim *aim, const char *text,
                       struct qv_error *error)
{
    size_t length = strcspn(text, "=");
    const char *values = text[length] ? text + length + 1 : NULL;
    size_t *inputs;
    size_t count;
    if (!select_inputs(plan, text, length, &inputs, &count, error))
        return false;
    if (!values && !plan->row_count)
        return qv_fail(error, "without samples, give values too, as in %s=0", text);
    size_t listed = values ? qv_list_length(values) : 1;
    if (listed != 1 && listed != count)
        return qv_fail(error, "'%s' has %zu values for %zu inputs", text, listed, count);
    /* A selection is sorted, which would pair a list with other inputs than it seems to. */
    if (listed > 1 && memchr(text, ',', length))
        return qv_fail(error, "'%s': several values need one run of inputs, as in 0:2=5,7", text);
    for (size_t k = 0; k < count; k++) {
        double value;
        if (aim->fixing[inputs[k]] != QV_FIX_NONE)
            return qv_fail(error, "x[%zu] is fixed twice", inputs[k]);
        aim->fixing[inputs[k]] = QV_FIX_SAMPLE;
        const char *end = values ? qv_number_scan(values, &value) : "";
        if (!end || (*end && *end != ','))
            return qv_fail(error, "'%s' is not of the form 0:4, 3=0.5 or 0:2=5,7", text);
        if (values && !fix_to(&plan->units, aim, inputs[k], value, error))
            return false;
        values = *end ? end + 1 : values;
    }
    return true;
}

static bool read_kinds(struct qv_plan *plan, struct qv_aim *aim, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    const char *integers = options->integers.text;
    size_t *inputs = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->units.size; i++) {
        aim->group_of[i] = QV_NO_GROUP;
        aim->whole[i] = plan->units.whole;
    }
    if (integers && !select_inputs(plan, integers, strlen(integers), &inputs, &count, error))
        return qv_fail_in(error, "--integers");
    for (size_t k = 0; k < count; k++)
        aim->whole[inputs[k]] = true;
    aim->cold = qv_units_input(&plan->units, 0);
    aim->hot = qv_units_input(&plan->units, 1);
    for (size_t k = 0; k < options->one_hot.count; k++)
        if (!read_groups(plan, aim, options->one_hot.texts[k], error))
            return qv_fail_in(error, "--one-hot");
    for (size_t k = 0; k < options->fix.count; k++)
        if (!read_fixed(plan, aim, options->fix.texts[k], error))
            return qv_fail_in(error, "--fix");
    return true;
}

/* The input values that a comparison on one input allows. Its weight is 1 or -1. */
static struct qv_range allowed_by(const struct qv_comparison *row, const struct qv_units *units,
                                  bool whole)
{
    double edge = -row->constant;
    if (whole)
        edge = row->strict ? ceil(edge) - 1 : floor(edge);
    else if (units->ideal)
        edge = qv_float_ceiling(units->port.type, edge);
    else
        edge = qv_float_floor(units->port.type, row->strict ? nextafter(edge, -INFINITY) : edge);
    return row->summands->weight > 0 ? (struct qv_range){-INFINITY, edge}
                                     : (struct qv_range){-edge, INFINITY};
}

void qv_aim_narrow(const struct qv_aim *aim, const struct qv_units *units, double *lower,
                   double *upper)
{
    for (size_t i = 0; i < units->size; i++) {
        struct qv_range hull = QV_NOTHING;
        for (size_t k = 0; k < aim->case_count; k++) {
            struct qv_range range = {lower[i], upper[i]};
            for (size_t c = 0; c < aim->cases[k].count; c++) {
                const struct qv_comparison *row = &aim->cases[k].comparisons[c];
                if (row->count == 1 && row->summands->input && row->summands->index == i)
                    range = qv_range_meet(range, allowed_by(row, units, aim->whole[i]));
            }
            if (!qv_range_empty(range))
                hull = qv_range_cover(qv_range_cover(hull, range.lower), range.upper);
        }
        lower[i] = aim->whole[i] ? ceil(hull.lower) : hull.lower;
        upper[i] = aim->whole[i] ? floor(hull.upper) : hull.upper;
    }
}

static bool check_free_inputs(struct qv_plan *plan, const struct qv_aim *aim,
                              struct qv_error *error)
{
    const struct qv_units *units = &plan->units;
    double *lower = qv_arena_copy(&plan->arena, units->lower, units->size, sizeof *lower);
    double *upper = qv_arena_copy(&plan->arena, units->upper, units->size, sizeof *upper);
    if (!lower || !upper)
        return qv_fail_memory(error);
    qv_aim_narrow(aim, units, lower, upper);
    for (size_t i = 0; i < units->size; i++) {
        if (aim->fixing[i] != QV_FIX_NONE || aim->group_of[i] != QV_NO_GROUP || lower[i] > upper[i])
            continue;
        double most = aim->whole[i] && !units->quantised ? 0x1p24 : FLT_MAX / 2;
        if (!units->radius_count && qv_max(-lower[i], upper[i]) > most)
            return qv_fail(error,
                           "x[%zu] is unbounded. Give --range LO:HI, --eps around samples, "
                           "--fix, or --subject-to '0 <= x[%zu] <= 1'",
                           i, i);
        if (aim->wanted > 1 && !aim->whole[i] && lower[i] < upper[i])
            return qv_fail(error,
                           "--best needs inputs that are whole, one-hot or fixed, since a real one "
                           "has no next best value; x[%zu] is real",
                           i);
    }
    return true;
}

static bool read_limits(const struct qv_plan *plan, struct qv_aim *aim, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    double most = qv_clamp(floor(MOST_PAYLOAD / (double)plan->units.size), 1, QV_MOST_BEST);
    aim->wanted = options->best.given ? options->best.whole : 1;
    if (aim->wanted < 1 || (double)aim->wanted > most)
        return qv_fail(error, "--best takes 1 to %.0f points for this model", most);
    const char *end = options->gap.text ? qv_number_scan(options->gap.text, &aim->gap) : "";
    return (end && !*end && aim->gap >= 0 && aim->gap < 1) ||
           qv_fail(error, "--gap: '%s' is not a share from 0 to below 1, such as 0.001",
                   options->gap.text);
}

bool qv_aim_read(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_option *constraints = &plan->options->subject_to;
    struct qv_arena *arena = &plan->arena;
    size_t size = plan->units.size;
    struct qv_aim aim = {.fixing = QV_NEW(arena, enum qv_fixing, size),
                         .fixed = QV_NEW(arena, double, size),
                         .whole = QV_NEW(arena, bool, size),
                         .group_of = QV_NEW(arena, size_t, size),
                         .groups = QV_NEW(arena, struct qv_one_hot, size / 2 + 1)};
    struct qv_property feasible = {0};
    if (qv_arena_failed(arena))
        return qv_fail_memory(error);
    if (plan->subject.count > 1 && plan->options->best.whole > 1)
        return qv_fail(error,
                       "--best: the runtimes differ on this model, so --runtime must name one");
    if (!qv_inquiry_check_options(plan, "optimize", error) || !read_objective(plan, &aim, error) ||
        !read_limits(plan, &aim, error) || !read_kinds(plan, &aim, error))
        return false;
    if (!qv_constraints_parse(constraints->texts, constraints->count, size,
                              qv_plan_output_size(plan), arena, &feasible, error))
        return qv_fail_in(error, "--subject-to");
    aim.case_count = feasible.violation_count;
    aim.cases = feasible.violations;
    plan->aim = qv_arena_copy(arena, &aim, 1, sizeof aim);
    return plan->aim ? check_free_inputs(plan, &aim, error) : qv_fail_memory(error);
}
