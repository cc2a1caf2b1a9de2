/* The steps that bound a linear form. Facts are at most 0, so a form that adds multiples of them to
 * a target is at most the target, and one without a target cannot be positive. */
#include "check/loop.h"

/* The largest coefficient starts at 2^SEED_BITS, less the headroom. In a small box of a deep
 * network coefficients shrink on their way back, as the grids were chosen for the whole region, so
 * a bound by lines takes all the bits that there are. Other bounds leave room for steps on top of
 * them. */
enum { SEED_BITS = 56, ROOM_ON_TOP = 6, MOST_HEADROOM = 44, HEADROOM_STEP = 4, MOST_UNIT = 400 };
enum { MOST_KEPT_HEADROOM = 16 };

void qv_check_read_factors(struct qv_checker *checker, struct qv_check_factors *factors,
                           size_t limit)
{
    uint32_t last = 0;
    factors->count = qv_cursor_whole(
        &checker->cursor, limit + 1 + (factors == &checker->multipliers ? QV_MOST_FACTS : 0));
    for (size_t k = 0; k < factors->count; k++) {
        factors->at[k].of = qv_cursor_next(&checker->cursor, &last, limit);
        factors->at[k].value = qv_cursor_float(&checker->cursor, 4);
    }
}

static const struct qv_fact *fact_at(const struct qv_checker *checker, uint32_t number)
{
    if (number == QV_FACT_MEETING)
        return checker->meeting.count ? &checker->meeting : NULL;
    return checker->goal && number <= checker->goal->count ? &checker->goal->rows[number - 1]
                                                           : NULL;
}

/* Each coefficient is rounded down, so the part that it leaves out multiplies X by less than 1. */
static void put_fact(struct qv_checker *checker, const struct qv_fact *fact, float multiplier)
{
    struct qv_ledger *ledger = &checker->ledger;
    struct qv_dyadic factor = qv_dyadic_of(multiplier);
    int shift = ledger->unit + factor.exponent;
    qv_ledger_add(ledger, qv_times_floor(fact->constant, factor.whole, shift));
    for (const struct qv_fact_term *term = fact->terms; term < fact->terms + fact->count; term++) {
        int own = shift - checker->variables[term->variable].scale;
        qv_wide coefficient = qv_times_floor(term->weight, factor.whole, own);
        qv_ledger_put(ledger, term->variable, coefficient);
        if (coefficient != qv_times_ceiling(term->weight, factor.whole, own))
            qv_ledger_add(ledger, qv_wide_min(checker->lower[term->variable], 0));
    }
}

/* A multiplier belongs to a neuron, or to a member of the maximum that a spare helper serves. */
static bool owner_of(struct qv_checker *checker, uint32_t v, uint32_t *owner, int *scale)
{
    const struct qv_check_variable *variable = &checker->variables[v];
    const struct qv_node *node = &checker->graph->nodes[variable->node];
    bool member = variable->now.role == QV_ROLE_UNUSED && node->kind == QV_MAX;
    *owner = member ? qv_check_element(checker, variable->node,
                                       (v - checker->nodes[variable->node].first) /
                                           qv_proof_helpers_of(node))
                    : v;
    *scale = checker->variables[member ? v : variable->source].scale;
    return checker->variables[*owner].now.role == (member ? QV_ROLE_PEAK : QV_ROLE_NEURON) ||
           qv_reject(checker, "variable %u takes no multiplier", v);
}

static void put_multiplier(struct qv_checker *checker, struct qv_check_factor factor)
{
    struct qv_ledger *ledger = &checker->ledger;
    uint32_t owner;
    int scale;
    if (!owner_of(checker, factor.of, &owner, &scale))
        return;
    qv_wide q = qv_times_floor(factor.value, 1, ledger->unit - scale);
    if (!qv_ledger_move(ledger, &ledger->passed[factor.of], q))
        return;
    if (checker->nodes[checker->variables[owner].node].loop)
        qv_check_put_equation(checker, owner, q);
    qv_ledger_mark(ledger, owner, 1);
}

