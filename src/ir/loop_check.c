/* Proving that a loop has one fixed point, and choosing the step that finds it. */
#include "base/random.h"
#include "ir/loop.h"

enum { POWER_STEPS = 24, MOST_SHIFTS = 64, MOST_RUNGS = 512 };

struct analysis {
    size_t size;
    const struct qv_matrix *columns;
    struct qv_matrix factor;
    double *vector, *image, *back;
};

bool qv_loop_factorise(const struct qv_matrix *columns, double shift,
                       const struct qv_matrix *factor)
{
    for (size_t i = 0; i < factor->rows; i++) {
        double *row = qv_matrix_row(factor, i);
        for (size_t j = 0; j <= i; j++) {
            const double *above = qv_matrix_row(factor, j);
            double entry = (qv_matrix_row(columns, i)[j] + qv_matrix_row(columns, j)[i]) / 2;
            double rest = (i == j ? entry - shift : entry) - qv_vector_dot(row, above, j);
            if (i == j && !(rest > FLT_MIN))
                return false;
            row[j] = i == j ? sqrt(rest) : rest / above[j];
        }
    }
    return true;
}

static double normalise(double *vector, size_t size)
{
    double norm = sqrt(qv_vector_dot(vector, vector, size));
    for (size_t i = 0; norm > 0 && i < size; i++)
        vector[i] /= norm;
    return norm;
}

static void start_vector(const struct analysis *analysis)
{
    struct qv_random random = {0};
    for (size_t i = 0; i < analysis->size; i++)
        analysis->vector[i] = qv_random_unit(&random) - 0.5;
    normalise(analysis->vector, analysis->size);
}

/* Inverse iteration with the factor. The estimate lies above the least eigenvalue. */
static double least_eigenvalue(const struct analysis *analysis)
{
    double *vector = analysis->vector;
    double growth = 1;
    start_vector(analysis);
    for (int step = 0; step < POWER_STEPS; step++) {
        for (size_t i = 0; i < analysis->size; i++) {
            const double *row = qv_matrix_row(&analysis->factor, i);
            vector[i] = (vector[i] - qv_vector_dot(row, vector, i)) / row[i];
        }
        for (size_t i = analysis->size; i-- > 0;) {
            const double *row = qv_matrix_row(&analysis->factor, i);
            vector[i] /= row[i];
            qv_vector_add(vector, -vector[i], row, i);
        }
        growth = normalise(vector, analysis->size);
    }
    return 1 / growth;
}

/* If Cholesky's method runs to its end on A, then A + E is positive semidefinite for an E whose
 * norm is at most about (n + 1) u trace(A) (Higham, Accuracy and Stability of Numerical Algorithms,
 * theorem 10.5). Forming A errs by a few u of each entry, and no entry of a matrix that close to
 * semidefinite exceeds the trace, so that adds a few n u trace(A). FLT_MIN covers underflow. */
static double prove_monotone(const struct analysis *analysis)
{
    if (!qv_loop_factorise(analysis->columns, 0, &analysis->factor))
        return 0;
    double trace = 0;
    for (size_t i = 0; i < analysis->size; i++)
        trace += qv_matrix_row(analysis->columns, i)[i];
    double noise = ((double)analysis->size + 2) * 0x1p-49 * trace + FLT_MIN;
    double shift = least_eigenvalue(analysis) * (63.0 / 64);
    for (int k = 0; k < MOST_SHIFTS && shift > 2 * noise; k++) {
        if (qv_loop_factorise(analysis->columns, shift, &analysis->factor))
            return qv_below(shift - noise);
        shift *= k < 2 ? 0.875 : 0.5;
    }
    return 0;
}

