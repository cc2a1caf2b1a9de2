/* Random sums, pools and equilibria. */
#include "differential/maker.h"

enum { MOST_WINDOW_RESULTS = 36 };

/* What the terms of one sum have in common. */
struct sum_recipe {
    bool integer;
    double largest; /* weight */
    size_t size, period;
};

static double *random_weights(struct maker *maker, const struct sum_recipe *recipe, size_t count)
{
    double *weights = MAKER_NEW(maker, double, count);
    bool sparse = maker_one_in(maker, 4);
    for (size_t k = 0; k < count; k++) {
        double share = sparse && maker_one_in(maker, 2) ? 0 : maker_real(maker, -1, 1);
        if (recipe->integer)
            weights[k] = rint(share * (recipe->largest + 0.49));
        else
            weights[k] =
                (float)((maker->style.dyadic ? rint(share * 8) / 8 : share) * recipe->largest);
    }
    return weights;
}

static struct sum_recipe choose_recipe(struct maker *maker, qv_id source, size_t size)
{
    const struct maker_style *style = &maker->style;
    const struct qv_node *node = maker_node(maker, source);
    struct sum_recipe recipe = {.size = size, .period = size};
    recipe.integer = node->integer && !style->loop && !(style->floats && maker_one_in(maker, 3));
    if (!recipe.integer) {
        recipe.largest =
            ldexp(1, style->extreme ? maker_between(maker, -66, 80) : maker_between(maker, -8, 3));
        return recipe;
    }
    double largest = style->binary    ? 1
                     : style->low_bit ? maker_between(maker, 1, 3)
                     : style->big && maker_one_in(maker, 2)
                         ? 0x1p28
                         : MAKER_CHOOSE(maker, 1, 3, 7, 127, 127, 32767);
    double reach = qv_range_magnitude(node->range) * (double)node->size + 1;
    recipe.largest = qv_max(1, floor(qv_min(largest, (style->big ? 0x1p44 : 0x1p30) / reach)));
    return recipe;
}

static uint32_t random_divisor(struct maker *maker, size_t number, int most)
{
    uint32_t divisor = (uint32_t)maker_between(maker, 1, most);
    while (number % divisor)
        divisor--;
    return divisor;
}

static struct qv_axis random_axis(struct maker *maker, size_t size, bool dilated)
{
    struct qv_axis axis = {.size = (uint32_t)size, .kernel = 1, .stride = 1, .dilation = 1};
    if (size > 1) {
        axis.kernel = (uint32_t)maker_between(maker, 2, 3);
        axis.stride = (uint32_t)maker_between(maker, 1, 2);
        axis.dilation = dilated && maker_one_in(maker, 4) ? 2 : 1;
        axis.pad = (uint32_t)maker_between(maker, 0, 1);
    }
    axis.count = (axis.size - 1) / axis.stride + 1;
    return axis;
}

/* Reads a node as an image of some shape. */
static struct qv_window random_window(struct maker *maker, qv_id source, bool dilated)
{
    size_t size = maker_node(maker, source)->size;
    struct qv_window window = {.channels = random_divisor(maker, size, size > 3 ? 3 : 1)};
    uint32_t height = random_divisor(maker, size / window.channels, 3);
    window.y = random_axis(maker, height, dilated);
    window.x = random_axis(maker, size / window.channels / height, dilated);
    return window;
}

static struct qv_term dense_term(struct maker *maker, qv_id source, const struct sum_recipe *recipe)
{
    size_t inputs = maker_node(maker, source)->size;
    return qv_term_dense(source, inputs, recipe->size,
                         random_weights(maker, recipe, inputs * recipe->size));
}

static struct qv_term convolution(struct maker *maker, qv_id source, struct sum_recipe *recipe)
{
    struct qv_term term = {.source = source, .window = random_window(maker, source, true)};
    term.groups = maker_one_in(maker, 2) ? 1 : term.window.channels;
    term.filters = term.groups * (uint32_t)maker_between(maker, 1, 2);
    if (qv_window_cells(&term.window) * term.filters > MOST_WINDOW_RESULTS)
        return dense_term(maker, source, recipe);
    recipe->size = qv_window_cells(&term.window) * term.filters;
    recipe->period = term.filters;
    term.weight = random_weights(maker, recipe, qv_term_weight_count(&term, recipe->size));
    return term;
}

/* With `copies` it only moves elements about, pads and changes signs. */
static struct qv_term sparse_term(struct maker *maker, qv_id source,
                                  const struct sum_recipe *recipe, bool copies)
{
    size_t size = recipe->size;
    uint32_t *start = MAKER_NEW(maker, uint32_t, size + 1);
    uint32_t *column = MAKER_NEW(maker, uint32_t, 3 * size);
    double *weight = random_weights(maker, recipe, 3 * size);
    for (size_t i = 0; i < size; i++)
        start[i + 1] =
            start[i] + (uint32_t)(copies ? !maker_one_in(maker, 6) : maker_between(maker, 0, 3));
    for (size_t k = 0; k < 3 * size; k++) {
        column[k] = qv_random_below(&maker->random, maker_node(maker, source)->size);
        weight[k] = copies ? MAKER_CHOOSE(maker, 1, 1, -1) : weight[k];
    }
    return (struct qv_term){
        .source = source, .weight = weight, .row_start = start, .column = column};
}

