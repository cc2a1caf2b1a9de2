#include "base/random.h"
#include "cli/models.h"
#include "ir/evaluate.h"
#include "ir/property.h"
#include "qverify.h"
#include "support/corpus.h"
#include "support/graphs.h"

#include <stdlib.h>

TestSuite(audit, .init = write_duels, .fini = scratch_leave);

static const json_t *record_at(struct outcome outcome, size_t position)
{
    cr_assert(position + 1 < json_array_size(outcome.records), "%s%s", outcome.out, outcome.err);
    return json_array_get(outcome.records, position + 1);
}

static qv_id overflow_on(const char *path, const json_t *layer)
{
    struct qv_arena arena = {0};
    struct qv_model model = model_from_file(path);
    double **values = qv_values_new(model.graph, &arena);
    memcpy(values[0], scratch_values(text_of(layer, "counterexample"), NULL),
           model.graph->nodes[0].size * sizeof(double));
    qv_id node = qv_evaluate(model.graph, values);
    qv_arena_release(&arena);
    qv_model_release(&model);
    return node;
}

Test(audit, finds_a_planted_overflow_in_a_first_layer)
{
    const char *path = SOURCE_DIR "/tests/data/tflite/overflow_sum.tflite";
    struct outcome outcome = run_json("audit", path, "--counterexamples", "found");
    cr_assert(outcome.status == 1, "%s", outcome.err);
    cr_expect_str_eq(text_of(record_at(outcome, 0), "overflow"), "reachable");
    cr_expect(overflow_on(path, record_at(outcome, 0)) == 1);
}

/* The sum of the two hidden neurons is |x0 - x1| / 2, which is at most 128, not the 256 of their
 * ranges. It reaches that only at two corners of the input. */
#define DEEP(weight)                                                                    \
    "qnn 1\ninput x int8 shape 2\nsum a integer 2 accumulator 32 dense x\n1 -1\n-1 1\n" \
    "map h a rescale-single factor 0.5 clamp 0 255\n"                                   \
    "sum y integer 1 accumulator 32 dense h\n" weight " " weight "\noutput y int32\nend\n"

Test(audit, decides_an_overflow_in_a_deeper_layer_at_its_edge)
{
    scratch_text("over.qnn", DEEP("16777216"));
    scratch_text("under.qnn", DEEP("16777215"));
    struct outcome outcome = run_json("audit", "over.qnn", "--counterexamples", "found");
    cr_expect(outcome.status == 1);
    cr_expect_str_eq(text_of(record_at(outcome, 0), "overflow"), "impossible");
    cr_expect(number_of(record_at(outcome, 1), "reached.value") == 0x1p31);
    cr_expect(overflow_on("over.qnn", record_at(outcome, 1)) == 3);
    outcome = run_json("audit", "under.qnn");
    cr_expect(outcome.status == 0 && number_of(outcome.summary, "safe_bits") == 32, "%s",
              outcome.out);
    cr_expect(run_json("audit", "under.qnn", "--engine", "interval").status == 2);
    cr_expect(run_json("audit", "over.qnn", "--range", "-127:127").status == 0);
}

/* With the zero point at -128 the first sum runs from 100 - 2 * 255 to 100 + 3 * 255. The second is
 * always below 0, and the third above 15. */
Test(audit, reports_ranges_widths_and_idle_neurons)
{
    scratch_text("idle.qnn",
                 "qnn 1\ninput x int8 shape 2\nsum a integer 3 dense x zero -128\n3 -2\n1 0\n1 0\n"
                 "bias 100 -300 20\nmap h a clip 0 15\noutput h int8\nend\n");
    const json_t *layer = record_at(run_json("audit", "idle.qnn"), 0);
    cr_expect(number_of(layer, "accumulator.lower") == -410 &&
              number_of(layer, "accumulator.upper") == 865);
    cr_expect(number_of(layer, "safe_bits") == 11);
    /* Folded, the bias is 100 + 128, and the products reach 3 * 127 + 2 * 128. */
    cr_expect(number_of(layer, "partial.lower") == -638 &&
              number_of(layer, "partial.upper") == 865);
    cr_expect(number_of(layer, "neurons.dead") == 1 && number_of(layer, "neurons.saturated") == 1);
    cr_expect(run_json("audit", "idle.qnn", "--accumulator-bits", "11").status == 0);
    cr_expect(run_json("audit", "idle.qnn", "--accumulator-bits", "10").status == 1);
}

