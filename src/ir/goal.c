/* Lowering a property to goals. */
#include "ir/goal.h"

/* The node that scores are best compared on, below any maps that keep every order and every tie,
 * such as dequantisation. A difference there is worth between `least` and `most` times as much. */
struct scores {
    qv_id node;
    double least, most;
};

static bool peel(const struct qv_graph *graph, struct scores *scores)
{
    const struct qv_node *node = &graph->nodes[scores->node];
    if (node->kind != QV_MAP)
        return false;
    const struct qv_node *source = &graph->nodes[node->map.source];
    int64_t span = (int64_t)qv_min(source->range.upper - source->range.lower, QV_MOST_PIECES);
    if (!source->integer || (size_t)span >= node->map.tables->pieces || node->map.tables->rounds)
        return false;
    for (size_t k = 1; k < node->map.period; k++)
        if (!qv_table_same(node->map.tables, &node->map.tables[k]))
            return false;
    struct qv_range rise = span ? QV_NOTHING : (struct qv_range){1, 1};
    const struct qv_table *table = node->map.tables;
    size_t piece = qv_table_find(table, source->range.lower);
    double value = qv_table_line(table, piece, source->range.lower);
    for (int64_t k = 1; k <= span && rise.lower > 0; k++) {
        double x = source->range.lower + (double)k;
        /* Every query comes here, and a step is mostly to the next piece, so spare the search. */
        bool next = table->threshold && qv_table_start(table, piece + 1) <= x &&
                    x < qv_table_start(table, piece + 2);
        piece = next ? piece + 1 : qv_table_find(table, x);
        double before = value;
        value = qv_table_line(table, piece, x);
        rise = qv_range_cover(rise, value - before);
    }
    if (rise.lower <= 0)
        return false;
    *scores =
        (struct scores){node->map.source, scores->least * rise.lower, scores->most * rise.upper};
    return true;
}

static struct scores find_scores(const struct qv_graph *graph)
{
    struct scores scores = {qv_graph_last(graph), 1, 1};
    while (peel(graph, &scores))
        continue;
    return scores;
}

static bool behind_softmax(const struct qv_graph *graph, const struct qv_property *property)
{
    return !property->logits && graph->head.softmax != QV_SOFTMAX_NONE;
}

struct lowering {
    const struct qv_graph *graph;
    struct qv_arena *arena;
    struct scores scores;
    struct qv_goal *goals;
    size_t count;
};

static struct qv_goal *add_goal(struct lowering *lowering, const struct qv_row *rows, size_t count)
{
    struct qv_goal *goals =
        qv_arena_grow(lowering->arena, lowering->goals, lowering->count, sizeof *goals);
    if (!goals)
        return NULL;
    lowering->goals = goals;
    goals[lowering->count] =
        (struct qv_goal){.row_count = count,
                         .rows = qv_arena_copy(lowering->arena, rows, count, sizeof *rows),
                         .bound = -INFINITY};
    return &goals[lowering->count++];
}

/* A row for "the last node's element a leads b by at most `lead`", or by less if strict. */
static struct qv_row lead_row(const struct lowering *lowering, size_t a, size_t b, double lead,
                              bool strict)
{
    struct scores scores = lowering->scores;
    bool integer = lowering->graph->nodes[scores.node].integer;
    if (lead != 0 && (scores.least != 1 || scores.most != 1))
        lead = qv_above(qv_above(lead / (lead > 0 ? scores.least : scores.most)));
    if (integer)
        lead = strict ? ceil(lead) - 1 : floor(lead);
    const struct qv_entry entries[] = {{scores.node, (uint32_t)a, 1},
                                       {scores.node, (uint32_t)b, -1}};
    return (struct qv_row){2, qv_arena_copy(lowering->arena, entries, 2, sizeof *entries),
                           -qv_clamp(lead, -FLT_MAX, FLT_MAX), integer};
}

static void lower_class(struct lowering *lowering, const struct qv_property *property)
{
    const struct qv_graph *graph = lowering->graph;
    size_t size = graph->nodes[lowering->scores.node].size;
    bool softmax = behind_softmax(graph, property);
    if (softmax && graph->head.width != size) {
        add_goal(lowering, NULL, 0);
        return;
    }
    /* Behind a softmax each rival needs the gap of its own tie rule, if those are finite. */
    double gaps[2] = {0, 0};
    for (int strict = 0; softmax && strict < 2; strict++)
        gaps[strict] = qv_head_gap(&graph->head, strict, !property->ties_first);
    if (isinf(gaps[1]) && property->label > 0)
        gaps[0] = gaps[1] = qv_head_gap(&graph->head, true, true);
    for (size_t j = 0; j < size; j++) {
        if (j == property->label)
            continue;
        bool tie_breaks = !property->ties_first || j < property->label;
        struct qv_row row =
            lead_row(lowering, property->label, j, gaps[tie_breaks], softmax || !tie_breaks);
        struct qv_goal *goal = add_goal(lowering, &row, 1);
        if (!goal)
            return;
        goal->rival = j;
        goal->exact = row.integer ? row.constant == !tie_breaks && (!softmax || tie_breaks)
                                  : !softmax && tie_breaks;
    }
}

