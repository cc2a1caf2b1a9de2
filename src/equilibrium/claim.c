#include "equilibrium/claim.h"

#include <string.h>

struct qv_loop_claim qv_loop_claim_new(const struct qv_system *system, struct qv_arena *arena)
{
    return (struct qv_loop_claim){.multiplier = QV_NEW(arena, double, system->size),
                                  .weight = QV_NEW(arena, double, system->weights.stride)};
}

struct qv_spans qv_spans_new(const struct qv_system *system, struct qv_arena *arena)
{
    return (struct qv_spans){QV_NEW(arena, double, system->size),
                             QV_NEW(arena, double, system->size)};
}

void qv_spans_copy(struct qv_spans from, struct qv_spans to, size_t count)
{
    memcpy(to.lower, from.lower, count * sizeof *to.lower);
    memcpy(to.upper, from.upper, count * sizeof *to.upper);
}

void qv_loop_claim_settle(const struct qv_system *system, struct qv_loop_claim *claim)
{
    claim->constant = qv_vector_dot(claim->multiplier, system->constant, system->size);
    qv_matrix_apply_absolute(&(struct qv_matrix){1, system->size, 0, claim->multiplier},
                             system->slop, &claim->error);
}

void qv_loop_claim_weigh(const struct qv_system *system, struct qv_loop_claim *claim)
{
    qv_matrix_combine(&system->weights, claim->multiplier, claim->weight);
    qv_loop_claim_settle(system, claim);
}

QV_VECTORISED QV_FUSED static struct qv_loop_claim_least
add_up(const struct qv_system *system, struct qv_spans spans, const struct qv_loop_claim *own,
       double sign, const struct qv_loop_claim *other, double price)
{
    double value = sign * own->constant - own->error + price * (other->constant - other->error);
    double slope = other->constant;
    const double *a = own->weight;
    const double *b = other->weight;
    size_t z_at = system->z_at;
#pragma omp simd reduction(+ : value, slope)
    for (size_t j = 0; j < z_at; j++) {
        double coefficient = sign * a[j] + price * b[j];
        value -= fabs(coefficient);
        slope += coefficient < 0 ? b[j] : -b[j];
    }
    const double *p = own->multiplier;
    const double *q = other->multiplier;
    size_t padded = qv_matrix_padded(system->size);
#pragma omp simd reduction(+ : value, slope)
    for (size_t i = 0; i < padded; i++) {
        double on_z = sign * a[z_at + i] + price * b[z_at + i];
        double on_v = sign * p[i] + price * q[i];
        double lower = spans.lower[i];
        double upper = spans.upper[i];
        /* The ends of the part below 0, and of the part above. One of them may be empty. */
        double kink = 0 < lower ? lower : 0 < upper ? 0 : upper;
        double left = on_v < 0 ? lower : kink;
        double right = on_z - on_v < 0 ? upper : kink;
        double left_z = left > 0 ? left : 0;
        double right_z = right > 0 ? right : 0;
        double at_left = on_z * left_z - on_v * left;
        double at_right = on_z * right_z - on_v * right;
        value += (at_left < at_right ? at_left : at_right) + 0 * (at_left + at_right);
        slope += at_left < at_right ? b[z_at + i] * left_z - q[i] * left
                                    : b[z_at + i] * right_z - q[i] * right;
    }
    return (struct qv_loop_claim_least){value, slope};
}

struct qv_loop_claim_least qv_loop_claim_least_of_two(const struct qv_system *system,
                                                      struct qv_spans spans,
                                                      const struct qv_loop_claim *own, double sign,
                                                      const struct qv_loop_claim *other,
                                                      double price)
{
    struct qv_loop_claim_least least = add_up(system, spans, own, sign, other, price);
    least.value = isfinite(least.value) ? least.value - FLT_MIN : -INFINITY;
    return least;
}
