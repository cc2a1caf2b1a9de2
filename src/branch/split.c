/* Choosing where to split a node.
 *
 * A child must move the relaxed point, which many inputs together do at a cost that grows with the
 * square of the distance, or else pay the neuron's excess. That guess at the child's gain ranks
 * splits nearly as well as solving both children. */
#include "branch/split.h"

/* What it typically takes to narrow a real input enough. */
#define REAL_BITS 2

/* Scales the cost of moving a sum, against the mean worth of an input over the sum's variance. */
#define STIFFNESS 2
#define LEVEL_STIFFNESS 0.4

/* One neuron as the relaxation sees it. */
struct view {
    const struct qv_table *table;
    const struct qv_variable *variable;
    const struct qv_outline *outline;
    double g, q, least;
    double sum;       /* at the relaxed point, centred */
    double stiffness; /* moving the sum by d costs about stiffness * d^2 */
};

static double excess_at(const struct view *view, struct qv_corner point)
{
    return view->g * point.y - view->q * point.x - view->least;
}

static struct qv_corner point_on(const struct view *view, size_t piece, double x)
{
    x = qv_clamp(x, view->outline->range.lower, view->outline->range.upper);
    return (struct qv_corner){x - view->variable->sum_centre,
                              qv_table_line(view->table, piece, x) - view->variable->value_centre,
                              piece};
}

/* The least of excess plus the cost of moving, along a segment. */
static double cost_along(const struct view *view, struct qv_corner from, struct qv_corner to)
{
    double start = excess_at(view, from);
    double rate = to.x != from.x ? (excess_at(view, to) - start) / (to.x - from.x) : 0;
    double x = qv_clamp(view->sum - rate / (2 * view->stiffness), qv_min(from.x, to.x),
                        qv_max(from.x, to.x));
    return start + rate * (x - from.x) + view->stiffness * (x - view->sum) * (x - view->sum);
}

/* A guess at how far the bound rises in the child that ends with, or starts with, a piece. */
static double child_cost(const struct view *view, size_t piece, bool right)
{
    struct qv_range ends = qv_table_piece(view->table, piece);
    struct qv_corner near = point_on(view, piece, right ? ends.lower : ends.upper);
    struct qv_corner far = point_on(view, piece, right ? ends.upper : ends.lower);
    double cost = cost_along(view, near, far);
    for (size_t k = 0; k < view->outline->count; k++) {
        struct qv_corner corner = view->outline->corner[k];
        if (right ? corner.piece > piece : corner.piece < piece)
            cost =
                qv_min(cost, qv_min(cost_along(view, near, corner), cost_along(view, far, corner)));
    }
    return qv_max(cost, 0);
}

struct choice {
    struct qv_split *split;
    double score;
    double loss;
};

static void consider(struct choice *choice, struct qv_split split, double weight, double gap)
{
    double low = qv_min(split.cost[0], split.cost[1]);
    double high = qv_max(split.cost[0], split.cost[1]);
    /* The product rule, with the dearer child's cost to the power 3/4. */
    double root = sqrt(qv_min(high, gap));
    double score = weight * (low + gap / 200) * root * sqrt(root);
    if (score > choice->score) {
        split.right_first = split.cost[1] < split.cost[0];
        *choice->split = split;
        choice->score = score;
    }
}

static struct view view_of(const struct qv_search *search, size_t v)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    const struct qv_outline *outline = &search->outlines[v];
    return (struct view){
        .table = variable->table,
        .variable = variable,
        .outline = outline,
        .g = search->coefficient[v],
        .q = search->multiplier[v],
        .least = search->least[v],
        .sum =
            qv_clamp(search->sum[v], outline->corner[0].x, outline->corner[outline->count - 1].x),
        .stiffness = STIFFNESS * search->temperature / (search->spread[v] * search->spread[v])};
}

/* A dive fixes the first neurons first. In a deep proof an early split also narrows what follows.
 */