/* An estimate of the spectral norm of keep * I - step * M, from below. */
static double norm_of_step(const struct analysis *analysis, double keep, double step)
{
    size_t size = analysis->size;
    double square = 0;
    start_vector(analysis);
    for (int round = 0; round < POWER_STEPS; round++) {
        qv_matrix_combine(analysis->columns, analysis->vector, analysis->image);
        for (size_t i = 0; i < size; i++)
            analysis->image[i] = keep * analysis->vector[i] - step * analysis->image[i];
        qv_matrix_apply(analysis->columns, analysis->image, analysis->back);
        for (size_t i = 0; i < size; i++)
            analysis->vector[i] = keep * analysis->image[i] - step * analysis->back[i];
        square = normalise(analysis->vector, size);
    }
    return sqrt(square);
}

/* The next number below with three significant bits. */
static double rung_below(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(fraction > 0.5 ? (ceil(8 * fraction) - 1) / 8 : 7.0 / 16, exponent);
}

/* Forward-backward splitting contracts by |I - step * M|, which is convex in the step, and below 1
 * at m / |M|^2. A short step is easy to state and comes out alike on every machine. */
static double choose_step(const struct analysis *analysis, double monotonicity)
{
    double norm = norm_of_step(analysis, 0, 1);
    double step = rung_below(2 / norm);
    double rate = norm_of_step(analysis, 1, step);
    for (int k = 0; k < MOST_RUNGS && step * norm * norm > monotonicity; k++) {
        double next = norm_of_step(analysis, 1, rung_below(step));
        if (next >= rate && rate < 1)
            break;
        rate = next;
        step = rung_below(step);
    }
    return step;
}

static bool derive(struct qv_node *node, struct qv_matrix *columns, struct qv_error *error)
{
    size_t size = node->size;
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < size; i++) {
            double weight = node->loop.weight[j * size + i];
            if (!(fabs(weight) <= FLT_MAX))
                return qv_fail(error, "W[%zu, %zu] is %g, not a finite number", i, j, weight);
            qv_matrix_row(columns, j)[i] = (i == j) - weight;
        }
    struct qv_arena scratch = {0};
    struct analysis analysis = {size,
                                columns,
                                qv_matrix_new(&scratch, size, size),
                                QV_NEW(&scratch, double, size),
                                QV_NEW(&scratch, double, size),
                                QV_NEW(&scratch, double, size)};
    bool room = !qv_arena_failed(&scratch);
    node->loop.columns = columns;
    node->loop.monotonicity = room ? prove_monotone(&analysis) : 0;
    if (node->loop.monotonicity > 0)
        node->loop.step = choose_step(&analysis, node->loop.monotonicity);
    qv_arena_release(&scratch);
    if (!room)
        return qv_fail_memory(error);
    return node->loop.monotonicity > 0 ||
           qv_fail(error, "I - W is not strongly monotone, so there may be no fixed point or "
                          "several; every eigenvalue of (W + W')/2 must be clearly below 1");
}

bool qv_loop_check(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    const struct qv_node *source = &graph->nodes[node->loop.source];
    size_t size = node->size;
    if (source->size != size)
        return qv_fail(error, "a loop on %zu values cannot give %zu", source->size, size);
    if (size > QV_MOST_LOOP_ELEMENTS)
        return qv_fail(error, "a loop of %zu values is beyond the limit of %d", size,
                       QV_MOST_LOOP_ELEMENTS);
    struct qv_matrix matrix = qv_matrix_new(&graph->arena, size, size);
    struct qv_matrix *columns = qv_arena_copy(&graph->arena, &matrix, 1, sizeof matrix);
    if (qv_arena_failed(&graph->arena))
        return qv_fail_memory(error);
    if (!derive(node, columns, error))
        return false;
    /* m |z|^2 <= z's, to which the negative part of s adds nothing. */
    double reach = sqrt((double)size) * qv_clamp(source->range.upper, 0, FLT_MAX);
    node->integer = false;
    node->range = (struct qv_range){0, qv_above(qv_above(reach) / node->loop.monotonicity)};
    return true;
}
