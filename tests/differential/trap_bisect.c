#include "bisect/worker.h"
#include "differential/traps.h"

enum { MOST_DEPTH = 300 };

static bool holds(const struct qv_bisect_net *net, const struct qv_bisect_box *box,
                  const double *input)
{
    bool inside = true;
    for (size_t i = 0; i < net->inputs; i++)
        inside &= input[net->units[i].index] >= box->sides[i].lower &&
                  input[net->units[i].index] <= box->sides[i].upper;
    return inside;
}

/* Frees the list, but for the first box that holds the input. */
static struct qv_bisect_box *follow(struct qv_bisect_common *common, struct qv_bisect_box *list,
                                    const double *input)
{
    struct qv_bisect_box *kept = NULL;
    while (list) {
        struct qv_bisect_box *box = list;
        list = box->next;
        if (!kept && holds(&common->net, box, input))
            kept = box;
        else
            qv_bisect_box_free(box, &common->bytes);
    }
    return kept;
}

static bool walk_down(struct qv_bisect_common *common, const double *input, uint64_t *tried,
                      struct qv_error *fault)
{
    struct qv_bisect_worker *worker = qv_bisect_worker_new(common);
    struct qv_bisect_box *box = qv_bisect_box_root(&common->net, &common->bytes);
    int depth = 0;
    for (; box && depth < MOST_DEPTH && !qv_query_expired(common->net.query); depth++, ++*tried)
        box = follow(common, qv_bisect_worker_step(worker, box), input);
    bool kept = box || common->abandoned_boxes;
    qv_bisect_box_free(box, &common->bytes);
    qv_bisect_worker_free(worker);
    return kept || qv_fail(fault, "lost: no box has the counterexample at depth %d", depth);
}

bool trap_bisect(struct qv_query *query, const double *input, uint64_t *tried,
                 struct qv_error *fault)
{
    struct qv_arena arena = {0};
    struct qv_bisect_common common = {.lock = PTHREAD_MUTEX_INITIALIZER};
    /* The search offers inputs of its own, which may overwrite the caller's. */
    input = qv_arena_copy(&arena, input, query->graph->nodes[0].size, sizeof *input);
    bool kept = true;
    if (qv_query_overflow(query) == QV_NO_NODE && qv_bisect_net_init(&common.net, query, &arena)) {
        common.abandoned = QV_NEW(&arena, bool, common.net.aim_count);
        kept = common.net.aim_count ? walk_down(&common, input, tried, fault)
                                    : qv_fail(fault, "lost: the counterexample reaches no aim");
    }
    qv_arena_release(&arena);
    return kept;
}
