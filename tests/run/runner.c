#include "run/runner.h"

#include "ir/evaluate.h"
#include "read/model.h"
#include "run/shapes.h"
#include "support/corpus.h"
#include "support/networks.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

/* Rows, and what the exact evaluator makes of them. */
struct expectation {
    const struct qv_graph *graph;
    const char *name;
    size_t rows, inputs, outputs;
    const double *input;
    double *logits, *scores;
    qv_id *overflow;
    size_t overflows;
};

static void check_batch(const struct expectation *expected, struct qv_runner *runner,
                        struct qv_batch batch, const char *level)
{
    struct qv_arena arena = {0};
    size_t count = expected->rows * expected->outputs;
    size_t bytes = expected->rows * expected->inputs * qv_type_size(batch.input_type);
    /* Often odd addresses, and nothing to spare behind them. */
    size_t skew = (expected->inputs + batch.logits) % 2;
    char *inputs = malloc(bytes + skew);
    char *outputs = malloc(count * qv_type_size(batch.output_type) + 1);
    double *got = QV_NEW(&arena, double, count);
    qv_type_store(batch.input_type, expected->input, expected->rows * expected->inputs,
                  inputs + skew);
    batch.count = expected->rows;
    batch.inputs = inputs + skew;
    batch.outputs = outputs + 1;
    batch.overflow = QV_NEW(&arena, qv_id, expected->rows);
    cr_assert_eq(qv_runner_run(runner, &batch), expected->overflows, "%s, %s", expected->name,
                 level);
    cr_assert_arr_eq(batch.overflow, expected->overflow, expected->rows * sizeof(qv_id));
    qv_type_load(batch.output_type, batch.outputs, count, got);
    const double *wanted = batch.logits ? expected->logits : expected->scores;
    struct qv_range range = qv_type_range(batch.output_type);
    for (size_t i = 0; i < count; i++)
        if (got[i] != qv_clamp(wanted[i], range.lower, range.upper))
            cr_assert_fail("%s, %s: output %zu of row %zu is %.17g, not %.17g", expected->name,
                           level, i % expected->outputs, i / expected->outputs, got[i], wanted[i]);
    free(inputs);
    free(outputs);
    qv_arena_release(&arena);
}

/* Checks every level that this processor has. Returns how many rows overflow. */
static size_t check_rows(const struct qv_graph *graph, const char *name, const double *input,
                         size_t rows)
{
    struct qv_arena arena = {0};
    qv_id last = qv_graph_last(graph);
    size_t size = graph->nodes[last].size;
    struct expectation expected = {graph,
                                   name,
                                   rows,
                                   graph->nodes[0].size,
                                   size,
                                   input,
                                   QV_NEW(&arena, double, rows *size),
                                   QV_NEW(&arena, double, rows *size),
                                   QV_NEW(&arena, qv_id, rows),
                                   0};
    double **values = qv_values_new(graph, &arena);
    for (size_t r = 0; r < rows; r++) {
        memcpy(values[0], input + r * expected.inputs, expected.inputs * sizeof(double));
        expected.overflow[r] = qv_evaluate(graph, values);
        expected.overflows += expected.overflow[r] != QV_NO_NODE;
        memcpy(expected.logits + r * size, values[last], size * sizeof(double));
        qv_head_apply(&graph->head, values[last], size, expected.scores + r * size);
    }
    static const char *const names[] = {"AVX-512", "AVX2", "portable"};
    for (enum qv_simd simd = qv_simd_choose(QV_SIMD_AVX512); simd <= QV_SIMD_PORTABLE; simd++) {
        struct qv_runner *runner = qv_runner_new(graph, simd);
        cr_assert_not_null(runner);
        check_batch(
            &expected, runner,
            (struct qv_batch){.input_type = graph->input.type, .output_type = graph->output.type},
            names[simd]);
        check_batch(
            &expected, runner,
            (struct qv_batch){.input_type = QV_FLOAT64, .logits = true, .output_type = QV_FLOAT64},
            names[simd]);
        qv_runner_free(runner);
    }
    qv_arena_release(&arena);
    return expected.overflows;
}

static size_t check_random_rows(const struct qv_graph *graph, const char *name, size_t rows)
{
    struct qv_random random = {rows};
    size_t size = graph->nodes[0].size;
    double *input = malloc(rows * size * sizeof *input);
    for (size_t r = 0; r < rows; r++)
        shapes_input(graph, &random, input + r * size);
    size_t overflows = check_rows(graph, name, input, rows);
    free(input);
    return overflows;
}

