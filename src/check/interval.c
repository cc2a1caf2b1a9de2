/* Interval arithmetic, and the error band of a float sum. */
#include "base/vector.h"
#include "check/loop.h"

/* With k roundings on the way of any product, a float32 sum in any order, fused or not, errs by at
 * most (1 + u)^k - 1 <= k u / (1 - k u / 2) times the magnitudes that it adds, where u = 2^-24. A
 * product meets one rounding per term, and five more for itself, its two factors, a division in its
 * place and the bias. Underflow loses at most FLT_MIN each time. Ideal sums get room for float64.
 */
static qv_wide rounding_error(const struct qv_graph *graph, const struct qv_affine *affine,
                              qv_wide mass, int precision)
{
    int64_t k = (int64_t)affine->longest_row + affine->roundings + 5;
    if (!qv_graph_float32(graph))
        return ((mass >> 52) + 1) * k;
    if (k >= 1 << 24)
        return QV_FIXED_HUGE;
    int64_t factor = (k << 38) / ((1 << 25) - k) + 1;
    return ((mass >> 37) + 1) * factor + qv_times_ceiling(affine->band, 1, precision) +
           qv_times_ceiling(FLT_MIN, 2 * k, precision);
}

/* A value is cut in two at bit 21, so that 512 products with either part fit in 64 bits. */
QV_INLINE void add_block(const int32_t *weights, const int64_t *lower, const int64_t *upper,
                         size_t count, struct qv_row_sums *sums, qv_wide *sizes)
{
    int64_t low[3] = {0};
    int64_t high[3] = {0};
    int64_t all = 0;
    for (size_t k = 0; k < count; k++) {
        int64_t weight = weights[k];
        int64_t swap = (lower[k] ^ upper[k]) & weight >> 63;
        int64_t size = -lower[k] > upper[k] ? -lower[k] : upper[k];
        int64_t x[3] = {lower[k] ^ swap, upper[k] ^ swap, size};
        int64_t w[3] = {weight, weight, weight < 0 ? -weight : weight};
#pragma GCC unroll 3
        for (int j = 0; j < 3; j++) {
            low[j] += w[j] * (x[j] & 0x1fffff);
            high[j] += w[j] * (x[j] >> 21);
        }
        all += size;
    }
    sums->lower += low[0] + (qv_wide)high[0] * (1 << 21);
    sums->upper += low[1] + (qv_wide)high[1] * (1 << 21);
    sums->mass += low[2] + (qv_wide)high[2] * (1 << 21);
    *sizes += all;
}

QV_VECTORISED static void add_products(const struct qv_checker *checker,
                                       const struct qv_check_variable *sum,
                                       struct qv_row_sums *sums, qv_wide *sizes)
{
    for (const struct qv_weight_run *run = sum->runs; run < sum->runs + sum->run_count; run++)
        for (size_t done = 0; done < run->length; done += 512)
            add_block(run->weight + done, checker->lower + run->first + done,
                      checker->upper + run->first + done,
                      run->length - done < 512 ? run->length - done : 512, sums, sizes);
}

struct qv_row_sums qv_check_sum_row(const struct qv_checker *checker, uint32_t v, int precision)
{
    const struct qv_check_variable *sum = &checker->variables[v];
    const struct qv_node *node = &checker->graph->nodes[sum->node];
    bool rounds = node->kind == QV_AFFINE && !node->integer && !node->affine.copies;
    struct qv_row_sums sums = {sum->bias, sum->bias, qv_wide_abs(sum->bias), 0};
    qv_wide sizes = 0;
    add_products(checker, sum, &sums, &sizes);
    if (node->kind != QV_AFFINE) {
        sums.band = sum->now.band;
        return sums;
    }
    double constant = node->affine.constant[v - checker->nodes[sum->node].values];
    sums.band = qv_times_ceiling(constant, 1, precision) - sum->bias;
    if (checker->nodes[sum->node].rounded_weights)
        sums.band += (sizes + 1) / 2;
    if (rounds)
        sums.band +=
            rounding_error(checker->graph, &node->affine, sums.mass + sums.band, precision);
    return sums;
}