static struct qv_row plain_row(const struct lowering *lowering,
                               const struct qv_comparison *comparison, bool *exact)
{
    const struct qv_graph *graph = lowering->graph;
    struct qv_entry *entries = QV_NEW(lowering->arena, struct qv_entry, comparison->count);
    struct qv_row row = {entries ? comparison->count : 0, entries, comparison->constant, true};
    for (size_t k = 0; k < row.count; k++) {
        const struct qv_summand *summand = &comparison->summands[k];
        qv_id node = summand->input ? 0 : qv_graph_last(graph);
        entries[k] = (struct qv_entry){node, summand->index, summand->weight};
        row.integer &= graph->nodes[node].integer && summand->weight == floor(summand->weight);
    }
    row.integer &= fabs(row.constant) < 0x1p52;
    if (row.integer)
        row.constant = comparison->strict ? floor(row.constant) + 1 : ceil(row.constant);
    *exact &= row.integer || !comparison->strict;
    return row;
}

/* The probabilities at which a comparison on one softmax output can hold. */
static struct qv_range probabilities_of(const struct qv_head *head,
                                        const struct qv_comparison *comparison)
{
    double weight = comparison->summands[0].weight;
    double edge = -comparison->constant / weight;
    double outward = weight > 0 ? INFINITY : -INFINITY;
    if (fma(edge, weight, comparison->constant) != 0)
        edge = nextafter(edge, outward);
    else if (comparison->strict)
        edge = nextafter(edge, -outward);
    return qv_head_probabilities(head, weight > 0 ? (struct qv_range){-INFINITY, edge}
                                                  : (struct qv_range){edge, INFINITY});
}

/* Whether the comparison implies that its first softmax output is at most its second. */
static bool orders_two(const struct qv_comparison *comparison)
{
    const struct qv_summand *s = comparison->summands;
    return comparison->count == 2 && !s[0].input && !s[1].input && s[0].weight == -s[1].weight &&
           s[0].weight != 0 && comparison->constant >= 0;
}

/* A softmax output p_k is 1 / (1 + sum_j exp(-rate * lead of k over j)). So p_k >= p needs every
 * lead to be at least logit(p) / rate, and p_k <= p needs some lead to be at most
 * (logit(p) + log(n - 1)) / rate. Comparisons of other forms are left out, which only widens the
 * goal. One comparison that needs a choice of rival makes a goal for each. */
static void lower_softmax(struct lowering *lowering, const struct qv_violation *violation)
{
    const struct qv_head *head = &lowering->graph->head;
    size_t width = head->width;
    double rate = qv_head_rate(head);
    struct qv_row *rows = QV_NEW(lowering->arena, struct qv_row, violation->count * width + 1);
    size_t count = 0;
    size_t chooser = SIZE_MAX;
    double chosen_lead = 0;
    bool exact = false;
    for (size_t c = 0; rows && c < violation->count; c++) {
        const struct qv_comparison *comparison = &violation->comparisons[c];
        if (qv_comparison_of_inputs_only(comparison)) {
            rows[count++] = plain_row(lowering, comparison, &exact);
            continue;
        }
        size_t k = comparison->summands[0].index;
        if (comparison->count == 1 && comparison->summands[0].weight != 0) {
            struct qv_range p = probabilities_of(head, comparison);
            if (qv_range_empty(p))
                return;
            for (size_t j = k - k % width; p.lower > 0 && j < k - k % width + width; j++)
                if (j != k)
                    rows[count++] = lead_row(lowering, j, k, log(1 / p.lower - 1) / rate, false);
            if (p.upper < 1 && width > 1) {
                chooser = k;
                chosen_lead = (log((double)width - 1) - log(1 / p.upper - 1)) / rate;
            }
        } else if (orders_two(comparison) && chooser == SIZE_MAX) {
            /* y_a <= y_b, so a is not the strict winner. */
            size_t a = comparison->summands[comparison->summands[0].weight < 0].index;
            size_t b = comparison->summands[comparison->summands[0].weight > 0].index;
            if (a != b && a / width == b / width) {
                chooser = a;
                chosen_lead = qv_head_gap(head, true, true);
            }
        }
    }
    if (rows && chooser == SIZE_MAX)
        add_goal(lowering, rows, count);
    for (size_t j = 0; rows && chooser != SIZE_MAX && j < width; j++)
        if (j != chooser % width) {
            rows[count] =
                lead_row(lowering, chooser, chooser - chooser % width + j, chosen_lead, false);
            add_goal(lowering, rows, count + 1);
        }
}

static void lower_plain(struct lowering *lowering, const struct qv_violation *violation)
{
    struct qv_row *rows = QV_NEW(lowering->arena, struct qv_row, violation->count);
    bool exact = true;
    for (size_t c = 0; rows && c < violation->count; c++)
        rows[c] = plain_row(lowering, &violation->comparisons[c], &exact);
    struct qv_goal *goal = rows ? add_goal(lowering, rows, violation->count) : NULL;
    if (goal)
        goal->exact = exact;
}