Test(runner, equals_the_evaluator_on_whole_regions)
{
    enum { MOST_ROWS = 800 };
    static double input[MOST_ROWS * MOST_INPUTS];
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (uint64_t seed = 0; seed < 12; seed++) {
            struct instance instance = instance_new(family, seed);
            size_t size = instance.graph->nodes[0].size;
            size_t rows = 0;
            double point[MOST_INPUTS];
            memcpy(point, instance.lower, sizeof point);
            do
                memcpy(input + rows++ * size, point, size * sizeof *point);
            while (rows < MOST_ROWS && instance_next(&instance, point));
            char name[64];
            snprintf(name, sizeof name, "family %d, seed %d", family, (int)seed);
            check_rows(instance.graph, name, input, rows);
            instance_free(&instance);
        }
}

Test(runner, equals_the_evaluator_on_odd_shapes)
{
    enum { SEEDS = 600 };
    size_t overflowing = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct qv_graph *graph = shapes_graph(seed);
        char name[64];
        snprintf(name, sizeof name, "seed %d", (int)seed);
        overflowing += check_random_rows(graph, name, seed % 8 ? 1 + seed % 13 : 53) > 0;
        qv_graph_free(graph);
    }
    cr_assert(overflowing > SEEDS / 20 && overflowing < SEEDS / 2, "%zu overflow", overflowing);
}

/* With random weights and biases, on inputs from -128 to 127. */
static struct qv_graph *one_layer(struct qv_term term, size_t inputs, size_t size, bool integer)
{
    struct qv_random random = {inputs + size};
    struct qv_graph *graph = qv_graph_new(QV_TFLITE_MICRO);
    struct qv_error error = {0};
    size_t count = qv_term_weight_count(&term, size);
    double *weight = QV_NEW(&graph->arena, double, count + term.filters);
    for (size_t k = 0; k < count + term.filters; k++)
        weight[k] = (float)(qv_random_between(&random, -128, 127) / (integer ? 1.0 : 97.0));
    term.weight = weight;
    term.zero = integer ? -100 : 0;
    struct qv_node sum = {.kind = QV_AFFINE, .size = size, .integer = integer};
    sum.affine = (struct qv_affine){.term_count = 1,
                                    .terms = qv_arena_copy(&graph->arena, &term, 1, sizeof term),
                                    .period = term.filters,
                                    .bias = weight + count};
    qv_graph_add(graph, &(struct qv_node){.size = inputs, .integer = integer, .range = {-128, 127}},
                 &error);
    qv_graph_add(graph, &sum, &error);
    graph->input = (struct qv_port){.type = integer ? QV_INT8 : QV_FLOAT32, .shape = {1, {inputs}}};
    graph->output = (struct qv_port){.type = integer ? QV_INT32 : QV_FLOAT32, .shape = {1, {size}}};
    cr_assert(!error.fault && qv_graph_finish(graph, 1, &error), "%s", error.message);
    return graph;
}

/* Most rows are mostly at the value which is stored as 0; some are wholly so, and some not at all.
 */
static void check_sparse_rows(size_t inputs, uint32_t filters, bool integer, size_t rows)
{
    struct qv_random random = {rows};
    struct qv_graph *graph =
        one_layer(qv_term_dense(0, inputs, filters, NULL), inputs, filters, integer);
    double *input = QV_NEW(&graph->arena, double, rows *inputs);
    for (size_t i = 0; i < rows * inputs; i++) {
        size_t kind = i / inputs % 8;
        bool live = kind == 3 || (kind != 5 && qv_random_below(&random, 8) == 0);
        input[i] = live ? qv_random_between(&random, -127, 127) : integer ? -128 : 0;
    }
    char name[64];
    snprintf(name, sizeof name, "%zu by %u, integer %d", inputs, filters, integer);
    check_rows(graph, name, input, rows);
    qv_graph_free(graph);
}

Test(runner, equals_the_evaluator_where_it_skips_zeros)
{
    static const size_t sizes[] = {128, 131, 256, 261, 515};
    for (uint32_t k = 0; k < 24; k++)
        for (int integer = 0; integer < 2; integer++)
            check_sparse_rows(sizes[k % QV_COUNT(sizes)], 30 + 13 * k, integer,
                              k % 4 ? 1 + k : 101);
}

Test(runner, equals_the_evaluator_on_deep_depthwise_layers)
{
    static const uint32_t depths[] = {16, 32, 50, 64, 123, 128, 192};
    for (size_t k = 0; k < QV_COUNT(depths); k++) {
        struct qv_axis axis = {.size = 4, .kernel = 3, .stride = 1, .dilation = 1, .pad = 1};
        axis.count = axis.size;
        struct qv_term term = {
            .window = {axis, axis, depths[k]}, .groups = depths[k], .filters = depths[k]};
        struct qv_graph *graph =
            one_layer(term, 16 * (size_t)depths[k], 16 * (size_t)depths[k], true);
        check_random_rows(graph, "depthwise", 5);
        qv_graph_free(graph);
    }
}

