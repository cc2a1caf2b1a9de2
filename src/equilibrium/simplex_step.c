/* One pivot, which passes as many kinks as the bound keeps rising over. */
#include "equilibrium/simplex.h"

#include <stdlib.h>
#include <string.h>

/* Of the total of the rates: a smaller one is taken for rounding, and makes no pivot. */
#define NEGLIGIBLE 0x1p-40

/* Returns the scale of the step: how long the inputs' coefficients take to change by their size. */
QV_VECTORISED static double find_input_kinks(const struct qv_simplex *simplex, double *total_rate)
{
    const double *weight = simplex->claim.weight;
    const double *rate = simplex->rate;
    const double *corner = simplex->corner;
    double *when = simplex->when;
    double *drop = simplex->drop;
    size_t count = simplex->system->z_at;
    size_t width = simplex->system->weights.stride;
    double weights = DBL_MIN;
    double rates = DBL_MIN;
#pragma omp simd reduction(+ : weights, rates)
    for (size_t j = 0; j < width; j++) {
        weights += fabs(weight[j]);
        rates += fabs(rate[j]);
    }
#pragma omp simd
    for (size_t j = 0; j < count; j++) {
        double toward = corner[j] * rate[j];
        bool meets = toward > NEGLIGIBLE * rates;
        when[j] = meets ? qv_max(-corner[j] * weight[j], 0) / toward : INFINITY;
        drop[j] = meets ? 2 * toward : 0;
    }
    *total_rate = rates;
    return weights / rates;
}

/* A neuron passes to at most two other corners. One with an edge in the basis stops the step, as
 * that edge would be no kink beyond. */
static void find_neuron_kinks(const struct qv_simplex *simplex, size_t i, double tiny)
{
    size_t z_at = simplex->system->z_at;
    double cost[QV_SIMPLEX_CORNERS];
    double rate[QV_SIMPLEX_CORNERS];
    unsigned open = 0;
    for (int c = 0; c < QV_SIMPLEX_CORNERS; c++) {
        double v = qv_simplex_corner(simplex, i, c);
        cost[c] = simplex->claim.weight[z_at + i] * qv_max(v, 0) - simplex->claim.multiplier[i] * v;
        rate[c] = simplex->rate[z_at + i] * qv_max(v, 0) - simplex->direction[i] * v;
        open |= (unsigned)qv_simplex_has_corner(simplex, i, c) << c;
    }
    open &= ~simplex->tied[i];
    int from = simplex->basis.key[i];
    double earliest = 0;
    for (size_t k = 2 * i; k < 2 * i + 2; k++) {
        double when = INFINITY;
        int to = from;
        for (int c = 0; c < QV_SIMPLEX_CORNERS; c++) {
            double gain = rate[from] - rate[c];
            if (open >> c & 1 && gain > tiny && cost[c] - cost[from] < when * gain) {
                when = (cost[c] - cost[from]) / gain;
                to = c;
            }
        }
        earliest = simplex->when[z_at + k] = qv_max(when, earliest);
        simplex->drop[z_at + k] = to != from && simplex->tied[i] ? DBL_MAX : rate[from] - rate[to];
        simplex->next[k] = from = to;
    }
}

QV_VECTORISED static double drop_until(const struct qv_simplex *simplex, double end, size_t count)
{
    const double *when = simplex->when;
    const double *drop = simplex->drop;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t k = 0; k < count; k++)
        total += when[k] <= end ? drop[k] : 0;
    return total;
}

static int earlier_first(const void *a, const void *b)
{
    const struct qv_simplex_kink *p = a;
    const struct qv_simplex_kink *q = b;
    return p->when != q->when ? (p->when < q->when ? -1 : 1) : p->index < q->index ? -1 : 1;
}

/* Sorts the first kinks, as many as use up the slope. Returns their number. */
static size_t list_kinks(const struct qv_simplex *simplex, double slope)
{
    enum { MOST_DOUBLINGS = 24 };
    const struct qv_system *system = simplex->system;
    size_t count = system->z_at + 2 * system->size;
    double rates;
    double end = find_input_kinks(simplex, &rates) * (slope / rates) / 4;
    for (size_t i = 0; i < system->size; i++)
        find_neuron_kinks(simplex, i, NEGLIGIBLE * rates);
    for (int k = 0; drop_until(simplex, end, count) < slope && end < DBL_MAX; k++)
        end = k < MOST_DOUBLINGS ? 2 * end : DBL_MAX;
    size_t listed = 0;
    for (size_t k = 0; k < count; k++) {
        simplex->kinks[listed] = (struct qv_simplex_kink){simplex->when[k], k};
        listed += simplex->when[k] <= qv_min(end, DBL_MAX);
    }
    qsort(simplex->kinks, listed, sizeof *simplex->kinks, earlier_first);
    return listed;
}

static void add_input(const struct qv_system *system, size_t j, double factor, double *sum)
{
    for (size_t k = 0; k < system->size; k++)
        sum[k] += factor * qv_matrix_row(&system->weights, k)[j];
}

