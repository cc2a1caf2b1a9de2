/* "Is there a feasible point of at most this value?" as queries for the engines. Each way to be one
 * is a violation: a case of the constraints, the rows of the one-hot groups, and a form. */
#include "optimize/quest.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "ir/subset.h"
#include "optimize/leads.h"
#include "optimize/simplex.h"

#include <stdio.h>
#include <string.h>

/* Of boxes within boxes, each of which holds a copy of its ends. */
enum { MOST_DEPTH = 2000 };

/* For engines that take whole inputs for reals, before the box is split: about a hundred bounds. */
#define RELAXED_SECONDS(products) (2e-3 + 1e-7 * (products))

struct decision {
    struct qv_quest *quest;
    double most, deadline;
    struct qv_arena arena;
    struct qv_property property;
    size_t *ways; /* per violation, its place in quest->unreached */
};

/* Each group sums to at most 1, and to at least 1. */
static struct qv_comparison *group_rows(const struct qv_space *space, struct qv_arena *arena)
{
    struct qv_comparison *rows = QV_NEW(arena, struct qv_comparison, 2 * space->group_count);
    for (size_t r = 0; rows && r < 2 * space->group_count; r++) {
        const struct qv_one_hot *group = &space->groups[r / 2];
        double sign = r % 2 ? -1 : 1;
        struct qv_summand *summands = QV_NEW(arena, struct qv_summand, group->count);
        for (size_t k = 0; summands && k < group->count; k++)
            summands[k] = (struct qv_summand){true, (uint32_t)group->members[k], sign};
        rows[r] = (struct qv_comparison){group->count, summands, -sign, false};
    }
    return rows;
}

/* Leaves out the ways that are known not to reach the value. False if memory runs out. */
static bool state(struct decision *decision, bool with_groups)
{
    const struct qv_problem *problem = decision->quest->problem;
    struct qv_arena *arena = &decision->arena;
    size_t forms = isinf(decision->most) ? 0 : problem->greatest ? problem->form_count : 1;
    size_t choices = forms && !problem->greatest ? problem->form_count : 1;
    size_t groups = with_groups ? 2 * problem->space.group_count : 0;
    const struct qv_comparison *sums = groups ? group_rows(&problem->space, arena) : NULL;
    size_t ways = problem->case_count * choices;
    struct qv_violation *violations = QV_NEW(arena, struct qv_violation, ways);
    decision->ways = QV_NEW(arena, size_t, ways);
    decision->property = (struct qv_property){.logits = problem->logits, .violations = violations};
    for (size_t k = 0; k < ways; k++) {
        const struct qv_violation *own = &problem->cases[k / choices];
        size_t way = k / choices * problem->form_count + k % choices;
        if (forms && decision->most <= decision->quest->unreached[way])
            continue;
        size_t count = forms + own->count + groups;
        struct qv_comparison *rows = QV_NEW(arena, struct qv_comparison, count);
        if (qv_arena_failed(arena))
            return false;
        for (size_t f = 0; f < forms; f++) {
            rows[f] = problem->forms[f + k % choices];
            rows[f].constant = -decision->most;
        }
        for (size_t c = 0; c < own->count + groups; c++)
            rows[forms + c] = c < own->count ? own->comparisons[c] : sums[c - own->count];
        decision->ways[decision->property.violation_count] = way;
        violations[decision->property.violation_count++] = (struct qv_violation){count, rows};
    }
    return !qv_arena_failed(arena);
}

static struct qv_query *open_query(struct qv_quest *quest, struct qv_box box,
                                   const struct qv_property *property)
{
    struct qv_query *query = qv_query_new(quest->problem->graph, box, property);
    if (query) {
        query->settings = quest->optimizer->settings;
        qv_simplex_narrow(query, &quest->problem->space);
    }
    return query;
}

static enum qv_reply give_up(const struct qv_quest *quest, const char *reason)
{
    snprintf(quest->optimum->reason, sizeof quest->optimum->reason, "%s", reason);
    return QV_REPLY_OPEN;
}

/* DeepPoly, with bounds that know that a group sets one input. No other engine may follow. */
static void bound_by_lines(struct qv_query *query)
{
    struct qv_subset groups = {.group_count = query->one_hot_count, .groups = query->one_hot};
    query->ranges.subset = groups.group_count ? &groups : NULL;
    qv_deeppoly_run(query);
    query->ranges.subset = NULL;
}