static struct qv_rule random_rule(struct qv_random *random, enum qv_rounding rounding)
{
    struct qv_rule rule = {rounding, .low = qv_random_between(random, -128, -100)};
    rule.high = rule.low + (qv_random_below(random, 4) ? 227 : 300);
    rule.zero = qv_random_below(random, 2) ? rule.low : qv_random_between(random, -140, 130);
    rule.exponent = qv_random_between(random, -31, qv_random_below(random, 4) ? 1 : 30);
    int32_t any = qv_random_between(random, 1 << 30, INT32_MAX);
    const int32_t multipliers[] = {any, any, 1 << 30, (1 << 30) + 1, INT32_MAX, any >> 9};
    rule.multiplier = multipliers[qv_random_below(random, QV_COUNT(multipliers))];
    rule.scale = ldexpf((float)rule.multiplier,
                        (qv_rule_takes_reals(&rule) ? -rule.exponent - 8 : rule.exponent) - 31);
    if (rounding == QV_ROUND_DIVIDE)
        rule.multiplier >>= qv_random_between(random, 0, 21);
    if (rounding == QV_ROUND_DIVIDE && qv_random_below(random, 2))
        rule.multiplier = qv_random_between(random, 1, 200);
    return rule;
}

static void check_edges(struct qv_rule rule, bool integer, const char *name)
{
    struct qv_graph *graph = qv_graph_new(QV_TFLITE_MICRO);
    struct qv_error error = {0};
    struct qv_table table = {.rule = rule};
    double most = integer ? (double)INT32_MAX : FLT_MAX;
    qv_graph_add(graph, &(struct qv_node){.size = 1, .integer = integer, .range = {-most, most}},
                 &error);
    qv_graph_add(graph, &(struct qv_node){.kind = QV_MAP, .size = 1, .map = {0, 1, &table}},
                 &error);
    graph->input = (struct qv_port){.type = integer ? QV_INT32 : QV_FLOAT32};
    graph->output = (struct qv_port){.type = QV_INT16};
    cr_assert(!error.fault && qv_graph_finish(graph, 1, &error), "%s", error.message);
    double *input = QV_NEW(&graph->arena, double, 2 * (table.pieces + 1));
    for (size_t k = 0; k <= table.pieces; k++) {
        double start = qv_clamp(qv_table_start(&table, k), -most, most);
        input[2 * k] = start;
        input[2 * k + 1] = qv_max(integer ? start - 1 : nextafterf((float)start, -INFINITY), -most);
    }
    check_rows(graph, name, input, 2 * (table.pieces + 1));
    qv_graph_free(graph);
}

/* Both are monotone, so agreeing on either side of every step is agreeing everywhere. */
Test(runner, rounds_as_the_rule_does_at_every_step)
{
    struct qv_random random = {0};
    for (enum qv_rounding rounding = QV_ROUND_DOUBLE; rounding <= QV_ROUND_QUANT_EVEN; rounding++)
        for (int round = 0; round < 300; round++) {
            struct qv_rule rule = random_rule(&random, rounding);
            char name[64];
            snprintf(name, sizeof name, "rounding %d, round %d", rounding, round);
            check_edges(rule, !qv_rule_takes_reals(&rule) || round % 4 == 0, name);
        }
}

Test(runner, equals_the_evaluator_on_the_corpus)
{
    need_corpus();
    glob_t found;
    cr_assert_eq(glob(CORPUS "/tflite/*.tflite", 0, NULL, &found), 0);
    glob(CORPUS "/tflite/ops/*.tflite", GLOB_APPEND, NULL, &found);
    glob(CORPUS "/onnx-int8/*.onnx", GLOB_APPEND, NULL, &found);
    glob(CORPUS "/bnn/*/*.onnx", GLOB_APPEND, NULL, &found);
    size_t checked = 0;
    for (size_t k = 0; k < found.gl_pathc; k++) {
        struct qv_model model;
        struct qv_error error = {0};
        /* The readers' tests say which files must be read. */
        if (!qv_model_read(found.gl_pathv[k],
                           &(struct qv_read_options){.input_range = QV_EVERYTHING}, &model, &error))
            continue;
        check_random_rows(model.graph, found.gl_pathv[k], model.graph->products > 1e6 ? 3 : 27);
        qv_model_release(&model);
        checked++;
    }
    cr_assert_geq(checked, 20);
    globfree(&found);
}