static struct qv_node plain_sum(const struct sum_recipe *recipe, const struct qv_term *terms,
                                size_t count)
{
    return (struct qv_node){.kind = QV_AFFINE,
                            .size = recipe->size,
                            .integer = recipe->integer,
                            .affine = {.term_count = count, .terms = terms}};
}

/* An accumulator is mostly wide enough, and now and then about to overflow. */
static void choose_device(struct maker *maker, struct qv_node *node, double magnitude)
{
    if (!node->integer && maker_one_in(maker, 6)) {
        node->affine.band = magnitude * ldexp(1, -maker_between(maker, 4, 24));
        node->affine.roundings = (uint32_t)maker_between(maker, 0, 2);
    } else if (node->integer && maker_one_in(maker, 40)) {
        node->affine.headroom = maker_between(maker, 0, 1);
        node->affine.bits = (int)qv_clamp(log2(magnitude + 1) + maker_between(maker, 1, 3), 4, 48);
    } else if (node->integer && !maker->style.big) {
        node->affine.bits = 32;
    }
}

/* Adds the sum with a bias that brings each channel near 0. */
static qv_id add_centred(struct maker *maker, struct qv_node node, size_t period)
{
    qv_id plain = maker_add(maker, node);
    double *bias = MAKER_NEW(maker, double, period);
    bool far = maker->style.big && maker_one_in(maker, 3);
    double offset = far ? maker_real(maker, -0x1p31, 0x1p31) : 0;
    double magnitude = 0;
    for (size_t c = 0; c < period; c++) {
        struct qv_range seen = maker_seen(maker, plain, c, period);
        double width = seen.upper - seen.lower + node.integer;
        double place =
            maker->style.dyadic ? maker_between(maker, -4, 4) / 8.0 : maker_real(maker, -0.6, 0.6);
        bias[c] =
            maker_round(place * width - seen.lower / 2 - seen.upper / 2 + offset, node.integer);
        magnitude =
            qv_max(magnitude, qv_max(fabs(seen.lower + bias[c]), fabs(seen.upper + bias[c])));
    }
    node.affine.period = period;
    node.affine.bias = bias;
    choose_device(maker, &node, magnitude);
    return maker_add(maker, node);
}

/* Completes a first term with a zero point, and perhaps a residual from an earlier node. */
static qv_id add_sum(struct maker *maker, struct qv_term first, const struct sum_recipe *recipe)
{
    struct qv_term *terms = MAKER_NEW(maker, struct qv_term, 2);
    terms[0] = first;
    terms[0].trained = true;
    terms[0].zero = recipe->integer && maker_one_in(maker, 3) ? maker_between(maker, -5, 5) : 0;
    qv_id other = qv_random_below(&maker->random, first.source + 1);
    const struct qv_node *node = maker_node(maker, other);
    bool residual = maker_one_in(maker, 5) && (node->integer || !recipe->integer);
    if (residual && node->size == recipe->size)
        terms[1] = qv_term_each(other, node->size, recipe->period,
                                random_weights(maker, recipe, recipe->period));
    else if (residual)
        terms[1] = dense_term(maker, other, recipe);
    return add_centred(maker, plain_sum(recipe, terms, residual ? 2 : 1), recipe->period);
}

qv_id maker_dense(struct maker *maker, qv_id source, size_t size)
{
    struct sum_recipe recipe = choose_recipe(maker, source, size);
    return add_sum(maker, dense_term(maker, source, &recipe), &recipe);
}

qv_id maker_sum(struct maker *maker, qv_id source, size_t size)
{
    int kind = maker_between(maker, 0, 15);
    if (kind > 4)
        return maker_dense(maker, source, size);
    struct sum_recipe recipe = choose_recipe(maker, source, size);
    struct qv_term term = kind > 1 ? convolution(maker, source, &recipe)
                                   : sparse_term(maker, source, &recipe, kind == 0);
    if (kind > 0)
        return add_sum(maker, term, &recipe);
    return maker_add(
        maker, plain_sum(&recipe, qv_arena_copy(&maker->graph->arena, &term, 1, sizeof term), 1));
}

qv_id maker_pool(struct maker *maker, qv_id source)
{
    struct qv_window window = random_window(maker, source, false);
    return maker_add(maker, (struct qv_node){.kind = QV_MAX,
                                             .size = qv_window_cells(&window) * window.channels,
                                             .pool = {source, window}});
}

/* W = (1 - m) I - A'A + B - B' is strongly monotone by m (Winston and Kolter, NeurIPS 2020). */
qv_id maker_loop(struct maker *maker, qv_id source)
{
    size_t size = (size_t)maker_between(maker, 1, 6);
    qv_id sum = maker_dense(maker, source, size);
    struct sum_recipe recipe = {.largest = MAKER_CHOOSE(maker, 0.25, 0.5, 1, 2)};
    const double *a = random_weights(maker, &recipe, size * size);
    const double *b = random_weights(maker, &recipe, size * size);
    double *weight = MAKER_NEW(maker, double, size *size);
    double monotonicity = MAKER_CHOOSE(maker, 0.125, 0.5, 1, 1, 4, 20);
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++) {
            double *entry = &weight[i * size + j];
            *entry = (i == j) * (1 - monotonicity) + b[i * size + j] - b[j * size + i];
            for (size_t k = 0; k < size; k++)
                *entry -= a[k * size + i] * a[k * size + j];
        }
    return maker_add(
        maker,
        (struct qv_node){.kind = QV_LOOP, .size = size, .loop = {.source = sum, .weight = weight}});
}
