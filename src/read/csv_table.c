#include "read/csv_table.h"

#include "read/decimal.h"
#include "read/word.h"

#include <iconv.h>
#include <math.h>
#include <string.h>

/* The dialect is told from this many lines, or from fewer once they fill this many bytes. */
enum { SURVEY_LINES = 64, SURVEY_BYTES = 1 << 22, MOST_COLUMNS = 1 << 20 };

static const char missing_words[] = "na|n/a|#n/a|null|none|?";

static bool is_among(struct qv_cell cell, const char *words)
{
    return qv_word_among(cell.text, cell.length, words);
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r' || c == 0;
}

static bool is_padding(char c, char delimiter)
{
    return c == ' ' || (c == '\t' && delimiter != '\t');
}

static bool ends_cell(char c, char delimiter)
{
    return c == delimiter || ends_line(c) || (c == '\t' && delimiter == ' ');
}

static const char *skip_padding(const char *at, char delimiter)
{
    while (is_padding(*at, delimiter))
        at++;
    return at;
}

static struct qv_cell trimmed(const char *start, const char *end)
{
    while (start < end && is_padding(*start, 0))
        start++;
    while (end > start && is_padding(end[-1], 0))
        end--;
    return (struct qv_cell){start, (size_t)(end - start)};
}

/* The quote that closes a whole cell, or NULL. Doubled quotes and line ends may lie inside. */
static const char *closing_quote(const char *open, char delimiter)
{
    const char *at = strchr(open + 1, '"');
    while (at && at[1] == '"')
        at = strchr(at + 2, '"');
    bool whole = at && (ends_cell(at[1], delimiter) ||
                        ends_cell(*skip_padding(at + 1, delimiter), delimiter));
    return whole ? at : NULL;
}

/* Reads a cell and what ends it. False if that was the end of the line. */
static bool next_cell(struct qv_csv_cursor *cursor, char delimiter, struct qv_cell *cell)
{
    const char *start = skip_padding(cursor->at, delimiter);
    const char *at = *start == '"' ? closing_quote(start, delimiter) : NULL;
    if (at) {
        *cell = trimmed(start + 1, at);
        for (; start < at; start++)
            cursor->line += *start == '\n';
        at++;
    } else {
        for (at = start; !ends_cell(*at, delimiter);)
            at++;
        *cell = trimmed(start, at);
    }
    at = skip_padding(at, delimiter);
    if (!ends_line(*at)) {
        cursor->at = at + (*at == delimiter);
        return true;
    }
    cursor->at = at + (*at != 0) + (at[0] == '\r' && at[1] == '\n');
    cursor->line++;
    return false;
}

static bool is_comment(const char *line)
{
    return line[0] == '#' && (line[1] == ' ' || line[1] == '#' || ends_line(line[1]));
}

/* Moves past lines that hold no cell with anything in it, and past comments if asked. */
static void skip_empty_lines(struct qv_csv_cursor *cursor, char delimiter, bool comments)
{
    for (const char *at = cursor->at; *at; cursor->at = at, cursor->line++) {
        if (comments && is_comment(at))
            at += strcspn(at, "\r\n");
        while (*at == delimiter || is_padding(*at, 0) || (at[0] == '"' && at[1] == '"'))
            at += 1 + (*at == '"');
        if (!ends_line(*at))
            return;
        at += (*at != 0) + (at[0] == '\r' && at[1] == '\n');
    }
}

static bool parse_number(struct qv_cell cell, double *value, char *mark)
{
    static const char minus[] = "\xe2\x88\x92"; /* U+2212, as some locales print it */
    bool negated = cell.length > 3 && memcmp(cell.text, minus, 3) == 0 && qv_is_digit(cell.text[3]);
    const char *start = cell.text + (negated ? 3 : 0);
    const char *end = cell.text + cell.length;
    struct qv_decimal decimal;
    *mark = 0;
    /* A comma right after the cell is the delimiter. */
    if (qv_decimal_scan(start, *end != ',', &decimal) == end) {
        *value = negated ? -qv_decimal_value(&decimal) : qv_decimal_value(&decimal);
        *mark = decimal.mark;
    } else if (is_among(cell, "nan|-nan")) {
        *value = NAN;
    } else if (is_among(cell, "inf|+inf|-inf|infinity|-infinity")) {
        *value = *cell.text == '-' ? -INFINITY : INFINITY;
    } else if (is_among(cell, "true|false")) {
        *value = cell.length == 4;
    } else {
        return false;
    }
    return true;
}

