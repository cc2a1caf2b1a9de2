/* The units in which two networks' scores are compared. */
#include "compare/compare.h"

static bool behind_softmax(const struct qv_graph *graph, bool logits)
{
    return !logits && graph->head.softmax != QV_SOFTMAX_NONE;
}

static bool set_units(struct qv_agreement *agreement, const struct qv_graph *graph, size_t side)
{
    const struct qv_node *last = &graph->nodes[qv_graph_last(graph)];
    bool inner = agreement->logits && graph->head.softmax != QV_SOFTMAX_NONE;
    bool whole = inner ? last->integer : qv_type_integer(graph->output.type);
    double scale = inner ? last->scale : graph->output.scale;
    bool scaled = whole && scale > 0;
    agreement->scale[side] = scaled ? scale : 1;
    agreement->zero[side] = !scaled ? 0 : inner ? last->zero : graph->output.zero;
    return whole;
}

static double softmax_error(const struct qv_head *head, double scale, double zero)
{
    enum { CELLS = 1 << 14 };
    double error = 0;
    for (int k = 0; k < CELLS; k++) {
        struct qv_range p = {(double)k / CELLS, (double)(k + 1) / CELLS};
        struct qv_range outputs = qv_head_outputs(head, p);
        error = qv_max(error, qv_max(scale * (outputs.upper - zero) - p.lower,
                                     p.upper - scale * (outputs.lower - zero)));
    }
    return qv_above(error) + 0x1p-40;
}

bool qv_agreement_init(struct qv_agreement *agreement, const struct qv_product_graph *product,
                       bool logits, double tolerance, bool steps, struct qv_error *error)
{
    const struct qv_graph *const *sides = product->sides;
    *agreement = (struct qv_agreement){.logits = logits, .classes = isnan(tolerance)};
    if (agreement->classes)
        return product->outputs > 1 ||
               qv_fail(error, "the models have one output, so there is no class. Say how far they "
                              "may differ, such as --tolerance 0.01");
    if (behind_softmax(sides[0], logits) != behind_softmax(sides[1], logits))
        return qv_fail(error, "only one model ends in a softmax; compare with --scores logits");
    bool whole[] = {set_units(agreement, sides[0], 0), set_units(agreement, sides[1], 1)};
    if (steps && !whole[0])
        return qv_fail(error, "--tolerance: the first model's scores are real, and have no steps");
    const double *scale = agreement->scale;
    agreement->whole = whole[0] && whole[1] && scale[0] == scale[1];
    agreement->unit = scale[0] == scale[1] ? scale[0] : 1;
    for (size_t side = 0; side < 2; side++) {
        agreement->weight[side] = scale[side] / agreement->unit;
        if (behind_softmax(sides[side], logits))
            agreement->softmax_error +=
                softmax_error(&sides[side]->head, scale[side], agreement->zero[side]);
    }
    agreement->offset =
        agreement->weight[0] * agreement->zero[0] - agreement->weight[1] * agreement->zero[1];
    agreement->whole &= agreement->offset == floor(agreement->offset);
    agreement->limit = steps ? tolerance * agreement->weight[0] : tolerance / agreement->unit;
    agreement->limit = agreement->whole ? floor(agreement->limit) : agreement->limit;
    return true;
}
