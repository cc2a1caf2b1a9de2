/* A branch moves a neuron's output by some distance in each child, and the multipliers say what a
 * unit of that output is worth. The estimate is the worth times half the distances' harmonic mean,
 * which favours branches that gain on both sides. */
#include "mip/urgency.h"

enum { TINY_INPUT_BITS = 14, FEW_INPUT_BITS = 48 };

/* What each column adds to the cost through the sums that read it. */
static void find_worth(const struct qv_program *program, const double *prices, double *worth)
{
    const struct qv_rows *rows = &program->rows;
    for (int c = 0; c < program->count; c++)
        worth[c] = program->columns[c].cost;
    for (int c = 0; c < program->count; c++) {
        int row = program->columns[c].definition;
        if (row == QV_NONE || prices[row] == 0)
            continue;
        for (int at = rows->rows[row].first; rows->column[at] != c; at++)
            worth[rows->column[at]] -= prices[row] * rows->weight[at];
    }
}

static double balance(double left, double right)
{
    return left > 0 && right > 0 ? left * right / (left + right) : 0;
}

static double outside(struct qv_range range, double value)
{
    return qv_max(range.lower - value, value - range.upper);
}

/* How far a point lies from some corners, in units of y. */
static double distance(const struct qv_corner *corners, size_t count, double slope,
                       struct qv_corner point)
{
    return qv_max(outside(qv_corners_span(corners, count, 0, 1), point.y),
                  outside(qv_corners_span(corners, count, -slope, 1), point.y - slope * point.x));
}

static void rate_neuron(const struct qv_neuron *neuron, const double *values, double worth,
                        double *urgency)
{
    const struct qv_mip_curve *curve = &neuron->curve;
    struct qv_corner point = {.x = values[neuron->source], .y = values[neuron->output]};
    double fraction = point.y - floor(point.y);
    urgency[neuron->output] = worth * balance(fraction, 1 - fraction);
    for (size_t k = 1; k < curve->piece_count; k++) {
        int binary = neuron->choice.first + (int)k - 1;
        if (values[binary] <= 0 || values[binary] >= 1)
            continue;
        size_t split = curve->pieces[k].first;
        double left = distance(curve->corners, split, qv_mip_curve_slope(curve, k - 1), point);
        double right = distance(curve->corners + split, curve->corner_count - split,
                                qv_mip_curve_slope(curve, k), point);
        urgency[binary] = worth * balance(left, right);
    }
}

static void rate_maximum(const struct qv_maximum *maximum, const double *values, double worth,
                         double *urgency)
{
    double largest = -INFINITY;
    for (size_t k = 0; k < maximum->choice.count; k++)
        largest = qv_max(largest, qv_value_at(maximum->members[k], values));
    double excess = qv_value_at(maximum->output, values) - largest;
    for (int binary = 0; binary + 1 < (int)maximum->choice.count; binary++) {
        double share = values[maximum->choice.first + binary];
        urgency[maximum->choice.first + binary] = worth * excess * balance(share, 1 - share);
    }
}

/* A few inputs are quicker to split than the many neurons that they determine. */
static bool inputs_are_fewer(const struct qv_program *program,
                             const struct qv_relaxation *relaxation)
{
    double inputs = 0;
    double neurons = 0;
    for (int c = 0; c < program->count && inputs <= FEW_INPUT_BITS; c++)
        if (program->columns[c].domain >= QV_INTEGER)
            *(program->columns[c].domain == QV_INTEGER ? &neurons : &inputs) +=
                log2(relaxation->upper[c] - relaxation->lower[c] + 1);
    return inputs <= qv_clamp(neurons, TINY_INPUT_BITS, FEW_INPUT_BITS);
}

/* An input matters by how far it can move the sums that read it, each as a part of its range. */
static void rate_inputs(const struct qv_program *program, const struct qv_relaxation *relaxation,
                        double *urgency)
{
    const struct qv_rows *rows = &program->rows;
    for (int c = 0; c < program->count; c++) {
        const struct qv_column *sum = &program->columns[c];
        if (sum->definition == QV_NONE)
            continue;
        for (int at = rows->rows[sum->definition].first; rows->column[at] != c; at++) {
            int input = rows->column[at];
            if (program->columns[input].domain == QV_INTEGER_INPUT)
                urgency[input] += fabs(rows->weight[at]) *
                                  (relaxation->upper[input] - relaxation->lower[input]) /
                                  (1 + sum->range.upper);
        }
    }
}

void qv_urgency_estimate(const struct qv_encoding *encoding, const struct qv_relaxation *relaxation,
                         struct qv_advice *advice, double *scratch)
{
    double *urgency = advice->urgency;
    const double *worth = scratch;
    find_worth(&encoding->program, relaxation->prices, scratch);
    for (int c = 0; c < encoding->program.count; c++)
        urgency[c] = 0;
    advice->split_inputs = inputs_are_fewer(&encoding->program, relaxation);
    if (advice->split_inputs)
        rate_inputs(&encoding->program, relaxation, urgency);
    for (size_t n = 0; n < encoding->neuron_count; n++) {
        const struct qv_neuron *neuron = &encoding->neurons[n];
        rate_neuron(neuron, relaxation->value, fabs(worth[neuron->output]), urgency);
    }
    for (size_t m = 0; m < encoding->maximum_count; m++) {
        const struct qv_maximum *maximum = &encoding->maxima[m];
        rate_maximum(maximum, relaxation->value, fabs(worth[maximum->output.column]), urgency);
    }
}
