/* Three ways to guess good points: projected gradient, cross-entropy and local search. */
#include "optimize/quest.h"

#include "attack/gradient.h"
#include "base/clock.h"
#include "ir/evaluate.h"

#include <string.h>

enum { ROWS = QV_QUEST_ROWS, ELITE = 8, PROJECTIONS = 8, FEW_INPUTS = 256 };

struct guessing {
    struct qv_quest *quest;
    const struct qv_space *space;
    struct qv_box box;
    double deadline;
    struct qv_arena arena;

    /* The point that local search stands on. */
    double *current;
    struct qv_merit merit;
};

static double *row_at(const struct guessing *guessing, size_t r)
{
    return guessing->quest->points + r * guessing->space->size;
}

static double width_of(const struct guessing *guessing, size_t i)
{
    return guessing->box.upper[i] - guessing->box.lower[i];
}

static bool expired(const struct guessing *guessing)
{
    return qv_now() >= guessing->deadline;
}

/* Evaluates rows, offers those that may be kept, and stands on the best unless it is worse. True if
 * it is better. */
static bool try_rows(struct guessing *guessing, size_t count)
{
    struct qv_quest *quest = guessing->quest;
    qv_quest_run(quest, count);
    size_t best = 0;
    for (size_t r = 1; r < count; r++)
        best = qv_merit_better(quest->merits[r], quest->merits[best]) ? r : best;
    for (size_t k = 0, r = best; k < count; k++, r = (r + 1) % count)
        if (quest->merits[r].excess < 1e-9 && quest->merits[r].value < qv_quest_bar(quest))
            qv_quest_admit(quest, row_at(guessing, r));
    bool better = qv_merit_better(quest->merits[best], guessing->merit);
    if (!qv_merit_better(guessing->merit, quest->merits[best])) {
        guessing->merit = quest->merits[best];
        memcpy(guessing->current, row_at(guessing, best), guessing->space->size * sizeof(double));
    }
    return better;
}

/* Moves a point to the edge of a row that it breaks, along the inputs that can still help. */
static void project_on_row(const struct guessing *guessing, const struct qv_comparison *row,
                           double *point)
{
    double excess = qv_comparison_of_inputs_only(row) ? qv_form_value(row, point, point) : 0;
    double norm = 0;
    for (int pass = 0; pass < 2 && excess > 0; pass++)
        for (const struct qv_summand *s = row->summands; s < row->summands + row->count; s++) {
            struct qv_range range = qv_box_at(guessing->box, s->index);
            double *x = &point[s->index];
            if (*x == (s->weight > 0 ? range.lower : range.upper))
                continue;
            if (pass == 0)
                norm += s->weight * s->weight;
            else
                *x = qv_clamp(*x - excess * s->weight / norm, range.lower, range.upper);
        }
}

/* Takes up what rounding left of a row's excess, one input at a time. */
static void mend_row(struct guessing *guessing, const struct qv_comparison *row, double *point)
{
    size_t first = qv_random_below(&guessing->quest->random, row->count);
    double excess = qv_comparison_of_inputs_only(row) ? qv_form_value(row, point, point) : -1;
    for (size_t k = 0; k < row->count && excess > 0; k++) {
        const struct qv_summand *s = &row->summands[(first + k) % row->count];
        if (qv_space_group(guessing->space, s->index))
            continue;
        double aim = point[s->index] - excess / s->weight;
        if (guessing->space->whole[s->index])
            aim = s->weight > 0 ? floor(aim) : ceil(aim);
        else if (guessing->space->float32)
            aim = s->weight > 0 ? qv_float32_floor(aim) : qv_float32_ceiling(aim);
        aim = qv_clamp(aim, guessing->box.lower[s->index], guessing->box.upper[s->index]);
        excess += s->weight * (aim - point[s->index]);
        point[s->index] = aim;
    }
}

static const struct qv_violation *some_case(struct guessing *guessing)
{
    const struct qv_problem *problem = guessing->quest->problem;
    return &problem->cases[qv_random_below(&guessing->quest->random, problem->case_count)];
}

/* Alternating projections on the rows that read inputs alone. */
static void project(struct guessing *guessing, const struct qv_violation *rows, double *point)
{
    for (int round = 0; round < PROJECTIONS; round++)
        for (size_t c = 0; c < rows->count; c++)
            project_on_row(guessing, &rows->comparisons[c], point);
}

