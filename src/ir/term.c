#include "ir/term.h"

#include "base/vector.h"

#include <math.h>

struct qv_term qv_term_dense(qv_id source, size_t inputs, size_t outputs, const double *weight)
{
    return (struct qv_term){.source = source,
                            .weight = weight,
                            .window = qv_window_pointwise(1, inputs),
                            .groups = 1,
                            .filters = (uint32_t)outputs};
}

struct qv_term qv_term_each(qv_id source, size_t size, size_t period, const double *weight)
{
    return (struct qv_term){.source = source,
                            .weight = weight,
                            .window = qv_window_pointwise(size / period, period),
                            .groups = (uint32_t)period,
                            .filters = (uint32_t)period};
}

struct qv_term qv_term_window_sum(qv_id source, const struct qv_window *window, double factor,
                                  double *weight)
{
    for (size_t k = 0; k < qv_window_taps(window) * window->channels; k++)
        weight[k] = factor;
    return (struct qv_term){.source = source,
                            .weight = weight,
                            .window = *window,
                            .groups = window->channels,
                            .filters = window->channels};
}

static bool axis_pointwise(const struct qv_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->count == axis->size;
}

static bool pointwise(const struct qv_term *term)
{
    return !term->row_start && axis_pointwise(&term->window.y) && axis_pointwise(&term->window.x);
}

bool qv_term_is_dense(const struct qv_term *term)
{
    return pointwise(term) && term->groups == 1 && qv_window_cells(&term->window) == 1;
}

bool qv_term_is_each(const struct qv_term *term)
{
    return pointwise(term) && term->groups == term->filters &&
           term->groups == term->window.channels;
}

size_t qv_term_weight_count(const struct qv_term *term, size_t size)
{
    return term->row_start ? term->row_start[size]
                           : qv_term_longest_row(term, size) * term->filters;
}

size_t qv_term_longest_row(const struct qv_term *term, size_t size)
{
    if (!term->row_start)
        return qv_window_taps(&term->window) * (term->window.channels / term->groups);
    size_t longest = 0;
    for (size_t i = 0; i < size; i++)
        if (term->row_start[i + 1] - term->row_start[i] > longest)
            longest = term->row_start[i + 1] - term->row_start[i];
    return longest;
}

size_t qv_term_row(const struct qv_term *term, size_t row, uint32_t *column, double *weight)
{
    size_t count = 0;
    if (term->row_start) {
        for (size_t k = term->row_start[row]; k < term->row_start[row + 1]; k++) {
            column[count] = term->column[k];
            weight[count] = term->weight[k];
            count += term->weight[k] != 0;
        }
        return count;
    }
    const struct qv_window *window = &term->window;
    size_t filter = row % term->filters;
    size_t depth = window->channels / term->groups;
    size_t first = filter / (term->filters / term->groups) * depth;
    for (struct qv_tap tap = qv_tap_first(window, row / term->filters); tap.valid;
         qv_tap_next(window, &tap))
        for (size_t c = 0; c < depth; c++) {
            column[count] = (uint32_t)(tap.source + first + c);
            weight[count] = term->weight[(tap.index * depth + c) * term->filters + filter];
            count += weight[count] != 0;
        }
    return count;
}

QV_INLINE double add_product(enum qv_product product, double sum, double weight, double x)
{
    if (product == QV_PRODUCT_FLOAT32)
        return (float)sum + (float)weight * (float)x;
    return sum + (product == QV_PRODUCT_ABSOLUTE ? fabs(weight) : weight) * x;
}