/* One tap of three meets the input. Folded, the padding adds 2 * 100 and 4 * 100 to a product of up
 * to 127, before the bias of -700. */
Test(audit, partial_sums_count_the_padding)
{
    scratch_text("padded.qnn", "qnn 1\ninput x int8 shape 1\nsum a integer 1 conv x image 1 1 1 "
                               "kernel 1 3 pad 0 1 zero 100\n"
                               "2 1 4\noutput a int16\nend\n");
    const json_t *layer = record_at(run_json("audit", "padded.qnn"), 0);
    cr_expect(number_of(layer, "accumulator.lower") == -228 &&
              number_of(layer, "accumulator.upper") == 27);
    cr_expect(number_of(layer, "partial.lower") == -828 &&
              number_of(layer, "partial.upper") == 727);
}

Test(audit, floats_need_a_range_or_a_quantiser)
{
    scratch_text(
        "large.qnn",
        "qnn 1\ninput x float32 shape 2\nsum y real 1 dense x\n3 3\noutput y float32\nend\n");
    cr_expect(run_json("audit", "large.qnn").status == 2);
    cr_expect(run_json("audit", "large.qnn", "--range", "0:1").status == 0);
    struct outcome outcome =
        run_json("audit", "quantised.qnn", "--accumulator-bits", "7", "--counterexamples", "found");
    cr_assert(outcome.status == 1);
    cr_expect(fabs(scratch_values(text_of(record_at(outcome, 0), "counterexample"), NULL)[0]) < 33);
}

Test(audit, slips_are_refused)
{
    assert_refused("not from 2 to 64", "audit", "int8.qnn", "--accumulator-bits", "1");
    assert_refused("only for --bit-flips", "audit", "int8.qnn", "--inputs", "x.npy");
    assert_refused(".tflite", "audit", "int8.qnn", "--inputs", "x.npy", "--bit-flips");
    assert_refused("needs samples", "audit", MODELS "/fashion.tflite", "--bit-flips");
}

struct listed {
    size_t layers, tried;
    int *classes; /* per bit of the file; -1 where none is listed */
};

static int list_flip(const qverify_result *result, void *context)
{
    struct listed *listed = context;
    const char *type = qverify_result_text(result, "type");
    listed->layers += strcmp(type, "layer") == 0;
    if (strcmp(type, "flips") == 0)
        listed->tried = (size_t)qverify_result_number(result, "tried");
    if (strcmp(type, "flip") == 0)
        listed->classes[8 * (size_t)qverify_result_number(result, "offset") +
                        (size_t)log2(qverify_result_number(result, "mask"))] =
            (int)qverify_result_number(result, "class");
    return 0;
}

static int class_of(struct qv_bytes bytes, const double *input)
{
    struct qv_arena arena = {0};
    struct qv_model model;
    struct qv_error error = {0};
    if (!qv_model_parse(bytes, &(struct qv_read_options){.input_range = QV_EVERYTHING}, &model,
                        &error))
        cr_assert_fail("%s", error.message);
    const struct qv_graph *graph = model.graph;
    double **values = qv_values_new(graph, &arena);
    memcpy(values[0], input, graph->nodes[0].size * sizeof *input);
    qv_evaluate(graph, values);
    size_t class = qv_argmax(values[qv_graph_last(graph)], graph->nodes[qv_graph_last(graph)].size);
    qv_arena_release(&arena);
    qv_model_release(&model);
    return (int)class;
}

/* Flips bits in the file itself and reads it again: those that are listed, and a sample of the
 * others. Returns how many change the class. */
