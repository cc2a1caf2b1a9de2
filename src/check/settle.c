/* What the ranges alone decide, over a box and input by input. */
#include "check/checker.h"
#include "check/rational.h"

#define MOST_ENUMERATED_PRODUCTS 0x1p44

bool qv_check_prepare_goals(struct qv_checker *checker)
{
    if (checker->has_goals)
        return qv_check_active(checker);
    checker->has_goals = true;
    return qv_check_propagate(checker, qv_graph_last(checker->graph)) &&
           qv_check_derive_goals(checker);
}

static bool is_out_of_reach(struct qv_checker *checker, const struct qv_check_goal *goal)
{
    for (const struct qv_fact *row = goal->rows; row < goal->rows + goal->count; row++) {
        mpq_ptr least = qv_rational(checker->pool, row->constant);
        for (const struct qv_fact_term *term = row->terms; term < row->terms + row->count; term++) {
            struct qv_range range = qv_check_range(checker, term->variable);
            qv_rational_add_product(checker->pool, least, term->weight,
                                    term->weight > 0 ? range.lower : range.upper);
        }
        checker->pool->used--;
        if (mpq_sgn(least) > 0)
            return true;
    }
    return false;
}

bool qv_check_settled(struct qv_checker *checker)
{
    if (!qv_check_prepare_goals(checker) ||
        !qv_check_propagate(checker, qv_graph_last(checker->graph)))
        return checker->refuted;
    if (checker->goal)
        return is_out_of_reach(checker, checker->goal);
    for (size_t g = 0; g < checker->goal_count; g++)
        if (!checker->goals[g].closed && !is_out_of_reach(checker, &checker->goals[g]))
            return false;
    return qv_check_no_overflow(checker);
}

/* A row on one variable is also a range. */
void qv_check_assume_goal(struct qv_checker *checker, struct qv_check_goal *goal)
{
    struct qv_rationals *pool = checker->pool;
    checker->goal = goal;
    checker->refuted = is_out_of_reach(checker, goal);
    for (const struct qv_fact *row = goal->rows; row < goal->rows + goal->count; row++) {
        if (row->count != 1 || row->terms[0].weight == 0)
            continue;
        struct qv_fact_term term = row->terms[0];
        size_t used = pool->used;
        double edge =
            qv_rational_above(pool, qv_rational_of(pool, qv_rational(pool, -row->constant), '/',
                                                   qv_rational(pool, fabs(term.weight))));
        pool->used = used;
        qv_check_assume(checker, term.variable, term.weight > 0,
                        term.weight > 0 ? nextafter(edge, INFINITY) : -edge);
    }
}

/* False if some element has more than one value. */
static bool read_values(const struct qv_checker *checker, qv_id node, double *values)
{
    bool fixed = true;
    for (size_t i = 0; i < checker->graph->nodes[node].size; i++) {
        fixed &= qv_check_fixed(checker, qv_check_element(checker, node, i));
        values[i] = qv_check_range(checker, qv_check_element(checker, node, i)).lower;
    }
    return fixed;
}

/* Goals are wider than the property behind a softmax and at a tie of reals. Where the scores are
 * known exactly the property itself decides. */
static bool is_safe(struct qv_checker *checker, double *input, double *scores)
{
    const struct qv_graph *graph = checker->graph;
    const struct qv_property *property = checker->property;
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    if (qv_check_settled(checker))
        return true;
    if (checker->error->fault || !qv_check_no_overflow(checker) ||
        (!read_values(checker, 0, input) && qv_property_reads_input(property)) ||
        !read_values(checker, qv_graph_last(graph), scores + size) ||
        (!property->logits && graph->head.softmax == QV_SOFTMAX_FLOAT))
        return false;
    if (property->logits)
        scores += size;
    else
        qv_head_apply(&graph->head, scores + size, size, scores);
    return !qv_always_broken(checker->pool, property, (struct qv_box){input, input},
                             (struct qv_box){scores, scores}, size);
}

static int64_t choices_of(const struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_variable *input = &checker->variables[v];
    return input->integer ? ((checker->upper[v] - checker->lower[v]) >> input->scale) + 1 : 1;
}

static void fix_inputs(struct qv_checker *checker, int64_t point)
{
    for (uint32_t v = 0; v < checker->inputs; v++) {
        int64_t choices = choices_of(checker, v);
        if (choices == 1)
            continue;
        int64_t x = checker->lower[v] + (point % choices << checker->variables[v].scale);
        qv_check_narrow(checker, v, x, x);
        point /= choices;
    }
}

/* Real inputs keep their ranges. */
bool qv_step_points(struct qv_checker *checker)
{
    const struct qv_graph *graph = checker->graph;
    if (!qv_check_active(checker) || qv_check_settled(checker) || checker->error->fault) {
        checker->refuted |= qv_check_active(checker);
        return true;
    }
    double count = 1;
    for (uint32_t v = 0; v < checker->inputs; v++)
        count *= (double)choices_of(checker, v);
    if (count * (graph->products + (double)graph->elements) > MOST_ENUMERATED_PRODUCTS)
        return qv_reject(checker, "there are too many inputs to evaluate");
    if (!checker->values)
        checker->values = QV_NEW(&checker->arena, double,
                                 checker->inputs + 2 * graph->nodes[qv_graph_last(graph)].size);
    if (!checker->values)
        return qv_fail_memory(checker->error);
    for (int64_t point = 0; point < (int64_t)count; point++) {
        size_t mark = qv_check_open(checker);
        fix_inputs(checker, point);
        bool safe = is_safe(checker, checker->values, checker->values + checker->inputs);
        qv_check_undo(checker, mark);
        if (!safe)
            return qv_reject(checker, "an input is not shown to be safe");
    }
    checker->refuted = true;
    return true;
}
