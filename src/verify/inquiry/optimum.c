/* One query of optimize: from the model's own inputs to a problem, and back. */
#include "verify/inquiry/aim.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "optimize/optimize.h"
#include "verify/decide.h"
#include "verify/inquiry/inquiry.h"

#include <stdlib.h>
#include <string.h>

struct venture {
    struct qv_inquiry inquiry; /* first, as the engines' callback takes it */
    const struct qv_aim *aim;
    const struct qv_profile *profile;
    struct qv_problem problem;
    struct qv_property margin;
    struct qv_region box; /* of the problem's inputs */
    double *start;
    double bound; /* in the objective's own units */

    /* The problem's inputs are the model's own, or the steps of its quantiser, or whole numbers z
     * that stand for offset + factor * z. */
    const struct qv_front *front;
    struct qv_graph *decoding;
    double *factor, *offset;
};

static bool is_member(const struct qv_aim *aim, size_t i)
{
    return aim->group_of[i] != QV_NO_GROUP;
}

static bool form_reads(const struct qv_comparison *form, size_t first, size_t last)
{
    for (const struct qv_summand *s = form->summands; s < form->summands + form->count; s++)
        if (s->input && s->index >= first && s->index <= last)
            return true;
    return false;
}

static bool aim_reads(const struct qv_aim *aim, size_t first, size_t last)
{
    for (size_t k = 0; k < aim->case_count; k++)
        for (size_t c = 0; c < aim->cases[k].count; c++)
            if (form_reads(&aim->cases[k].comparisons[c], first, last))
                return true;
    return form_reads(&aim->objective.form, first, last);
}

/* Applies the groups, the fixed values and the constraints on single inputs to a box. */
static bool shape_box(const struct venture *venture, double *lower, double *upper)
{
    const struct qv_aim *aim = venture->aim;
    for (size_t i = 0; i < venture->problem.space.size; i++) {
        if (is_member(aim, i)) {
            bool cold = lower[i] <= aim->cold && aim->cold <= upper[i];
            upper[i] = lower[i] <= aim->hot && aim->hot <= upper[i];
            lower[i] = !cold;
        }
        if (aim->fixing[i] != QV_FIX_NONE)
            lower[i] = upper[i] =
                aim->fixing[i] == QV_FIX_VALUE ? aim->fixed[i] : venture->start[i];
    }
    qv_aim_narrow(aim, &venture->inquiry.plan->units, lower, upper);
    return qv_space_tidy(&venture->problem.space, lower, upper);
}

/* Whether whole numbers can stand for all inputs. One that is fixed to a fraction then stands at 0,
 * so nothing may read it. */
static bool suits_whole_numbers(const struct venture *venture)
{
    for (size_t i = 0; i < venture->problem.space.size; i++) {
        struct qv_range range = {venture->box.lower[i], venture->box.upper[i]};
        bool fixed = range.lower == range.upper && range.lower == (float)range.lower;
        if (qv_range_magnitude(range) > 0x1p24 || !(venture->aim->whole[i] || fixed) ||
            (range.lower != floor(range.lower) && aim_reads(venture->aim, i, i)))
            return false;
    }
    return true;
}

static struct qv_range choose_codes(struct venture *venture)
{
    const struct qv_aim *aim = venture->aim;
    struct qv_region *box = &venture->box;
    struct qv_range hull = QV_NOTHING;
    for (size_t i = 0; i < venture->problem.space.size; i++) {
        venture->factor[i] = is_member(aim, i) ? aim->hot - aim->cold : 1;
        venture->offset[i] = is_member(aim, i) ? aim->cold : 0;
        if (box->lower[i] != floor(box->lower[i])) {
            venture->factor[i] = 0;
            venture->offset[i] = box->lower[i];
            box->lower[i] = box->upper[i] = box->inner_lower[i] = box->inner_upper[i] = 0;
        }
        hull = qv_range_cover(qv_range_cover(hull, box->lower[i]), box->upper[i]);
    }
    return hull;
}