/* Makes a point one of the space, and if it can a feasible one. Reals in a row move to a coarser
 * grid first, on which sums are exact and so can meet an equation. */
static void settle(struct guessing *guessing, const struct qv_violation *rows, double *point)
{
    for (size_t c = 0; c < rows->count; c++)
        for (size_t k = 0; k < rows->comparisons[c].count; k++) {
            const struct qv_summand *s = &rows->comparisons[c].summands[k];
            if (!s->input || guessing->space->whole[s->index] || width_of(guessing, s->index) == 0)
                continue;
            double grain = ldexp(1, ilogb(width_of(guessing, s->index)) - 20);
            point[s->index] = grain * rint(point[s->index] / grain);
        }
    qv_space_snap(guessing->space, guessing->box, point);
    for (size_t c = 0; c < rows->count; c++)
        mend_row(guessing, &rows->comparisons[c], point);
}

/* Moves one input by a share of its width, or one group to another member. */
static void move(struct guessing *guessing, double *point, double share)
{
    struct qv_quest *quest = guessing->quest;
    size_t i = quest->free_inputs[qv_random_below(&quest->random, quest->free_count)];
    const struct qv_one_hot *group = qv_space_group(guessing->space, i);
    if (group) {
        size_t chosen = group->members[qv_random_below(&quest->random, group->count)];
        for (size_t k = 0; guessing->box.upper[chosen] == 1 && k < group->count; k++)
            point[group->members[k]] = group->members[k] == chosen;
        return;
    }
    double step = share * width_of(guessing, i);
    double value = point[i] + (guessing->space->whole[i] ? copysign(ceil(fabs(step)), step) : step);
    value = qv_clamp(value, guessing->box.lower[i], guessing->box.upper[i]);
    point[i] = guessing->space->float32 && !guessing->space->whole[i] ? (float)value : value;
}

/* Neighbours have one, two or three inputs moved, in turn up and down so that sums may stay. */
static void search_locally(struct guessing *guessing, int rounds, int patience)
{
    struct qv_random *random = &guessing->quest->random;
    for (int idle = 0; rounds-- > 0 && idle < patience && !expired(guessing);) {
        for (size_t r = 0; r < ROWS; r++) {
            double *point = row_at(guessing, r);
            memcpy(point, guessing->current, guessing->space->size * sizeof *point);
            double share = ldexp(r % 2 ? 1 : -1, -(int)qv_random_below(random, r % 8 < 4 ? 3 : 16));
            for (size_t k = 0; k <= r % 3; k++)
                move(guessing, point, k % 2 ? -share : share);
            const struct qv_violation *rows = some_case(guessing);
            for (size_t c = 0; c < rows->count; c++)
                mend_row(guessing, &rows->comparisons[c], point);
        }
        idle = try_rows(guessing, ROWS) ? 0 : idle + 1;
    }
}

/* An input is drawn about its mean, and the member of a group with its mean as the chance. */
static void draw(struct guessing *guessing, const double *mean, const double *spread, double *point)
{
    struct qv_random *random = &guessing->quest->random;
    for (size_t i = 0; i < guessing->space->size; i++)
        if (qv_space_group(guessing->space, i)) /* the first to arrive in an exponential race */
            point[i] = log(1 - qv_random_unit(random)) / (mean[i] + 0.01);
        else if (spread[i] > 0)
            point[i] =
                mean[i] + 2.45 * spread[i] * (qv_random_unit(random) - qv_random_unit(random));
        else
            point[i] = mean[i];
    qv_space_snap(guessing->space, guessing->box, point);
    const struct qv_violation *rows = some_case(guessing);
    if (rows->count && !guessing->space->group_count) {
        project(guessing, rows, point);
        settle(guessing, rows, point);
    }
}

static void fit_elite(struct guessing *guessing, double *mean, double *spread)
{
    struct qv_merit *merits = guessing->quest->merits;
    size_t elite[ELITE];
    for (size_t k = 0; k < ELITE; k++) {
        elite[k] = 0;
        for (size_t r = 1; r < ROWS; r++)
            elite[k] = qv_merit_better(merits[r], merits[elite[k]]) ? r : elite[k];
        merits[elite[k]] = (struct qv_merit){INFINITY, INFINITY};
    }
    for (size_t i = 0; i < guessing->space->size; i++) {
        double sum = 0;
        double squares = 0;
        for (size_t k = 0; k < ELITE; k++) {
            double away = row_at(guessing, elite[k])[i] - mean[i];
            sum += away;
            squares += away * away;
        }
        mean[i] += sum / ELITE / 2;
        spread[i] = (spread[i] + sqrt(squares / ELITE)) / 2;
    }
}

