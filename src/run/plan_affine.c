/* A sum is a step per term, each adding to the last, with the bias in the final one. */
#include "run/plan.h"

static bool is_real(const struct qv_addition *addition)
{
    return addition->result->type == QV_FLOAT32;
}

/* result (+)= weight * (source - zero) + bias. Without a term, the source is only a stand-in. */
static struct qv_tensor *plan_each(struct qv_run_plan *plan, const struct qv_addition *addition,
                                   struct qv_tensor *source)
{
    const struct qv_term *term = addition->term;
    bool real = is_real(addition);
    size_t period = term ? term->filters : 1;
    period = addition->period ? qv_common_multiple(period, addition->period) : period;
    struct qv_each each = {.adds = addition->adds};
    if (!source || !qv_plan_lanes(plan, &each.lanes, period, QV_EACH_FIELDS))
        return NULL;
    uint32_t shift = term ? (uint32_t)source->offset - qv_plan_word(term->zero, false) : 0;
    for (size_t i = 0; i < period; i++) {
        uint32_t weight = term ? qv_plan_word(term->weight[i % term->filters], real) : 0;
        double bias = addition->period ? addition->bias[i % addition->period] : 0;
        qv_plan_set(plan, &each.lanes, period, i, QV_EACH_WEIGHT, weight);
        qv_plan_set(plan, &each.lanes, period, i, QV_EACH_BIAS,
                    qv_plan_word(bias, real) + shift * weight);
    }
    return qv_plan_step(plan,
                        (struct qv_step){plan->kernels->each, &each, source, addition->result, true,
                                         each.lanes.period},
                        sizeof each);
}

struct sparse {
    const uint32_t *row_start, *column;
    const void *weight;
    uint32_t zero;
    bool adds;
};

#define SPARSE_KERNEL(name, type)                                                                 \
    static bool name(const struct qv_step *step, struct qv_chunk chunk)                           \
    {                                                                                             \
        typedef type number;                                                                      \
        struct sparse sparse = *(const struct sparse *)step->constants;                           \
        size_t size = step->result->size;                                                         \
        const number *weight = sparse.weight;                                                     \
        const number *x = (const number *)chunk.source + chunk.first / size * step->source->size; \
        for (size_t at = 0; at < chunk.count; at += size, x += step->source->size) {              \
            number *result = (number *)chunk.result + at;                                         \
            for (size_t i = 0, k = 0; i < size; i++) {                                            \
                number sum = sparse.adds ? result[i] : 0;                                         \
                for (size_t end = sparse.row_start[i + 1]; k < end; k++)                          \
                    sum += weight[k] * (x[sparse.column[k]] - (number)sparse.zero);               \
                result[i] = sum;                                                                  \
            }                                                                                     \
        }                                                                                         \
        return true;                                                                              \
    }
SPARSE_KERNEL(sparse_words, uint32_t)
SPARSE_KERNEL(sparse_floats, float)

static struct qv_tensor *plan_sparse(struct qv_run_plan *plan, const struct qv_addition *addition)
{
    const struct qv_term *term = addition->term;
    struct qv_tensor *result = addition->result;
    size_t count = term->row_start[result->size];
    uint32_t *weight = QV_NEW(&plan->arena, uint32_t, count);
    for (size_t k = 0; weight && k < count; k++)
        weight[k] = qv_plan_word(term->weight[k], is_real(addition));
    struct sparse sparse = {term->row_start, term->column, weight, qv_plan_word(term->zero, false),
                            addition->adds};
    return qv_plan_step(plan,
                        (struct qv_step){is_real(addition) ? sparse_floats : sparse_words, &sparse,
                                         qv_plan_as(plan, term->source, result->type), result,
                                         false, result->size},
                        sizeof sparse);
}

static struct qv_tensor *plan_term(struct qv_run_plan *plan, const struct qv_addition *addition)
{
    const struct qv_term *term = addition->term;
    bool real = is_real(addition);
    if (real ? qv_range_magnitude(qv_plan_range(plan, term->source)) > FLT_MAX
             : !qv_plan_fits(plan, term->source, QV_INT32))
        return NULL;
    if (term->row_start)
        return plan_sparse(plan, addition);
    if (!qv_term_is_each(term))
        return qv_plan_convolution(plan, addition);
    bool bytes = !real && plan->tensors[term->source]->type == QV_UINT8;
    return plan_each(plan, addition,
                     qv_plan_as(plan, term->source, bytes ? QV_UINT8 : addition->result->type));
}

static bool takes_bias(const struct qv_term *term, size_t period)
{
    return !period || (!term->row_start && (qv_term_is_each(term) || term->filters % period == 0));
}

/* A term that takes words as they are, from a tensor that nothing else needs, or NULL. The others
 * can be added to that in place. */
static const struct qv_term *find_base(const struct qv_run_plan *plan, const struct qv_node *node)
{
    for (size_t k = 0; node->integer && k < node->affine.term_count; k++) {
        const struct qv_term *term = &node->affine.terms[k];
        if (qv_term_is_each(term) && term->filters == 1 && term->weight[0] == 1 &&
            term->zero == 0 && term->source > 0 && plan->readers[term->source] == 1 &&
            plan->tensors[term->source]->type == QV_INT32)
            return term;
    }
    return NULL;
}

struct qv_tensor *qv_plan_affine(struct qv_run_plan *plan, qv_id id)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    const struct qv_affine *affine = &node->affine;
    const struct qv_term *base = find_base(plan, node);
    struct qv_addition addition = {
        .result = base ? plan->tensors[base->source]
                       : qv_plan_tensor(plan, id, node->integer ? QV_INT32 : QV_FLOAT32),
        .adds = base != NULL,
        .bias = affine->bias};
    if (!addition.result || !affine->term_count)
        return NULL;
    size_t left = affine->term_count - (base != NULL);
    for (size_t k = 0; k < affine->term_count; k++) {
        addition.term = &affine->terms[k];
        if (addition.term == base)
            continue;
        if (--left == 0 && takes_bias(addition.term, affine->period))
            addition.period = affine->period;
        if (!plan_term(plan, &addition))
            return NULL;
        addition.adds = true;
    }
    if (addition.period == affine->period)
        return addition.result;
    addition.term = NULL;
    addition.period = affine->period;
    return plan_each(plan, &addition, addition.result);
}
