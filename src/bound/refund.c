#include "bound/refund.h"

#include "base/vector.h"
#include "ir/query.h"
#include "ir/subset.h"

#include <string.h>

#define EVERY_LANE _Pragma("omp simd") for (int lane = 0; lane < QV_LANES; lane++)

typedef double refund_lanes[QV_LANES];

struct refund {
    const struct qv_ranges *ranges;
    const refund_lanes *coefficients;
    const bool *live;
    refund_lanes total; /* that the positions seen so far lose */
    refund_lanes kept;  /* that one box can lose, at most */
};

double *qv_refund_room(const struct qv_subset *subset, struct qv_arena *arena)
{
    return qv_arena_take(arena, qv_grid_positions(&subset->grid) + 1, sizeof(refund_lanes));
}

/* How far below the centre's value a position can bring each function. False if none reads it. */
QV_INLINE bool find_loss(struct refund *refund, size_t position, double *restrict loss)
{
    const struct qv_ranges *ranges = refund->ranges;
    const struct qv_subset *subset = ranges->subset;
    bool read = false;
    EVERY_LANE loss[lane] = 0;
    for (size_t channel = 0; channel < subset->grid.channels; channel++) {
        size_t i = qv_grid_input(&subset->grid, position, channel);
        if (!refund->live[i])
            continue;
        double down = subset->centre[i] - ranges->lower[0][i];
        double up = subset->centre[i] - ranges->upper[0][i];
        const double *g = refund->coefficients[i];
        EVERY_LANE loss[lane] += g[lane] * (g[lane] > 0 ? down : up);
        read = true;
    }
    EVERY_LANE refund->total[lane] += loss[lane];
    return read;
}

QV_INLINE void keep_largest(struct refund *refund, struct qv_span span, refund_lanes *top)
{
    memset(top, 0, span.picks * sizeof *top);
    for (size_t position = span.first; span.picks && position < span.end; position++) {
        refund_lanes loss;
        if (!find_loss(refund, position, loss))
            continue;
        for (size_t k = 0; k < span.picks; k++)
            EVERY_LANE
            {
                double larger = qv_max(loss[lane], top[k][lane]);
                loss[lane] = qv_min(loss[lane], top[k][lane]);
                top[k][lane] = larger;
            }
    }
    for (size_t k = 0; k < span.picks; k++)
        EVERY_LANE refund->kept[lane] += top[k][lane];
}

QV_INLINE void keep_window(struct refund *refund, refund_lanes *losses)
{
    const struct qv_subset *subset = refund->ranges->subset;
    struct qv_span rows = subset->spans[0];
    struct qv_span columns = subset->spans[1];
    size_t width = subset->grid.width;
    for (size_t y = rows.first; y < rows.end - 1 + subset->tall; y++) {
        refund_lanes *line = losses + y * width;
        for (size_t x = columns.first; x < columns.end - 1 + subset->wide; x++)
            find_loss(refund, y * width + x, line[x]);
        for (size_t x = columns.first; x < columns.end; x++)
            for (size_t k = 1; k < subset->wide; k++)
                EVERY_LANE line[x][lane] += line[x + k][lane];
    }
    for (size_t y = rows.first; y < rows.end; y++)
        for (size_t x = columns.first; x < columns.end; x++) {
            refund_lanes sum = {0};
            for (size_t k = 0; k < subset->tall; k++)
                EVERY_LANE sum[lane] += losses[(y + k) * width + x][lane];
            EVERY_LANE refund->kept[lane] = qv_max(sum[lane], refund->kept[lane]);
        }
}

QV_VECTORISED static void measure(struct refund *refund, refund_lanes *room)
{
    const struct qv_subset *subset = refund->ranges->subset;
    if (subset->tall)
        keep_window(refund, room);
    for (size_t s = 0; !subset->tall && s < subset->span_count; s++)
        keep_largest(refund, subset->spans[s], room);
}

/* Over the box each member takes its own worst end. In the group one is 1, and the others are 0. */
QV_VECTORISED static void refund_group(const struct refund *refund, const struct qv_one_hot *group,
                                       double noise, double *restrict bound)
{
    static const refund_lanes unread;
    refund_lanes boxed = {0};
    refund_lanes mass = {0};
    refund_lanes least;
    EVERY_LANE least[lane] = INFINITY;
    for (const size_t *i = group->members; i < group->members + group->count; i++) {
        const double *g = refund->live[*i] ? refund->coefficients[*i] : unread;
        struct qv_range range = qv_ranges_at(refund->ranges, 0, *i);
        if (range.lower == 1)
            return;
        if (range.upper < 1)
            continue;
        EVERY_LANE
        {
            boxed[lane] += qv_min(g[lane], 0);
            mass[lane] += fabs(g[lane]);
            least[lane] = qv_min(g[lane], least[lane]);
        }
    }
    for (int lane = 0; lane < QV_LANES; lane++)
        if (isfinite(least[lane] + mass[lane]))
            bound[lane] = qv_below(bound[lane] + (least[lane] - boxed[lane] - noise * mass[lane]));
}

/* No addend is negative, so each of the two sums errs by less than `noise` times the total. */
void qv_refund_add(const struct qv_graph *graph, const struct qv_ranges *ranges,
                   const double *coefficients, const bool *live, double *room,
                   double bound[QV_LANES])
{
    struct refund refund = {ranges, (const refund_lanes *)coefficients, live, {0}, {0}};
    const struct qv_subset *subset = ranges->subset;
    for (const struct qv_one_hot *group = subset->groups;
         group && group < subset->groups + subset->group_count; group++)
        refund_group(&refund, group, (double)(group->count + 4) * 0x1p-51, bound);
    if (subset->group_count)
        return;
    measure(&refund, (refund_lanes *)room);
    for (int lane = 0; lane < QV_LANES; lane++) {
        double spared = refund.total[lane] - refund.kept[lane];
        bound[lane] = qv_below(bound[lane] + (spared - 8 * graph->noise * refund.total[lane]));
    }
}
