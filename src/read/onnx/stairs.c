/* A monotone chain that ends in a quantiser becomes one staircase per channel. Thresholds come from
 * running the float operations themselves, so none lies on the wrong side of a rounding. */
#include "read/onnx/value.h"

enum { MOST_RULE_LEVEL = 1 << 20, PROBES_PER_STEP = 24 };

/* One channel's function of the node or sum under the chain. */
struct stairs {
    struct chain chain;
    const struct sum *sum; /* NULL on a node */
    bool integer;
    struct qv_range domain;
    size_t element;
    double unit;
};

static double level_at(const void *context, double x)
{
    const struct stairs *stairs = context;
    return qv_onnx_chain_apply(&stairs->chain, stairs->element, x * stairs->unit);
}

/* The steps up to the last that the runtime may move into the sum. */
static struct chain fused_steps(const struct stairs *stairs)
{
    size_t count = stairs->chain.count;
    while (count && !stairs->chain.steps[count - 1].fused)
        count--;
    return chain_head(stairs->chain, count);
}

/* The error of a sum and its fused steps, relative to the magnitudes that they add up.
 *
 * Fractions that join an exact sum fare better than the usual bound. Once a partial sum has been
 * rounded in one binade, adding whole units to it is exact in that binade and those below. So each
 * fraction costs half a unit in the last place per binade, which sums to one of the largest. */
static double relative_doubt(const struct stairs *stairs, const struct chain *fused)
{
    const struct sum *sum = stairs->sum;
    double epsilon = stairs->chain.single ? 0x1p-24 : 0x1p-52;
    bool only_adds = true;
    for (size_t k = 0; k < fused->count; k++)
        only_adds &= fused->steps[k].operation == STEP_ADD;
    if (sum->exact && only_adds)
        return 3 * epsilon * (double)fused->count;
    double roundings = qv_onnx_row_length(sum) + sum->roundings + qv_onnx_chain_roundings(fused);
    return expm1((roundings + 5) * epsilon);
}

static bool in_doubt(const struct stairs *stairs)
{
    bool doubt = stairs->sum && !stairs->sum->exact;
    for (size_t k = 0; k < stairs->chain.count; k++) {
        const struct step *step = &stairs->chain.steps[k];
        doubt |= step->fused || step->reordered || step_curved(step);
    }
    return doubt;
}

/* Whether every order of operations gives the table's level at every whole number. The enclosure
 * moves with x, so the two ends of each step decide. */
static bool certain_table(const struct stairs *stairs, const struct qv_table *table)
{
    struct chain fused = fused_steps(stairs);
    struct chain rest = chain_tail(stairs->chain, fused.count);
    struct line line =
        qv_onnx_chain_line(&fused, stairs->element, (struct line){.slope = stairs->unit});
    double doubt = 0;
    if (stairs->sum)
        doubt =
            relative_doubt(stairs, &fused) * (fabs(line.slope) * stairs->sum->mass + line.parts) +
            fabs(line.slope / stairs->unit) * stairs->sum->band +
            (line.slope != 0 ? line.underflow : 0);
    for (size_t k = 0; k < 2 * table->pieces; k++) {
        struct qv_range piece = qv_range_meet(qv_table_piece(table, k / 2), stairs->domain);
        if (qv_range_empty(piece))
            continue;
        double middle = (k % 2 ? piece.upper : piece.lower) * line.slope + line.offset;
        struct qv_range levels = qv_onnx_chain_enclose(
            &rest, stairs->element, (struct qv_range){middle - doubt, middle + doubt});
        double level = qv_table_level(table, k / 2);
        if (levels.lower != level || levels.upper != level)
            return false;
    }
    return true;
}

