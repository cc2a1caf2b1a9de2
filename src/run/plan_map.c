/* A map is a list of 256 results, a rounding rule in vector arithmetic, or a choice among pieces.
 */
#include "run/plan.h"

enum { MOST_COMPARED = 48, MOST_LISTED = 1 << 24 };

struct mapping {
    struct qv_run_plan *plan;
    const struct qv_map *map;
    size_t period;
    struct qv_range domain;
    enum qv_type from; /* int32 or float */
    struct qv_tensor *result;
};

static bool is_real(const struct mapping *mapping)
{
    return mapping->result->type == QV_FLOAT32;
}

static bool is_float(double value)
{
    return value == (float)value;
}

static struct qv_tensor *add_step(const struct mapping *mapping, qv_kernel *kernel,
                                  const void *constants, size_t bytes, size_t grain)
{
    struct qv_tensor *source = qv_plan_as(mapping->plan, mapping->map->source, mapping->from);
    return qv_plan_step(mapping->plan,
                        (struct qv_step){kernel, constants, source, mapping->result, true, grain},
                        bytes);
}

static bool split_list(const uint32_t *list, struct qv_split_list *split)
{
    for (size_t h = 0; h < 16; h++) {
        const uint32_t *line = list + 16 * h;
        split->low[h] = list[h];
        split->high[h] = line[0] - list[0];
        for (size_t l = 1; l < 16; l++)
            if ((int32_t)(line[l] - list[l] - split->high[h]) < 0)
                split->high[h] = line[l] - list[l];
        split->rest[h] = 0;
        for (size_t l = 0; l < 16; l++) {
            uint32_t rest = line[l] - list[l] - split->high[h];
            if (rest > 3)
                return false;
            split->rest[h] |= rest << 2 * l;
        }
    }
    return true;
}

static struct qv_tensor *plan_list(const struct mapping *mapping)
{
    struct qv_run_plan *plan = mapping->plan;
    uint32_t list[256] = {0};
    struct qv_tensor *source = qv_plan_as(plan, mapping->map->source, QV_UINT8);
    for (size_t byte = 0; source && byte < QV_COUNT(list); byte++) {
        double x =
            qv_clamp((double)byte + source->offset, mapping->domain.lower, mapping->domain.upper);
        double y = qv_table_apply(mapping->map->tables, x, is_real(mapping));
        if (is_real(mapping) && !is_float(y))
            return NULL;
        list[byte] = qv_plan_word(y - mapping->result->offset, is_real(mapping));
    }
    struct qv_step step = {plan->kernels->look_up, list, source,
                           mapping->result,        true, plan->kernels->lanes};
    struct qv_split_list split;
    if (!split_list(list, &split))
        return qv_plan_step(plan, step, sizeof list);
    step.kernel = plan->kernels->look_up_split;
    step.constants = &split;
    return qv_plan_step(plan, step, sizeof split);
}

/* R(x) = (x * factor + addend - (x < 0 ? tilt : 0)) >> shift, for |x| up to `most`. */
struct fixed {
    uint32_t factor, tilt, most;
    uint64_t addend;
    int shift;
};

/* Two roundings are one floor whose offset depends on the sign; see docs/arithmetic.md. A factor
 * just above 2^shift / n moves ties away from zero, and nothing else as far as 1 / 2n. */
static struct fixed as_fixed(const struct qv_rule *rule)
{
    struct fixed fixed = {(uint32_t)rule->multiplier, 0, INT32_MAX, 0, 31 - rule->exponent};
    if (rule->rounding == QV_ROUND_DIVIDE) {
        uint64_t divisor = (uint64_t)rule->multiplier;
        fixed.shift = 29;
        while (1ULL << (fixed.shift - 29) < divisor)
            fixed.shift++;
        fixed.factor = (uint32_t)((1ULL << fixed.shift) / divisor + 1);
        fixed.most = (1U << 28) - 1;
    }
    fixed.addend = 1ULL << (fixed.shift - 1);
    if (rule->rounding == QV_ROUND_DOUBLE && rule->exponent < 0) {
        fixed.addend += 1U << 30;
        /* Under a ReLU, negative sums end at the clamp however they round. */
        fixed.tilt = rule->low >= rule->zero ? 0 : 1U << 31;
    }
    return fixed;
}

