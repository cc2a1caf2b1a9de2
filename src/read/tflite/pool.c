/* Pools and reductions: sums and maxima over a window. */
#include "read/tflite/reader.h"

enum { POOL_WIDTH = 3, POOL_HEIGHT, POOL_ACTIVATION };
enum { REDUCE_KEEP_AXES };

static bool read_pool(struct tflite_reader *reader, const struct tflite_op *op,
                      struct qv_window *window, struct qv_range *clamp)
{
    *window = (struct qv_window){
        .y = {.kernel = (uint32_t)qv_tflite_option(op, POOL_HEIGHT, 0), .dilation = 1},
        .x = {.kernel = (uint32_t)qv_tflite_option(op, POOL_WIDTH, 0), .dilation = 1}};
    if (!qv_tflite_window(reader, op, 0, window))
        return false;
    if ((double)qv_window_taps(window) * window->channels > TFLITE_MOST_ELEMENTS)
        return qv_fail(reader->error, "its window is beyond the limit of %d values",
                       TFLITE_MOST_ELEMENTS);
    return qv_tflite_activation(reader, op, POOL_ACTIVATION, clamp);
}

static qv_id add_maximum(struct tflite_reader *reader, const struct tflite_op *op,
                         struct qv_pool pool)
{
    if (pool.source == QV_NO_NODE)
        return QV_NO_NODE;
    struct qv_node node = {
        .kind = QV_MAX, .name = op->outputs[0]->name, .size = op->outputs[0]->size, .pool = pool};
    return qv_graph_add(reader->graph, &node, reader->error);
}

bool qv_tflite_max_pool(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct qv_pool pool = {.source = op->inputs[0]->node};
    struct qv_range clamp;
    return read_pool(reader, op, &pool.window, &clamp) &&
           qv_tflite_bind(reader, op->outputs[0],
                          qv_tflite_clip(reader, op, add_maximum(reader, op, pool), clamp));
}

/* The sum of each channel over a window, times a weight. On failure it has no source. */
static struct qv_term window_sum(struct tflite_reader *reader, struct qv_pool pool, double factor)
{
    size_t count = qv_window_taps(&pool.window) * pool.window.channels;
    double *weight = TFLITE_KEEP(reader, double, count);
    if (!weight)
        return (struct qv_term){.source = QV_NO_NODE,
                                .window = pool.window,
                                .groups = pool.window.channels,
                                .filters = pool.window.channels};
    return qv_term_window_sum(pool.source, &pool.window, factor, weight);
}

static int32_t taps_inside(const struct qv_window *window, size_t cell)
{
    struct qv_tap tap = qv_tap_first(window, cell);
    return (int32_t)((tap.y_end - tap.y) * (tap.x_end - tap.x));
}

/* How many elements of the result pass before the divisors repeat. */
static size_t divisor_period(const struct qv_window *window)
{
    for (size_t cell = 1; cell < qv_window_cells(window); cell++)
        if (taps_inside(window, cell) != taps_inside(window, 0))
            return qv_window_cells(window) * window->channels;
    return 1;
}

/* A graph has no division, so a float mean multiplies by the reciprocal. That is exact for a power
 * of two, and otherwise within the error that proofs allow a float sum. */
static qv_id real_average(struct tflite_reader *reader, const struct tflite_op *op,
                          struct qv_pool pool)
{
    size_t period = divisor_period(&pool.window);
    struct qv_term term =
        window_sum(reader, pool, period == 1 ? 1.0 / taps_inside(&pool.window, 0) : 1);
    struct qv_affine affine = {.term_count = 1, .terms = &term};
    qv_id sum = qv_tflite_sum(reader, op, false, affine);
    if (period == 1)
        return sum;
    double *share = TFLITE_KEEP(reader, double, period);
    for (size_t i = 0; share && i < period; i++)
        share[i] = 1.0 / taps_inside(&pool.window, i / pool.window.channels);
    term = qv_term_each(share ? sum : QV_NO_NODE, period, period, share);
    return qv_tflite_sum(reader, op, false, affine);
}

static qv_id integer_average(struct tflite_reader *reader, const struct tflite_op *op,
                             struct qv_pool pool, struct qv_range clamp)
{
    size_t period = divisor_period(&pool.window);
    struct qv_table *tables = TFLITE_KEEP(reader, struct qv_table, period);
    for (size_t i = 0; tables && i < period; i++)
        tables[i].rule =
            (struct qv_rule){.rounding = QV_ROUND_DIVIDE,
                             .multiplier = taps_inside(&pool.window, i / pool.window.channels),
                             .low = (int32_t)clamp.lower,
                             .high = (int32_t)clamp.upper};
    struct qv_term term = window_sum(reader, pool, 1);
    /* Half the divisor is added to the sum, which a spare bit covers. */
    struct qv_affine affine = {.term_count = 1, .terms = &term, .bits = 32, .headroom = 1};
    return qv_tflite_map(reader, op, qv_tflite_sum(reader, op, true, affine), tables, period);
}

