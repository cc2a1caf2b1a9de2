#include "bound/methods.h"

#include "bound/deeppoly.h"

/* Each method starts from the ranges of the cheaper ones that it extends. Those often close every
 * goal, and they leave it fewer neurons to bound. */
static void climb(struct qv_query *query, enum qv_bounds top, bool close)
{
    for (enum qv_bounds method = QV_BOUNDS_DEEPPOLY; method <= top; method++) {
        bool extended = method == QV_BOUNDS_DEEPPOLY ||
                        (method == QV_BOUNDS_FASTC2V && top == QV_BOUNDS_OPTC2V);
        bool narrow = !(query->narrowed >> method & 1);
        if (close && qv_query_done(query) && qv_query_overflow(query) == QV_NO_NODE)
            return;
        if (method == top ? narrow || close : narrow && extended)
            qv_deeppoly_sweep(query, (struct qv_sweep){method, narrow, close});
    }
}

void qv_bounds_narrow(struct qv_query *query)
{
    enum qv_bounds bounds = (enum qv_bounds)query->settings.bounds;
    climb(query, bounds == QV_BOUNDS_AUTO ? QV_BOUNDS_DEEPPOLY : bounds, false);
}

void qv_fastc2v_run(struct qv_query *query)
{
    climb(query, QV_BOUNDS_FASTC2V, true);
}

/* With another method's ranges, only the goals get a linear program. */
static void run_programs(struct qv_query *query, enum qv_bounds method)
{
    if (query->settings.bounds == QV_BOUNDS_AUTO || query->settings.bounds == (int)method) {
        climb(query, method, true);
        return;
    }
    qv_bounds_narrow(query);
    qv_deeppoly_sweep(query, (struct qv_sweep){method, .close = true});
}

void qv_lp_run(struct qv_query *query)
{
    run_programs(query, QV_BOUNDS_LP);
}

void qv_optc2v_run(struct qv_query *query)
{
    run_programs(query, QV_BOUNDS_OPTC2V);
}
