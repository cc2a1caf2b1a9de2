/* Properties on the edge of holding, and their text. */
#include "differential/maker.h"

#include "differential/trial.h"
#include "read/qnn.h"

#include <stdlib.h>
#include <string.h>

/* Enough digits to write any double exactly, since a property's decimals are exact. */
#define EXACT "%.770g"

enum { MOST_VIOLATIONS = 2, MOST_COMPARISONS = 3, MOST_SUMMANDS = 3, EDGE_ROUNDS = 6 };

static size_t output_size(const struct maker *maker)
{
    return maker_node(maker, qv_graph_last(maker->graph))->size;
}

/* With `again`, a region that is too large to enumerate is searched from the last worst input. */
static void explore(struct maker *maker, bool again)
{
    double start[MOST_MADE_INPUTS];
    memcpy(start, maker->truth.worst, maker_node(maker, 0)->size * sizeof *start);
    truth_forget(&maker->truth);
    truth_explore(&maker->truth, (struct qv_box){maker->lower, maker->upper}, again ? start : NULL,
                  &maker->random);
}

/* The last sum, if it has a bias for each class; else NULL. */
static const struct qv_node *class_sum(const struct maker *maker)
{
    const struct qv_node *node = maker_node(maker, qv_graph_last(maker->graph));
    while (node->kind == QV_MAP)
        node = maker_node(maker, node->map.source);
    return node->kind == QV_AFFINE && node->affine.period == node->size ? node : NULL;
}

/* The nodes' ranges go stale, which is harmless: engines see the graph that is read back. */
static void set_bias(const struct maker *maker, double value)
{
    const struct qv_node *sum = class_sum(maker);
    double *bias = (double *)&sum->affine.bias[maker->property.label];
    double *constant = (double *)&sum->affine.constant[maker->property.label];
    *constant = sum->integer ? *constant - *bias + value : value;
    *bias = value;
}

/* Raises the label's bias to the least at which the worst input keeps its class. */
static void mend_worst_input(struct maker *maker, double fails, double holds)
{
    bool integer = class_sum(maker)->integer;
    for (int step = 0; step < 60; step++) {
        double middle = maker_round(fails / 2 + holds / 2, integer);
        if (middle <= fails || middle >= holds)
            break;
        set_bias(maker, middle);
        *(truth_judge(&maker->truth, maker->truth.worst).broken ? &fails : &holds) = middle;
    }
    set_bias(maker, holds);
}

static void choose_class(struct maker *maker, double reach)
{
    const struct qv_node *sum = class_sum(maker);
    maker->property.ties_first = maker_one_in(maker, 2);
    maker->property.label = qv_random_below(&maker->random, output_size(maker));
    const double *bias = &sum->affine.bias[maker->property.label];
    double most = maker_round(*bias + reach, sum->integer);
    double least = maker_round(*bias - reach, sum->integer);
    explore(maker, false);
    if (!maker->truth.broken)
        mend_worst_input(maker, least, *bias);
    for (int round = 0; round < EDGE_ROUNDS && *bias < most; round++) {
        if (round > 0 || !maker->truth.broken)
            explore(maker, true);
        if (!maker->truth.broken)
            return;
        mend_worst_input(maker, *bias, most);
    }
}

/* It is tight at the input that was judged last. */
static struct qv_comparison random_comparison(struct maker *maker)
{
    struct qv_summand *summands = MAKER_NEW(maker, struct qv_summand, MOST_SUMMANDS);
    size_t outputs = output_size(maker);
    size_t first = qv_random_below(&maker->random, outputs);
    size_t count = (size_t)MAKER_CHOOSE(maker, 1, 1, 2, 2, 2, 3);
    double sign = MAKER_CHOOSE(maker, 1, -1);
    struct qv_comparison comparison = {.summands = summands};
    for (size_t k = 0; k < count && k < outputs; k++) {
        struct qv_summand *summand = &summands[comparison.count++];
        *summand = (struct qv_summand){false, (uint32_t)((first + k) % outputs), k ? -sign : sign};
        if (k == 1 && maker_one_in(maker, 10))
            *summand = (struct qv_summand){
                true, qv_random_below(&maker->random, maker_node(maker, 0)->size), sign};
        if (k > 0 && maker_one_in(maker, 5))
            summand->weight *= MAKER_CHOOSE(maker, 0.5, 2, 3, -1);
        const double *values = summand->input ? maker->truth.values[0] : maker->truth.scores;
        comparison.constant -= summand->weight * values[summand->index];
    }
    return comparison;
}

