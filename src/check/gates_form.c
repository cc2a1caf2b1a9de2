#include "check/gates_form.h"

#include <stdlib.h>

enum { FORM_BITS = 58, SUM_BITS = 29 };

const struct qv_gate_form qv_gate_one = {.low = 1, .high = 1, .size = 1};
const struct qv_gate_form qv_gate_noise = {.low = -1, .high = 1, .size = 1};
const struct qv_gate_form qv_gate_share = {.low = 0, .high = 1, .size = 1};

uint32_t qv_gates_add(struct qv_gates *gates, struct qv_gate_variable variable)
{
    struct qv_arena *arena = &gates->arena;
    struct qv_gate_variable *variables =
        qv_arena_grow(arena, gates->variables, gates->count, sizeof variable);
    uint32_t *place = qv_arena_grow(arena, gates->place, gates->count, sizeof *place);
    if (qv_arena_failed(arena))
        return 0;
    gates->variables = variables;
    gates->place = place;
    variables[gates->count] = variable;
    return gates->count++;
}

/* Room for `count` parts, or NULL. */
static struct qv_gate_form *new_form(struct qv_gates *gates, size_t count)
{
    struct qv_gate_form *form =
        qv_arena_take(&gates->arena, 1, sizeof *form + count * sizeof *form->parts);
    if (form)
        form->parts = (struct qv_gate_part *)(form + 1);
    return form;
}

const struct qv_gate_form *qv_gates_side(struct qv_gates *gates, uint32_t side)
{
    struct qv_gate_form *form = new_form(gates, 1);
    if (!form)
        return &qv_gate_one;
    int32_t most = gates->variables[side / 2].most;
    form->low = form->high = side % 2 ? most : 0;
    form->size = 2.0 * most;
    form->count = most > 0;
    form->parts[0] = (struct qv_gate_part){side / 2, side % 2 ? -1 : 1};
    return form;
}

/* Weights round down. As no variable is negative, `high` alone makes up for that. */
static void add_term(struct qv_gates *gates, struct qv_gate_form *total, struct qv_gate_term term)
{
    const struct qv_gate_form *form = term.form;
    double factor = term.factor;
    int shift = form->exponent - total->exponent;
    total->low += (int64_t)qv_times_floor(factor, factor > 0 ? form->low : form->high, shift);
    total->high += (int64_t)qv_times_ceiling(factor, factor > 0 ? form->high : form->low, shift);
    for (uint32_t k = 0; k < form->count; k++) {
        struct qv_gate_part part = form->parts[k];
        int64_t weight = (int64_t)qv_times_floor(factor, part.weight, shift);
        if (qv_times_ceiling(factor, part.weight, shift) > weight)
            total->high += gates->variables[part.variable].most;
        uint32_t *place = &gates->place[part.variable];
        if (!*place) {
            total->parts[total->count].variable = part.variable;
            *place = ++total->count;
        }
        total->parts[*place - 1].weight += weight;
    }
}

/* The most that the parts can move. */
static int64_t span_of(const struct qv_gates *gates, const struct qv_gate_form *form)
{
    int64_t span = 0;
    for (uint32_t k = 0; k < form->count; k++)
        span += llabs(form->parts[k].weight) * gates->variables[form->parts[k].variable].most;
    return span;
}

const struct qv_gate_form *qv_gates_combine(struct qv_gates *gates,
                                            const struct qv_gate_term *terms, size_t count)
{
    size_t room = 0;
    double size = DBL_MIN;
    for (size_t t = 0; t < count; t++) {
        room += terms[t].form->count;
        size += fabs(terms[t].factor) * terms[t].form->size + DBL_MIN;
    }
    /* These limits leave int64 ample room for the roundings, each of at most a variable's range. */
    gates->arena.failed |= !(size < 0x1p1000) || room > 1U << 30;
    struct qv_gate_form *total = new_form(gates, room < gates->count ? room : gates->count);
    if (qv_arena_failed(&gates->arena))
        return &qv_gate_one;
    total->exponent = ilogb(size) + 1 - FORM_BITS;
    for (size_t t = 0; t < count; t++)
        add_term(gates, total, terms[t]);
    for (uint32_t k = 0; k < total->count; k++)
        gates->place[total->parts[k].variable] = 0;
    int64_t ends = llabs(total->low) > llabs(total->high) ? llabs(total->low) : llabs(total->high);
    total->size = ldexp((double)(span_of(gates, total) + ends), total->exponent) + DBL_MIN;
    return total;
}

/* A value that reaches the threshold has lost at most `greatest` less that. Weights lose their last
 * `shift` bits, which only understates the losses; and so for a value that stays below. */
struct qv_gate_literal qv_gates_compare(struct qv_gates *gates, const struct qv_gate_form *form,
                                        double threshold)
{
    struct qv_gate_addend *addends = QV_NEW(&gates->arena, struct qv_gate_addend, form->count);
    struct qv_gate_variable gate = {.most = 1, .addends = addends};
    int64_t span = span_of(gates, form) + (form->high - form->low);
    int shift = 0;
    while (span >> shift >> SUM_BITS)
        shift++;
    qv_wide greatest = form->high; /* value, over all the variables */
    qv_wide least = form->low;
    for (uint32_t k = 0; addends && k < form->count; k++) {
        struct qv_gate_part part = form->parts[k];
        int64_t most = gates->variables[part.variable].most;
        int64_t weight = llabs(part.weight) >> shift;
        *(part.weight > 0 ? &greatest : &least) += (qv_wide)part.weight * most;
        if (weight > 0)
            addends[gate.count++] = (struct qv_gate_addend){
                part.variable, (int32_t)(part.weight > 0 ? weight : -weight)};
    }
    qv_wide edge = qv_times_ceiling(threshold, 1, -form->exponent);
    if (greatest < edge || least >= edge)
        return (struct qv_gate_literal){0, greatest < edge};
    gate.room[0] = (int32_t)((greatest - edge) >> shift);
    gate.room[1] = (int32_t)((edge - 1 - least) >> shift);
    return (struct qv_gate_literal){2 * qv_gates_add(gates, gate), 1};
}
