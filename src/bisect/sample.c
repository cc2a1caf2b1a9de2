/* A vector of points through a fold, in search of a counterexample. */
#include "bisect/pass.h"

/* The sums of some variables of one stage, from the values of the live ones before it. */
static void add_up(struct qv_bisect_bounder *bounder, size_t stage, const uint32_t *list,
                   size_t count)
{
    for (size_t p = 0; p < count; p += QV_PULLED) {
        const float *columns[QV_PULLED];
        qv_vector pulled[QV_PULLED];
        qv_bisect_rows(bounder->box->fold->weight, 1, list + p, count - p, columns);
        qv_bisect_pull(columns, bounder->live_at, bounder->values, bounder->live_start[stage],
                       pulled);
        for (size_t j = 0; j < QV_PULLED && p + j < count; j++)
            ((qv_vector *)bounder->sums)[list[p + j]] = pulled[j];
    }
}

/* Lane 0 is the cuts' point. The others stray from it ever further, and often end on a side. */
static void scatter_points(struct qv_bisect_bounder *bounder, const struct qv_range *sides)
{
    typedef uint32_t words __attribute__((vector_size(4 * QV_FLOATS)));
    qv_vector *values = bounder->values;
    qv_vector stray;
    words odd;
    for (int k = 0; k < QV_FLOATS; k++) {
        stray[k] = (float)k / QV_FLOATS;
        odd[k] = (uint32_t)(2 * k + 1) * 0x9e3779b1U * (uint32_t)(2 * k * k + 1);
    }
    stray *= 3 * 0x1p-31F;
    for (size_t i = 0; i < bounder->net->inputs; i++) {
        words bits = odd * (uint32_t)qv_random_bits(&bounder->random);
        qv_vector move = __builtin_convertvector((qv_mask)bits, qv_vector) * stray;
        values[i] = qv_within((float)bounder->cuts.point[i] +
                                  move * (float)(sides[i].upper - sides[i].lower),
                              qv_all((float)sides[i].lower), qv_all((float)sides[i].upper));
    }
    values[bounder->net->inputs] = qv_all(1);
}

/* Only lane 0 is exact where a table is not a ReLU. */
QV_INLINE qv_vector value_of(const struct qv_bisect_bounder *bounder, size_t v, qv_vector sum)
{
    const struct qv_bisect_variable *variable = &bounder->box->fold->variables[v];
    const struct qv_bisect_lines *lines = &bounder->lines[v];
    if (variable->relu)
        return qv_most(sum, qv_all(0));
    qv_vector value = 0.5F * ((lines->low_slope + lines->high_slope) * sum +
                              (lines->low_offset + lines->high_offset));
    if (lines->bends) {
        const struct qv_bisect_unit *unit = &bounder->net->units[variable->unit];
        double x = variable->sum_centre + sum[0];
        x = qv_clamp(unit->integer ? rint(x) : x, unit->range.lower, unit->range.upper);
        value[0] = (float)(qv_table_apply(unit->table, x, false) - variable->value_centre);
    }
    return value;
}

static void note_best_point(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    const qv_vector *sums = bounder->sums;
    qv_vector promise = qv_all(INFINITY);
    for (size_t a = 0; a < net->aim_count; a++) {
        if (!bounder->box->open[a])
            continue;
        qv_vector largest = qv_all(-INFINITY);
        for (size_t r = 0; r < net->aims[a].rows; r++)
            largest = qv_most(sums[bounder->box->fold->first_row[a] + r], largest);
        promise = qv_least(largest, promise);
    }
    size_t best = 0;
    for (size_t k = 1; net->all_relu && k < QV_FLOATS; k++)
        best = promise[k] < promise[best] ? k : best;
    if (promise[best] >= bounder->outlook.promise)
        return;
    bounder->outlook.promise = promise[best];
    for (size_t i = 0; i < net->inputs; i++)
        bounder->outlook.point[i] = ((qv_vector *)bounder->values)[i][best];
}

void QV_KERNEL(qv_bisect_sample)(struct qv_bisect_bounder *bounder, const struct qv_range *sides)
{
    const struct qv_bisect_net *net = bounder->net;
    qv_vector *values = bounder->values;
    scatter_points(bounder, sides);
    for (size_t i = 0; i < net->inputs && net->units[i].integer; i++) {
        double centre = bounder->box->fold->variables[i].sum_centre;
        float part = (float)(centre - floor(centre));
        values[i] = qv_floor(values[i] + (part + 0.5F)) - part;
    }
    for (size_t s = 1; s < qv_bisect_row_stage(bounder); s++) {
        size_t first = bounder->live_start[s];
        add_up(bounder, s, bounder->live + first, bounder->live_start[s + 1] - first);
        for (size_t p = first; p < bounder->live_start[s + 1]; p++) {
            size_t v = bounder->live[p];
            const struct qv_bisect_lines *lines = &bounder->lines[v];
            qv_vector sum = ((qv_vector *)bounder->sums)[v];
            values[p] = value_of(bounder, v, sum);
            ((qv_vector *)bounder->slopes)[v] =
                lines->turns ? qv_keep(sum > 0, qv_all(1)) : qv_all(lines->low_slope);
        }
    }
    add_up(bounder, qv_bisect_row_stage(bounder), bounder->listed, qv_bisect_list_rows(bounder));
    note_best_point(bounder);
}