/* Adds one source cell's part to `width` sums, a block at a time so that they stay in registers. */
QV_INLINE void apply_cell(enum qv_product product, const double *weight, size_t stride,
                          const double *source, size_t depth, double *restrict sum, size_t width)
{
    size_t done = 0;
#define BLOCKS_OF(n)                                                                      \
    for (; done + (n) <= width; done += (n)) {                                            \
        double block[n];                                                                  \
        for (size_t f = 0; f < (n); f++)                                                  \
            block[f] = sum[done + f];                                                     \
        for (size_t c = 0; c < depth; c++) {                                              \
            _Pragma("omp simd") for (size_t f = 0; f < (n); f++) block[f] =               \
                add_product(product, block[f], weight[c * stride + done + f], source[c]); \
        }                                                                                 \
        for (size_t f = 0; f < (n); f++)                                                  \
            sum[done + f] = block[f];                                                     \
    }
    BLOCKS_OF(32)
    BLOCKS_OF(8)
    BLOCKS_OF(2)
    BLOCKS_OF(1)
#undef BLOCKS_OF
}

QV_INLINE void apply(const struct qv_term *term, enum qv_product product, const double *source,
                     double *restrict sum, size_t size)
{
    if (term->row_start) {
        for (size_t i = 0; i < size; i++) {
            double total = sum[i];
            for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
                total = add_product(product, total, term->weight[k], source[term->column[k]]);
            sum[i] = total;
        }
        return;
    }
    const struct qv_window *window = &term->window;
    size_t filters = term->filters;
    size_t depth = window->channels / term->groups;
    size_t width = filters / term->groups;
    for (size_t cell = 0; cell < qv_window_cells(window); cell++, sum += filters)
        for (struct qv_tap tap = qv_tap_first(window, cell); tap.valid; qv_tap_next(window, &tap)) {
            const double *weight = term->weight + tap.index * depth * filters;
            const double *x = source + tap.source;
            if (depth == 1 && width == 1)
                for (size_t f = 0; f < filters; f++)
                    sum[f] = add_product(product, sum[f], weight[f], x[f]);
            else
                for (size_t group = 0; group < term->groups; group++)
                    apply_cell(product, weight + group * width, filters, x + group * depth, depth,
                               sum + group * width, width);
        }
}

QV_VECTORISED static void apply_any(const struct qv_term *term, enum qv_product product,
                                    const double *source, double *sum, size_t size)
{
    if (product == QV_PRODUCT_DOUBLE)
        apply(term, QV_PRODUCT_DOUBLE, source, sum, size);
    else if (product == QV_PRODUCT_FLOAT32)
        apply(term, QV_PRODUCT_FLOAT32, source, sum, size);
    else
        apply(term, QV_PRODUCT_ABSOLUTE, source, sum, size);
}

void qv_term_apply(const struct qv_term *term, enum qv_product product, const double *source,
                   double *sum, size_t size)
{
    apply_any(term, product, source, sum, size);
}

QV_INLINE void pull_cell(const double *weight, size_t stride, const double *result, size_t width,
                         double *restrict source, size_t depth)
{
    for (size_t c = 0; c < depth; c++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t f = 0; f < width; f++)
            sum += weight[c * stride + f] * result[f];
        source[c] += sum;
    }
}

QV_VECTORISED QV_FUSED static void pull(const struct qv_term *term, const double *result,
                                        double *restrict source, size_t size)
{
    if (term->row_start) {
        for (size_t i = 0; i < size; i++)
            for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
                source[term->column[k]] += term->weight[k] * result[i];
        return;
    }
    const struct qv_window *window = &term->window;
    size_t filters = term->filters;
    size_t depth = window->channels / term->groups;
    size_t width = filters / term->groups;
    for (size_t cell = 0; cell < qv_window_cells(window); cell++, result += filters)
        for (struct qv_tap tap = qv_tap_first(window, cell); tap.valid; qv_tap_next(window, &tap)) {
            const double *weight = term->weight + tap.index * depth * filters;
            double *x = source + tap.source;
            if (depth == 1 && width == 1)
                for (size_t f = 0; f < filters; f++)
                    x[f] += weight[f] * result[f];
            else
                for (size_t group = 0; group < term->groups; group++)
                    pull_cell(weight + group * width, filters, result + group * width, width,
                              x + group * depth, depth);
        }
}

void qv_term_pull(const struct qv_term *term, const double *result, double *source, size_t size)
{
    pull(term, result, source, size);
}