/* Puts an integer input and its decoding before a graph. */
static bool decode(struct venture *venture, const struct qv_graph *model)
{
    struct qv_arena *arena = &venture->inquiry.arena;
    struct qv_error error = {0};
    size_t size = venture->problem.space.size;
    struct qv_graph *graph = venture->decoding = qv_graph_new(model->runtime);
    qv_id *moved = QV_NEW(arena, qv_id, model->count);
    struct qv_term *term = QV_NEW(arena, struct qv_term, 1);
    venture->factor = QV_NEW(arena, double, size);
    venture->offset = QV_NEW(arena, double, size);
    if (!graph || qv_arena_failed(arena))
        return false;
    struct qv_node input = {
        .kind = QV_INPUT, .size = size, .integer = true, .range = choose_codes(venture)};
    *term = qv_term_each(0, size, size, venture->factor);
    struct qv_node decoded = {
        .kind = QV_AFFINE,
        .size = size,
        .integer = model->nodes[0].integer,
        .affine = {.term_count = 1, .terms = term, .period = size, .bias = venture->offset}};
    if (qv_graph_add(graph, &input, &error) == QV_NO_NODE ||
        (moved[0] = qv_graph_add(graph, &decoded, &error)) == QV_NO_NODE)
        return false;
    graph->nodes[1].range = qv_range_meet(graph->nodes[1].range, model->nodes[0].range);
    for (qv_id id = 1; id < model->count; id++)
        if ((moved[id] = qv_graph_adopt(graph, &model->nodes[id], moved, &error)) == QV_NO_NODE)
            return false;
    graph->input = (struct qv_port){.type = QV_INT32, .shape = model->input.shape};
    if (qv_range_inside(input.range, qv_type_range(QV_INT8)))
        graph->input.type = QV_INT8;
    graph->output = model->output;
    graph->head = model->head;
    if (model->head.after)
        graph->head.after = qv_arena_copy(arena, model->head.after, 1, sizeof *model->head.after);
    venture->problem.graph = graph;
    return !qv_arena_failed(arena) && qv_graph_finish(graph, qv_graph_last(graph), &error);
}

static void step_behind(struct venture *venture, const struct qv_front *front)
{
    struct qv_region *box = &venture->box;
    double *const points[] = {box->lower, box->upper, box->inner_lower, box->inner_upper,
                              venture->start};
    for (size_t k = 0; k < QV_COUNT(points); k++)
        qv_front_map(front, points[k], points[k]);
    venture->front = front;
    venture->problem.graph = front->graph;
}

static bool choose_graph(struct venture *venture)
{
    const struct qv_aim *aim = venture->aim;
    const struct qv_profile *profile = venture->profile;
    const struct qv_graph *graph = profile->hoisted ? profile->hoisted : profile->graph;
    struct qv_space *space = &venture->problem.space;
    bool *whole = qv_arena_copy(&venture->inquiry.arena, aim->whole, space->size, sizeof *whole);
    bool plain = !aim->group_count && !venture->inquiry.plan->options->integers.text;
    bool coded = aim->group_count && (aim->cold != 0 || aim->hot != 1);
    venture->problem.graph = graph;
    if (profile->front.graph && plain && aim->wanted == 1 && !aim_reads(aim, 0, SIZE_MAX))
        step_behind(venture, &profile->front);
    else if ((graph->nodes[0].integer ? coded : suits_whole_numbers(venture)) &&
             !decode(venture, graph))
        return false;
    for (size_t i = 0; whole && i < space->size; i++)
        whole[i] |= venture->problem.graph->nodes[0].integer;
    space->whole = whole;
    space->float32 = venture->problem.graph->input.type == QV_FLOAT32;
    return whole != NULL;
}

static size_t label_of(struct venture *venture)
{
    struct qv_inquiry *inquiry = &venture->inquiry;
    const struct qv_plan *plan = inquiry->plan;
    const struct qv_graph *graph = qv_plan_graph(plan);
    size_t size = qv_plan_output_size(plan);
    if (plan->labels)
        return plan->labels[inquiry->desk->result.row];
    double **values = qv_values_new(graph, &inquiry->arena);
    double *scores = QV_NEW(&inquiry->arena, double, size);
    if (!values || !scores)
        return 0;
    memcpy(values[0], inquiry->sample, plan->units.size * sizeof(double));
    qv_evaluate(graph, values);
    qv_head_apply(&graph->head, values[qv_graph_last(graph)], size, scores);
    return qv_argmax(plan->property.logits ? values[qv_graph_last(graph)] : scores, size);
}