struct qv_goal *qv_goals_new(const struct qv_graph *graph, const struct qv_property *property,
                             struct qv_arena *arena, size_t *count)
{
    struct lowering lowering = {graph, arena, find_scores(graph), QV_NEW(arena, struct qv_goal, 0),
                                0};
    if (!property->violation_count)
        lower_class(&lowering, property);
    for (size_t v = 0; v < property->violation_count; v++)
        (behind_softmax(graph, property) ? lower_softmax : lower_plain)(&lowering,
                                                                        &property->violations[v]);
    *count = lowering.count;
    return qv_arena_failed(arena) ? NULL : lowering.goals;
}

/* What is known of a goal's largest row, its being closed included. */
static double goal_bound(const struct qv_goal *goal)
{
    bool whole = goal->exact;
    for (size_t r = 0; r < goal->row_count; r++)
        whole &= goal->rows[r].integer;
    return goal->closed && goal->exact ? qv_max(goal->bound, whole ? 1 : 0) : goal->bound;
}

static double class_margin(const struct qv_graph *graph, const struct qv_goal *goal)
{
    struct scores scores = find_scores(graph);
    double lead = goal_bound(goal) - goal->rows[0].constant;
    if (goal->rows[0].integer && scores.least == 1 && scores.most == 1)
        return lead;
    return lead == 0 || isinf(lead) ? lead
                                    : qv_below(lead * (lead > 0 ? scores.least : scores.most));
}

/* A lead of the label's logit over all others gives a lead of its probability, as in qv_head_gap;
 * without one, only the label's own probability is bounded. */
static double softmax_margin(const struct qv_head *head, double lead)
{
    double e = exp(-qv_head_rate(head) * lead);
    double own = 1 / (1 + (double)(head->width - 1) * e);
    double other = qv_min(1 / (1 + 1 / e), 1 - own);
    return qv_head_outputs(head, (struct qv_range){own, 1}).lower -
           qv_head_outputs(head, (struct qv_range){0, other}).upper;
}

double qv_goals_margin(const struct qv_graph *graph, const struct qv_property *property,
                       const struct qv_goal *goals, size_t count)
{
    bool softmax = behind_softmax(graph, property);
    bool closed = true;
    bool ties_break = !property->violation_count;
    double margin = INFINITY;
    for (size_t g = 0; g < count; g++) {
        const struct qv_goal *goal = &goals[g];
        double bound = -INFINITY;
        if (!property->violation_count && goal->row_count)
            bound = class_margin(graph, goal);
        else if (property->violation_count && !softmax)
            /* A whole row's constant was moved up by at most 1. */
            bound = goal_bound(goal) - (goal->row_count && goal->exact && !goal->rows[0].integer &&
                                                goal->row_count == 1
                                            ? 0
                                            : 1);
        margin = qv_min(margin, goal->closed && !softmax ? qv_max(bound, 0) : bound);
        closed &= goal->closed;
        ties_break &= !property->ties_first || goal->rival < property->label;
    }
    if (!softmax)
        return margin;
    if (!property->violation_count && isfinite(margin))
        margin = softmax_margin(&graph->head, margin);
    else
        margin = -INFINITY;
    bool whole = qv_type_integer(graph->output.type);
    return closed ? qv_max(margin, ties_break && whole ? 1 : 0) : margin;
}

double qv_row_least(const struct qv_row *row, const struct qv_ranges *ranges)
{
    double least = row->constant;
    double magnitude = fabs(row->constant);
    for (size_t k = 0; k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        struct qv_range range = qv_ranges_at(ranges, entry->node, entry->index);
        double part = entry->weight * (entry->weight > 0 ? range.lower : range.upper);
        least += part;
        magnitude += fabs(part);
    }
    if (row->integer && magnitude < 0x1p53)
        return least;
    least -= magnitude * (double)(row->count + 2) * 0x1p-52;
    return isnan(least) ? -INFINITY : least;
}

double qv_row_value(const struct qv_row *row, double *const *values)
{
    double value = row->constant;
    for (size_t k = 0; k < row->count; k++)
        value += row->entries[k].weight * values[row->entries[k].node][row->entries[k].index];
    return value;
}

double qv_goal_value(const struct qv_goal *goal, double *const *values)
{
    double largest = -INFINITY;
    for (size_t r = 0; r < goal->row_count; r++)
        largest = qv_max(qv_row_value(&goal->rows[r], values), largest);
    return largest;
}

const struct qv_row *qv_goal_worst_row(const struct qv_goal *goal, double *const *values)
{
    const struct qv_row *worst = goal->row_count ? goal->rows : NULL;
    for (size_t r = 1; r < goal->row_count; r++)
        if (qv_row_value(&goal->rows[r], values) > qv_row_value(worst, values))
            worst = &goal->rows[r];
    return worst;
}
