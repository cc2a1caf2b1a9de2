/* Pools: sums and maxima over a window. They work on stored values, without rescaling. */
#include "read/tflite_reader.h"

enum { POOL_WIDTH = 3, POOL_HEIGHT, POOL_ACTIVATION };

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
    for (size_t k = 0; weight && k < count; k++)
        weight[k] = factor;
    return (struct qv_term){.source = weight ? pool.source : QV_NO_NODE,
                            .weight = weight,
                            .window = pool.window,
                            .groups = pool.window.channels,
                            .filters = pool.window.channels};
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
