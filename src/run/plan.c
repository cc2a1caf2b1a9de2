#include "run/plan.h"

#include "base/vector.h"
#include "ir/evaluate.h"
#include "run/convert.h"

#include <string.h>

enum { MOST_LANE_WORDS = 1 << 24 };

size_t qv_common_multiple(size_t a, size_t b)
{
    size_t divisor = a;
    for (size_t rest = b; rest;) {
        size_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return a / divisor * b;
}

uint32_t qv_plan_word(double value, bool real)
{
    if (!real)
        return (uint32_t)(int64_t)(fabs(value) < 0x1p62 ? value : fmod(value, 0x1p32));
    float single = (float)value;
    uint32_t word;
    memcpy(&word, &single, sizeof word);
    return word;
}

bool qv_plan_lanes(struct qv_run_plan *plan, struct qv_lanes *lanes, size_t period, size_t fields)
{
    *lanes = (struct qv_lanes){qv_common_multiple(period, plan->kernels->lanes), fields, NULL};
    if (lanes->period <= MOST_LANE_WORDS / fields)
        lanes->word = QV_NEW(&plan->arena, uint32_t, lanes->period * fields);
    return lanes->word != NULL;
}

void qv_plan_set(const struct qv_run_plan *plan, const struct qv_lanes *lanes, size_t period,
                 size_t index, size_t field, uint32_t word)
{
    size_t width = plan->kernels->lanes;
    for (size_t i = index; i < lanes->period; i += period) {
        size_t lane = i & (width - 1);
        lanes->word[(i - lane) * lanes->fields + field * width + lane] = word;
    }
}

struct qv_range qv_plan_range(const struct qv_run_plan *plan, qv_id id)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    struct qv_range limit = qv_node_limit(node);
    return (struct qv_range){qv_clamp(node->range.lower, limit.lower, limit.upper),
                             qv_clamp(node->range.upper, limit.lower, limit.upper)};
}

bool qv_plan_fits(const struct qv_run_plan *plan, qv_id id, enum qv_type type)
{
    struct qv_range range = qv_plan_range(plan, id);
    const struct qv_node *node = &plan->graph->nodes[id];
    if (!node->integer)
        return type == QV_FLOAT32 && qv_graph_float32(plan->graph) &&
               (node->kind == QV_AFFINE || plan->tensors[id]->type == type);
    if (type == QV_FLOAT32)
        return qv_range_magnitude(range) <= 0x1p24;
    /* INT32_MIN is left out, so that it can stand for an edge below every value. */
    if (qv_range_magnitude(range) > INT32_MAX)
        return false;
    return type == QV_UINT8 ? range.upper - range.lower <= UINT8_MAX
                            : qv_range_inside(range, qv_type_range(type));
}

/* The offset of a device's own type, where there is one, leaves room for its zero point. */
static int32_t byte_offset(struct qv_range range)
{
    if (qv_range_inside(range, qv_type_range(QV_INT8)))
        return INT8_MIN;
    return qv_range_inside(range, qv_type_range(QV_UINT8)) ? 0 : (int32_t)range.lower;
}

struct qv_tensor *qv_plan_tensor(struct qv_run_plan *plan, qv_id id, enum qv_type type)
{
    struct qv_tensor tensor = {.type = type, .size = plan->graph->nodes[id].size};
    if (type == QV_UINT8)
        tensor.offset = byte_offset(qv_plan_range(plan, id));
    return qv_arena_copy(&plan->arena, &tensor, 1, sizeof tensor);
}

struct qv_tensor *qv_plan_step(struct qv_run_plan *plan, struct qv_step step, size_t constant_bytes)
{
    if (!step.source || !step.result || qv_arena_failed(&plan->arena))
        return NULL;
    step.constants = qv_arena_copy(&plan->arena, step.constants, constant_bytes, 1);
    struct qv_step *steps = qv_arena_grow(&plan->arena, plan->steps, plan->step_count, sizeof step);
    if (!steps || !step.constants)
        return NULL;
    plan->steps = steps;
    steps[plan->step_count++] = step;
    return step.result;
}

static bool convert(const struct qv_step *step, struct qv_chunk chunk)
{
    qv_convert(step->source->type, chunk.source, step->result->type, chunk.result, chunk.count,
               step->source->offset - step->result->offset);
    return true;
}

struct qv_tensor *qv_plan_as(struct qv_run_plan *plan, qv_id id, enum qv_type type)
{
    struct qv_tensor *source = plan->tensors[id];
    if (source->type == type)
        return source;
    return qv_plan_step(
        plan, (struct qv_step){convert, NULL, source, qv_plan_tensor(plan, id, type), true, 1}, 0);
}

QV_VECTORISED static bool all_within(const char *data, size_t count, bool real,
                                     struct qv_range limit)
{
    unsigned outside = 0;
    if (real) {
        for (size_t i = 0; i < count; i++)
            outside |= !(fabsf(((const float *)data)[i]) <= FLT_MAX);
        return !outside;
    }
    int32_t lower = (int32_t)limit.lower;
    int32_t upper = (int32_t)limit.upper;
    for (size_t i = 0; i < count; i++)
        outside |= (((const int32_t *)data)[i] < lower) | (((const int32_t *)data)[i] > upper);
    return !outside;
}

static bool check(const struct qv_step *step, struct qv_chunk chunk)
{
    return all_within(chunk.source, chunk.count, step->source->type == QV_FLOAT32,
                      *(const struct qv_range *)step->constants);
}

