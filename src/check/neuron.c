/* The points of a neuron y = table(x) over the range of x, and their convex hull. */
#include "check/checker.h"

/* A rule that does not list its thresholds is walked for at most this many pieces. */
enum { MOST_SEARCHED_PIECES = 32 };

struct qv_walk qv_walk_over(struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_variable *neuron = &checker->variables[v];
    uint32_t source = neuron->source;
    struct qv_walk walk = {checker, neuron, &checker->variables[source],
                           .lower = checker->lower[source], .upper = checker->upper[source]};
    struct qv_range range = qv_range_meet(qv_check_range(checker, source), walk.source->now.fence);
    if (qv_range_empty(range))
        return walk;
    walk.first = qv_table_find(neuron->table, range.lower);
    walk.last = qv_table_find(neuron->table, range.upper);
    walk.count = walk.last - walk.first + 1;
    if (!neuron->table->threshold && walk.count > MOST_SEARCHED_PIECES)
        walk.count = 3;
    return walk;
}

/* The pieces that a segment stands for start at this one. */
static size_t piece_at(const struct qv_walk *walk, size_t position)
{
    return position + 1 < walk->count ? walk->first + position
                                      : walk->last + (position + 1 - walk->count);
}

/* A threshold, which scaling by a power of two leaves exact, within the source's range. */
static double on_grid(const struct qv_walk *walk, double x)
{
    return qv_clamp(x * qv_two_to(walk->source->scale), -0x1p50, 0x1p50);
}

static bool set_values(const struct qv_walk *walk, double level, double slope, qv_wide error,
                       struct qv_segment *segment)
{
    int scale = walk->neuron->scale;
    int shift = scale - walk->source->scale;
    qv_wide base[2] = {qv_times_floor(level, 1, scale), qv_times_ceiling(level, 1, scale)};
    bool fits = qv_wide_abs(base[0]) < QV_FIXED_HUGE / 8;
    for (int end = 0; end < 2; end++) {
        qv_wide low = base[0] - error;
        qv_wide high = base[1] + error;
        if (slope != 0) {
            low += qv_times_floor(slope, segment->x[end], shift);
            high += qv_times_ceiling(slope, segment->x[end], shift);
        }
        fits &= low > -QV_FIXED_LIMIT && high < QV_FIXED_LIMIT;
        segment->y[0][end] = (int64_t)low;
        segment->y[1][end] = (int64_t)high;
    }
    return fits || qv_reject(walk->checker, "a table is too large for the checker's fixed point");
}

/* At least |slope * x| over a segment, in the neuron's units. */
static qv_wide rise_over(const struct qv_walk *walk, double slope, const struct qv_segment *segment)
{
    int64_t size = (int64_t)qv_wide_max(-segment->x[0], segment->x[1]);
    return qv_times_ceiling(fabs(slope), size, walk->neuron->scale - walk->source->scale);
}

bool qv_walk_segment(const struct qv_walk *walk, size_t position, struct qv_segment *segment)
{
    const struct qv_table *table = walk->neuron->table;
    size_t k = piece_at(walk, position);
    size_t next = piece_at(walk, position + 1);
    double start = qv_table_start(table, k);
    double end = qv_table_start(table, next);
    int64_t left = (int64_t)floor(on_grid(walk, start));
    int64_t right = (int64_t)ceil(on_grid(walk, end - walk->source->integer));
    segment->x[0] = left > walk->lower ? left : walk->lower;
    segment->x[1] = right < walk->upper ? right : walk->upper;
    if (start >= end || segment->x[0] > segment->x[1])
        return false;
    int scale = walk->neuron->scale;
    if (next > k + 1) {
        /* Between its clamps a rule lies within 1 + 2^-22 of its size of a line; see ir/rule.h. */
        double slope = qv_rule_slope(&table->rule);
        qv_wide error = ((qv_wide)1 << scale) + (rise_over(walk, slope, segment) >> 21) + 1;
        return set_values(walk, table->rule.zero, slope, error + (error >> 21), segment);
    }
    double level = qv_table_level(table, k);
    double slope = table->slope ? table->slope[k] : 0;
    if (slope == 0 && table->integer && fabs(level) * qv_two_to(scale) < (double)QV_FIXED_LIMIT) {
        int64_t y = (int64_t)(level * qv_two_to(scale));
        segment->y[0][0] = segment->y[0][1] = segment->y[1][0] = segment->y[1][1] = y;
        return true;
    }
    qv_wide error = 0;
    if (slope != 0 && table->rounds) {
        /* Both factors, their product and the sum may round. One unit covers underflow. */
        qv_wide size = rise_over(walk, slope, segment) + qv_times_ceiling(fabs(level), 1, scale);
        error = (5 * size >> (qv_graph_float32(walk->checker->graph) ? 24 : 52)) + 2;
    }
    return set_values(walk, level, slope, error, segment);
}

void qv_walk_cut(const struct qv_walk *walk, size_t position, int end, int64_t x)
{
    uint32_t source = walk->neuron->source;
    qv_check_narrow(walk->checker, source, end ? -QV_FIXED_HUGE : x, end ? x : QV_FIXED_HUGE);
    if (walk->source->integer || position == (end ? walk->count - 1 : 0))
        return;
    double edge = qv_table_start(walk->neuron->table, piece_at(walk, position + (size_t)end));
    qv_check_fence(walk->checker, source,
                   end ? (struct qv_range){-INFINITY, nextafter(edge, -INFINITY)}
                       : (struct qv_range){edge, INFINITY});
}

