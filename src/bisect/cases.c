/* Once a piece is chosen for each variable that bends, every sum is linear in the inputs, and the
 * simplex method decides the case. Halving alone would need ever more boxes along a crease that
 * just clears the aim.
 *
 * A form has a weight for each input, a constant, and a bound on its error. */
#include "bisect/bound.h"

#include <string.h>

enum { MOST_CASES = 16, MOST_LIVE = 16 };

struct enumeration {
    struct qv_bisect_bounder *bounder;
    const struct qv_bisect_fold *fold;
    size_t aim, inputs, live;
};

static double *form_at(const struct enumeration *cases, size_t position)
{
    return cases->bounder->forms + position * (cases->inputs + 2);
}

/* At least the magnitude of all that a form adds up in the box. */
static double mass_of(const struct enumeration *cases, const double *form)
{
    double mass = fabs(form[cases->inputs]) + form[cases->inputs + 1];
    for (size_t i = 0; i < cases->inputs; i++)
        mass += fabs(form[i]) * qv_range_magnitude(cases->bounder->sides[i]);
    return mass;
}

/* The sum of a variable, from the values of the first `count` live ones. Each of those has room in
 * its error for the rounding here. */
static void add_up(const struct enumeration *cases, size_t v, size_t count, double *sum)
{
    const struct qv_bisect_fold *fold = cases->fold;
    size_t n = cases->inputs;
    for (size_t i = 0; i <= n; i++)
        sum[i] = fold->weight[i * fold->stride + v];
    sum[n + 1] = fold->band[v];
    for (size_t p = n + 1; p < count; p++) {
        double weight = fold->weight[cases->bounder->live_at[p] + v];
        const double *value = form_at(cases, p);
        for (size_t i = 0; i <= n; i++)
            sum[i] += weight * value[i];
        sum[n + 1] += fabs(weight) * value[n + 1];
    }
}

/* Adds the cut that `sign` times a form is at most `limit`. */
static void limit_form(const struct enumeration *cases, const double *form, double sign,
                       double limit)
{
    size_t n = cases->inputs;
    double *cut = qv_bisect_cuts_add(&cases->bounder->cuts);
    for (size_t i = 0; i < n; i++)
        cut[i] = sign * form[i];
    cut[n] = sign * form[n] - form[n + 1] - limit - 0x1p-40 * (mass_of(cases, form) + fabs(limit));
}

static bool refute_case(const struct enumeration *cases)
{
    struct qv_bisect_bounder *bounder = cases->bounder;
    struct qv_bisect_cuts *cuts = &bounder->cuts;
    double row[QV_BISECT_MOST_INPUTS + 2];
    size_t before = cuts->count;
    for (size_t r = 0; r < bounder->net->aims[cases->aim].rows; r++) {
        add_up(cases, cases->fold->first_row[cases->aim] + r, cases->live, row);
        limit_form(cases, row, 1, 0);
    }
    bool refuted = qv_bisect_cuts_refute(cuts, bounder->sides);
    cuts->count = before;
    if (!refuted && bounder->outlook.promise > 0) {
        bounder->outlook.promise = 0;
        memcpy(bounder->outlook.point, cuts->point, cases->inputs * sizeof *cuts->point);
    }
    return refuted;
}

/* Limits a sum to one piece of its table, and gives the variable's value there. */
static void choose_piece(const struct enumeration *cases, size_t v, size_t piece, const double *sum,
                         double *value)
{
    const struct qv_bisect_net *net = cases->bounder->net;
    const struct qv_bisect_variable *variable = &cases->fold->variables[v];
    const struct qv_table *table = net->units[variable->unit].table;
    struct qv_range range = qv_bisect_box_range(net, cases->bounder->box, v);
    struct qv_range own = qv_table_piece(table, piece);
    size_t n = cases->inputs;
    if (own.lower > range.lower)
        limit_form(cases, sum, -1, variable->sum_centre - own.lower);
    if (own.upper < range.upper)
        limit_form(cases, sum, 1, own.upper - variable->sum_centre);
    double slope = table->slope ? table->slope[piece] : 0;
    double level = qv_table_line(table, piece, variable->sum_centre);
    for (size_t i = 0; i <= n; i++)
        value[i] = slope * sum[i];
    value[n] += level - variable->value_centre;
    value[n + 1] =
        fabs(slope) * sum[n + 1] +
        qv_table_error(table, range, qv_graph_float32(net->query->graph)) +
        0x1p-50 * (fabs(level) + fabs(slope * variable->sum_centre) + fabs(variable->value_centre));
    value[n + 1] += 0x1p-38 * (mass_of(cases, value) + fabs(slope) * mass_of(cases, sum));
}

static struct qv_range pieces_of(const struct qv_bisect_bounder *bounder, size_t v)
{
    const struct qv_table *table = bounder->net->units[bounder->box->fold->variables[v].unit].table;
    struct qv_range range = qv_bisect_box_range(bounder->net, bounder->box, v);
    return (struct qv_range){(double)qv_table_find(table, range.lower),
                             (double)qv_table_find(table, range.upper)};
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each live variable, and those are few. */
static bool refute_from(const struct enumeration *cases, size_t position, size_t stage)
{
    struct qv_bisect_bounder *bounder = cases->bounder;
    if (position == cases->live)
        return refute_case(cases);
    while (position >= bounder->live_start[stage + 1])
        stage++;
    size_t v = bounder->live[position];
    double sum[QV_BISECT_MOST_INPUTS + 2];
    add_up(cases, v, bounder->live_start[stage], sum);
    struct qv_range pieces = pieces_of(bounder, v);
    size_t before = bounder->cuts.count;
    for (size_t piece = (size_t)pieces.lower; piece <= (size_t)pieces.upper; piece++) {
        choose_piece(cases, v, piece, sum, form_at(cases, position));
        if (!refute_from(cases, position + 1, stage))
            return false;
        bounder->cuts.count = before;
    }
    return true;
}

bool qv_bisect_cases_refute(struct qv_bisect_bounder *bounder, size_t aim)
{
    const struct qv_bisect_fold *fold = bounder->box->fold;
    struct enumeration cases = {bounder, fold, aim, bounder->net->inputs,
                                bounder->live_start[fold->stage_count - 1]};
    if (fold->thorough || cases.live > cases.inputs + MOST_LIVE)
        return false;
    double count = 1;
    for (size_t p = cases.inputs + 1; p < cases.live; p++) {
        struct qv_range pieces = pieces_of(bounder, bounder->live[p]);
        count *= pieces.upper - pieces.lower + 1;
    }
    bounder->cuts.count = 0;
    return count <= MOST_CASES && refute_from(&cases, cases.inputs + 1, 0);
}
