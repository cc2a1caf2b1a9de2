/* Which columns of a table are a sample's values, its label, or neither. */
#include "read/csv_table.h"
#include "read/pile.h"
#include "read/samples_forms.h"

#include <stdlib.h>
#include <string.h>

#define NO_COLUMN SIZE_MAX

/* No sample of this many values is likely to be 0, 1, 2 and on. */
enum { LONG_COUNT = 32 };

struct columns {
    size_t label; /* or NO_COLUMN */
    size_t count;
    size_t *values;
    double *row; /* room for `count` */
};

static bool is_named(const struct qv_csv_table *table, size_t column, const char *words)
{
    struct qv_cell name = table->columns[column].name;
    return qv_word_among(name.text, name.length, words);
}

static size_t find_named(const struct qv_csv_table *table, const char *words, bool numeric)
{
    for (size_t k = 0; table->header && k < table->column_count; k++)
        if (table->columns[k].numeric == numeric && is_named(table, k, words))
            return k;
    return NO_COLUMN;
}

/* pandas writes its index first, under no name. */
static bool is_index(const struct qv_csv_table *table, size_t column)
{
    return table->header && ((column == 0 && !table->columns[0].name.length) ||
                             is_named(table, column, "index|id|idx|row|timestamp|unnamed: 0"));
}

static void take_label(struct columns *columns, size_t label)
{
    size_t kept = 0;
    for (size_t k = 0; k < columns->count; k++)
        if (columns->values[k] != label)
            columns->values[kept++] = columns->values[k];
    columns->count = kept;
    columns->label = label;
}

static bool take_chosen_label(const struct qv_csv_table *table, const char *choice,
                              struct columns *columns, struct qv_error *error)
{
    size_t label = find_named(table, choice, true);
    if (label == NO_COLUMN && columns->count && strcmp(choice, "first") == 0)
        label = columns->values[0];
    if (label == NO_COLUMN && columns->count && strcmp(choice, "last") == 0)
        label = columns->values[columns->count - 1];
    take_label(columns, label);
    return label != NO_COLUMN ||
           qv_fail(error,
                   "has no column of numbers named %s; give a name from its header, or "
                   "first or last",
                   choice);
}

/* `size` is the number of values in a sample. A column named y is a label only if it is one too
 * many and is not a coordinate. */
static bool find_columns(struct qv_csv_table *table, const char *choice, size_t size,
                         struct columns *columns, struct qv_error *error)
{
    *columns = (struct columns){NO_COLUMN, 0, QV_NEW(&table->arena, size_t, table->column_count),
                                QV_NEW(&table->arena, double, table->column_count)};
    if (!columns->values || !columns->row)
        return qv_fail_memory(error);
    for (size_t k = 0; k < table->column_count; k++)
        if (table->columns[k].numeric && !is_index(table, k))
            columns->values[columns->count++] = k;
    if (choice)
        return take_chosen_label(table, choice, columns, error);
    size_t label = find_named(table, QV_LABEL_WORDS, true);
    bool coordinates = size > 1 && find_named(table, "x|z", true) != NO_COLUMN;
    if (label == NO_COLUMN && columns->count > size && !coordinates)
        label = find_named(table, "y", true);
    take_label(columns, label);
    return true;
}

static bool could_be_label(double value)
{
    return value >= -1 && value == floor(value);
}

/* With one column too many and no header, the label is first or last. That is settled only if the
 * other end cannot be one. A lone value beside a label may as well be one with a decimal comma. */
static bool find_unnamed_label(struct qv_csv_table *table, struct columns *columns,
                               struct qv_samples *samples, struct qv_error *error)
{
    size_t first = columns->values[0];
    size_t last = columns->values[columns->count - 1];
    bool first_fits = true;
    bool last_fits = true;
    while (!table->header && qv_csv_next_row(table, error)) {
        first_fits &= could_be_label(table->values[first]);
        last_fits &= could_be_label(table->values[last]);
    }
    table->cursor = table->first;
    if (error->fault)
        return false;
    if (first_fits == last_fits || (columns->count == 2 && !table->point.length))
        return qv_fail(error,
                       "has %zu numbers in a row but the model takes %zu, and it is ambiguous "
                       "which column is the label; add :first, :last or :NAME to the path, or "
                       "name the column \"label\" in a header",
                       columns->count, columns->count - 1);
    take_label(columns, first_fits ? first : last);
    qv_samples_note(samples, "The %s column is taken as the label.", first_fits ? "first" : "last");
    return true;
}

