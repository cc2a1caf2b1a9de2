#include "bound/backward.h"

#include "base/vector.h"
#include "bound/refund.h"

#include <string.h>

#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < QV_LANES; lane++)

typedef double lanes[QV_LANES];

/* The coefficients of one node. Only those marked `live`, all in [begin, end), hold a value. */
struct front {
    lanes *coefficient;
    bool *live;
    size_t begin, end;
};

struct qv_backward {
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    const struct qv_lines *lines;
    struct front *fronts;
    uint32_t *rows, *columns; /* scratch lists */
    struct qv_range *box;
    double *slopes;
    lanes bound;
    lanes seeded; /* the magnitudes of the functions themselves */
    double work;
    struct qv_passed *passed; /* NULL unless it is watched */
    double *refund_room;      /* if the ranges have a subset */
};

struct qv_backward *qv_backward_new(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                    const struct qv_lines *lines, struct qv_arena *arena)
{
    struct qv_backward *backward = QV_NEW(arena, struct qv_backward, 1);
    struct front *fronts = QV_NEW(arena, struct front, graph->count);
    size_t longest = 0;
    size_t taps = 1;
    for (size_t n = 0; fronts && n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        fronts[n] = (struct front){QV_NEW(arena, lanes, node->size),
                                   QV_NEW(arena, bool, node->size), SIZE_MAX, 0};
        size_t length = node->kind == QV_MAX ? qv_window_taps(&node->pool.window) : 0;
        taps = length > taps ? length : taps;
        length = node->size > length ? node->size : length;
        longest = length > longest ? length : longest;
    }
    uint32_t *rows = QV_NEW(arena, uint32_t, longest + 1);
    uint32_t *columns = QV_NEW(arena, uint32_t, longest + 1);
    double *room = ranges->subset ? qv_refund_room(ranges->subset, arena) : NULL;
    struct qv_range *box = QV_NEW(arena, struct qv_range, taps);
    double *slopes = QV_NEW(arena, double, taps);
    if (qv_arena_failed(arena) || !backward)
        return NULL;
    *backward = (struct qv_backward){
        graph, ranges, lines, fronts, rows, columns, box, .slopes = slopes, .refund_room = room};
    return backward;
}

void qv_backward_watch(struct qv_backward *backward, struct qv_passed *passed)
{
    backward->passed = passed;
}

static size_t taps_of(const struct qv_node *node)
{
    return node->kind == QV_MAX ? qv_window_taps(&node->pool.window) : 1;
}

/* Clears what the last run passed through a node. */
static void start_watch(struct qv_backward *backward, qv_id id)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    struct qv_passed *passed = &backward->passed[id];
    if (node->kind != QV_MAP && node->kind != QV_MAX)
        return;
    size_t count = passed->end - passed->begin;
    memset(passed->slope + passed->begin * taps_of(node), 0, count * taps_of(node) * sizeof(lanes));
    if (node->kind == QV_MAP)
        memset(passed->knee + passed->begin, 0, count * sizeof(lanes));
    passed->end = backward->fronts[id].end;
    passed->begin = passed->end ? backward->fronts[id].begin : 0;
}

QV_INLINE double *touch(struct front *front, size_t index)
{
    double *coefficient = front->coefficient[index];
    if (!front->live[index]) {
        front->live[index] = true;
        front->begin = index < front->begin ? index : front->begin;
        front->end = index >= front->end ? index + 1 : front->end;
        EACH_LANE coefficient[lane] = 0;
    }
    return coefficient;
}

void qv_backward_seed(struct qv_backward *backward, int lane, qv_id node, size_t index,
                      double weight)
{
    touch(&backward->fronts[node], index)[lane] += weight;
    backward->seeded[lane] +=
        fabs(weight) * qv_range_magnitude(qv_ranges_at(backward->ranges, node, index));
}

QV_INLINE void add_scaled(struct front *front, size_t index, const double *g, double below,
                          double above)
{
    if (below == 0 && above == 0)
        return;
    double *restrict target = touch(front, index);
    EACH_LANE target[lane] += g[lane] * (g[lane] > 0 ? below : above);
}

