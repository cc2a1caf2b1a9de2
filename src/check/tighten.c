/* Narrowing a range from a bound that fell short.
 *
 * The terms of the held bound add up to at most 0. So one neuron's term is at most the negated sum
 * of the least values of the others, which rules out a part of its source's range. Passing a little
 * more to that source first tilts the term, so that the part lies at the end that we want. */
#include "check/checker.h"

enum { TILT_BITS = 55, MORE_DROPPED = 4, MOST_DROPPED = 40 };

/* Keeps of the source's range what has g * Y - q * X + rest <= 0, working in from one end. */
static void trim(struct qv_checker *checker, uint32_t v, int end, int64_t g, int64_t q,
                 qv_wide rest)
{
    struct qv_walk walk = qv_walk_over(checker, v);
    struct qv_segment segment;
    for (size_t done = 0; done < walk.count; done++) {
        size_t position = end ? walk.count - 1 - done : done;
        if (!qv_walk_segment(&walk, position, &segment))
            continue;
        const int64_t *y = segment.y[g < 0];
        qv_wide outer = (qv_wide)g * y[end] - (qv_wide)q * segment.x[end] + rest;
        qv_wide inner = (qv_wide)g * y[!end] - (qv_wide)q * segment.x[!end] + rest;
        if (outer > 0 && inner > 0)
            continue;
        qv_wide length = segment.x[1] - segment.x[0];
        qv_wide rate = outer > 0 && length ? (outer - inner) / length : 0;
        int64_t kept = (int64_t)(rate ? qv_wide_min(-inner / rate + 1, length) : length);
        qv_walk_cut(&walk, position, end, end ? segment.x[0] + kept : segment.x[1] - kept);
        return;
    }
    checker->refuted = true;
}

static bool tighten(struct qv_checker *checker, int end)
{
    uint32_t v = (uint32_t)qv_cursor_whole(&checker->cursor, checker->count);
    float price = qv_cursor_float(&checker->cursor, 2);
    struct qv_held_bound *held = &checker->held;
    struct qv_ledger *ledger = &checker->ledger;
    if (!qv_check_active(checker) || !qv_check_reach(checker, v) || !held->stamp)
        return true;
    const struct qv_check_variable *neuron = &checker->variables[v];
    if (neuron->now.role != QV_ROLE_NEURON || !(price > 0))
        return qv_reject(checker, "variable %u is no neuron, or its price is not positive", v);
    const struct qv_neuron_notes none = {0};
    const struct qv_neuron_notes *own = neuron->notes->held == held->stamp ? neuron->notes : &none;
    qv_wide tilt = qv_times_floor((end ? -1.0 : 1.0) / price, 1,
                                  held->unit - checker->variables[neuron->source].scale);
    int dropped = (int)qv_wide_max(qv_wide_bits(tilt) - TILT_BITS, 0);
    for (; dropped <= MOST_DROPPED; dropped += MORE_DROPPED) {
        held->dropped = dropped;
        qv_ledger_start(checker, held->unit - dropped);
        ledger->total =
            ((held->total - own->least) >> dropped) - (dropped ? 2 * QV_FIXED_LIMIT : 0);
        qv_ledger_put(ledger, neuron->source, tilt >> dropped);
        if (qv_ledger_finish(checker, QV_LEDGER_ON_TOP, 0)) {
            trim(checker, v, end, own->g >> dropped,
                 (own->q >> dropped) + (int64_t)(tilt >> dropped), ledger->total);
            break;
        }
    }
    return true;
}

bool qv_step_lower(struct qv_checker *checker)
{
    return tighten(checker, 1);
}

bool qv_step_raise(struct qv_checker *checker)
{
    return tighten(checker, 0);
}

/* An input can leave its best end by no more than the gap divided by its coefficient. */
bool qv_step_clip(struct qv_checker *checker)
{
    const struct qv_held_bound *held = &checker->held;
    for (uint32_t v = 0; held->stamp && v < checker->inputs && qv_check_active(checker); v++) {
        qv_wide rate = qv_wide_abs(held->input[v]);
        if (rate * (checker->upper[v] - checker->lower[v]) <= -held->total)
            continue;
        qv_wide reach = -held->total / rate + 1;
        if (held->input[v] > 0)
            qv_check_narrow(checker, v, -QV_FIXED_HUGE, checker->lower[v] + reach);
        else
            qv_check_narrow(checker, v, checker->upper[v] - reach, QV_FIXED_HUGE);
    }
    return true;
}