struct census {
    size_t cells; /* up to the last that is not empty */
    size_t numbers, words, missing;
    bool counts; /* the numbers are 0, 1, 2 and on, in plain digits */
    bool opens_empty;
};

static struct census take_census(struct qv_csv_cursor *cursor, char delimiter)
{
    struct census census = {.counts = true};
    bool more = true;
    for (size_t column = 0; more && column <= MOST_COLUMNS; column++) {
        struct qv_cell cell;
        double value;
        char mark;
        more = next_cell(cursor, delimiter, &cell);
        census.opens_empty |= column == 0 && cell.length == 0;
        if (cell.length == 0)
            continue;
        census.cells = column + 1;
        if (parse_number(cell, &value, &mark))
            census.counts &= value == (double)census.numbers++ && !mark;
        else if (is_among(cell, missing_words))
            census.missing++;
        else
            census.words++;
    }
    return census;
}

struct dialect {
    char delimiter;
    size_t score;
    /* The last of the lines with the most numbers. */
    struct qv_csv_cursor typical;
    struct census census;
};

static struct dialect try_dialect(struct qv_csv_cursor cursor, char delimiter, size_t lines)
{
    struct dialect dialect = {.delimiter = delimiter};
    skip_empty_lines(&cursor, delimiter, true);
    for (size_t k = 0; k < lines && *cursor.at; k++) {
        struct qv_csv_cursor start = cursor;
        struct census census = take_census(&cursor, delimiter);
        if (census.numbers)
            dialect.score +=
                2 * census.numbers > census.words ? 2 * census.numbers - census.words : 1;
        if (census.numbers >= dialect.census.numbers) {
            dialect.typical = start;
            dialect.census = census;
        }
        skip_empty_lines(&cursor, delimiter, true);
    }
    return dialect;
}

/* The right delimiter leaves the most numbers and the fewest words: "1,5;2,5" cut at the commas
 * leaves "5;2". */
static struct dialect choose_dialect(struct qv_csv_cursor start)
{
    size_t lines = 0;
    struct qv_csv_cursor cursor = start;
    for (; lines < SURVEY_LINES && (lines < 3 || cursor.at - start.at < SURVEY_BYTES); lines++) {
        skip_empty_lines(&cursor, ',', true);
        cursor.at += strcspn(cursor.at, "\r\n");
    }
    struct dialect best = try_dialect(start, ',', lines);
    for (const char *delimiter = ";\t| "; *delimiter; delimiter++) {
        if (!memchr(start.at, *delimiter, (size_t)(cursor.at - start.at)))
            continue;
        struct dialect other = try_dialect(start, *delimiter, lines);
        if (other.score > best.score)
            best = other;
    }
    return best;
}

static bool find_columns(struct qv_csv_table *table, struct dialect dialect)
{
    size_t count = dialect.census.cells;
    table->delimiter = dialect.delimiter;
    table->column_count = count;
    table->numeric_count = dialect.census.numbers;
    table->columns = QV_NEW(&table->arena, struct qv_csv_column, count);
    table->values = QV_NEW(&table->arena, double, count);
    table->cells = QV_NEW(&table->arena, struct qv_cell, count);
    if (qv_arena_failed(&table->arena))
        return false;
    for (size_t k = 0; k < count; k++) {
        char mark;
        next_cell(&dialect.typical, table->delimiter, &table->cells[k]);
        table->columns[k].numeric = parse_number(table->cells[k], &table->values[k], &mark);
        table->columns[k].name.text = "";
    }
    return true;
}

