/* A mixed-integer program, free of any solver. Zeroed structs are empty.
 *
 * Running out of memory, or past QV_MOST_ENTRIES, sets `failed` and makes later calls do nothing,
 * so a caller may build everything and ask once. */
#ifndef QV_MIP_PROGRAM_H
#define QV_MIP_PROGRAM_H

#include "base/range.h"

#include <stddef.h>

/* CBC holds several copies of the matrix; this many entries keep it under 1 GiB. */
enum { QV_MOST_ENTRIES = 4000000, QV_NONE = -1 };

/* scale * column + offset; or the offset alone, with the column QV_NONE. */
struct qv_value {
    int column;
    double scale, offset;
};

struct qv_constraint {
    int first, count; /* of its entries */
    struct qv_range range;
};

struct qv_rows {
    int count;
    struct qv_constraint *rows;
    int entries;
    int *column;
    double *weight;
    bool failed;

    /* The row being built. */
    int open; /* its first entry */
    double constant;
    int *position; /* per column: where it was last written */
    size_t row_room, column_room, weight_room, position_room;
};

enum qv_domain {
    QV_CONTINUOUS,
    QV_WHOLE, /* whole once the integer columns are; never branched on */
    QV_INTEGER,
    QV_INTEGER_INPUT, /* these alone determine the rest of an INTEGER graph */
};

struct qv_column {
    struct qv_range range;
    enum qv_domain domain;
    double cost;
    int definition; /* the row that sets it to a sum, with itself as last entry; or QV_NONE */
    int neuron;     /* whose output it is, or QV_NONE */
};

struct qv_program {
    int count;
    struct qv_column *columns;
    size_t room;
    struct qv_rows rows;
    double offset;   /* of the cost */
    bool infeasible; /* seen while building */
};

/* Adds to the row being built. A column may come more than once. */
void qv_rows_add(struct qv_rows *rows, int column, double weight);
void qv_rows_add_value(struct qv_rows *rows, struct qv_value value, double weight);

/* Ends that row, whose sum must lie in `range`, and returns its index. */
int qv_rows_end(struct qv_rows *rows, struct qv_range range);

/* Keeps the first `count` rows, and drops the one being built. */
void qv_rows_keep(struct qv_rows *rows, int count);
void qv_rows_release(struct qv_rows *rows);

double qv_rows_activity(const struct qv_rows *rows, int row, const double *values);

int qv_program_column(struct qv_program *program, struct qv_range range, enum qv_domain domain);

/* Ends a row, and drops it if the columns' own ranges imply it. Negligible entries move into its
 * range. */
void qv_program_require(struct qv_program *program, struct qv_range range);

struct qv_range qv_program_range(const struct qv_program *program, struct qv_value value);
void qv_program_release(struct qv_program *program);

/* One of `count` pieces, chosen by count - 1 binaries: number k is 1 from piece k + 1 on. Branching
 * on one of them splits the pieces in two runs. */
struct qv_piece_choice {
    size_t count;
    int first;
};

struct qv_piece_choice qv_choice_new(struct qv_program *program, size_t count);

/* Adds `weight` to the row being built if the piece is the chosen one. */
void qv_choice_add(struct qv_rows *rows, struct qv_piece_choice choice, size_t piece,
                   double weight);

/* The share of each piece at a point of the relaxation. */
void qv_choice_shares(struct qv_piece_choice choice, const double *values, double *shares);

static inline double qv_value_at(struct qv_value value, const double *values)
{
    return value.offset + (value.column == QV_NONE ? 0 : value.scale * values[value.column]);
}

static inline struct qv_range qv_at_most(double upper)
{
    return (struct qv_range){-INFINITY, upper};
}

static inline struct qv_range qv_at_least(double lower)
{
    return (struct qv_range){lower, INFINITY};
}

static inline struct qv_range qv_exactly(double value)
{
    return (struct qv_range){value, value};
}

static inline struct qv_range qv_range_move(struct qv_range range, double scale, double offset)
{
    double a = scale * range.lower + offset;
    double b = scale * range.upper + offset;
    return scale < 0 ? (struct qv_range){b, a} : (struct qv_range){a, b};
}

static inline struct qv_range qv_range_add(struct qv_range a, struct qv_range b)
{
    return (struct qv_range){a.lower + b.lower, a.upper + b.upper};
}

#endif