/* Four source channels at a time share each load of a filter's coefficients. */
QV_INLINE void pull_channels(const double *weight, size_t filters, const lanes *cell,
                             const uint32_t *rows, size_t row_count, struct front *source,
                             size_t first, const uint32_t *columns, size_t count)
{
    const double *w[4];
    lanes sum[4];
    for (size_t b = 0; b < 4; b++) {
        w[b] = weight + columns[b < count ? b : 0] * filters;
        EACH_LANE sum[b][lane] = 0;
    }
    for (size_t r = 0; r < row_count; r++) {
        size_t f = rows[r];
#pragma GCC unroll 4
        for (size_t b = 0; b < 4; b++)
            EACH_LANE sum[b][lane] += w[b][f] * cell[f][lane];
    }
#pragma GCC unroll 4
    for (size_t b = 0; b < 4; b++)
        if (b < count) {
            double *restrict target = touch(source, first + columns[b]);
            EACH_LANE target[lane] += sum[b][lane];
        }
}

QV_INLINE void pull_cell(struct qv_backward *backward, const struct qv_term *term, size_t cell,
                         const lanes *coefficient, size_t row_count)
{
    const struct qv_window *window = &term->window;
    struct front *source = &backward->fronts[term->source];
    const bool *fixed = backward->lines[term->source].fixed;
    size_t filters = term->filters;
    size_t depth = window->channels / term->groups;
    uint32_t width = term->filters / term->groups;
    for (struct qv_tap tap = qv_tap_first(window, cell); tap.valid; qv_tap_next(window, &tap)) {
        const double *weight = term->weight + tap.index * depth * filters;
        backward->work += (double)(row_count * (depth + 4));
        if (term->groups > 1 || depth < 3) {
            for (size_t r = 0; r < row_count; r++) {
                uint32_t f = backward->rows[r];
                size_t first = tap.source + (term->groups > 1 ? f / width * depth : 0);
                for (size_t c = 0; c < depth; c++)
                    if (!fixed[first + c])
                        add_scaled(source, first + c, coefficient[f], weight[c * filters + f],
                                   weight[c * filters + f]);
            }
            continue;
        }
        size_t count = 0;
        for (uint32_t c = 0; c < depth; c++) {
            backward->columns[count] = c;
            count += !fixed[tap.source + c];
        }
        for (size_t done = 0; done < count; done += 4)
            pull_channels(weight, filters, coefficient, backward->rows, row_count, source,
                          tap.source, backward->columns + done, count - done);
    }
}

QV_INLINE void pull_term(struct qv_backward *backward, const struct qv_term *term,
                         const struct front *front)
{
    if (term->row_start) {
        const bool *fixed = backward->lines[term->source].fixed;
        for (size_t i = front->begin; i < front->end; i++)
            for (size_t k = term->row_start[i]; front->live[i] && k < term->row_start[i + 1]; k++)
                if (!fixed[term->column[k]])
                    add_scaled(&backward->fronts[term->source], term->column[k],
                               front->coefficient[i], term->weight[k], term->weight[k]);
        return;
    }
    size_t filters = term->filters;
    for (size_t cell = front->begin / filters; cell * filters < front->end; cell++) {
        const bool *live = front->live + cell * filters;
        if (!memchr(live, true, filters))
            continue;
        size_t count = 0;
        for (uint32_t f = 0; f < filters; f++) {
            backward->rows[count] = f;
            count += live[f];
        }
        pull_cell(backward, term, cell, front->coefficient + cell * filters, count);
    }
}

/* Adds each live element's constant part to the bound. Those that are replaced by their range are
 * finished with that, and stop being live. */
QV_INLINE void settle(struct qv_backward *backward, qv_id id, bool by_range)
{
    struct front *front = &backward->fronts[id];
    const struct qv_lines *lines = &backward->lines[id];
    double noise = 2 * backward->graph->noise;
    lanes bound = {0};
    for (size_t i = front->begin; i < front->end; i++) {
        if (!front->live[i])
            continue;
        struct qv_range range;
        if (by_range || lines->fixed[i]) {
            range = qv_ranges_at(backward->ranges, id, i);
            double room = noise * qv_range_magnitude(range);
            range = (struct qv_range){range.lower - room, range.upper + room};
            front->live[i] = false;
        } else {
            range = (struct qv_range){lines->offset[QV_BELOW][i], lines->offset[QV_ABOVE][i]};
        }
        const double *g = front->coefficient[i];
        EACH_LANE bound[lane] += g[lane] * (g[lane] > 0 ? range.lower : range.upper);
    }
    EACH_LANE backward->bound[lane] += bound[lane];
    backward->work += (double)(front->end - front->begin);
}

