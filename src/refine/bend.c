#include "refine/bend.h"

#include "ir/hull.h"

static double middle_of(struct qv_range range)
{
    return range.lower / 2 + range.upper / 2;
}

/* Through the middles of the outermost whole steps, as the steps at the ends may be clamps. */
static double slope_over(const struct qv_table *table, struct qv_range range)
{
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    if (first == last ||
        (table->slope && qv_table_start(table, last) == range.upper && --last == first))
        return table->slope ? table->slope[first] : 0;
    size_t inset = last - first > 2;
    double left = middle_of(qv_range_meet(qv_table_piece(table, first + inset), range));
    double right = middle_of(qv_range_meet(qv_table_piece(table, last - inset), range));
    double rise =
        qv_table_line(table, last - inset, right) - qv_table_line(table, first + inset, left);
    return right > left ? rise / (right - left) : 0;
}

static struct qv_arm fit_arm(const struct qv_variable *variable, struct qv_range range)
{
    struct qv_arm arm = {qv_float32_floor(qv_below(range.lower - variable->sum_centre)),
                         qv_float32_ceiling(qv_above(range.upper - variable->sum_centre)), 0,
                         (float)qv_clamp(slope_over(variable->table, range), -0x1p40, 0x1p40), 0};
    double shift = arm.slope * variable->sum_centre - variable->value_centre;
    double least = qv_hull_least(variable->table, range, 1, arm.slope) + shift;
    double most = shift - qv_hull_least(variable->table, range, -1, -arm.slope);
    double size = fabs(arm.slope * variable->sum_centre) + fabs(variable->value_centre) +
                  fabs(least) + fabs(most);
    arm.offset = (float)(least / 2 + most / 2);
    arm.deviation =
        qv_float32_ceiling(qv_max(most - arm.offset, arm.offset - least) + 0x1p-50 * size);
    return arm;
}

/* Bends where a piece starts, if that leaves a much smaller area in doubt. */
static void try_bend(struct qv_bend *bend, const struct qv_variable *variable, size_t piece,
                     double *area)
{
    struct qv_range left = {variable->range.lower,
                            qv_table_piece(variable->table, piece - 1).upper};
    struct qv_range right = {qv_table_start(variable->table, piece), variable->range.upper};
    if (qv_range_empty(left) || qv_range_empty(right))
        return;
    struct qv_arm arms[] = {fit_arm(variable, left), fit_arm(variable, right)};
    double own = (left.upper - left.lower) * arms[0].deviation +
                 (right.upper - right.lower) * arms[1].deviation;
    if (!(own < 0.9 * *area) || arms[0].slope == arms[1].slope)
        return;
    *area = own;
    *bend = (struct qv_bend){.kind = QV_BEND_BENT, .arm = {arms[0], arms[1]}, .piece = piece};
}

static void find_kink(struct qv_bend *bend)
{
    const struct qv_arm *arm = bend->arm;
    float inset = 0x1p-10F * (arm[1].upper - arm[0].lower);
    double meeting = (arm[0].offset - arm[1].offset) / (double)(arm[1].slope - arm[0].slope);
    bend->kink = (float)qv_clamp(meeting, arm[0].lower + inset, arm[1].upper - inset);
    bend->level = arm[0].offset + arm[0].slope * bend->kink;
    bend->below = (float)qv_min(arm[0].lower - bend->kink, -1e-15);
    bend->above = (float)qv_max(arm[1].upper - bend->kink, 1e-15);
}

struct qv_bend qv_bend_fit(const struct qv_variable *variable)
{
    struct qv_range range = variable->range;
    struct qv_arm whole = fit_arm(variable, range);
    struct qv_bend bend = {.kind = whole.slope == 0 ? QV_BEND_FLAT : QV_BEND_STRAIGHT,
                           .arm = {whole, whole}};
    size_t first = qv_table_find(variable->table, range.lower);
    size_t last = qv_table_find(variable->table, range.upper);
    double area = (range.upper - range.lower) * whole.deviation;
    if (last > first)
        try_bend(&bend, variable, first + 1, &area);
    if (last > first + 1)
        try_bend(&bend, variable, last, &area);
    if (bend.kind == QV_BEND_BENT)
        find_kink(&bend);

    double reach = qv_max(fabsf(bend.arm[0].lower), fabsf(bend.arm[1].upper));
    double value = 0;
    for (const struct qv_arm *arm = bend.arm; arm < bend.arm + 2; arm++)
        value = qv_max(value, fabsf(arm->offset) + fabsf(arm->slope) * reach + arm->deviation);
    bend.band = qv_float32_ceiling(variable->band);
    bend.value_size = qv_float32_ceiling(value);
    bend.sum_size = qv_float32_ceiling(reach + variable->band + variable->mass + 0x1p-60);
    return bend;
}
