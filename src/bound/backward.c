#include "bound/backward.h"

#include "bound/refund.h"
#include "bound/substitute.h"

#include <string.h>

struct qv_backward *qv_backward_new(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                    const struct qv_lines *lines, struct qv_arena *arena)
{
    struct qv_backward *backward = QV_NEW(arena, struct qv_backward, 1);
    struct qv_backward_front *fronts = QV_NEW(arena, struct qv_backward_front, graph->count);
    size_t longest = 0;
    size_t taps = 1;
    for (size_t n = 0; fronts && n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        fronts[n] = (struct qv_backward_front){QV_NEW(arena, qv_lane_doubles, node->size),
                                               QV_NEW(arena, bool, node->size), SIZE_MAX, 0};
        size_t length = node->kind == QV_MAX ? qv_window_taps(&node->pool.window) : 0;
        taps = length > taps ? length : taps;
        length = node->size > length ? node->size : length;
        longest = length > longest ? length : longest;
    }
    uint32_t *rows = QV_NEW(arena, uint32_t, longest + 1);
    uint32_t *columns = QV_NEW(arena, uint32_t, longest + 1);
    double *room = ranges->subset ? qv_refund_room(ranges->subset, arena) : NULL;
    struct qv_range *box = QV_NEW(arena, struct qv_range, taps);
    double *slopes = QV_NEW(arena, double, taps);
    if (qv_arena_failed(arena) || !backward)
        return NULL;
    *backward = (struct qv_backward){
        graph, ranges, lines, fronts, rows, columns, box, .slopes = slopes, .refund_room = room};
    return backward;
}

void qv_backward_watch(struct qv_backward *backward, struct qv_passed *passed)
{
    backward->passed = passed;
}

/* Clears what the last run passed through a node. */
static void start_watch(struct qv_backward *backward, qv_id id)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    struct qv_passed *passed = &backward->passed[id];
    if (node->kind != QV_MAP && node->kind != QV_MAX)
        return;
    size_t count = passed->end - passed->begin;
    memset(passed->slope + passed->begin * qv_substitute_taps(node), 0,
           count * qv_substitute_taps(node) * sizeof(qv_lane_doubles));
    if (node->kind == QV_MAP)
        memset(passed->knee + passed->begin, 0, count * sizeof(qv_lane_doubles));
    passed->end = backward->fronts[id].end;
    passed->begin = passed->end ? backward->fronts[id].begin : 0;
}

void qv_backward_seed(struct qv_backward *backward, int lane, qv_id node, size_t index,
                      double weight)
{
    struct qv_backward_front *front = &backward->fronts[node];
    if (qv_substitute_enliven(front, index))
        memset(front->coefficient[index], 0, sizeof(qv_lane_doubles));
    front->coefficient[index][lane] += weight;
    backward->seeded[lane] +=
        fabs(weight) * qv_range_magnitude(qv_ranges_at(backward->ranges, node, index));
}

double qv_backward_run(struct qv_backward *backward, qv_id stop, const struct qv_choices *choices,
                       double bounds[QV_LANES])
{
    enum qv_simd simd = qv_simd_choose(QV_SIMD_AVX512);
    backward->work = 0;
    for (qv_id id = (qv_id)backward->graph->count; id-- > 0;) {
        struct qv_backward_front *front = &backward->fronts[id];
        if (backward->passed)
            start_watch(backward, id);
        if (front->begin >= front->end)
            continue;
        QV_KERNEL_FOR(simd, qv_substitute)(backward, id, choices, id <= stop);
        memset(front->live + front->begin, 0, front->end - front->begin);
        front->begin = SIZE_MAX;
        front->end = 0;
    }
    for (int lane = 0; lane < QV_LANES; lane++) {
        /* The last term covers products that underflowed. */
        double bound =
            backward->bound[lane] - 2 * backward->graph->noise * backward->seeded[lane] - 0x1p-800;
        bounds[lane] = isfinite(bound) ? qv_below(bound) : -INFINITY;
        backward->bound[lane] = backward->seeded[lane] = 0;
    }
    return backward->work;
}

void qv_backward_corner(const struct qv_backward *backward, int lane, double *input)
{
    const struct qv_ranges *ranges = backward->ranges;
    /* An input that the run did not reach keeps an older coefficient, and any end will do for it.
     */
    for (size_t i = 0; i < backward->graph->nodes[0].size; i++)
        input[i] =
            (backward->fronts[0].coefficient[i][lane] < 0 ? ranges->upper : ranges->lower)[0][i];
}
