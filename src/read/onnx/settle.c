/* Choosing the fewest nodes that compute a value's pending sum and steps. */
#include "read/onnx/value.h"

#include <string.h>

/* A chain of float steps on so few whole numbers is looked up, which keeps it exact. */
enum { MOST_LOOKUP = 1 << 17 };

bool qv_onnx_add_node(struct lowering *lowering, struct value *value, struct qv_node node)
{
    const char *name = node.name ? node.name : value->name;
    node.name = name ? qv_arena_text(&lowering->graph->arena, name, strnlen(name, 200)) : NULL;
    node.size = value->size;
    if (!qv_onnx_spend(lowering, 8 * (double)node.size))
        return false;
    qv_id id = qv_graph_add(lowering->graph, &node, lowering->error);
    value->node = id;
    value->sum = NULL;
    return id != QV_NO_NODE;
}

static bool on_integers(const struct lowering *lowering, const struct value *value)
{
    return value->sum ? value->sum->whole : lowering->graph->nodes[value->node].integer;
}

static bool whole_list(const struct list *list)
{
    return qv_onnx_list_grain(list) >= 1;
}

static bool has_zero(const struct chain *chain)
{
    return chain->count && chain->steps->operation == STEP_ADD;
}

double qv_onnx_zero(const struct value *value)
{
    return has_zero(&value->chain) ? -value->chain.steps->a.all : 0;
}

double qv_onnx_scale(const struct value *value, size_t place)
{
    return qv_onnx_chain_line(&value->chain, place, (struct line){.slope = 1}).slope;
}

/* How many leading steps on a node are a zero point, removed without error, and a scale. */
static size_t settled_steps(const struct lowering *lowering, const struct value *value)
{
    const struct qv_node *node = &lowering->graph->nodes[value->node];
    const struct step *step = value->chain.steps;
    size_t count = 0;
    if (has_zero(&value->chain) && node->integer && !step->fused && !step->a.period &&
        whole_list(&step->a) && qv_range_magnitude(node->range) + fabs(step->a.all) <= 0x1p24)
        count++;
    if (count < value->chain.count && !step[count].fused &&
        (step[count].operation == STEP_MULTIPLY || step[count].operation == STEP_DIVIDE))
        count++;
    return count;
}

static bool monotone(const struct step *step)
{
    return step->operation != STEP_LEAK || qv_onnx_list_range(&step->a).lower >= 0;
}

static bool keeps_whole(const struct step *step)
{
    bool allowed = step->operation == STEP_ADD || step->operation == STEP_MULTIPLY ||
                   step->operation == STEP_CLIP;
    bool bounds_whole = true;
    for (size_t i = 0; i == 0 || i < step->a.period || i < step->b.period; i++)
        bounds_whole &= pick(&step->a, i) == floor(pick(&step->a, i)) &&
                        pick(&step->b, i) == floor(pick(&step->b, i));
    return allowed && bounds_whole && !step->dequantises;
}

/* The longest monotone run of steps that ends in whole numbers. */
static size_t quantising_steps(const struct chain *chain)
{
    size_t count = 0;
    for (size_t k = 0; k < chain->count && monotone(&chain->steps[k]); k++)
        if (step_rounds(&chain->steps[k]) || (k && count == k && keeps_whole(&chain->steps[k])))
            count = k + 1;
    return count;
}

static size_t linear_steps(const struct chain *chain, bool with_quantiser)
{
    size_t count = 0;
    while (count < chain->count && step_linear(&chain->steps[count]) &&
           (with_quantiser || !chain->steps[count].quantises))
        count++;
    return count;
}

static size_t steps_to_doubt(const struct chain *chain, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (chain->steps[k].fused || chain->steps[k].reordered || step_curved(&chain->steps[k]))
            return k;
    return count;
}

static bool fold_and_commit(struct lowering *lowering, struct value *value, size_t count)
{
    return qv_onnx_fold(lowering, value, count) && qv_onnx_commit(lowering, value);
}

struct channel {
    struct chain chain;
    size_t element;
};

static double look_up(const void *context, double x)
{
    const struct channel *channel = context;
    return qv_onnx_chain_apply(&channel->chain, channel->element, x);
}

static bool can_look_up(const struct lowering *lowering, const struct value *value, size_t count)
{
    const struct qv_node *node = &lowering->graph->nodes[value->node];
    struct chain steps = chain_head(value->chain, count);
    double entries =
        (node->range.upper - node->range.lower) * (double)qv_onnx_chain_period(&steps, 1);
    return node->integer && entries <= MOST_LOOKUP;
}

static bool add_lookup(struct lowering *lowering, struct value *value, size_t count)
{
    struct channel channel = {.chain = chain_head(value->chain, count)};
    struct qv_arena *arena = &lowering->graph->arena;
    struct qv_range domain = lowering->graph->nodes[value->node].range;
    size_t period = qv_onnx_chain_period(&channel.chain, 1);
    struct qv_table *tables = QV_NEW(arena, struct qv_table, period);
    if (!tables)
        return qv_fail(lowering->error, "%zu tables need too much memory", period);
    if (!qv_onnx_spend(lowering, (domain.upper - domain.lower + 1) * (double)(period * count)))
        return false;
    for (channel.element = 0; channel.element < period; channel.element++)
        if (!qv_table_from_values(&tables[channel.element], look_up, &channel, domain, arena,
                                  lowering->error))
            return false;
    value->chain = chain_tail(value->chain, count);
    return qv_onnx_add_node(lowering, value,
                            (struct qv_node){.kind = QV_MAP, .map = {value->node, period, tables}});
}

