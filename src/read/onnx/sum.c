/* Making pending sums, and finding those that are whole. */
#include "read/onnx/sum.h"

void qv_onnx_note_inexact(struct lowering *lowering, qv_id source)
{
    const struct qv_node *nodes = lowering->graph->nodes;
    while (source && (nodes[source].kind != QV_MAP || nodes[source].map.tables[0].slope))
        source = qv_node_source(&nodes[source], 0);
    lowering->too_wide |= source == 0;
}

/* Multiplies each weight by the scale of the element that it reads. */
static void take_in_scale(const struct value *value, struct qv_term *term, size_t size)
{
    double *weight = weights_of(term);
    size_t count = qv_term_weight_count(term, size);
    if (term->row_start) {
        for (size_t k = 0; k < count; k++)
            weight[k] *= qv_onnx_scale(value, term->column[k]);
        return;
    }
    size_t depth = term->window.channels / term->groups;
    size_t width = term->filters / term->groups;
    for (size_t row = 0; row < count / term->filters; row++)
        for (size_t group = 0; group < term->groups; group++) {
            double scale = qv_onnx_scale(value, group * depth + row % depth);
            for (size_t f = 0; f < width; f++)
                *weight++ *= scale;
        }
}

/* The weights of a lone convolution fall into one lane per filter; otherwise there is one lane. */
static size_t lane_count(const struct sum *sum)
{
    return sum->term_count == 1 && !sum->terms[0].row_start ? sum->terms[0].filters : 1;
}

/* Visits every weight of a sum as `*weight`, with its `lane`. */
#define EACH_WEIGHT(sum, lanes)                                                              \
    for (const struct qv_term *term = (sum)->terms; term < (sum)->terms + (sum)->term_count; \
         term++)                                                                             \
        for (double *weight = weights_of(term),                                              \
                    *end = weight + qv_term_weight_count(term, (sum)->size);                 \
             weight < end;)                                                                  \
            for (size_t lane = 0; lane < (lanes); lane++, weight++)

/* Bounds the magnitudes that an element of each lane adds up. */
static bool measure(struct lowering *lowering, const struct sum *sum, size_t lanes, double *mass)
{
    for (const struct qv_term *term = sum->terms; term < sum->terms + sum->term_count; term++) {
        size_t rows = term->row_start ? sum->size : term->filters;
        double *total = TAKE(lowering, double, rows);
        if (!total)
            return false;
        for (size_t i = 0; term->row_start && i < rows; i++)
            for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
                total[i] += fabs(term->weight[k]);
        size_t count = term->row_start ? 0 : qv_term_weight_count(term, sum->size);
        for (size_t first = 0; first < count; first += rows)
            for (size_t i = 0; i < rows; i++)
                total[i] += fabs(term->weight[first + i]);
        for (size_t i = lanes; i < rows; i++)
            total[0] = qv_max(total[0], total[i]);
        struct qv_range source = lowering->graph->nodes[term->source].range;
        double reach = qv_max(fabs(source.lower - term->zero), fabs(source.upper - term->zero));
        for (size_t lane = 0; lane < lanes; lane++)
            mass[lane] += total[lane] * qv_max(reach, 1);
    }
    return true;
}

/* Finds for each lane the largest power of two that divides its weights. False unless every partial
 * sum is then exact. */
static bool find_grains(struct lowering *lowering, const struct sum *sum, size_t lanes,
                        const double *mass, double *unit)
{
    for (size_t lane = 0; lane < lanes; lane++)
        unit[lane] = 1;
    EACH_WEIGHT (sum, lanes)
        unit[lane] = qv_min(unit[lane], qv_onnx_grain(*weight));
    double finest = 1;
    for (size_t lane = 0; lane < lanes; lane++) {
        if (!(mass[lane] / unit[lane] <= exact_limit(lowering)) || !unit_safe(unit[lane]))
            return false;
        finest = qv_min(finest, unit[lane]);
    }
    for (size_t lane = 0; lane < lanes; lane++)
        unit[lane] = mass[lane] == 0 ? finest : unit[lane];
    return true;
}