static double stage_weight(const struct qv_search *search, size_t v)
{
    const struct qv_slice *slice = search->slice;
    if (search->inset > 0)
        return v < slice->stage_start[2] ? 1 : 0.01;
    if (slice->stage_count <= 3 || v < slice->stage_start[slice->stage_count - 2])
        return 1;
    return v < slice->stage_start[slice->stage_count - 1] ? 0.5 : 0.25;
}

/* Tries both ends of the relaxed point's piece, and the clamps. */
static void consider_neuron(struct qv_search *search, size_t v, float noise, struct choice *choice)
{
    struct view view = view_of(search, v);
    const struct qv_outline *outline = view.outline;
    double sum =
        qv_clamp(view.sum + view.variable->sum_centre, outline->range.lower, outline->range.upper);
    size_t own = qv_table_find(view.table, sum);
    double gap = -search->state->bound;
    if (choice->score > 0 && excess_at(&view, point_on(&view, own, sum)) <= 1e-6 * gap)
        return;
    double weight = 1 + noise * qv_random_unit(&search->random);
    weight *= stage_weight(search, v);
    double loss = 0;
    const size_t cuts[] = {own, own + 1, 1, view.table->pieces - 1};
    for (size_t c = 0; c < QV_COUNT(cuts); c++) {
        size_t k = cuts[c];
        if (k <= outline->first || k > outline->last || (c >= 2 && (k == own || k == own + 1)))
            continue;
        struct qv_split split = {
            .variable = v,
            .threshold = qv_table_start(view.table, k),
            .cost = {(float)child_cost(&view, k - 1, false), (float)child_cost(&view, k, true)}};
        loss = qv_max(loss, qv_min(split.cost[0], split.cost[1]));
        consider(choice, split, weight, gap);
    }
    choice->loss += loss;
}

static void consider_levels(struct qv_search *search, struct choice *choice)
{
    const struct qv_target *target = search->state->target;
    struct qv_levels levels = search->state->levels;
    if (levels.first == levels.last)
        return;
    /* Split where the first row stops being the one that is short of room. */
    size_t cut = levels.first + 1;
    double over[2];
    for (;; cut++) {
        double first = target->scale[0] * (search->row_sum[0] - target->room[2 * cut]);
        double second = target->scale[1] * (search->row_sum[1] - target->room[2 * cut + 1]);
        over[1] = second - first;
        if (second >= first || cut == levels.last)
            break;
    }
    over[0] = target->scale[0] * (search->row_sum[0] - target->room[2 * cut - 2]) -
              target->scale[1] * (search->row_sum[1] - target->room[2 * cut - 1]);
    struct qv_split split = {QV_LEVEL_SPLIT, (double)cut, false, {0, 0}, 0};
    for (int side = 0; side < 2; side++) {
        double d = qv_max(over[side], 0);
        split.cost[side] = (float)qv_min(d / 2, LEVEL_STIFFNESS * search->temperature /
                                                    search->row_variance * d * d);
    }
    consider(choice, split, 1, -search->state->bound);
}

/* With a probe for each input: shares what each neuron's hull loses among the inputs that move it.
 */
static void blame_inputs(const struct qv_search *search, double blame[QV_PROBES])
{
    const struct qv_slice *slice = search->slice;
    const float *probes = search->relax.probes;
    for (size_t v = slice->inputs; v < slice->count; v++) {
        if (search->outlines[v].first == search->outlines[v].last)
            continue;
        double total = DBL_MIN;
        for (size_t p = 0; p < QV_PROBES; p++)
            total += fabsf(probes[p * slice->count + v]);
        double loss = fabs(search->coefficient[v]) * search->radius[v];
        for (size_t p = 0; p < QV_PROBES; p++)
            blame[p] += loss * fabsf(probes[p * slice->count + v]) / total;
    }
}

