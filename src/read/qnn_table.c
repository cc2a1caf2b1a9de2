/* Reading a table: a rounding rule, a named function, or pieces. */
#include "read/qnn_parts.h"

static int32_t read_int32(struct qv_scanner *scanner)
{
    return (int32_t)qv_scan_whole(scanner, INT32_MIN, INT32_MAX);
}

static struct qv_rule read_rule(struct qv_scanner *scanner, enum qv_rounding rounding)
{
    struct qv_rule rule = {.rounding = rounding};
    if (rounding >= QV_ROUND_FLOAT) {
        rule.scale = (float)qv_scan_number(scanner);
    } else if (rounding == QV_ROUND_DIVIDE) {
        rule.multiplier = read_int32(scanner);
    } else if (qv_scan_accept(scanner, "factor")) {
        if (!qv_rule_set_factor(&rule, qv_scan_number(scanner)))
            qv_scan_fail(scanner, "a factor lies between 0 and 2^30");
    } else {
        rule.multiplier = read_int32(scanner);
        rule.exponent = read_int32(scanner);
    }
    enum { ZERO = 1, CLAMP = 2 };
    unsigned given = 0;
    for (;;) {
        if (qv_scan_once(scanner, "zero", &given, ZERO)) {
            rule.zero = read_int32(scanner);
        } else if (qv_scan_once(scanner, "clamp", &given, CLAMP)) {
            rule.low = read_int32(scanner);
            rule.high = read_int32(scanner);
        } else {
            break;
        }
    }
    if (!(given & CLAMP))
        qv_scan_expected(scanner, "'clamp LOW HIGH'");
    if (!qv_rule_valid(&rule))
        qv_scan_fail(scanner,
                     "the rule's multiplier, exponent, scale, zero or clamp is out of range");
    return rule;
}

static double read_limit(struct qv_scanner *scanner)
{
    if (qv_scan_accept(scanner, "inf"))
        return INFINITY;
    return qv_scan_accept(scanner, "-inf") ? -INFINITY : qv_scan_number(scanner);
}

static double *read_per_piece(struct qv_scanner *scanner, size_t pieces, const char *what)
{
    size_t count = qv_scan_list(scanner);
    if (count != pieces)
        qv_scan_fail(scanner, "%zu thresholds need %zu %s, not %zu", pieces - 1, pieces, what,
                     count);
    return qv_scan_keep(scanner);
}

static struct qv_table read_pieces(struct qv_scanner *scanner)
{
    struct qv_table table = {.pieces = qv_scan_list(scanner) + 1};
    for (size_t k = 1; k < scanner->count; k++)
        if (scanner->numbers[k] <= scanner->numbers[k - 1])
            qv_scan_fail(scanner, "thresholds must increase, and %g does not", scanner->numbers[k]);
    table.threshold = qv_scan_keep(scanner);
    if (qv_scan_accept(scanner, "levels")) {
        table.level = read_per_piece(scanner, table.pieces, "levels");
        if (qv_scan_accept(scanner, "slopes"))
            table.slope = read_per_piece(scanner, table.pieces, "slopes");
        return table;
    }
    if (table.pieces == 1)
        qv_scan_expected(scanner, "a threshold");
    double *level = qv_scan_allocated(scanner, QV_NEW(scanner->arena, double, table.pieces));
    for (size_t k = 0; level && k < table.pieces; k++)
        level[k] = (double)k;
    table.level = level;
    return table;
}

/* Whole values reach a threshold when they reach its ceiling, which can leave a piece empty. The
 * arrays are the reader's own. */
static void round_thresholds(struct qv_table *table)
{
    double *threshold = (double *)table->threshold;
    double *level = (double *)table->level;
    double *slope = (double *)table->slope;
    size_t last = 0;
    for (size_t k = 1; k < table->pieces; k++) {
        double start = ceil(threshold[k - 1]);
        if (last == 0 || start > threshold[last - 1])
            threshold[last++] = start;
        level[last] = level[k];
        if (slope)
            slope[last] = slope[k];
    }
    table->pieces = last + 1;
}

static struct qv_table clip(struct qv_scanner *scanner, struct qv_range range)
{
    struct qv_table table = {0};
    if (qv_scan_ok(scanner) && !qv_table_from_clip(&table, range, scanner->arena, scanner->error))
        qv_scan_stop(scanner, scanner->taken_line);
    return table;
}

static struct qv_table sign(struct qv_scanner *scanner)
{
    static const double values[] = {0, -1, 1};
    double *kept = qv_scan_allocated(
        scanner, qv_arena_copy(scanner->arena, values, QV_COUNT(values), sizeof *values));
    return (struct qv_table){.pieces = 2, .threshold = kept, .level = kept ? kept + 1 : NULL};
}

bool qv_qnn_table(struct qv_scanner *scanner, bool integer_source, struct qv_table *table)
{
    for (size_t k = 0; k < QV_COUNT(qv_qnn_roundings); k++)
        if (qv_qnn_roundings[k] && qv_scan_accept(scanner, qv_qnn_roundings[k])) {
            *table = (struct qv_table){.rule = read_rule(scanner, (enum qv_rounding)k)};
            return true;
        }
    if (qv_scan_accept(scanner, "thresholds")) {
        *table = read_pieces(scanner);
    } else if (qv_scan_accept(scanner, "sign")) {
        *table = sign(scanner);
    } else if (qv_scan_accept(scanner, "relu")) {
        *table = clip(scanner, (struct qv_range){0, INFINITY});
    } else if (qv_scan_accept(scanner, "clip")) {
        double lower = read_limit(scanner);
        *table = clip(scanner, (struct qv_range){lower, read_limit(scanner)});
    } else {
        return false;
    }
    if (integer_source && qv_scan_ok(scanner))
        round_thresholds(table);
    return true;
}
