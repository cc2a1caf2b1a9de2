/* Each family against enumeration: its cuts keep every feasible point, and none of its members is
 * more violated than the one that the separator finds. */
#include "base/random.h"
#include "cut/budget.h"
#include "cut/cut.h"

#include <criterion/criterion.h>

enum { SEEDS = 400, MOST = 6, PIECES = 4, WIDTH = 2 };
static const double CLOSE = 1e-9;

struct sample {
    struct qv_cut_point point;
    double x[MOST], lower[MOST], upper[MOST], z[PIECES];
    double weight[PIECES * MOST], bias[PIECES];
    double input[MOST], piece[PIECES];
    struct qv_cut cut;
    struct qv_cut_item scratch[(MOST + 3) * PIECES];
    struct qv_random random;
};

static void random_shares(struct qv_random *random, double *shares, size_t count)
{
    double total = 0;
    for (size_t k = 0; k < count; k++)
        total += shares[k] = qv_random_between(random, k == 0, 4);
    for (size_t k = 0; k < count; k++)
        shares[k] /= total;
}

/* Points are often on a face of the box, as those of a relaxation are. */
static void make_sample(struct sample *sample, uint64_t seed, size_t inputs, size_t pieces)
{
    struct qv_random *random = &sample->random;
    random->state = seed;
    sample->point =
        (struct qv_cut_point){inputs, sample->x, sample->lower, sample->upper, pieces, sample->z};
    sample->cut = (struct qv_cut){sample->input, sample->piece};
    for (size_t i = 0; i < inputs; i++) {
        sample->lower[i] = qv_random_between(random, -3, 2);
        sample->upper[i] = sample->lower[i] + qv_random_between(random, 0, WIDTH);
        sample->x[i] = sample->lower[i] + (sample->upper[i] - sample->lower[i]) *
                                              qv_clamp(1.6 * qv_random_unit(random) - 0.3, 0, 1);
    }
    for (size_t k = 0; k < pieces * inputs; k++)
        sample->weight[k] = qv_random_between(random, -4, 4);
    for (size_t k = 0; k < pieces; k++)
        sample->bias[k] = qv_random_between(random, -5, 5);
    random_shares(random, sample->z, pieces);
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Writes whole point number `code` of the box, or returns false if there is none. */
static bool grid_point(const struct sample *sample, size_t code, double *x)
{
    for (size_t i = 0; i < sample->point.inputs; i++) {
        size_t count = (size_t)(sample->upper[i] - sample->lower[i]) + 1;
        x[i] = sample->lower[i] + (double)(code % count);
        code /= count;
    }
    return code == 0;
}

static struct qv_range product(const struct sample *sample, double weight, size_t i)
{
    return qv_range_cover(qv_range_cover(QV_NOTHING, weight * sample->lower[i]),
                          weight * sample->upper[i]);
}

/* The slack of the member for a set of inputs, in the unshifted terms of the definition. */
static double step_member(const struct sample *sample, const struct qv_range *sums, int side,
                          unsigned set)
{
    struct qv_range parts[2] = {{0, 0}, {0, 0}};
    double inside = 0;
    for (size_t i = 0; i < sample->point.inputs; i++) {
        unsigned member = set >> i & 1;
        parts[member].lower += product(sample, sample->weight[i], i).lower;
        parts[member].upper += product(sample, sample->weight[i], i).upper;
        inside += member * sample->weight[i] * sample->x[i];
    }
    double edge = 0;
    for (size_t k = 0; k < sample->point.pieces; k++)
        edge += sample->z[k] * (side > 0 ? qv_min(parts[1].upper, sums[k].upper - parts[0].lower)
                                         : qv_max(parts[1].lower, sums[k].lower - parts[0].upper));
    return side * (edge - inside);
}

static void check_step(struct sample *sample, const struct qv_range *sums, int side, int *violated)
{
    size_t inputs = sample->point.inputs;
    double found =
        qv_cut_step(&sample->point, sample->weight, sums, side, sample->scratch, sample->cut);
    double least = INFINITY;
    for (unsigned set = 0; set < 1U << inputs; set++)
        least = qv_min(least, step_member(sample, sums, side, set));
    cr_assert_float_eq(found, least, CLOSE);
    *violated += found < -0.01;
    double x[MOST];
    for (size_t code = 0; grid_point(sample, code, x); code++)
        for (size_t k = 0; k < sample->point.pieces; k++) {
            double sum = dot(sample->weight, x, inputs);
            if (sum >= sums[k].lower && sum <= sums[k].upper)
                cr_assert_geq(dot(sample->input, x, inputs) + sample->piece[k], -CLOSE);
        }
}

Test(separators, step)
{
    int violated = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        struct qv_range sums[PIECES];
        make_sample(&sample, seed, 2 + seed % 4, 2 + seed % 3);
        double start = floor(dot(sample.weight, sample.x, sample.point.inputs)) - 5;
        for (size_t k = 0; k < sample.point.pieces; k++) {
            sums[k] = (struct qv_range){start, start + qv_random_between(&sample.random, 0, 5)};
            start = sums[k].upper + (double)(seed % 2);
        }
        check_step(&sample, sums, 1, &violated);
        check_step(&sample, sums, -1, &violated);
    }
    cr_assert_gt(violated, SEEDS / 4);
}

