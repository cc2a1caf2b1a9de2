/* A round of narrowing a loop. It stands for a list of ordinary bounds, whose multipliers the
 * checker finds itself: stored, they would take the square of the room. */
#include "check/loop.h"
#include "ir/loop.h"

/* Of the loop's scratch; qv_check_enclose uses the first two. */
enum { SLOPES = 2, MULTIPLIERS, LOWER, UPPER };

/* The rows of (I - V D)^-1 substitute each v by the loop's source. */
static bool invert(const struct qv_node *node, struct qv_check_loop *loop, const double *slopes)
{
    for (size_t i = 0; i < node->size; i++) {
        double balance = qv_loop_balance(node, i);
        double *row = qv_matrix_row(&loop->inverse, i);
        for (size_t j = 0; j < loop->inverse.stride; j++)
            row[j] =
                j < node->size
                    ? (i == j) - ((i == j) - balance * qv_loop_operator(node, i, j)) * slopes[j]
                    : 0;
    }
    return qv_matrix_invert(&loop->inverse, loop->order);
}

static float finite_float(double value)
{
    return (float)qv_clamp(value, -FLT_MAX, FLT_MAX);
}

/* An ordinary bound on one v: its row of the inverse, and a multiple of the claim that fell short.
 */
static void narrow_end(struct qv_checker *checker, qv_id id, size_t end, double price)
{
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    const double *row = qv_matrix_row(&loop->inverse, end / 2);
    double sign = end % 2 ? -1 : 1;
    for (size_t k = 0; k < checker->facts.count; k++)
        checker->facts.at[k].value = finite_float(price * loop->facts[k].value);
    checker->multipliers.count = checker->graph->nodes[id].size;
    for (size_t j = 0; j < checker->multipliers.count; j++)
        checker->multipliers.at[j] = (struct qv_check_factor){
            qv_check_element(checker, id, j),
            finite_float(sign * row[j] + price * loop->guess[MULTIPLIERS][j])};
    qv_check_bound(checker, end % 2 ? QV_BOUND_MOST : QV_BOUND_LEAST,
                   checker->nodes[id].first + (uint32_t)end / 2);
    qv_check_step(checker, qv_check_element(checker, id, end / 2));
}

/* `loop` is NULL if the step is skipped. */
static void read_hints(struct qv_checker *checker, size_t size, bool trial,
                       struct qv_check_loop *loop)
{
    qv_check_read_factors(checker, &checker->facts, QV_MOST_FACTS);
    const bool given[] = {[SLOPES] = true,
                          [MULTIPLIERS] = checker->facts.count > 0,
                          [LOWER] = trial,
                          [UPPER] = trial};
    for (size_t i = 0; i < size; i++)
        for (size_t k = SLOPES; k <= UPPER; k++) {
            double value = given[k] ? qv_cursor_float(&checker->cursor, 4) : 0;
            if (loop)
                loop->guess[k][i] = value;
        }
    if (loop)
        memcpy(loop->facts, checker->facts.at, checker->facts.count * sizeof *loop->facts);
}

bool qv_step_enclose(struct qv_checker *checker)
{
    struct qv_cursor *cursor = &checker->cursor;
    qv_id id = (qv_id)qv_cursor_whole(cursor, checker->graph->count);
    bool trial = qv_cursor_whole(cursor, 2);
    const struct qv_node *node = &checker->graph->nodes[id];
    if (node->kind != QV_LOOP)
        return qv_reject(checker, "node %u is no loop", id);
    bool first = checker->reached <= id;
    bool taken = qv_check_active(checker) && qv_check_reach(checker, checker->nodes[id].first);
    struct qv_check_loop *loop = taken ? checker->nodes[id].loop : NULL;
    read_hints(checker, node->size, trial, loop);
    taken = taken && invert(node, loop, loop->guess[SLOPES]);
    trial &= taken;
    if (trial && (!first || checker->facts.count))
        return qv_reject(checker, "a trial must be the first step on its loop, and use no facts");
    size_t mark = trial ? qv_check_begin_trial(
                              checker, id, (struct qv_box){loop->guess[LOWER], loop->guess[UPPER]})
                        : 0;
    for (size_t end; (end = qv_cursor_whole(cursor, 2 * node->size + 1)) > 0;) {
        double price = qv_cursor_float(cursor, 4);
        if (taken && qv_check_active(checker))
            narrow_end(checker, id, end - 1, price);
    }
    return !trial || qv_check_end_trial(checker, id, mark);
}
