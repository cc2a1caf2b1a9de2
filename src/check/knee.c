/* Cuts that tie a neuron to the variables that its sum reads.
 *
 * For a sum s = w * x + b, any knee t and any weights a,
 *
 *     relu(s - t) <= a * x + max(max of -a * x, max of (w - a) * x + b - t),
 *
 * with both maxima over the box of x. Where each a_i is a share of w_i, these include the facets of
 * the ideal formulation of ReLU (Anderson et al., IPCO 2019). A bound adds a multiple of the left
 * side to the neuron's own term, and takes the right side off again. */
#include "base/vector.h"
#include "check/checker.h"

struct knee {
    uint32_t neuron;
    float weight, centre;
    double at;
};

static struct knee read_knee(struct qv_cursor *cursor, uint32_t *last, size_t limit)
{
    struct knee knee = {.neuron = qv_cursor_next(cursor, last, limit)};
    knee.weight = qv_cursor_float(cursor, 4);
    knee.centre = qv_cursor_float(cursor, 4);
    knee.at = qv_cursor_double(cursor);
    return knee;
}

static void read_tilts(struct qv_checker *checker, struct qv_cursor *cursor, bool set)
{
    uint32_t last = 0;
    for (size_t count = qv_cursor_count(cursor); count > 0; count--) {
        uint32_t v = qv_cursor_next(cursor, &last, checker->count);
        float tilt = qv_cursor_float(cursor, 4);
        checker->tilt[v] = set ? tilt : 0;
    }
    size_t count = qv_cursor_whole(cursor, checker->inputs + 1);
    const int8_t *bytes = (const int8_t *)qv_cursor_bytes(cursor, count);
    for (size_t v = 0; bytes && v < count; v++)
        checker->tilt[v] = set ? (float)bytes[v] / 128 : 0;
}

void qv_knees_skip(struct qv_checker *checker)
{
    uint32_t last = 0;
    read_tilts(checker, &checker->cursor, false);
    for (size_t count = qv_cursor_count(&checker->cursor); count > 0; count--)
        read_knee(&checker->cursor, &last, checker->count);
}

/* Holds each a within its w, takes it off its coefficient, and leaves a - w in `rest`. */
QV_VECTORISED static void take_off_shares(const struct qv_weight_run *run, int64_t weight,
                                          int64_t *restrict a, int64_t *restrict coefficient,
                                          int64_t *restrict rest)
{
    for (size_t k = 0, length = run->length; k < length; k++) {
        int64_t w = weight * run->weight[k];
        int64_t most = w < 0 ? -w : w;
        int64_t share = a[k] > most ? most : a[k];
        a[k] = share = share < -most ? -most : share;
        coefficient[k] -= share;
        rest[k] = share - w;
    }
}

static void take_off_right_side(struct qv_checker *checker, const struct qv_check_variable *sum,
                                int64_t weight, float centre, int64_t at)
{
    struct qv_ledger *ledger = &checker->ledger;
    qv_wide off = 0;
    qv_wide on = weight * ((qv_wide)at * ((int64_t)1 << sum->shift) - sum->bias - sum->now.band);
    for (const struct qv_weight_run *run = sum->runs; run < sum->runs + sum->run_count; run++) {
        int64_t *a = checker->shares;
        qv_guess_shares(checker, run, weight, centre, a);
        take_off_shares(run, weight, a, ledger->coefficient + run->first, checker->spare);
        qv_ledger_mark(ledger, run->first, run->length);
        off += qv_ledger_least(checker, run->first, run->length, a);
        on += qv_ledger_least(checker, run->first, run->length, checker->spare);
    }
    qv_ledger_add(ledger, qv_wide_min(off, on));
}

/* The products of a longer row might not fit in 128 bits. */
static bool is_short_sum(const struct qv_checker *checker, const struct qv_check_variable *sum)
{
    const struct qv_node *node = &checker->graph->nodes[sum->node];
    return node->kind == QV_AFFINE && node->affine.longest_row <= 1 << 20;
}

static bool apply_knee(struct qv_checker *checker, struct knee knee)
{
    struct qv_ledger *ledger = &checker->ledger;
    const struct qv_check_variable *neuron = &checker->variables[knee.neuron];
    if (neuron->now.role != QV_ROLE_NEURON || neuron->notes->knee_weight || knee.weight < 0 ||
        !is_short_sum(checker, &checker->variables[neuron->source]))
        return qv_reject(checker, "variable %u cannot take this knee", knee.neuron);
    const struct qv_check_variable *sum = &checker->variables[neuron->source];
    qv_wide weight = qv_times_floor(knee.weight, 1, ledger->unit - sum->scale - sum->shift);
    if (weight == 0 || !qv_ledger_charge(ledger, qv_shift_floor(weight, sum->shift)) ||
        !qv_ledger_charge(ledger, 2 * weight * sum->widest))
        return true;
    neuron->notes->knee_weight = (int64_t)weight << sum->shift;
    neuron->notes->knee = (int64_t)qv_wide_max(
        qv_wide_min(qv_times_floor(knee.at, 1, sum->scale), QV_FIXED_LIMIT), -QV_FIXED_LIMIT);
    qv_ledger_mark(ledger, knee.neuron, 1);
    take_off_right_side(checker, sum, (int64_t)weight, knee.centre, neuron->notes->knee);
    return true;
}

bool qv_knees_apply(struct qv_checker *checker, struct qv_cursor knees)
{
    struct qv_cursor tilts = knees;
    bool valid = true;
    uint32_t last = 0;
    read_tilts(checker, &knees, true);
    for (size_t count = qv_cursor_count(&knees); valid && count > 0; count--)
        valid = apply_knee(checker, read_knee(&knees, &last, checker->count));
    read_tilts(checker, &tilts, false);
    return valid;
}

/* The least of g * Y - q * X + knee_weight * relu(X - knee), on each side of the knee. */
qv_wide qv_knee_least(struct qv_checker *checker, uint32_t v, int64_t g, int64_t q)
{
    struct qv_neuron_notes *notes = checker->variables[v].notes;
    struct qv_walk whole = qv_walk_over(checker, v);
    qv_wide grain = whole.source->integer ? (qv_wide)1 << whole.source->scale : 1;
    qv_wide least = QV_FIXED_HUGE >> 12;
    for (int right = 0; right < 2; right++) {
        struct qv_walk walk = whole;
        if (right)
            walk.lower = (int64_t)qv_wide_min(qv_wide_max(walk.lower, -(-notes->knee & -grain)),
                                              walk.upper + 1);
        else
            walk.upper =
                (int64_t)qv_wide_max(qv_wide_min(walk.upper, notes->knee & -grain), walk.lower - 1);
        struct qv_segment segment;
        for (size_t position = 0; position < walk.count; position++)
            for (int end = !qv_walk_segment(&walk, position, &segment) * 2; end < 2; end++)
                least = qv_wide_min(least, (qv_wide)g * segment.y[g < 0][end] -
                                               (qv_wide)q * segment.x[end] +
                                               (qv_wide)(right * notes->knee_weight) *
                                                   (segment.x[end] - notes->knee));
    }
    notes->knee_weight = 0;
    return least;
}