/* A guess at the largest coefficient for a unit of 0. */
static double largest_seed(struct qv_checker *checker, unsigned flags, uint32_t target)
{
    double largest = flags & QV_BOUND_TARGET ? qv_two_to(-checker->variables[target].scale) : 0;
    for (size_t k = 0; k < checker->facts.count; k++) {
        const struct qv_fact *fact = fact_at(checker, checker->facts.at[k].of);
        for (const struct qv_fact_term *term = fact->terms; term < fact->terms + fact->count;
             term++)
            largest = qv_max(fabs(checker->facts.at[k].value * term->weight) *
                                 qv_two_to(-checker->variables[term->variable].scale),
                             largest);
    }
    for (size_t k = 0; k < checker->multipliers.count; k++) {
        const struct qv_check_variable *neuron = &checker->variables[checker->multipliers.at[k].of];
        int scale = neuron->table ? checker->variables[neuron->source].scale : neuron->scale;
        largest = qv_max(fabsf(checker->multipliers.at[k].value) * qv_two_to(-scale), largest);
    }
    return largest > 0 ? largest : 1;
}

/* With sign * 2^bits * X >= the ledger's total. */
static void narrow_target(struct qv_checker *checker, uint32_t v, int sign, int bits)
{
    qv_wide least = qv_shift_floor(checker->ledger.total, -bits);
    qv_check_narrow(checker, v, sign > 0 ? least : -QV_FIXED_HUGE,
                    sign > 0 ? QV_FIXED_HUGE : -least);
}

/* After a ledger that was spoilt. False if there is no more room to try. */
static bool make_headroom(struct qv_checker *checker, int *headroom)
{
    *headroom += HEADROOM_STEP;
    return *headroom <= MOST_HEADROOM && !checker->error->fault;
}

static void bound(struct qv_checker *checker, unsigned flags, uint32_t target,
                  struct qv_cursor knees)
{
    int bits = qv_dyadic_of(largest_seed(checker, flags, target)).exponent + 53;
    int sign = flags & QV_BOUND_MOST ? -1 : 1;
    bool aimed = flags & QV_BOUND_TARGET;
    unsigned mode = (flags & QV_BOUND_LINES ? QV_LEDGER_LINES : 0) |
                    (aimed || flags & QV_BOUND_KNEES ? 0 : QV_LEDGER_HOLD);
    int headroom = checker->headroom;
    /* Nothing comes on top in a loop, whose rounds feed their losses back. */
    if (!(flags & QV_BOUND_LINES) && !checker->graph->loops)
        headroom = (int)qv_wide_max(headroom, ROOM_ON_TOP);
    int target_bits;
    do {
        int unit = SEED_BITS - headroom - bits;
        target_bits = unit - checker->variables[target].scale;
        if (unit < -MOST_UNIT || unit > MOST_UNIT || (aimed && target_bits < 0))
            return;
        qv_ledger_start(checker, unit);
        if (aimed)
            qv_ledger_put(&checker->ledger, target, qv_shift_floor(sign, target_bits));
        for (size_t k = 0; k < checker->facts.count; k++)
            put_fact(checker, fact_at(checker, checker->facts.at[k].of),
                     checker->facts.at[k].value);
        for (size_t k = 0; k < checker->multipliers.count; k++)
            put_multiplier(checker, checker->multipliers.at[k]);
        if (flags & QV_BOUND_KNEES)
            qv_knees_apply(checker, knees);
    } while (!qv_ledger_finish(checker, mode, 0) && make_headroom(checker, &headroom));
    if (checker->ledger.spoilt || checker->error->fault)
        return;
    if (aimed)
        narrow_target(checker, target, sign, target_bits);
    else if (checker->ledger.total > 0)
        checker->refuted = true;
}

static bool check_facts(struct qv_checker *checker)
{
    for (size_t k = 0; k < checker->facts.count; k++)
        if (!fact_at(checker, checker->facts.at[k].of) || checker->facts.at[k].value < 0)
            return qv_reject(checker, "fact %u is not known, or has a negative multiplier",
                             checker->facts.at[k].of);
    return true;
}

bool qv_check_bound(struct qv_checker *checker, unsigned flags, uint32_t target)
{
    if (!check_facts(checker))
        return false;
    bound(checker, flags, target, (struct qv_cursor){0});
    return true;
}

bool qv_step_bound(struct qv_checker *checker)
{
    unsigned flags = (unsigned)qv_cursor_whole(&checker->cursor, 2 * QV_BOUND_KNEES);
    uint32_t target =
        flags & QV_BOUND_TARGET ? (uint32_t)qv_cursor_whole(&checker->cursor, checker->count) : 0;
    qv_check_read_factors(checker, &checker->facts, QV_MOST_FACTS);
    qv_check_read_factors(checker, &checker->multipliers, checker->count);
    struct qv_cursor knees = checker->cursor;
    if (flags & QV_BOUND_KNEES)
        qv_knees_skip(checker);
    if (!qv_check_active(checker) || !qv_check_reach(checker, target))
        return true;
    if (!check_facts(checker))
        return false;
    bound(checker, flags, target, knees);
    return true;
}