static void move_comparisons(const struct maker *maker, double move, bool strict)
{
    for (size_t v = 0; v < maker->property.violation_count; v++)
        for (size_t c = 0; c < maker->property.violations[v].count; c++) {
            struct qv_comparison *comparison =
                (struct qv_comparison *)&maker->property.violations[v].comparisons[c];
            comparison->constant += move;
            comparison->strict = strict;
        }
}

/* Whole scores step by 1 or less, and real ones by anything from a rounding error up. */
static double random_step(struct maker *maker)
{
    double size = 0x1p-20;
    for (size_t i = 0; i < output_size(maker); i++)
        size = qv_max(size, fabs(maker->truth.scores[i]));
    if (maker->truth.scores[0] == floor(maker->truth.scores[0]) && size < 0x1p40)
        return MAKER_CHOOSE(maker, 1, 1, 0.5, 0x1p-10);
    return ldexp(1, ilogb(size) - (int)MAKER_CHOOSE(maker, 4, 7, 10, 14, 18, 23));
}

static void choose_comparisons(struct maker *maker)
{
    struct qv_violation *violations = MAKER_NEW(maker, struct qv_violation, MOST_VIOLATIONS);
    size_t count = (size_t)maker_between(maker, 1, MOST_VIOLATIONS);
    truth_judge(&maker->truth, maker->probes[0][0]);
    for (size_t v = 0; v < count; v++) {
        struct qv_comparison *all = MAKER_NEW(maker, struct qv_comparison, MOST_COMPARISONS);
        violations[v] = (struct qv_violation){(size_t)MAKER_CHOOSE(maker, 1, 1, 1, 2, 2, 3), all};
        for (size_t c = 0; c < violations[v].count; c++)
            all[c] = random_comparison(maker);
    }
    maker->property.violations = violations;
    maker->property.violation_count = count;
    explore(maker, false);
}

bool maker_question(struct maker *maker)
{
    maker->truth = truth_new(maker->graph, &maker->property, &maker->graph->arena);
    const struct qv_node *sum = class_sum(maker);
    if (!sum || sum->size < 2 || isnan(maker->radius) || maker_one_in(maker, 4)) {
        choose_comparisons(maker);
        return maker->truth.margin < DBL_MAX;
    }
    struct qv_range seen = QV_NOTHING;
    for (size_t p = 0; p < PROBES; p++) {
        truth_judge(&maker->truth, maker->probes[p][0]);
        for (size_t i = 0; i < sum->size; i++)
            seen = qv_range_cover(seen, maker->truth.values[sum - maker->graph->nodes][i]);
    }
    choose_class(maker, 4 * (seen.upper - seen.lower + sum->integer));
    return maker->truth.margin < DBL_MAX;
}

void maker_place(struct maker *maker, bool breaks)
{
    if (maker->property.violation_count) {
        bool tie = breaks ? !maker_one_in(maker, 4) : maker_one_in(maker, 3);
        double margin = tie ? 0 : breaks ? -random_step(maker) : random_step(maker);
        move_comparisons(maker, margin - maker->truth.margin,
                         tie ? !breaks : maker_one_in(maker, 2));
        maker->truth.margin = margin;
        return;
    }
    const struct qv_node *sum = class_sum(maker);
    double bias = sum->affine.bias[maker->property.label];
    if (breaks)
        set_bias(maker, sum->integer ? bias - 1 : nextafterf((float)bias, -FLT_MAX));
}

