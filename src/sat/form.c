#include "sat/form.h"

#include <stdlib.h>

/* Covers the rounding of double arithmetic on up to QV_CIRCUIT_MOST_ADDENDS values. */
#define NOISE 0x1p-28

void qv_former_refuse(struct qv_former *former, const char *reason)
{
    if (!former->refused)
        qv_query_give_up(former->circuit->query, "%s", reason);
    former->refused = true;
}

static void *or_refuse(struct qv_former *former, void *memory)
{
    if (!memory)
        qv_former_refuse(former, "too large for a SAT encoding: out of memory");
    return memory;
}

void *qv_former_take(struct qv_former *former, size_t count, size_t size)
{
    return former->refused ? NULL : or_refuse(former, qv_arena_take(&former->arena, count, size));
}

uint32_t qv_former_add_variable(struct qv_former *former, struct qv_circuit_variable variable)
{
    struct qv_circuit *circuit = former->circuit;
    uint32_t count = circuit->variable_count;
    struct qv_circuit_variable *variables =
        qv_arena_grow(&circuit->arena, circuit->variables, count, sizeof *variables);
    uint32_t *place = qv_arena_grow(&former->arena, former->place, count, sizeof *place);
    if (!or_refuse(former, variables) || !or_refuse(former, place))
        return QV_NO_GATE;
    former->place = place;
    circuit->variables = variables;
    variables[count] = variable;
    return circuit->variable_count++;
}

struct qv_form *qv_form_new(struct qv_former *former, size_t room)
{
    return qv_former_take(former, 1, sizeof(struct qv_form) + room * sizeof(struct qv_part));
}

static double magnitude(const struct qv_circuit *circuit, const struct qv_form *form)
{
    double total = fabs(form->constant) + form->error;
    for (uint32_t k = 0; k < form->count; k++)
        total += fabs(form->parts[k].weight) * circuit->variables[form->parts[k].variable].most;
    return total;
}

struct qv_form *qv_form_combine(struct qv_former *former, double constant,
                                const struct qv_scaled_form *forms, size_t count, bool exact)
{
    if (former->refused)
        return NULL;
    size_t room = 0;
    for (size_t f = 0; f < count; f++)
        room += forms[f].form->count;
    if (room > former->circuit->variable_count)
        room = former->circuit->variable_count;
    struct qv_form *total = qv_form_new(former, room);
    if (!total)
        return NULL;
    uint32_t *place = former->place;
    uint32_t used = 0;
    double error = exact ? 0 : NOISE * fabs(constant);
    for (size_t f = 0; f < count; f++) {
        const struct qv_form *form = forms[f].form;
        double factor = forms[f].factor;
        constant += factor * form->constant;
        if (!exact)
            error += fabs(factor) * (form->error + NOISE * magnitude(former->circuit, form));
        for (uint32_t k = 0; k < form->count; k++) {
            struct qv_part part = {form->parts[k].variable, factor * form->parts[k].weight};
            if (place[part.variable]) {
                total->parts[place[part.variable] - 1].weight += part.weight;
            } else {
                total->parts[used] = part;
                place[part.variable] = ++used;
            }
        }
    }
    uint32_t kept = 0;
    for (uint32_t k = 0; k < used; k++) {
        place[total->parts[k].variable] = 0;
        if (total->parts[k].weight != 0)
            total->parts[kept++] = total->parts[k];
    }
    *total = (struct qv_form){.constant = constant, .error = error, .count = kept};
    return total;
}

struct qv_form *qv_form_of_bit(struct qv_former *former, struct qv_bit bit)
{
    struct qv_form *form = qv_form_new(former, 1);
    if (form) {
        form->constant = bit.constant;
        form->count = bit.sign != 0;
        form->parts[0] = (struct qv_part){bit.gate, bit.sign};
    }
    return form;
}

/* Euclid's algorithm on the weights, taking remainders up to `tolerance` for 0. */
static double common_unit(const struct qv_form *form, double tolerance)
{
    double unit = 0;
    for (uint32_t k = 0; k < form->count; k++) {
        double next = fabs(form->parts[k].weight);
        while (next != unit && next != 2 * unit && next > tolerance) {
            double rest = fabs(remainder(unit, next));
            unit = next;
            next = rest;
        }
    }
    return unit;
}

/* Whole weights have an exact unit. Those of a float layer are usually close to multiples of its
 * scale, and any others are rounded to a fine grid. */
static double choose_unit(const struct qv_form *form)
{
    enum { GRID = 4096 };
    if (!form->count)
        return 1;
    if (form->error == 0)
        return common_unit(form, 0);
    double largest = 0;
    for (uint32_t k = 0; k < form->count; k++)
        largest = qv_max(largest, fabs(form->parts[k].weight));
    double unit = common_unit(form, largest / GRID / 4);
    return unit * GRID > largest ? largest / rint(largest / unit) : largest / GRID;
}