static void move_input(struct qv_simplex *simplex, size_t j, double to)
{
    add_input(simplex->system, j, to - simplex->corner[j], simplex->residual);
    simplex->corner[j] = to;
}

static struct qv_simplex_slot slot_of(const struct qv_simplex *simplex, size_t kink)
{
    if (kink < simplex->system->z_at)
        return (struct qv_simplex_slot){.kind = QV_SLOT_INPUT, .index = (uint32_t)kink};
    size_t k = kink - simplex->system->z_at;
    return qv_simplex_edge(simplex, k / 2, simplex->basis.key[k / 2], simplex->next[k]);
}

static void pass(struct qv_simplex *simplex, struct qv_simplex_slot kink)
{
    if (kink.kind == QV_SLOT_INPUT) {
        move_input(simplex, kink.index, -simplex->corner[kink.index]);
        return;
    }
    qv_simplex_add_neuron(simplex->system, kink.index, kink.v, kink.z, simplex->residual);
    simplex->basis.key[kink.index] = kink.corner;
}

/* Brings the inverse, the shares and the norms up to date for a new column in a slot. */
QV_VECTORISED QV_FUSED static void exchange(const struct qv_simplex *simplex, size_t slot)
{
    struct qv_matrix inverse = simplex->basis.inverse;
    const double *residual = simplex->residual;
    double *pivot = simplex->direction;
    double *along = simplex->rate;
    qv_matrix_apply(&inverse, simplex->column, along);
    for (size_t k = 0; k < inverse.stride; k++)
        pivot[k] = qv_matrix_row(&inverse, slot)[k] / along[slot];
    for (size_t s = 0; s < inverse.rows; s++) {
        double *row = qv_matrix_row(&inverse, s);
        double factor = s == slot ? -1 : along[s];
        double kept = s != slot;
        double share = 0;
        double norm = 0;
#pragma omp simd reduction(+ : share, norm)
        for (size_t k = 0; k < inverse.stride; k++) {
            row[k] = kept * row[k] - factor * pivot[k];
            share -= row[k] * residual[k];
            norm += row[k] * row[k];
        }
        simplex->share[s] = share;
        simplex->norm[s] = norm;
    }
}

static void enter(struct qv_simplex *simplex, size_t slot, struct qv_simplex_slot kink)
{
    const struct qv_system *system = simplex->system;
    memset(simplex->column, 0, system->size * sizeof *simplex->column);
    if (kink.kind == QV_SLOT_INPUT) {
        add_input(system, kink.index, 1, simplex->column);
        qv_vector_add(simplex->residual, -simplex->corner[kink.index], simplex->column,
                      system->size);
        simplex->corner[kink.index] = 0;
    } else {
        qv_simplex_add_neuron(system, kink.index, kink.v, kink.z, simplex->column);
        simplex->tied[kink.index] |= 1U << kink.corner;
    }
    simplex->basis.slots[slot] = kink;
    exchange(simplex, slot);
}

static void advance(struct qv_simplex *simplex, double length)
{
    const struct qv_system *system = simplex->system;
    qv_vector_add(simplex->claim.multiplier, length, simplex->direction, system->size);
    qv_vector_add(simplex->claim.weight, length, simplex->rate, system->weights.stride);
}

bool qv_simplex_step(struct qv_simplex *simplex, size_t slot, double sign, double slope)
{
    const struct qv_system *system = simplex->system;
    struct qv_simplex_slot *leaving = &simplex->basis.slots[slot];
    double bound = qv_vector_dot(simplex->claim.multiplier, simplex->residual, system->size);
    if (leaving->kind == QV_SLOT_INPUT)
        move_input(simplex, leaving->index, -sign);
    if (leaving->kind == QV_SLOT_EDGE)
        simplex->tied[leaving->index] &= ~(1U << leaving->corner);
    leaving->kind = QV_SLOT_IDLE;
    for (size_t k = 0; k < system->size; k++)
        simplex->direction[k] = sign * qv_matrix_row(&simplex->basis.inverse, slot)[k];
    qv_matrix_combine(&system->weights, simplex->direction, simplex->rate);

    size_t count = list_kinks(simplex, slope);
    for (size_t k = 0; k < count; k++) {
        struct qv_simplex_slot kink = slot_of(simplex, simplex->kinks[k].index);
        slope -= simplex->drop[simplex->kinks[k].index];
        if (slope <= 0 ||
            (k + 1 == count && slope <= 0x1p-30 * simplex->drop[simplex->kinks[k].index])) {
            advance(simplex, simplex->kinks[k].when);
            enter(simplex, slot, kink);
            return true;
        }
        pass(simplex, kink);
    }
    /* The bound rises without end, so the relaxation has no solution. */
    advance(simplex, (count ? simplex->kinks[count - 1].when : 0) +
                         4 * (fabs(bound) + 16 * simplex->claim.error) / slope);
    return false;
}