static void read_names(struct qv_csv_table *table, struct qv_csv_cursor cursor)
{
    table->header = true;
    for (size_t k = 0; k < table->column_count; k++)
        next_cell(&cursor, table->delimiter, &table->columns[k].name);
}

/* Whether a line near the top is a row, sound or not. Any doubt makes it one, since a row that is
 * refused does less harm than one that is dropped. Column numbers are a header if they have a name
 * or a gap where a typical row has a number. */
static bool is_row(struct census line, struct census typical)
{
    size_t values = line.numbers + line.missing;
    bool numbered = line.counts && line.cells == typical.cells && line.numbers < typical.numbers &&
                    line.numbers + line.words + line.opens_empty == line.cells &&
                    line.numbers >= line.words;
    return values && !numbered &&
           (!line.words || line.cells >= typical.cells || 2 * values >= typical.numbers);
}

/* Skips titles, and takes as the header the first line that reaches the last column; a line of
 * units may follow it. Prose, in a comment or cut at its blanks, gives way to a later line. */
static void read_preamble(struct qv_csv_table *table, struct census typical)
{
    bool named = false;
    for (size_t k = 0; k < 2 * SURVEY_LINES; k++) {
        skip_empty_lines(&table->cursor, table->delimiter, false);
        bool comment = is_comment(table->cursor.at);
        struct qv_csv_cursor start = {table->cursor.at + comment, table->cursor.line};
        struct qv_csv_cursor next = start;
        struct census census = take_census(&next, table->delimiter);
        if (!comment && is_row(census, typical)) {
            table->counting_line = census.counts && !table->header ? start.line : 0;
            return;
        }
        if (census.cells == typical.cells && !named) {
            read_names(table, start);
            named = !comment && table->delimiter != ' ';
        }
        table->cursor = next;
    }
}

/* Spreadsheets save "Unicode text" as UTF-16 behind a byte-order mark. */
static bool convert_utf16(struct qv_bytes *text, struct qv_arena *arena, struct qv_error *error)
{
    size_t room = text->size / 2 * 3;
    char *converted = qv_arena_take(arena, room + 1, 1);
    if (!converted)
        return qv_fail_memory(error);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return qv_fail(error, "this system cannot convert UTF-16; save the file as UTF-8");
    char *from = (char *)text->data;
    char *to = converted;
    size_t status = iconv(converter, &from, &text->size, &to, &room);
    iconv_close(converter);
    *text = (struct qv_bytes){(const uint8_t *)converted, (size_t)(to - converted)};
    return status != (size_t)-1 || qv_fail(error, "the UTF-16 text is corrupt");
}

static bool holds_zero(struct qv_csv_table *table, struct qv_bytes text)
{
    for (size_t at = 0; at < text.size; at += QV_STORE_HELD_BYTES) {
        size_t left = text.size - at;
        if (memchr(text.data + at, 0, left < QV_STORE_HELD_BYTES ? left : QV_STORE_HELD_BYTES))
            return true;
        qv_store_pass(table->store, text.data + at, &table->passed);
    }
    return false;
}

bool qv_csv_open(const struct qv_store *store, struct qv_csv_table *table, struct qv_error *error)
{
    *table = (struct qv_csv_table){0};
    struct qv_bytes text = store->bytes;
    const char *start = (const char *)text.data;
    if ((strncmp(start, "\xff\xfe", 2) == 0 || strncmp(start, "\xfe\xff", 2) == 0) &&
        !convert_utf16(&text, &table->arena, error))
        return false;
    start = (const char *)text.data;
    table->store = text.data == store->bytes.data ? store : NULL;
    if (holds_zero(table, text))
        return qv_fail(error, "not a .npy, .npz, IDX, CSV or PNG file");
    table->cursor = (struct qv_csv_cursor){start + (strncmp(start, "\xef\xbb\xbf", 3) ? 0 : 3), 1};

    struct dialect dialect = choose_dialect(table->cursor);
    if (!dialect.score)
        return qv_fail(error, "no row of numbers in the first %d lines", SURVEY_LINES);
    if (dialect.census.cells > MOST_COLUMNS)
        return qv_fail(error, "more than %d columns; use .npy", MOST_COLUMNS);
    if (!find_columns(table, dialect))
        return qv_fail_memory(error);
    read_preamble(table, dialect.census);
    table->first = table->cursor;
    return true;
}

