/* Models so small that their answers can be worked out by hand. */
#ifndef TESTS_CLI_MODELS_H
#define TESTS_CLI_MODELS_H

#include "support/program.h"

#include <criterion/criterion.h>
#include <string.h>

#define FASHION                                                                \
    MODELS "/fashion.tflite", "--inputs", MODELS "/fashion.x.npy", "--labels", \
        MODELS "/fashion.labels.npy"

/* In each the two scores are the two inputs, so the margin falls by twice the radius. */
#define DUEL_INT8                                                \
    "qnn 1\n"                                                    \
    "input x int8 shape 2 batched quantiser 0.003921569f -128\n" \
    "sum y integer 2 dense x\n1 0\n0 1\n"                        \
    "output y int16\n"

#define DUEL_FLOAT                     \
    "qnn 1\n"                          \
    "input x float32 shape 2\n"        \
    "sum y real 2 dense x\n1 0\n0 1\n" \
    "output y float32\n"

/* Its steps are a quarter wide. */
#define DUEL_QUANTISED                            \
    "qnn 1\n"                                     \
    "input x float32 shape 2 quantiser 0.25 0\n"  \
    "map q x quantise-away 0.25 clamp -128 127\n" \
    "sum y integer 2 dense q\n1 0\n0 1\n"         \
    "output y int16\n"

static inline void write_rows(const char *path, enum qv_type type, size_t rows,
                              const double *values)
{
    scratch_npy(path, type, (struct qv_shape){2, {rows, 2}}, values);
}

/* With the labels, the rows of x.npy lead by 10, 4, -3 and 1. */
static inline void write_duels(void)
{
    scratch_enter();
    scratch_text("int8.qnn", DUEL_INT8 "end\n");
    scratch_text("float.qnn", DUEL_FLOAT "end\n");
    scratch_text("quantised.qnn", DUEL_QUANTISED "end\n");
    write_rows("x.npy", QV_INT8, 4, (double[]){10, 0, 0, 4, 0, 3, 127, 126});
    scratch_npy("labels.npy", QV_INT64, (struct qv_shape){1, {4}}, (double[]){0, 1, 0, 0});
    write_rows("real.npy", QV_FLOAT32, 1, (double[]){0.75, 0.25});
    write_rows("pixels.npy", QV_UINT8, 1, (double[]){138, 128});
}

#define DUELS "int8.qnn", "--inputs", "x.npy", "--labels", "labels.npy"

#define expect_verdicts(letters, ...)                                             \
    do {                                                                          \
        struct outcome seen = run_json(__VA_ARGS__);                              \
        cr_expect_str_eq(verdicts_of(seen), letters, "%s%s", seen.out, seen.err); \
    } while (0)

#define expect_holds(text, words) cr_expect(strstr(text, words), "no '%s' in: %s", words, text)

#endif