/* A first row of 0, 1, 2 and on is a header if it is long, or if the next row is written as pandas
 * writes floats. */
static void settle_counting_row(struct qv_csv_table *table, struct qv_samples *samples,
                                struct qv_error *error)
{
    if (table->counting_line && qv_csv_next_row(table, error)) {
        struct qv_csv_cursor second = table->cursor;
        bool more = qv_csv_next_row(table, error);
        bool header = table->numeric_count >= LONG_COUNT ||
                      (table->numeric_count > 1 && table->marked == table->numeric_count);
        if (more && header)
            table->first = second;
        if (more && table->numeric_count > 1)
            qv_samples_note(samples,
                            "Line %zu counts up from 0, so it is ambiguous: it is taken as %s.",
                            table->counting_line,
                            header ? "a header" : "a sample. If it is a header, remove it");
    }
    table->cursor = table->first;
}

static bool refuse_width(const struct qv_csv_table *table, const struct columns *columns,
                         size_t size, struct qv_error *error)
{
    size_t count = columns->count;
    bool split =
        table->delimiter == ',' && !table->point.length && count > size && count <= 2 * size;
    return qv_fail(error, "has %zu values in a row%s, but the model takes %zu%s", count,
                   count < table->numeric_count ? " besides its label or index" : "", size,
                   split ? "; if some commas are decimal marks, use points or semicolons" : "");
}

/* A row is a sample, or else the whole table is one, as the rows of an image are. */
static bool check_width(struct qv_csv_table *table, const struct columns *columns, size_t size,
                        struct qv_error *error)
{
    size_t total = 0;
    bool grid = columns->label == NO_COLUMN && columns->count && columns->count < size;
    while (grid && total <= size && qv_csv_next_row(table, error))
        total += columns->count;
    table->cursor = table->first;
    return !error->fault &&
           (columns->count == size || total == size || refuse_width(table, columns, size, error));
}

static bool read_rows(struct qv_csv_table *table, const struct columns *columns,
                      struct qv_pile *values, struct qv_pile *labels, struct qv_error *error)
{
    size_t rows = 0;
    for (; qv_csv_next_row(table, error); rows++) {
        for (size_t k = 0; k < columns->count; k++)
            columns->row[k] = table->values[columns->values[k]];
        if ((columns->count && !qv_pile_add_numbers(values, columns->row, columns->count, error)) ||
            (columns->label != NO_COLUMN &&
             !qv_pile_add_numbers(labels, &table->values[columns->label], 1, error)))
            return false;
    }
    if (error->fault || !qv_pile_finish(values, error))
        return false;
    values->array.shape = (struct qv_shape){2, {rows, columns->count}};
    return true;
}

static bool read_samples(struct qv_csv_table *table, const char *choice, size_t size,
                         struct qv_samples *samples, struct qv_error *error)
{
    struct columns columns;
    settle_counting_row(table, samples, error);
    if (error->fault || !find_columns(table, choice, size, &columns, error))
        return false;
    if (columns.label == NO_COLUMN && columns.count == size + 1 &&
        !find_unnamed_label(table, &columns, samples, error))
        return false;
    if (!check_width(table, &columns, size, error))
        return false;
    if (columns.label == NO_COLUMN && find_named(table, QV_LABEL_WORDS, false) != NO_COLUMN)
        samples->label_fault = "the label column holds no class numbers";

    struct qv_pile values = {.store = &samples->store};
    struct qv_pile labels = {0};
    bool read = read_rows(table, &columns, &values, &labels, error);
    samples->values = values.array;
    samples->text = true;
    samples->whole = qv_type_integer(values.array.type);
    samples->range = values.range;
    read = read && (columns.label == NO_COLUMN ||
                    qv_samples_offer_labels(samples, &labels.array, "the label column", error));
    qv_array_release(&labels.array);
    return read;
}

