/* Evaluating a slice at a point, forwards and backwards. */
#include "attack/point.h"
#include "slice/multiply.h"

float QV_KERNEL(qv_point_finish)(struct qv_point *point, const struct qv_target *target)
{
    const struct qv_slice *slice = point->slice;
    for (size_t v = slice->inputs; v < slice->count; v++) {
        const struct qv_variable *variable = &slice->variables[v];
        if (v % QV_FLOATS == 0 && v >= slice->stage_start[2])
            QV_AT(point->sum + v) = qv_multiply(&slice->forward, v, point->value);
        if (variable->table)
            point->value[v] =
                (float)(qv_table_apply(variable->table, qv_variable_sum(variable, point->sum[v]),
                                       false) -
                        variable->value_centre);
    }
    for (size_t r = 0; r < target->rows; r++)
        point->row_sum[r] = qv_row_times(slice, target, r, point->value);
    size_t level = target->levels / 2;
    return qv_target_shortfall(target, point->row_sum, &level);
}

void QV_KERNEL(qv_point_round)(struct qv_point *point)
{
    const struct qv_slice *slice = point->slice;
    for (size_t v = 0; v < slice->inputs; v += QV_FLOATS) {
        qv_vector value = QV_AT(point->value + v);
        value = slice->integer_inputs ? qv_floor(value + 0.5F) : value;
        QV_AT(point->value + v) =
            qv_within(value, QV_AT(point->lower + v), QV_AT(point->upper + v));
    }
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v += QV_FLOATS)
        QV_AT(point->sum + v) = qv_multiply(&slice->forward, v, point->value);
}

/* The slope of a neuron over a stretch around its sum that is wide enough to span some steps. */
static float local_slope(const struct qv_variable *variable, float sum)
{
    double middle = qv_variable_sum(variable, sum);
    double reach = (variable->range.upper - variable->range.lower) / 8;
    const struct qv_table *table = variable->table;
    if (!table->level)
        reach = qv_min(2 * reach, 1 / qv_rule_slope(&table->rule));
    reach = variable->integer ? ceil(reach) : reach;
    return reach > 0 ? (float)((qv_table_apply(table, middle + reach, false) -
                                qv_table_apply(table, middle - reach, false)) /
                               (2 * reach))
                     : 0;
}

void QV_KERNEL(qv_point_gains)(struct qv_point *point, const struct qv_target *target, float *gain)
{
    const struct qv_slice *slice = point->slice;
    float *multiplier = point->work[0];
    float *share = point->trial_row_sum;
    float total = 0;
    for (size_t r = 0; r < target->rows; r++)
        total += share[r] = target->levels > 1 || point->row_sum[r] > target->room[r] ? 1 : 0.01F;
    for (size_t v = slice->count; v > 0;) {
        v -= QV_FLOATS;
        qv_vector g = qv_multiply(&slice->backward, v, multiplier);
        for (size_t r = 0; r < target->rows; r++)
            g += share[r] / total * (float)target->scale[r] *
                 QV_AT(target->weight + r * slice->count + v);
        QV_AT(gain + v) = g;
        for (size_t k = v; k < v + QV_FLOATS && v >= slice->inputs; k++)
            multiplier[k] = slice->variables[k].table
                                ? gain[k] * local_slope(&slice->variables[k], point->sum[k])
                                : 0;
    }
}