static void write_assertion(const struct qv_violation *violation, FILE *stream)
{
    for (size_t c = 0; c < violation->count; c++) {
        const struct qv_comparison *comparison = &violation->comparisons[c];
        fputs(c ? " or " : "", stream);
        for (size_t k = 0; k < comparison->count; k++) {
            const struct qv_summand *summand = &comparison->summands[k];
            fprintf(stream, "%s%g * %c[%u]", k ? " + " : "", summand->weight,
                    summand->input ? 'x' : 'y', summand->index);
        }
        fprintf(stream, " %s " EXACT, comparison->strict ? ">=" : ">", -comparison->constant);
    }
}

static void write_vnnlib(const struct maker *maker, FILE *stream)
{
    for (size_t i = 0; i < maker_node(maker, 0)->size; i++)
        fprintf(stream, "(declare-const X_%zu Real) (assert (<= " EXACT " X_%zu " EXACT " ))\n", i,
                maker->lower[i], i, maker->upper[i]);
    for (size_t j = 0; j < output_size(maker); j++)
        fprintf(stream, "(declare-const Y_%zu Real)\n", j);
    fputs("(assert (or\n", stream);
    for (size_t v = 0; v < maker->property.violation_count; v++) {
        const struct qv_violation *violation = &maker->property.violations[v];
        fputs("  (and", stream);
        for (size_t c = 0; c < violation->count; c++) {
            const struct qv_comparison *comparison = &violation->comparisons[c];
            fprintf(stream, " (%s (+ 0", comparison->strict ? "<" : "<=");
            for (size_t k = 0; k < comparison->count; k++) {
                const struct qv_summand *summand = &comparison->summands[k];
                fprintf(stream, " (* %g %c_%u)", summand->weight, summand->input ? 'X' : 'Y',
                        summand->index);
            }
            fprintf(stream, ") " EXACT " )", -comparison->constant);
        }
        fputs(")\n", stream);
    }
    fputs("))\n", stream);
}

static void carry(struct qv_model *model, const char *name, char *value)
{
    model->options[model->option_count++] =
        (struct qv_carried_option){name, qv_arena_text(&model->graph->arena, value, strlen(value))};
    free(value);
}

static void carry_question(struct maker *maker, struct qv_model *model)
{
    const struct qv_property *property = &maker->property;
    const struct qv_port *port = &maker->graph->input;
    size_t size = maker_node(maker, 0)->size;
    model->samples = (struct qv_array){port->type, {2, {1, size}}, MAKER_NEW(maker, double, size)};
    qv_type_store(port->type, maker->sample, size, model->samples.data);
    carry(model, "eps", text_new(EXACT, maker->radius));
    for (size_t v = 0; v < property->violation_count; v++) {
        char *text;
        size_t length;
        FILE *stream = open_memstream(&text, &length);
        write_assertion(&property->violations[v], stream);
        fclose(stream);
        carry(model, "assert", text);
    }
    if (property->violation_count)
        return;
    int32_t *label = MAKER_NEW(maker, int32_t, 1);
    *label = (int32_t)property->label;
    model->labels = (struct qv_array){QV_INT32, {1, {1}}, label};
    if (property->ties_first)
        carry(model, "ties", text_new("first"));
}

bool maker_write(struct maker *maker, FILE *model_stream, FILE *vnnlib)
{
    struct qv_carried_option options[MOST_VIOLATIONS + 2];
    struct qv_model model = {.graph = maker->graph, .options = options};
    if (maker->property.logits)
        carry(&model, "scores", text_new("logits"));
    if (isnan(maker->radius))
        write_vnnlib(maker, vnnlib);
    else
        carry_question(maker, &model);
    struct qv_error error = {0};
    return qv_qnn_write(&model, model_stream, &error);
}
