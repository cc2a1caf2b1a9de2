/* qverify: proofs and counterexamples for quantized neural networks.
 *
 * A call gives a status, which only says whether it worked; verdicts arrive in results. The library
 * keeps no globals, prints nothing and never exits. One thread at a time may use a handle. */
#ifndef QVERIFY_H
#define QVERIFY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qverify qverify;
typedef struct qverify_result qverify_result;

/* The failures have the values of the program's exit statuses. */
typedef enum { QVERIFY_OK = 0, QVERIFY_BAD_INPUT = 3, QVERIFY_INTERNAL_ERROR = 4 } qverify_status;

typedef enum {
    QVERIFY_VERIFIED,
    QVERIFY_FALSIFIED,
    QVERIFY_MISCLASSIFIED,
    QVERIFY_UNKNOWN
} qverify_verdict;

const char *qverify_version(void);

/* NULL if memory runs out. Freeing NULL does nothing. */
qverify *qverify_new(void);
void qverify_free(qverify *handle);

/* Why the last call that gave a status failed; empty if it did not. */
const char *qverify_error(const qverify *handle);

/* Sets an option of the command line by its name without dashes, such as "eps", before or after
 * loading. A flag takes "true" or "false", each "assert" adds one, and NULL unsets an option.
 * Options that name files to write belong to the program, and are refused. */
qverify_status qverify_set(qverify *handle, const char *name, const char *value);

/* Reads a model, in place of any earlier one and its samples. The file is not read again. */
qverify_status qverify_load(qverify *handle, const char *path);

/* Values in one input and in one output; 0 without a model. */
size_t qverify_input_size(const qverify *handle);
size_t qverify_output_size(const qverify *handle);

/* The exact outputs of `count` inputs. Both are row-major, and hold the values of the model's own
 * tensors: -128 to 127 for int8. An input on which an accumulator overflows is a failure. */
qverify_status qverify_run(qverify *handle, const double *inputs, size_t count, double *outputs);

/* The same, several times faster on small models, for values packed in the types of the model's own
 * tensors. The types have NumPy's names, such as "int8" or "float32"; NULL without a model. */
qverify_status qverify_run_packed(qverify *handle, const void *inputs, size_t count, void *outputs);
const char *qverify_input_type(const qverify *handle);
const char *qverify_output_type(const qverify *handle);

/* Copies samples, given as for qverify_run, to verify around when "inputs" is not set. `labels`
 * may be NULL for the model's own predictions. A count of 0 forgets them. */
qverify_status qverify_set_samples(qverify *handle, const double *inputs, const int32_t *labels,
                                   size_t count);

/* Receives each result as it is known, in the calling thread and in any order. The result lasts
 * until the callback returns, which must not use the handle. Returning other than 0 stops the
 * work. */
typedef int qverify_callback(const qverify_result *result, void *context);

/* Decide the property for each sample and radius, or search each sample's radius. The work is done
 * in forked processes, which have all ended when these return. */
qverify_status qverify_verify(qverify *handle, qverify_callback *callback, void *context);
qverify_status qverify_radius(qverify *handle, qverify_callback *callback, void *context);

/* The same for the objective of "maximize" or "minimize", where verified means optimal, falsified
 * infeasible and unknown bounded; and for a comparison with the model that "other" names. */
qverify_status qverify_optimize(qverify *handle, qverify_callback *callback, void *context);
qverify_status qverify_compare(qverify *handle, qverify_callback *callback, void *context);

/* A point of qverify_optimize, from rank 0 for the best; NULL after the last. Sets `value` unless
 * that is NULL. */
const double *qverify_result_point(const qverify_result *result, size_t rank, double *value);

/* Gives a result for each layer, which is verified if its sums cannot overflow; and with the option
 * "bit-flips", one for each flip that changes a sample's class and one for each sample. The field
 * "type" tells them apart. The work is done in this process. */
qverify_status qverify_audit(qverify *handle, qverify_callback *callback, void *context);

qverify_verdict qverify_result_verdict(const qverify_result *result);

/* A field of the result's record by name, such as "index", "eps", "margin.lower" or "proved_eps";
 * or "engine", "trust" or "reason". NaN or NULL where there is no such number or text. */
double qverify_result_number(const qverify_result *result, const char *field);
const char *qverify_result_text(const qverify_result *result, const char *field);

/* An input that breaks the property, as for qverify_run; or NULL. */
const double *qverify_result_counterexample(const qverify_result *result);

#ifdef __cplusplus
}
#endif

#endif