/* Moves the chosen part of a neuron's coefficients to its hinge, and replaces the hinge's ReLU by
 * a cut. Whatever the shares are, they lie in [0, 1], and that makes the cut true. */
QV_INLINE void pass_through_hinge(struct qv_backward *backward, qv_id id, size_t index,
                                  const struct qv_choices *choices)
{
    const struct qv_choice *choice = choices->of[id][index];
    double *restrict g = backward->fronts[id].coefficient[index];
    const struct qv_hinge *hinge = choice->hinge;
    lanes part;
    int used = 0;
    for (int lane = 0; lane < QV_LANES; lane++) {
        bool wanted = (g[lane] > 0) == (hinge->side == QV_BELOW) && choice->weight[lane] > 0;
        double rest = g[lane] * (wanted ? 1 - qv_min(choice->weight[lane], 1) : 1);
        part[lane] = g[lane] - rest;
        g[lane] = rest;
        used |= part[lane] != 0;
    }
    if (!used)
        return;
    lanes least = {0};
    lanes drop = {0};
    for (const struct qv_entry *entry = hinge->entries; entry < hinge->entries + hinge->count;
         entry++) {
        struct qv_range box = qv_ranges_at(backward->ranges, entry->node, entry->index);
        double weight = entry->weight;
        double own_least = qv_min(weight * box.lower, weight * box.upper);
        double own_drop = fabs(weight) * (box.upper - box.lower);
        double rate = hinge->rise * weight;
        float sign = weight > 0 ? 1 : -1;
        const float *key = choices->keys[entry->node][entry->index];
        double *restrict target = touch(&backward->fronts[entry->node], entry->index);
        EACH_LANE
        {
            double share = qv_clamp(choice->level[lane] - sign * key[lane], 0, 1);
            least[lane] += share * own_least;
            drop[lane] += share * own_drop;
            target[lane] += part[lane] * rate * share;
        }
    }
    double *restrict sum = touch(&backward->fronts[backward->graph->nodes[id].map.source], index);
    EACH_LANE
    {
        double constant = qv_max(0, hinge->top - drop[lane]) - least[lane];
        backward->bound[lane] += part[lane] * (hinge->offset + hinge->rise * constant);
        sum[lane] += part[lane] * hinge->slope;
    }
    for (int lane = 0; backward->passed && lane < QV_LANES; lane++) {
        backward->passed[id].slope[index][lane] += part[lane] * hinge->slope;
        backward->passed[id].knee[index][lane] = -part[lane] * hinge->rise;
    }
}

/* Substitutes one lane's own line, and takes the lane off the element. */
static void pass_through_line(struct qv_backward *backward, qv_id id, size_t index, int lane,
                              const struct qv_choice *choice, size_t count)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    double *g = &backward->fronts[id].coefficient[index][lane];
    int side = *g > 0 ? QV_BELOW : QV_ABOVE;
    if (*g == 0 || !choice->slope[side])
        return;
    double *slopes = backward->slopes;
    for (size_t k = 0; k < count; k++) {
        slopes[k] = choice->unit * choice->slope[side][k][lane];
        if (!(fabs(slopes[k]) < FLT_MAX))
            return;
    }
    double offset =
        node->kind == QV_MAP
            ? qv_lines_map_offset(backward->graph, backward->ranges, id, index, side, *slopes)
            : qv_lines_max_offset(backward->graph, backward->box, count, side, slopes);
    backward->bound[lane] += *g * offset;
    struct front *source = &backward->fronts[qv_node_source(node, 0)];
    for (size_t k = 0; k < count; k++)
        touch(source, backward->columns[k])[lane] += *g * slopes[k];
    for (size_t k = 0; backward->passed && k < count; k++)
        backward->passed[id].slope[index * taps_of(node) + k][lane] += *g * slopes[k];
    *g = 0;
}

