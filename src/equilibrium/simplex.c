#include "equilibrium/simplex.h"

#include <string.h>

/* In units of the error of the claim: a bound that is clearly positive, a slope that is flat. */
#define CLEARLY 16
#define FLAT 1

struct qv_simplex_basis qv_simplex_basis_new(const struct qv_system *system, struct qv_arena *arena)
{
    size_t size = system->size;
    return (struct qv_simplex_basis){QV_NEW(arena, double, size), qv_matrix_new(arena, size, size),
                                     QV_NEW(arena, struct qv_simplex_slot, size),
                                     QV_NEW(arena, int, size)};
}

void qv_simplex_basis_copy(const struct qv_simplex_basis *from, struct qv_simplex_basis *to)
{
    size_t size = from->inverse.rows;
    memcpy(to->multiplier, from->multiplier, size * sizeof *to->multiplier);
    memcpy(to->inverse.at, from->inverse.at, size * from->inverse.stride * sizeof(double));
    memcpy(to->slots, from->slots, size * sizeof *to->slots);
    memcpy(to->key, from->key, size * sizeof *to->key);
}

struct qv_simplex qv_simplex_new(const struct qv_system *system, struct qv_arena *arena)
{
    size_t size = system->size;
    size_t kinks = system->z_at + 2 * size;
    struct qv_simplex simplex = {.system = system,
                                 .basis = qv_simplex_basis_new(system, arena),
                                 .claim.weight = QV_NEW(arena, double, system->weights.stride),
                                 .corner = QV_NEW(arena, double, system->z_at),
                                 .tied = QV_NEW(arena, unsigned, size),
                                 .residual = QV_NEW(arena, double, size),
                                 .share = QV_NEW(arena, double, size),
                                 .norm = QV_NEW(arena, double, size),
                                 .direction = QV_NEW(arena, double, size),
                                 .rate = QV_NEW(arena, double, system->weights.stride),
                                 .column = QV_NEW(arena, double, size),
                                 .when = QV_NEW(arena, double, kinks),
                                 .drop = QV_NEW(arena, double, kinks),
                                 .next = QV_NEW(arena, int, 2 * size),
                                 .kinks = QV_NEW(arena, struct qv_simplex_kink, kinks)};
    simplex.claim.multiplier = simplex.basis.multiplier;
    return simplex;
}

void qv_simplex_start(struct qv_simplex *simplex, size_t main)
{
    struct qv_simplex_basis *basis = &simplex->basis;
    memset(basis->inverse.at, 0, basis->inverse.rows * basis->inverse.stride * sizeof(double));
    for (size_t s = 0; s < basis->inverse.rows; s++) {
        qv_matrix_row(&basis->inverse, s)[s] = 1;
        basis->slots[s] =
            (struct qv_simplex_slot){.kind = s == main ? QV_SLOT_PINNED : QV_SLOT_IDLE};
    }
}

void qv_simplex_add_neuron(const struct qv_system *system, size_t i, double v, double z,
                           double *residual)
{
    residual[i] -= v;
    for (size_t k = 0; z != 0 && k < system->size; k++)
        residual[k] += z * qv_matrix_row(&system->weights, k)[system->z_at + i];
}

static void scale_direction(const struct qv_simplex *simplex, size_t slot, double factor)
{
    double *row = qv_matrix_row(&simplex->basis.inverse, slot);
    for (size_t k = 0; k < simplex->system->size; k++)
        row[k] *= factor;
}

/* An edge stays a kink if the new spans only change its length. */
static void refit_edge(struct qv_simplex *simplex, size_t s)
{
    struct qv_simplex_slot *slot = &simplex->basis.slots[s];
    size_t i = slot->index;
    int key = simplex->basis.key[i];
    struct qv_simplex_slot edge = qv_simplex_edge(simplex, i, key, slot->corner);
    if (!qv_simplex_has_corner(simplex, i, key) ||
        !qv_simplex_has_corner(simplex, i, slot->corner) || edge.v * slot->z != edge.z * slot->v) {
        slot->kind = QV_SLOT_IDLE;
        return;
    }
    scale_direction(simplex, s, slot->v / edge.v);
    *slot = edge;
    simplex->tied[i] |= 1U << slot->corner;
}

static int best_corner(const struct qv_simplex *simplex, size_t i)
{
    double on_z = simplex->claim.weight[simplex->system->z_at + i];
    double least = 0;
    int best = 1;
    for (int corner = 0; corner < QV_SIMPLEX_CORNERS; corner += 2) {
        struct qv_simplex_slot edge = qv_simplex_edge(simplex, i, 1, corner);
        double cost = on_z * edge.z - simplex->claim.multiplier[i] * edge.v;
        best = cost < least ? corner : best;
        least = qv_min(cost, least);
    }
    return best;
}

