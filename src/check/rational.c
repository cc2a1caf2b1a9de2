#include "check/rational.h"

#include <assert.h>

void qv_rationals_release(struct qv_rationals *pool)
{
    while (pool->made)
        mpq_clear(pool->item[--pool->made]);
}

mpq_ptr qv_rational(struct qv_rationals *pool, double value)
{
    assert(pool->used < QV_MOST_RATIONALS && isfinite(value));
    if (pool->used == pool->made)
        mpq_init(pool->item[pool->made++]);
    mpq_set_d(pool->item[pool->used], value);
    return pool->item[pool->used++];
}

mpq_ptr qv_rational_of(struct qv_rationals *pool, mpq_srcptr a, char operation, mpq_srcptr b)
{
    mpq_ptr result = qv_rational(pool, 0);
    (operation == '+'   ? mpq_add
     : operation == '-' ? mpq_sub
     : operation == '*' ? mpq_mul
                        : mpq_div)(result, a, b);
    return result;
}

double qv_rational_above(struct qv_rationals *pool, mpq_srcptr value)
{
    size_t used = pool->used;
    double near = mpq_cmp(value, qv_rational(pool, 0x1p900)) >= 0    ? 0x1p900
                  : mpq_cmp(value, qv_rational(pool, -0x1p900)) <= 0 ? -0x1p900
                                                                     : mpq_get_d(value);
    bool below = mpq_cmp(qv_rational(pool, near), value) < 0;
    pool->used = used;
    return below ? nextafter(near, INFINITY) : near;
}

/* log x = 2^n log x^(2^-n) <= 2^n (x^(2^-n) - 1), with each root rounded up in fixed point. */
mpq_ptr qv_rational_log_above(struct qv_rationals *pool, mpq_srcptr value)
{
    enum { BITS = 256, ROOTS = 80 };
    mpq_ptr result = qv_rational(pool, 0);
    mpz_ptr root = mpq_numref(result);
    mpz_mul_2exp(root, mpq_numref(value), BITS);
    mpz_cdiv_q(root, root, mpq_denref(value));
    for (int k = 0; k < ROOTS; k++) {
        mpz_mul_2exp(root, root, BITS);
        mpz_sqrt(root, root);
        mpz_add_ui(root, root, 1);
    }
    mpq_div_2exp(result, result, BITS - ROOTS);
    return qv_rational_of(pool, result, '-', qv_rational(pool, ldexp(1, ROOTS)));
}

void qv_rational_add_product(struct qv_rationals *pool, mpq_ptr sum, double weight, double value)
{
    size_t used = pool->used;
    mpq_add(sum, sum,
            qv_rational_of(pool, qv_rational(pool, weight), '*', qv_rational(pool, value)));
    pool->used = used;
}

static bool always_holds(struct qv_rationals *pool, const struct qv_comparison *comparison,
                         struct qv_box input, struct qv_box scores)
{
    mpq_ptr most = qv_rational(pool, comparison->constant);
    for (size_t k = 0; k < comparison->count; k++) {
        const struct qv_summand *summand = &comparison->summands[k];
        struct qv_box box = summand->input ? input : scores;
        qv_rational_add_product(pool, most, summand->weight,
                                (summand->weight > 0 ? box.upper : box.lower)[summand->index]);
    }
    pool->used--;
    return mpq_sgn(most) < !comparison->strict;
}

bool qv_always_broken(struct qv_rationals *pool, const struct qv_property *property,
                      struct qv_box input, struct qv_box scores, size_t size)
{
    for (size_t j = 0; !property->violation_count && j < size; j++) {
        double own = scores.upper[property->label];
        bool tie_breaks = !property->ties_first || j < property->label;
        if (j != property->label &&
            (own < scores.lower[j] || (tie_breaks && own == scores.lower[j])))
            return true;
    }
    for (size_t v = 0; v < property->violation_count; v++) {
        const struct qv_violation *violation = &property->violations[v];
        size_t held = 0;
        while (held < violation->count &&
               always_holds(pool, &violation->comparisons[held], input, scores))
            held++;
        if (held == violation->count)
            return true;
    }
    return false;
}
