/* Choosing a kernel for a convolution, and packing its weights.
 *
 * Few filters would leave lanes idle, so several cells of a line may be joined into one that has
 * all their filters and a wider window. Joined cells and groups bring zero weights, which change no
 * sum; the other products keep their order. */
#include "run/plan.h"

#include <string.h>

enum { MOST_JOINED = 16, MOST_GROUPS = 64, MOST_PACKED = 1 << 27 };

static const struct {
    enum qv_type source, weight;
    size_t products; /* per word of weights */
} formats[QV_OPERANDS_COUNT] = {
    [QV_DENSE_BYTES] = {QV_UINT8, QV_INT8, 4},
    [QV_DENSE_HALVES] = {QV_INT16, QV_INT16, 2},
    [QV_DENSE_WORDS] = {QV_INT32, QV_INT64, 1},
    [QV_DENSE_FLOATS] = {QV_FLOAT32, QV_FLOAT32, 1},
    [QV_DEPTHWISE_BYTES] = {QV_UINT8, QV_INT16, 1},
    [QV_DEPTHWISE_WORDS] = {QV_INT32, QV_INT64, 1},
    [QV_DEPTHWISE_FLOATS] = {QV_FLOAT32, QV_FLOAT32, 1},
};

struct packer {
    struct qv_run_plan *plan;
    const struct qv_term *term;
    enum qv_operands operands;
    bool real, depthwise;
    bool quads; /* QV_DEPTHWISE_QUADS will do, given whole panels */
    struct qv_image image;
    size_t joined;
    size_t filters, vectors; /* of a joined cell */
    size_t taps;
    uint32_t *weight;
    uint32_t *total; /* of each filter's integer weights */
};

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static struct qv_range weight_range(const struct qv_term *term, size_t size)
{
    double lower = 0;
    double upper = 0;
    size_t count = qv_term_weight_count(term, size);
#pragma omp simd reduction(min : lower) reduction(max : upper)
    for (size_t k = 0; k < count; k++) {
        lower = qv_min(lower, term->weight[k]);
        upper = qv_max(upper, term->weight[k]);
    }
    return (struct qv_range){lower, upper};
}

/* Takes the narrowest operands that hold the weights, the source and the border. */
static bool choose_operands(struct packer *packer, size_t size)
{
    struct qv_run_plan *plan = packer->plan;
    const struct qv_term *term = packer->term;
    struct qv_range weights = weight_range(term, size);
    enum qv_operands floats = packer->depthwise ? QV_DEPTHWISE_FLOATS : QV_DENSE_FLOATS;
    enum qv_operands bytes = packer->depthwise ? QV_DEPTHWISE_BYTES : QV_DENSE_BYTES;
    enum qv_operands end = packer->real ? floats + 1 : floats;
    for (enum qv_operands operands = packer->real ? floats : bytes; operands < end; operands++) {
        enum qv_type type = formats[operands].source;
        if (!plan->kernels->sum[operands] ||
            !qv_range_inside(weights, qv_type_range(formats[operands].weight)) ||
            !(packer->real || qv_plan_fits(plan, term->source, type)))
            continue;
        size_t before = plan->step_count;
        packer->operands = operands;
        packer->quads = operands == QV_DEPTHWISE_BYTES && plan->kernels->sum[QV_DEPTHWISE_QUADS] &&
                        qv_range_inside(weights, qv_type_range(QV_INT8));
        packer->image =
            qv_plan_image(plan, qv_plan_as(plan, term->source, type), &term->window, term->zero);
        if (packer->image.tensor)
            return true;
        plan->step_count = before;
    }
    return false;
}

/* Vector operations for one cell, roughly. */
static double cost(const struct packer *packer, size_t joined)
{
    const struct qv_window *window = &packer->term->window;
    size_t columns = (joined - 1) * window->x.stride + window->x.kernel;
    if (window->x.dilation > 1 || window->x.stride > window->x.kernel)
        columns = joined * window->x.kernel;
    size_t line = packer->depthwise
                      ? window->x.kernel
                      : divide_up(columns * window->channels, formats[packer->operands].products);
    size_t vectors = divide_up(joined * packer->term->filters, packer->plan->kernels->lanes);
    return (double)(line * window->y.kernel + 3) * (double)vectors / (double)joined;
}

static size_t choose_joined(const struct packer *packer)
{
    const struct qv_axis *x = &packer->term->window.x;
    size_t best = 1;
    for (size_t joined = 2; joined <= MOST_JOINED && (!packer->depthwise || x->stride == 1);
         joined++)
        if (x->count % joined == 0 && cost(packer, joined) < 0.9 * cost(packer, best))
            best = joined;
    return best;
}

