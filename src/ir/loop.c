#include "ir/loop.h"

#include <stdalign.h>
#include <string.h>

/* Of the size of what a slack adds up: a change or a sign that is smaller is rounding. */
#define SETTLED 0x1p-50
#define NEGLIGIBLE 0x1p-44

/* slack = M z - s. */
static void find_slack(const struct qv_node *node, const double *source, const double *z,
                       double *slack)
{
    qv_matrix_combine(node->loop.columns, z, slack);
    qv_vector_add(slack, -1, source, node->size);
}

static double largest_magnitude(const double *values, size_t count)
{
    double largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; i++)
        largest = qv_max(fabs(values[i]), largest);
    return largest;
}

/* Forward-backward steps, for about the time that pivoting would take. True if they settle. */
QV_VECTORISED static bool iterate(const struct qv_node *node, const double *source, double *z)
{
    alignas(QV_ALIGNMENT) double slack[QV_MOST_LOOP_ELEMENTS];
    double step = node->loop.step;
    double enough = SETTLED * step * largest_magnitude(source, node->size);
    memset(z, 0, node->size * sizeof *z);
    for (size_t round = 0; round < 16 + node->size; round++) {
        double change = 0;
        find_slack(node, source, z, slack);
#pragma omp simd reduction(max : change)
        for (size_t i = 0; i < node->size; i++) {
            double next = qv_clamp(z[i] - step * slack[i], 0, 0x1p400);
            change = qv_max(fabs(next - z[i]), change);
            z[i] = next;
        }
        if (change <= enough)
            return true;
    }
    return false;
}

/* The neurons that pass their sum on, and the inverse of their part of M'. */
struct active {
    struct qv_arena arena;
    bool *flag;
    size_t *member, *order;
    struct qv_matrix inverse;
    double *packed, *solved;
};

static bool open_active(struct active *active, const struct qv_node *node, const double *z)
{
    size_t size = node->size;
    *active = (struct active){0};
    active->flag = QV_NEW(&active->arena, bool, size);
    active->member = QV_NEW(&active->arena, size_t, size);
    active->order = QV_NEW(&active->arena, size_t, size);
    active->inverse = qv_matrix_new(&active->arena, size, size);
    active->packed = QV_NEW(&active->arena, double, size);
    active->solved = QV_NEW(&active->arena, double, size);
    for (size_t i = 0; active->flag && i < size; i++)
        active->flag[i] = z[i] > 0;
    return !qv_arena_failed(&active->arena);
}

static bool invert_active(struct active *active, const struct qv_node *node)
{
    size_t count = 0;
    for (size_t i = 0; i < node->size; i++)
        if (active->flag[i])
            active->member[count++] = i;
    active->inverse.rows = active->inverse.columns = count;
    for (size_t a = 0; a < count; a++) {
        const double *column = qv_matrix_row(node->loop.columns, active->member[a]);
        double *row = qv_matrix_row(&active->inverse, a);
        for (size_t b = 0; b < active->inverse.stride; b++)
            row[b] = b < count ? column[active->member[b]] : 0;
    }
    return qv_matrix_invert(&active->inverse, active->order);
}

/* Brings the slack of the active neurons to 0, with a second pass for the inverse's error. */
static void solve_active(const struct active *active, const struct qv_node *node,
                         const double *source, double *z, double *slack)
{
    memset(z, 0, node->size * sizeof *z);
    find_slack(node, source, z, slack);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t a = 0; a < active->inverse.rows; a++)
            active->packed[a] = slack[active->member[a]];
        qv_matrix_combine(&active->inverse, active->packed, active->solved);
        for (size_t a = 0; a < active->inverse.rows; a++)
            z[active->member[a]] -= active->solved[a];
        find_slack(node, source, z, slack);
    }
}

/* Principal pivoting. All the neurons with a wrong sign change sides while that lessens their
 * number, and otherwise only the last, which is Murty's rule and ends as M is a P-matrix. */
