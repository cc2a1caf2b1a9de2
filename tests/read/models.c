/* The models that ship with the project. */
#include "ir/evaluate.h"
#include "read/npy.h"
#include "support/graphs.h"

#include <criterion/criterion.h>

#define MODELS SOURCE_DIR "/models"

static const double *scores(const struct qv_graph *graph, double **values,
                            const struct qv_array *samples, size_t row)
{
    size_t size = graph->nodes[0].size;
    for (size_t i = 0; i < size; i++)
        values[0][i] = qv_array_at(samples, row * size + i);
    qv_evaluate(graph, values);
    return values[graph->count - 1];
}

static void check_labels(const char *path, struct qv_model *model)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(model->graph, &arena);
    cr_assert_eq(model->samples.shape.axis[0], 20);
    for (size_t row = 0; row < 20; row++) {
        const double *y = scores(model->graph, values, &model->samples, row);
        size_t label = (size_t)qv_array_at(&model->labels, row);
        for (size_t j = 0; j < 10; j++)
            cr_assert(j == label || y[j] < y[label], "%s, sample %zu", path, row);
    }
    qv_arena_release(&arena);
}

Test(models, chosen_samples_are_classified_correctly)
{
    cr_assert_eq(each_model(MODELS "/{model,ablation/*}.qnn", check_labels), 7);
}

Test(models, the_tflite_model_gives_the_reference_outputs)
{
    struct qv_model model = model_from_file(MODELS "/fashion.tflite");
    struct qv_array x;
    struct qv_array y;
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    cr_assert(qv_npy_read(MODELS "/fashion.x.npy", &x, &error), "%s", error.message);
    cr_assert(qv_npy_read(MODELS "/fashion.y.npy", &y, &error), "%s", error.message);
    double **values = qv_values_new(model.graph, &arena);
    for (size_t row = 0; row < x.shape.axis[0]; row++) {
        const double *outputs = scores(model.graph, values, &x, row);
        for (size_t j = 0; j < 10; j++)
            cr_assert_eq(outputs[j], qv_array_at(&y, 10 * row + j), "row %zu", row);
    }
    qv_arena_release(&arena);
    qv_array_release(&x);
    qv_array_release(&y);
    qv_model_release(&model);
}
