#include "mip/repair.h"

#include "base/vector.h"

enum { MOST_MOVES = 64 };

/* The sums of inputs alone that feed a staircase. */
struct targets {
    size_t count, stride;
    double *below, *above; /* how far each may fall and rise within its step; negative if outside */
    double *weights;       /* per input, `stride` of them */
};

static struct qv_range chosen_step(const struct qv_neuron *neuron, const double *relaxed)
{
    const struct qv_corner *corners = neuron->curve.corners;
    double x = relaxed[neuron->source];
    struct qv_range best = QV_EVERYTHING;
    double least = INFINITY;
    for (size_t c = 0; c < neuron->curve.corner_count; c += 2) {
        double distance = qv_max(corners[c].x - x, x - corners[c + 1].x);
        if (corners[c].y == rint(relaxed[neuron->output]) && distance < least) {
            least = distance;
            best = (struct qv_range){corners[c].x, corners[c + 1].x};
        }
    }
    return best;
}

static void add_target(struct targets *targets, struct qv_column_sum sum, struct qv_range step,
                       const double *point)
{
    double value = (sum.constant.lower + sum.constant.upper) / 2;
    for (size_t i = 0; i < sum.count; i++) {
        double weight = sum.scale * sum.weights[i];
        targets->weights[(size_t)sum.columns[i] * targets->stride + targets->count] = weight;
        value += weight * point[sum.columns[i]];
    }
    targets->below[targets->count] = value - step.lower;
    targets->above[targets->count++] = step.upper - value;
}

/* Squared distances, which prefer many small misses to a large one. */
QV_VECTORISED static double miss_after(const struct targets *targets, int input, double move)
{
    const double *weights = targets->weights + (size_t)input * targets->stride;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t t = 0; t < targets->count; t++) {
        double room =
            qv_min(targets->below[t] + move * weights[t], targets->above[t] - move * weights[t]);
        total += room < 0 ? room * room : 0;
    }
    return total;
}

static bool move_best_input(const struct qv_program *program, int inputs,
                            const struct targets *targets, double *point)
{
    double least = miss_after(targets, 0, 0);
    int best = 0;
    double best_move = 0;
    for (int k = 0; k < 2 * inputs && least > 0; k++) {
        double move = k % 2 ? 1 : -1;
        double miss =
            qv_range_inside(qv_exactly(point[k / 2] + move), program->columns[k / 2].range)
                ? miss_after(targets, k / 2, move)
                : INFINITY;
        if (miss < least) {
            least = miss;
            best = k / 2;
            best_move = move;
        }
    }
    point[best] += best_move;
    for (size_t t = 0; t < targets->count; t++) {
        targets->below[t] += best_move * targets->weights[(size_t)best * targets->stride + t];
        targets->above[t] -= best_move * targets->weights[(size_t)best * targets->stride + t];
    }
    return best_move != 0;
}

bool qv_repair_inputs(const struct qv_encoding *encoding, const double *relaxed, double *point)
{
    const struct qv_program *program = &encoding->program;
    int inputs = 0;
    for (; inputs < program->count && program->columns[inputs].domain == QV_INTEGER_INPUT; inputs++)
        point[inputs] = rint(relaxed[inputs]);
    struct qv_arena arena = {.limit = sizeof(double) * QV_MOST_ENTRIES};
    size_t most = encoding->neuron_count;
    struct targets targets = {0, most, QV_NEW(&arena, double, most), QV_NEW(&arena, double, most),
                              QV_NEW(&arena, double, (size_t)inputs *most)};
    bool room = !qv_arena_failed(&arena);
    for (size_t n = 0; room && n < most; n++) {
        const struct qv_neuron *neuron = &encoding->neurons[n];
        struct qv_column_sum sum = qv_encoding_sum(program, &neuron->source);
        if (neuron->curve.lattice && qv_sum_reads_whole_inputs(program, sum))
            add_target(&targets, sum, chosen_step(neuron, relaxed), point);
    }
    for (int moves = 0;
         room && moves < MOST_MOVES && move_best_input(program, inputs, &targets, point);)
        moves++;
    qv_arena_release(&arena);
    return room;
}
