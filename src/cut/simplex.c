/* The maximum of d lines over a product of simplices (Anderson, Huchette, Ma, Tjandraatmadja and
 * Vielma, Mathematical Programming, 2020).
 *
 * Within a group, any prices p_k on the pieces give w_kj <= max_l (w_lj - p_l) + p_k, so the group
 * adds at most sum_j x_j max_l (w_lj - p_l) + sum_k z_k p_k to the active line. The best prices are
 * the duals of the transportation problem that moves the mass x onto the mass z for the most gain
 * w. Poor prices only weaken the cut. */
#include "cut/cut.h"

static const double NO_MASS = 1e-12;

struct group {
    size_t size, pieces;
    const double *x, *z;
    const double *weight;
    size_t stride;
};

static double gain(const struct group *group, size_t j, size_t k)
{
    return group->weight[k * group->stride + j];
}

/* With two pieces the second takes the inputs that prefer it most, until it is full. */
static void price_two(const struct group *group, struct qv_cut_item *prices,
                      struct qv_cut_item *items)
{
    for (size_t j = 0; j < group->size; j++)
        items[j] = (struct qv_cut_item){gain(group, j, 1) - gain(group, j, 0), group->x[j], j};
    prices[0].key = 0;
    prices[1].key = qv_cut_quantile(items, group->size, group->z[1]);
}

/* Successive shortest paths. Flow runs only from an input to the pieces that pay it best at the
 * current prices, and the prices of full pieces rise until a path reaches one with room. */
struct transport {
    const struct group *group;
    struct qv_cut_item *prices; /* key: price; mass: room left; index: whether the search has it */
    struct qv_cut_item *paths;  /* key: distance; index: the previous piece, or itself */
    struct qv_cut_item *movers; /* index: the input that comes into this piece on the path */
    struct qv_cut_item *flows;  /* mass: from input j to piece k */
};

static double *flow(const struct transport *transport, size_t j, size_t k)
{
    return &transport->flows[j * transport->group->pieces + k].mass;
}

static double payment(const struct transport *transport, size_t j, size_t k)
{
    return gain(transport->group, j, k) - transport->prices[k].key;
}

/* Lets the path go on from a full piece by moving one of its inputs to another. */
static void extend_paths(const struct transport *transport, size_t from)
{
    for (size_t j = 0; j < transport->group->size; j++) {
        if (*flow(transport, j, from) <= NO_MASS)
            continue;
        for (size_t k = 0; k < transport->group->pieces; k++) {
            double distance =
                transport->paths[from].key + payment(transport, j, from) - payment(transport, j, k);
            if (!transport->prices[k].index && distance < transport->paths[k].key) {
                transport->paths[k] = (struct qv_cut_item){distance, 0, from};
                transport->movers[k].index = j;
            }
        }
    }
}

/* Dijkstra's search from an input to the nearest piece with room, or SIZE_MAX if all are full. */
static size_t find_room(const struct transport *transport, size_t input)
{
    size_t pieces = transport->group->pieces;
    for (size_t k = 0; k < pieces; k++) {
        transport->paths[k] = (struct qv_cut_item){-payment(transport, input, k), 0, k};
        transport->movers[k].index = input;
        transport->prices[k].index = false;
    }
    for (;;) {
        size_t next = SIZE_MAX;
        for (size_t k = 0; k < pieces; k++)
            if (!transport->prices[k].index &&
                (next == SIZE_MAX || transport->paths[k].key < transport->paths[next].key))
                next = k;
        if (next == SIZE_MAX || transport->prices[next].mass > NO_MASS)
            return next;
        transport->prices[next].index = true;
        extend_paths(transport, next);
    }
}

/* Moves as much as the path to `last` carries, up to `amount`, and returns how much that is. */
static double augment(const struct transport *transport, size_t last, double amount)
{
    const struct qv_cut_item *paths = transport->paths;
    amount = qv_min(amount, transport->prices[last].mass);
    for (size_t k = last; paths[k].index != k; k = paths[k].index)
        amount = qv_min(amount, *flow(transport, transport->movers[k].index, paths[k].index));
    for (size_t k = last;; k = paths[k].index) {
        *flow(transport, transport->movers[k].index, k) += amount;
        if (paths[k].index == k)
            break;
        *flow(transport, transport->movers[k].index, paths[k].index) -= amount;
    }
    transport->prices[last].mass -= amount;
    for (size_t k = 0; k < transport->group->pieces; k++)
        if (transport->prices[k].index)
            transport->prices[k].key += paths[last].key - paths[k].key;
    return amount;
}

static void price_many(const struct group *group, struct qv_cut_item *scratch)
{
    size_t pieces = group->pieces;
    struct transport transport = {group, scratch, scratch + pieces, scratch + 2 * pieces,
                                  scratch + 3 * pieces};
    for (size_t k = 0; k < pieces; k++)
        transport.prices[k] = (struct qv_cut_item){0, group->z[k], false};
    for (size_t f = 0; f < group->size * pieces; f++)
        transport.flows[f].mass = 0;
    for (size_t j = 0; j < group->size; j++)
        for (double left = group->x[j]; left > NO_MASS;) {
            size_t last = find_room(&transport, j);
            if (last == SIZE_MAX)
                return;
            left -= augment(&transport, last, left);
        }
}

size_t qv_cut_simplex_scratch(size_t largest, size_t pieces)
{
    return (largest + 3) * pieces;
}

double qv_cut_simplex(const struct qv_cut_point *point, struct qv_cut_groups groups,
                      const double *weight, const double *bias, struct qv_cut_item *scratch,
                      struct qv_cut cut)
{
    const struct qv_cut_item *prices = scratch;
    for (size_t k = 0; k < point->pieces; k++)
        cut.piece[k] = bias[k];
    for (size_t g = 0; g < groups.count; g++) {
        size_t first = groups.start[g];
        struct group group = {groups.start[g + 1] - first,
                              point->pieces,
                              point->x + first,
                              point->z,
                              weight + first,
                              point->inputs};
        if (point->pieces == 2)
            price_two(&group, scratch, scratch + 2);
        else
            price_many(&group, scratch);
        for (size_t j = 0; j < group.size; j++) {
            double best = -INFINITY;
            for (size_t k = 0; k < point->pieces; k++)
                best = qv_max(best, gain(&group, j, k) - prices[k].key);
            cut.input[first + j] = best;
        }
        for (size_t k = 0; k < point->pieces; k++)
            cut.piece[k] += prices[k].key;
    }
    return qv_cut_value(point, cut);
}
