#include "bound/substitute.h"

#include "base/simd.h"
#include "bound/refund.h"

#include <string.h>

/* As many source channels share each load of a filter's coefficients as the registers can sum. */
enum { VECTORS = 2 * QV_LANES / QV_FLOATS, CHANNELS = VECTORS == 2 ? 4 : 12 / VECTORS };

#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < QV_LANES; lane++)
#define EACH_VECTOR _Pragma("GCC unroll 8") for (size_t h = 0; h < VECTORS; h++)
#define EACH_CHANNEL _Pragma("GCC unroll 4") for (size_t b = 0; b < CHANNELS; b++)
#define PART(doubles) ((qv_doubles *)(doubles))[h]

QV_INLINE double *touch(struct qv_backward_front *front, size_t index)
{
    double *coefficient = front->coefficient[index];
    if (qv_substitute_enliven(front, index))
        EACH_VECTOR PART(coefficient) = (qv_doubles){0};
    return coefficient;
}

QV_INLINE void add_scaled(struct qv_backward_front *front, size_t index, const double *g,
                          double below, double above)
{
    if (below == 0 && above == 0)
        return;
    double *restrict target = touch(front, index);
    EACH_LANE target[lane] += g[lane] * (g[lane] > 0 ? below : above);
}

QV_INLINE void pull_channels(const double *weight, size_t filters, const qv_lane_doubles *cell,
                             const uint32_t *rows, size_t row_count,
                             struct qv_backward_front *source, size_t first,
                             const uint32_t *columns, size_t count)
{
    const double *w[CHANNELS];
    qv_doubles sum[CHANNELS][VECTORS];
    EACH_CHANNEL
    {
        w[b] = weight + columns[b < count ? b : 0] * filters;
        EACH_VECTOR sum[b][h] = (qv_doubles){0};
    }
    for (size_t r = 0; r < row_count; r++) {
        size_t f = rows[r];
        EACH_VECTOR
        {
            EACH_CHANNEL sum[b][h] += w[b][f] * PART(cell[f]);
        }
    }
    EACH_CHANNEL
    {
        if (b >= count)
            break;
        double *target = source->coefficient[first + columns[b]];
        if (qv_substitute_enliven(source, first + columns[b]))
            EACH_VECTOR PART(target) = sum[b][h];
        else
            EACH_VECTOR PART(target) += sum[b][h];
    }
}

QV_INLINE void pull_cell(struct qv_backward *backward, const struct qv_term *term, size_t cell,
                         const qv_lane_doubles *coefficient, size_t row_count)
{
    const struct qv_window *window = &term->window;
    struct qv_backward_front *source = &backward->fronts[term->source];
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
        for (size_t done = 0; done < count; done += CHANNELS)
            pull_channels(weight, filters, coefficient, backward->rows, row_count, source,
                          tap.source, backward->columns + done, count - done);
    }
}

QV_INLINE void pull_term(struct qv_backward *backward, const struct qv_term *term,
                         const struct qv_backward_front *front)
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
    struct qv_backward_front *front = &backward->fronts[id];
    const struct qv_lines *lines = &backward->lines[id];
    double noise = 2 * backward->graph->noise;
    qv_lane_doubles bound = {0};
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
    qv_lane_doubles part;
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
    qv_doubles least[VECTORS] = {{0}};
    qv_doubles drop[VECTORS] = {{0}};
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
        qv_lane_floats shares;
#pragma GCC unroll 4
        for (size_t l = 0; l < QV_LANES; l += QV_FLOATS)
            QV_AT(shares + l) =
                qv_within(QV_AT(choice->level + l) - sign * QV_AT(key + l), qv_all(0), qv_all(1));
        EACH_VECTOR
        {
            qv_doubles share = qv_widen(shares + h * QV_FLOATS / 2);
            least[h] += share * own_least;
            drop[h] += share * own_drop;
            PART(target) += PART(part) * rate * share;
        }
    }
    double *restrict sum = touch(&backward->fronts[backward->graph->nodes[id].map.source], index);
    qv_lane_doubles leasts;
    qv_lane_doubles drops;
    EACH_VECTOR
    {
        PART(leasts) = least[h];
        PART(drops) = drop[h];
    }
    EACH_LANE
    {
        double constant = qv_max(0, hinge->top - drops[lane]) - leasts[lane];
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
    struct qv_backward_front *source = &backward->fronts[qv_node_source(node, 0)];
    for (size_t k = 0; k < count; k++)
        touch(source, backward->columns[k])[lane] += *g * slopes[k];
    for (size_t k = 0; backward->passed && k < count; k++)
        backward->passed[id].slope[index * qv_substitute_taps(node) + k][lane] += *g * slopes[k];
    *g = 0;
}

/* What the choices leave of the coefficients is for the node's own lines. */
static void substitute_choices(struct qv_backward *backward, qv_id id,
                               const struct qv_choices *choices)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    const struct qv_backward_front *front = &backward->fronts[id];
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

void QV_KERNEL(qv_substitute)(struct qv_backward *backward, qv_id id,
                              const struct qv_choices *choices, bool by_range)
{
    const struct qv_node *node = &backward->graph->nodes[id];
    const struct qv_lines *lines = &backward->lines[id];
    const struct qv_backward_front *front = &backward->fronts[id];
    if (choices && choices->of[id] && !by_range)
        substitute_choices(backward, id, choices);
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
    struct qv_backward_front *source = &backward->fronts[qv_node_source(node, 0)];
    size_t taps = qv_substitute_taps(node);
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
