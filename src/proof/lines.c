/* The steps for a goal that back-substitution closes. */
#include "proof/proof.h"

static void bound_fact(struct qv_proof_block *block, uint32_t fact)
{
    qv_proof_bound(block, &(struct qv_proof_bound){.flags = QV_BOUND_LINES,
                                                   .fact_count = 1,
                                                   .facts = &(struct qv_proof_factor){fact, 1}});
}

static void bound_meeting(struct qv_proof_block *block, double first, double second)
{
    qv_proof_meet(block, (float)first, (float)second);
    bound_fact(block, QV_FACT_MEETING);
}

static const struct qv_table *table_of(const struct qv_query *query, const struct qv_entry *entry)
{
    const struct qv_node *node = &query->graph->nodes[entry->node];
    return node->kind == QV_MAP ? qv_node_table(node, entry->index) : NULL;
}

/* The label at its lowest level, at its highest, and in between. The checker narrows the sources of
 * both scores in each, so the row alone serves tables that are no ramps. */
static void split_at_clamps(const struct qv_query *query, struct qv_proof_block *block,
                            const struct qv_row *row)
{
    const struct qv_entry *label = &row->entries[0];
    struct qv_range all = query->graph->nodes[label->node].range;
    uint32_t variable = qv_proof_element(query->proof, label->node, label->index);
    if (row->constant <= 0) {
        bound_meeting(qv_proof_split(block, variable, true, all.lower - row->constant + 1), 1, 0);
        bound_meeting(qv_proof_split(block, variable, false, all.upper), 0, 1);
    }
    const struct qv_table *first = table_of(query, label);
    const struct qv_table *second = table_of(query, &row->entries[1]);
    if (!first->level && !second->level)
        bound_meeting(block, qv_rule_slope(&first->rule), qv_rule_slope(&second->rule));
    qv_proof_meet(block, 1, 1);
    bound_fact(block, QV_FACT_ROW(0));
}

static bool rises(const struct qv_table *table)
{
    return table && table->direction == 1 && !table->slope;
}

/* A row on one score narrows the sum below it, whose own bound then decides. */
static void bound_source(const struct qv_query *query, struct qv_proof_block *block,
                         struct qv_entry entry)
{
    while (table_of(query, &entry))
        entry.node = query->graph->nodes[entry.node].map.source;
    struct qv_proof_bound bound = {.target =
                                       qv_proof_element(query->proof, entry.node, entry.index)};
    for (unsigned side = QV_BOUND_LEAST; side <= QV_BOUND_MOST; side *= 2) {
        bound.flags = QV_BOUND_LINES | side;
        qv_proof_bound(block, &bound);
    }
}

/* The same cases for tables that do not rise. */
static void split_at_extremes(const struct qv_query *query, struct qv_proof_block *block,
                              const struct qv_row *row)
{
    struct qv_range all = query->graph->nodes[row->entries[0].node].range;
    for (size_t k = 0; row->constant <= 0 && k < 2; k++) {
        const struct qv_entry *score = &row->entries[k];
        double threshold = k ? all.upper + row->constant : all.lower - row->constant + 1;
        uint32_t variable = qv_proof_element(query->proof, score->node, score->index);
        bound_source(query, qv_proof_split(block, variable, k == 0, threshold), *score);
    }
    bound_fact(block, QV_FACT_ROW(0));
}

void qv_proof_goal_by_lines(struct qv_query *query, const struct qv_goal *goal)
{
    struct qv_proof_block *block = qv_proof_draft(query->proof);
    if (!block)
        return;
    for (size_t r = 0; r < goal->row_count; r++)
        bound_fact(block, QV_FACT_ROW(r));
    const struct qv_row *row = goal->rows;
    if (goal->row_count == 1 && row->count == 1)
        bound_source(query, block, row->entries[0]);
    bool pair = goal->row_count == 1 && row->count == 2 && row->integer &&
                row->entries[0].weight == 1 && row->entries[1].weight == -1 &&
                table_of(query, &row->entries[0]) && row->entries[0].node == row->entries[1].node;
    if (pair && rises(table_of(query, &row->entries[0])) &&
        rises(table_of(query, &row->entries[1])))
        split_at_clamps(query, block, row);
    else if (pair)
        split_at_extremes(query, block, row);
    qv_proof_goal(qv_proof_root(query->proof), (size_t)(goal - query->goals), block);
}
