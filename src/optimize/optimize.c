/* The order of the steps, and the values that the engines are asked about. */
#include "optimize/quest.h"

#include "base/clock.h"

#include <stdio.h>

/* No bound gets nearer to a value than float32 rounding, so the default gap grows to cover that. */
#define DEFAULT_GAP 1e-4
#define WIDEST_DEFAULT_GAP 1e-2

/* Nothing else is worth starting where a sweep takes about this many operations. */
#define BRIEF_SWEEP 0x1p25

/* Shares of the time on one-hot groups: for the engines at first, and then for the sweep. */
#define GROUPS_HEAD_START 0.01
#define GROUPS_SWEEP 0.7

enum { LONG_EFFORT = 16 };

static double after(const struct qv_quest *quest, double fraction)
{
    return qv_partway(quest->optimizer->deadline, fraction);
}

static double best_value(const struct qv_quest *quest)
{
    return quest->optimum->count ? quest->optimum->values[0] : INFINITY;
}

/* The highest value that counts as better than this one. */
static double below(const struct qv_quest *quest, double value)
{
    const struct qv_problem *problem = quest->problem;
    if (isinf(value))
        return value;
    double size = qv_max(problem->unit, fabs(value + problem->offset));
    double usual = qv_clamp(2 * quest->rounding / size, DEFAULT_GAP, WIDEST_DEFAULT_GAP);
    double most = value - size * (problem->gap_given ? problem->gap : quest->whole ? 0 : usual);
    return quest->whole ? ceil(most) - 1 : qv_min(most, nextafter(value, -INFINITY));
}

static void measure_rounding(struct qv_quest *quest)
{
    if (quest->optimum->count && !qv_problem_exact(quest->problem))
        quest->rounding =
            best_value(quest) - qv_quest_least_on_device(quest, quest->optimum->points, NULL);
}

static bool bound_meets_best(const struct qv_quest *quest)
{
    return quest->optimum->bound >= below(quest, best_value(quest)) + quest->whole;
}

static enum qv_reply ask(struct qv_quest *quest, double most, double deadline)
{
    enum qv_reply reply = qv_decision_ask(quest, most, deadline);
    if (reply == QV_REPLY_NONE)
        qv_quest_raise(quest, most + quest->whole);
    if (reply == QV_REPLY_FOUND)
        qv_heuristics_polish(quest, quest->optimum->points, deadline);
    return reply;
}

/* Asks for a better point until there is none. A proof near the optimum costs about as much as the
 * last one, so the questions only run ahead of the best value while points keep coming, and then
 * for a short time. */
static void descend(struct qv_quest *quest, double deadline)
{
    double stride = 0;
    for (int streak = 0; !bound_meets_best(quest);) {
        double start = qv_now();
        double best = best_value(quest);
        double next = below(quest, best);
        double most = qv_min(next, qv_max(best - stride, quest->optimum->bound / 2 + best / 2));
        most = isinf(best) ? best : quest->whole ? floor(most) : most;
        bool ahead = most < next;
        enum qv_reply reply = ask(quest, most, ahead ? start + (deadline - start) / 32 : deadline);
        if (reply == QV_REPLY_OPEN && !ahead)
            return;
        if (reply != QV_REPLY_FOUND) {
            stride = 0;
            streak = 0;
        } else if (++streak >= 2 && isfinite(best)) {
            stride = 2 * (best - best_value(quest));
        }
    }
}

/* Bisects for the highest value that can be ruled out in the time. True if a point turned up. */
static bool raise_bound(struct qv_quest *quest, double deadline)
{
    const struct qv_optimum *optimum = quest->optimum;
    double hard = below(quest, best_value(quest));
    while (isfinite(optimum->bound) && isfinite(hard) && qv_now() < deadline &&
           optimum->bound < (quest->whole ? hard : below(quest, hard))) {
        double most = optimum->bound / 2 + hard / 2;
        most = quest->whole ? floor(most) : most;
        if (!quest->whole && (most <= optimum->bound || most >= hard))
            break;
        enum qv_reply reply = ask(quest, most, qv_partway(deadline, 1.0 / 3));
        if (reply == QV_REPLY_FOUND)
            return true;
        hard = reply == QV_REPLY_OPEN ? most : hard;
    }
    return false;
}

