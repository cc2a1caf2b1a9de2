/* A stage becomes an accumulator and one table per channel. The table is the whole run of
 * elementwise nodes as a function of the accumulator, rounded once at its end. */
#include "ir/requantise_stage.h"

#include <string.h>

enum { FIXED_WIDTH = 8, WIDEST_EXACT = 16 };

/* Offsets below this many steps are noise of the arithmetic that found them. */
#define NEGLIGIBLE 0x1p-12
#define MOST_SHIFT 0x1p30

/* So that 7 bits take every second value of 8, although 255 / 127 is just above 2. */
#define WHOLE_STEP_SLACK 0x1p-6

/* Level k of a narrowed tensor stands for origin + k * step. */
struct grid {
    double step, origin;
    struct qv_range levels;
};

struct stage {
    const struct qv_node *first, *last;
    qv_id run;                             /* the first elementwise node, or QV_NO_NODE */
    const struct qv_requantise_role *role; /* of the last node */
    struct grid grid;

    /* The accumulator is a new sum, or else the view of the source. */
    bool summed, integer;
    struct qv_new_sum sum;
    struct qv_view source;

    size_t period;
    struct qv_table *tables;
    double *shift; /* per table, to be added to the accumulator */
};

bool qv_stage_add(struct qv_requantiser *work, struct qv_node node, const struct qv_node *old,
                  struct qv_view *view)
{
    struct qv_arena *arena = &work->graph->arena;
    node.size = old->size;
    node.name = old->name ? qv_arena_text(arena, old->name, strlen(old->name)) : NULL;
    if (view->scale != 0) {
        bool real = !old->integer && old->scale == 0 && (view->scale != 1 || view->offset != 0);
        node.scale = (real ? 1 : old->scale) * view->scale;
        node.zero = real || old->scale != 0 ? (old->zero - view->offset) / view->scale : old->zero;
        node.calibrated = old->calibrated;
        node.seen = (struct qv_range){(old->seen.lower - view->offset) / view->scale,
                                      (old->seen.upper - view->offset) / view->scale};
    }
    if (qv_arena_failed(arena))
        return qv_fail(work->error, "the requantised model needs more memory than there is, or "
                                    "than a model may use");
    view->id = qv_graph_add(work->graph, &node, work->error);
    return view->id != QV_NO_NODE;
}

static size_t own_period(const struct qv_node *node)
{
    if (node->kind == QV_MAP)
        return node->map.period;
    return qv_common_period(node->affine.terms->filters,
                            node->affine.period ? node->affine.period : 1);
}

static size_t run_period(const struct qv_requantiser *work, qv_id run, size_t period)
{
    for (qv_id id = run; id != QV_NO_NODE; id = work->roles[id].next)
        period = qv_common_period(period, own_period(&work->old->nodes[id]));
    return period;
}

static void apply_run(struct qv_requantiser *work, qv_id run, size_t index, bool smooth)
{
    for (qv_id id = run; id != QV_NO_NODE; id = work->roles[id].next) {
        const struct qv_node *node = &work->old->nodes[id];
        if (node->kind == QV_MAP) {
            qv_curve_apply(&work->curve, qv_node_table(node, index), smooth);
            continue;
        }
        const struct qv_term *term = node->affine.terms;
        qv_curve_scale(&work->curve, term->weight[index % term->filters],
                       node->affine.constant[index]);
    }
}

static bool run_is_ramp(struct qv_requantiser *work, qv_id run)
{
    struct qv_ramp ramp;
    for (size_t index = 0, period = run_period(work, run, 1); index < period; index++) {
        qv_curve_reset(&work->curve, 1, 0);
        apply_run(work, run, index, true);
        if (qv_curve_is_ramp(&work->curve, &ramp))
            return true;
    }
    return false;
}

/* Large values of a ramp are rare, so few levels do better on a part of its range. This follows the
 * clipping of least squared error for a Laplace distribution, which grows about linearly with the
 * width. */
static double covered_share(double width)
{
    return qv_min((width + 1) / 8, 1);
}