/* The ideal function is looked up, and a sum of one term adds the band of the approximation. */
static bool add_curve(struct lowering *lowering, struct value *value, size_t count)
{
    if (!can_look_up(lowering, value, count))
        return qv_fail(lowering->error, "Sigmoid and Tanh are read on quantised values only; "
                                        "remove one that ends the model, and ask about its input");
    if (!add_lookup(lowering, value, count) || !qv_onnx_fold(lowering, value, 0))
        return false;
    value->sum->band = QV_ONNX_CURVE_ERROR;
    return qv_onnx_commit(lowering, value);
}

static bool leak_table(struct lowering *lowering, double slope, struct qv_table *table)
{
    double *numbers = qv_onnx_keep(lowering, 5);
    if (!numbers)
        return false;
    numbers[3] = slope;
    numbers[4] = 1;
    *table = (struct qv_table){
        .pieces = 2, .threshold = numbers, .level = numbers + 1, .slope = numbers + 3};
    return true;
}

static bool add_lines(struct lowering *lowering, struct value *value, const struct step *step)
{
    size_t period = qv_onnx_chain_period(&(struct chain){step, 1, false}, 1);
    struct qv_arena *arena = &lowering->graph->arena;
    struct qv_table *tables = QV_NEW(arena, struct qv_table, period);
    if (!tables)
        return qv_fail(lowering->error, "%zu tables need too much memory", period);
    for (size_t i = 0; i < period; i++) {
        double a = pick(&step->a, i);
        double b = pick(&step->b, i);
        if (step->operation == STEP_LEAK
                ? !leak_table(lowering, a, &tables[i])
                : !qv_table_from_clip(&tables[i], (struct qv_range){qv_min(a, b), b}, arena,
                                      lowering->error))
            return false;
    }
    return qv_onnx_add_node(lowering, value,
                            (struct qv_node){.kind = QV_MAP, .map = {value->node, period, tables}});
}

/* A bound of a clip in the units of the node, or NaN where that is not exactly a whole number. */
static double bound_on_node(const struct value *scaled, const struct list *bound)
{
    struct list scale = list_of(1);
    if (scaled->chain.count > has_zero(&scaled->chain))
        scale = scaled->chain.steps[scaled->chain.count - 1].a;
    if (bound->period || !(qv_onnx_list_range(&scale).lower > 0))
        return NAN;
    if (fabs(bound->all) >= FLT_MAX)
        return bound->all;
    double level = bound->all / qv_onnx_scale(scaled, 0);
    bool exact = !scale.period && scale.all == qv_onnx_grain(scale.all) && level == floor(level);
    return bound->all == 0 || (exact && fabs(level) <= 0x1p24) ? level + qv_onnx_zero(scaled) : NAN;
}

/* Clips the integers under a zero point and scale, so that the next layer still reads integers. */
static bool clip_node(struct lowering *lowering, struct value *value, size_t before, bool *done)
{
    const struct step *step = &value->chain.steps[before];
    struct value scaled = {.chain = chain_head(value->chain, before)};
    struct step clip = {STEP_CLIP, .a = list_of(bound_on_node(&scaled, &step->a)),
                        .b = list_of(bound_on_node(&scaled, &step->b))};
    if (isnan(clip.a.all) || isnan(clip.b.all))
        return true;
    struct step *steps = TAKE(lowering, struct step, value->chain.count);
    if (!steps)
        return false;
    for (size_t k = 0; k + 1 < value->chain.count; k++)
        steps[k] = value->chain.steps[k + (k >= before)];
    value->chain = (struct chain){steps, value->chain.count - 1, lowering->single};
    *done = true;
    return add_lines(lowering, value, &clip);
}

static bool inexact_integers(const struct lowering *lowering, const struct value *value)
{
    const struct qv_node *node = &lowering->graph->nodes[value->node];
    return node->integer && lowering->single && qv_range_magnitude(node->range) > 0x1p24;
}

/* Makes an integer sum of linear steps on an integer node, if all of them are exact. */
static bool shift_integers(struct lowering *lowering, struct value *value, size_t linear,
                           bool *done)
{
    struct value trial = *value;
    if (!qv_onnx_identity_sum(lowering, &trial, 0))
        return false;
    trial.chain = value->chain;
    if (!qv_onnx_absorb(lowering, &trial, true))
        return false;
    *done = trial.chain.count + linear == value->chain.count;
    if (*done)
        *value = trial;
    return !*done || qv_onnx_commit(lowering, value);
}