bool qv_tflite_average_pool(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct qv_pool pool = {.source = op->inputs[0]->node};
    struct qv_range clamp;
    if (!read_pool(reader, op, &pool.window, &clamp))
        return false;
    qv_id result = op->inputs[0]->type == TFLITE_FLOAT32
                       ? qv_tflite_clip(reader, op, real_average(reader, op, pool), clamp)
                       : integer_average(reader, op, pool, clamp);
    return qv_tflite_bind(reader, op->outputs[0], result);
}

/* The axes that a reduction removes, as a mask. */
static bool read_axes(struct tflite_reader *reader, const struct tflite_op *op, unsigned *mask)
{
    const struct qv_shape *input = &op->inputs[0]->shape;
    int64_t axes[QV_MOST_AXES];
    if (!qv_tflite_integers(reader, op->inputs[1], 0, QV_MOST_AXES, axes))
        return false;
    struct qv_shape shape = *input;
    *mask = 0;
    for (size_t k = 0, axis; k < op->inputs[1]->size; k++) {
        if (!qv_tflite_axis(reader, axes[k], input->rank, &axis))
            return false;
        *mask |= 1U << axis;
        shape.axis[axis] = 1;
    }
    if (!qv_tflite_flag(op, REDUCE_KEEP_AXES))
        shape = qv_tflite_drop_axes(input, *mask);
    return qv_tflite_set_shape(reader, op->outputs[0], &shape);
}

/* Reduced axes that are neighbours make the rows of an image, and a window takes one row. */
static bool read_reduction(struct tflite_reader *reader, const struct tflite_op *op,
                           struct qv_pool *pool)
{
    const struct qv_shape *shape = &op->inputs[0]->shape;
    unsigned mask;
    if (!read_axes(reader, op, &mask))
        return false;
    uint32_t rows = 1;
    uint32_t taps = 1;
    uint32_t channels = 1;
    for (size_t k = 0; k < shape->rank; k++) {
        bool reduced = mask >> k & 1;
        if (reduced && shape->axis[k] > 1 && channels > 1)
            return qv_fail(reader->error, "reducing axes that are not neighbours is not supported");
        *(reduced ? &taps : taps > 1 ? &channels : &rows) *= (uint32_t)shape->axis[k];
    }
    *pool = (struct qv_pool){op->inputs[0]->node,
                             {{rows, 1, 1, 1, 0, rows}, {taps, taps, 1, 1, 0, 1}, channels}};
    return true;
}

bool qv_tflite_reduce_max(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct qv_pool pool;
    if (!qv_tflite_same_units(op->inputs[0], op->outputs[0]))
        return qv_fail(reader->error, "its input needs the scale and zero point of the result");
    return read_reduction(reader, op, &pool) &&
           qv_tflite_bind(reader, op->outputs[0], add_maximum(reader, op, pool));
}

/* Divides the multiplier by a count, after shifting it left as far as that leaves room for. */
static void divide_rule(struct qv_rule *rule, uint32_t count)
{
    int shift = 31 - __builtin_clz(count);
    shift = shift < 31 + rule->exponent ? shift : 31 + rule->exponent;
    rule->multiplier = (int32_t)(((int64_t)rule->multiplier << shift) / count);
    rule->exponent -= shift;
}

static bool lower_total(struct tflite_reader *reader, const struct tflite_op *op, bool mean)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    struct qv_pool pool;
    if (!read_reduction(reader, op, &pool))
        return false;
    uint32_t count = mean ? pool.window.x.kernel : 1;
    bool real = input->type == TFLITE_FLOAT32;
    struct qv_term term = window_sum(reader, pool, real ? 1.0 / count : 1);
    struct qv_affine affine = {.term_count = 1, .terms = &term};
    if (real)
        return qv_tflite_bind(reader, result, qv_tflite_sum(reader, op, false, affine));
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (!table || !qv_tflite_rule(reader, op, QV_ROUND_DOUBLE, (double)input->scale / result->scale,
                                  qv_type_range(qv_tflite_type(result)), &table->rule))
        return false;
    divide_rule(&table->rule, count);
    term.zero = input->zero;
    affine.bits = 32;
    return qv_tflite_bind(reader, result, qv_tflite_rescale(reader, op, affine, table, 1));
}

bool qv_tflite_mean(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_total(reader, op, true);
}

bool qv_tflite_reduce_sum(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_total(reader, op, false);
}

/* Converters multiply the sizes of a shape with this. */
bool qv_tflite_reduce_product(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    int64_t sizes[QV_MOST_AXES];
    unsigned mask;
    double *product = TFLITE_BORROW(reader, double, 1);
    if (!product || !read_axes(reader, op, &mask) ||
        !qv_tflite_integers(reader, input, 0, QV_MOST_AXES, sizes))
        return false;
    *product = 1;
    for (size_t i = 0; i < input->size; i++)
        *product *= (double)sizes[i];
    result->values = product;
    return (result->size == 1 && result->type == input->type && fabs(*product) < INT32_MAX) ||
           qv_fail(reader->error, "only the product of all sizes of a shape is supported");
}
