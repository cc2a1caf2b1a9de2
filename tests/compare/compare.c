#include "compare/compare.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "ir/requantise.h"
#include "support/auto.h"
#include "support/networks.h"

#include <string.h>

enum { MOST_SCORES = 64 };

/* The same network with one layer's biases, or its rounding, a little off. */
static struct qv_graph *nudge(const struct qv_graph *graph, uint64_t seed)
{
    struct qv_random random = {seed};
    struct qv_error error = {0};
    struct qv_graph *other = qv_graph_new(graph->runtime);
    qv_id chosen = 1 + qv_random_below(&random, graph->count - 1);
    for (qv_id id = 0; id < graph->count; id++) {
        struct qv_node node = graph->nodes[id];
        if (node.kind == QV_MAP)
            node.map.tables = qv_arena_copy(&other->arena, node.map.tables, node.map.period,
                                            sizeof *node.map.tables);
        for (size_t k = 0; node.kind == QV_MAP && id >= chosen && k < node.map.period; k++) {
            struct qv_rule rule = node.map.tables[k].rule;
            if (rule.rounding != QV_ROUND_DOUBLE && rule.rounding != QV_ROUND_SINGLE)
                continue;
            rule.rounding = rule.rounding == QV_ROUND_DOUBLE ? QV_ROUND_SINGLE : QV_ROUND_DOUBLE;
            node.map.tables[k] = (struct qv_table){.rule = rule};
        }
        if (node.kind == QV_AFFINE && id == chosen && node.affine.period) {
            double *bias =
                qv_arena_copy(&other->arena, node.affine.bias, node.affine.period, sizeof *bias);
            bias[qv_random_below(&random, node.affine.period)] += 1;
            node.affine.bias = bias;
        }
        cr_assert_neq(qv_graph_add(other, &node, &error), QV_NO_NODE, "%s", error.message);
    }
    other->input = graph->input;
    other->output = graph->output;
    other->head = graph->head;
    if (graph->head.softmax == QV_SOFTMAX_NONE)
        other->output.type = qv_type_integer(graph->output.type) ? QV_INT64 : graph->output.type;
    cr_assert(qv_graph_finish(other, qv_graph_last(other), &error), "%s", error.message);
    return other;
}

/* For one seed in two, the network at fewer bits if it has any to lose, so that scales differ. */
static struct qv_graph *rival_of(struct qv_graph *graph, uint64_t seed)
{
    struct qv_error error = {0};
    struct qv_bits bits;
    struct qv_graph *other = NULL;
    if (seed % 2 && qv_bits_parse(seed % 4 == 1 ? "6" : "3", &bits, &error))
        qv_requantise(graph, &bits, &other, &error);
    if (other && other->output.type == graph->output.type &&
        other->output.scale == graph->output.scale && other->output.zero == graph->output.zero)
        return other;
    qv_graph_free(other);
    return nudge(graph, seed);
}

struct truth {
    bool classes_differ;
    double difference; /* in the scores' own steps */
};

static void add_input(const struct qv_graph *const sides[2], double **values[2], const double *x,
                      struct truth *truth)
{
    double scores[2][MOST_SCORES];
    size_t size = qv_shape_size(&sides[0]->output.shape);
    for (size_t side = 0; side < 2; side++) {
        memcpy(values[side][0], x, sides[side]->nodes[0].size * sizeof *x);
        qv_evaluate(sides[side], values[side]);
        qv_head_apply(&sides[side]->head, values[side][qv_graph_last(sides[side])], size,
                      scores[side]);
    }
    truth->classes_differ |= qv_argmax(scores[0], size) != qv_argmax(scores[1], size);
    for (size_t j = 0; j < size; j++)
        truth->difference = qv_max(truth->difference, fabs(scores[0][j] - scores[1][j]));
}

/* Asks about the classes, about the largest difference, and about a little less. */
static size_t check_pair(enum family family, uint64_t seed, bool enumerate)
{
    struct instance instance = instance_new(family, seed);
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_graph *other = rival_of(instance.graph, seed);
    const struct qv_graph *const sides[] = {instance.graph, other};
    double **values[] = {qv_values_new(sides[0], &arena), qv_values_new(other, &arena)};
    struct truth truth = {0};
    double x[MOST_INPUTS];
    memcpy(x, instance.lower, sizeof x);
    do
        add_input(sides, values, x, &truth);
    while (instance_next(&instance, x));

    struct qv_product_graph product;
    struct qv_graph *adapter =
        qv_adapter_new(sides[0], QV_EVERYTHING, other, &(struct qv_rule){0}, &error);
    cr_assert(adapter && qv_product_make(&product, sides[0], adapter, other, true, &error), "%s",
              error.message);
    bool steps = qv_type_integer(other->output.type);
    const double tolerances[] = {NAN, truth.difference * (steps ? 1 : 1.01),
                                 truth.difference * 0.99};
    size_t decided = 0;
    for (size_t k = 0; k < QV_COUNT(tolerances); k++) {
        struct qv_agreement agreement;
        cr_assert(qv_agreement_init(&agreement, &product, false, tolerances[k], steps, &error));
        struct qv_box box = {instance.lower, instance.upper};
        struct qv_comparer comparer = {
            &product, &agreement,     box,       box,       NULL,        qv_settings_initial(),
            {seed},   qv_now() + 0.1, enumerate, enumerate, decide_with, "deeppoly,branch"};
        struct qv_comparison_result result = {.input = x};
        qv_compare(&comparer, &result);
        bool differ = k ? truth.difference > tolerances[k] : truth.classes_differ;
        cr_assert_neq(result.verdict, differ ? QV_VERIFIED : QV_FALSIFIED,
                      "family %d, seed %ju, question %zu", family, (uintmax_t)seed, k);
        double largest = truth.difference * agreement.scale[0];
        cr_assert(!k || (result.difference.lower <= largest && largest <= result.difference.upper),
                  "family %d, seed %ju: %g is outside the bounds", family, (uintmax_t)seed,
                  largest);
        struct truth there = {0};
        if (result.verdict == QV_FALSIFIED) {
            add_input(sides, values, x, &there);
            cr_assert(k ? there.difference > tolerances[k] : there.classes_differ);
        }
        decided += result.verdict != QV_UNKNOWN;
    }
    qv_product_release(&product);
    qv_graph_free(adapter);
    qv_graph_free(other);
    qv_arena_release(&arena);
    instance_free(&instance);
    return decided;
}

static void check_families(bool enumerate, size_t least)
{
    enum { SEEDS = 8 };
    size_t decided = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            decided += check_pair(family, seed, enumerate);
    cr_expect_geq(decided, least, "%zu were decided", decided);
}

Test(compare, agrees_with_enumeration)
{
    check_families(true, 150);
}

Test(compare, bounds_and_engines_alone_agree_with_enumeration)
{
    check_families(false, 120);
}