/* Places `count` weights of neighbouring filters, as product `part` of their words at one tap. */
static void place(const struct packer *packer, size_t tap, size_t part, size_t filter,
                  const double *weight, size_t count)
{
    const struct qv_kernels *kernels = packer->plan->kernels;
    size_t widest = kernels->lanes * (packer->depthwise ? 1 : kernels->widest);
    size_t all = kernels->lanes * packer->vectors;
    size_t bits = 8 * qv_type_size(formats[packer->operands].weight);
    uint32_t mask = bits < 32 ? (1U << bits) - 1 : UINT32_MAX;
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    part = formats[packer->operands].products - 1 - part;
#endif
    for (size_t end = filter + count; filter < end;) {
        size_t start = filter & ~(widest - 1);
        size_t width = all - start < widest ? all - start : widest;
        size_t run = (start + width < end ? start + width : end) - filter;
        uint32_t *word = packer->weight + start * packer->taps + tap * width + filter - start;
        uint32_t *total = packer->total + filter;
        for (size_t i = 0; i < run; i++) {
            uint32_t value = mask < UINT32_MAX ? (uint32_t)(int32_t)weight[i]
                                               : qv_plan_word(weight[i], packer->real);
            word[i] |= (value & mask) << (part * bits);
            total[i] += value;
        }
        filter += run;
        weight += run;
    }
}

/* The column of the kernel that a cell has at a column of the joined window, or SIZE_MAX. */
static size_t kernel_column(const struct qv_axis *x, size_t cell, size_t column)
{
    size_t along = column - cell * x->stride;
    bool met = column >= cell * x->stride && along % x->dilation == 0;
    return met && along / x->dilation < x->kernel ? along / x->dilation : SIZE_MAX;
}

/* Covers what a joined window reads with words, and counts them. With `places`, also says where
 * they are and packs the weights. */
static size_t walk_dense(const struct packer *packer, uint32_t *places)
{
    const struct qv_term *term = packer->term;
    const struct qv_window *window = &term->window;
    const struct qv_axis *x = &window->x;
    size_t columns = (packer->joined - 1) * x->stride + (size_t)(x->kernel - 1) * x->dilation + 1;
    size_t products = formats[packer->operands].products;
    size_t depth = window->channels / term->groups;
    size_t width = term->filters / term->groups;
    size_t taps = 0;
    size_t start = 0;
    for (size_t at = 0; at < window->y.kernel * columns; at++) {
        size_t y = at / columns;
        size_t own[MOST_JOINED];
        bool read = false;
        for (size_t cell = 0; cell < packer->joined; cell++) {
            own[cell] = kernel_column(x, cell, at % columns);
            read |= own[cell] != SIZE_MAX;
        }
        size_t element =
            (y * window->y.dilation * packer->image.width + at % columns) * window->channels;
        for (size_t c = 0; read && c < window->channels; c++, element++) {
            if (!taps || element >= start + products) {
                start = element;
                taps++;
            }
            if (!places)
                continue;
            places[taps - 1] = (uint32_t)(start * qv_type_size(packer->image.tensor->type));
            size_t first = c / depth * width;
            for (size_t cell = 0; cell < packer->joined; cell++) {
                size_t row = (y * x->kernel + own[cell]) * depth + c % depth;
                if (own[cell] != SIZE_MAX)
                    place(packer, taps - 1, element - start, cell * term->filters + first,
                          term->weight + row * term->filters + first, width);
            }
        }
    }
    return taps;
}

/* Turns QV_DENSE_BYTES into QV_DENSE_PAIRS where that pays and the taps lie side by side. */
static void pair_taps(struct packer *packer, uint32_t *places)
{
    enum { FEWEST_TAPS = 12 };
    size_t lanes = packer->plan->kernels->lanes;
    if (packer->operands != QV_DENSE_BYTES || packer->vectors > 1 || packer->taps < FEWEST_TAPS ||
        packer->taps % 2)
        return;
    for (size_t tap = 0; tap < packer->taps; tap += 2)
        if (places[tap + 1] != places[tap] + sizeof(uint32_t))
            return;
    packer->operands = QV_DENSE_PAIRS;
    packer->taps /= 2;
    for (size_t tap = 0; tap < packer->taps; tap++) {
        places[tap] = places[2 * tap];
        for (size_t even = 0; even < lanes; even += 2) {
            uint32_t *first = packer->weight + 2 * tap * lanes + even;
            uint32_t *second = first + lanes;
            uint32_t odd_first = first[1];
            first[1] = second[1];
            second[1] = second[0];
            second[0] = odd_first;
        }
    }
}