enum { MOST_LEVEL = 1 << 15, UNIT_ROUNDINGS = 4 };

/* Finds for each lane a unit of which its weights are small multiples, up to a few roundings, as
 * those of a quantised layer are. */
static bool find_units(const struct lowering *lowering, const struct sum *sum, size_t lanes,
                       double *unit)
{
    double tolerance = UNIT_ROUNDINGS * (lowering->single ? 0x1p-24 : 0x1p-53);
    for (size_t lane = 0; lane < lanes; lane++)
        unit[lane] = INFINITY;
    EACH_WEIGHT (sum, lanes)
        unit[lane] = qv_min(unit[lane], *weight == 0 ? INFINITY : fabs(*weight));
    for (size_t lane = 0; lane < lanes; lane++)
        unit[lane] = isinf(unit[lane]) ? 1 : unit[lane];
    EACH_WEIGHT (sum, lanes) {
        double level = fabs(*weight / unit[lane]);
        if (!(level <= MOST_LEVEL && fabs(level - rint(level)) <= tolerance * level) ||
            !unit_safe(unit[lane]))
            return false;
    }
    return true;
}

static bool find_whole_form(struct lowering *lowering, struct sum *sum, bool may_be_exact)
{
    for (size_t k = 0; k < sum->term_count; k++)
        if (!lowering->graph->nodes[sum->terms[k].source].integer)
            return true;
    size_t lanes = lane_count(sum);
    double *mass = TAKE(lowering, double, lanes);
    double *unit = TAKE(lowering, double, lanes);
    if (!mass || !unit || !measure(lowering, sum, lanes, mass))
        return false;
    sum->exact = may_be_exact && find_grains(lowering, sum, lanes, mass, unit);
    if (!sum->exact && !find_units(lowering, sum, lanes, unit))
        return true;
    if (!sum->exact)
        qv_onnx_note_inexact(lowering, sum->terms[0].source);
    for (size_t lane = 0; lane < lanes; lane++)
        sum->mass = qv_max(sum->mass, ceil(mass[lane] / unit[lane] * (sum->exact ? 1 : 1.001)));
    if (!(sum->mass <= exact_limit(lowering)))
        return true;
    sum->whole = true;
    sum->roundings += sum->exact ? 0 : UNIT_ROUNDINGS;
    sum->unit = qv_onnx_list_shortest(unit, lanes);
    if (sum->exact && !sum->unit.period && sum->unit.all == 1)
        return true;
    EACH_WEIGHT (sum, lanes)
        *weight = rint(*weight / unit[lane]);
    return true;
}

struct sum *qv_onnx_begin_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                              const struct value *result)
{
    struct sum *sum = TAKE(lowering, struct sum, 1);
    struct qv_term *terms = TAKE(lowering, struct qv_term, count);
    if (!sum || !terms)
        return NULL;
    *sum = (struct sum){.size = result->size,
                        .term_count = count,
                        .terms = terms,
                        .unit = list_of(1),
                        .name = result->name};
    for (size_t k = 0; k < count; k++) {
        terms[k] = addends[k].term;
        terms[k].source = addends[k].value->node;
    }
    return sum;
}

static void start_from(struct value *value, struct sum *sum)
{
    value->sum = sum;
    value->chain.count = 0;
    value->data = NULL;
    value->origin = NULL;
    value->stored_scale = value->stored_zero = 0;
}

static bool scaled(const struct value *value)
{
    return value->chain.count > (qv_onnx_zero(value) != 0);
}

/* A quotient may have been rounded, even if the weights cancel its divisor. */
static bool scale_may_be_exact(const struct value *value)
{
    const struct step *step = &value->chain.steps[value->chain.count - 1];
    for (size_t i = 0; i == 0 || i < step->a.period; i++) {
        double a = pick(&step->a, i);
        if ((a != 0 && !unit_safe(a)) ||
            (step->operation == STEP_DIVIDE && fabs(a) != qv_onnx_grain(a)))
            return false;
    }
    return true;
}