/* The rule that the chain would be in real arithmetic, if its source were `shift` larger. */
static bool guess_rule(const struct stairs *stairs, struct qv_rule *rule, double *shift)
{
    const struct chain *chain = &stairs->chain;
    size_t at = 0;
    while (at < chain->count && !step_rounds(&chain->steps[at]))
        at++;
    if (at == chain->count || (!stairs->integer && !chain->single))
        return false;
    struct chain before = chain_head(*chain, at);
    struct chain after = chain_tail(*chain, at);
    struct line line =
        qv_onnx_chain_line(&before, stairs->element, (struct line){.slope = stairs->unit});
    double zero = qv_onnx_chain_line(&after, stairs->element, (struct line){0}).offset;
    double low = level_at(stairs, -FLT_MAX);
    double high = level_at(stairs, FLT_MAX);
    low = low >= -MOST_RULE_LEVEL ? low : level_at(stairs, stairs->domain.lower);
    high = high <= MOST_RULE_LEVEL ? high : level_at(stairs, stairs->domain.upper);
    *rule = (struct qv_rule){QV_ROUND_FLOAT, .scale = (float)line.slope};
    *shift = 0;
    if (chain->steps[at].operation == STEP_FLOOR) {
        *rule = (struct qv_rule){.rounding = QV_ROUND_SINGLE};
        *shift = floor((line.offset - 0.5) / line.slope);
        if (!qv_rule_set_factor(rule, line.slope) || !(fabs(*shift) <= 0x1p40))
            return false;
    } else if (chain->steps[at].operation == STEP_HALF_EVEN) {
        zero += line.offset;
        if (!stairs->integer || chain->steps[0].operation == STEP_DIVIDE)
            *rule = (struct qv_rule){QV_ROUND_QUANT_EVEN, .scale = (float)(1 / line.slope)};
    } else {
        return false;
    }
    if (!(qv_max(fabs(zero), qv_max(fabs(low), fabs(high))) <= MOST_RULE_LEVEL) || !(low <= high) ||
        isnan(zero))
        return false;
    rule->zero = (int32_t)rint(zero);
    rule->low = (int32_t)low;
    rule->high = (int32_t)high;
    return qv_rule_valid(rule) && (stairs->integer || qv_rule_takes_reals(rule));
}

/* Both are monotone, so they are equal if they are at both ends of each of the rule's steps. */
static bool rule_agrees(const struct stairs *stairs, const struct qv_table *table, double shift)
{
    double start = -INFINITY;
    for (size_t k = 0; k < table->pieces; k++) {
        double next = qv_table_start(table, k + 1) - shift;
        double end = stairs->integer ? next - 1 : nextafterf((float)next, -INFINITY);
        struct qv_range piece = qv_range_meet((struct qv_range){start, end}, stairs->domain);
        double level = qv_table_level(table, k);
        if (!qv_range_empty(piece) &&
            (level_at(stairs, piece.lower) != level || level_at(stairs, piece.upper) != level))
            return false;
        start = next;
    }
    return true;
}

static bool spend_on(struct lowering *lowering, const struct stairs *stairs, double probes)
{
    double span =
        fabs(level_at(stairs, stairs->domain.upper) - level_at(stairs, stairs->domain.lower));
    if (stairs->integer)
        span = qv_min(span, stairs->domain.upper - stairs->domain.lower);
    if (!(span < QV_MOST_PIECES))
        return qv_fail(lowering->error,
                       "rounding gives more than the limit of %d levels; clip "
                       "the result, or give --integer-inputs and --range",
                       QV_MOST_PIECES);
    return qv_onnx_spend(lowering, (span + 2) * probes * (double)(stairs->chain.count + 4));
}

