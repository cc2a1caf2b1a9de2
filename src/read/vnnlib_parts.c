/* From a formula to boxes of inputs, each with the violations that apply in it. */
#include "read/vnnlib_parts.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

/* Inputs, summed over the cases that bound any of their own, and over the parts. */
enum { MOST_CASE_INPUTS = 1 << 24, MOST_PART_INPUTS = 1 << 22 };

/* With wider steps, the real range covers too much of the whole numbers to tell the two apart. */
#define COARSEST_SUSPECT_STEP 0.125

/* What the file says of one input. A missing bound has the constant -infinity. */
struct interval {
    struct qv_input_bound side[2]; /* lower, upper */
};

enum { REGION_LOWER, REGION_UPPER, WITNESS_LOWER, WITNESS_UPPER, ENDS };

struct sorter {
    struct qv_formula_builder *builder;
    const struct qv_vnnlib_model *model;
    struct qv_vnnlib *vnnlib;

    struct interval *shared; /* from the bounds outside any disjunction */
    struct interval *own;    /* of the current case, if it has bounds */
    bool has_bounds;
    size_t case_inputs;

    double *ends; /* ENDS rows of the current case */
    size_t slot_count;
    size_t *slots; /* a hash table of parts, each as its number plus 1 */
    char emptiness[160];
};

static int compare_edges(struct qv_edge a, struct qv_edge b)
{
    if (a.down != b.down)
        return a.down < b.down ? -1 : 1;
    return (a.rest > b.rest) - (a.rest < b.rest);
}

/* On either side, the larger constant is the tighter bound. */
static void tighten(struct interval *intervals, struct qv_input_bound bound)
{
    struct qv_input_bound *held = &intervals[bound.index].side[bound.upper];
    int order = compare_edges(bound.constant, held->constant);
    if (order > 0 || (order == 0 && bound.strict))
        *held = bound;
}

static void take_shared_bounds(struct sorter *sorter, struct qv_formula *assertions)
{
    for (size_t i = 0; i < sorter->model->input_count; i++)
        sorter->shared[i].side[0].constant.down = sorter->shared[i].side[1].constant.down =
            -INFINITY;
    for (struct qv_formula **link = &assertions->first; *link;)
        if ((*link)->kind == QV_FORMULA_BOUND) {
            tighten(sorter->shared, (*link)->bound);
            *link = (*link)->next;
        } else {
            link = &(*link)->next;
        }
}

static void take_own_bound(const struct qv_formula *leaf, void *context)
{
    struct sorter *sorter = context;
    if (leaf->kind != QV_FORMULA_BOUND)
        return;
    if (!sorter->has_bounds)
        memcpy(sorter->own, sorter->shared, sorter->model->input_count * sizeof *sorter->own);
    sorter->has_bounds = true;
    tighten(sorter->own, leaf->bound);
}

/* The bounds are x >= a and x <= -b, so no real number meets them if a + b is above 0. Within one
 * gap between doubles the rests decide, to some 30 digits. */
static bool holds_no_real(const struct interval *interval)
{
    struct qv_edge a = interval->side[0].constant;
    struct qv_edge b = interval->side[1].constant;
    double sum = a.down + b.down;
    double rests = a.rest + b.rest;
    if (sum >= 0 && rests > 0)
        return true;
    if (fabs(sum + rests) > rests * 0x1p-50)
        return sum + rests > 0;
    return interval->side[0].strict || interval->side[1].strict;
}

/* For a bound v >= constant, where v is an input or its negation: the least value that a real
 * number within it rounds to, and the least that lies within it. `least` is the model's own. */
static struct qv_range least_values(struct qv_input_bound bound, enum qv_type type, double least)
{
    double most = qv_type_range(QV_FLOAT32).upper;
    double outer = qv_max(bound.constant.down, least);
    double inner = bound.constant.down;
    if (bound.strict || bound.constant.rest != 0)
        inner = nextafter(inner, INFINITY);
    inner = qv_max(inner, least);
    if (qv_type_integer(type))
        return (struct qv_range){ceil(inner), ceil(inner)};
    if (type != QV_FLOAT32 || outer > most)
        return (struct qv_range){outer, inner};
    return (struct qv_range){
        qv_max((float)qv_max(outer, -most), qv_float32_ceiling(qv_max(least, -most))),
        qv_float32_ceiling(qv_clamp(inner, -most, most))};
}

