/* Finding a first set that holds the fixed point.
 *
 * With R = (I + step * M)^-1, Peaceman-Rachford splitting repeats u = (2 R - I) |u| + 2 step R s.
 * It converges from every start for every positive step, and the fixed point is relu(u) at its
 * limit. Suppose that some steps take a closed set S into S' within S. Then the iterates from a
 * point of S come back to S' again and again, so their limit lies in S'. */
#include "equilibrium/craft.h"
#include "ir/loop.h"

enum {
    STEPS = 3, /* between consolidations */
    MOST_CONSOLIDATIONS = 100,
};

/* How much each consolidation widens the set. Without that it would only approach its limit. */
#define GROWTH 0.05

struct splitting {
    struct qv_zonotope_map carry;
    struct qv_zonotope feed;
};

/* Writes a computed R, and bounds the error of each entry: the exact R has a norm of at most 1, and
 * it exceeds the computed one by R times the residual. */
static double invert(const struct qv_node *loop, double step, struct qv_matrix *resolvent,
                     struct qv_arena *arena)
{
    size_t size = loop->size;
    struct qv_matrix shifted = qv_matrix_new(arena, size, size);
    struct qv_matrix product = qv_matrix_new(arena, size, size);
    size_t *order = QV_NEW(arena, size_t, size);
    if (qv_arena_failed(arena))
        return INFINITY;
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++)
            qv_matrix_row(resolvent, i)[j] = qv_matrix_row(&shifted, i)[j] =
                (i == j) + step * qv_loop_operator(loop, i, j);
    if (!qv_matrix_invert(resolvent, order))
        return INFINITY;
    qv_matrix_multiply(&shifted, resolvent, &product);
    for (size_t i = 0; i < size; i++)
        qv_matrix_row(&product, i)[i] -= 1;
    size_t count = size * product.stride;
    double norms = sqrt(qv_vector_dot(shifted.at, shifted.at, count) *
                        qv_vector_dot(resolvent->at, resolvent->at, count));
    return 2 * sqrt(qv_vector_dot(product.at, product.at, count)) +
           (double)(size + 8) * 0x1p-51 * (norms + 1);
}

static bool prepare(const struct qv_craft *craft, struct splitting *splitting)
{
    struct qv_system *system = craft->system;
    struct qv_arena *arena = &system->arena;
    const struct qv_node *loop = &system->query->graph->nodes[system->loop];
    size_t size = loop->size;
    double trace = 0;
    double least_balance = INFINITY;
    for (size_t i = 0; i < size; i++) {
        trace += qv_loop_operator(loop, i, i);
        least_balance = qv_min(qv_loop_balance(loop, i), least_balance);
    }
    double step = (double)size / trace;
    struct qv_matrix carry = qv_matrix_new(arena, size, size);
    struct qv_matrix feed = qv_matrix_new(arena, size, size);
    splitting->feed = qv_zonotope_new(arena, size, system->z_at, 0);
    double error = invert(loop, step, &carry, arena);
    if (!(error < 1))
        return false;
    /* The drive is the source times each neuron's balance. */
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++) {
            double *entry = &qv_matrix_row(&carry, i)[j];
            qv_matrix_row(&feed, i)[j] = 2 * step * *entry / qv_loop_balance(loop, j);
            *entry = 2 * *entry - (i == j);
        }
    qv_zonotope_apply(&(struct qv_zonotope_map){feed, 4 * step * error / least_balance, NULL},
                      &craft->drive, &splitting->feed);
    splitting->carry = (struct qv_zonotope_map){carry, 4 * error, &splitting->feed};
    return true;
}

/* The state is |u|, and the sums are u. */
static void take_step(struct qv_craft *craft, const struct splitting *splitting, double leak)
{
    qv_zonotope_unbox(&craft->state);
    qv_zonotope_apply(&splitting->carry, &craft->state, &craft->sums);
    qv_zonotope_copy(&craft->sums, &craft->state);
    qv_zonotope_rectify(&craft->state, leak);
}

static double mean_size(const struct qv_zonotope *zonotope)
{
    size_t size = zonotope->generators.rows;
    return (qv_vector_length(zonotope->radius, size) + qv_vector_length(zonotope->centre, size)) /
           (double)size;
}

bool qv_craft_contain(struct qv_craft *craft)
{
    struct splitting splitting;
    if (!prepare(craft, &splitting))
        return false;
    for (int k = 0; k < STEPS; k++)
        take_step(craft, &splitting, -1);
    for (int round = 0; round < MOST_CONSOLIDATIONS && mean_size(&craft->state) < FLT_MAX;
         round++) {
        size_t count = qv_zonotope_own(&craft->state);
        struct qv_zonotope_growth growth = {GROWTH,
                                            0x1p-16 * (round + 1) * mean_size(&craft->state)};
        qv_zonotope_basis_fit(&craft->basis, &craft->state, count);
        qv_zonotope_consolidate(&craft->state, count, &craft->basis, growth);
        qv_zonotope_copy(&craft->state, &craft->outer);
        /* A slow solver needs longer to undo what consolidation has added. */
        for (int k = 0; k < STEPS + round / 4; k++) {
            if (qv_query_expired(craft->system->query))
                return false;
            take_step(craft, &splitting, -1);
            if (qv_zonotope_contains(&craft->outer, &craft->basis, &craft->state)) {
                take_step(craft, &splitting, 0);
                return true;
            }
        }
    }
    return false;
}
