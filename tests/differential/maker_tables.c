/* Random tables and softmax heads. */
#include "differential/maker.h"

#include <stdlib.h>

enum table_kind { TABLE_RULE, TABLE_SIGN, TABLE_STAIRS, TABLE_CLIP, TABLE_LINES };

/* What the tables of one node have in common. */
struct table_recipe {
    qv_id source;
    bool whole_source, real_levels;
    enum table_kind kind;
    struct qv_rule rule;
    double steps; /* of a rule, over the values seen */
    size_t pieces;
    int direction;
};

/* The values that one table meets. */
struct table_span {
    size_t element;
    double middle, width;
};

/* A place for an edge. Half of them are on a value that some input gives, or just past it. */
static double random_edge(struct maker *maker, const struct table_recipe *recipe,
                          struct table_span span)
{
    if (maker_one_in(maker, 2))
        return maker_round(span.middle + maker_real(maker, -0.7, 0.7) * span.width,
                           recipe->whole_source);
    double value = maker->probes[maker_between(maker, 0, PROBES - 1)][recipe->source][span.element];
    value = maker_round(value, recipe->whole_source);
    if (maker_one_in(maker, 2))
        return value;
    return recipe->whole_source ? value + 1 : nextafterf((float)value, FLT_MAX);
}

/* A power of two makes ties, and its neighbours just miss them. */
static struct qv_table rule_table(struct maker *maker, const struct table_recipe *recipe,
                                  struct table_span span)
{
    struct qv_rule rule = recipe->rule;
    double factor = recipe->steps * maker_real(maker, 0.6, 1.6) / span.width;
    factor = qv_min(factor, 4e5 / fabs(span.middle));
    bool tie = maker->style.dyadic || maker_one_in(maker, 4);
    factor = qv_clamp(tie ? exp2(floor(log2(factor))) : factor, 1e-30, 1e30);
    if (fabs(span.middle) > span.width)
        rule.zero -= (int32_t)qv_clamp(span.middle * factor, -4e5, 4e5);
    int beside = tie ? (int)MAKER_CHOOSE(maker, 0, 0, 1, 2, -1) : 0;
    if (rule.rounding == QV_ROUND_DOUBLE || rule.rounding == QV_ROUND_SINGLE) {
        qv_rule_set_factor(&rule, factor * (1 + beside * 0x1p-30));
        rule.multiplier = maker_one_in(maker, 40) ? 0 : rule.multiplier;
    } else if (rule.rounding == QV_ROUND_DIVIDE) {
        rule.multiplier = (int32_t)qv_clamp(1 / factor + beside, 1, 2e9);
    } else {
        double scale = rule.rounding == QV_ROUND_FLOAT ? factor : 1 / factor;
        rule.scale = (float)(scale * (1 + beside * 0x1p-23));
    }
    return (struct qv_table){.rule = rule};
}

static struct qv_table clip_table(struct maker *maker, const struct table_recipe *recipe,
                                  struct table_span span)
{
    double lower = fabs(span.middle) < span.width && !maker_one_in(maker, 3)
                       ? 0
                       : random_edge(maker, recipe, span);
    double upper = random_edge(maker, recipe, span);
    struct qv_range range = {lower, upper > lower && maker_one_in(maker, 2) ? upper : INFINITY};
    struct qv_table table = {0};
    struct qv_error error = {0};
    maker->failed |= !qv_table_from_clip(&table, range, &maker->graph->arena, &error);
    return table;
}

/* Returns how many pieces the thresholds make, as equal ones are dropped. */
static size_t random_thresholds(struct maker *maker, const struct table_recipe *recipe,
                                struct table_span span, double *threshold)
{
    size_t count = 0;
    for (size_t k = 0; k + 1 < recipe->pieces; k++)
        threshold[k] = random_edge(maker, recipe, span);
    qsort(threshold, recipe->pieces - 1, sizeof *threshold, qv_compare_doubles);
    for (size_t k = 0; k + 1 < recipe->pieces; k++)
        if (!count || threshold[k] > threshold[count - 1])
            threshold[count++] = threshold[k];
    return count + 1;
}

static double next_level(struct maker *maker, const struct table_recipe *recipe, double last)
{
    if (recipe->kind == TABLE_SIGN)
        return -last;
    if (!recipe->direction)
        return recipe->real_levels ? (float)maker_real(maker, -4, 4) : maker_between(maker, -4, 4);
    double rise = recipe->real_levels      ? maker_real(maker, 0, 1)
                  : maker_one_in(maker, 6) ? maker_between(maker, 0, 6)
                                           : 1;
    return (float)(last + recipe->direction * rise);
}

static struct qv_table piece_table(struct maker *maker, const struct table_recipe *recipe,
                                   struct table_span span)
{
    double *threshold = MAKER_NEW(maker, double, recipe->pieces);
    double *level = MAKER_NEW(maker, double, recipe->pieces);
    double *slope = recipe->kind == TABLE_LINES ? MAKER_NEW(maker, double, recipe->pieces) : NULL;
    size_t pieces = random_thresholds(maker, recipe, span, threshold);
    bool whole = recipe->whole_source && !recipe->real_levels;
    double height =
        recipe->kind == TABLE_SIGN ? MAKER_CHOOSE(maker, 1, 1, 1, -1) : maker_between(maker, -5, 5);
    for (size_t k = 0; k < pieces; k++) {
        level[k] = height = next_level(maker, recipe, height);
        if (!slope || maker_one_in(maker, 4))
            continue;
        slope[k] = whole ? maker_between(maker, -2, 2)
                         : maker_round(maker_real(maker, -4, 4) / span.width, false);
        level[k] = maker_round(height - slope[k] * (k ? threshold[k - 1] : threshold[0]), whole);
    }
    return (struct qv_table){
        .pieces = pieces, .threshold = threshold, .level = level, .slope = slope};
}