static bool pivot(struct active *active, const struct qv_node *node, const double *source,
                  double *z)
{
    enum { PATIENCE = 10 };
    alignas(QV_ALIGNMENT) double slack[QV_MOST_LOOP_ELEMENTS];
    size_t size = node->size;
    size_t fewest = SIZE_MAX;
    size_t stalls = 0;
    for (size_t round = 0; round < 200 + 20 * size && invert_active(active, node); round++) {
        solve_active(active, node, source, z, slack);
        double least_z = -NEGLIGIBLE * largest_magnitude(z, size);
        double least_slack = -NEGLIGIBLE * largest_magnitude(source, size);
        size_t count = 0;
        for (size_t i = 0; i < size; i++)
            if (!(active->flag[i] ? z[i] >= least_z : slack[i] >= least_slack))
                active->order[count++] = i;
        if (!count)
            return true;
        stalls = count < fewest ? 0 : stalls + 1;
        fewest = count < fewest ? count : fewest;
        for (size_t k = stalls > PATIENCE ? count - 1 : 0; k < count; k++)
            active->flag[active->order[k]] ^= true;
    }
    return false;
}

bool qv_loop_solve(const struct qv_node *node, const double *source, double *z)
{
    if (iterate(node, source, z))
        return true;
    struct active active;
    bool solved = open_active(&active, node, z) && pivot(&active, node, source, z);
    qv_arena_release(&active.arena);
    for (size_t i = 0; i < node->size; i++)
        z[i] = qv_clamp(z[i], 0, 0x1p400);
    return solved;
}

/* Any z >= 0 is the exact fixed point of some source: the one that leaves no slack where z is
 * positive and none below 0 elsewhere. The box lies within a ball around that source, so the solver
 * needs no trust. */
void qv_loop_enclose(const struct qv_node *node, const double *source_lower,
                     const double *source_upper, double spare, double *lower, double *upper,
                     double *slack)
{
    alignas(QV_ALIGNMENT) double found[QV_MOST_LOOP_ELEMENTS];
    size_t size = node->size;
    double *centre = lower;
    double *z = upper;
    double noise = ((double)size + 8) * 0x1p-51 + spare;
    for (size_t i = 0; i < size; i++)
        centre[i] = source_lower[i] / 2 + source_upper[i] / 2;
    qv_loop_solve(node, centre, z);
    find_slack(node, centre, z, found);

    double row_norm[QV_MOST_LOOP_ELEMENTS] = {0};
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < size; i++)
            row_norm[i] += qv_loop_operator(node, i, j) * qv_loop_operator(node, i, j);
    double z_norm = sqrt(qv_vector_dot(z, z, size) + DBL_MIN);
    double squares = DBL_MIN;
    for (size_t i = 0; i < size; i++) {
        row_norm[i] = sqrt(row_norm[i] + DBL_MIN);
        double radius = qv_max(source_upper[i] - centre[i], centre[i] - source_lower[i]);
        double reach = radius + noise * (row_norm[i] * z_norm + fabs(centre[i]) + radius);
        double move = reach + (z[i] > 0 ? fabs(found[i]) : qv_max(-found[i], 0));
        squares += move * move;
        found[i] = qv_max(found[i], 0) + reach;
    }
    double ball = (1 + noise) * sqrt(squares) / node->loop.monotonicity;
    for (size_t i = 0; i < size; i++) {
        slack[i] = qv_min((1 + noise) * (found[i] + row_norm[i] * ball), slack[i]);
        lower[i] = qv_max(qv_below(z[i] - ball), 0);
        upper[i] = qv_above(z[i] + ball);
    }
}

void qv_loop_pull(const struct qv_node *node, const double *z, const double *result, double *source)
{
    struct active active;
    if (open_active(&active, node, z) && invert_active(&active, node)) {
        for (size_t a = 0; a < active.inverse.rows; a++)
            active.packed[a] = result[active.member[a]];
        qv_matrix_apply(&active.inverse, active.packed, active.solved);
        for (size_t a = 0; a < active.inverse.rows; a++)
            source[active.member[a]] += active.solved[a];
    }
    qv_arena_release(&active.arena);
}