static bool split_input(struct qv_search *search, struct qv_split *split)
{
    const struct qv_slice *slice = search->slice;
    double blame[QV_PROBES] = {0};
    if (slice->inputs <= QV_PROBES)
        blame_inputs(search, blame);
    double best = 0;
    for (size_t v = 0; v < slice->inputs; v++) {
        struct qv_range range = search->range[v];
        double middle = range.lower / 2 + range.upper / 2;
        bool integer = slice->variables[v].integer;
        if (integer ? range.lower == range.upper
                    : !((float)middle > range.lower && (float)middle < range.upper))
            continue;
        double reach = 1e-30;
        const struct qv_tiles *tiles = &slice->backward;
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++)
            reach += fabsf(tiles->weight[k][v % QV_WIDTH]) / search->spread[tiles->column[k]];
        double score = (reach + fabs(search->coefficient[v]) / search->temperature) *
                       (range.upper - range.lower);
        score = v < QV_PROBES ? blame[v] + 1e-9 * score : 1e-9 * score;
        if (score > best) {
            best = score;
            double threshold = integer ? floor(middle) + 1 : (float)middle;
            *split = (struct qv_split){v,
                                       threshold,
                                       search->point[v] + slice->variables[v].value_centre > middle,
                                       {0, 0},
                                       0};
        }
    }
    return best > 0;
}

/* The logarithm of the number of inputs in the node, counted up to `enough`. */
static double input_bits(const struct qv_search *search, double enough)
{
    double bits = 0;
    for (size_t v = 0; v < search->slice->inputs && bits <= enough; v++) {
        double width = search->range[v].upper - search->range[v].lower;
        bits += search->slice->integer_inputs ? qv_min(log2(width + 1), REAL_BITS)
                : width > 0                   ? REAL_BITS
                                              : 0;
    }
    return bits;
}

/* Splitting an input narrows every neuron at once, which wins when inputs have fewer cases. */
static bool few_inputs(const struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    int branching = slice->query->settings.branching;
    if (branching != QV_BRANCHING_AUTO)
        return branching == QV_BRANCHING_INPUTS;
    if (slice->inputs > QV_FEW_INPUTS && !search->state->input_splits)
        return false;
    double bits = 0;
    for (size_t v = slice->inputs; v < slice->count; v++)
        bits += 64 -
                __builtin_clzll(2 * (search->outlines[v].last - search->outlines[v].first) + 1) - 1;
    return input_bits(search, bits) < bits;
}

enum qv_split_kind qv_split_choose(struct qv_search *search, float noise, struct qv_split *split)
{
    const struct qv_slice *slice = search->slice;
    if (few_inputs(search) && split_input(search, split))
        return QV_SPLIT_INNER;
    struct choice choice = {split, -1, 0};
    for (size_t v = slice->inputs; v < slice->count; v++)
        if (search->outlines[v].first != search->outlines[v].last)
            consider_neuron(search, v, noise, &choice);
    consider_levels(search, &choice);
    split->loss = (float)choice.loss;
    if (choice.score >= 0)
        return QV_SPLIT_INNER;
    return split_input(search, split) ? QV_SPLIT_LEAF : QV_SPLIT_NONE;
}

/* Over reals the left child ends one double before the threshold. What lies between the two is
 * within the band of its sum, or of the sums that read the input. */
struct qv_undo qv_split_apply(struct qv_search *search, const struct qv_split *split, bool right)
{
    struct qv_state *state = search->state;
    struct qv_undo undo = {*state, split->variable, QV_NOTHING};
    state->depth++;
    if (split->variable == QV_LEVEL_SPLIT) {
        *(right ? &state->levels.first : &state->levels.last) = (size_t)split->threshold - !right;
        return undo;
    }
    struct qv_range *range = &search->range[split->variable];
    undo.range = *range;
    state->input_splits += split->variable < search->slice->inputs;
    if (right)
        range->lower = split->threshold;
    else if (search->slice->variables[split->variable].integer)
        range->upper = split->threshold - 1;
    else
        range->upper = nextafter(split->threshold, -INFINITY);
    return undo;
}

void qv_split_undo(struct qv_search *search, const struct qv_undo *undo)
{
    *search->state = undo->state;
    if (undo->variable != QV_LEVEL_SPLIT)
        search->range[undo->variable] = undo->range;
}