static enum table_kind choose_kind(struct maker *maker)
{
    if (maker->style.binary && !maker_one_in(maker, 8))
        return TABLE_SIGN;
    int draw = maker_between(maker, 0, maker->style.low_bit ? 6 : maker->style.floats ? 14 : 9);
    return draw < 4                ? TABLE_RULE
           : draw < 7              ? TABLE_STAIRS
           : draw < 9 || draw > 10 ? TABLE_CLIP
                                   : TABLE_LINES;
}

static struct table_recipe choose_recipe(struct maker *maker, qv_id source)
{
    bool few = maker->style.low_bit;
    struct table_recipe recipe = {.source = source, .kind = choose_kind(maker)};
    recipe.whole_source = maker_node(maker, source)->integer;
    recipe.real_levels = maker->style.floats && maker_one_in(maker, 2);
    recipe.direction = (int)MAKER_CHOOSE(maker, -1, 0, 1, 1);
    recipe.steps = few ? maker_between(maker, 1, 6) : MAKER_CHOOSE(maker, 1, 3, 8, 20, 60, 1000);
    recipe.pieces = (size_t)(recipe.kind == TABLE_SIGN ? 2
                             : few                     ? maker_between(maker, 2, 5)
                                   : MAKER_CHOOSE(maker, 1, 2, 2, 3, 3, 5, 5, 9, 9, 40));
    int bits = few ? maker_between(maker, 1, 3) : (int)MAKER_CHOOSE(maker, 2, 4, 6, 8, 8, 16);
    recipe.rule.rounding = (enum qv_rounding)maker_between(
        maker, recipe.whole_source ? QV_ROUND_DOUBLE : QV_ROUND_QUANT_AWAY, QV_ROUND_QUANT_EVEN);
    recipe.rule.low = -(1 << (bits - 1));
    recipe.rule.high = -recipe.rule.low - 1;
    recipe.rule.zero = maker_one_in(maker, 2) ? recipe.rule.low : maker_between(maker, -2, 2);
    return recipe;
}

qv_id maker_map(struct maker *maker, qv_id source)
{
    struct table_recipe recipe = choose_recipe(maker, source);
    size_t size = maker_node(maker, source)->size;
    size_t period = size > 12 || maker_one_in(maker, 3)
                        ? (size % 2 ? 1 : (size_t)maker_between(maker, 1, 2))
                        : size;
    struct qv_table *tables = MAKER_NEW(maker, struct qv_table, period);
    for (size_t c = 0; c < period; c++) {
        struct qv_range seen = maker_seen(maker, source, c, period);
        double width = seen.upper - seen.lower + recipe.whole_source;
        struct table_span span = {c, seen.lower / 2 + seen.upper / 2, width > 0 ? width : 1e-3};
        tables[c] = recipe.kind == TABLE_RULE   ? rule_table(maker, &recipe, span)
                    : recipe.kind == TABLE_CLIP ? clip_table(maker, &recipe, span)
                                                : piece_table(maker, &recipe, span);
    }
    if (maker->failed)
        return 0;
    return maker_add(
        maker, (struct qv_node){.kind = QV_MAP, .size = size, .map = {source, period, tables}});
}

static void add_output_quantiser(struct maker *maker)
{
    struct qv_head *head = &maker->graph->head;
    struct qv_range results = qv_head_results(head);
    struct qv_rule rule = {.rounding = QV_ROUND_QUANT_EVEN};
    rule.scale = (float)((results.upper - results.lower) / maker_between(maker, 2, 300));
    rule.zero = maker_between(maker, -3, 3);
    rule.low = -maker_between(maker, 0, 128);
    rule.high = maker_between(maker, 1, 255);
    head->after = MAKER_NEW(maker, struct qv_table, 1);
    head->after->rule = rule;
}

void maker_head(struct maker *maker, qv_id output)
{
    const struct qv_node *logits = maker_node(maker, output);
    struct qv_head *head = &maker->graph->head;
    struct qv_range seen = maker_seen(maker, output, 0, 1);
    double rate = pow(10, maker_real(maker, -1.5, 1.5)) / qv_max(seen.upper - seen.lower, 1e-3);
    double span =
        logits->integer && logits->kind == QV_MAP ? logits->range.upper - logits->range.lower : NAN;
    size_t width = logits->size == 4 && maker_one_in(maker, 4) ? 2 : logits->size;
    struct qv_rule rule = {0};
    *head = (struct qv_head){.softmax = QV_SOFTMAX_FLOAT, .width = width};
    if (span <= 255 && !maker_one_in(maker, 4)) {
        head->softmax = QV_SOFTMAX_INT8;
        qv_rule_set_factor(&rule, 0x1p26 * qv_min(rate, 15));
    } else if (span <= 65535 && !maker_one_in(maker, 4)) {
        head->softmax = maker_one_in(maker, 2) ? QV_SOFTMAX_INT16 : QV_SOFTMAX_INT16_F64;
        qv_rule_set_factor(&rule, 6553.5 * qv_min(rate, 4));
    } else {
        head->beta = (float)rate;
    }
    head->multiplier = rule.multiplier;
    head->exponent = rule.exponent;
    if (maker_one_in(maker, 3))
        add_output_quantiser(maker);
    maker->property.logits = maker_one_in(maker, 8);
}
