#include "check/softmax.h"

static bool is_fixed(const struct qv_head *head)
{
    return head->softmax != QV_SOFTMAX_FLOAT;
}

/* A fixed-point result is the least one plus this times the probability, rounded and clamped. */
static double steps_of(const struct qv_head *head)
{
    struct qv_range all = qv_head_results(head);
    return is_fixed(head) ? all.upper - all.lower + 1 : 1;
}

/* At least log(value) / rate. */
static double lead_for(struct qv_rationals *pool, const struct qv_head *head, mpq_srcptr value)
{
    return qv_rational_above(pool, qv_rational_of(pool, qv_rational_log_above(pool, value), '/',
                                                  qv_rational(pool, qv_head_rate(head))));
}

/* The widest span of results that share one output, among those that a loser can have. A loser's
 * probability is at most a half. Infinite if that span reaches the clamp at the top. */
static double widest_step(const struct qv_head *head)
{
    const struct qv_table *after = head->after;
    if (!after)
        return is_fixed(head);
    struct qv_range all = qv_head_results(head);
    double half = all.lower + steps_of(head) * (0.505 + qv_head_tolerance(head));
    size_t last = qv_table_find(after, qv_min(half, all.upper));
    double widest = 0;
    for (size_t k = qv_table_find(after, all.lower), next; k <= last; k = next) {
        next = k + 1;
        while (next < after->pieces && qv_table_level(after, next) == qv_table_level(after, k))
            next++;
        double end = qv_table_start(after, next);
        if (is_fixed(head) && end > all.upper)
            return INFINITY;
        double span = qv_min(end, all.upper) - qv_max(qv_table_start(after, k), all.lower);
        widest = qv_max(widest, is_fixed(head) ? span : nextafter(span, INFINITY));
    }
    return widest;
}

/* All results of an int8 softmax share one reciprocal, so they rise with its exponentials. */
static bool keeps_order(const struct qv_head *head)
{
    if (head->softmax != QV_SOFTMAX_INT8)
        return false;
    struct qv_exponentials exponentials;
    qv_head_tabulate(head, &exponentials);
    for (size_t k = 1; k < QV_COUNT(exponentials.below); k++)
        if (exponentials.below[k] > exponentials.below[k - 1])
            return false;
    return true;
}

/* With e = exp(-rate * lead) and m other logits, the top probability exceeds the rival's by at
 * least (1 - e) / (m + e), and by (1 - e) / (1 + m e) if it leads them all. That must pass
 * `needed`. */
double qv_softmax_gap(struct qv_rationals *pool, const struct qv_head *head, bool strict,
                      bool over_all)
{
    if (!strict && keeps_order(head))
        return 0;
    double step = strict ? widest_step(head) / steps_of(head) : 0;
    if (isinf(step))
        return INFINITY;
    size_t used = pool->used;
    mpq_ptr one = qv_rational(pool, 1);
    mpq_ptr needed = qv_rational_of(pool, qv_rational(pool, step), '+',
                                    qv_rational(pool, 2 * qv_head_tolerance(head)));
    mpq_ptr of_all = qv_rational_of(pool, needed, '*', qv_rational(pool, (double)head->width - 1));
    mpq_ptr top = qv_rational_of(pool, one, '+', over_all ? of_all : needed);
    mpq_ptr bottom = qv_rational_of(pool, one, '-', over_all ? needed : of_all);
    double gap =
        mpq_sgn(bottom) > 0
            ? nextafter(lead_for(pool, head, qv_rational_of(pool, top, '/', bottom)), INFINITY)
            : INFINITY;
    pool->used = used;
    return gap;
}

static bool holds_at(struct qv_rationals *pool, const struct qv_comparison *comparison, double y)
{
    mpq_ptr value = qv_rational(pool, comparison->constant);
    qv_rational_add_product(pool, value, comparison->summands[0].weight, y);
    pool->used--;
    return mpq_sgn(value) < !comparison->strict;
}

