/* The multipliers that a certificate leaves to the checker. Any choice is sound, so an audit can
 * skip this file. The choices follow those of the search, whose bounds they have to match. */
#include "base/vector.h"
#include "check/checker.h"
#include "ir/hull.h"

static int64_t whole_near(double value)
{
    return (int64_t)qv_clamp(value, -0x1p61, 0x1p61);
}

/* The slopes that deeppoly draws, so that both come to the same ranges. */
static void draw_middle_slopes(const struct qv_checker *checker,
                               const struct qv_check_variable *neuron)
{
    const struct qv_check_variable *source = &checker->variables[neuron->source];
    struct qv_range range =
        qv_range_meet(qv_check_range(checker, neuron->source), source->now.fence);
    struct qv_corner corners[QV_MOST_CORNERS];
    size_t count = qv_range_empty(range) ? 0 : qv_hull_corners(neuron->table, range, corners);
    for (int side = 0; side < 2; side++)
        neuron->notes->middle[side] =
            qv_two_to(neuron->scale - source->scale) *
            qv_hull_slope(corners, count, side ? -1 : 1, range.lower / 2 + range.upper / 2);
    neuron->notes->middle_drawn = source->now.stamp;
}

int64_t qv_guess_by_line(struct qv_checker *checker, uint32_t v, int64_t g)
{
    const struct qv_check_variable *neuron = &checker->variables[v];
    const struct qv_neuron_notes *notes = neuron->notes;
    if (notes->slopes_given == checker->slopes_given)
        return whole_near((double)g * notes->slope[g < 0]);
    if (notes->middle_drawn != checker->variables[neuron->source].now.stamp)
        draw_middle_slopes(checker, neuron);
    return whole_near((double)g * notes->middle[g < 0]);
}

int64_t qv_guess_on_top(struct qv_checker *checker, uint32_t v, int64_t g)
{
    const struct qv_neuron_notes *notes = checker->variables[v].notes;
    if (notes->passes != checker->held.stamp)
        return 0;
    double held =
        notes->held == checker->held.stamp ? (double)(notes->g >> checker->held.dropped) : 0;
    double undone = qv_clamp((double)g, qv_min(-held, 0), qv_max(-held, 0));
    return whole_near(((double)g - undone) * notes->pass[g < 0] + undone * notes->pass[2]);
}

/* Below, the member with the highest middle. Above, the chords of relu(member - t). No q moves by
 * more than g. */
void qv_guess_for_peak(const struct qv_checker *checker, size_t count, int64_t g, int64_t *q)
{
    double top[3] = {-INFINITY, -INFINITY, -INFINITY};
    double t = -INFINITY;
    double highest = -INFINITY;
    size_t leader = 0;
    for (size_t k = 0; k < count; k++) {
        struct qv_range range = qv_check_range(checker, checker->members[k]);
        t = qv_max(t, range.lower);
        top[2] = qv_max(top[2], qv_min(top[1], range.upper));
        top[1] = qv_max(top[1], qv_min(top[0], range.upper));
        top[0] = qv_max(top[0], range.upper);
        leader = range.lower + range.upper > highest ? k : leader;
        highest = qv_max(highest, range.lower + range.upper);
    }
    t = qv_max(t, top[2]);
    if (g > 0)
        q[leader] += g;
    for (size_t k = 0; g < 0 && k < count; k++) {
        struct qv_range range = qv_check_range(checker, checker->members[k]);
        if (range.upper > t)
            q[k] += whole_near((double)g * ((range.upper - t) / (range.upper - range.lower)));
    }
}

bool qv_guess_worth_narrowing(struct qv_checker *checker, qv_id node, size_t index)
{
    struct qv_range range = qv_check_range(checker, qv_check_element(checker, node, index));
    for (qv_id id = node + 1; range.lower < range.upper && id < checker->graph->count; id++) {
        const struct qv_node *user = &checker->graph->nodes[id];
        if (user->kind == QV_AFFINE || qv_node_source(user, 0) != node)
            continue;
        if (user->kind != QV_MAP || qv_table_find(qv_node_table(user, index), range.lower) !=
                                        qv_table_find(qv_node_table(user, index), range.upper))
            return true;
    }
    return false;
}

QV_VECTORISED static void share_out(const int32_t *weights, const float *tilt, size_t count,
                                    double weight, float centre, int64_t *restrict shares)
{
    for (size_t k = 0; k < count; k++) {
        double share = (double)centre - (weights[k] > 0 ? 1.0 : -1.0) * tilt[k];
        shares[k] = (int64_t)(weight * weights[k] * qv_clamp(share, 0, 1));
    }
}

void qv_guess_shares(const struct qv_checker *checker, const struct qv_weight_run *run,
                     int64_t weight, float centre, int64_t *shares)
{
    share_out(run->weight, checker->tilt + run->first, run->length, (double)weight, centre, shares);
}
