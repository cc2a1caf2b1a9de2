#include "mip/export.h"

#include "mip/encoding.h"
#include "mip/mip.h"

struct writer {
    FILE *stream;
    const struct qv_program *program;
    int inputs;
    struct qv_arena *arena;
};

struct name {
    char text[16];
};

static struct name name_of(const struct writer *writer, int column)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%c%d", column < writer->inputs ? 'x' : 'v', column);
    return name;
}

static bool is_integer(const struct writer *writer, int column)
{
    return writer->program->columns[column].domain >= QV_INTEGER;
}

/* Per column, a chain through its entries in the order of the rows. */
struct chains {
    int *first, *next, *row;
};

static struct chains link_columns(const struct writer *writer)
{
    const struct qv_rows *rows = &writer->program->rows;
    struct chains chains = {QV_NEW(writer->arena, int, (size_t)writer->program->count),
                            QV_NEW(writer->arena, int, (size_t)rows->entries),
                            QV_NEW(writer->arena, int, (size_t)rows->entries)};
    if (qv_arena_failed(writer->arena))
        return chains;
    for (int c = 0; c < writer->program->count; c++)
        chains.first[c] = QV_NONE;
    for (int r = rows->count; r-- > 0;)
        for (int k = 0, at = rows->rows[r].first; k < rows->rows[r].count; k++, at++) {
            chains.row[at] = r;
            chains.next[at] = chains.first[rows->column[at]];
            chains.first[rows->column[at]] = at;
        }
    return chains;
}

static void write_mps_columns(const struct writer *writer)
{
    struct chains chains = link_columns(writer);
    bool integer = false;
    fputs("COLUMNS\n", writer->stream);
    for (int c = 0; !qv_arena_failed(writer->arena) && c < writer->program->count; c++) {
        struct name name = name_of(writer, c);
        if (is_integer(writer, c) != integer)
            fprintf(writer->stream, " m%d 'MARKER' '%s'\n", c, integer ? "INTEND" : "INTORG");
        integer = is_integer(writer, c);
        if (chains.first[c] == QV_NONE)
            fprintf(writer->stream, " %s cost 0\n", name.text);
        for (int at = chains.first[c]; at != QV_NONE; at = chains.next[at])
            fprintf(writer->stream, " %s r%d %.17g\n", name.text, chains.row[at],
                    writer->program->rows.weight[at]);
    }
    if (integer)
        fputs(" last 'MARKER' 'INTEND'\n", writer->stream);
}

/* CBC reads names and numbers of any length only after the word FREE. */
static void write_mps(const struct writer *writer)
{
    FILE *stream = writer->stream;
    const struct qv_program *program = writer->program;
    const struct qv_constraint *rows = program->rows.rows;
    fputs("NAME qverify FREE\nROWS\n N cost\n", stream);
    for (int r = 0; r < program->rows.count; r++) {
        struct qv_range range = rows[r].range;
        fprintf(stream, " %c r%d\n",
                range.lower == range.upper ? 'E'
                : isinf(range.lower)       ? 'L'
                                           : 'G',
                r);
    }
    write_mps_columns(writer);
    fputs("RHS\n", stream);
    for (int r = 0; r < program->rows.count; r++)
        fprintf(stream, " rhs r%d %.17g\n", r,
                isinf(rows[r].range.lower) ? rows[r].range.upper : rows[r].range.lower);
    fputs("RANGES\n", stream);
    for (int r = 0; r < program->rows.count; r++) {
        double width = rows[r].range.upper - rows[r].range.lower;
        if (width > 0 && isfinite(width))
            fprintf(stream, " range r%d %.17g\n", r, width);
    }
    fputs("BOUNDS\n", stream);
    for (int c = 0; c < program->count; c++)
        fprintf(stream, " LO bound %s %.17g\n UP bound %s %.17g\n", name_of(writer, c).text,
                program->columns[c].range.lower, name_of(writer, c).text,
                program->columns[c].range.upper);
    fputs("ENDATA\n", stream);
}

