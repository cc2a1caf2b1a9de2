/* A walk forward in double gives each sum a centre, a `mass` (the magnitudes of its products at the
 * centres) and a `sway` (the most that they move within the box). The device's rounding is a share
 * of mass plus sway. Ours is a share of the sway alone, as the walk back in float32 only handles
 * distances from the centres, so it vanishes as boxes shrink.
 *
 * The walk back gives each error the multiplier that it really has in a kept sum. */
#include "bisect/fold.h"

#include "bisect/pull.h"

#include <string.h>

typedef double loose_doubles __attribute__((vector_size(4 * QV_FLOATS), aligned(8)));

/* A float32 pass over this many units errs by less than this share of its magnitudes. */
static double slop_of(size_t count)
{
    return (double)(count + 16) * 0x1p-23;
}

struct walk {
    struct qv_bisect_folder *folder;
    const struct qv_bisect_box *box;
    bool thorough;
    size_t kept;
    double slop, noise;
};

/* A value and how far it strays. */
struct spread {
    double centre, radius;
};

static struct spread keep(struct walk *walk, size_t u, struct qv_bisect_variable variable,
                          double radius)
{
    struct qv_bisect_part *part = &walk->folder->parts[u];
    part->role = QV_PART_KEPT;
    part->variable = (uint32_t)walk->kept;
    part->radius = qv_bisect_above(radius);
    variable.unit = (uint32_t)u;
    walk->folder->variables[walk->kept++] = variable;
    return (struct spread){variable.value_centre, part->radius};
}

static double farthest(struct qv_range range, double centre)
{
    return qv_above(qv_max(range.upper - centre, centre - range.lower));
}

static struct spread place_input(struct walk *walk, size_t i)
{
    struct qv_bisect_folder *folder = walk->folder;
    if (i == folder->net->inputs) {
        keep(walk, i, (struct qv_bisect_variable){0}, 1);
        return (struct spread){0, 0};
    }
    struct qv_range side = folder->ranges[i] = walk->box->sides[i];
    double centre = side.lower / 2 + side.upper / 2;
    return keep(walk, i, (struct qv_bisect_variable){.sum_centre = centre, .value_centre = centre},
                farthest(side, centre));
}

/* Sets the error of a unit's sum and narrows its range. Returns how far it is from its centre. */
static double place_sum(struct walk *walk, size_t u)
{
    struct qv_bisect_folder *folder = walk->folder;
    const struct qv_bisect_unit *unit = &folder->net->units[u];
    double centre = folder->centre[u];
    double sway = folder->sway[u];
    double error = unit->error + (unit->rate + walk->noise) * (folder->mass[u] + sway) +
                   walk->noise * (fabs(unit->constant) + unit->error) + folder->net->underflow;
    struct qv_range range = {centre - (sway + error), centre + (sway + error)};
    if (unit->integer)
        range = (struct qv_range){ceil(range.lower), floor(range.upper)};
    range = qv_range_meet(range, folder->ranges[u]);
    if (!qv_range_empty(range))
        folder->ranges[u] = range;
    folder->parts[u].sum_error = qv_bisect_above(error + 2 * walk->slop * (sway + error));
    return farthest(folder->ranges[u], centre);
}

static struct spread place_table(struct walk *walk, size_t u, double distance)
{
    struct qv_bisect_folder *folder = walk->folder;
    const struct qv_table *table = folder->net->units[u].table;
    struct qv_range range = folder->ranges[u];
    double centre = folder->centre[u];
    double error = qv_table_error(table, range, qv_graph_float32(folder->net->query->graph));
    size_t piece = qv_table_find(table, range.lower);
    double slope = table->slope ? table->slope[piece] : 0;
    if (piece != qv_table_find(table, range.upper) || (walk->thorough && slope != 0)) {
        struct qv_range image = qv_table_image(table, range);
        double middle = image.lower / 2 + image.upper / 2;
        return keep(walk, u,
                    (struct qv_bisect_variable){.sum_centre = range.lower / 2 + range.upper / 2,
                                                .value_centre = middle},
                    farthest(image, middle) + 2 * error);
    }
    struct qv_bisect_part *part = &folder->parts[u];
    double value = qv_table_line(table, piece, centre);
    part->slope = (float)slope;
    if (slope != 0)
        error +=
            fabs(slope - part->slope) * distance + 0x1p-50 * (fabs(value) + fabs(slope * centre));
    part->role = slope != 0 || error != 0 ? QV_PART_LINE : QV_PART_UNUSED;
    part->value_error = qv_bisect_above(error * (1 + 2 * walk->slop));
    return (struct spread){value, slope != 0 ? qv_above(fabs(slope) * distance + error) : error};
}

