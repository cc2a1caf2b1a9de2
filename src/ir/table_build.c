/* Making tables: thresholds come from the scalar function itself, so the two cannot disagree. */
#include "ir/table.h"

#include <assert.h>
#include <string.h>

/* Rules with more steps than this find each threshold when it is asked for. */
enum { MOST_STORED_STEPS = 1 << 12 };

/* Bisection runs over keys: whole numbers are their own, and float32 values count up from 0. */
static int64_t key_of(double x, bool integer)
{
    if (integer)
        return (int64_t)qv_clamp(x, -0x1p53, 0x1p53);
    float magnitude = (float)qv_min(fabs(x), FLT_MAX);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return x < 0 ? -(int64_t)bits : bits;
}

static double value_of(int64_t key, bool integer)
{
    if (integer)
        return (double)key;
    uint32_t bits = (uint32_t)(key < 0 ? -key : key);
    float magnitude;
    memcpy(&magnitude, &bits, sizeof bits);
    return key < 0 ? -magnitude : magnitude;
}

static bool reaches(const struct qv_table *table, int64_t key, int32_t level)
{
    return qv_rule_apply(&table->rule, value_of(key, table->integer_source)) >= level;
}

double qv_table_search_start(const struct qv_table *table, size_t k)
{
    bool integer = table->integer_source;
    int32_t level = table->rule.low + (int32_t)k;
    int64_t most = key_of(INFINITY, integer);
    double guess = (level - table->rule.zero - 0.5) / qv_rule_slope(&table->rule);

    /* Widen around the guess until `below` falls short and `above` reaches the level. */
    int64_t below = key_of(guess, integer);
    int64_t above = below;
    for (int64_t stride = 1; reaches(table, below, level); stride *= 2) {
        if (below == -most)
            return -INFINITY;
        above = below;
        below = below - stride > -most ? below - stride : -most;
    }
    for (int64_t stride = 1; above == below || !reaches(table, above, level); stride *= 2) {
        if (above == most)
            return INFINITY;
        below = above;
        above = above + stride < most ? above + stride : most;
    }
    while (above - below > 1) {
        int64_t middle = below + (above - below) / 2;
        *(reaches(table, middle, level) ? &above : &below) = middle;
    }
    return value_of(above, integer);
}

static bool prepare_rule(struct qv_table *table, struct qv_arena *arena, struct qv_error *error)
{
    if (!qv_rule_valid(&table->rule))
        return qv_fail(error, "a rounding rule has a multiplier, scale or clamp out of range");
    if (!table->integer_source && !qv_rule_takes_reals(&table->rule))
        return qv_fail(error, "an integer rounding rule is applied to real values");
    table->pieces = (size_t)(table->rule.high - table->rule.low) + 1;
    table->threshold = table->level = table->slope = NULL;
    table->integer = true;
    table->rounds = false;
    table->direction = 1;
    if (table->pieces > MOST_STORED_STEPS)
        return true;
    double *threshold = QV_NEW(arena, double, table->pieces - 1);
    if (!threshold)
        return qv_fail(error, "the tables need more memory than a model may use");
    for (size_t k = 1; k < table->pieces; k++)
        threshold[k - 1] = qv_table_search_start(table, k);
    table->threshold = threshold;
    return true;
}

static bool check_pieces(const struct qv_table *table, struct qv_error *error)
{
    if (table->pieces < 1 || table->pieces > QV_MOST_PIECES)
        return qv_fail(error, "a table needs 1 to %d pieces", QV_MOST_PIECES);
    for (size_t k = 0; k < table->pieces; k++) {
        double start = k ? table->threshold[k - 1] : 0;
        if (!(fabs(table->level[k]) <= FLT_MAX && fabs(start) <= FLT_MAX) ||
            (table->slope && !(fabs(table->slope[k]) <= FLT_MAX)))
            return qv_fail(error, "piece %zu of a table is not finite", k);
        if (k > 1 && start <= table->threshold[k - 2])
            return qv_fail(error, "the thresholds of a table must increase, and %g does not",
                           start);
        if (table->integer_source && (start != floor(start) || fabs(start) > 0x1p52))
            return qv_fail(error, "threshold %g on integer values must be a whole number", start);
    }
    return true;
}

static void classify_pieces(struct qv_table *table)
{
    bool rises = false;
    bool falls = false;
    table->integer = true;
    table->rounds = false;
    for (size_t k = 0; k < table->pieces; k++) {
        double level = table->level[k];
        double slope = table->slope ? table->slope[k] : 0;
        double jump = 0;
        if (k > 0)
            jump = qv_table_line(table, k, table->threshold[k - 1]) -
                   qv_table_line(table, k - 1, qv_table_piece(table, k - 1).upper);
        rises |= slope > 0 || jump > 0;
        falls |= slope < 0 || jump < 0;
        table->integer &= level == floor(level) && fabs(level) <= 0x1p50 &&
                          (slope == 0 || (table->integer_source && slope == floor(slope)));
        table->rounds |= slope != 0 && (fabs(slope) != 1 || level != 0);
    }
    table->rounds &= !table->integer;
    table->direction = !falls ? 1 : !rises ? -1 : 0;
}

bool qv_table_prepare(struct qv_table *table, bool integer_source, struct qv_arena *arena,
                      struct qv_error *error)
{
    table->integer_source = integer_source;
    if (table->rule.rounding != QV_ROUND_NONE)
        return prepare_rule(table, arena, error);
    if (!check_pieces(table, error))
        return false;
    classify_pieces(table);
    return true;
}

