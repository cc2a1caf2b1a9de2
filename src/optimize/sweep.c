/* Going through a countable space: bounds dismiss large boxes, and small ones are evaluated. */
#include "optimize/quest.h"

#include "base/clock.h"
#include "optimize/deviation.h"

#include <stdio.h>
#include <string.h>

/* Evaluating this many points takes several times as long as an attempt to dismiss them. */
#define LEAF_POINTS 4096
#define MOST_POINTS 0x1p160

/* DeepPoly is taken to dismiss one box in this many, until its record says otherwise. */
#define LINES_ODDS 4

struct sweep {
    struct qv_quest *quest;
    const struct qv_space *space;
    double deadline;
    struct qv_arena arena;
    size_t *inputs;
    double *point;

    const double *deviation; /* of each score on a device; NULL if that is not known */
    double slack;            /* the same for the objective */
    double least;            /* that a point which was not dismissed can reach on a device */
    double lines_seconds;    /* that DeepPoly takes, at its fastest; 0 before the first time */
    double tried, dismissed; /* boxes, by it */
};

static void measure_deviation(struct sweep *sweep)
{
    const struct qv_problem *problem = sweep->quest->problem;
    const struct qv_graph *graph = problem->graph;
    struct qv_ranges *ranges = &sweep->quest->ranges;
    qv_ranges_reset(ranges, graph, sweep->space->box.lower, sweep->space->box.upper);
    qv_ranges_propagate(ranges, graph, 1);
    sweep->deviation = qv_problem_exact(problem)
                           ? QV_NEW(&sweep->arena, double, qv_problem_outputs(problem))
                           : qv_deviation_of_scores(graph, ranges, problem->logits, &sweep->arena);
    sweep->slack = sweep->deviation ? 0 : INFINITY;
    struct qv_box scores = qv_problem_scores(problem, ranges, sweep->quest->scores);
    for (size_t f = 0; sweep->deviation && !sweep->quest->whole && f < problem->form_count; f++) {
        const struct qv_comparison *form = &problem->forms[f];
        double slack = 0;
        for (const struct qv_summand *s = form->summands; s < form->summands + form->count; s++) {
            struct qv_range range = qv_box_at(s->input ? sweep->space->box : scores, s->index);
            double rounding = qv_range_magnitude(range) * (double)(form->count + 2) * 0x1p-51;
            slack += fabs(s->weight) * (rounding + (s->input ? 0 : sweep->deviation[s->index]));
        }
        sweep->slack = qv_max(sweep->slack, slack);
    }
    if (sweep->quest->whole && !qv_problem_exact(problem))
        sweep->slack = INFINITY;
}

/* Whether some comparison of each case fails by more than any rounding. */
static bool far_from_feasible(const struct sweep *sweep, const double *point, const double *scores)
{
    const struct qv_problem *problem = sweep->quest->problem;
    for (size_t k = 0; k < problem->case_count; k++) {
        bool fails = false;
        for (size_t c = 0; !fails && c < problem->cases[k].count; c++) {
            const struct qv_comparison *row = &problem->cases[k].comparisons[c];
            double mass = fabs(row->constant);
            double slack = 0;
            for (const struct qv_summand *s = row->summands; s < row->summands + row->count; s++) {
                mass += fabs(s->weight * (s->input ? point : scores)[s->index]);
                if (!s->input)
                    slack +=
                        sweep->deviation ? fabs(s->weight) * sweep->deviation[s->index] : INFINITY;
            }
            fails = qv_form_value(row, point, scores) > slack + 0x1p-30 * mass;
        }
        if (!fails)
            return false;
    }
    return true;
}

static bool judge_batch(struct sweep *sweep, size_t count)
{
    struct qv_quest *quest = sweep->quest;
    qv_quest_run(quest, count);
    for (size_t r = 0; r < count; r++) {
        const double *point = quest->points + r * sweep->space->size;
        const double *scores = quest->outputs + r * qv_problem_outputs(quest->problem);
        if (quest->overflow[r] != QV_NO_NODE) {
            sweep->least = -INFINITY;
            snprintf(quest->optimum->reason, sizeof quest->optimum->reason,
                     "an accumulator overflows");
        } else if (!(quest->merits[r].value - sweep->slack >= qv_quest_bar(quest)) &&
                   !far_from_feasible(sweep, point, scores)) {
            sweep->least = qv_min(qv_quest_least_on_device(quest, point, scores), sweep->least);
            if (quest->merits[r].value < qv_quest_bar(quest))
                qv_quest_admit(quest, point);
        }
    }
    return qv_now() < sweep->deadline;
}