static void make_sum(struct qv_former *former, struct qv_form *form)
{
    struct qv_circuit *circuit = former->circuit;
    struct qv_addend *addends = QV_NEW(&circuit->arena, struct qv_addend, form->count);
    struct qv_circuit_sum *sums =
        qv_arena_grow(&circuit->arena, circuit->sums, circuit->sum_count, sizeof *sums);
    if (!or_refuse(former, addends) || !or_refuse(former, sums))
        return;
    circuit->sums = sums;
    double unit = choose_unit(form);
    double inverse = 1 / unit;
    double lost = 0;
    int64_t total = 0;
    int64_t span = 0;
    uint32_t count = 0;
    for (uint32_t k = 0; k < form->count && span <= QV_CIRCUIT_MOST_SPAN; k++) {
        struct qv_part part = form->parts[k];
        double steps = qv_clamp(part.weight * inverse, -0x1p30, 0x1p30);
        int32_t weight = (int32_t)(steps + copysign(0.5, steps));
        int64_t most = circuit->variables[part.variable].most;
        lost += fabs(part.weight - weight * unit) * (double)most;
        total += weight * most;
        span += abs(weight) * most;
        if (weight)
            addends[count++] = (struct qv_addend){part.variable, weight};
    }
    if (span > QV_CIRCUIT_MOST_SPAN || !isfinite(form->error + lost + form->constant)) {
        qv_former_refuse(former, "too large for a SAT encoding: a sum spans over 2^29 values");
        return;
    }
    if (form->error + lost > 0)
        form->error += lost + NOISE * magnitude(circuit, form);
    form->unit = unit;
    form->sum = circuit->sum_count++;
    sums[form->sum] = (struct qv_circuit_sum){.addends = addends,
                                              .count = count,
                                              .first_gate = QV_NO_GATE,
                                              .lower = (int32_t)((total - span) / 2),
                                              .upper = (int32_t)((total + span) / 2)};
}

/* The least sum, within one of its range, at which unit * sum + constant >= threshold. `side` says
 * whether to take the error for or against that. Without an error everything is whole. */
static int32_t first_reaching(const struct qv_form *form, const struct qv_circuit_sum *sum,
                              double threshold, double side)
{
    double error = form->error > 0 ? form->error + NOISE * fabs(threshold) : 0;
    double needed = (threshold - form->constant + side * error) / form->unit;
    return (int32_t)ceil(qv_clamp(needed, sum->lower, sum->upper + 1));
}

static struct qv_circuit_variable compare(struct qv_former *former, struct qv_form *form,
                                          double threshold)
{
    if (!former->refused && form->unit == 0)
        make_sum(former, form);
    if (former->refused)
        return (struct qv_circuit_variable){0};
    const struct qv_circuit_sum *sum = &former->circuit->sums[form->sum];
    return (struct qv_circuit_variable){1,
                                        form->sum,
                                        first_reaching(form, sum, threshold, -1),
                                        first_reaching(form, sum, threshold, 1),
                                        QV_NO_GATE,
                                        threshold};
}

/* Gates that rounding leaves free are never shared: two thresholds may fall differently. Nor
 * does a proof share two thresholds that no sum lies between, as the checker would not see that. */
static uint32_t find_gate(struct qv_former *former, struct qv_circuit_variable wanted)
{
    struct qv_circuit *circuit = former->circuit;
    struct qv_circuit_sum *sum = &circuit->sums[wanted.source];
    uint32_t last = QV_NO_GATE;
    for (uint32_t g = sum->first_gate; g != QV_NO_GATE; g = circuit->variables[g].next_gate) {
        const struct qv_circuit_variable *known = &circuit->variables[g];
        if (wanted.least == wanted.sure && known->least == wanted.least &&
            known->sure == wanted.sure &&
            (!circuit->query->proof || known->threshold == wanted.threshold))
            return g;
        last = g;
    }
    circuit->addend_count += sum->count + 1;
    if (circuit->addend_count > QV_CIRCUIT_MOST_ADDENDS)
        qv_former_refuse(former, "too large for a SAT encoding: over 2^23 weights feed the "
                                 "thresholds that the region can cross");
    uint32_t gate = qv_former_add_variable(former, wanted);
    *(last == QV_NO_GATE ? &sum->first_gate : &circuit->variables[last].next_gate) = gate;
    return gate;
}

struct qv_bit qv_form_at_least(struct qv_former *former, struct qv_form *form, double threshold)
{
    struct qv_circuit_variable wanted = compare(former, form, threshold);
    if (former->refused || wanted.least > former->circuit->sums[wanted.source].upper)
        return qv_bit_known(false);
    if (wanted.sure <= former->circuit->sums[wanted.source].lower)
        return qv_bit_known(true);
    return (struct qv_bit){find_gate(former, wanted), 0, 1};
}

uint32_t qv_form_gate(struct qv_former *former, struct qv_form *form, double threshold)
{
    struct qv_circuit_variable wanted = compare(former, form, threshold);
    return former->refused ? QV_NO_GATE : find_gate(former, wanted);
}
