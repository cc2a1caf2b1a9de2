#include "attack/alphabet.h"

#include <string.h>

static const struct qv_node *only_stairs(const struct qv_graph *graph)
{
    if (!qv_graph_feeds_next_only(graph, 0) || graph->nodes[1].kind != QV_MAP)
        return NULL;
    for (size_t t = 0; t < graph->nodes[1].map.period; t++)
        if (graph->nodes[1].map.tables[t].slope)
            return NULL;
    return &graph->nodes[1];
}

struct qv_alphabet qv_alphabet_of(const struct qv_graph *graph, const struct qv_property *property,
                                  struct qv_box box)
{
    return (struct qv_alphabet){graph, box,
                                qv_property_reads_input(property) ? NULL : only_stairs(graph)};
}

/* Counts float32 values up from 0. */
static double float_rank(double value)
{
    float magnitude = fabsf((float)value);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return copysign(bits, value);
}

static double float_of_rank(double rank)
{
    uint32_t bits = (uint32_t)fabs(rank);
    float magnitude;
    memcpy(&magnitude, &bits, sizeof bits);
    return copysign(magnitude, rank);
}

static double count_numbers(const struct qv_alphabet *alphabet, size_t i)
{
    const struct qv_graph *graph = alphabet->graph;
    double lower = alphabet->box.lower[i];
    double upper = alphabet->box.upper[i];
    if (graph->nodes[0].integer || lower == upper)
        return upper - lower + 1;
    if (graph->input.type != QV_FLOAT32 || !qv_graph_float32(graph))
        return INFINITY;
    return float_rank(upper) - float_rank(lower) + 1;
}

/* Infinite unless going by steps is shorter than going by numbers. */
static double count_steps(const struct qv_alphabet *alphabet, size_t i, double numbers)
{
    if (!alphabet->stairs || isinf(numbers))
        return INFINITY;
    const struct qv_table *table = qv_node_table(alphabet->stairs, i);
    size_t first = qv_table_find(table, alphabet->box.lower[i]);
    double steps = (double)(qv_table_find(table, alphabet->box.upper[i]) - first + 1);
    return steps < numbers ? steps : INFINITY;
}

double qv_alphabet_count(const struct qv_alphabet *alphabet, size_t i)
{
    double numbers = count_numbers(alphabet, i);
    return qv_min(numbers, count_steps(alphabet, i, numbers));
}

double qv_alphabet_value(const struct qv_alphabet *alphabet, size_t i, uint64_t k)
{
    bool integer = alphabet->graph->nodes[0].integer;
    double lower = alphabet->box.lower[i];
    if (!k)
        return lower;
    if (!alphabet->stairs || isinf(count_steps(alphabet, i, count_numbers(alphabet, i))))
        return integer ? lower + (double)k : float_of_rank(float_rank(lower) + (double)k);
    /* A step that holds no value repeats the next one. */
    const struct qv_table *table = qv_node_table(alphabet->stairs, i);
    double start = qv_table_start(table, qv_table_find(table, lower) + k);
    return qv_min(integer ? ceil(start) : qv_float32_ceiling(start), alphabet->box.upper[i]);
}
