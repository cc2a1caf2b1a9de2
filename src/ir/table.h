/* A piecewise function of one value: a staircase, or lines such as ReLU.
 *
 * Piece k starts at start(k) and ends just before start(k + 1). On it the function is
 * level(k) + slope(k) * x. A table made from a rule has one piece per level from low to high;
 * those that the rule skips or never reaches are empty. */
#ifndef QV_IR_TABLE_H
#define QV_IR_TABLE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/range.h"
#include "ir/rule.h"

enum { QV_MOST_PIECES = 1 << 21 };

struct qv_table {
    /* Give either a rule, or pieces with thresholds and levels. */
    struct qv_rule rule;
    size_t pieces;
    const double *threshold; /* pieces - 1 starts, increasing; NULL for a rule with very many */
    const double *level;     /* NULL for a rule */
    const double *slope;     /* NULL for a staircase */

    /* Set by qv_table_prepare. */
    bool integer_source; /* x is whole, so a piece ends 1 before the next starts */
    bool integer;        /* the result is whole */
    bool rounds;         /* float32 arithmetic on some line is inexact */
    int direction;       /* 1: a staircase or lines that never fall; -1: never rise; 0: other */
};

/* Checks a table and derives the rest of it. qv_graph_add does this for a node's tables. */
bool qv_table_prepare(struct qv_table *table, bool integer_source, struct qv_arena *arena,
                      struct qv_error *error);

/* The staircase of a function on `domain`, found by bisection, so the function must be monotone
 * there. It is called with whole numbers, or else with float32 values. */
typedef double qv_scalar_function(const void *context, double x);
bool qv_table_from_monotone(struct qv_table *table, qv_scalar_function *function,
                            const void *context, struct qv_range domain, bool integer_source,
                            struct qv_arena *arena, struct qv_error *error);

/* The same for a function that is called with doubles. */
bool qv_table_from_monotone_double(struct qv_table *table, qv_scalar_function *function,
                                   const void *context, struct qv_range domain,
                                   struct qv_arena *arena, struct qv_error *error);

/* The staircase of any function on the whole numbers of `domain`. */
bool qv_table_from_values(struct qv_table *table, qv_scalar_function *function, const void *context,
                          struct qv_range domain, struct qv_arena *arena, struct qv_error *error);

/* clamp(x, range) as lines. An infinite end does not clamp: ReLU is {0, INFINITY}. */
bool qv_table_from_clip(struct qv_table *table, struct qv_range range, struct qv_arena *arena,
                        struct qv_error *error);

/* The piece that holds x. */
size_t qv_table_find(const struct qv_table *table, double x);

/* The least x at which a table made from a rule reaches piece k; infinite if always or never. */
double qv_table_search_start(const struct qv_table *table, size_t k);

/* For 0 <= k <= pieces; infinite at both ends. */
static inline double qv_table_start(const struct qv_table *table, size_t k)
{
    if (k == 0 || k >= table->pieces)
        return k ? INFINITY : -INFINITY;
    return table->threshold ? table->threshold[k - 1] : qv_table_search_start(table, k);
}

/* Piece k as a closed range. Over a real source its upper end belongs to the next piece. */
static inline struct qv_range qv_table_piece(const struct qv_table *table, size_t k)
{
    return (struct qv_range){qv_table_start(table, k),
                             qv_table_start(table, k + 1) - (table->integer_source ? 1 : 0)};
}

static inline double qv_table_level(const struct qv_table *table, size_t k)
{
    return table->level ? table->level[k] : (double)table->rule.low + (double)k;
}

/* The line of piece k at x, in double arithmetic. */
static inline double qv_table_line(const struct qv_table *table, size_t k, double x)
{
    double level = qv_table_level(table, k);
    return table->slope && table->slope[k] != 0 ? level + table->slope[k] * x : level;
}

/* The value at x. With `float32`, a line's product and sum are each rounded to that. */
double qv_table_apply(const struct qv_table *table, double x, bool float32);

/* Covers the values over a range, apart from the error that qv_table_error bounds. */
struct qv_range qv_table_image(const struct qv_table *table, struct qv_range range);

/* How far a computed value over a range may lie from its line. */
double qv_table_error(const struct qv_table *table, struct qv_range range, bool float32);

/* Covers every x in `range` whose value lies in `image`. May be empty. */
struct qv_range qv_table_preimage(const struct qv_table *table, struct qv_range range,
                                  struct qv_range image);

bool qv_table_same(const struct qv_table *a, const struct qv_table *b);

#endif