/* Andrew's monotone chain on the points (x, sign * y). Rounding can make neighbouring segments
 * overlap by a unit, and such a point only joins the chain: no convex combination drops it. */
static size_t extend(struct qv_vertex *chain, size_t count, struct qv_vertex next, int sign)
{
    for (; count >= 2; count--) {
        struct qv_vertex a = chain[count - 2];
        struct qv_vertex b = chain[count - 1];
        if (a.x > b.x || b.x > next.x || a.x == next.x ||
            (qv_wide)(sign * (b.y - a.y)) * (next.x - a.x) <
                (qv_wide)(sign * (next.y - a.y)) * (b.x - a.x))
            break;
    }
    chain[count] = next;
    return count + 1;
}

static bool make_room(struct qv_checker *checker, struct qv_vertex **vertices, size_t *capacity,
                      size_t count)
{
    if (count <= *capacity)
        return true;
    *vertices = QV_NEW(&checker->arena, struct qv_vertex, 2 * count);
    *capacity = *vertices ? 2 * count : 0;
    return *vertices || qv_fail_memory(checker->error);
}

static void draw_boundary(struct qv_checker *checker, uint32_t v, int side,
                          struct qv_boundary *boundary)
{
    struct qv_walk walk = qv_walk_over(checker, v);
    size_t count = 0;
    struct qv_segment segment;
    boundary->count = 0;
    if (!make_room(checker, &checker->vertices, &checker->vertex_capacity, 2 * walk.count))
        return;
    for (size_t position = 0; position < walk.count; position++)
        for (int end = !qv_walk_segment(&walk, position, &segment) * 2; end < 2; end++)
            if (!end || segment.x[1] > segment.x[0])
                count =
                    extend(checker->vertices, count,
                           (struct qv_vertex){segment.x[end], segment.y[side][end]}, side ? -1 : 1);
    if (!count || !make_room(checker, &boundary->vertex, &boundary->capacity, count))
        return;
    memcpy(boundary->vertex, checker->vertices, count * sizeof *boundary->vertex);
    boundary->count = count;
}

const struct qv_boundary *qv_neuron_boundary(struct qv_checker *checker, uint32_t v, int side)
{
    const struct qv_check_variable *neuron = &checker->variables[v];
    struct qv_boundary *boundary = &neuron->notes->boundary[side];
    uint64_t stamp = checker->variables[neuron->source].now.stamp;
    if (boundary->stamp != stamp)
        draw_boundary(checker, v, side, boundary);
    boundary->stamp = stamp;
    return boundary;
}

/* A neuron without points makes any bound true. */
qv_wide qv_neuron_least(struct qv_checker *checker, uint32_t v, int64_t g, int64_t q)
{
    const struct qv_boundary *boundary = qv_neuron_boundary(checker, v, g < 0);
    qv_wide least = QV_FIXED_HUGE >> 12;
    for (const struct qv_vertex *at = boundary->vertex; at < boundary->vertex + boundary->count;
         at++)
        least = qv_wide_min(least, (qv_wide)g * at->y - (qv_wide)q * at->x);
    return least;
}

/* Cuts off, from one end, the segments whose values lie outside the neuron's range. */
static void sink_end(struct qv_checker *checker, uint32_t v, int end)
{
    struct qv_walk walk = qv_walk_over(checker, v);
    const struct qv_table *table = walk.neuron->table;
    struct qv_segment segment;
    for (size_t done = 0; done < walk.count; done++) {
        size_t position = end ? walk.count - 1 - done : done;
        if (!qv_walk_segment(&walk, position, &segment) ||
            qv_wide_max(segment.y[1][0], segment.y[1][1]) < checker->lower[v] ||
            qv_wide_min(segment.y[0][0], segment.y[0][1]) > checker->upper[v])
            continue;
        qv_wide x = segment.x[end];
        size_t k = piece_at(&walk, position);
        int shift = walk.source->scale - walk.neuron->scale;
        if (table->slope && !table->rounds && table->slope[k] == 1 && table->level[k] == 0)
            x = end ? qv_wide_min(x, qv_shift_ceiling(checker->upper[v], shift))
                    : qv_wide_max(x, qv_shift_floor(checker->lower[v], shift));
        qv_walk_cut(&walk, position, end,
                    (int64_t)qv_wide_max(qv_wide_min(x, segment.x[1]), segment.x[0]));
        return;
    }
    checker->refuted = true;
}

/* A rule that does not list its thresholds finds those of two levels at once. */
static void sink_rule(struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_variable *neuron = &checker->variables[v];
    const struct qv_rule *rule = &neuron->table->rule;
    struct qv_range values = qv_check_range(checker, v);
    if (ceil(values.lower) > rule->low)
        qv_check_assume(checker, neuron->source, false,
                        qv_table_start(neuron->table, (size_t)(ceil(values.lower) - rule->low)));
    if (values.upper >= rule->low && values.upper < rule->high)
        qv_check_assume(
            checker, neuron->source, true,
            qv_table_start(neuron->table, (size_t)(floor(values.upper) - rule->low) + 1));
}

void qv_neuron_sink(struct qv_checker *checker, uint32_t v)
{
    for (; checker->variables[v].now.role == QV_ROLE_NEURON && qv_check_active(checker);
         v = checker->variables[v].source) {
        if (!checker->variables[v].table->level && !checker->variables[v].table->threshold) {
            sink_rule(checker, v);
            return;
        }
        sink_end(checker, v, 0);
        sink_end(checker, v, 1);
    }
}
