#include "ir/implied.h"

enum { HALVINGS = 40, MOST_COMPARISONS = 1024, MOST_SUMMANDS = 16 };

struct implier {
    const struct qv_query *query;
    const struct qv_head *head;
    struct qv_range outputs; /* of any one */
    double *lower, *upper;   /* of each, where a comparison reads it */
};

/* Goals already cover y[a] <= y[b] as well as they can. */
static bool is_mixed(const struct qv_comparison *comparison)
{
    const struct qv_summand *s = comparison->summands;
    size_t outputs = 0;
    for (size_t k = 0; k < comparison->count; k++)
        outputs += !s[k].input;
    return outputs && comparison->count > 1 && comparison->count <= MOST_SUMMANDS &&
           !(outputs == 2 && comparison->count == 2 && s[0].weight == -s[1].weight &&
             comparison->constant == 0);
}

bool qv_implied_apply(const struct qv_query *query)
{
    const struct qv_property *property = &query->property;
    const struct qv_head *head = &query->graph->head;
    size_t count = 0;
    if (property->logits || head->softmax == QV_SOFTMAX_NONE || head->logarithm)
        return false;
    for (size_t v = 0; v < property->violation_count; v++)
        for (size_t c = 0; c < property->violations[v].count; c++)
            count += is_mixed(&property->violations[v].comparisons[c]);
    return count && count <= MOST_COMPARISONS;
}

/* Whether the comparison fails wherever output k lies in a range. The others of its softmax then
 * share what probability is left. */
static bool is_refuted(const struct implier *implier, const struct qv_comparison *comparison,
                       size_t k, struct qv_range range)
{
    const struct qv_head *head = implier->head;
    const struct qv_ranges *ranges = &implier->query->ranges;
    struct qv_range own = qv_head_probabilities(head, range);
    if (qv_range_empty(own))
        return true;
    double least = head->width == 2 ? qv_max(qv_below(1 - own.upper), 0) : 0;
    struct qv_range rest = qv_head_outputs(head, (struct qv_range){least, qv_above(1 - own.lower)});
    for (const struct qv_summand *s = comparison->summands;
         s < comparison->summands + comparison->count; s++) {
        if (s->input)
            continue;
        struct qv_range ends = s->index == k                               ? range
                               : s->index / head->width == k / head->width ? rest
                                                                           : implier->outputs;
        implier->lower[s->index] = ends.lower;
        implier->upper[s->index] = ends.upper;
    }
    struct qv_property alone = {.violation_count = 1,
                                .violations = &(struct qv_violation){1, comparison}};
    return qv_property_broken(&alone, (struct qv_box){ranges->lower[0], ranges->upper[0]},
                              (struct qv_box){implier->lower, implier->upper}, 0) == QV_NEVER;
}

/* Bisects for how much of one end of the summand's output is refuted: the top if `sign` is 1, and
 * the bottom if it is -1. False if none is. */
static bool find_edge(const struct implier *implier, const struct qv_comparison *comparison,
                      size_t k, double sign, double *edge)
{
    double end = sign > 0 ? implier->outputs.upper : implier->outputs.lower;
    double open = sign > 0 ? implier->outputs.lower : implier->outputs.upper;
    if (!is_refuted(implier, comparison, k, (struct qv_range){end, end}))
        return false;
    *edge = end;
    for (int halving = 0; halving < HALVINGS; halving++) {
        double middle = *edge / 2 + open / 2;
        struct qv_range range = {qv_min(middle, end), qv_max(middle, end)};
        *(is_refuted(implier, comparison, k, range) ? edge : &open) = middle;
    }
    return true;
}

/* An output with a negative weight must be high enough, and one with a positive weight low enough.
 * Goals keep one of the latter, which is no gain where the comparison says that it loses. */
static size_t imply(const struct implier *implier, const struct qv_comparison *comparison,
                    struct qv_comparison *implied, struct qv_arena *arena)
{
    const struct qv_summand *all = comparison->summands;
    bool loses = comparison->count == 2 && !all[0].input && !all[1].input &&
                 all[0].weight == -all[1].weight && comparison->constant >= 0;
    size_t count = 0;
    for (const struct qv_summand *s = all; s < all + comparison->count; s++) {
        struct qv_summand single = {false, s->index, s->weight > 0 ? 1 : -1};
        double edge;
        if (s->input || (loses && s->weight > 0) ||
            !find_edge(implier, comparison, s->index, single.weight, &edge))
            continue;
        implied[count] = (struct qv_comparison){1, qv_arena_copy(arena, &single, 1, sizeof single),
                                                -single.weight * edge, true};
        count += implied[count].summands != NULL;
    }
    return count;
}

/* The implied comparisons come first, so that one that was given has the last word. */
static struct qv_violation extend(const struct implier *implier, const struct qv_violation *given,
                                  struct qv_arena *arena)
{
    size_t room = given->count;
    for (size_t c = 0; c < given->count; c++)
        room += is_mixed(&given->comparisons[c]) ? given->comparisons[c].count : 0;
    struct qv_comparison *all = QV_NEW(arena, struct qv_comparison, room);
    size_t count = 0;
    if (!all)
        return *given;
    for (size_t c = 0; c < given->count; c++)
        if (is_mixed(&given->comparisons[c]))
            count += imply(implier, &given->comparisons[c], all + count, arena);
    for (size_t c = 0; c < given->count; c++)
        all[count++] = given->comparisons[c];
    return (struct qv_violation){count, all};
}

void qv_implied_add(struct qv_query *query)
{
    if (query->proof || !qv_implied_apply(query))
        return;
    const struct qv_graph *graph = query->graph;
    struct qv_arena *arena = &query->arena;
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    struct implier implier = {query, &graph->head,
                              qv_head_outputs(&graph->head, (struct qv_range){0, 1}),
                              QV_NEW(arena, double, size), QV_NEW(arena, double, size)};
    struct qv_property property = query->property;
    struct qv_violation *violations = QV_NEW(arena, struct qv_violation, property.violation_count);
    if (qv_arena_failed(arena))
        return;
    for (size_t v = 0; v < property.violation_count; v++)
        violations[v] = extend(&implier, &property.violations[v], arena);
    property.violations = violations;
    size_t count;
    struct qv_goal *goals = qv_goals_new(graph, &property, arena, &count);
    query->goal_count = goals ? count : query->goal_count;
    query->goals = goals ? goals : query->goals;
}
