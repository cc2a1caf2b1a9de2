/* What the checker guesses of a loop. Any choice is sound, so an audit can skip this file. */
#include "check/loop.h"
#include "ir/loop.h"

int qv_guess_loop_scale(const struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    double *const *room = checker->nodes[id].loop->guess;
    for (size_t i = 0; i < node->size; i++) {
        struct qv_range range =
            qv_check_range(checker, qv_check_element(checker, node->loop.source, i));
        room[0][i] = range.lower;
        room[1][i] = range.upper;
        room[4][i] = INFINITY;
    }
    qv_loop_enclose(node, room[0], room[1], 0, room[2], room[3], room[4]);
    double largest = ldexp(1, QV_FIXED_BITS - QV_MOST_SCALE);
    for (size_t i = 0; i < node->size; i++)
        largest = qv_max(qv_max(room[3][i], room[4][i] * qv_loop_balance(node, i)), largest);
    return QV_FIXED_BITS - 1 - ilogb(qv_min(largest, FLT_MAX));
}

void qv_guess_fixed_point(const struct qv_checker *checker, qv_id id, int64_t *point)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    double *const *room = checker->nodes[id].loop->guess;
    for (size_t i = 0; i < node->size; i++) {
        struct qv_range range =
            qv_check_range(checker, qv_check_element(checker, node->loop.source, i));
        room[0][i] = range.lower / 2 + range.upper / 2;
    }
    qv_loop_solve(node, room[0], room[1]);
    int scale = checker->variables[checker->nodes[id].first].scale;
    for (size_t i = 0; i < node->size; i++)
        point[i] = (int64_t)qv_clamp(rint(ldexp(room[1][i], scale)), 0, (double)QV_FIXED_LIMIT);
}
