/* Reading ONNX models, and comparing them with outputs that a runtime gave. */
#ifndef TESTS_READ_ONNX_CHECK_H
#define TESTS_READ_ONNX_CHECK_H

#include "read/model.h"

#define ONNX_DATA SOURCE_DIR "/tests/data/onnx/"

#define ANY_INPUTS ((struct qv_read_options){.input_range = QV_EVERYTHING})
#define WHOLE_INPUTS(least, most) \
    ((struct qv_read_options){.integer_inputs = true, .input_range = {least, most}})

/* Fails the test if the model is refused. */
struct qv_model read_onnx(const char *path, struct qv_read_options options);

/* A letter per node: input, affine, map or x for a maximum; in capitals if it is integer. */
void expect_nodes(const struct qv_graph *graph, const char *letters, const char *path);

/* Compares the first `rows` rows of X and Y, or all for 0. Each output must be within `tolerance`
 * times one more than its magnitude. With a tolerance, the ranges that proofs start from must hold
 * the runtime's outputs, and with a small one the classes must agree. */
void expect_outputs(const struct qv_graph *graph, const char *x_path, const char *y_path,
                    size_t rows, double tolerance);

#endif
