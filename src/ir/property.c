#include "ir/property.h"

size_t qv_argmax(const double *scores, size_t size)
{
    size_t best = 0;
    for (size_t j = 1; j < size; j++)
        if (scores[j] > scores[best])
            best = j;
    return best;
}

/* Keeps a sum without error as a list of doubles that do not overlap (Shewchuk, Adaptive Precision
 * Floating-Point Arithmetic, 1997), so that a comparison is decided exactly even at a tie. */
enum { MOST_PARTS = 64 };
struct exact_sum {
    size_t count;
    double part[MOST_PARTS];
};

static void add_exactly(struct exact_sum *sum, double value)
{
    size_t kept = 0;
    for (size_t k = 0; k < sum->count; k++) {
        double total = value + sum->part[k];
        double taken = total - value;
        double error = (value - (total - taken)) + (sum->part[k] - taken);
        if (error != 0 && kept < MOST_PARTS - 1)
            sum->part[kept++] = error;
        value = total;
    }
    if (value != 0)
        sum->part[kept++] = value;
    sum->count = kept;
}

/* The least or the greatest value of a comparison over the boxes. Its sign is exact. */
static double extreme(const struct qv_comparison *comparison, struct qv_box input,
                      struct qv_box scores, bool greatest)
{
    struct exact_sum sum;
    sum.count = 0;
    add_exactly(&sum, comparison->constant);
    for (size_t k = 0; k < comparison->count; k++) {
        const struct qv_summand *summand = &comparison->summands[k];
        struct qv_box box = summand->input ? input : scores;
        double value = ((summand->weight > 0) == greatest ? box.upper : box.lower)[summand->index];
        double product = summand->weight * value;
        add_exactly(&sum, product);
        add_exactly(&sum, fma(summand->weight, value, -product));
    }
    return sum.count ? sum.part[sum.count - 1] : 0;
}

static bool holds(double value, bool strict)
{
    return strict ? value < 0 : value <= 0;
}

static bool tie_is_safe(const struct qv_property *property, size_t rival)
{
    return property->ties_first && rival > property->label;
}

struct qv_judgement qv_property_judge(const struct qv_property *property, const double *input,
                                      const double *scores, size_t size)
{
    struct qv_judgement judgement = {false, INFINITY};
    for (size_t j = 0; !property->violation_count && j < size; j++) {
        if (j == property->label)
            continue;
        double lead = scores[property->label] - scores[j];
        judgement.broken |= holds(lead, tie_is_safe(property, j));
        judgement.margin = qv_min(judgement.margin, lead);
    }
    for (size_t v = 0; v < property->violation_count; v++) {
        const struct qv_violation *violation = &property->violations[v];
        double largest = -INFINITY;
        bool all = true;
        for (size_t c = 0; c < violation->count; c++) {
            double value = extreme(&violation->comparisons[c], (struct qv_box){input, input},
                                   (struct qv_box){scores, scores}, true);
            all &= holds(value, violation->comparisons[c].strict);
            largest = qv_max(largest, value);
        }
        judgement.broken |= all;
        judgement.margin = qv_min(judgement.margin, largest);
    }
    return judgement;
}

enum qv_truth qv_property_broken(const struct qv_property *property, struct qv_box input,
                                 struct qv_box scores, size_t size)
{
    bool maybe = false;
    bool always = false;
    for (size_t j = 0; !property->violation_count && j < size; j++) {
        if (j == property->label)
            continue;
        bool strict = tie_is_safe(property, j);
        maybe |= holds(scores.lower[property->label] - scores.upper[j], strict);
        always |= holds(scores.upper[property->label] - scores.lower[j], strict);
    }
    for (size_t v = 0; v < property->violation_count; v++) {
        bool can = true;
        bool must = true;
        for (size_t c = 0; c < property->violations[v].count; c++) {
            const struct qv_comparison *comparison = &property->violations[v].comparisons[c];
            double least = extreme(comparison, input, scores, false);
            can &= isnan(least) || holds(least, comparison->strict);
            must &= holds(extreme(comparison, input, scores, true), comparison->strict);
        }
        maybe |= can;
        always |= must;
    }
    return always ? QV_ALWAYS : maybe ? QV_MAYBE : QV_NEVER;
}

bool qv_property_reads_input(const struct qv_property *property)
{
    for (size_t v = 0; v < property->violation_count; v++)
        for (size_t c = 0; c < property->violations[v].count; c++) {
            const struct qv_comparison *comparison = &property->violations[v].comparisons[c];
            for (size_t k = 0; k < comparison->count; k++)
                if (comparison->summands[k].input)
                    return true;
        }
    return false;
}

bool qv_comparison_of_inputs_only(const struct qv_comparison *comparison)
{
    for (size_t k = 0; k < comparison->count; k++)
        if (!comparison->summands[k].input)
            return false;
    return true;
}

bool qv_box_holds(struct qv_box box, const double *point, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (point[i] < box.lower[i] || point[i] > box.upper[i])
            return false;
    return true;
}
