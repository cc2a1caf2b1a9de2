/* A difference as a property of the product's output. */
#include "compare/duel.h"

#define MOST_ROWS 0x1p18

struct statement {
    struct qv_duel *duel;
    size_t size;
    size_t count;
    struct qv_violation *violations;
};

static struct qv_comparison make_row(const struct statement *statement,
                                     const struct qv_summand *summands, size_t count,
                                     double constant, bool strict)
{
    return (struct qv_comparison){
        count, qv_arena_copy(&statement->duel->arena, summands, count, sizeof *summands), constant,
        strict};
}

static void add_case(struct statement *statement, const struct qv_comparison *rows, size_t count)
{
    struct qv_arena *arena = &statement->duel->arena;
    struct qv_violation *violations =
        qv_arena_grow(arena, statement->violations, statement->count, sizeof *violations);
    if (!violations)
        return;
    statement->violations = violations;
    violations[statement->count++] =
        (struct qv_violation){count, qv_arena_copy(arena, rows, count, sizeof *rows)};
}

/* Rows that hold where one side's class is `label`. Behind a softmax no logit then leads the
 * label's by what would make a strict winner. */
static size_t class_rows(const struct statement *statement, size_t side, size_t label,
                         const bool *possible, struct qv_comparison *rows)
{
    const struct qv_head *head = &statement->duel->product->sides[side]->head;
    bool softmax = qv_duel_softmax(statement->duel, side);
    double gap = !softmax                         ? 0
                 : head->width == statement->size ? qv_head_gap(head, true, false)
                                                  : INFINITY;
    size_t count = 0;
    for (size_t k = 0; isfinite(gap) && k < statement->size; k++) {
        const struct qv_summand lead[] = {{false, (uint32_t)(side * statement->size + k), 1},
                                          {false, (uint32_t)(side * statement->size + label), -1}};
        if (k != label && possible[k])
            rows[count++] = make_row(statement, lead, 2, -gap, !softmax && k < label);
    }
    return count;
}

/* A class that cannot win needs no row: whatever beats it is beaten in turn. */
static bool state_classes(struct statement *statement, const struct qv_ranges *ranges)
{
    struct qv_duel *duel = statement->duel;
    size_t size = statement->size;
    bool *possible = QV_NEW(&duel->arena, bool, 2 * size);
    struct qv_comparison *rows = QV_NEW(&duel->arena, struct qv_comparison, 2 * size);
    double counts[2] = {0, 0};
    for (size_t side = 0; possible && rows && side < 2; side++) {
        struct qv_box scores = qv_duel_scores(duel, ranges, side);
        for (size_t j = 0; j < size; j++)
            counts[side] += possible[side * size + j] = qv_class_possible(scores, size, j);
    }
    if (!possible || !rows || counts[0] * counts[1] * (counts[0] + counts[1]) > MOST_ROWS)
        return false;
    for (size_t i = 0; i < size; i++) {
        size_t own = possible[i] ? class_rows(statement, 0, i, possible, rows) : 0;
        for (size_t j = 0; possible[i] && j < size; j++)
            if (j != i && possible[size + j])
                add_case(statement, rows,
                         own + class_rows(statement, 1, j, possible + size, rows + own));
    }
    return true;
}

static void state_outputs(struct statement *statement)
{
    const struct qv_agreement *agreement = statement->duel->agreement;
    for (size_t k = 0; k < 2 * statement->size; k++) {
        double sign = k % 2 ? 1 : -1;
        struct qv_summand apart[] = {
            {false, (uint32_t)(k / 2), sign * agreement->weight[0]},
            {false, (uint32_t)(statement->size + k / 2), -sign * agreement->weight[1]}};
        if (sign < 0) { /* the engines know a - b best in that order */
            struct qv_summand first = apart[0];
            apart[0] = apart[1];
            apart[1] = first;
        }
        double slack =
            agreement->whole ? 0 : 0x1p-44 * (agreement->limit + fabs(agreement->offset));
        struct qv_comparison row = make_row(
            statement, apart, 2, agreement->limit - sign * agreement->offset - slack, true);
        add_case(statement, &row, 1);
    }
}

/* A probability moves by at most a quarter of the spread of the moves of the scaled logits. */
static bool state_probabilities(struct statement *statement)
{
    const struct qv_agreement *agreement = statement->duel->agreement;
    const struct qv_graph *const *sides = statement->duel->product->sides;
    uint32_t size = (uint32_t)statement->size;
    double rates[] = {qv_head_rate(&sides[0]->head), qv_head_rate(&sides[1]->head)};
    double spread = 4 * (agreement->limit * agreement->unit - agreement->softmax_error);
    if (spread <= 0 || (double)size * size > MOST_ROWS || size < 2 ||
        sides[0]->head.width != sides[1]->head.width)
        return false;
    for (uint32_t i = 0; i < size; i++)
        for (uint32_t j = 0; j < size; j++) {
            const struct qv_summand apart[] = {{false, i, rates[0]},
                                               {false, size + i, -rates[1]},
                                               {false, j, -rates[0]},
                                               {false, size + j, rates[1]}};
            struct qv_comparison row = make_row(statement, apart, 4, qv_below(spread), false);
            if (i != j)
                add_case(statement, &row, 1);
        }
    return true;
}

/* Moves the goals from the joined output to each side's last node, where engines see the tables. */
static void aim_at_sides(struct qv_query *query, const struct qv_product_graph *product)
{
    for (struct qv_goal *goal = query->goals; goal < query->goals + query->goal_count; goal++) {
        struct qv_row *rows =
            qv_arena_copy(&query->arena, goal->rows, goal->row_count, sizeof *rows);
        for (size_t r = 0; rows && r < goal->row_count; r++) {
            struct qv_entry *entries =
                qv_arena_copy(&query->arena, rows[r].entries, rows[r].count, sizeof *entries);
            for (size_t k = 0; entries && k < rows[r].count; k++) {
                entries[k].node = product->last[entries[k].index / product->outputs];
                entries[k].index %= (uint32_t)product->outputs;
            }
            rows[r].entries = entries ? entries : rows[r].entries;
        }
        goal->rows = rows ? rows : goal->rows;
    }
}

struct qv_query *qv_duel_query(struct qv_duel *duel, const struct qv_ranges *ranges, bool *none)
{
    struct statement statement = {duel, duel->product->outputs, 0, NULL};
    bool stated = true;
    if (duel->agreement->classes)
        stated = state_classes(&statement, ranges);
    else if (qv_duel_softmax(duel, 0))
        stated = state_probabilities(&statement);
    else
        state_outputs(&statement);
    stated &= !qv_arena_failed(&duel->arena);
    *none = stated && !statement.count;
    if (!stated || *none)
        return NULL;
    struct qv_property property = {.violation_count = statement.count,
                                   .violations = statement.violations};
    struct qv_query *query = qv_query_new(duel->product->graph, duel->comparer->region, &property);
    if (query)
        aim_at_sides(query, duel->product);
    return query;
}