static struct spread place_unit(struct walk *walk, size_t u)
{
    struct qv_bisect_folder *folder = walk->folder;
    const struct qv_bisect_unit *unit = &folder->net->units[u];
    struct qv_bisect_part *part = &folder->parts[u];
    const struct qv_range *range = &folder->ranges[u];
    part->role = QV_PART_UNUSED;
    if (unit->relu && range->upper <= 0)
        return (struct spread){0, 0};
    double distance = place_sum(walk, u);
    double centre = folder->centre[u];
    if (unit->relu && range->upper <= 0)
        return (struct spread){0, 0};
    if (unit->relu && range->lower < 0)
        return keep(walk, u, (struct qv_bisect_variable){.relu = true}, range->upper);
    if (unit->table && !unit->relu)
        return place_table(walk, u, distance);
    if (walk->thorough)
        return keep(walk, u,
                    (struct qv_bisect_variable){.sum_centre = centre, .value_centre = centre},
                    distance);
    part->role = QV_PART_LINE;
    part->slope = 1;
    part->value_error = 0;
    return (struct spread){centre, distance};
}

/* Adds the listed units of a stage to the sums that read them. */
static void pass_on(struct qv_bisect_folder *folder, const struct qv_bisect_stage *stage,
                    size_t count)
{
    enum { HALF = QV_FLOATS / 2 };
    for (size_t k = stage->end; k < stage->reach; k += QV_FLOATS) {
        qv_doubles centre[2] = {{0}};
        qv_doubles mass[2] = {{0}};
        qv_doubles sway[2] = {{0}};
        for (size_t v = 0; v < count; v++)
            for (size_t h = 0; h < 2; h++) {
                qv_doubles weight = *(loose_doubles *)(stage->exact + folder->at[v] + k + h * HALF);
                centre[h] += weight * folder->value[v];
                mass[h] += qv_doubles_magnitude(weight) * fabs(folder->value[v]);
                sway[h] += qv_doubles_magnitude(weight) * folder->radius[v];
            }
        for (size_t h = 0; h < 2; h++) {
            *(loose_doubles *)(folder->centre + k + h * HALF) += centre[h];
            *(loose_doubles *)(folder->mass + k + h * HALF) += mass[h];
            *(loose_doubles *)(folder->sway + k + h * HALF) += sway[h];
        }
    }
}

static void walk_stage(struct walk *walk, size_t s)
{
    struct qv_bisect_folder *folder = walk->folder;
    const struct qv_bisect_stage *stage = &folder->net->stages[s];
    size_t used = folder->used_start[s];
    size_t count = 0;
    for (size_t u = stage->first; u < stage->end; u++) {
        struct spread spread = s ? place_unit(walk, u) : place_input(walk, u);
        folder->used[used] = (uint32_t)(u - stage->first);
        used += folder->parts[u].role != QV_PART_UNUSED;
        folder->at[count] = (uint32_t)((u - stage->first) * stage->stride);
        folder->value[count] = spread.centre;
        folder->radius[count] = spread.radius;
        count += spread.centre != 0 || spread.radius != 0;
    }
    folder->used_start[s + 1] = (uint32_t)used;
    pass_on(folder, stage, count);
}

static void walk_forward(struct walk *walk)
{
    struct qv_bisect_folder *folder = walk->folder;
    const struct qv_bisect_net *net = folder->net;
    const struct qv_bisect_fold *old = walk->box->fold;
    for (size_t u = 0; u < net->count; u++) {
        folder->ranges[u] = old ? old->ranges[u] : net->units[u].range;
        folder->centre[u] = net->units[u].constant;
    }
    memset(folder->mass, 0, net->count * sizeof *folder->mass);
    memset(folder->sway, 0, net->count * sizeof *folder->sway);
    for (size_t v = net->inputs + 1; old && v < old->stage_start[old->stage_count - 1]; v++)
        folder->ranges[old->variables[v].unit] = qv_bisect_box_range(net, walk->box, v);
    for (size_t s = 0; s + 1 < net->stage_count; s++)
        walk_stage(walk, s);
    for (size_t a = 0; a < net->aim_count; a++)
        for (size_t r = 0; walk->box->open[a] && r < net->aims[a].rows; r++) {
            place_sum(walk, net->aims[a].first + r);
            keep(walk, net->aims[a].first + r, (struct qv_bisect_variable){0}, 0);
        }
}

/* The sums of one vector of variables on their way back. */
struct pullback {
    struct qv_bisect_folder *folder;
    struct qv_bisect_fold *fold;
    size_t first; /* variable */
    size_t count; /* of multipliers */
    qv_vector error, mass;
};

QV_INLINE void multiply(struct pullback *back, size_t u, qv_vector multiplier)
{
    back->folder->at[back->count] = (uint32_t)u;
    ((qv_vector *)back->folder->multipliers)[back->count++] = multiplier;
    back->error += qv_magnitude(multiplier) * back->folder->parts[u].sum_error;
}