/* Makes one node of the first steps on a node, none of which rounds to whole numbers. */
static bool advance_node(struct lowering *lowering, struct value *value)
{
    const struct chain *chain = &value->chain;
    size_t linear = linear_steps(chain, true);
    const struct step *next = linear < chain->count ? &chain->steps[linear] : NULL;
    bool definite = steps_to_doubt(chain, linear) == linear;
    bool integer = lowering->graph->nodes[value->node].integer;
    if (next && step_curved(next) && definite)
        return add_curve(lowering, value, linear + 1);
    bool settled = linear == settled_steps(lowering, value);
    bool done = false;
    if (integer && settled && next && next->operation == STEP_CLIP &&
        !clip_node(lowering, value, linear, &done))
        return false;
    if (integer && !settled && definite && !shift_integers(lowering, value, linear, &done))
        return false;
    if (done)
        return true;
    if (linear || !next || inexact_integers(lowering, value))
        return fold_and_commit(lowering, value, linear);
    if (integer && next->operation == STEP_CLIP && !keeps_whole(next))
        return fold_and_commit(lowering, value, 0);
    value->chain = chain_tail(*chain, 1);
    return add_lines(lowering, value, next);
}

/* An exact sum stays an integer node, unless the runtime may mix inexact steps into it. */
static bool advance_sum(struct lowering *lowering, struct value *value, size_t linear)
{
    const struct sum *sum = value->sum;
    if (sum->exact && steps_to_doubt(&value->chain, linear) == linear)
        return qv_onnx_commit(lowering, value);
    return fold_and_commit(lowering, value, linear);
}

/* Up to a quantiser: one map if its thresholds are certain. Otherwise what is in doubt becomes real
 * nodes with a band, and the rest is tried again. */
static bool advance_to_quantiser(struct lowering *lowering, struct value *value, size_t count)
{
    bool certain = false;
    bool integer = on_integers(lowering, value);
    size_t definite = steps_to_doubt(&value->chain, count);
    bool fused_alone = !value->sum && value->chain.steps[definite % count].fused;
    if ((integer && !fused_alone) || (!value->sum && definite == count)) {
        if (!qv_onnx_staircase(lowering, value, count, &certain))
            return false;
        if (certain)
            return true;
        qv_onnx_note_inexact(lowering, value->sum ? value->sum->terms[0].source : value->node);
    }
    size_t linear = linear_steps(&value->chain, false);
    if (value->sum && (linear > definite || !value->sum->exact))
        return fold_and_commit(lowering, value, linear);
    if (value->sum)
        return qv_onnx_commit(lowering, value);
    if (linear > definite)
        return fold_and_commit(lowering, value, linear);
    size_t earlier = quantising_steps(&(struct chain){value->chain.steps, definite, false});
    return earlier ? qv_onnx_staircase(lowering, value, earlier, &certain)
                   : advance_node(lowering, value);
}

static void describe(struct lowering *lowering, const struct value *value)
{
    struct qv_node *node = &lowering->graph->nodes[value->node];
    if (node->integer && value->chain.count && qv_onnx_chain_period(&value->chain, 1) == 1) {
        node->scale = qv_onnx_scale(value, 0);
        node->zero = qv_onnx_zero(value);
    }
}

bool qv_onnx_settle(struct lowering *lowering, struct value *value)
{
    if (value->softmax)
        return qv_fail(lowering->error, "Softmax is read only at the end of a model");
    while (value->sum || settled_steps(lowering, value) < value->chain.count) {
        if (!qv_onnx_absorb(lowering, value, !quantising_steps(&value->chain)))
            return false;
        size_t count = quantising_steps(&value->chain);
        bool advanced = count ? advance_to_quantiser(lowering, value, count)
                        : value->sum
                            ? advance_sum(lowering, value, linear_steps(&value->chain, true))
                            : advance_node(lowering, value);
        if (!advanced)
            return false;
    }
    describe(lowering, value);
    return true;
}

/* Settles all but the linear steps at the end, if those are computed in one known way. */
static bool settle_before_tail(struct lowering *lowering, struct value *value)
{
    struct chain chain = value->chain;
    size_t first = chain.count;
    while (first && step_linear(&chain.steps[first - 1]) &&
           steps_to_doubt(&(struct chain){&chain.steps[first - 1], 1, false}, 1))
        first--;
    if (!first && value->sum && !value->sum->exact)
        first = chain.count;
    value->chain.count = first;
    if (!qv_onnx_settle(lowering, value))
        return false;
    for (size_t k = first; k < chain.count; k++)
        if (!qv_onnx_push(lowering, value, chain.steps[k]))
            return false;
    if (settled_steps(lowering, value) == value->chain.count)
        describe(lowering, value);
    return true;
}

bool qv_onnx_settle_fully(struct lowering *lowering, struct value *value)
{
    if (!qv_onnx_absorb(lowering, value, !quantising_steps(&value->chain)) ||
        !settle_before_tail(lowering, value))
        return false;
    size_t count = value->chain.count;
    if (!count)
        return true;
    return can_look_up(lowering, value, count) ? add_lookup(lowering, value, count)
                                               : fold_and_commit(lowering, value, count);
}