/* To maximise, the forms are negated. */
static bool set_forms(struct venture *venture)
{
    const struct qv_aim *aim = venture->aim;
    struct qv_problem *problem = &venture->problem;
    struct qv_arena *arena = &venture->inquiry.arena;
    double sign = aim->maximize ? -1 : 1;
    size_t count = aim->margin ? qv_plan_output_size(venture->inquiry.plan) - 1 : 1;
    size_t length = aim->margin ? 2 : aim->objective.form.count;
    size_t label = venture->inquiry.desk->result.label =
        aim->margin ? label_of(venture) : QV_NO_LABEL;
    struct qv_comparison *forms = QV_NEW(arena, struct qv_comparison, count);
    struct qv_summand *summands = QV_NEW(arena, struct qv_summand, count * length);
    for (size_t f = 0; forms && summands && f < count; f++, summands += length) {
        const struct qv_summand lead[] = {{false, (uint32_t)label, 1},
                                          {false, (uint32_t)(f + (f >= label)), -1}};
        for (size_t k = 0; k < length; k++) {
            summands[k] = aim->margin ? lead[k] : aim->objective.form.summands[k];
            summands[k].weight *= sign;
        }
        forms[f] = (struct qv_comparison){length, summands, 0, false};
    }
    problem->form_count = count;
    problem->forms = forms;
    problem->greatest = aim->maximize;
    venture->margin = (struct qv_property){.logits = problem->logits, .label = label};
    problem->margin = aim->margin && !aim->maximize ? &venture->margin : NULL;
    problem->unit = aim->objective.above / aim->objective.below;
    problem->offset = sign * aim->objective.constant * problem->unit;
    return !qv_arena_failed(arena);
}

/* Leaves out the comparisons that the box implies, such as those that shaped it. */
static bool set_cases(struct venture *venture)
{
    const struct qv_aim *aim = venture->aim;
    struct qv_problem *problem = &venture->problem;
    struct qv_arena *arena = &venture->inquiry.arena;
    struct qv_violation *cases = QV_NEW(arena, struct qv_violation, aim->case_count);
    for (size_t k = 0; cases && k < aim->case_count; k++) {
        struct qv_comparison *rows = QV_NEW(arena, struct qv_comparison, aim->cases[k].count);
        cases[k].comparisons = rows;
        for (size_t c = 0; rows && c < aim->cases[k].count; c++) {
            const struct qv_comparison *row = &aim->cases[k].comparisons[c];
            struct qv_property alone = {.violation_count = 1,
                                        .violations = &(struct qv_violation){1, row}};
            if (row->count > 1 || !row->summands->input ||
                qv_property_broken(&alone, problem->space.box, problem->space.box, 0) != QV_ALWAYS)
                rows[cases[k].count++] = *row;
        }
    }
    problem->case_count = aim->case_count;
    problem->cases = cases;
    return !qv_arena_failed(arena);
}

static double in_own_units(const struct qv_aim *aim, double value)
{
    const struct qv_objective *objective = &aim->objective;
    return (aim->maximize ? -value : value) * objective->below / objective->above +
           objective->constant;
}

static void set_bound(const struct qv_aim *aim, struct qv_result *result, double bound)
{
    result->bound = bound;
    if (aim->margin && !aim->maximize)
        result->margin = (struct qv_range){bound, isnan(result->value) ? INFINITY : result->value};
}

static void publish(void *context, const struct qv_optimum *optimum)
{
    struct venture *venture = context;
    struct qv_result *result = &venture->inquiry.desk->result;
    double best = optimum->count ? optimum->values[0] : INFINITY;
    result->value = optimum->count ? in_own_units(venture->aim, best) : NAN;
    venture->bound = in_own_units(venture->aim, qv_min(optimum->bound, best));
    /* One runtime's bound says nothing of the others. */
    if (venture->inquiry.plan->subject.count == 1)
        set_bound(venture->aim, result, venture->bound);
}

