/* A model, samples and a question, checked against each other: a numbered batch of queries.
 * A plan does not change while it runs, so workers share it. */
#ifndef QV_VERIFY_PLAN_H
#define QV_VERIFY_PLAN_H

#include "read/vnnlib.h"
#include "verify/engines.h"
#include "verify/inputs.h"
#include "verify/subject.h"

enum qv_purpose {
    QV_PURPOSE_NETWORK, /* under one runtime, and nothing else */
    QV_PURPOSE_AUDIT,   /* as the next, but under any number of runtimes */
    QV_PURPOSE_MODEL,   /* the network, with samples and radii if there are any */
    QV_PURPOSE_RUN,     /* needs samples */
    QV_PURPOSE_VERIFY,  /* a query per row and radius, or one for a VNN-LIB file */
    QV_PURPOSE_RADIUS,  /* a search per row, up to the one radius */
    /* These may lack samples or radii, and then cover the whole range. */
    QV_PURPOSE_OPTIMIZE,
    QV_PURPOSE_COMPARE,
};

/* Samples that a caller holds in memory, as input values. They stand in for those that a model
 * carries. `labels.data` may be NULL. */
struct qv_held_samples {
    struct qv_array values, labels;
};

struct qv_plan {
    struct qv_arena arena;
    enum qv_purpose purpose;
    const struct qv_source *source;
    struct qv_options *options; /* the caller's, and what the model carries */
    struct qv_subject subject;
    struct qv_units units; /* holds the radii */

    struct qv_inputs inputs; /* `count` is 0 without samples */
    struct qv_labels own_labels;
    const uint32_t *labels; /* per row of the inputs, or NULL */
    size_t row_count;
    size_t *rows; /* that are selected */

    const struct qv_pattern *pattern; /* of the regions; NULL for plain boxes */
    double confidence;                /* of --estimate */

    struct qv_property property; /* of every sample, but for the label */
    struct qv_vnnlib vnnlib;     /* `part_count` is 0 without one */

    struct qv_aim *aim;         /* of optimize */
    struct qv_rivalry *rivalry; /* of compare */

    size_t shard, shard_count; /* from 0; the count is 1 without --shard */
    const bool *answered;      /* per query, by an earlier run; may be NULL. The caller sets it */

    struct qv_lineup lineup;
    enum qv_trust trust;
    struct qv_settings settings;
};

/* Copies the options. The source and the held samples, which may be NULL, must outlive the plan.
 * Every refusal of a user's input happens here. NULL on failure. */
struct qv_plan *qv_plan_new(const struct qv_source *source, const struct qv_options *options,
                            const struct qv_held_samples *held, enum qv_purpose purpose,
                            struct qv_error *error);
void qv_plan_free(struct qv_plan *plan);

/* The network under the first runtime. The others have the same ports. */
static inline const struct qv_graph *qv_plan_graph(const struct qv_plan *plan)
{
    return plan->subject.profiles[0].graph;
}

static inline const struct qv_model *qv_plan_model(const struct qv_plan *plan)
{
    return &plan->subject.profiles[0].model;
}

static inline size_t qv_plan_output_size(const struct qv_plan *plan)
{
    return qv_shape_size(&qv_plan_graph(plan)->output.shape);
}

/* Whether the question is that the class stays. */
static inline bool qv_plan_classifies(const struct qv_plan *plan)
{
    return !plan->vnnlib.part_count && !plan->property.violation_count &&
           plan->purpose < QV_PURPOSE_OPTIMIZE;
}

/* Queries are numbered row by row, and within a row by radius. */
static inline size_t qv_plan_count(const struct qv_plan *plan)
{
    if (plan->purpose >= QV_PURPOSE_OPTIMIZE && !plan->units.radius_count)
        return plan->row_count ? plan->row_count : 1;
    return plan->vnnlib.part_count ? 1 : plan->row_count * plan->units.radius_count;
}

/* Queries are dealt to the shards in turn, radius after radius, so that each gets its share of the
 * hard ones. */
static inline bool qv_plan_in_shard(const struct qv_plan *plan, size_t number)
{
    size_t radii = plan->units.radius_count ? plan->units.radius_count : 1;
    return (number % radii * plan->row_count + number / radii) % plan->shard_count == plan->shard;
}

static inline size_t qv_plan_shard_size(const struct qv_plan *plan)
{
    return (qv_plan_count(plan) + plan->shard_count - 1 - plan->shard) / plan->shard_count;
}

/* Whether a query is this run's to answer. */
static inline bool qv_plan_pending(const struct qv_plan *plan, size_t number)
{
    return qv_plan_in_shard(plan, number) && !(plan->answered && plan->answered[number]);
}

#endif
