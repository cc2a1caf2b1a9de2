#include "base/random.h"
#include "read/model.h"
#include "support/corpus.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define DATA SOURCE_DIR "/tests/data/tflite/"

static void expect_refusal(const char *path, enum qv_runtime runtime, const char *cause)
{
    struct qv_read_options options = {.runtime_given = true, .runtime = runtime};
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert_not(qv_model_read(path, &options, &model, &error), "%s", path);
    cr_expect(error.fault == QV_FAULT_INPUT && !model.graph);
    cr_expect(strstr(error.message, path) && strstr(error.message, cause), "%s", error.message);
}

Test(tflite_refusals, one_message_lists_all_that_is_unsupported)
{
    expect_refusal(DATA "refused_unsupported.tflite", QV_TFLITE_MICRO,
                   "\n  2 inputs, where there must be one"
                   "\n  MUL of two activations (operator 0)"
                   "\n  TANH on float32 (operator 1 and 1 more)"
                   "\n  hybrid FULLY_CONNECTED: int8 weights with float activations (operator 3)"
                   "\n  custom operator Mine? (operator 4)"
                   "\n  ELU (operator 5)"
                   "\n  ADD with a sparse tensor (operator 6)"
                   "\n  RELU after a softmax (operator 8)");
}

Test(tflite_refusals, lstm_and_hybrid_models_are_named, .init = need_corpus)
{
    expect_refusal(CORPUS "/tflite/trained_lstm_int8.tflite", QV_TFLITE_MICRO,
                   "UNIDIRECTIONAL_SEQUENCE_LSTM");
    expect_refusal(CORPUS "/tflite/fashion_mlp_hybrid.tflite", QV_TFLITE_MICRO,
                   "hybrid FULLY_CONNECTED");
}

Test(tflite_refusals, inconsistent_models_name_the_cause)
{
    expect_refusal(DATA "refused_cycle.tflite", QV_TFLITE_MICRO, "'t2', which has no value yet");
    expect_refusal(DATA "refused_zero_scale.tflite", QV_TFLITE_MICRO, "needs a positive scale");
    expect_refusal(DATA "refused_extra_operand.tflite", QV_TFLITE_MICRO, "it has 2 operands");
    expect_refusal(DATA "refused_wrong_shape.tflite", QV_TFLITE_MICRO,
                   "shape (1, 4), and the file says (1, 5)");
}

Test(tflite_refusals, a_runtime_must_suit_the_model)
{
    expect_refusal(DATA "layers_int8.tflite", QV_ONNXRUNTIME, "does not run TFLite models");
    expect_refusal(DATA "layers_int8.tflite", QV_REAL, "is for float models");
    expect_refusal(DATA "sum_widths_int16.tflite", QV_CMSIS_NN, "no 32-bit sum");
    expect_refusal(DATA "keras_signal_int8.tflite", QV_TFLITE_MICRO, "an undefined value");
}

static long peak_kibibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

Test(tflite_refusals, huge_claims_take_no_memory)
{
    long before = peak_kibibytes();
    expect_refusal(DATA "refused_huge_input.tflite", QV_TFLITE_MICRO, "limit");
    expect_refusal(DATA "refused_huge_result.tflite", QV_TFLITE_MICRO, "limit");
    expect_refusal(DATA "refused_huge_total.tflite", QV_TFLITE_MICRO, "limit");
    expect_refusal(DATA "refused_huge_weights.tflite", QV_TFLITE_MICRO, "and has 16");
    cr_expect_lt(peak_kibibytes() - before, 16 << 10);
}

/* Parses a copy of exactly this size, so that a sanitiser sees any read beyond it. */
static bool parses(const uint8_t *data, size_t size, struct qv_model *model)
{
    uint8_t *copy = memcpy(malloc(size), data, size);
    struct qv_error error = {0};
    bool read =
        qv_model_parse((struct qv_bytes){copy, size}, &(struct qv_read_options){0}, model, &error);
    cr_assert(read || (error.fault == QV_FAULT_INPUT && error.message[0]), "%s", error.message);
    free(copy);
    return read;
}

static struct qv_bytes read_file(const char *path)
{
    struct qv_bytes bytes;
    struct qv_error error = {0};
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error), "%s", error.message);
    return bytes;
}

Test(tflite_refusals, a_truncated_file_is_refused)
{
    struct qv_bytes bytes = read_file(DATA "layers_int8.tflite");
    struct qv_model model;
    for (size_t size = 8; size < bytes.size; size++)
        cr_assert_not(parses(bytes.data, size, &model), "%zu of %zu bytes", size, bytes.size);
    qv_file_release(&bytes);
}

Test(tflite_refusals, a_corrupt_file_is_read_or_blamed)
{
    const char *paths[] = {DATA "moves_int8.tflite", DATA "convolutions_int8.tflite",
                           DATA "computed_shape_int8.tflite"};
    struct qv_random random = {1};
    for (size_t k = 0; k < QV_COUNT(paths); k++) {
        struct qv_bytes bytes = read_file(paths[k]);
        uint8_t *data = (uint8_t *)bytes.data;
        size_t refused = 0;
        for (int trial = 0; trial < 300; trial++) {
            size_t at = 8 + qv_random_below(&random, bytes.size - 8);
            uint8_t flip = (uint8_t)qv_random_between(&random, 1, 255);
            struct qv_model model;
            data[at] ^= flip;
            refused += !parses(data, bytes.size, &model);
            data[at] ^= flip;
            qv_model_release(&model);
        }
        cr_expect(refused > 100 && refused < 300, "%zu", refused);
        qv_file_release(&bytes);
    }
}