/* Turns QV_DEPTHWISE_BYTES into QV_DEPTHWISE_QUADS where it can. */
static void form_quads(struct packer *packer)
{
    if (!packer->quads || packer->vectors % 4)
        return;
    size_t lanes = packer->plan->kernels->lanes;
    size_t taps = packer->taps;
    uint32_t *quads = QV_NEW(&packer->plan->arena, uint32_t, packer->vectors * lanes * taps);
    if (!quads)
        return;
    for (size_t f = 0; f < packer->filters; f++) {
        size_t within = f % (4 * lanes);
        const uint32_t *from = packer->weight + (f - f % lanes) * taps + f % lanes;
        uint32_t *to = quads + (f - within) * taps + f % 4 * lanes + within / 4;
        for (size_t tap = 0; tap < taps; tap++)
            to[tap * 4 * lanes] = (from[tap * lanes] & UINT8_MAX) << f % 4 * 8;
    }
    packer->weight = quads;
    packer->operands = QV_DEPTHWISE_QUADS;
}

/* Gives the places of the taps. */
static const uint32_t *pack(struct packer *packer)
{
    struct qv_run_plan *plan = packer->plan;
    const struct qv_term *term = packer->term;
    size_t lanes = packer->vectors * plan->kernels->lanes;
    packer->taps = packer->depthwise ? qv_window_taps(&term->window) : walk_dense(packer, NULL);
    if (packer->taps > MOST_PACKED / lanes)
        return NULL;
    packer->weight = QV_NEW(&plan->arena, uint32_t, packer->taps * lanes);
    packer->total = QV_NEW(&plan->arena, uint32_t, lanes);
    if (!packer->weight || !packer->total)
        return NULL;
    if (packer->depthwise) {
        for (size_t tap = 0; tap < packer->taps; tap++)
            for (size_t filter = 0; filter < packer->filters; filter += term->filters)
                place(packer, tap, 0, filter, term->weight + tap * term->filters, term->filters);
        form_quads(packer);
        return qv_plan_taps(plan, packer->image, &term->window);
    }
    uint32_t *places = QV_NEW(&plan->arena, uint32_t, packer->taps);
    if (!places)
        return NULL;
    walk_dense(packer, places);
    pair_taps(packer, places);
    return places;
}

/* The border holds the zero point, so its share and the offset's are the same in every cell. */
static const uint32_t *fold_bias(const struct packer *packer, const struct qv_addition *addition)
{
    uint32_t shift =
        (uint32_t)packer->image.tensor->offset - qv_plan_word(packer->term->zero, false);
    uint32_t *bias = packer->total;
    for (size_t f = 0; f < packer->filters; f++)
        bias[f] =
            shift * packer->total[f] +
            qv_plan_word(addition->period ? addition->bias[f % addition->period] : 0, packer->real);
    return bias;
}

/* Skipping needs taps that lie side by side, and pays only for many of them and of the filters. */
static bool may_skip(const struct packer *packer, const uint32_t *places)
{
    enum { FEWEST_TAPS = 32 };
    bool may = (packer->operands == QV_DENSE_BYTES || packer->operands == QV_DENSE_FLOATS) &&
               packer->taps >= FEWEST_TAPS &&
               packer->filters >= packer->plan->kernels->fewest_skipping;
    for (size_t tap = 0; may && tap < packer->taps; tap++)
        may = places[tap] == tap * sizeof(uint32_t);
    return may;
}

struct qv_tensor *qv_plan_convolution(struct qv_run_plan *plan, const struct qv_addition *addition)
{
    const struct qv_term *term = addition->term;
    struct qv_tensor *result = addition->result;
    struct packer packer = {plan, term, .real = result->type == QV_FLOAT32};
    packer.depthwise =
        term->groups > 1 && term->groups == term->filters && term->groups == term->window.channels;
    if ((!packer.depthwise && term->groups > MOST_GROUPS) ||
        !choose_operands(&packer, result->size))
        return NULL;
    packer.quads &= !addition->adds;
    packer.joined = choose_joined(&packer);
    packer.filters = packer.joined * term->filters;
    packer.vectors = divide_up(packer.filters, plan->kernels->lanes);
    /* Idle lanes add 0 times rubbish to the next cell's sum, which as a float may not be 0. */
    if (packer.real && addition->adds && packer.filters % plan->kernels->lanes)
        return NULL;
    const uint32_t *taps = pack(&packer);
    if (!taps)
        return NULL;
    struct qv_sum sum = {{packer.filters, packer.taps,
                          qv_plan_cells(plan, packer.image, &term->window, packer.joined), taps,
                          &term->window},
                         packer.weight,
                         fold_bias(&packer, addition),
                         addition->adds,
                         !addition->adds && may_skip(&packer, taps)};
    if (result->slack < QV_MOST_CELLS * packer.filters)
        result->slack = QV_MOST_CELLS * packer.filters;
    return qv_plan_step(
        plan,
        (struct qv_step){plan->kernels->sum[packer.operands], &sum, packer.image.tensor, result,
                         false, (sum.skips ? QV_SKIPPING_ROWS : QV_CELL_GRAIN) * packer.filters},
        sizeof sum);
}
