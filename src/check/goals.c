/* From a property to goals, such that every input that breaks it meets all rows of some goal. */
#include "check/checker.h"
#include "check/softmax.h"

/* Scores are compared below any last tables that keep every order and every tie. A difference there
 * is worth at least worth.lower and at most worth.upper times as much. */
struct deriving {
    struct qv_checker *checker;
    qv_id scores;
    struct qv_range worth;
};

static double above(struct qv_rationals *pool, double a, char operation, double b)
{
    size_t used = pool->used;
    double result = qv_rational_above(
        pool, qv_rational_of(pool, qv_rational(pool, a), operation, qv_rational(pool, b)));
    pool->used = used;
    return result;
}

static bool peel(struct deriving *deriving)
{
    struct qv_checker *checker = deriving->checker;
    const struct qv_node *node = &checker->graph->nodes[deriving->scores];
    if (node->kind != QV_MAP)
        return false;
    const struct qv_node *source = &checker->graph->nodes[node->map.source];
    const struct qv_table *table = node->map.tables;
    double span = source->range.upper - source->range.lower;
    bool same = source->integer && span < (double)table->pieces && !table->rounds;
    for (size_t k = 1; same && k < node->map.period; k++)
        same = qv_table_same(table, &node->map.tables[k]);
    for (size_t i = 0; same && i < node->size; i++)
        same = qv_range_inside(
            qv_check_range(checker, qv_check_element(checker, node->map.source, i)), source->range);
    struct qv_range rise = span > 0 ? QV_NOTHING : (struct qv_range){1, 1};
    for (int64_t k = 0; same && k < (int64_t)span; k++) {
        double before = qv_table_apply(table, source->range.lower + (double)k, false);
        double after = qv_table_apply(table, source->range.lower + (double)k + 1, false);
        same = after > before;
        rise = qv_range_cover(rise, above(checker->pool, after, '-', before));
        rise = qv_range_cover(rise, -above(checker->pool, before, '-', after));
    }
    struct qv_range worth = deriving->worth;
    if (same)
        worth = (struct qv_range){-above(checker->pool, -worth.lower, '*', rise.lower),
                                  above(checker->pool, worth.upper, '*', rise.upper)};
    if (!same || !(worth.lower > 0x1p-400 && worth.upper < 0x1p400))
        return false;
    deriving->scores = node->map.source;
    deriving->worth = worth;
    return true;
}

static void add_goal(struct qv_checker *checker, const struct qv_fact *rows, size_t count)
{
    struct qv_check_goal *goals =
        qv_arena_grow(&checker->arena, checker->goals, checker->goal_count, sizeof *goals);
    if (!goals)
        return;
    checker->goals = goals;
    goals[checker->goal_count++] =
        (struct qv_check_goal){count, qv_arena_copy(&checker->arena, rows, count, sizeof *rows), 0};
}

/* The last node's element a leads b by at most `lead`, or by less if strict. */
static struct qv_fact lead_row(const struct deriving *deriving, size_t a, size_t b, double lead,
                               bool strict)
{
    struct qv_checker *checker = deriving->checker;
    if (isfinite(lead))
        lead = above(checker->pool, lead, '/',
                     lead > 0 ? deriving->worth.lower : deriving->worth.upper);
    /* No two variables are further apart. */
    lead = qv_clamp(lead, -4.0 * QV_FIXED_LIMIT, 4.0 * QV_FIXED_LIMIT);
    if (checker->graph->nodes[deriving->scores].integer)
        lead = strict ? ceil(lead) - 1 : floor(lead);
    const struct qv_fact_term terms[] = {{qv_check_element(checker, deriving->scores, a), 1},
                                         {qv_check_element(checker, deriving->scores, b), -1}};
    return (struct qv_fact){2, qv_arena_copy(&checker->arena, terms, 2, sizeof *terms), -lead};
}

/* With every goal closed the label leads each rival by its gap, so its logit is the top one. */
static void derive_class(const struct deriving *deriving, bool softmax)
{
    struct qv_checker *checker = deriving->checker;
    const struct qv_property *property = checker->property;
    const struct qv_head *head = &checker->graph->head;
    size_t size = checker->graph->nodes[deriving->scores].size;
    if (softmax && head->width != size) {
        add_goal(checker, NULL, 0);
        return;
    }
    double gaps[2] = {0, 0};
    for (int strict = 0; softmax && strict < 2; strict++)
        gaps[strict] = qv_softmax_gap(checker->pool, head, strict, !property->ties_first);
    if (isinf(gaps[1]) && property->label > 0)
        gaps[0] = gaps[1] = qv_softmax_gap(checker->pool, head, true, true);
    for (size_t j = 0; j < size; j++) {
        bool tie_breaks = !property->ties_first || j < property->label;
        struct qv_fact row =
            lead_row(deriving, property->label, j, gaps[tie_breaks], softmax || !tie_breaks);
        if (j != property->label)
            add_goal(checker, &row, 1);
    }
}