static void deliver(const struct venture *venture, const struct qv_optimum *optimum)
{
    const struct qv_inquiry *inquiry = &venture->inquiry;
    const struct qv_aim *aim = venture->aim;
    size_t size = venture->problem.space.size;
    double *values = inquiry->desk->counterexample;
    for (size_t k = 0; k < optimum->count; k++) {
        const double *point = optimum->points + k * size;
        double *input = values + aim->wanted + k * size;
        values[k] = in_own_units(aim, optimum->values[k]);
        for (size_t i = 0; i < size; i++)
            input[i] =
                venture->factor ? venture->offset[i] + venture->factor[i] * point[i] : point[i];
        if (!venture->front)
            continue;
        qv_front_lift(venture->front, point,
                      (struct qv_box){inquiry->region.inner_lower, inquiry->region.inner_upper},
                      inquiry->sample, input);
    }
    inquiry->desk->result.points = optimum->count;
    inquiry->desk->result.counterexample = optimum->count > 0;
    inquiry->desk->result.counters = optimum->counters;
}

static void solve(struct venture *venture, double deadline)
{
    struct qv_inquiry *inquiry = &venture->inquiry;
    struct qv_result *result = &inquiry->desk->result;
    size_t wanted = venture->aim->wanted;
    struct qv_optimum optimum = {
        .values = QV_NEW(&inquiry->arena, double, wanted),
        .points = QV_NEW(&inquiry->arena, double, wanted * venture->problem.space.size)};
    struct qv_optimizer optimizer = {.settings = inquiry->plan->settings,
                                     .random = inquiry->random,
                                     .deadline = deadline,
                                     .sweeping = !inquiry->plan->lineup.count ? QV_SWEEP_IF_FASTER
                                                 : qv_inquiry_may_use(inquiry, "enumerate")
                                                     ? QV_SWEEP_ALWAYS
                                                     : QV_SWEEP_NEVER,
                                     .start = inquiry->sample ? venture->start : NULL,
                                     .context = venture,
                                     .decide = qv_inquiry_decide,
                                     .publish = publish};
    if (qv_arena_failed(&inquiry->arena))
        return;
    qv_optimize(&venture->problem, &optimizer, &optimum);
    publish(venture, &optimum);
    deliver(venture, &optimum);
    result->engine = optimum.swept ? "enumerate" : result->engine ? result->engine : "deeppoly";
    if (optimum.settled)
        result->outcome = optimum.count ? QV_OUTCOME_VERIFIED : QV_OUTCOME_FALSIFIED;
    else
        qv_inquiry_leave_open(inquiry, optimum.reason);
}

static void pose_and_solve(struct venture *venture, double deadline)
{
    struct qv_inquiry *inquiry = &venture->inquiry;
    const struct qv_aim *aim = venture->aim;
    struct qv_region *region = &inquiry->region;
    struct qv_region *box = &venture->box;
    size_t size = inquiry->plan->units.size;
    venture->problem = (struct qv_problem){.logits = inquiry->plan->property.logits,
                                           .space = {.size = size,
                                                     .group_count = aim->group_count,
                                                     .groups = aim->groups,
                                                     .group_of = aim->group_of},
                                           .wanted = aim->wanted,
                                           .gap_given = inquiry->plan->options->gap.given,
                                           .gap = aim->gap};
    venture->start = QV_NEW(&inquiry->arena, double, size);
    if (!qv_region_init(box, size, &inquiry->arena) || !set_forms(venture))
        return;
    for (size_t i = 0; inquiry->sample && i < size; i++)
        venture->start[i] = is_member(aim, i) ? inquiry->sample[i] == aim->hot : inquiry->sample[i];
    if (!shape_box(venture, region->lower, region->upper)) {
        inquiry->desk->result.engine = "interval";
        inquiry->desk->result.outcome = QV_OUTCOME_FALSIFIED;
        return;
    }
    if (!shape_box(venture, region->inner_lower, region->inner_upper)) {
        qv_inquiry_leave_open(inquiry, "points lie only where the region rounds outward");
        return;
    }
    memcpy(box->lower, region->lower, size * sizeof(double));
    memcpy(box->upper, region->upper, size * sizeof(double));
    memcpy(box->inner_lower, region->inner_lower, size * sizeof(double));
    memcpy(box->inner_upper, region->inner_upper, size * sizeof(double));
    venture->problem.space.box = (struct qv_box){box->lower, box->upper};
    venture->problem.witness = (struct qv_box){box->inner_lower, box->inner_upper};
    if (choose_graph(venture) && set_cases(venture))
        solve(venture, deadline);
}

