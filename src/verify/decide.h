/* Deciding one query of a plan, in this process. */
#ifndef QV_VERIFY_DECIDE_H
#define QV_VERIFY_DECIDE_H

#include "verify/certify.h"

struct qv_finding {
    enum qv_outcome outcome;
    struct qv_range margin;
    bool timed_out; /* or not tried yet */
    char reason[QV_REASON_BYTES];
};

/* Says why the engines' turns left a query unknown. */
void qv_finding_explain(struct qv_finding *finding, const struct qv_turns *turns);

void qv_counters_add(struct qv_counters *sum, const struct qv_counters *more);

/* The room that one query at a time needs. */
struct qv_decider {
    struct qv_arena arena;
    const struct qv_plan *plan;

    /* The query that is loaded. */
    size_t row;
    struct qv_radius radius;
    struct qv_sample sample;
    struct qv_region region;
    struct qv_vnnlib_part around; /* the region and the property of the sample */

    const double *hint; /* an input to try early, or NULL */
    double *spare;      /* room for an input, for the caller */
    double *lower, *upper, *point;
    /* The worker's share of the cores, which outlives the desk of one attempt; or NULL. */
    const unsigned *threads;

    /* What predicting the label left, so that a query on that graph need not do it again. */
    struct {
        const struct qv_graph *graph; /* NULL if the loaded sample was not evaluated */
        double **values;
        qv_id overflow;
    } evaluated;

    struct qv_finding *findings; /* per part */
    struct qv_sat_solver *kept_solver;
    struct qv_certifier *certifier; /* NULL unless certificates are wanted */
};

/* The plan must outlive it. NULL if memory runs out. */
struct qv_decider *qv_decider_new(const struct qv_plan *plan);
void qv_decider_free(struct qv_decider *decider);

/* Loads query `number`, and describes it in a result that is unknown so far. */
void qv_decider_load(struct qv_decider *decider, size_t number, struct qv_result *result);

/* Changes the radius around the loaded sample. */
void qv_decider_resize(struct qv_decider *decider, struct qv_radius radius);

/* The loaded query holds if all its parts do: one per runtime and box of inputs. */
size_t qv_decider_part_count(const struct qv_decider *decider);
struct qv_query_part qv_decider_part(const struct qv_decider *decider, size_t number);

/* A part as the engines see it, with nothing offered yet. Its graph may lack the model's input
 * quantiser. The caller frees it. NULL if memory runs out. */
struct qv_query *qv_decider_query(struct qv_decider *decider, size_t number);

/* Decides the loaded query. A counterexample is an input of the model itself, and was replayed. */
void qv_decider_run(struct qv_decider *decider, double deadline, struct qv_desk *desk);

#endif