/* Once the best point is proved: asks for one that beats the last of those kept. */
static bool complete(struct qv_quest *quest, double deadline)
{
    enum qv_reply reply = QV_REPLY_FOUND;
    if (!bound_meets_best(quest) || quest->problem->wanted == 1 || !quest->optimum->count)
        return bound_meets_best(quest);
    while (reply == QV_REPLY_FOUND)
        reply = qv_decision_ask(quest, below(quest, qv_quest_bar(quest)), deadline);
    return reply == QV_REPLY_NONE;
}

static bool sweep(struct qv_quest *quest, double fraction)
{
    if (!qv_sweep_run(quest, after(quest, fraction)))
        return false;
    struct qv_optimum *optimum = quest->optimum;
    measure_rounding(quest);
    if (!bound_meets_best(quest) && isfinite(optimum->bound))
        snprintf(optimum->reason, sizeof optimum->reason,
                 "the answer depends on how float32 sums round; a wider --gap may accept it");
    optimum->settled = bound_meets_best(quest);
    optimum->swept = true;
    return true;
}

static void search_with_engines(struct qv_quest *quest, bool countable)
{
    double deadline = quest->optimizer->deadline;
    descend(quest, after(quest, 0.6));
    if (!bound_meets_best(quest)) {
        double best = best_value(quest);
        bool gave_up = quest->optimum->reason[0];
        qv_heuristics_run(quest, LONG_EFFORT, after(quest, 0.2));
        if (best_value(quest) < best)
            descend(quest, after(quest, 0.4));
        while (raise_bound(quest, after(quest, 0.8)))
            descend(quest, after(quest, 0.3));
        if (gave_up && countable && !bound_meets_best(quest) && sweep(quest, 1))
            return;
        descend(quest, deadline);
    }
    quest->optimum->settled = complete(quest, deadline);
}

static void search(struct qv_quest *quest)
{
    const struct qv_problem *problem = quest->problem;
    enum qv_sweeping sweeping = quest->optimizer->sweeping;
    double points =
        sweeping == QV_SWEEP_NEVER ? INFINITY : qv_space_count(&problem->space, problem->space.box);
    double work = problem->graph->products + 16.0 * (double)problem->graph->elements;
    if (points * work <= BRIEF_SWEEP && sweep(quest, 1))
        return;
    qv_decision_root(quest, after(quest, 0.3));
    qv_heuristics_run(quest, 1, after(quest, 0.2));
    measure_rounding(quest);

    /* Where a sweep would finish, the engines get a part of its time first. Its bounds know one-hot
     * groups better than theirs, so there it may finish however many points there are. */
    double seconds = points * quest->row_seconds;
    bool fits = isfinite(points) && seconds < after(quest, 0.5) - qv_now();
    bool grouped = isfinite(points) && problem->space.group_count;
    if ((fits || grouped) && sweeping == QV_SWEEP_IF_FASTER) {
        double deadline =
            qv_min(qv_now() + seconds / 8, after(quest, grouped ? GROUPS_HEAD_START : 1));
        descend(quest, deadline);
        if ((quest->optimum->settled = complete(quest, deadline)))
            return;
    }
    bool certain = fits || sweeping == QV_SWEEP_ALWAYS;
    if (!(certain || grouped) || !sweep(quest, certain ? 1 : GROUPS_SWEEP))
        search_with_engines(quest, isfinite(points));
}

void qv_optimize(const struct qv_problem *problem, const struct qv_optimizer *optimizer,
                 struct qv_optimum *optimum)
{
    *optimum = (struct qv_optimum){
        .values = optimum->values, .points = optimum->points, .bound = -INFINITY};
    struct qv_quest quest = {.problem = problem, .optimizer = optimizer, .optimum = optimum};
    if (qv_quest_init(&quest))
        search(&quest);
    else
        snprintf(optimum->reason, sizeof optimum->reason, "out of memory");
    qv_quest_release(&quest);
}