/* The cut must lie above every piece's line on the whole box. */
static void check_above_lines(const struct sample *sample, const double *x)
{
    size_t inputs = sample->point.inputs;
    for (size_t k = 0; k < sample->point.pieces; k++)
        cr_assert_geq(dot(sample->input, x, inputs) + sample->piece[k],
                      dot(sample->weight + k * inputs, x, inputs) + sample->bias[k] - CLOSE);
}

/* The least member over every map from inputs to pieces; for ReLU those are the subsets. */
static double least_max_member(const struct sample *sample)
{
    size_t inputs = sample->point.inputs;
    size_t pieces = sample->point.pieces;
    double least = INFINITY;
    for (size_t map = 0; map < (size_t)pow((double)pieces, (double)inputs); map++) {
        double value = dot(sample->bias, sample->z, pieces);
        for (size_t i = 0, rest = map; i < inputs; i++, rest /= pieces) {
            double chosen = sample->weight[rest % pieces * inputs + i];
            value += chosen * sample->x[i];
            for (size_t k = 0; k < pieces; k++)
                value += sample->z[k] *
                         product(sample, sample->weight[k * inputs + i] - chosen, i).upper;
        }
        least = qv_min(least, value);
    }
    return least;
}

static void check_lines(const struct sample *sample, double found)
{
    double x[MOST];
    cr_assert_float_eq(found, least_max_member(sample), CLOSE);
    for (size_t code = 0; grid_point(sample, code, x); code++)
        check_above_lines(sample, x);
}

Test(separators, relu)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        size_t inputs = 1 + seed % 5;
        make_sample(&sample, seed, inputs, 2);
        for (size_t i = 0; i < inputs; i++)
            sample.weight[i] = sample.bias[0] = 0;
        check_lines(&sample,
                    qv_cut_relu(&sample.point, sample.weight + inputs, sample.bias[1], sample.cut));
    }
}

Test(separators, max)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        make_sample(&sample, seed, 1 + seed % 4, 2 + seed % 3);
        check_lines(&sample, qv_cut_max(&sample.point, sample.weight, sample.bias, sample.scratch,
                                        sample.cut));
    }
}

/* With whole weights some optimal prices are whole, and within the widest difference of weights. */
static double least_group_part(const struct sample *sample, size_t first, size_t end)
{
    enum { REACH = 8, CHOICES = 2 * REACH + 1 };
    size_t pieces = sample->point.pieces;
    double least = INFINITY;
    for (size_t code = 0; code < (size_t)pow(CHOICES, (double)pieces - 1); code++) {
        double prices[PIECES] = {0};
        for (size_t k = 1, rest = code; k < pieces; k++, rest /= CHOICES)
            prices[k] = (double)(rest % CHOICES) - REACH;
        double value = dot(prices, sample->z, pieces);
        for (size_t j = first; j < end; j++) {
            double best = -INFINITY;
            for (size_t k = 0; k < pieces; k++)
                best = qv_max(best, sample->weight[k * MOST + j] - prices[k]);
            value += best * sample->x[j];
        }
        least = qv_min(least, value);
    }
    return least;
}

Test(separators, simplex)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        size_t split = 1 + seed % 4;
        size_t pieces = 2 + seed % 3;
        make_sample(&sample, seed, MOST, pieces);
        random_shares(&sample.random, sample.x, split);
        random_shares(&sample.random, sample.x + split, MOST - split);
        const size_t start[] = {0, split, MOST};
        double found = qv_cut_simplex(&sample.point, (struct qv_cut_groups){2, start},
                                      sample.weight, sample.bias, sample.scratch, sample.cut);
        cr_assert_float_eq(found,
                           dot(sample.bias, sample.z, pieces) +
                               least_group_part(&sample, 0, split) +
                               least_group_part(&sample, split, MOST),
                           CLOSE);
        for (size_t a = 0; a < split; a++)
            for (size_t b = split; b < MOST; b++) {
                double x[MOST] = {0};
                x[a] = x[b] = 1;
                check_above_lines(&sample, x);
            }
    }
}

/* A vertex of the knapsack takes a set whole and at most one more item in part. */
static double best_purchase(const double *gain, const double *cost, double budget, int side)
{
    double best = 0;
    for (unsigned set = 0; set < 1U << MOST; set++) {
        double profit = 0;
        double left = budget;
        for (size_t i = 0; i < MOST; i++) {
            profit += (set >> i & 1) * gain[i] * side;
            left -= (set >> i & 1) * cost[i];
        }
        for (size_t i = 0; left >= 0 && i < MOST; i++)
            best = qv_max(best,
                          profit + (set >> i & 1 ? 0 : side * gain[i] * qv_min(left / cost[i], 1)));
    }
    return best;
}

Test(separators, budget)
{
    double bounds = 0;
    double optima = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct qv_random random = {seed};
        double gain[MOST];
        double cost[MOST];
        for (size_t i = 0; i < MOST; i++) {
            gain[i] = qv_random_between(&random, -9, 9);
            cost[i] = qv_random_between(&random, 0, 9);
        }
        double budget = qv_random_between(&random, 0, 12);
        double price = ldexp(1, qv_random_between(&random, -3, 3));
        int side = seed % 2 ? 1 : -1;
        double bound = qv_cut_budget(MOST, gain, cost, budget, side, &price);
        cr_assert_geq(bound, best_purchase(gain, cost, budget, side) - CLOSE);
        bounds += bound;
        optima += best_purchase(gain, cost, budget, side);
    }
    cr_assert_lt(bounds, 1.05 * optima);
}
