/* The public interface works over the same plans and batches as the program's commands. */
#ifndef QV_API_HANDLE_H
#define QV_API_HANDLE_H

#include "qverify.h"
#include "run/runner.h"
#include "verify/plan.h"

struct qverify {
    struct qv_error error;
    struct qv_options *options;
    struct qv_source source; /* `path` is NULL without a model */
    size_t input_size, output_size;
    enum qv_type input_type, output_type;

    struct qv_arena samples;
    struct qv_held_samples held;

    /* For qverify_run, kept until an option or the model changes. */
    struct qv_plan *network;
    struct qv_runner *runner;
};

/* Starts a call: clears the handle's error, and gives it. */
struct qv_error *qv_handle_begin(qverify *handle);

/* Ends a call. */
qverify_status qv_handle_status(const qverify *handle, bool worked);

/* Without one, it sets the error. */
bool qv_handle_has_model(qverify *handle);

void qv_handle_forget_network(qverify *handle);

#endif
