#include "check/loop.h"

#include "ir/loop.h"

enum {
    WEIGHT_BITS = 30,
    MOST_SHIFT = 60,
    FINER = 8, /* bits of a slack beyond those of the source */
    MOST_MOVE_BITS = 56,
};

static bool too_large(struct qv_checker *checker, qv_id id)
{
    return qv_reject(checker, "the loop of node %u does not fit the checker's fixed point", id);
}

/* For up to 2^122. */
static int64_t root_above(qv_wide square)
{
    int64_t root = (int64_t)(sqrt((double)square) * (1 + 0x1p-50));
    while ((qv_wide)root * root < square)
        root++;
    return root;
}

static uint32_t source_of(const struct qv_checker *checker, qv_id id, size_t i)
{
    return qv_check_element(checker, checker->graph->nodes[id].loop.source, i);
}

static int scale_of(const struct qv_checker *checker, uint32_t v)
{
    return checker->variables[v].scale;
}

/* Only a guess, as each weight is then held against the limit. */
static int choose_shift(const struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    int finer =
        scale_of(checker, checker->nodes[id].first) - scale_of(checker, source_of(checker, id, 0));
    double largest = 0x1p-20;
    for (size_t i = 0; i < node->size; i++) {
        double balance = qv_loop_balance(node, i);
        largest = qv_max(ldexp(balance, finer), largest);
        for (size_t j = 0; j < node->size; j++)
            largest = qv_max(fabs((i == j) - balance * qv_loop_operator(node, i, j)), largest);
    }
    return WEIGHT_BITS - 1 - ilogb(largest);
}

/* a W_ij, and on the diagonal 1 - a more. */
static bool lay_row(struct qv_checker *checker, qv_id id, size_t i)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    struct qv_check_loop *loop = checker->nodes[id].loop;
    double balance = qv_loop_balance(node, i);
    struct qv_dyadic a = qv_dyadic_of(balance);
    qv_wide own = qv_times_floor(balance, 1, loop->shift);
    qv_wide feed = qv_times_floor(balance, 1,
                                  loop->shift + scale_of(checker, checker->nodes[id].first) -
                                      scale_of(checker, source_of(checker, id, i)));
    qv_wide widest = feed;
    qv_wide squares = 0;
    for (size_t j = 0; j < node->size; j++) {
        qv_wide weight = qv_times_floor(node->loop.weight[j * node->size + i], a.whole,
                                        loop->shift + a.exponent);
        if (qv_wide_max(qv_wide_abs(weight), own) >= QV_FIXED_HUGE)
            return false;
        weight += i == j ? ((qv_wide)1 << loop->shift) - own : 0;
        widest = qv_wide_max(widest, qv_wide_abs(weight));
        if (widest > INT32_MAX)
            return false;
        loop->weights[i * node->size + j] = (int32_t)weight;
        weight = qv_wide_abs(weight) + QV_LOOP_WEIGHT_ERROR;
        squares += weight * weight;
    }
    loop->feed[i] = (int32_t)feed;
    loop->widest = (int32_t)qv_wide_max(loop->widest, widest);
    loop->length[i] = root_above(squares);
    return balance > 0;
}

static bool take_room(struct qv_checker *checker, qv_id id)
{
    struct qv_arena *arena = &checker->arena;
    size_t size = checker->graph->nodes[id].size;
    struct qv_check_loop loop = {.weights = QV_NEW(arena, int32_t, size * size),
                                 .feed = QV_NEW(arena, int32_t, size),
                                 .length = QV_NEW(arena, int64_t, size),
                                 .ends = qv_arena_take(arena, size, sizeof *loop.ends),
                                 .point = QV_NEW(arena, int64_t, size),
                                 .inverse = qv_matrix_new(arena, size, size),
                                 .order = QV_NEW(arena, size_t, size),
                                 .facts = QV_NEW(arena, struct qv_check_factor, QV_MOST_FACTS)};
    for (size_t k = 0; k < QV_COUNT(loop.guess); k++)
        loop.guess[k] = QV_NEW(arena, double, size);
    loop.monotonicity = qv_check_monotonicity(&checker->graph->nodes[id], arena);
    checker->nodes[id].loop = qv_arena_copy(arena, &loop, 1, sizeof loop);
    return !qv_arena_failed(arena);
}

