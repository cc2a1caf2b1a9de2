#include "attack/narrow.h"

#include "ir/evaluate.h"
#include "run/runner.h"
#include "run/shapes.h"
#include "support/graphs.h"

#include <criterion/criterion.h>

/* False if the graph cannot be narrowed. */
static bool check_narrowed(const struct qv_graph *graph, uint64_t seed)
{
    struct qv_arena arena = {0};
    struct qv_random random = {seed};
    size_t inputs = graph->nodes[0].size;
    qv_id last = qv_graph_last(graph);
    const size_t kept[] = {seed % (inputs / 2 + 1), inputs - 1};
    size_t count = kept[0] < kept[1] ? 2 : 1;
    double **values = qv_values_new(graph, &arena);
    double *other = QV_NEW(&arena, double, inputs);
    double *logits = QV_NEW(&arena, double, graph->nodes[last].size);
    shapes_input(graph, &random, values[0]);
    shapes_input(graph, &random, other);
    const struct qv_graph *narrow = qv_graph_narrow(graph, values[0], kept, count, &arena);
    if (narrow) {
        double few[2];
        for (size_t k = 0; k < count; k++)
            few[k] = values[0][kept[k]] = other[kept[k]];
        qv_id overflow;
        struct qv_runner *runner = qv_runner_new(narrow, QV_SIMD_AVX512);
        qv_runner_run(runner,
                      &(struct qv_batch){1, QV_FLOAT64, few, true, QV_FLOAT64, logits, &overflow});
        qv_runner_free(runner);
        cr_assert_eq(overflow, qv_evaluate(graph, values), "seed %d", (int)seed);
        for (size_t i = 0; i < graph->nodes[last].size; i++)
            cr_assert_eq(logits[i], values[last][i], "seed %d", (int)seed);
    }
    qv_arena_release(&arena);
    return narrow != NULL;
}

Test(narrow, gives_the_outputs_of_the_whole_graph)
{
    size_t narrowed = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct qv_graph *graph = shapes_graph(seed);
        narrowed += check_narrowed(graph, seed);
        qv_graph_free(graph);
    }
    cr_assert_geq(narrowed, 40);
}

/* A sum beyond 32 bits is left to the exact evaluator, which prefers a sparse copy of its term. */
Test(narrow, gives_the_outputs_of_a_wide_layer_that_is_mostly_zeros)
{
    struct qv_model model = model_from_text("qnn 1\ninput x int16 shape 6\n"
                                            "sum y integer 2 dense x\n"
                                            "0 100000 0 0 3 0\n0 0 -7 0 0 200000\n"
                                            "output y int64\nend\n");
    cr_assert_not_null(model.graph->nodes[1].affine.lean);
    for (uint64_t seed = 0; seed < 4; seed++)
        cr_assert(check_narrowed(model.graph, seed));
    qv_model_release(&model);
}
