/* One call of the solver on one goal. */
#ifndef QV_MIP_ATTEMPT_H
#define QV_MIP_ATTEMPT_H

#include "mip/encoding.h"
#include "mip/solver.h"

/* A query while the solver works on it, in this process. */
struct qv_session {
    struct qv_query *query;
    struct qv_counters *counters;

    /* Called whenever the query has a closed goal, a better input or a reason to show. */
    void (*notify)(void *context, const struct qv_query *query);
    void *context;
};

/* Looks for an input that reaches the request's one goal, and offers those that it comes across.
 * The one behind QV_ANSWER_FOUND is the last, so query->values holds its evaluation. A failure
 * leaves its reason in the query. It does not watch the deadline. */
enum qv_solver_answer qv_attempt_run(const struct qv_session *session,
                                     const struct qv_request *request);

/* Whether inputs can be ruled out one by one: they are whole, and the device computes just what the
 * evaluator does. */
static inline bool qv_replay_settles(const struct qv_query *query)
{
    return query->graph->nodes[0].integer && qv_query_exact(query);
}

#endif
