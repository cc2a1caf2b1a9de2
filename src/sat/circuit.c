#include "sat/circuit.h"

#include "ir/rank.h"

#include <stdlib.h>

void qv_circuit_release(struct qv_circuit *circuit)
{
    qv_arena_release(&circuit->arena);
}

void qv_circuit_direct(const struct qv_circuit *circuit, size_t goal, uint8_t *directions)
{
    uint32_t top = circuit->goal_gate[goal];
    directions[top] |= QV_RISE;
    for (uint32_t gate = top + 1; gate-- > circuit->input_count;) {
        uint8_t same = directions[gate];
        if (!same)
            continue;
        uint8_t opposite =
            (uint8_t)((same & QV_RISE ? QV_FALL : 0) | (same & QV_FALL ? QV_RISE : 0));
        const struct qv_circuit_sum sum = *qv_circuit_sum(circuit, gate);
        for (uint32_t k = 0; k < sum.count; k++)
            directions[sum.addends[k].variable] |= sum.addends[k].weight > 0 ? same : opposite;
    }
}

bool qv_circuit_exact(const struct qv_circuit *circuit)
{
    for (uint32_t v = circuit->input_count; v < circuit->variable_count; v++)
        if (circuit->variables[v].least != circuit->variables[v].sure)
            return false;
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        if (qv_circuit_open(circuit, g) && !circuit->query->goals[g].exact)
            return false;
    return true;
}

bool qv_circuit_offer(const struct qv_circuit *circuit, const int32_t *values)
{
    const double *lower = circuit->query->ranges.lower[0];
    for (uint32_t v = 0; v < circuit->input_count; v++) {
        uint32_t element = circuit->variables[v].source;
        circuit->point[element] = lower[element] + values[v];
    }
    return qv_query_offer(circuit->query, circuit->point);
}

bool qv_circuit_offer_solution(const struct qv_circuit *circuit, const int32_t *values)
{
    if (qv_circuit_offer(circuit, values))
        return true;
    qv_query_give_up(circuit->query, "an input comes within the rounding of a float sum or a "
                                     "softmax of breaking the property");
    return false;
}

void qv_circuit_evaluate(const struct qv_circuit *circuit, int32_t *values)
{
    for (uint32_t v = circuit->input_count; v < circuit->variable_count; v++)
        values[v] = qv_sum_value(qv_circuit_sum(circuit, v), values) >= circuit->variables[v].least;
}

void qv_circuit_evaluate_best(const struct qv_circuit *circuit, int32_t *values)
{
    const struct qv_query *query = circuit->query;
    for (uint32_t v = 0; v < circuit->input_count; v++) {
        const struct qv_circuit_variable *input = &circuit->variables[v];
        double offset = query->best[input->source] - query->ranges.lower[0][input->source];
        values[v] = (int32_t)qv_clamp(offset + 0.5, 0, input->most);
    }
    qv_circuit_evaluate(circuit, values);
}

double qv_circuit_distance(const struct qv_circuit *circuit, size_t goal, const int32_t *values)
{
    uint32_t gate = circuit->goal_gate[goal];
    const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, gate);
    double value = qv_sum_value(sum, values);
    return (circuit->variables[gate].least - value) / qv_max(sum->upper - value, 1);
}

size_t *qv_circuit_rank_goals(struct qv_circuit *circuit, int32_t *values, size_t *count)
{
    size_t total = circuit->query->goal_count;
    struct qv_rank *ranked = QV_NEW(&circuit->arena, struct qv_rank, total);
    size_t *goals = QV_NEW(&circuit->arena, size_t, total);
    *count = 0;
    if (!ranked || !goals)
        return NULL;
    qv_circuit_evaluate_best(circuit, values);
    for (size_t g = 0; g < total; g++)
        if (qv_circuit_open(circuit, g))
            ranked[(*count)++] = (struct qv_rank){qv_circuit_distance(circuit, g, values), g};
    qsort(ranked, *count, sizeof *ranked, qv_rank_compare);
    for (size_t k = 0; k < *count; k++)
        goals[k] = ranked[k].goal;
    return goals;
}