/* DeepPoly's bound on the forms alone. */
static double bound_forms(struct qv_quest *quest, struct qv_query *query)
{
    const struct qv_problem *problem = quest->problem;
    bound_by_lines(query);
    if (qv_query_overflow(query) != QV_NO_NODE)
        return -INFINITY;
    double least = qv_problem_least(problem, problem->space.box,
                                    qv_problem_scores(problem, &query->ranges, quest->scores));
    if (problem->margin)
        return qv_max(qv_query_margin(query).lower, least);
    if (qv_problem_softmax(problem))
        return least;
    return qv_max(query->goals->bound, least);
}

void qv_decision_root(struct qv_quest *quest, double deadline)
{
    const struct qv_problem *problem = quest->problem;
    struct qv_violation all = {problem->form_count, problem->forms};
    struct qv_property forms = {
        .logits = problem->logits, .violation_count = 1, .violations = &all};
    struct qv_query *query =
        open_query(quest, problem->space.box, problem->margin ? problem->margin : &forms);
    if (!query)
        return;
    query->deadline = deadline;
    qv_quest_raise(quest, bound_forms(quest, query));
    qv_query_free(query);
}

bool qv_decision_excludes(struct qv_quest *quest, struct qv_box box, double most, bool lines)
{
    struct decision decision = {.quest = quest, .most = most};
    bool stated = state(&decision, false);
    struct qv_query *query = stated && decision.property.violation_count
                                 ? open_query(quest, box, &decision.property)
                                 : NULL;
    bool excluded = query ? qv_query_overflow(query) == QV_NO_NODE &&
                                qv_query_broken_in(query, &query->ranges) == QV_NEVER
                          : stated && !decision.property.violation_count;
    if (query && !excluded && lines) {
        query->deadline = quest->optimizer->deadline;
        qv_leads_restate(query);
        bound_by_lines(query);
        excluded = qv_query_verdict(query) == QV_VERIFIED;
    }
    qv_query_free(query);
    qv_arena_release(&decision.arena);
    return excluded;
}

/* A goal that was closed on the whole space stays closed for every lower value. */
static void remember_closed(const struct decision *decision, const struct qv_query *query)
{
    if (isinf(decision->most) || qv_problem_softmax(decision->quest->problem) ||
        qv_query_overflow(query) != QV_NO_NODE)
        return;
    for (size_t g = 0; g < query->goal_count; g++)
        if (query->goals[g].closed)
            decision->quest->unreached[decision->ways[g]] = decision->most;
}

/* Sets `point` to the engines' best input. */
static enum qv_reply ask_engines(struct decision *decision, struct qv_box box, int depth,
                                 double deadline, double *point)
{
    struct qv_quest *quest = decision->quest;
    const struct qv_problem *problem = quest->problem;
    struct qv_query *query = open_query(quest, box, &decision->property);
    if (!query)
        return give_up(quest, "out of memory");
    qv_leads_restate(query);
    query->random.state = qv_random_bits(&quest->random);
    if (quest->optimum->count)
        qv_query_offer(query, quest->optimum->points);
    quest->optimizer->decide(quest->optimizer->context, query, deadline);
#define X(name, help) quest->optimum->counters.name += query->counters.name;
    QV_COUNTERS(X)
#undef X
    if (depth == 0)
        remember_closed(decision, query);
    memcpy(point, query->best, problem->space.size * sizeof *point);
    enum qv_reply reply = QV_REPLY_NONE;
    if (qv_query_verdict(query) != QV_VERIFIED) {
        qv_space_snap(&problem->space, problem->witness, query->best);
        double value = qv_quest_admit(quest, query->best);
        if (isfinite(value) && value <= decision->most)
            reply = QV_REPLY_FOUND;
        else if (query->falsified)
            reply = give_up(quest, "a better point lies only where the region rounds outward");
        else if (qv_query_overflow(query) != QV_NO_NODE)
            reply = give_up(quest, "an accumulator may overflow");
        else
            reply = give_up(quest, query->reason);
    }
    qv_query_free(query);
    return reply;
}

/* A kept point that the engines would find again, or could not tell from one that they should. */
static const double *kept_within(const struct decision *decision, struct qv_box box)
{
    const struct qv_quest *quest = decision->quest;
    size_t size = quest->problem->space.size;
    for (size_t k = 0; k < quest->optimum->count; k++)
        if (quest->optimum->values[k] <= decision->most &&
            qv_box_holds(box, quest->optimum->points + k * size, size))
            return quest->optimum->points + k * size;
    return NULL;
}

static enum qv_reply resolve(struct decision *decision, struct qv_box box, int depth);