/* The slack z - W z - s at the point and the ends of the source, in units of 2^-precision. */
static bool bound_slack(const struct qv_checker *checker, qv_id id, size_t i, int precision,
                        qv_wide slack[2])
{
    const struct qv_node *node = &checker->graph->nodes[id];
    const int64_t *point = checker->nodes[id].loop->point;
    int shift = precision - scale_of(checker, checker->nodes[id].first);
    uint32_t source = source_of(checker, id, i);
    qv_wide sum = qv_shift_floor(point[i], shift);
    bool fits = qv_wide_bits(sum) < 110;
    for (size_t j = 0; fits && j < node->size; j++) {
        qv_wide product = qv_times_floor(-node->loop.weight[j * node->size + i], point[j], shift);
        fits = qv_wide_bits(product) < 110;
        sum += product;
    }
    slack[0] = sum - (qv_wide)checker->upper[source] * (1 << FINER);
    slack[1] = sum - (qv_wide)checker->lower[source] * (1 << FINER) + (qv_wide)node->size + 1;
    return fits;
}

/* The point is the fixed point of a source that leaves it no slack where it is positive, and none
 * below 0 elsewhere. If that lies at a distance d from the true source, the true fixed point lies
 * within d / m of the point. Gives that radius in the loop's units, or -1. */
static int64_t bound_distance(const struct qv_checker *checker, qv_id id)
{
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    int precision = scale_of(checker, source_of(checker, id, 0)) + FINER;
    int shift = precision - scale_of(checker, checker->nodes[id].first);
    qv_wide squares = 0;
    for (size_t i = 0; i < checker->graph->nodes[id].size; i++) {
        qv_wide slack[2];
        if (loop->point[i] < 0 || !bound_slack(checker, id, i, precision, slack))
            return -1;
        qv_wide move = qv_wide_max(-slack[0], loop->point[i] > 0 ? slack[1] : 0);
        if (qv_wide_bits(move) > MOST_MOVE_BITS)
            return -1;
        squares += move * move;
    }
    int64_t distance = root_above(squares);
    double guess = ldexp((double)(distance + 1) / loop->monotonicity, -shift) * (1 + 0x1p-48) + 1;
    int64_t radius = (int64_t)qv_min(guess, (double)QV_FIXED_LIMIT);
    return qv_times_floor(loop->monotonicity, radius, shift) >= distance ? radius : -1;
}

/* By the equation of v, within the ball around the point. A positive v is its z. */
static void bound_sum(const struct qv_checker *checker, qv_id id, size_t i, int64_t radius,
                      qv_wide range[2])
{
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    size_t size = checker->graph->nodes[id].size;
    uint32_t source = source_of(checker, id, i);
    qv_wide middle = 0;
    qv_wide sizes = qv_wide_max(-checker->lower[source], checker->upper[source]);
    for (size_t j = 0; j < size; j++) {
        middle += (qv_wide)loop->weights[i * size + j] * loop->point[j];
        sizes += loop->point[j];
    }
    qv_wide reach = (qv_wide)loop->length[i] * radius + QV_LOOP_WEIGHT_ERROR * sizes;
    range[0] = qv_shift_floor(middle + qv_check_least(checker, source, loop->feed[i]) - reach,
                              -loop->shift);
    range[1] = qv_shift_ceiling(middle - qv_check_least(checker, source, -loop->feed[i]) + reach,
                                -loop->shift);
    range[0] = loop->point[i] > radius ? qv_wide_max(range[0], loop->point[i] - radius) : range[0];
    range[1] = qv_wide_min(range[1], loop->point[i] + radius);
}