void qv_csv_close(struct qv_csv_table *table)
{
    qv_arena_release(&table->arena);
}

static bool may_group_thousands(struct qv_cell cell)
{
    const char *digits = cell.text + strspn(cell.text, "+-");
    size_t before = strspn(digits, "0123456789");
    return before >= 1 && before <= 3 && *digits != '0' &&
           digits + before + 4 == cell.text + cell.length;
}

static bool record_mark(struct qv_csv_table *table, struct qv_cell cell, char mark,
                        struct qv_error *error)
{
    table->marked++;
    struct qv_cell *first = mark == '.' ? &table->point : &table->comma;
    if (!first->length)
        *first = cell;
    /* Spreadsheets use semicolons where the comma is the decimal mark. */
    table->decimal_mark = table->decimal_mark || (mark == ',') == (table->delimiter == ';') ||
                          !may_group_thousands(cell);
    if (table->point.length && table->comma.length)
        return qv_fail(error,
                       "both \"%.*s\" and \"%.*s\" occur, so the decimal mark is ambiguous; use "
                       "one mark and no thousands separators",
                       QV_CELL(table->point), QV_CELL(table->comma));
    return true;
}

static bool read_cell(struct qv_csv_table *table, size_t column, struct qv_cell cell,
                      struct qv_error *error)
{
    if (column >= table->column_count)
        return !cell.length ||
               qv_fail(error, "other rows have only %zu columns", table->column_count);
    char mark;
    bool number = parse_number(cell, &table->values[column], &mark);
    if (!table->columns[column].numeric) {
        table->cells[column] = cell;
        return !number || qv_fail(error, "holds the number %.*s, but other rows have none there",
                                  QV_CELL(cell));
    }
    if (!cell.length)
        return qv_fail(error, "the value is missing; other rows have %zu columns",
                       table->column_count);
    if (!number)
        return qv_fail(error, "\"%.*s\" is not a plain number", QV_CELL(cell));
    return !mark || record_mark(table, cell, mark, error);
}

/* Most of a large file is short whole numbers between bare delimiters. Reads as many of those as
 * come next, and returns the column after them. */
static size_t read_plain_cells(struct qv_csv_table *table, size_t column)
{
    const char *at = table->cursor.at;
    for (; column + 1 < table->column_count && table->columns[column].numeric; column++) {
        const char *digits = at + (*at == '-');
        const char *end = digits;
        int64_t value = 0;
        for (; qv_is_digit(*end) && end - digits < 15; end++)
            value = 10 * value + (*end - '0');
        if (end == digits || *end != table->delimiter)
            break;
        table->values[column] = (double)(*at == '-' ? -value : value);
        at = end + 1;
    }
    table->cursor.at = at;
    return column;
}

bool qv_csv_next_row(struct qv_csv_table *table, struct qv_error *error)
{
    qv_store_pass(table->store, table->cursor.at, &table->passed);
    skip_empty_lines(&table->cursor, table->delimiter, true);
    if (!*table->cursor.at) {
        struct qv_cell marked = table->comma.length ? table->comma : table->point;
        if (marked.length && !table->decimal_mark)
            return qv_fail(error,
                           "\"%.*s\" is ambiguous: its mark may be for decimals or for thousands; "
                           "write commas between cells, decimal points and no other separators",
                           QV_CELL(marked));
        return false;
    }
    table->line = table->cursor.line;
    table->marked = 0;
    bool more = true;
    for (size_t column = 0; more || column < table->column_count; column++) {
        struct qv_cell cell = {"", 0};
        if (more) {
            column = read_plain_cells(table, column);
            more = next_cell(&table->cursor, table->delimiter, &cell);
        }
        if (!read_cell(table, column, cell, error))
            return qv_fail_in(error, "line %zu, column %zu", table->line, column + 1);
    }
    return true;
}