/* Collects steps from left to right. */
struct steps {
    struct qv_arena scratch;
    double *start, *level;
    size_t count;
};

static bool add_step(struct steps *steps, double start, double level)
{
    if (steps->count == QV_MOST_PIECES || !isfinite(level))
        return false;
    steps->start = qv_arena_grow(&steps->scratch, steps->start, steps->count, sizeof(double));
    steps->level = qv_arena_grow(&steps->scratch, steps->level, steps->count, sizeof(double));
    if (!steps->start || !steps->level)
        return false;
    steps->start[steps->count] = start;
    steps->level[steps->count++] = level;
    return true;
}

static bool finish_steps(struct qv_table *table, struct steps *steps, bool whole, bool integer,
                         struct qv_arena *arena, struct qv_error *error)
{
    *table = (struct qv_table){.pieces = steps->count};
    if (whole) {
        table->threshold = qv_arena_copy(arena, steps->start + 1, steps->count - 1, sizeof(double));
        table->level = qv_arena_copy(arena, steps->level, steps->count, sizeof(double));
    }
    qv_arena_release(&steps->scratch);
    if (!table->threshold || !table->level)
        return qv_fail(error, "a function has too many steps, or a value that is not finite");
    return qv_table_prepare(table, integer, arena, error);
}

/* The points at which a function is called. Keys of doubles lie more than 2^63 apart. */
enum grid { GRID_FLOAT32, GRID_WHOLE, GRID_DOUBLE };
__extension__ typedef __int128 grid_key;

static grid_key grid_key_of(double x, enum grid grid)
{
    if (grid != GRID_DOUBLE)
        return key_of(x, grid == GRID_WHOLE);
    double magnitude = qv_min(fabs(x), FLT_MAX);
    int64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return x < 0 ? -bits : bits;
}

static double grid_value(grid_key key, enum grid grid)
{
    if (grid != GRID_DOUBLE)
        return value_of((int64_t)key, grid == GRID_WHOLE);
    int64_t bits = (int64_t)(key < 0 ? -key : key);
    double magnitude;
    memcpy(&magnitude, &bits, sizeof bits);
    return key < 0 ? -magnitude : magnitude;
}

static bool sweep(struct qv_table *table, qv_scalar_function *function, const void *context,
                  struct qv_range domain, enum grid grid, struct qv_arena *arena,
                  struct qv_error *error)
{
    assert(!qv_range_empty(domain));
    struct steps steps = {0};
    grid_key key = grid_key_of(domain.lower, grid);
    grid_key last = grid_key_of(domain.upper, grid);
    double final = function(context, grid_value(last, grid));
    grid_key stride = 1;
    bool whole = true;
    for (;;) {
        double level = function(context, grid_value(key, grid));
        whole = add_step(&steps, grid_value(key, grid), level);
        if (!whole || level == final)
            break;
        /* Neighbouring steps have much the same width, so look twice that far first. */
        grid_key same = key;
        grid_key other = last;
        for (grid_key probe = key + 2 * stride; other - same > 1; probe = same + (other - same) / 2)
            if (probe < other)
                *(function(context, grid_value(probe, grid)) == level ? &same : &other) = probe;
        stride = other - key;
        key = other;
    }
    return finish_steps(table, &steps, whole, grid == GRID_WHOLE, arena, error);
}

bool qv_table_from_monotone(struct qv_table *table, qv_scalar_function *function,
                            const void *context, struct qv_range domain, bool integer_source,
                            struct qv_arena *arena, struct qv_error *error)
{
    return sweep(table, function, context, domain, integer_source ? GRID_WHOLE : GRID_FLOAT32,
                 arena, error);
}

bool qv_table_from_monotone_double(struct qv_table *table, qv_scalar_function *function,
                                   const void *context, struct qv_range domain,
                                   struct qv_arena *arena, struct qv_error *error)
{
    return sweep(table, function, context, domain, GRID_DOUBLE, arena, error);
}

bool qv_table_from_values(struct qv_table *table, qv_scalar_function *function, const void *context,
                          struct qv_range domain, struct qv_arena *arena, struct qv_error *error)
{
    assert(!qv_range_empty(domain));
    struct steps steps = {0};
    bool whole = domain.upper - domain.lower < QV_MOST_PIECES;
    for (int64_t x = key_of(domain.lower, true); whole && x <= key_of(domain.upper, true); x++) {
        double level = function(context, (double)x);
        if (!steps.count || level != steps.level[steps.count - 1])
            whole = add_step(&steps, (double)x, level);
    }
    return finish_steps(table, &steps, whole, true, arena, error);
}

bool qv_table_from_clip(struct qv_table *table, struct qv_range range, struct qv_arena *arena,
                        struct qv_error *error)
{
    if (!(range.lower <= range.upper))
        return qv_fail(error, "a clip from %g to %g is empty", range.lower, range.upper);
    double *threshold = QV_NEW(arena, double, 2);
    double *level = QV_NEW(arena, double, 3);
    double *slope = QV_NEW(arena, double, 3);
    if (!threshold || !level || !slope)
        return qv_fail_memory(error);
    size_t k = 0;
    if (range.lower > -FLT_MAX && range.lower < range.upper) {
        level[k] = threshold[k] = range.lower;
        k++;
    }
    if (range.lower == range.upper) {
        level[k] = range.lower;
    } else {
        slope[k] = 1;
        if (range.upper < FLT_MAX) {
            threshold[k] = level[k + 1] = range.upper;
            k++;
        }
    }
    *table =
        (struct qv_table){.pieces = k + 1, .threshold = threshold, .level = level, .slope = slope};
    return true;
}