/* Gives the least form that is exact on the domain, or QV_RULE_FORM_COUNT. */
static enum qv_rule_form describe_fixed(const struct qv_rule *rule, struct qv_range domain,
                                        uint32_t *fields)
{
    struct fixed fixed = as_fixed(rule);
    int left = fixed.shift < 32 ? 32 - fixed.shift : 0;
    uint32_t most = (uint32_t)INT32_MAX >> left;
    most = most < fixed.most ? most : fixed.most;
    fields[QV_RULE_FACTOR] = fixed.factor;
    fields[QV_RULE_ADDEND_LOW] = (uint32_t)(fixed.addend << left);
    fields[QV_RULE_ADDEND_HIGH] = (uint32_t)(fixed.addend << left >> 32);
    fields[QV_RULE_RIGHT] = (uint32_t)(fixed.shift + left - 32);
    fields[QV_RULE_TILT] = fixed.tilt;
    fields[QV_RULE_MOST] = most;
    fields[QV_RULE_LEFT] = (uint32_t)left;
    if (!left && qv_range_magnitude(domain) <= most)
        return fixed.tilt ? QV_FIXED_TILTED : QV_FIXED_PLAIN;
    const double ends[] = {domain.lower, domain.upper};
    for (size_t k = 0; k < QV_COUNT(ends); k++)
        if (qv_rule_apply(rule, ends[k]) !=
            qv_rule_apply(rule, qv_clamp(ends[k], -(double)most, most)))
            return QV_RULE_FORM_COUNT;
    return QV_FIXED_ANY;
}

static enum qv_rule_form describe_rule(const struct mapping *mapping, const struct qv_rule *rule,
                                       uint32_t *fields)
{
    fields[QV_RULE_LOW] = (uint32_t)rule->low - (uint32_t)mapping->result->offset;
    fields[QV_RULE_HIGH] = (uint32_t)rule->high - (uint32_t)mapping->result->offset;
    fields[QV_RULE_ZERO] = (uint32_t)rule->zero - (uint32_t)mapping->result->offset;
    fields[QV_RULE_FACTOR] = qv_plan_word(rule->scale, true);
    switch (rule->rounding) {
    case QV_ROUND_NONE:
        return QV_RULE_FORM_COUNT;
    case QV_ROUND_FLOAT:
        return QV_FLOAT_TIMES;
    case QV_ROUND_QUANT_EVEN:
        return QV_FLOAT_OVER_EVEN;
    case QV_ROUND_QUANT_AWAY:
        return QV_FLOAT_OVER_AWAY;
    default:
        return describe_fixed(rule, mapping->domain, fields);
    }
}

static struct qv_tensor *plan_rules(const struct mapping *mapping)
{
    struct qv_run_plan *plan = mapping->plan;
    struct qv_lanes lanes;
    /* Loading the constants of a long period costs more than a few idle lanes. */
    size_t group = QV_RULE_VECTORS * plan->kernels->lanes;
    size_t room = qv_common_multiple(mapping->period, group);
    room = room > 4 * group ? (mapping->period + group - 1) / group * group : room;
    if (mapping->map->tables->rule.rounding == QV_ROUND_NONE ||
        !qv_plan_lanes(plan, &lanes, room, QV_RULE_FIELDS))
        return NULL;
    enum qv_rule_form shared = QV_FIXED_PLAIN;
    for (size_t t = 0; t < mapping->period; t++) {
        uint32_t fields[QV_RULE_FIELDS] = {0};
        enum qv_rule_form form = describe_rule(mapping, &mapping->map->tables[t].rule, fields);
        bool agree = t == 0 || form == shared || (form <= QV_FIXED_ANY && shared <= QV_FIXED_ANY);
        if (form == QV_RULE_FORM_COUNT || !agree)
            return NULL;
        shared = form > shared ? form : shared;
        for (size_t k = 0; k < QV_RULE_FIELDS; k++)
            qv_plan_set(plan, &lanes, mapping->period, t, k, fields[k]);
    }
    lanes.period -= room % mapping->period;
    return add_step(mapping, plan->kernels->rule[shared], &lanes, sizeof lanes, lanes.period);
}

/* The key of the greatest value before a start. */
static uint32_t edge_before(double start, enum qv_type type)
{
    if (type != QV_FLOAT32)
        return qv_plan_word(qv_clamp(start - 1, INT32_MIN, INT32_MAX), false);
    float first = qv_float32_ceiling(start);
    int32_t bits = (int32_t)qv_plan_word(first + 0.0F, true);
    return (uint32_t)QV_FLOAT_KEY(bits) - 1;
}