bool qv_onnx_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                 enum layer layer, struct value *result)
{
    struct sum *sum = qv_onnx_begin_sum(lowering, addends, count, result);
    if (!sum)
        return false;
    sum->layer = layer;
    bool may_be_exact = true;
    for (size_t k = 0; k < count; k++) {
        sum->terms[k].zero = qv_onnx_zero(addends[k].value);
        if (scaled(addends[k].value)) {
            take_in_scale(addends[k].value, &sum->terms[k], sum->size);
            sum->roundings = 1;
            may_be_exact &= scale_may_be_exact(addends[k].value);
        }
    }
    start_from(result, sum);
    return find_whole_form(lowering, sum, may_be_exact);
}

bool qv_onnx_integer_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                         int bits, struct value *result)
{
    struct sum *sum = qv_onnx_begin_sum(lowering, addends, count, result);
    if (!sum)
        return false;
    sum->whole = sum->exact = true;
    sum->bits = bits;
    size_t lanes = lane_count(sum);
    double *mass = TAKE(lowering, double, lanes);
    if (!mass || !measure(lowering, sum, lanes, mass))
        return false;
    for (size_t lane = 0; lane < lanes; lane++)
        sum->mass = qv_max(sum->mass, mass[lane]);
    start_from(result, sum);
    return true;
}

bool qv_onnx_add_bias(struct lowering *lowering, struct sum *sum, const struct list *bias)
{
    size_t period = qv_onnx_list_period(bias, qv_onnx_list_period(&sum->bias, 1));
    double *total = TAKE(lowering, double, period);
    if (!total)
        return false;
    for (size_t i = 0; i < period; i++)
        total[i] = pick(&sum->bias, i) + pick(bias, i);
    sum->bias = qv_onnx_list_shortest(total, period);
    sum->mass += qv_range_magnitude(qv_onnx_list_range(bias));
    return true;
}

bool qv_onnx_identity_sum(struct lowering *lowering, struct value *value, double zero)
{
    double *one = qv_onnx_keep(lowering, 1);
    if (!one)
        return false;
    *one = 1;
    struct addend addend = {value, qv_term_each(0, value->size, 1, one)};
    addend.term.zero = zero;
    return qv_onnx_integer_sum(lowering, &addend, 1, 0, value);
}

static bool unit_to_step(struct lowering *lowering, struct value *value, struct list unit)
{
    if (!unit.period && unit.all == 1)
        return true;
    struct step *steps = TAKE(lowering, struct step, value->chain.count + 1);
    if (!steps)
        return false;
    steps[0] = (struct step){STEP_MULTIPLY, .a = unit};
    for (size_t k = 0; k < value->chain.count; k++)
        steps[k + 1] = value->chain.steps[k];
    value->chain = (struct chain){steps, value->chain.count + 1, lowering->single};
    return true;
}

bool qv_onnx_commit(struct lowering *lowering, struct value *value)
{
    const struct sum *sum = value->sum;
    size_t period = sum->bias.period ? sum->bias.period : sum->bias.all != 0;
    double *bias = qv_onnx_keep(lowering, period);
    struct qv_term *terms =
        qv_arena_copy(&lowering->graph->arena, sum->terms, sum->term_count, sizeof *terms);
    if (!bias || !terms)
        return qv_fail_memory(lowering->error);
    for (size_t i = 0; i < period; i++)
        bias[i] = pick(&sum->bias, i);
    struct qv_node node = {.kind = QV_AFFINE,
                           .name = sum->name,
                           .integer = sum->whole,
                           .scale = sum->whole && !sum->unit.period ? sum->unit.all : 0,
                           .affine = {.term_count = sum->term_count,
                                      .terms = terms,
                                      .period = period,
                                      .bias = bias,
                                      .bits = sum->bits,
                                      .band = sum->whole ? 0 : sum->band,
                                      .roundings = sum->whole ? 0 : sum->roundings}};
    return qv_onnx_add_node(lowering, value, node) && unit_to_step(lowering, value, sum->unit);
}