/* Rubinstein's method: draw points, and move the distribution towards the best of them. */
static void cross_entropy(struct guessing *guessing, int rounds, double *mean, double *spread)
{
    for (size_t i = 0; i < guessing->space->size; i++) {
        const struct qv_one_hot *group = qv_space_group(guessing->space, i);
        spread[i] = width_of(guessing, i) / 2;
        mean[i] = group ? 1 / (double)group->count : guessing->box.lower[i] + spread[i];
    }
    for (int round = 0; round < rounds && !expired(guessing); round++) {
        for (size_t r = 0; r < ROWS; r++)
            draw(guessing, mean, spread, row_at(guessing, r));
        try_rows(guessing, ROWS);
        fit_elite(guessing, mean, spread);
    }
}

struct slopes {
    struct qv_query *query; /* has a goal for each form, and then one for each row of the case */
    const struct qv_violation *rows;
    double **gradient;
    uint32_t *members;
    double *point, *momentum;
};

/* What to descend on at the query's values: a broken row that projection cannot mend, or else a
 * form. Where the least form counts, each of them gets a descent of its own. */
static size_t steering_goal(const struct guessing *guessing, const struct slopes *slopes,
                            size_t form)
{
    const struct qv_problem *problem = guessing->quest->problem;
    const double *point = row_at(guessing, 0);
    const double *scores = guessing->quest->outputs;
    for (size_t c = 0; c < slopes->rows->count; c++)
        if (!qv_comparison_of_inputs_only(&slopes->rows->comparisons[c]) &&
            qv_form_value(&slopes->rows->comparisons[c], point, scores) > 0)
            return problem->form_count + c;
    for (size_t f = 0; problem->greatest && f < problem->form_count; f++)
        if (qv_form_value(&problem->forms[f], point, scores) >
            qv_form_value(&problem->forms[form], point, scores))
            form = f;
    return form;
}

/* The iterate stays real, while gradients are taken at the nearest point of the space. */
static void descend(struct guessing *guessing, struct slopes *slopes, size_t form, int steps)
{
    size_t size = guessing->space->size;
    struct qv_query *query = slopes->query;
    memset(slopes->momentum, 0, size * sizeof *slopes->momentum);
    for (int step = 0; step < steps && !expired(guessing); step++) {
        project(guessing, slopes->rows, slopes->point);
        memcpy(row_at(guessing, 0), slopes->point, size * sizeof(double));
        settle(guessing, slopes->rows, row_at(guessing, 0));
        try_rows(guessing, 1);
        memcpy(query->values[0], row_at(guessing, 0), size * sizeof(double));
        qv_evaluate(query->graph, query->values);
        qv_gradient_at(query, &query->goals[steering_goal(guessing, slopes, form)],
                       slopes->gradient, slopes->members);
        double norm = DBL_MIN;
        for (size_t i = 0; i < size; i++) {
            slopes->momentum[i] = slopes->momentum[i] / 2 + slopes->gradient[0][i];
            norm += fabs(slopes->momentum[i]) / (double)size;
        }
        double left = 1 - (double)step / steps;
        for (size_t i = 0; i < size; i++) {
            /* A sign would lose the order that decides within a group or along a row. */
            double pull = slopes->rows->count || qv_space_group(guessing->space, i)
                              ? slopes->momentum[i] / norm / 2
                              : (slopes->momentum[i] > 0) - (slopes->momentum[i] < 0);
            double value = slopes->point[i] - pull * width_of(guessing, i) * left * left / 2;
            slopes->point[i] = qv_clamp(value, guessing->box.lower[i], guessing->box.upper[i]);
        }
    }
}

