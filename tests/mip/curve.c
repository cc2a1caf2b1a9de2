#include "mip/curve.h"

#include "base/random.h"

#include <criterion/criterion.h>

static bool inside(struct qv_range range, double value)
{
    return value >= range.lower && value <= range.upper;
}

static bool admits(const struct qv_mip_curve *curve, double x, double y)
{
    for (size_t k = 0; k < curve->piece_count; k++) {
        const struct qv_mip_piece *piece = &curve->pieces[k];
        if (inside(qv_mip_curve_span(curve, k, 1, 0), x) &&
            inside(qv_mip_curve_span(curve, k, 0, 1), y) &&
            inside(qv_mip_curve_span(curve, k, piece->rise, -piece->run),
                   piece->rise * x - piece->run * y))
            return true;
    }
    return false;
}

/* On both sides of every threshold, the pieces admit the table's value and neither neighbour. */
static size_t check_curve(const struct qv_table *table, struct qv_range range)
{
    struct qv_arena arena = {0};
    struct qv_mip_curve curve;
    cr_assert(qv_mip_curve_make(&curve, table, range, (struct qv_mip_curve_options){2, 0}, &arena));
    for (size_t k = 2; k < 2 * table->pieces; k++) {
        double x =
            qv_clamp(qv_table_start(table, k / 2) - (double)(k % 2), range.lower, range.upper);
        double y = (qv_table_apply(table, x, false) - curve.base) / curve.unit;
        for (int off = -1; off <= 1; off++)
            if (admits(&curve, x - range.lower, y + off) != (off == 0))
                cr_assert_fail("%g steps from the value at %g", (double)off, x);
    }
    qv_arena_release(&arena);
    return curve.piece_count;
}

Test(curve, a_rounding_rule_is_its_clamps_and_at_most_two_ramps)
{
    for (uint64_t seed = 0; seed < 150; seed++) {
        struct qv_random random = {seed};
        struct qv_arena arena = {0};
        struct qv_error error = {0};
        struct qv_table table = {.rule = {.rounding = seed % 2 ? QV_ROUND_DOUBLE : QV_ROUND_SINGLE,
                                          .zero = qv_random_between(&random, -128, 20),
                                          .low = -128,
                                          .high = 127}};
        double factor = exp2(-16 * qv_random_unit(&random));
        qv_rule_set_factor(&table.rule, factor);
        if (seed % 3 == 0)
            table.rule.multiplier = (1 << 30) + qv_random_between(&random, 0, 3);
        cr_assert(qv_table_prepare(&table, true, &arena, &error));
        struct qv_range range = {-ceil(200 * qv_random_unit(&random) / factor),
                                 ceil(300 * qv_random_unit(&random) / factor)};
        cr_assert_leq(check_curve(&table, range), 5, "seed %d", (int)seed);
        qv_arena_release(&arena);
    }
}

static double wave(const void *context, double x)
{
    return 3 * rint(40 * sin(x / *(const double *)context));
}

Test(curve, a_table_that_rises_and_falls_is_split_into_ramps)
{
    static const double periods[] = {20, 60, 500};
    for (size_t k = 0; k < QV_COUNT(periods); k++) {
        struct qv_arena arena = {0};
        struct qv_error error = {0};
        struct qv_table table;
        struct qv_range range = {-3 * periods[k], 3 * periods[k]};
        cr_assert(qv_table_from_values(&table, wave, &periods[k], range, &arena, &error));
        cr_assert(qv_table_prepare(&table, true, &arena, &error));
        cr_assert_lt(check_curve(&table, range), table.pieces / 2);
        qv_arena_release(&arena);
    }
}