/* What the choices leave of the coefficients is for the node's own lines. */
QV_VECTORISED QV_FUSED static void substitute_choices(struct qv_backward *backward, qv_id id,
                                                      const struct qv_choices *choices)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    const struct front *front = &backward->fronts[id];
    qv_id source = qv_node_source(node, 0);
    for (size_t i = front->begin; i < front->end; i++) {
        const struct qv_choice *choice = choices->of[id][i];
        if (!front->live[i] || !choice)
            continue;
        if (choice->hinge)
            pass_through_hinge(backward, id, i, choices);
        if (!choice->slope[QV_BELOW] && !choice->slope[QV_ABOVE])
            continue;
        backward->columns[0] = (uint32_t)i;
        size_t count =
            node->kind == QV_MAX ? qv_pool_members(&node->pool, i, backward->columns) : 1;
        for (size_t k = 0; k < count; k++)
            backward->box[k] = qv_ranges_at(backward->ranges, source, backward->columns[k]);
        for (int lane = 0; lane < QV_LANES; lane++)
            pass_through_line(backward, id, i, lane, choice, count);
    }
}

QV_VECTORISED QV_FUSED static void substitute(struct qv_backward *backward, qv_id id, bool by_range)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    const struct qv_lines *lines = &backward->lines[id];
    const struct front *front = &backward->fronts[id];
    if (id == 0 && backward->refund_room)
        qv_refund_add(backward->graph, backward->ranges, *front->coefficient, front->live,
                      backward->refund_room, backward->bound);
    settle(backward, id, by_range);
    if (by_range)
        return;
    for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++)
        pull_term(backward, &node->affine.terms[k], front);
    if (node->kind == QV_AFFINE)
        return;
    struct front *source = &backward->fronts[qv_node_source(node, 0)];
    size_t taps = taps_of(node);
    for (size_t i = front->begin; i < front->end; i++) {
        if (!front->live[i])
            continue;
        backward->columns[0] = (uint32_t)i;
        size_t count =
            node->kind == QV_MAX ? qv_pool_members(&node->pool, i, backward->columns) : 1;
        for (size_t k = 0; k < count; k++)
            add_scaled(source, backward->columns[k], front->coefficient[i],
                       lines->slope[QV_BELOW][i * taps + k], lines->slope[QV_ABOVE][i * taps + k]);
        const double *g = front->coefficient[i];
        for (size_t k = i * taps; backward->passed && k < i * taps + count; k++)
            EACH_LANE backward->passed[id].slope[k][lane] +=
                g[lane] * lines->slope[g[lane] > 0 ? QV_BELOW : QV_ABOVE][k];
    }
}

double qv_backward_run(struct qv_backward *backward, qv_id stop, const struct qv_choices *choices,
                       double bounds[QV_LANES])
{
    backward->work = 0;
    for (qv_id id = (qv_id)backward->graph->count; id-- > 0;) {
        struct front *front = &backward->fronts[id];
        if (backward->passed)
            start_watch(backward, id);
        if (front->begin >= front->end)
            continue;
        if (choices && choices->of[id] && id > stop)
            substitute_choices(backward, id, choices);
        substitute(backward, id, id <= stop);
        memset(front->live + front->begin, 0, front->end - front->begin);
        front->begin = SIZE_MAX;
        front->end = 0;
    }
    for (int lane = 0; lane < QV_LANES; lane++) {
        /* The last term covers products that underflowed. */
        double bound =
            backward->bound[lane] - 2 * backward->graph->noise * backward->seeded[lane] - 0x1p-800;
        bounds[lane] = isfinite(bound) ? qv_below(bound) : -INFINITY;
        backward->bound[lane] = backward->seeded[lane] = 0;
    }
    return backward->work;
}

void qv_backward_corner(const struct qv_backward *backward, int lane, double *input)
{
    const struct qv_ranges *ranges = backward->ranges;
    /* An input that the run did not reach keeps an older coefficient, and any end will do for it.
     */
    for (size_t i = 0; i < backward->graph->nodes[0].size; i++)
        input[i] =
            (backward->fronts[0].coefficient[i][lane] < 0 ? ranges->upper : ranges->lower)[0][i];
}