/* A table with fewer pieces than the others repeats its last. False if floats are not exact. */
static bool describe_piece(const struct mapping *mapping, const struct qv_table *table, size_t k,
                           uint32_t *fields)
{
    k = k < table->pieces ? k : table->pieces - 1;
    double level = qv_table_level(table, k);
    double slope = table->slope ? table->slope[k] : 0;
    fields[QV_PIECE_EDGE] = edge_before(qv_table_start(table, k), mapping->from);
    fields[QV_PIECE_LEVEL] =
        qv_plan_word(level, is_real(mapping)) - (uint32_t)mapping->result->offset;
    fields[QV_PIECE_SLOPE] = qv_plan_word(slope, is_real(mapping));
    if (!is_real(mapping) || (slope != 0 && table->rounds))
        return true;
    return slope == 0 ? is_float(level)
                      : fabs(slope) == 1 && level == 0 &&
                            qv_plan_fits(mapping->plan, mapping->map->source, QV_FLOAT32);
}

static bool measure_pieces(const struct mapping *mapping, struct qv_pieces *pieces)
{
    for (size_t t = 0; t < mapping->period; t++) {
        const struct qv_table *table = &mapping->map->tables[t];
        if (table->pieces > 1 && !table->threshold)
            return false;
        pieces->count = table->pieces > pieces->count ? table->pieces : pieces->count;
        pieces->sloped |= table->slope != NULL;
    }
    return pieces->count * mapping->period <= MOST_LISTED;
}

static struct qv_tensor *plan_pieces(const struct mapping *mapping)
{
    struct qv_run_plan *plan = mapping->plan;
    size_t period = mapping->period;
    struct qv_pieces pieces = {0};
    if (!measure_pieces(mapping, &pieces))
        return NULL;
    bool compares = pieces.count <= MOST_COMPARED;
    size_t words = pieces.count * QV_PIECE_FIELDS;
    uint32_t *list = QV_NEW(&plan->arena, uint32_t, compares ? 0 : period * words);
    if (!list || !qv_plan_lanes(plan, &pieces.lanes, period, compares ? words : 1))
        return NULL;
    for (size_t t = 0; t < period; t++) {
        if (!compares)
            qv_plan_set(plan, &pieces.lanes, period, t, 0, (uint32_t)(t * words));
        for (size_t k = 0; k < pieces.count; k++) {
            uint32_t fields[QV_PIECE_FIELDS];
            if (!describe_piece(mapping, &mapping->map->tables[t], k, fields))
                return NULL;
            for (size_t f = 0; f < QV_PIECE_FIELDS; f++)
                if (compares)
                    qv_plan_set(plan, &pieces.lanes, period, t, k * QV_PIECE_FIELDS + f, fields[f]);
                else
                    list[t * words + f * pieces.count + k] = fields[f];
        }
    }
    pieces.list = list;
    return add_step(mapping, compares ? plan->kernels->compare : plan->kernels->search, &pieces,
                    sizeof pieces, pieces.lanes.period);
}

static bool all_alike(const struct qv_map *map)
{
    for (size_t t = 1; t < map->period; t++)
        if (!qv_table_same(&map->tables[t], map->tables))
            return false;
    return true;
}

struct qv_tensor *qv_plan_map(struct qv_run_plan *plan, qv_id id)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    qv_id source = node->map.source;
    bool from_integer = plan->graph->nodes[source].integer;
    enum qv_type to = !node->integer                     ? QV_FLOAT32
                      : qv_plan_fits(plan, id, QV_UINT8) ? QV_UINT8
                                                         : QV_INT32;
    struct mapping mapping = {plan,
                              &node->map,
                              all_alike(&node->map) ? 1 : node->map.period,
                              qv_plan_range(plan, source),
                              from_integer ? QV_INT32 : QV_FLOAT32,
                              qv_plan_tensor(plan, id, to)};
    if (!mapping.result || !qv_plan_fits(plan, source, mapping.from))
        return NULL;
    if (mapping.period == 1 && from_integer && qv_plan_fits(plan, source, QV_UINT8))
        return plan_list(&mapping);
    struct qv_tensor *result = plan_rules(&mapping);
    return result ? result : plan_pieces(&mapping);
}