static bool evaluate_box(struct sweep *sweep, struct qv_box box)
{
    size_t size = sweep->space->size;
    size_t free_count = qv_space_free(sweep->space, box, sweep->inputs);
    qv_space_first(sweep->space, box, sweep->point);
    for (bool more = true; more;) {
        size_t count = 0;
        while (more && count < QV_QUEST_ROWS) {
            memcpy(sweep->quest->points + count++ * size, sweep->point, size * sizeof(double));
            more = qv_space_next(sweep->space, box, sweep->inputs, free_count, sweep->point);
        }
        if (!judge_batch(sweep, count))
            return false;
    }
    return true;
}

static bool sweep_box(struct sweep *sweep, struct qv_box box);

static bool sweep_part(struct sweep *sweep, struct qv_box box, size_t i, struct qv_range range)
{
    struct qv_arena arena = {0};
    double *lower = qv_arena_copy(&arena, box.lower, sweep->space->size, sizeof *lower);
    double *upper = qv_arena_copy(&arena, box.upper, sweep->space->size, sizeof *upper);
    bool done = lower && upper;
    if (done) {
        lower[i] = range.lower;
        upper[i] = range.upper;
        done = !qv_space_tidy(sweep->space, lower, upper) ||
               sweep_box(sweep, (struct qv_box){lower, upper});
    }
    qv_arena_release(&arena);
    return done;
}

/* Sets `lines` if the box was worth DeepPoly, which is tried where there are groups. */
static bool dismiss(struct sweep *sweep, struct qv_box box, double points, bool *lines)
{
    struct qv_quest *quest = sweep->quest;
    double start = qv_now();
    double cost = sweep->lines_seconds * (sweep->tried + LINES_ODDS) / (sweep->dismissed + 1);
    *lines = sweep->space->group_count && points * quest->row_seconds > cost;
    bool excluded = qv_decision_excludes(quest, box, qv_quest_bar(quest) - quest->whole, *lines);
    double seconds = qv_now() - start;
    sweep->tried += *lines;
    sweep->dismissed += *lines && excluded;
    if (*lines && !excluded)
        sweep->lines_seconds =
            sweep->lines_seconds > 0 ? qv_min(sweep->lines_seconds, seconds) : seconds;
    return excluded;
}

/* Splits the first group, or else the widest input. */
static bool sweep_box(struct sweep *sweep, struct qv_box box)
{
    double points = qv_space_count(sweep->space, box);
    if (qv_now() >= sweep->deadline)
        return false;
    bool lines = false;
    if (points > QV_QUEST_ROWS * 4 && dismiss(sweep, box, points, &lines))
        return true;
    if (points <= LEAF_POINTS && !lines)
        return evaluate_box(sweep, box);
    size_t count = qv_space_free(sweep->space, box, sweep->inputs);
    size_t widest = sweep->inputs[0];
    for (const size_t *i = sweep->inputs; i < sweep->inputs + count; i++) {
        const struct qv_one_hot *group = qv_space_group(sweep->space, *i);
        for (size_t k = 0; group && k < group->count; k++)
            if (box.upper[group->members[k]] == 1 &&
                !sweep_part(sweep, box, group->members[k], (struct qv_range){1, 1}))
                return false;
        if (group)
            return true;
        if (box.upper[*i] - box.lower[*i] > box.upper[widest] - box.lower[widest])
            widest = *i;
    }
    double middle = floor(box.lower[widest] / 2 + box.upper[widest] / 2);
    return sweep_part(sweep, box, widest, (struct qv_range){box.lower[widest], middle}) &&
           sweep_part(sweep, box, widest, (struct qv_range){middle + 1, box.upper[widest]});
}

bool qv_sweep_run(struct qv_quest *quest, double deadline)
{
    const struct qv_space *space = &quest->problem->space;
    double points = qv_space_count(space, space->box);
    if (points > MOST_POINTS || points != qv_space_count(space, quest->problem->witness))
        return false;
    struct sweep sweep = {.quest = quest, .space = space, .deadline = deadline, .least = INFINITY};
    sweep.inputs = QV_NEW(&sweep.arena, size_t, space->size);
    sweep.point = QV_NEW(&sweep.arena, double, space->size);
    measure_deviation(&sweep);
    bool done = !qv_arena_failed(&sweep.arena) && sweep_box(&sweep, space->box);
    /* What was dismissed is no better than the bar was then, and the bar only falls. */
    if (done)
        qv_quest_raise(quest, qv_min(sweep.least,
                                     quest->optimum->count ? quest->optimum->values[0] : INFINITY));
    qv_arena_release(&sweep.arena);
    return done;
}