/* Gives the bound, which is the worst that there is if none was found. */
static double search_under(const struct qv_plan *plan, const struct qv_profile *profile,
                           size_t number, double deadline, struct qv_desk *desk)
{
    struct venture venture = {
        .aim = plan->aim, .profile = profile, .bound = plan->aim->maximize ? INFINITY : -INFINITY};
    if (qv_inquiry_load(&venture.inquiry, plan, number, desk))
        pose_and_solve(&venture, deadline);
    qv_graph_free(venture.decoding);
    qv_arena_release(&venture.inquiry.arena);
    return venture.bound;
}

/* The best over all runtimes. One that stays open does no harm if its bound is no better. */
static void search_under_each(const struct qv_plan *plan, size_t number, double deadline,
                              struct qv_desk *desk, double *payload)
{
    size_t bytes = qv_aim_payload(plan) * sizeof *payload;
    double sign = plan->aim->maximize ? -1 : 1;
    double bound = INFINITY; /* these two times the sign */
    double open_bound = INFINITY;
    struct qv_result *result = &desk->result;
    struct qv_result best = {0};
    struct qv_result open = {0};
    struct qv_counters counters = {0};
    enum qv_trust trust = QV_TRUST_SOUND;
    for (size_t k = 0; k < plan->subject.count; k++) {
        const struct qv_profile *profile = &plan->subject.profiles[k];
        double now = qv_now();
        double share = (deadline - now) / (double)(plan->subject.count - k);
        double own = sign * search_under(plan, profile, number, now + share, desk);
        qv_counters_add(&counters, &result->counters);
        trust = result->trust < trust ? result->trust : trust;
        if (result->outcome != QV_OUTCOME_FALSIFIED)
            bound = qv_min(own, bound);
        if (result->outcome == QV_OUTCOME_UNKNOWN && own < open_bound) {
            open_bound = own;
            open = *result;
        }
        if (k == 0 || (result->points && !(sign * best.value <= sign * result->value))) {
            best = *result;
            best.runtime = best.points ? qv_runtime_name(profile->graph->runtime) : best.runtime;
            memcpy(payload, desk->counterexample, bytes);
        }
    }
    best.outcome = open_bound < (best.points ? sign * best.value : INFINITY) ? QV_OUTCOME_UNKNOWN
                   : best.points                                             ? QV_OUTCOME_VERIFIED
                                                                             : QV_OUTCOME_FALSIFIED;
    best.timed_out = best.outcome == QV_OUTCOME_UNKNOWN && open.timed_out;
    memcpy(best.reason, open.reason, sizeof best.reason);
    best.counters = counters;
    best.trust = trust;
    set_bound(plan->aim, &best, sign * bound);
    memcpy(desk->counterexample, payload, bytes);
    *result = best;
}

void qv_optimum_search(const struct qv_plan *plan, size_t number, double deadline,
                       struct qv_desk *desk)
{
    if (plan->subject.count == 1) {
        search_under(plan, plan->subject.profiles, number, deadline, desk);
        return;
    }
    double *payload = malloc(qv_aim_payload(plan) * sizeof *payload);
    if (payload) {
        search_under_each(plan, number, deadline, desk, payload);
    } else {
        struct qv_inquiry inquiry;
        qv_inquiry_load(&inquiry, plan, number, desk);
        qv_arena_release(&inquiry.arena);
    }
    free(payload);
}
