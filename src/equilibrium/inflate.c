#include "equilibrium/inflate.h"

#include "ir/loop.h"

enum { MOST_ROUNDS = 24 };

/* Plain rounds are slow if the triangles alone make up this share of the widths. */
#define SLOW 0.6

/* What each trial adds at both ends of the last image, as a share of its width. */
#define GROWTH 0.05

/* With R = (I - V D)^-1, a neuron's t enters the sums by R V, which is (R - I) / D. */
static bool is_slow(const struct qv_narrower *narrower, struct qv_spans spans)
{
    size_t count = narrower->system->neurons;
    double widths = 0;
    double triangles = 0;
    for (size_t k = 0; k < count; k++) {
        const double *row = qv_matrix_row(&narrower->inverse, k);
        widths += spans.upper[k] - spans.lower[k];
        for (size_t i = 0; i < count; i++)
            triangles +=
                qv_spans_straddle(spans, i) ? -spans.lower[i] * fabs(row[i] - (i == k)) : 0;
    }
    return triangles > SLOW * widths;
}

/* Covers the sums where every x is 0. `room` is three vectors of zeros. */
static void enclose_middle(struct qv_system *system, struct qv_spans middle,
                           const struct qv_matrix *room)
{
    const struct qv_node *loop = &system->query->graph->nodes[system->loop];
    double *lower = qv_matrix_row(room, 0);
    double *upper = qv_matrix_row(room, 1);
    qv_system_reckon(system, lower, upper);
    for (size_t i = 0; i < loop->size; i++) {
        middle.lower[i] = (system->constant[i] - 2 * system->slop[i]) / qv_loop_balance(loop, i);
        middle.upper[i] = (system->constant[i] + 2 * system->slop[i]) / qv_loop_balance(loop, i);
    }
    qv_loop_enclose(loop, middle.lower, middle.upper, 0, lower, upper, qv_matrix_row(room, 2));
    qv_system_reckon(system, lower, upper);
    for (size_t i = 0; i < loop->size; i++) {
        const double *feedback = qv_matrix_row(&system->weights, i) + system->z_at;
        middle.lower[i] = system->constant[i] - 2 * system->slop[i];
        middle.upper[i] = system->constant[i] + 2 * system->slop[i];
        for (size_t j = 0; j < loop->size; j++) {
            middle.lower[i] += feedback[j] * (feedback[j] > 0 ? lower[j] : upper[j]);
            middle.upper[i] += feedback[j] * (feedback[j] > 0 ? upper[j] : lower[j]);
        }
    }
}

/* The trial covers the middle and has float32 ends. False if it leaves the system's own spans. */
static bool widen(const struct qv_system *system, struct qv_spans image, struct qv_spans middle,
                  struct qv_spans trial)
{
    bool fits = true;
    for (size_t i = 0; i < system->neurons; i++) {
        double more = GROWTH * (image.upper[i] - image.lower[i]) + 16 * system->slop[i];
        trial.lower[i] = qv_float32_floor(qv_min(image.lower[i], middle.lower[i]) - more);
        trial.upper[i] = qv_float32_ceiling(qv_max(image.upper[i], middle.upper[i]) + more);
        fits &= trial.lower[i] >= system->lower[i] && trial.upper[i] <= system->upper[i];
    }
    return fits;
}

static bool strictly_inside(struct qv_spans inner, struct qv_spans outer, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(inner.lower[i] > outer.lower[i] && inner.upper[i] < outer.upper[i]))
            return false;
    return true;
}

static void accept(struct qv_system *system, const struct qv_narrower *narrower,
                   struct qv_spans trial, struct qv_spans image)
{
    qv_system_record_trial(qv_proof_root(system->query->proof), system, narrower->slope, trial);
    qv_spans_copy(image, (struct qv_spans){system->lower, system->upper}, system->neurons);
}

bool qv_inflate_run(struct qv_system *system, struct qv_narrower *narrower)
{
    if (system->query->ranges.subset ||
        !is_slow(narrower, (struct qv_spans){system->lower, system->upper}))
        return false;
    struct qv_spans middle = qv_spans_new(system, &system->arena);
    struct qv_spans trial = qv_spans_new(system, &system->arena);
    struct qv_spans image = qv_spans_new(system, &system->arena);
    struct qv_matrix room = qv_matrix_new(&system->arena, 3, system->neurons);
    if (qv_arena_failed(&system->arena))
        return false;
    enclose_middle(system, middle, &room);
    qv_spans_copy(middle, image, system->neurons);
    for (int round = 0; round < MOST_ROUNDS && !qv_query_expired(system->query); round++) {
        if (!widen(system, image, middle, trial) || !qv_narrower_slant(narrower, trial))
            break;
        qv_system_reckon(system, trial.lower, trial.upper);
        qv_narrower_image(narrower, trial, image);
        if (strictly_inside(image, trial, system->neurons)) {
            accept(system, narrower, trial, image);
            break;
        }
    }
    qv_system_reckon(system, system->lower, system->upper);
    return true;
}
