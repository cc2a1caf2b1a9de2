/* The network that is checked: a model file under --runtime, --bits and --integer-inputs. */
#ifndef QV_VERIFY_SUBJECT_H
#define QV_VERIFY_SUBJECT_H

#include "ir/loop_deploy.h"
#include "read/model.h"
#include "verify/front.h"
#include "verify/options.h"

/* A model file in memory, which can be understood under several sets of options. */
struct qv_source {
    const char *path;
    struct qv_bytes bytes;
};

/* The path must outlive the source. Free it with qv_file_release(&source->bytes). */
static inline bool qv_source_read(struct qv_source *source, const char *path,
                                  struct qv_error *error)
{
    source->path = path;
    return qv_file_read(path, QV_MOST_MODEL_BYTES, &source->bytes, error);
}

/* The network under one runtime's arithmetic. */
struct qv_profile {
    struct qv_model model;
    struct qv_graph *unrolled;     /* under --iterations, and otherwise NULL */
    struct qv_iteration iteration; /* that made it */
    struct qv_graph *requantised;  /* NULL unless --bits changes something */
    const struct qv_graph *graph;  /* whichever is checked */
    struct qv_graph *hoisted;      /* the same function as engines like it better, or NULL */
    struct qv_front front;
};

/* Only --runtime any has several profiles, and their graphs differ. */
struct qv_subject {
    size_t count;
    struct qv_profile profiles[QV_RUNTIME_COUNT];
    bool any;
    struct qv_range whole_range;         /* that it was read with */
    size_t profile_of[QV_RUNTIME_COUNT]; /* the one that computes as each runtime that was read */
};

/* Reads the model under each runtime. `whole_range` is what is known of a float input that takes
 * whole numbers. The caller releases the subject even on failure. */
bool qv_subject_read(struct qv_subject *subject, const struct qv_source *source,
                     const struct qv_options *options, struct qv_range whole_range,
                     struct qv_error *error);

/* Applies --iterations, and --bits after calibration on `count` inputs if there are any. */
bool qv_subject_deploy(struct qv_subject *subject, const struct qv_options *options,
                       const double *calibration, size_t count, struct qv_error *error);

void qv_subject_release(struct qv_subject *subject);

/* The value of --runtime that is in force. */
const char *qv_subject_runtime(const struct qv_subject *subject);

#endif