static struct qv_fact plain_row(struct qv_checker *checker, const struct qv_comparison *comparison)
{
    struct qv_fact row = {comparison->count,
                          QV_NEW(&checker->arena, struct qv_fact_term, comparison->count),
                          comparison->constant};
    bool whole = fabs(row.constant) < 0x1p52;
    for (size_t k = 0; row.terms && k < row.count; k++) {
        const struct qv_summand *summand = &comparison->summands[k];
        qv_id node = summand->input ? 0 : qv_graph_last(checker->graph);
        row.terms[k] =
            (struct qv_fact_term){qv_check_element(checker, node, summand->index), summand->weight};
        whole &= checker->graph->nodes[node].integer && summand->weight == floor(summand->weight);
    }
    if (whole)
        row.constant = comparison->strict ? floor(row.constant) + 1 : ceil(row.constant);
    return row;
}

static size_t count_outputs(const struct qv_comparison *comparison)
{
    size_t count = 0;
    for (size_t k = 0; k < comparison->count; k++)
        count += !comparison->summands[k].input;
    return count;
}

/* If the comparison implies y[a] <= y[b] within one softmax, gives a. */
static size_t loser_of(const struct qv_comparison *comparison, size_t width)
{
    const struct qv_summand *s = comparison->summands;
    if (comparison->count != 2 || count_outputs(comparison) != 2 || s[0].weight != -s[1].weight ||
        s[0].weight == 0 || comparison->constant < 0 || s[0].index == s[1].index ||
        s[0].index / width != s[1].index / width)
        return SIZE_MAX;
    return s[s[0].weight < 0].index;
}

/* Comparisons of other forms are left out, which only widens a goal. One that needs some rival to
 * be near makes a goal for each. */
static void derive_behind_softmax(const struct deriving *deriving,
                                  const struct qv_violation *violation, struct qv_fact *rows)
{
    struct qv_checker *checker = deriving->checker;
    const struct qv_head *head = &checker->graph->head;
    size_t width = head->width;
    size_t count = 0;
    size_t chooser = SIZE_MAX;
    double lead = 0;
    for (size_t c = 0; c < violation->count; c++) {
        const struct qv_comparison *comparison = &violation->comparisons[c];
        if (!count_outputs(comparison)) {
            rows[count++] = plain_row(checker, comparison);
        } else if (comparison->count == 1 && comparison->summands[0].weight != 0) {
            size_t k = comparison->summands[0].index;
            double behind;
            double ahead;
            if (!qv_softmax_leads(checker->pool, head, comparison, &behind, &ahead))
                return;
            for (size_t j = k - k % width; isfinite(behind) && j < k - k % width + width; j++)
                if (j != k)
                    rows[count++] = lead_row(deriving, j, k, behind, false);
            chooser = isfinite(ahead) ? k : chooser;
            lead = isfinite(ahead) ? ahead : lead;
        } else if (chooser == SIZE_MAX && (chooser = loser_of(comparison, width)) != SIZE_MAX) {
            lead = qv_softmax_gap(checker->pool, head, true, true);
        }
    }
    if (chooser == SIZE_MAX)
        add_goal(checker, rows, count);
    for (size_t j = 0; chooser != SIZE_MAX && j < width; j++) {
        rows[count] = lead_row(deriving, chooser, chooser - chooser % width + j, lead, false);
        if (j != chooser % width)
            add_goal(checker, rows, count + 1);
    }
}

bool qv_check_derive_goals(struct qv_checker *checker)
{
    const struct qv_property *property = checker->property;
    const struct qv_head *head = &checker->graph->head;
    bool softmax = !property->logits && head->softmax != QV_SOFTMAX_NONE;
    struct deriving deriving = {checker, qv_graph_last(checker->graph), {1, 1}};
    while (peel(&deriving))
        continue;
    if (!property->violation_count)
        derive_class(&deriving, softmax);
    for (size_t v = 0; v < property->violation_count; v++) {
        const struct qv_violation *violation = &property->violations[v];
        struct qv_fact *rows = QV_NEW(&checker->arena, struct qv_fact,
                                      violation->count * (softmax ? head->width : 1) + 1);
        for (size_t c = 0; rows && !softmax && c < violation->count; c++)
            rows[c] = plain_row(checker, &violation->comparisons[c]);
        if (rows && softmax)
            derive_behind_softmax(&deriving, violation, rows);
        else if (rows)
            add_goal(checker, rows, violation->count);
    }
    return !qv_arena_failed(&checker->arena) || qv_fail_memory(checker->error);
}