/* Resolves the part of a box in which one input lies in a range. */
static enum qv_reply resolve_part(struct decision *decision, struct qv_box box, size_t i,
                                  struct qv_range range, int depth)
{
    const struct qv_space *space = &decision->quest->problem->space;
    range = qv_range_meet(range, qv_box_at(box, i));
    if (qv_range_empty(range))
        return QV_REPLY_NONE;
    struct qv_arena arena = {0};
    double *lower = qv_arena_copy(&arena, box.lower, space->size, sizeof *lower);
    double *upper = qv_arena_copy(&arena, box.upper, space->size, sizeof *upper);
    enum qv_reply reply = QV_REPLY_NONE;
    if (!lower || !upper || depth >= MOST_DEPTH) {
        reply = give_up(decision->quest, "the space needs too many splits");
    } else {
        lower[i] = range.lower;
        upper[i] = range.upper;
        if (qv_space_tidy(space, lower, upper))
            reply = resolve(decision, (struct qv_box){lower, upper}, depth + 1);
    }
    qv_arena_release(&arena);
    return reply;
}

/* The rest of a box is made of the boxes that first differ from the point at each input (Lawler,
 * Management Science 18, 1972). */
static enum qv_reply resolve_around(struct decision *decision, struct qv_box box,
                                    const double *point, int depth, struct qv_arena *arena)
{
    const struct qv_space *space = &decision->quest->problem->space;
    double *lower = qv_arena_copy(arena, box.lower, space->size, sizeof *lower);
    double *upper = qv_arena_copy(arena, box.upper, space->size, sizeof *upper);
    point = qv_arena_copy(arena, point, space->size, sizeof *point);
    if (!lower || !upper || !point)
        return give_up(decision->quest, "out of memory");
    box = (struct qv_box){lower, upper};
    enum qv_reply reply = QV_REPLY_NONE;
    for (size_t i = 0; reply == QV_REPLY_NONE && i < space->size; i++) {
        if (lower[i] == upper[i] || (qv_space_group(space, i) && point[i] == 0))
            continue;
        reply = resolve_part(decision, box, i, (struct qv_range){-INFINITY, point[i] - 1}, depth);
        if (reply == QV_REPLY_NONE)
            reply =
                resolve_part(decision, box, i, (struct qv_range){point[i] + 1, INFINITY}, depth);
        lower[i] = upper[i] = point[i];
    }
    return reply;
}

/* A free input that must be whole though the graph takes reals, or SIZE_MAX. */
static size_t widest_relaxed(const struct qv_problem *problem, struct qv_box box)
{
    size_t widest = SIZE_MAX;
    double width = 0;
    for (size_t i = 0; !problem->graph->nodes[0].integer && i < problem->space.size; i++)
        if (problem->space.whole[i] && box.upper[i] - box.lower[i] > width) {
            widest = i;
            width = box.upper[i] - box.lower[i];
        }
    return widest;
}

static enum qv_reply resolve_apart(struct decision *decision, struct qv_box box, int depth,
                                   struct qv_arena *arena)
{
    const struct qv_problem *problem = decision->quest->problem;
    double *point = QV_NEW(arena, double, problem->space.size);
    if (!point)
        return give_up(decision->quest, "out of memory");
    size_t i = widest_relaxed(problem, box);
    double deadline =
        i == SIZE_MAX ? INFINITY : qv_now() + RELAXED_SECONDS(problem->graph->products);
    enum qv_reply reply =
        ask_engines(decision, box, depth, qv_min(deadline, decision->deadline), point);
    if (reply != QV_REPLY_OPEN || i == SIZE_MAX)
        return reply;
    double edge = qv_clamp(floor(point[i]), box.lower[i], box.upper[i] - 1);
    reply = resolve_part(decision, box, i, (struct qv_range){-INFINITY, edge}, depth);
    return reply == QV_REPLY_NONE
               ? resolve_part(decision, box, i, (struct qv_range){edge + 1, INFINITY}, depth)
               : reply;
}

static enum qv_reply resolve(struct decision *decision, struct qv_box box, int depth)
{
    if (qv_now() >= decision->deadline)
        return give_up(decision->quest, "");
    struct qv_arena arena = {0};
    const double *kept = kept_within(decision, box);
    /* Only whole inputs can be split around a point, and they are all that --best takes. */
    if (kept && decision->quest->problem->wanted == 1)
        return QV_REPLY_FOUND;
    enum qv_reply reply = kept ? resolve_around(decision, box, kept, depth, &arena)
                               : resolve_apart(decision, box, depth, &arena);
    qv_arena_release(&arena);
    return reply;
}

enum qv_reply qv_decision_ask(struct qv_quest *quest, double most, double deadline)
{
    struct decision decision = {.quest = quest, .most = most, .deadline = deadline};
    enum qv_reply reply = QV_REPLY_NONE;
    if (!state(&decision, true))
        reply = give_up(quest, "out of memory");
    else if (decision.property.violation_count)
        reply = resolve(&decision, quest->problem->space.box, 0);
    qv_arena_release(&decision.arena);
    return reply;
}