bool qv_csv_samples(const struct qv_store *text, const char *choice, size_t sample_size,
                    struct qv_samples *samples, struct qv_error *error)
{
    struct qv_csv_table table;
    bool read = qv_csv_open(text, &table, error) &&
                read_samples(&table, choice, sample_size, samples, error);
    qv_csv_close(&table);
    return read;
}

struct named_row {
    struct qv_cell name;
    double label;
};

/* Of the file itself: without folders and without its extension. */
static struct qv_cell bare_name(struct qv_cell path)
{
    const char *end = path.text + path.length;
    const char *start = end;
    while (start > path.text && start[-1] != '/' && start[-1] != '\\')
        start--;
    const char *point = memrchr(start, '.', (size_t)(end - start));
    return (struct qv_cell){start, (size_t)((point ? point : end) - start)};
}

static int by_name(const void *left, const void *right)
{
    struct qv_cell a = ((const struct named_row *)left)->name;
    struct qv_cell b = ((const struct named_row *)right)->name;
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return memcmp(a.text, b.text, a.length);
}

static bool match_names(struct qv_csv_table *table, size_t name_column, size_t label_column,
                        size_t count, const char **names, struct qv_pile *labels,
                        struct qv_error *error)
{
    struct named_row *rows = NULL;
    size_t row_count = 0;
    for (; qv_csv_next_row(table, error); row_count++) {
        rows = qv_arena_grow(&table->arena, rows, row_count, sizeof *rows);
        if (!rows)
            return qv_fail_memory(error);
        rows[row_count] =
            (struct named_row){bare_name(table->cells[name_column]), table->values[label_column]};
    }
    if (error->fault || !rows)
        return qv_fail(error, "has no rows");
    qsort(rows, row_count, sizeof *rows, by_name);
    for (size_t k = 1; k < row_count; k++)
        if (by_name(&rows[k - 1], &rows[k]) == 0 && rows[k - 1].label != rows[k].label)
            return qv_fail(error, "gives two labels for %.*s", QV_CELL(rows[k].name));
    for (size_t k = 0; k < count; k++) {
        struct named_row key = {bare_name((struct qv_cell){names[k], strlen(names[k])}), 0};
        const struct named_row *row = bsearch(&key, rows, row_count, sizeof *rows, by_name);
        if (!row)
            return qv_fail(error, "has no row for %s", names[k]);
        if (!qv_pile_add_numbers(labels, &row->label, 1, error))
            return false;
    }
    return true;
}

/* The column of text that a header calls a file, or else the first. */
static size_t find_file_names(const struct qv_csv_table *table)
{
    size_t column = find_named(table, "file|filename|file_name|path|image|name|id", false);
    for (size_t k = 0; column == NO_COLUMN && k < table->column_count; k++)
        if (!table->columns[k].numeric && table->cells[k].length)
            column = k;
    return column;
}

static bool read_labels(struct qv_csv_table *table, const char *choice, size_t count,
                        const char **names, struct qv_pile *labels, struct qv_error *error)
{
    struct columns columns;
    if (!find_columns(table, choice, 0, &columns, error))
        return false;
    if (columns.label == NO_COLUMN && columns.count == 1)
        take_label(&columns, columns.values[0]);
    if (columns.label == NO_COLUMN)
        return read_rows(table, &columns, labels, NULL, error);
    size_t name_column = names ? find_file_names(table) : NO_COLUMN;
    if (name_column != NO_COLUMN)
        return match_names(table, name_column, columns.label, count, names, labels, error);

    struct qv_pile no_values = {0};
    columns.count = 0;
    if (!read_rows(table, &columns, &no_values, labels, error))
        return false;
    return !table->counting_line || labels->array.shape.axis[0] != count + 1 ||
           qv_fail(error,
                   "has %zu labels for %zu samples; if the 0 on line %zu is a header, as pandas "
                   "writes one, remove it",
                   count + 1, count, table->counting_line);
}

bool qv_csv_labels(struct qv_bytes text, const char *choice, size_t count, const char **names,
                   struct qv_array *array, struct qv_error *error)
{
    struct qv_csv_table table;
    struct qv_pile labels = {0};
    struct qv_store store = {.bytes = text};
    bool read = qv_csv_open(&store, &table, error) &&
                read_labels(&table, choice, count, names, &labels, error);
    qv_csv_close(&table);
    *array = labels.array;
    return read;
}