/* Covers the softmax's results at which the comparison holds of the output. */
static struct qv_range results_for(struct qv_rationals *pool, const struct qv_head *head,
                                   const struct qv_comparison *comparison)
{
    struct qv_range all = qv_head_results(head);
    struct qv_range results = QV_NOTHING;
    for (size_t k = 0; head->after && k < head->after->pieces; k++) {
        struct qv_range piece = qv_range_meet(qv_table_piece(head->after, k), all);
        if (!qv_range_empty(piece) && holds_at(pool, comparison, qv_table_level(head->after, k)))
            results = qv_range_cover(qv_range_cover(results, piece.lower), piece.upper);
    }
    if (head->after)
        return results;
    /* The output times `sign` is at most `edge`. */
    double weight = comparison->summands[0].weight;
    double sign = weight > 0 ? 1 : -1;
    double edge =
        qv_rational_above(pool, qv_rational_of(pool, qv_rational(pool, -comparison->constant), '/',
                                               qv_rational(pool, fabs(weight))));
    edge = is_fixed(head) ? floor(edge) : edge;
    if ((is_fixed(head) || edge == floor(edge)) && !holds_at(pool, comparison, sign * edge))
        edge = is_fixed(head) ? edge - 1 : nextafter(edge, -INFINITY);
    return qv_range_meet(all, weight > 0 ? (struct qv_range){-INFINITY, edge}
                                         : (struct qv_range){-edge, INFINITY});
}

/* At most (side -1) or at least (side 1) the probability whose logarithm is `result`. The guess
 * only counts once its own logarithm bears it out. */
static double exponential_of(struct qv_rationals *pool, double result, double side)
{
    size_t used = pool->used;
    double near = qv_max(result, -64);
    double guess = exp(near) * (1 + side * 0x1p-40);
    mpq_ptr power = qv_rational(pool, guess);
    if (side > 0)
        mpq_inv(power, power);
    bool holds = mpq_cmp(qv_rational_log_above(pool, power), qv_rational(pool, -side * near)) <= 0;
    pool->used = used;
    return holds && (side > 0 || near == result) ? guess : side > 0;
}

/* The probability that lies furthest to one side of a result. */
static mpq_ptr probability_of(struct qv_rationals *pool, const struct qv_head *head, double result,
                              double side)
{
    if (head->logarithm)
        result = exponential_of(pool, result, side);
    double steps = is_fixed(head) ? result - qv_head_results(head).lower + side / 2 : result;
    return qv_rational_of(pool, qv_rational(pool, steps / steps_of(head)), '+',
                          qv_rational(pool, side * qv_head_tolerance(head)));
}

/* p = 1 / (1 + sum over the m others of exp(-rate * lead)). So p >= l bounds each exponential by
 * (1 - l) / l, and p <= u makes one of them at least (1 - u) / (m u). */
bool qv_softmax_leads(struct qv_rationals *pool, const struct qv_head *head,
                      const struct qv_comparison *comparison, double *behind, double *ahead)
{
    size_t used = pool->used;
    struct qv_range results = results_for(pool, head, comparison);
    *behind = *ahead = INFINITY;
    if (!qv_range_empty(results)) {
        mpq_ptr one = qv_rational(pool, 1);
        mpq_ptr l = probability_of(pool, head, results.lower, -1);
        mpq_ptr u = probability_of(pool, head, results.upper, 1);
        mpq_ptr mu = qv_rational_of(pool, u, '*', qv_rational(pool, (double)head->width - 1));
        if (mpq_sgn(l) > 0)
            *behind = lead_for(pool, head,
                               qv_rational_of(pool, qv_rational_of(pool, one, '-', l), '/', l));
        if (results.upper < qv_head_results(head).upper && mpq_cmp(u, one) < 0 && head->width > 1)
            *ahead = lead_for(pool, head,
                              qv_rational_of(pool, mu, '/', qv_rational_of(pool, one, '-', u)));
    }
    pool->used = used;
    return !qv_range_empty(results);
}