static struct qv_tensor *checked(struct qv_run_plan *plan, qv_id id, struct qv_tensor *tensor)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    /* Other nodes only pass on values that have been checked. */
    bool computes = node->kind == QV_AFFINE || qv_node_rounds(node);
    if (!computes || qv_range_inside(node->range, qv_node_limit(node)))
        return tensor;
    struct qv_range range = qv_plan_range(plan, id);
    return qv_plan_step(plan, (struct qv_step){check, &range, tensor, tensor, true, 1},
                        sizeof range);
}

/* A node that is left to the exact evaluator, in doubles. */
struct plain {
    const struct qv_graph *graph;
    qv_id id;
    struct qv_tensor **sources;
    double **values; /* room for a pointer per node */
};

static bool evaluate_plainly(const struct qv_step *step, struct qv_chunk chunk)
{
    const struct plain *plain = step->constants;
    const struct qv_node *node = &plain->graph->nodes[plain->id];
    for (size_t at = 0; at < chunk.count; at += node->size) {
        size_t row = (chunk.first + at) / node->size;
        for (size_t k = 0; k < qv_node_source_count(node); k++)
            plain->values[qv_node_source(node, k)] =
                (double *)plain->sources[k]->data + row * plain->sources[k]->size;
        plain->values[plain->id] = (double *)chunk.result + at;
        if (!qv_evaluate_node(plain->graph, plain->id, plain->values))
            return false;
    }
    return true;
}

static struct qv_tensor *plan_plainly(struct qv_run_plan *plan, qv_id id, double **values)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    size_t count = qv_node_source_count(node);
    struct plain plain = {plan->graph, id, QV_NEW(&plan->arena, struct qv_tensor *, count), values};
    for (size_t k = 0; plain.sources && k < count; k++) {
        plain.sources[k] = qv_plan_as(plan, qv_node_source(node, k), QV_FLOAT64);
        if (!plain.sources[k])
            return NULL;
        plain.sources[k]->whole = true;
    }
    struct qv_tensor *result = qv_plan_tensor(plan, id, QV_FLOAT64);
    return qv_plan_step(
        plan, (struct qv_step){evaluate_plainly, &plain, result, result, false, node->size},
        sizeof plain);
}

static struct qv_tensor *plan_node(struct qv_run_plan *plan, qv_id id, double **values)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    size_t before = plan->step_count;
    struct qv_tensor *tensor = NULL;
    if (node->integer ? qv_range_magnitude(node->range) <= INT32_MAX
                      : qv_graph_float32(plan->graph) && node->kind != QV_LOOP)
        tensor = node->kind == QV_AFFINE ? qv_plan_affine(plan, id)
                 : node->kind == QV_MAP  ? qv_plan_map(plan, id)
                                         : qv_plan_pool(plan, id);
    if (tensor)
        return checked(plan, id, tensor);
    plan->step_count = before;
    return plan_plainly(plan, id, values);
}

static enum qv_type input_type(const struct qv_run_plan *plan)
{
    static const enum qv_type narrow[] = {QV_UINT8, QV_INT16, QV_INT32};
    if (!plan->graph->nodes[0].integer)
        return plan->graph->input.type == QV_FLOAT32 && qv_graph_float32(plan->graph) ? QV_FLOAT32
                                                                                      : QV_FLOAT64;
    for (size_t k = 0; k < QV_COUNT(narrow); k++)
        if (qv_plan_fits(plan, 0, narrow[k]))
            return narrow[k];
    return QV_FLOAT64;
}

/* Enough rows that dense layers reuse their weights, and few enough to stay in the second cache. */
static size_t tile_rows(const struct qv_graph *graph)
{
    enum { ELEMENTS = 1 << 20, MOST_ROWS = 2 * QV_CELL_GRAIN, TINY = 1 << 15 };
    size_t rows = ELEMENTS / graph->elements;
    if (rows < MOST_ROWS)
        return rows >= QV_CELL_GRAIN ? QV_CELL_GRAIN : rows ? rows : 1;
    return graph->elements * 4 * MOST_ROWS < TINY ? 4 * MOST_ROWS : MOST_ROWS;
}

const struct qv_kernels *qv_plan_kernels(enum qv_simd widest)
{
    enum qv_simd simd = qv_simd_choose(widest);
#ifdef __x86_64__
    if (simd == QV_SIMD_AVX512 && __builtin_cpu_supports("avx512vnni") &&
        __builtin_cpu_supports("bmi"))
        return &qv_kernels_vnni;
    if (simd != QV_SIMD_PORTABLE)
        return &qv_kernels_avx2;
#endif
    (void)simd;
    return &qv_kernels_portable;
}

bool qv_plan_build(struct qv_run_plan *plan, const struct qv_graph *graph,
                   const struct qv_kernels *kernels, size_t rows)
{
    *plan = (struct qv_run_plan){
        .graph = graph, .kernels = kernels, .rows = rows ? rows : tile_rows(graph)};
    plan->tensors = QV_NEW(&plan->arena, struct qv_tensor *, graph->count);
    double **values = QV_NEW(&plan->arena, double *, graph->count);
    plan->readers = QV_NEW(&plan->arena, size_t, graph->count);
    plan->step_ends = QV_NEW(&plan->arena, size_t, graph->count);
    if (!plan->tensors || !values || !plan->readers || !plan->step_ends)
        return false;
    for (size_t n = 1; n < graph->count; n++)
        for (size_t k = 0; k < qv_node_source_count(&graph->nodes[n]); k++)
            plan->readers[qv_node_source(&graph->nodes[n], k)]++;
    for (qv_id id = 0; id < graph->count; id++) {
        plan->tensors[id] =
            id ? plan_node(plan, id, values) : qv_plan_tensor(plan, 0, input_type(plan));
        if (!plan->tensors[id])
            return false;
        plan->step_ends[id] = plan->step_count;
    }
    return qv_plan_schedule(plan);
}