/* Evaluators have closed forms for rules, so a rule is taken wherever it is the same function. */
static bool find_table(struct lowering *lowering, const struct stairs *stairs,
                       struct qv_table *table, double *shift)
{
    struct qv_error *error = lowering->error;
    bool may_shift = stairs->sum && !stairs->sum->bits && !in_doubt(stairs);
    *table = (struct qv_table){0};
    if (guess_rule(stairs, &table->rule, shift) && (*shift == 0 || may_shift)) {
        double steps = table->rule.high - table->rule.low + 1;
        if (!qv_onnx_spend(lowering, steps * (double)(stairs->chain.count + 12)) ||
            !qv_table_prepare(table, stairs->integer, lowering->scratch, error))
            return false;
        if (rule_agrees(stairs, table, *shift))
            return true;
    }
    *shift = 0;
    struct qv_arena *arena = &lowering->graph->arena;
    if (!spend_on(lowering, stairs, PROBES_PER_STEP))
        return false;
    if (!stairs->integer && !stairs->chain.single)
        return qv_table_from_monotone_double(table, level_at, stairs, stairs->domain, arena, error);
    return qv_table_from_monotone(table, level_at, stairs, stairs->domain, stairs->integer, arena,
                                  error);
}

static struct qv_range domain_of(const struct lowering *lowering, const struct value *value)
{
    const struct sum *sum = value->sum;
    if (sum)
        return (struct qv_range){-sum->mass, sum->mass};
    const struct qv_node *node = &lowering->graph->nodes[value->node];
    struct qv_range range = qv_range_meet(node->range, (struct qv_range){-FLT_MAX, FLT_MAX});
    if (node->integer || !lowering->single)
        return range;
    return (struct qv_range){qv_max(nextafterf((float)range.lower, -INFINITY), -FLT_MAX),
                             qv_min(nextafterf((float)range.upper, INFINITY), FLT_MAX)};
}

static bool identity(const struct stairs *stairs, const struct qv_table *table)
{
    if (!stairs->integer || stairs->domain.upper - stairs->domain.lower > QV_MOST_PIECES)
        return false;
    for (int64_t x = (int64_t)stairs->domain.lower; x <= (int64_t)stairs->domain.upper; x++)
        if (qv_table_apply(table, (double)x, true) != (double)x)
            return false;
    return true;
}

static bool all_same(const struct qv_table *tables, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (!qv_table_same(tables, tables + i))
            return false;
    return true;
}

bool qv_onnx_staircase(struct lowering *lowering, struct value *value, size_t count, bool *certain)
{
    struct sum *sum = value->sum;
    struct stairs stairs = {.chain = chain_head(value->chain, count),
                            .sum = sum,
                            .integer = sum || lowering->graph->nodes[value->node].integer,
                            .domain = domain_of(lowering, value)};
    struct list unit = sum ? sum->unit : list_of(1);
    size_t period = qv_onnx_chain_period(&stairs.chain, qv_onnx_list_period(&unit, 1));
    struct qv_table *tables = QV_NEW(&lowering->graph->arena, struct qv_table, period);
    double *shift = TAKE(lowering, double, period);
    if (!tables || !shift)
        return qv_fail(lowering->error, "%zu tables need too much memory", period);
    *certain = true;
    for (size_t i = 0; *certain && i < period; i++) {
        if (i && pick(&unit, i) == stairs.unit && qv_onnx_chain_alike(&stairs.chain, i, i - 1)) {
            tables[i] = tables[i - 1];
            shift[i] = shift[i - 1];
            continue;
        }
        stairs.element = i;
        stairs.unit = pick(&unit, i);
        if (!find_table(lowering, &stairs, &tables[i], &shift[i])) {
            qv_onnx_note_inexact(lowering, sum ? sum->terms[0].source : value->node);
            return false;
        }
        *certain = !in_doubt(&stairs) || certain_table(&stairs, &tables[i]);
    }
    if (!*certain)
        return true;
    if (sum) {
        sum->unit = list_of(1);
        if (!qv_onnx_add_bias(lowering, sum, &(struct list){.period = period, .at = shift}) ||
            !qv_onnx_commit(lowering, value))
            return false;
        lowering->graph->nodes[value->node].scale = unit.period ? 0 : unit.all;
    }
    value->chain = chain_tail(value->chain, count);
    period = all_same(tables, period) ? 1 : period;
    if (period == 1 && identity(&stairs, tables))
        return true;
    return qv_onnx_add_node(lowering, value,
                            (struct qv_node){.kind = QV_MAP, .map = {value->node, period, tables}});
}