QV_INLINE void pull_stage(struct pullback *back, size_t s, size_t from)
{
    const struct qv_bisect_folder *folder = back->folder;
    const struct qv_bisect_stage *stage = &folder->net->stages[s];
    size_t count = back->count - from;
    size_t source = 0;
    qv_vector mass = {0};
    for (size_t p = folder->used_start[s], end = folder->used_start[s + 1]; p < end;
         p += QV_PULLED) {
        const float *rows[QV_PULLED];
        qv_vector pulled[QV_PULLED];
        qv_bisect_rows(stage->weight, stage->stride, folder->used + p, end - p, rows);
        qv_bisect_pull(rows, folder->at + from, (qv_vector *)folder->multipliers + from, count,
                       pulled);
        for (size_t j = 0; j < QV_PULLED && p + j < end; j++) {
            size_t u = stage->first + folder->used[p + j];
            const struct qv_bisect_part *part = &folder->parts[u];
            if (part->role == QV_PART_KEPT) {
                QV_AT(back->fold->weight + part->variable * back->fold->stride + back->first) =
                    pulled[j];
                back->mass += qv_magnitude(pulled[j]) * part->radius;
                mass += qv_magnitude(pulled[j]);
                source = folder->stage_of[part->variable];
            } else {
                back->error += qv_magnitude(pulled[j]) * part->value_error;
                multiply(back, u, pulled[j] * part->slope);
            }
        }
    }
    /* Vectors of sums come in rising order. */
    unsigned lanes = qv_nonzero(mass);
    if (source && lanes) {
        size_t last = back->first + 31 - (size_t)__builtin_clz(lanes);
        back->fold->last_reader[source] =
            folder->stage_of[last < back->fold->count ? last : back->fold->count - 1];
    }
}

/* Multipliers are listed by falling stages, but in any order within one. Those that a stage's
 * weights reach are therefore found by `reach`, which is the end of a stage. */
static void walk_back(struct qv_bisect_folder *folder, struct qv_bisect_fold *fold, size_t first)
{
    const struct qv_bisect_net *net = folder->net;
    struct pullback back = {.folder = folder, .fold = fold, .first = first};
    size_t next = first + QV_FLOATS < fold->count ? first + QV_FLOATS : fold->count;
    qv_vector constant = {0};
    for (size_t s = net->stage_count; s-- > 0;) {
        const struct qv_bisect_stage *stage = &net->stages[s];
        size_t from = back.count;
        while (from > 0 && folder->at[from - 1] < stage->reach)
            from--;
        if (back.count)
            pull_stage(&back, s, from);
        for (; s && next > first && fold->variables[next - 1].unit >= stage->first; next--) {
            const struct qv_bisect_variable *variable = &fold->variables[next - 1];
            multiply(&back, variable->unit, qv_bisect_lane(next - 1 - first, 1));
            constant[next - 1 - first] =
                (float)(folder->centre[variable->unit] - variable->sum_centre);
        }
    }
    QV_AT(fold->weight + net->inputs * fold->stride + first) = constant;
    back.mass += qv_magnitude(constant);
    QV_AT(fold->band + first) = (back.error + back.mass * fold->slop) * (1 + 4 * fold->slop);
}

static void index_variables(const struct walk *walk, struct qv_bisect_fold *fold)
{
    const struct qv_bisect_net *net = walk->folder->net;
    size_t v = 0;
    for (size_t s = 0; s < net->stage_count; s++) {
        fold->stage_start[fold->stage_count] = (uint32_t)v;
        while (v < fold->count && fold->variables[v].unit < net->stages[s].end)
            walk->folder->stage_of[v++] = (uint32_t)fold->stage_count;
        fold->last_reader[fold->stage_count] = (uint32_t)fold->stage_count;
        fold->stage_count += v > fold->stage_start[fold->stage_count];
    }
    fold->stage_start[fold->stage_count] = (uint32_t)v;
    for (size_t a = 0; a < net->aim_count; a++)
        fold->first_row[a] = walk->folder->parts[net->aims[a].first].variable;
}

struct qv_bisect_fold *QV_KERNEL(qv_bisect_fold)(struct qv_bisect_folder *folder,
                                                 const struct qv_bisect_box *box, bool thorough)
{
    const struct qv_bisect_net *net = folder->net;
    struct walk walk = {
        folder, box, thorough, 0, slop_of(net->count), (double)(net->count + 16) * 0x1p-51};
    walk_forward(&walk);
    struct qv_bisect_fold *fold = qv_bisect_fold_new(net, walk.kept);
    if (!fold)
        return NULL;
    fold->depth = box->depth;
    fold->thorough = thorough;
    fold->thorough_depth = thorough || !box->fold ? box->depth : box->fold->thorough_depth;
    fold->slop = (float)slop_of(fold->count + 2);
    memcpy(fold->variables, folder->variables, fold->count * sizeof *fold->variables);
    memcpy(fold->ranges, folder->ranges, net->count * sizeof *fold->ranges);
    index_variables(&walk, fold);
    for (size_t first = (net->inputs + 1) / QV_FLOATS * QV_FLOATS; first < fold->count;
         first += QV_FLOATS)
        walk_back(folder, fold, first);
    return fold;
}
