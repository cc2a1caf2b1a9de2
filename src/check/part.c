/* Checking one part of a claim. */
#include "check/checker.h"
#include "check/replay.h"
#include "check/view.h"

/* Whether the model can be given this value, and it lies in the range. */
static bool is_input(const struct qv_graph *graph, double value, struct qv_range range)
{
    return value >= range.lower && value <= range.upper &&
           (!graph->nodes[0].integer || value == floor(value));
}

static bool fits(const struct qv_graph *graph, const struct qv_claim_part *part,
                 struct qv_error *error)
{
    if (part->size != graph->nodes[0].size ||
        part->outputs_read > graph->nodes[qv_graph_last(graph)].size)
        return qv_fail(error, "the region or the property does not fit the model's size");
    bool float32 = graph->input.type == QV_FLOAT32 && qv_graph_float32(graph);
    for (size_t i = 0; i < part->size; i++) {
        struct qv_range range = {part->region.lower[i], part->region.upper[i]};
        if (!is_input(graph, range.lower, qv_range_meet(graph->nodes[0].range, range)) ||
            !is_input(graph, range.upper, qv_range_meet(graph->nodes[0].range, range)))
            return qv_fail(error, "the range of input %zu is empty, or not one of the model's", i);
        if (part->centre && !is_input(graph, part->centre[i], range))
            return qv_fail(error, "input %zu of the centre lies outside the region", i);
        if (part->witness && (!is_input(graph, part->witness[i], range) ||
                              (float32 && part->witness[i] != (float)part->witness[i])))
            return qv_fail(error, "input %zu of the counterexample lies outside the region", i);
    }
    return true;
}

static bool follow_proof(const struct qv_graph *view, struct qv_box region,
                         const struct qv_claim_part *part, struct qv_error *error)
{
    struct qv_checker checker;
    bool proved = qv_checker_init(&checker, view, region, &part->property, error);
    checker.cursor =
        (struct qv_cursor){part->steps.data, part->steps.data + part->steps.size, NULL};
    if (proved && !qv_check_proof(&checker))
        proved = qv_fail_in(error, "byte %zu of the proof",
                            (size_t)(checker.cursor.at - part->steps.data));
    qv_checker_release(&checker);
    return proved;
}

bool qv_claim_check_part(const struct qv_graph *graph, const struct qv_claim_part *part,
                         struct qv_error *error)
{
    if (!fits(graph, part, error))
        return false;
    if (part->witness)
        return qv_replay(graph, &part->property, part->witness, error);
    struct qv_graph *view = qv_graph_borrow(graph);
    struct qv_box region;
    bool proved = (view || qv_fail_memory(error)) && qv_view_apply(view, part, &region, error) &&
                  follow_proof(view, region, part, error);
    qv_graph_free(view);
    return proved;
}
