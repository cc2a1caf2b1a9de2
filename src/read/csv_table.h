/* A text table of numbers as people and spreadsheets save it: its dialect, its header and its rows.
 *
 * The dialect and the columns are told from the first lines. After that every row must agree, so a
 * damaged row is an error and is never skipped. */
#ifndef QV_READ_CSV_TABLE_H
#define QV_READ_CSV_TABLE_H

#include "base/arena.h"
#include "read/store.h"

/* Without its quotes and outer blanks. */
struct qv_cell {
    const char *text;
    size_t length;
};

struct qv_csv_column {
    struct qv_cell name; /* empty without a header */
    bool numeric;
};

struct qv_csv_cursor {
    const char *at;
    size_t line;
};

struct qv_csv_table {
    struct qv_arena arena;
    const struct qv_store *store; /* of the text, or NULL if that was converted */
    size_t passed;

    char delimiter; /* a space stands for any run of blanks */
    size_t column_count, numeric_count;
    struct qv_csv_column *columns;
    bool header;

    /* The line of a first row that counts 0, 1, 2 and on, as the header that pandas writes for
     * unnamed columns does; else 0. */
    size_t counting_line;

    struct qv_csv_cursor first, cursor; /* assign one to the other to read the rows again */

    /* The row that was read last. Numeric columns have a value, and the others a cell. */
    size_t line;
    size_t marked; /* how many of its numbers have a decimal mark */
    double *values;
    struct qv_cell *cells;

    /* The first numbers seen with a point and with a comma, and whether any such mark cannot be a
     * thousands separator. */
    struct qv_cell point, comma;
    bool decimal_mark;
};

/* The text must outlive the table. Close it even on failure. */
bool qv_csv_open(const struct qv_store *store, struct qv_csv_table *table, struct qv_error *error);
void qv_csv_close(struct qv_csv_table *table);

/* False after the last row, and on failure, which sets the error. */
bool qv_csv_next_row(struct qv_csv_table *table, struct qv_error *error);

/* For printing a cell with "%.*s". */
#define QV_CELL(cell) (int)((cell).length < 40 ? (cell).length : 40), (cell).text

#endif