static void write_lp_row(const struct writer *writer, int row, const char *suffix,
                         const char *relation, double edge)
{
    enum { TERMS_ON_A_LINE = 6 };
    const struct qv_rows *rows = &writer->program->rows;
    if (isinf(edge))
        return;
    fprintf(writer->stream, " r%d%s:%s", row, suffix, rows->rows[row].count ? "" : " 0 x0");
    for (int k = 0, at = rows->rows[row].first; k < rows->rows[row].count; k++, at++)
        fprintf(writer->stream, "%s %c %.17g %s", k && k % TERMS_ON_A_LINE == 0 ? "\n  " : "",
                rows->weight[at] < 0 ? '-' : '+', fabs(rows->weight[at]),
                name_of(writer, rows->column[at]).text);
    fprintf(writer->stream, " %s %.17g\n", relation, edge);
}

/* Readers disagree on rows with two ends, so those become two. Naming every column in the objective
 * fixes their order, and keeps those that no row has. */
static void write_lp(const struct writer *writer)
{
    FILE *stream = writer->stream;
    const struct qv_program *program = writer->program;
    fputs("Minimize\n cost:\n", stream);
    for (int c = 0; c < program->count; c++)
        fprintf(stream, " + 0 %s\n", name_of(writer, c).text);
    fputs("Subject To\n", stream);
    for (int r = 0; r < program->rows.count; r++) {
        struct qv_range range = program->rows.rows[r].range;
        write_lp_row(writer, r, "", range.lower == range.upper ? "=" : ">=", range.lower);
        if (range.lower != range.upper)
            write_lp_row(writer, r, isinf(range.lower) ? "" : "u", "<=", range.upper);
    }
    fputs("Bounds\n", stream);
    for (int c = 0; c < program->count; c++)
        fprintf(stream, " %.17g <= %s <= %.17g\n", program->columns[c].range.lower,
                name_of(writer, c).text, program->columns[c].range.upper);
    for (int c = 0, count = 0; c < program->count; c++)
        if (is_integer(writer, c))
            fprintf(stream, "%s %s\n", count++ ? "" : "Generals\n", name_of(writer, c).text);
    fputs("End\n", stream);
}

static void write_legend(const struct qv_query *query, FILE *stream, const char *comment)
{
    bool exact = query->graph->integer && query->graph->nodes[0].integer;
    for (size_t g = 0; g < query->goal_count; g++)
        exact &= query->goals[g].exact;
    fprintf(stream, "%s Written by qverify. The property holds if this has no solution.\n",
            comment);
    fprintf(stream, "%s A solution's x0 to x%zu %s.\n", comment, query->graph->nodes[0].size - 1,
            exact ? "are a counterexample" : "may be a counterexample: replay them");
}

static bool write_query(struct qv_query *query, FILE *stream, const char *comment,
                        void (*write)(const struct writer *), struct qv_error *error)
{
    struct qv_request request = {.query = query,
                                 .goal_count = query->goal_count,
                                 .goals = query->goals,
                                 .every_input = true};
    struct qv_encoding encoding;
    if (qv_encoding_size(&request).entries <= QV_MOST_ENTRIES)
        qv_mip_narrow(query);
    if (qv_encoding_make(&encoding, &request))
        qv_encoding_demand(&encoding);
    if (qv_encoding_check(&encoding)) {
        write_legend(query, stream, comment);
        write(&(struct writer){stream, &encoding.program, (int)query->graph->nodes[0].size,
                               &encoding.arena});
    }
    bool written = qv_encoding_check(&encoding) || qv_fail(error, "%s", encoding.refusal);
    qv_encoding_release(&encoding);
    return written;
}

bool qv_mip_write_mps(struct qv_query *query, FILE *stream, struct qv_error *error)
{
    return write_query(query, stream, "*", write_mps, error);
}

bool qv_mip_write_lp(struct qv_query *query, FILE *stream, struct qv_error *error)
{
    return write_query(query, stream, "\\", write_lp, error);
}