void qv_check_narrow_by_lines(struct qv_checker *checker, uint32_t v, uint32_t stop)
{
    for (int sign = -1; sign < 2 && qv_check_active(checker); sign += 2) {
        int headroom = checker->headroom;
        do {
            qv_ledger_start(checker, 0);
            qv_ledger_put(&checker->ledger, v, qv_shift_floor(sign, SEED_BITS - headroom));
        } while (!qv_ledger_finish(checker, QV_LEDGER_LINES | QV_LEDGER_ONLY_LINES, stop) &&
                 make_headroom(checker, &headroom));
        if (checker->ledger.spoilt || checker->error->fault)
            return;
        narrow_target(checker, v, sign, SEED_BITS - headroom);
        checker->headroom = headroom <= MOST_KEPT_HEADROOM ? headroom : checker->headroom;
    }
}

bool qv_step_narrow(struct qv_checker *checker)
{
    struct qv_cursor *cursor = &checker->cursor;
    const struct qv_graph *graph = checker->graph;
    qv_id id = (qv_id)qv_cursor_whole(cursor, graph->count);
    qv_id stop = (qv_id)qv_cursor_whole(cursor, graph->count);
    uint32_t end = qv_check_element(checker, stop, graph->nodes[stop].size);
    size_t count = qv_cursor_count(cursor);
    qv_check_propagate(checker, id);
    uint32_t last = 0;
    for (size_t k = 0; k < count; k++) {
        size_t i = qv_cursor_next(cursor, &last, graph->nodes[id].size);
        qv_check_narrow_by_lines(checker, qv_check_element(checker, id, i), end);
    }
    for (size_t i = 0; !count && i < graph->nodes[id].size && qv_check_active(checker); i++)
        if (qv_guess_worth_narrowing(checker, id, i))
            qv_check_narrow_by_lines(checker, qv_check_element(checker, id, i), end);
    return true;
}

/* Reads a list of neurons: with the two slopes of their lines, or with the three that they pass on
 * at in a tightening. */
static bool read_slopes(struct qv_checker *checker, bool passes)
{
    struct qv_cursor *cursor = &checker->cursor;
    uint32_t last = 0;
    for (size_t count = qv_cursor_count(cursor); count > 0; count--) {
        uint32_t v = qv_cursor_next(cursor, &last, checker->count);
        float slopes[3];
        uint64_t forms = passes ? qv_cursor_whole(cursor, 64) : 0;
        for (int k = 0; k < 2 + passes; k++, forms /= 4)
            slopes[k] = forms % 4 == QV_SLOPE_GIVEN       ? qv_cursor_float(cursor, 4)
                        : forms % 4 == QV_SLOPE_SAME && k ? slopes[k - 1]
                                                          : (float)(forms % 4 == QV_SLOPE_ONE);
        if (!qv_check_active(checker) || !qv_check_reach(checker, v))
            continue;
        const struct qv_check_variable *neuron = &checker->variables[v];
        if (neuron->now.role != QV_ROLE_NEURON)
            return qv_reject(checker, "variable %u is no neuron", v);
        struct qv_neuron_notes *notes = neuron->notes;
        double factor = qv_two_to(neuron->scale - checker->variables[neuron->source].scale);
        for (int k = 0; k < 2 + passes; k++)
            (passes ? notes->pass : notes->slope)[k] = slopes[k] * factor;
        if (passes)
            notes->passes = checker->held.stamp;
        else
            notes->slopes_given = checker->slopes_given;
    }
    return true;
}

bool qv_step_slopes(struct qv_checker *checker)
{
    checker->slopes_given++;
    return read_slopes(checker, false);
}

/* The held bound also gains what its neurons' ranges have lost since it was made. */
bool qv_step_passes(struct qv_checker *checker)
{
    struct qv_held_bound *held = &checker->held;
    for (uint32_t v = 0; held->stamp && qv_check_active(checker) && v < checker->count; v++) {
        struct qv_neuron_notes *notes = checker->variables[v].notes;
        if (!notes || notes->held != held->stamp || (!notes->q && !notes->g))
            continue;
        qv_wide least = qv_wide_max(qv_neuron_least(checker, v, notes->g, notes->q), notes->least);
        held->total += least - notes->least;
        notes->least = least;
        checker->refuted = held->total > 0;
    }
    return read_slopes(checker, true);
}