bool qv_check_enclose(struct qv_checker *checker, qv_id id)
{
    qv_guess_fixed_point(checker, id, checker->nodes[id].loop->point);
    int64_t radius = bound_distance(checker, id);
    for (size_t i = 0; radius >= 0 && i < checker->graph->nodes[id].size; i++) {
        qv_wide range[2];
        bound_sum(checker, id, i, radius, range);
        if (range[0] <= -QV_FIXED_LIMIT || range[1] >= QV_FIXED_LIMIT)
            return too_large(checker, id);
        qv_check_narrow(checker, checker->nodes[id].first + (uint32_t)i, range[0], range[1]);
        qv_check_step(checker, qv_check_element(checker, id, i));
    }
    return radius >= 0 || too_large(checker, id);
}

bool qv_check_lay_loop(struct qv_checker *checker, qv_id id)
{
    static const double zeros[] = {0, 0};
    static const double slopes[] = {0, 1};
    static const struct qv_table relu = {
        .pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes, .direction = 1};
    size_t size = checker->graph->nodes[id].size;
    struct qv_neuron_notes *notes = QV_NEW(&checker->arena, struct qv_neuron_notes, size);
    if (!take_room(checker, id))
        return qv_fail_memory(checker->error);
    struct qv_check_loop *loop = checker->nodes[id].loop;
    if (!(loop->monotonicity > 0))
        return qv_reject(checker, "the loop of node %u is not shown to be strongly monotone", id);
    int scale = qv_guess_loop_scale(checker, id);
    for (uint32_t i = 0; i < size; i++) {
        struct qv_check_variable *sum = &checker->variables[checker->nodes[id].first + i];
        struct qv_check_variable *neuron = &checker->variables[qv_check_element(checker, id, i)];
        sum->now.role = QV_ROLE_INPUT;
        sum->scale = neuron->scale = scale;
        neuron->now.role = QV_ROLE_NEURON;
        neuron->source = checker->nodes[id].first + i;
        neuron->table = &relu;
        neuron->notes = &notes[i];
    }
    loop->shift = choose_shift(checker, id);
    bool fits = scale >= 0 && loop->shift >= 0 && loop->shift <= MOST_SHIFT;
    for (size_t i = 0; fits && i < size; i++)
        fits = lay_row(checker, id, i);
    return fits ? qv_check_enclose(checker, id) : too_large(checker, id);
}

/* The equation's two sides are equal, so adding their difference changes nothing but for the error
 * of the weights. The neuron then passes on what cancels the coefficient of its v. */
void qv_check_put_equation(struct qv_checker *checker, uint32_t neuron, qv_wide q)
{
    struct qv_ledger *ledger = &checker->ledger;
    qv_id id = checker->variables[neuron].node;
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    size_t size = checker->graph->nodes[id].size;
    uint32_t first = checker->nodes[id].values;
    uint32_t source = source_of(checker, id, neuron - first);
    uint32_t sum = checker->variables[neuron].source;
    int64_t multiplier = (int64_t)((q + ((qv_wide)1 << loop->shift >> 1)) >> loop->shift);
    if (!qv_ledger_charge(ledger, qv_wide_abs(multiplier) * loop->widest))
        return;
    const int32_t *weights = loop->weights + (neuron - first) * size;
    int64_t sizes = (int64_t)qv_wide_max(-checker->lower[source], checker->upper[source]);
    for (size_t j = 0; j < size; j++) {
        ledger->coefficient[first + j] += multiplier * weights[j];
        sizes += checker->upper[first + j];
    }
    qv_ledger_mark(ledger, first, (uint32_t)size);
    qv_ledger_add(ledger, -qv_wide_abs(multiplier) * QV_LOOP_WEIGHT_ERROR * sizes);
    qv_ledger_put(ledger, source, (qv_wide)multiplier * loop->feed[neuron - first]);
    qv_ledger_put(ledger, sum, -multiplier * ((qv_wide)1 << loop->shift));
    ledger->passed[neuron] = -ledger->coefficient[sum];
}