static void resume(struct qv_simplex *simplex)
{
    const struct qv_system *system = simplex->system;
    struct qv_simplex_basis *basis = &simplex->basis;
    double *point = simplex->rate;
    qv_loop_claim_weigh(system, &simplex->claim);
    memset(simplex->tied, 0, system->size * sizeof *simplex->tied);
    for (size_t j = 0; j < system->z_at; j++)
        simplex->corner[j] = simplex->claim.weight[j] < 0 ? 1 : -1;
    for (size_t s = 0; s < system->size; s++)
        if (basis->slots[s].kind == QV_SLOT_INPUT)
            simplex->corner[basis->slots[s].index] = 0;
        else if (basis->slots[s].kind == QV_SLOT_EDGE)
            refit_edge(simplex, s);
    memcpy(point, simplex->corner, system->z_at * sizeof *point);
    for (size_t i = 0; i < system->size; i++) {
        basis->key[i] = simplex->tied[i] ? basis->key[i] : best_corner(simplex, i);
        point[system->z_at + i] = qv_max(qv_simplex_corner(simplex, i, basis->key[i]), 0);
    }
    qv_matrix_apply(&system->weights, point, simplex->residual);
    for (size_t i = 0; i < system->size; i++)
        simplex->residual[i] += system->constant[i] - qv_simplex_corner(simplex, i, basis->key[i]);
    for (size_t s = 0; s < system->size; s++) {
        const double *row = qv_matrix_row(&basis->inverse, s);
        simplex->share[s] = -qv_vector_dot(row, simplex->residual, system->size);
        simplex->norm[s] = qv_vector_dot(row, row, system->size);
    }
}

/* The other edge of a slot's neuron, or the slot itself. */
static size_t partner_of(const struct qv_simplex *simplex, size_t s)
{
    const struct qv_simplex_slot *slots = simplex->basis.slots;
    if (simplex->tied[slots[s].index] == 1U << slots[s].corner)
        return s;
    for (size_t other = 0; other < simplex->system->size; other++)
        if (other != s && slots[other].kind == QV_SLOT_EDGE && slots[other].index == slots[s].index)
            return other;
    return s;
}

/* How far a slot's share lies beyond what it can be: below if negative. */
static double excess_of(const struct qv_simplex *simplex, size_t s)
{
    double share = simplex->share[s];
    switch (simplex->basis.slots[s].kind) {
    case QV_SLOT_IDLE:
        return share;
    case QV_SLOT_INPUT:
        return share - qv_clamp(share, -1, 1);
    case QV_SLOT_EDGE: {
        size_t partner = partner_of(simplex, s);
        double total = partner == s ? share : share + simplex->share[partner];
        return share < 0 ? share : qv_max(total - 1, 0);
    }
    default:
        return 0;
    }
}

/* Makes the far end of an edge its neuron's key, so that the old key can be left. */
static void turn_edge(struct qv_simplex *simplex, size_t s)
{
    struct qv_simplex_basis *basis = &simplex->basis;
    struct qv_simplex_slot edge = basis->slots[s];
    size_t i = edge.index;
    size_t partner = partner_of(simplex, s);
    if (partner != s) {
        qv_vector_add(qv_matrix_row(&basis->inverse, s), 1, qv_matrix_row(&basis->inverse, partner),
                      simplex->system->size);
        basis->slots[partner] =
            qv_simplex_edge(simplex, i, edge.corner, basis->slots[partner].corner);
    }
    scale_direction(simplex, s, -1);
    qv_simplex_add_neuron(simplex->system, i, edge.v, edge.z, simplex->residual);
    basis->slots[s] = qv_simplex_edge(simplex, i, edge.corner, basis->key[i]);
    simplex->tied[i] ^= 1U << edge.corner | 1U << basis->key[i];
    basis->key[i] = edge.corner;
}

/* Leaves the kink whose direction is steepest. False if none rises. */
static bool pivot(struct qv_simplex *simplex, double flat)
{
    size_t chosen = SIZE_MAX;
    double steepest = flat * flat;
    for (size_t s = 0; s < simplex->system->size; s++) {
        double excess = excess_of(simplex, s);
        if (excess * excess > steepest * simplex->norm[s]) {
            steepest = excess * excess / simplex->norm[s];
            chosen = s;
        }
    }
    if (chosen == SIZE_MAX)
        return false;
    double excess = excess_of(simplex, chosen);
    if (excess > 0 && simplex->basis.slots[chosen].kind == QV_SLOT_EDGE) {
        turn_edge(simplex, chosen);
        excess = -excess;
    }
    simplex->pivots++;
    return qv_simplex_step(simplex, chosen, excess < 0 ? 1 : -1, fabs(excess));
}

void qv_simplex_solve(struct qv_simplex *simplex, struct qv_spans spans, size_t most_pivots)
{
    const struct qv_system *system = simplex->system;
    const double *multiplier = simplex->claim.multiplier;
    simplex->spans = spans;
    resume(simplex);
    double error = simplex->claim.error;
    double flat = FLAT * error / sqrt(qv_vector_dot(multiplier, multiplier, system->size));
    for (size_t count = 0; count < most_pivots; count++)
        if (!(qv_vector_dot(multiplier, simplex->residual, system->size) < CLEARLY * error) ||
            (count % 64 == 63 && qv_query_expired(system->query)) || !pivot(simplex, flat))
            break;
    qv_loop_claim_weigh(system, &simplex->claim);
}

void qv_simplex_point(const struct qv_simplex *simplex, double *x, double *v)
{
    const struct qv_system *system = simplex->system;
    memcpy(x, simplex->corner, system->inputs * sizeof *x);
    for (size_t i = 0; i < system->size; i++)
        v[i] = qv_simplex_corner(simplex, i, simplex->basis.key[i]);
    for (size_t s = 0; s < system->size; s++) {
        const struct qv_simplex_slot *slot = &simplex->basis.slots[s];
        if (slot->kind == QV_SLOT_INPUT)
            x[slot->index] = qv_clamp(simplex->share[s], -1, 1);
        if (slot->kind == QV_SLOT_EDGE)
            v[slot->index] += qv_clamp(simplex->share[s], 0, 1) * slot->v;
    }
}