static void step_sum(struct qv_checker *checker, uint32_t v)
{
    struct qv_check_variable *sum = &checker->variables[v];
    struct qv_row_sums sums = qv_check_sum_row(checker, v, sum->scale + sum->shift);
    if (sums.band < sum->now.band) {
        qv_check_save(checker, v);
        sum->now.band = sums.band;
    }
    qv_check_narrow(checker, v, qv_shift_floor(sums.lower - sum->now.band, -sum->shift),
                    qv_shift_ceiling(sums.upper + sum->now.band, -sum->shift));
}

static void step_neuron(struct qv_checker *checker, uint32_t v)
{
    struct qv_walk walk = qv_walk_over(checker, v);
    const struct qv_table *table = walk.neuron->table;
    /* The ends of a monotone staircase's range lie on its extreme pieces. */
    size_t stride = table->direction && !table->slope && walk.count > 2 ? walk.count - 1 : 1;
    qv_wide lower = QV_FIXED_HUGE;
    qv_wide upper = -QV_FIXED_HUGE;
    struct qv_segment segment;
    for (size_t position = 0; position < walk.count; position += stride)
        if (qv_walk_segment(&walk, position, &segment)) {
            lower = qv_wide_min(lower, qv_wide_min(segment.y[0][0], segment.y[0][1]));
            upper = qv_wide_max(upper, qv_wide_max(segment.y[1][0], segment.y[1][1]));
        }
    qv_check_narrow(checker, v, lower, upper);
}

static void step_peak(struct qv_checker *checker, uint32_t v)
{
    qv_wide lower = -QV_FIXED_HUGE;
    qv_wide upper = -QV_FIXED_HUGE;
    for (size_t k = qv_peak_members(checker, v); k-- > 0;) {
        lower = qv_wide_max(lower, checker->lower[checker->members[k]]);
        upper = qv_wide_max(upper, checker->upper[checker->members[k]]);
    }
    qv_check_narrow(checker, v, lower, upper);
}

void qv_check_step(struct qv_checker *checker, uint32_t v)
{
    enum qv_role role = checker->variables[v].now.role;
    if (role == QV_ROLE_SUM)
        step_sum(checker, v);
    else if (role == QV_ROLE_NEURON)
        step_neuron(checker, v);
    else if (role == QV_ROLE_PEAK)
        step_peak(checker, v);
}

static bool is_stale(const struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    bool stale = !checker->nodes[id].stepped;
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        stale |= checker->nodes[qv_node_source(node, k)].changed > checker->nodes[id].stepped;
    return stale;
}

bool qv_check_propagate(struct qv_checker *checker, qv_id last)
{
    for (qv_id id = 1; id <= last && qv_check_active(checker); id++) {
        uint32_t end = qv_check_element(checker, id, checker->graph->nodes[id].size);
        if (id == checker->reached)
            qv_check_lay_node(checker);
        else if (is_stale(checker, id) && checker->nodes[id].loop)
            qv_check_enclose(checker, id);
        else if (is_stale(checker, id))
            for (uint32_t v = checker->nodes[id].first; v < end; v++)
                qv_check_step(checker, v);
        checker->nodes[id].stepped = ++checker->clock;
    }
    return qv_check_active(checker);
}

bool qv_check_reach(struct qv_checker *checker, uint32_t v)
{
    while (checker->reached < checker->graph->count && checker->nodes[checker->reached].first <= v)
        if (!qv_check_propagate(checker, checker->reached))
            return false;
    return checker->variables[v].now.role != QV_ROLE_UNUSED ||
           qv_reject(checker, "variable %u is a helper that is not in use", v);
}

/* The ranges are those of sums that never wrap. While they all lie within their limits the device
 * computes the same, node by node. A float cannot overflow within the checker's own limit. */
bool qv_check_no_overflow(const struct qv_checker *checker)
{
    for (qv_id id = 1; id < checker->graph->count; id++) {
        const struct qv_node *node = &checker->graph->nodes[id];
        struct qv_range limit = qv_node_limit(node);
        for (size_t i = 0; node->kind == QV_AFFINE && node->integer && i < node->size; i++)
            if (!qv_range_inside(qv_check_range(checker, qv_check_element(checker, id, i)), limit))
                return false;
    }
    return true;
}