static bool open_slopes(struct guessing *guessing, struct slopes *slopes)
{
    const struct qv_problem *problem = guessing->quest->problem;
    const struct qv_graph *graph = problem->graph;
    struct qv_arena *arena = &guessing->arena;
    *slopes = (struct slopes){.rows = some_case(guessing),
                              .gradient = qv_values_new(graph, arena),
                              .members = QV_NEW(arena, uint32_t, qv_graph_most_members(graph)),
                              .point = QV_NEW(arena, double, guessing->space->size),
                              .momentum = QV_NEW(arena, double, guessing->space->size)};
    size_t count = problem->form_count + slopes->rows->count;
    struct qv_violation *each = QV_NEW(arena, struct qv_violation, count);
    if (qv_arena_failed(arena))
        return false;
    for (size_t k = 0; k < count; k++)
        each[k] = (struct qv_violation){
            1, k < problem->form_count ? &problem->forms[k]
                                       : &slopes->rows->comparisons[k - problem->form_count]};
    /* Behind a softmax the logits point the way well enough. */
    struct qv_property property = {.logits = true, .violation_count = count, .violations = each};
    slopes->query = qv_query_new(graph, guessing->box, &property);
    return slopes->query != NULL;
}

/* The form that is least at the last point evaluated, among those that have had no descent. */
static size_t next_form(const struct guessing *guessing, double *start_values)
{
    size_t least = 0;
    for (size_t f = 1; f < guessing->quest->problem->form_count; f++)
        least = start_values[f] < start_values[least] ? f : least;
    start_values[least] = INFINITY;
    return least;
}

static void projected_gradient(struct guessing *guessing, int effort)
{
    const struct qv_problem *problem = guessing->quest->problem;
    size_t size = guessing->space->size;
    struct slopes slopes;
    double *start = qv_arena_copy(&guessing->arena, guessing->current, size, sizeof *start);
    double *start_values = QV_NEW(&guessing->arena, double, problem->form_count);
    if (!open_slopes(guessing, &slopes))
        return;
    memcpy(row_at(guessing, 0), start, size * sizeof *start);
    qv_quest_run(guessing->quest, 1);
    for (size_t f = 0; f < problem->form_count; f++)
        start_values[f] = qv_form_value(&problem->forms[f], start, guessing->quest->outputs);
    size_t descents =
        problem->greatest ? 1 : (size_t)qv_min((double)problem->form_count, 2 + effort);
    while (descents--) {
        memcpy(slopes.point, start, size * sizeof *start);
        descend(guessing, &slopes, next_form(guessing, start_values), 12 + 4 * effort);
    }
    qv_query_free(slopes.query);
}

/* Stands on the nearest point to `start`, or to the middle without one. */
static bool begin(struct guessing *guessing, struct qv_quest *quest, const double *start,
                  double deadline)
{
    const struct qv_space *space = &quest->problem->space;
    *guessing = (struct guessing){quest, space, quest->problem->witness, deadline,
                                  .merit = {INFINITY, INFINITY}};
    double *point = row_at(guessing, 0);
    for (size_t i = 0; i < space->size; i++)
        point[i] = start ? start[i] : guessing->box.lower[i] + width_of(guessing, i) / 2;
    qv_space_snap(space, guessing->box, point);
    guessing->current = qv_arena_copy(&guessing->arena, point, space->size, sizeof *point);
    if (guessing->current)
        try_rows(guessing, 1);
    return guessing->current && quest->free_count;
}

void qv_heuristics_run(struct qv_quest *quest, int effort, double deadline)
{
    struct guessing guessing;
    const double *start = quest->optimum->count ? quest->optimum->points : quest->optimizer->start;
    if (begin(&guessing, quest, start, deadline)) {
        double *mean = QV_NEW(&guessing.arena, double, guessing.space->size);
        double *spread = QV_NEW(&guessing.arena, double, guessing.space->size);
        projected_gradient(&guessing, effort);
        search_locally(&guessing, 16 * effort, 4 * effort);
        int restarts = quest->free_count <= FEW_INPUTS ? 2 * effort : effort / 8;
        while (mean && spread && restarts-- > 0 && !expired(&guessing)) {
            guessing.merit = (struct qv_merit){INFINITY, INFINITY};
            cross_entropy(&guessing, 10, mean, spread);
            search_locally(&guessing, 32, 6);
        }
    }
    qv_arena_release(&guessing.arena);
}

void qv_heuristics_polish(struct qv_quest *quest, const double *point, double deadline)
{
    struct guessing guessing;
    if (begin(&guessing, quest, point, deadline))
        search_locally(&guessing, 64, 4);
    qv_arena_release(&guessing.arena);
}