/* A quantiser has given up its share already, and a curve such as tanh dwells at its ends. */
static struct grid choose_grid(struct qv_requantiser *work, const struct stage *stage)
{
    const struct qv_requantise_role *role = stage->role;
    double share = run_is_ramp(work, stage->run)
                       ? covered_share(role->width) / covered_share(ceil(log2(role->levels)))
                       : 1;
    double steps = ldexp(1, role->width) - 1;
    double below = qv_max(role->origin - role->range.lower, 0);
    double span = below + qv_max(role->range.upper - role->origin, 0);
    double step = qv_min(span * share / steps, FLT_MAX);
    step = stage->last->integer ? qv_max(ceil(step - WHOLE_STEP_SLACK), 1) : (float)step;
    double lowest = span > 0 ? 0 - nearbyint(steps * below / span) : 0;
    return (struct grid){step >= FLT_MIN ? step : 1, role->origin, {lowest, lowest + steps}};
}

/* A table that gives each whole number a real level of its own only changes the units. */
static bool only_dequantises(const struct qv_node *node)
{
    const struct qv_table *table = node->map.tables;
    return !node->integer && table->integer_source && table->pieces > 2 &&
           qv_table_start(table, table->pieces - 1) - qv_table_start(table, 1) ==
               (double)table->pieces - 2;
}

bool qv_stage_see_through(struct qv_requantiser *work, qv_id first)
{
    const struct qv_node *node = &work->old->nodes[first];
    qv_id last = work->roles[first].last;
    const struct qv_node *end = &work->old->nodes[last];
    const struct qv_requantise_role *role = &work->roles[last];
    if (!qv_node_is_elementwise(node) || run_period(work, first, 1) > 1)
        return false;
    struct qv_view view = work->views[qv_node_source(node, 0)];
    const struct qv_node *source = &work->graph->nodes[view.id];
    if (!source->integer ||
        (role->narrowed ? source->range.upper - source->range.lower >= ldexp(1, role->width)
                        : qv_node_quantises(end) && !only_dequantises(end)))
        return false;
    struct qv_ramp ramp;
    qv_curve_reset(&work->curve, view.scale, view.offset);
    apply_run(work, first, 0, true);
    if (!qv_curve_is_ramp(&work->curve, &ramp))
        return false;
    double slack = ramp.slope * (role->narrowed ? 0.5 : NEGLIGIBLE);
    if (ramp.level + ramp.slope * source->range.lower < ramp.clip.lower - slack ||
        ramp.level + ramp.slope * source->range.upper > ramp.clip.upper + slack)
        return false;
    double zero = nearbyint(ramp.level / ramp.slope);
    bool whole = fabs(ramp.level / ramp.slope - zero) < NEGLIGIBLE;
    work->views[last] =
        (struct qv_view){view.id, ramp.slope, whole ? zero * ramp.slope : ramp.level};
    return true;
}

static enum qv_rounding rounding_for(enum qv_runtime runtime, bool integer)
{
    if (runtime == QV_ONNXRUNTIME)
        return integer ? QV_ROUND_FLOAT : QV_ROUND_QUANT_EVEN;
    if (!integer)
        return QV_ROUND_QUANT_AWAY;
    return runtime == QV_CMSIS_NN_SINGLE || runtime == QV_REAL ? QV_ROUND_SINGLE : QV_ROUND_DOUBLE;
}

/* A rule can add a whole zero point. The rest of an offset has to go into the bias of a sum. */
static bool make_rule(const struct qv_requantiser *work, const struct stage *stage, size_t index)
{
    struct qv_ramp ramp;
    if (!qv_curve_is_ramp(&work->curve, &ramp) || !(fabs(ramp.level) < MOST_SHIFT) ||
        !(qv_range_magnitude(ramp.clip) < MOST_SHIFT))
        return false;
    bool folds = stage->summed && stage->role->narrowed;
    struct qv_rule rule = {.rounding = rounding_for(work->old->runtime, stage->integer),
                           .zero = folds ? 0 : (int32_t)nearbyint(ramp.level),
                           .low = (int32_t)nearbyint(ramp.clip.lower),
                           .high = (int32_t)nearbyint(ramp.clip.upper)};
    double rest = ramp.level - rule.zero;
    if (stage->summed ? fabs(rest) > MOST_SHIFT * ramp.slope : fabs(rest) > NEGLIGIBLE)
        return false;
    if (rule.rounding >= QV_ROUND_FLOAT)
        rule.scale = (float)(rule.rounding == QV_ROUND_FLOAT ? ramp.slope : 1 / ramp.slope);
    else if (!qv_rule_set_factor(&rule, ramp.slope))
        return false;
    if (!qv_rule_valid(&rule))
        return false;
    stage->tables[index].rule = rule;
    stage->shift[index] = rest / ramp.slope;
    return true;
}