/* False if the box is empty. */
static bool find_ends(struct sorter *sorter, const struct interval *intervals)
{
    const struct qv_vnnlib_model *model = sorter->model;
    struct qv_range valid = qv_range_meet(model->input_range, qv_type_range(model->input_type));
    size_t count = model->input_count;
    for (size_t i = 0; i < count; i++) {
        const struct qv_input_bound *side = intervals[i].side;
        struct qv_range lower = least_values(side[0], model->input_type, valid.lower);
        struct qv_range upper = least_values(side[1], model->input_type, -valid.upper);
        /* Adding 0 turns -0 into 0, so that equal boxes have equal bytes. */
        struct qv_range region = {lower.lower + 0.0, 0.0 - upper.lower};
        struct qv_range witness = {lower.upper + 0.0, 0.0 - upper.upper};
        bool no_real = holds_no_real(&intervals[i]);
        if (no_real || qv_range_empty(region)) {
            snprintf(
                sorter->emptiness, sizeof sorter->emptiness,
                no_real
                    ? "the bounds of X_%zu, %.9g and %.9g, contradict each other"
                    : "the bounds of X_%zu, %.9g and %.9g, hold no %s value that the model takes",
                i, side[0].constant.down, -side[1].constant.down,
                qv_type_integer(model->input_type) ? "whole" : "float");
            return false;
        }
        if (qv_range_empty(witness))
            witness = region;
        sorter->ends[REGION_LOWER * count + i] = region.lower;
        sorter->ends[REGION_UPPER * count + i] = region.upper;
        sorter->ends[WITNESS_LOWER * count + i] = witness.lower;
        sorter->ends[WITNESS_UPPER * count + i] = witness.upper;
    }
    return true;
}

/* No method can bound a network over all floats, and a missing bound is nearly always a slip. */
static bool check_bounded(const struct sorter *sorter, const struct interval *intervals)
{
    size_t count = sorter->model->input_count;
    for (size_t i = 0; i < count; i++)
        for (int upper = 0; upper < 2; upper++)
            if (isinf(intervals[i].side[upper].constant.down) &&
                fabs(sorter->ends[upper * count + i]) >= FLT_MAX)
                return qv_fail(sorter->builder->error, "X_%zu has no %s bound%s", i,
                               upper ? "upper" : "lower",
                               sorter->has_bounds ? " in one case of a disjunction" : "");
    return true;
}

/* A property that was written for the float model would shrink to a few steps around 0, and its
 * proof would say nothing. Its mark is a fraction, among bounds that all fit the real range. */
static bool check_units(const struct sorter *sorter, const struct interval *intervals)
{
    const struct qv_vnnlib_model *model = sorter->model;
    struct qv_range steps = qv_type_range(model->input_type);
    double reach = 2 * model->step * qv_max(steps.upper - model->zero, model->zero - steps.lower);
    size_t marked = SIZE_MAX;
    double fraction = 0;
    if (model->step <= 0 || model->step > COARSEST_SUSPECT_STEP)
        return true;
    for (size_t i = model->input_count; i-- > 0;)
        for (int upper = 0; upper < 2; upper++) {
            double bound = intervals[i].side[upper].constant.down * (upper ? -1 : 1);
            if (isfinite(bound) && fabs(bound) > reach)
                return true;
            if (bound != floor(bound)) {
                marked = i;
                fraction = bound;
            }
        }
    return marked == SIZE_MAX ||
           qv_fail(sorter->builder->error,
                   "the bounds look like real values, such as %.9g on X_%zu, but the input is %s "
                   "and counts steps. Give them as real / %.9g %+g, and those of integer outputs "
                   "in their steps too; or check a model with float inputs and outputs",
                   fraction, marked, qv_type_name(model->input_type), model->step, model->zero);
}

static bool add_part(struct sorter *sorter)
{
    struct qv_vnnlib *vnnlib = sorter->vnnlib;
    size_t count = sorter->model->input_count;
    if (vnnlib->part_count * count > MOST_PART_INPUTS)
        return qv_fail(sorter->builder->error,
                       "the property has more than %zu different boxes; split it up",
                       vnnlib->part_count);
    const double *ends = qv_arena_copy(&vnnlib->arena, sorter->ends, ENDS * count, sizeof *ends);
    if (!ends)
        return qv_fail_memory(sorter->builder->error);
    vnnlib->parts[vnnlib->part_count++] = (struct qv_vnnlib_part){
        .region = {ends + REGION_LOWER * count, ends + REGION_UPPER * count},
        .witness = {ends + WITNESS_LOWER * count, ends + WITNESS_UPPER * count}};
    return true;
}

