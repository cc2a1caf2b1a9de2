/* Where two scores meet. Over rising staircases, a - b + constant <= 0 means that a is on some
 * step, and b on the first step that is high enough or on a later one. */
#include "check/checker.h"

static bool is_rising_score(const struct qv_checker *checker, struct qv_fact_term term, int sign)
{
    const struct qv_check_variable *score = &checker->variables[term.variable];
    return term.weight == sign && score->now.role == QV_ROLE_NEURON && score->integer &&
           score->table->direction == 1 && !score->table->slope;
}

static struct qv_walk every_piece(struct qv_checker *checker, uint32_t v)
{
    struct qv_walk walk = qv_walk_over(checker, v);
    walk.count = walk.count ? walk.last - walk.first + 1 : 0;
    return walk;
}

/* The levels are whole and below 2^51, so that this is exact. */
static bool reaches(const struct qv_walk *a, size_t i, const struct qv_walk *b, size_t j,
                    double constant)
{
    return qv_table_level(a->neuron->table, a->first + i) -
               qv_table_level(b->neuron->table, b->first + j) <=
           -constant;
}

static void meet(struct qv_checker *checker, const struct qv_fact *row, const int64_t weight[2],
                 int shift)
{
    struct qv_walk a = every_piece(checker, row->terms[0].variable);
    struct qv_walk b = every_piece(checker, row->terms[1].variable);
    qv_wide least = QV_FIXED_HUGE;
    qv_wide a_upper = -QV_FIXED_HUGE;
    qv_wide b_lower = QV_FIXED_HUGE;
    struct qv_segment own;
    struct qv_segment other;
    size_t i = 0;
    /* Of the steps of a that the lowest of b reaches, the last has the most room. */
    while (b.count && i + 1 < a.count && reaches(&a, i + 1, &b, 0, row->constant))
        i++;
    while (i > 0 && !qv_walk_segment(&a, i, &own))
        i--;
    for (size_t j = 0; i < a.count; i++) {
        while (j < b.count &&
               !(reaches(&a, i, &b, j, row->constant) && qv_walk_segment(&b, j, &other)))
            j++;
        if (j == b.count)
            break;
        if (!qv_walk_segment(&a, i, &own))
            continue;
        least = qv_wide_min(least, (qv_wide)weight[1] * other.x[0] - (qv_wide)weight[0] * own.x[1]);
        a_upper = own.x[1];
        b_lower = qv_wide_min(b_lower, other.x[0]);
    }
    qv_check_narrow(checker, a.neuron->source, -QV_FIXED_HUGE, a_upper);
    qv_check_narrow(checker, b.neuron->source, b_lower, QV_FIXED_HUGE);
    struct qv_fact *fact = &checker->meeting;
    fact->count = 2;
    fact->terms[0] = (struct qv_fact_term){a.neuron->source, qv_double_below(weight[0], -shift)};
    fact->terms[1] = (struct qv_fact_term){b.neuron->source, qv_double_below(-weight[1], -shift)};
    fact->constant = qv_double_below(least, -shift - a.source->scale);
}

bool qv_step_meet(struct qv_checker *checker)
{
    float first = qv_cursor_float(&checker->cursor, 4);
    float second = qv_cursor_float(&checker->cursor, 4);
    if (!qv_check_active(checker))
        return true;
    const struct qv_fact *row = checker->goal && checker->goal->count ? checker->goal->rows : NULL;
    if (first < 0 || second < 0 || !row || row->count != 2 ||
        !is_rising_score(checker, row->terms[0], 1) ||
        !is_rising_score(checker, row->terms[1], -1) ||
        checker->variables[row->terms[0].variable].node !=
            checker->variables[row->terms[1].variable].node)
        return qv_reject(checker, "the goal is not about two rising staircases that meet");
    /* Weights of 50 bits pass through a double unchanged. */
    int shift = -3 - qv_dyadic_of(qv_max(qv_max(first, second), FLT_MIN)).exponent;
    const int64_t weight[2] = {(int64_t)qv_times_floor(first, 1, shift),
                               (int64_t)qv_times_floor(second, 1, shift)};
    meet(checker, row, weight, shift);
    return true;
}