static bool make_table(struct qv_requantiser *work, const struct stage *stage, size_t index)
{
    struct qv_curve *curve = &work->curve;
    const struct grid *grid = &stage->grid;
    bool rounded = stage->role->narrowed;
    if (stage->summed)
        qv_curve_reset(curve, stage->sum.unit[index % stage->sum.period], 0);
    else
        qv_curve_reset(curve, stage->source.scale, stage->source.offset);
    apply_run(work, stage->run, index, rounded);
    if (rounded) {
        qv_curve_scale(curve, 1 / grid->step, -grid->origin / grid->step);
        qv_curve_clip(curve, grid->levels);
    } else if (stage->last->kind == QV_MAP) {
        rounded = qv_node_table(stage->last, index)->rule.rounding != QV_ROUND_NONE;
    }
    if (rounded && make_rule(work, stage, index))
        return true;
    if (rounded)
        qv_curve_round(curve);
    return qv_curve_tabulate(curve, stage->integer, rounded || stage->last->integer,
                             &stage->tables[index], &work->graph->arena);
}

/* The least period of a list, tried among the divisors of its length. */
static size_t shortest_period(const void *items, size_t count,
                              bool (*same)(const void *items, size_t a, size_t b))
{
    for (size_t period = 1; 2 * period <= count; period++) {
        size_t i = period;
        while (count % period == 0 && i < count && same(items, i, i - period))
            i++;
        if (i == count)
            return period;
    }
    return count;
}

static bool same_number(const void *items, size_t a, size_t b)
{
    return ((const double *)items)[a] == ((const double *)items)[b];
}

static bool same_table(const void *items, size_t a, size_t b)
{
    const struct qv_table *tables = items;
    return qv_table_same(&tables[a], &tables[b]);
}

static bool add_sum(struct qv_requantiser *work, const struct stage *stage, struct qv_view *view)
{
    size_t size = stage->first->size;
    double *bias = stage->sum.bias;
    for (size_t i = 0; i < size; i++) {
        double shifted = bias[i] + stage->shift[i % stage->period];
        bias[i] = (stage->integer ? nearbyint(shifted) : (float)shifted) + 0.0; /* not -0 */
    }
    size_t period = shortest_period(bias, size, same_number);
    struct qv_node node = {.kind = QV_AFFINE, .integer = stage->integer};
    node.affine =
        (struct qv_affine){.term_count = stage->first->affine.term_count,
                           .terms = stage->sum.terms,
                           .bits = stage->integer ? stage->first->affine.bits : 0,
                           .period = period > 1 || bias[0] != 0 ? period : 0,
                           .bias = qv_arena_copy(&work->graph->arena, bias, period, sizeof *bias)};
    return qv_stage_add(work, node, view->scale != 0 ? stage->last : stage->first, view);
}

static bool reads_integers(const struct qv_requantiser *work, const struct qv_node *node)
{
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        if (!work->graph->nodes[work->views[qv_node_source(node, k)].id].integer)
            return false;
    return true;
}