/* Finds or adds the part that has this box, or leaves `part` NULL if the box is empty. */
static bool find_part(struct sorter *sorter, const struct interval *intervals,
                      struct qv_vnnlib_part **part)
{
    *part = NULL;
    if (sorter->case_inputs > MOST_CASE_INPUTS)
        return qv_fail(sorter->builder->error,
                       "the cases of the property bound more than %d inputs in all; split it up",
                       MOST_CASE_INPUTS);
    sorter->case_inputs += sorter->model->input_count;
    if (!check_units(sorter, intervals))
        return false;
    if (!find_ends(sorter, intervals))
        return true;
    size_t bytes = ENDS * sorter->model->input_count * sizeof *sorter->ends;
    size_t slot = crc32_z(0, (const Bytef *)sorter->ends, bytes) % sorter->slot_count;
    struct qv_vnnlib_part *parts = sorter->vnnlib->parts;
    while (sorter->slots[slot] &&
           memcmp(parts[sorter->slots[slot] - 1].region.lower, (void *)sorter->ends, bytes) != 0)
        slot = (slot + 1) % sorter->slot_count;
    if (!sorter->slots[slot]) {
        if (!check_bounded(sorter, intervals) || !add_part(sorter))
            return false;
        sorter->slots[slot] = sorter->vnnlib->part_count;
    }
    *part = &parts[sorter->slots[slot] - 1];
    return true;
}

/* Finds the part of each case and counts the violations of each part. */
static bool assign_cases(struct sorter *sorter, struct qv_formula *assertions, size_t cases,
                         struct qv_vnnlib_part **homes)
{
    struct qv_vnnlib_part **shared = NULL;
    for (size_t k = 0; k < cases; k++, qv_formula_next_case(assertions)) {
        sorter->has_bounds = false;
        qv_formula_visit(assertions, take_own_bound, sorter);
        if (!sorter->has_bounds && shared)
            homes[k] = *shared;
        else if (!find_part(sorter, sorter->has_bounds ? sorter->own : sorter->shared, &homes[k]))
            return false;
        if (!sorter->has_bounds)
            shared = &homes[k];
        if (homes[k])
            homes[k]->property.violation_count++;
    }
    return true;
}

static bool fill_violations(struct sorter *sorter, struct qv_formula *assertions, size_t cases,
                            struct qv_vnnlib_part **homes)
{
    struct qv_vnnlib *vnnlib = sorter->vnnlib;
    struct qv_violation *violations = QV_NEW(&vnnlib->arena, struct qv_violation, cases);
    if (!violations)
        return qv_fail_memory(sorter->builder->error);
    for (size_t p = 0, used = 0; p < vnnlib->part_count; p++) {
        struct qv_property *property = &vnnlib->parts[p].property;
        property->violations = violations + used;
        used += property->violation_count;
        property->violation_count = 0;
    }
    for (size_t k = 0; k < cases; k++, qv_formula_next_case(assertions)) {
        if (!homes[k])
            continue;
        struct qv_property *property = &homes[k]->property;
        size_t position = (size_t)(property->violations - violations) + property->violation_count++;
        if (!qv_formula_violation(sorter->builder, assertions, &violations[position]))
            return false;
    }
    return true;
}

bool qv_vnnlib_find_parts(struct qv_formula_builder *builder, struct qv_formula *assertions,
                          const struct qv_vnnlib_model *model, struct qv_vnnlib *vnnlib)
{
    struct qv_arena *scratch = &builder->scratch;
    struct sorter sorter = {.builder = builder,
                            .model = model,
                            .vnnlib = vnnlib,
                            .shared = QV_NEW(scratch, struct interval, model->input_count),
                            .own = QV_NEW(scratch, struct interval, model->input_count),
                            .ends = QV_NEW(scratch, double, ENDS * model->input_count),
                            .emptiness = "they contradict each other"};
    if (qv_arena_failed(scratch))
        return qv_fail_memory(builder->error);
    take_shared_bounds(&sorter, assertions);
    size_t cases;
    if (!qv_formula_count_cases(assertions, &cases, builder->error))
        return false;

    sorter.slot_count = 2 * cases + 1;
    sorter.slots = QV_NEW(scratch, size_t, sorter.slot_count);
    struct qv_vnnlib_part **homes = qv_arena_take(scratch, cases, sizeof(void *));
    vnnlib->parts = QV_NEW(&vnnlib->arena, struct qv_vnnlib_part, cases);
    if (!sorter.slots || !homes || !vnnlib->parts)
        return qv_fail_memory(builder->error);
    if (!assign_cases(&sorter, assertions, cases, homes))
        return false;
    if (vnnlib->part_count == 0)
        return qv_fail(builder->error, "no input meets the assertions: %s", sorter.emptiness);
    return fill_violations(&sorter, assertions, cases, homes);
}