static size_t check_flips(const char *path, uint64_t seed)
{
    struct qv_arena arena = {0};
    struct qv_bytes bytes;
    struct qv_model model = model_from_file(path);
    cr_assert(qv_file_read(path, QV_MOST_MODEL_BYTES, &bytes, &(struct qv_error){0}));
    uint8_t *copy = qv_arena_copy(&arena, bytes.data, bytes.size, 1);
    struct qv_bytes patched = {copy, bytes.size};
    struct listed listed = {.classes = QV_NEW(&arena, int, 8 * bytes.size)};
    memset(listed.classes, -1, 8 * bytes.size * sizeof(int));
    struct qv_random random = {seed};
    double *input = QV_NEW(&arena, double, model.graph->nodes[0].size);
    for (size_t i = 0; i < model.graph->nodes[0].size; i++)
        input[i] = qv_random_between(&random, 0, 127);
    qverify *handle = qverify_new();
    cr_assert(!qverify_load(handle, path) && !qverify_set_samples(handle, input, NULL, 1) &&
                  !qverify_set(handle, "bit-flips", "true") &&
                  !qverify_set(handle, "scores", "logits") &&
                  !qverify_audit(handle, list_flip, &listed),
              "%s", qverify_error(handle));
    int before = class_of(patched, input);
    size_t changed = 0;
    size_t total = 0;
    for (const struct qv_stored_weights *stored = model.stored;
         stored < model.stored + model.stored_count; stored++) {
        size_t bits = stored->shared ? 0 : qv_shape_size(&stored->shape) * (size_t)stored->bits;
        size_t shown = 0;
        total += bits;
        for (size_t at = 8 * stored->offset; at < 8 * stored->offset + bits; at++) {
            if (qv_random_below(&random, bits) >= 16 && (listed.classes[at] < 0 || shown++ >= 8))
                continue;
            copy[at / 8] ^= 1 << at % 8;
            int after = class_of(patched, input);
            copy[at / 8] ^= 1 << at % 8;
            cr_assert(listed.classes[at] == (after == before ? -1 : after), "%s, bit %zu", path,
                      at);
            changed += after != before;
        }
    }
    cr_expect(listed.tried == total && listed.layers >= model.stored_count);
    qverify_free(handle);
    qv_file_release(&bytes);
    qv_model_release(&model);
    qv_arena_release(&arena);
    return changed;
}

#define TFLITE(name) SOURCE_DIR "/tests/data/tflite/" name ".tflite"

Test(audit, bit_flips_agree_with_a_patched_file)
{
    static const char *const paths[] = {
        TFLITE("convolutions_int8"), TFLITE("convolutions_uint8"), TFLITE("four_bit_weights_int8"),
        TFLITE("grouped_int8"),      TFLITE("layers_int16"),       TFLITE("layers_int8"),
        TFLITE("keras_image_uint8")};
    size_t changed = 0;
    for (size_t k = 0; k < QV_COUNT(paths); k++)
        changed += check_flips(paths[k], k);
    cr_expect(changed >= 30, "%zu", changed);
}

Test(audit, covers_all_of_the_range_that_it_reports)
{
    /* The whole number 10^19 overflows this sum. */
    scratch_text("large.qnn", "qnn 1\ninput x float32 shape 1\nsum y real 1 dense x\n1e20\n"
                              "output y float32\nend\n");
    assert_refused("Give a --range", "audit", "large.qnn", "--integer-inputs");
    cr_expect_eq(run_program("audit", "large.qnn", "--integer-inputs", "--range", "0:255").status,
                 0);
}

Test(audit, covers_each_runtime_under_any)
{
    const char *path = MODELS "/fashion.tflite";
    struct outcome one = run_json("audit", path, "--runtime", "cmsis-nn-single");
    struct outcome any = run_json("audit", path, "--runtime", "any");
    cr_assert_eq(any.status, 0, "%s", any.err);
    size_t layers = json_array_size(one.records) - 2;
    size_t matched = 0;
    for (size_t k = 0; k + 2 < json_array_size(any.records); k++)
        if (strcmp(text_of(record_at(any, k), "runtime"), "cmsis-nn-single") == 0)
            cr_expect(json_equal(json_object_get(record_at(any, k), "accumulator"),
                                 json_object_get(record_at(one, matched++), "accumulator")));
    cr_expect(matched == layers && json_array_size(any.records) - 2 >= 2 * layers);
}

/* Its dead channels have biases of 2^30 and a multiplier of 0, so arm_nn_requantize gives 0. */
Test(audit, a_factor_that_vanishes_needs_no_headroom)
{
    need_corpus();
    cr_expect_eq(
        run_program("audit", CORPUS "/tflite/vww_96_int8.tflite", "--runtime", "cmsis-nn-single")
            .status,
        0);
}
