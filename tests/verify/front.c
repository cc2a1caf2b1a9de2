#include "verify/front.h"

#include "ir/evaluate.h"
#include "read/model.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static struct qv_model model_with(const char *input, const char *tables, const char *kind)
{
    char text[512];
    int length = snprintf(text, sizeof text,
                          "qnn 1\ninput x %s shape 2\nmap q x %s\nsum y %s 2 dense q\n3 -1\n2 5\n"
                          "output y float32\nend\n",
                          input, tables, kind);
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_model_parse((struct qv_bytes){(uint8_t *)text, (size_t)length},
                             &(struct qv_read_options){.input_range = QV_EVERYTHING}, &model,
                             &error),
              "%s", error.message);
    return model;
}

static void evaluate(const struct qv_graph *graph, const double *input, double *output)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    memcpy(values[0], input, 2 * sizeof *input);
    qv_evaluate(graph, values);
    memcpy(output, values[qv_graph_last(graph)], 2 * sizeof *output);
    qv_arena_release(&arena);
}

/* Every step between a box's ends must lift to an input in the box with the same outputs. */
static void check_box(const struct qv_front *front, const double *lower, const double *upper)
{
    double first[2], last[2], steps[2], input[2], back[2], ours[2], theirs[2];
    qv_front_map(front, lower, first);
    qv_front_map(front, upper, last);
    for (int a = (int)first[0]; a <= (int)last[0]; a++)
        for (int b = (int)first[1]; b <= (int)last[1]; b++) {
            steps[0] = a;
            steps[1] = b;
            qv_front_lift(front, steps, (struct qv_box){lower, upper}, NULL, input);
            qv_front_map(front, input, back);
            evaluate(front->graph, steps, ours);
            evaluate(front->original, input, theirs);
            for (size_t i = 0; i < 2; i++) {
                cr_assert(input[i] >= lower[i] && input[i] <= upper[i] &&
                          input[i] == (float)input[i]);
                cr_assert(!front->original->nodes[0].integer || input[i] == floor(input[i]));
                cr_assert(back[i] == steps[i] && ours[i] == theirs[i]);
            }
        }
}

Test(front, steps_stand_for_exactly_the_inputs_of_a_box)
{
    static const struct {
        const char *input, *tables, *kind;
        size_t nodes;
    } cases[] = {
        {"float32", "quantise-even 0.3f zero 2 clamp -8 7", "integer", 2},
        {"float32", "quantise-away 0.5 clamp -32768 32767", "integer", 2},
        {"float32", "sign", "integer", 3},
        {"float32", "thresholds -1 0.1 levels 0.5 -0.25 3 thresholds 2 levels 7 1", "real", 3},
        {"int8", "divide 3 clamp -128 127", "integer", 2},
        {"int8", "thresholds -2 1 levels 9 4 6", "integer", 3},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_model model = model_with(cases[k].input, cases[k].tables, cases[k].kind);
        struct qv_front front;
        cr_assert(qv_front_init(&front, model.graph, &(struct qv_error){0}) && front.graph);
        cr_expect(front.graph->nodes[0].integer && front.graph->count == cases[k].nodes);
        for (int lower = -5; lower <= 3; lower++)
            for (int upper = lower; upper <= 4; upper++)
                check_box(&front, (double[]){lower, -upper}, (double[]){upper, -lower});
        qv_front_release(&front);
        qv_model_release(&model);
    }
}

Test(front, stays_where_inputs_skip_steps_or_the_map_has_lines)
{
    static const char *const cases[][3] = {
        {"int8", "rescale-double factor 3 clamp -128 127", "integer"}, {"float32", "relu", "real"}};
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_model model = model_with(cases[k][0], cases[k][1], cases[k][2]);
        struct qv_front front;
        cr_expect(qv_front_init(&front, model.graph, &(struct qv_error){0}) && !front.graph);
        qv_model_release(&model);
    }
}