/* Real weights that stay as they are still need a unit, if the sum is to be integer. */
static struct qv_sum_job describe_sum(const struct qv_requantiser *work, const struct stage *stage,
                                      const struct qv_requantise_role *role)
{
    const struct qv_node *node = stage->first;
    bool layer = qv_node_is_layer(node);
    bool selects = qv_node_selects(work->old, node);
    struct qv_sum_job job = {.node = node,
                             .views = work->views,
                             .integer = reads_integers(work, node) &&
                                        (node->integer || selects || role->width != QV_BITS_KEEP),
                             .whole_units = stage->last->integer && !stage->role->narrowed &&
                                            !qv_node_quantises(stage->last)};
    bool as_they_are = node->integer && (node->affine.term_count == 1 || job.whole_units);
    if (role->wide)
        job.width = role->width;
    else if (job.integer && !selects && !as_they_are)
        job.width = layer || role->width == QV_BITS_KEEP ? WIDEST_EXACT
                    : role->width > FIXED_WIDTH          ? role->width
                                                         : FIXED_WIDTH;
    return job;
}

static bool prepare_sum(struct qv_requantiser *work, struct stage *stage, qv_id first)
{
    struct qv_sum_job job = describe_sum(work, stage, &work->roles[first]);
    stage->integer = job.integer;
    return qv_weights_convert(&job, &stage->sum, &work->graph->arena, &work->scratch) ||
           qv_fail_memory(work->error);
}

/* The result has the units of the source's view. */
static bool rebuild_selection(struct qv_requantiser *work, struct stage *stage, qv_id id)
{
    struct qv_view *view = &work->views[id];
    *view = work->views[qv_node_source(stage->first, 0)];
    if (stage->first->kind == QV_MAX) {
        struct qv_node node = {.kind = QV_MAX, .pool = {view->id, stage->first->pool.window}};
        return qv_stage_add(work, node, stage->first, view);
    }
    double shift = -view->offset / view->scale;
    stage->period = 1;
    stage->shift = &shift;
    bool added = prepare_sum(work, stage, id) && add_sum(work, stage, view);
    stage->shift = NULL;
    return added;
}

static bool make_tables(struct qv_requantiser *work, struct stage *stage)
{
    stage->period = run_period(work, stage->run, stage->summed ? stage->sum.period : 1);
    stage->tables = QV_NEW(&work->scratch, struct qv_table, stage->period);
    stage->shift = QV_NEW(&work->scratch, double, stage->period);
    if (qv_arena_failed(&work->scratch))
        return qv_fail_memory(work->error);
    for (size_t index = 0; index < stage->period; index++)
        if (!make_table(work, stage, index))
            return qv_fail(work->error, "a requantised table has too many steps");
    return true;
}

static bool is_identity(const struct qv_table *table)
{
    return table->pieces == 1 && table->slope && table->slope[0] == 1 && table->level[0] == 0;
}

static bool rebuild(struct qv_requantiser *work, struct stage *stage, qv_id first,
                    struct qv_view *view)
{
    if (stage->summed && !prepare_sum(work, stage, first))
        return false;
    if (!stage->summed) {
        stage->source = work->views[qv_node_source(stage->first, 0)];
        stage->integer = work->graph->nodes[stage->source.id].integer;
    }
    if (!make_tables(work, stage))
        return false;
    size_t period = shortest_period(stage->tables, stage->period, same_table);
    if (stage->summed && period == 1 && is_identity(stage->tables))
        return add_sum(work, stage, view);
    if (stage->summed && !add_sum(work, stage, &stage->source))
        return false;
    struct qv_node node = {.kind = QV_MAP, .map = {stage->source.id, period, NULL}};
    node.map.tables =
        qv_arena_copy(&work->graph->arena, stage->tables, period, sizeof *stage->tables);
    return qv_stage_add(work, node, stage->last, view);
}

bool qv_stage_rebuild(struct qv_requantiser *work, qv_id first)
{
    qv_id last = work->roles[first].last;
    struct stage stage = {.first = &work->old->nodes[first],
                          .last = &work->old->nodes[last],
                          .role = &work->roles[last],
                          .grid.step = 1};
    if (qv_node_selects(work->old, stage.first))
        return rebuild_selection(work, &stage, first);
    stage.summed = !qv_node_is_elementwise(stage.first);
    stage.run = stage.summed ? work->roles[first].next : first;
    if (stage.role->narrowed)
        stage.grid = choose_grid(work, &stage);
    work->views[last] = (struct qv_view){QV_NO_NODE, stage.grid.step, stage.grid.origin};
    return rebuild(work, &stage, first, &work->views[last]);
}
