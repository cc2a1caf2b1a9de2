/* Looking for a difference point by point. */
#include "compare/duel.h"

#include "base/clock.h"

#include <string.h>

static bool hunting(const struct qv_duel *duel, double deadline)
{
    return !qv_duel_decided(duel) && qv_now() < deadline;
}

/* Redraws some inputs of the nearest point: all at first, and then from a half down to one. */
void qv_duel_wander(struct qv_duel *duel, int rounds, double deadline)
{
    size_t size = duel->space.size;
    struct qv_box box = duel->space.box;
    for (int round = 0; round < rounds && hunting(duel, deadline); round++) {
        for (size_t r = 0; r < QV_DUEL_ROWS; r++) {
            double *point = duel->points + r * size;
            size_t count = round ? 1 + (size >> (1 + r % 10)) : size;
            memcpy(point, duel->nearest, size * sizeof *point);
            for (size_t k = 0; k < count; k++) {
                size_t i = round ? qv_random_below(&duel->random, size) : k;
                double share = qv_random_unit(&duel->random);
                share = r % 4 < 2 ? share : rint(share);
                point[i] = box.lower[i] * (1 - share) + box.upper[i] * share;
            }
            qv_space_snap(&duel->space, box, point);
        }
        qv_duel_run(duel, QV_DUEL_ROWS);
    }
}

/* Both networks leave the class somewhere on any path between the two points, and unless they are
 * very alike not at the same place. Bisection stops at the first point between those places, which
 * is seldom so near to either that rounding matters. */
void qv_duel_cross(struct qv_duel *duel, const double *inside, const double *outside, size_t label,
                   double deadline)
{
    enum { PATHS = 64, HALVINGS = 32 };
    size_t size = duel->space.size;
    size_t bytes = size * sizeof *inside;
    double *ends[] = {duel->points, duel->points + size};
    double *middle = duel->points + 2 * size;
    for (int path = 0; path < PATHS && hunting(duel, deadline); path++) {
        memcpy(ends[0], inside, bytes);
        memcpy(ends[1], outside, bytes);
        for (int step = 0; step < HALVINGS && hunting(duel, deadline); step++) {
            size_t apart = 0;
            for (size_t i = 0; i < size; i++) {
                double share = qv_random_unit(&duel->random);
                middle[i] = ends[0][i] * (1 - share) + ends[1][i] * share;
                apart += ends[0][i] != ends[1][i];
            }
            if (apart == 1 && step > HALVINGS / 2)
                break;
            qv_space_snap(&duel->space, duel->space.box, middle);
            size_t classes[2];
            qv_duel_replay(duel, middle, classes);
            memcpy(ends[classes[0] != label || classes[1] != label], middle, bytes);
        }
    }
}

/* A device may sum floats in another order, so each point is proved by an enclosure. */
static bool agree_on_devices(struct qv_duel *duel, size_t count, double *most)
{
    const struct qv_graph *graph = duel->product->graph;
    for (size_t r = 0; r < count; r++) {
        const double *point = duel->points + r * duel->space.size;
        qv_ranges_reset(&duel->ranges, graph, point, point);
        if (!qv_ranges_propagate(&duel->ranges, graph, 1) ||
            qv_ranges_overflow(&duel->ranges, graph) != QV_NO_NODE ||
            qv_duel_differ_in(duel, &duel->ranges, most) != QV_NEVER)
            return false;
    }
    return true;
}

static bool exact_on_devices(const struct qv_duel *duel)
{
    for (size_t side = 0; side < 2; side++)
        if (qv_duel_softmax(duel, side) &&
            duel->product->sides[side]->head.softmax == QV_SOFTMAX_FLOAT)
            return false;
    return duel->product->graph->integer;
}

/* One pass through the region. True if it got to the end, and every batch passed. */
static bool go_through(struct qv_duel *duel, bool enclose, double *most)
{
    struct qv_box box = duel->space.box;
    size_t size = duel->space.size;
    size_t *inputs = QV_NEW(&duel->arena, size_t, size);
    double *point = QV_NEW(&duel->arena, double, size);
    if (!inputs || !point)
        return false;
    size_t free_count = qv_space_free(&duel->space, box, inputs);
    qv_space_first(&duel->space, box, point);
    for (bool more = true; more;) {
        size_t count = 0;
        for (; more && count < QV_DUEL_ROWS; count++) {
            memcpy(duel->points + count * size, point, size * sizeof *point);
            more = qv_space_next(&duel->space, box, inputs, free_count, point);
        }
        if (!hunting(duel, duel->comparer->deadline) ||
            !(enclose ? agree_on_devices(duel, count, most) : qv_duel_run(duel, count)))
            return false;
    }
    return !qv_duel_decided(duel);
}

void qv_duel_enumerate(struct qv_duel *duel)
{
    struct qv_comparison_result *result = duel->result;
    bool exact = exact_on_devices(duel);
    double most = 0;
    result->method = "enumerate";
    if (!go_through(duel, false, &most) || (!exact && !go_through(duel, true, &most)))
        return;
    result->verdict = QV_VERIFIED;
    if (!duel->agreement->classes)
        result->difference.upper =
            qv_min(result->difference.upper,
                   exact ? result->difference.lower : most * duel->agreement->unit);
}
