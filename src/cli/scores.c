#include "cli/scores.h"

#include "cli/print.h"
#include "verify/record.h"

#include <string.h>

enum section { VERDICTS, ALL, COMMON };

static const char *const titles[] = {
    [VERDICTS] = "Verdicts, and medians at the root",
    [ALL] = "Totals over all queries",
    [COMMON] = "Totals over the queries that every setting of the search decided",
};

static const struct column {
    enum section section;
    const char *name, *heading;
    size_t offset;
} columns[] = {
    {VERDICTS, "decided", "decided", offsetof(struct qv_score, decided)},
    {VERDICTS, "verified", "verified", offsetof(struct qv_score, verified)},
    {VERDICTS, "falsified", "falsified", offsetof(struct qv_score, falsified)},
    {VERDICTS, "misclassified", "misclassified", offsetof(struct qv_score, misclassified)},
    {VERDICTS, "unknown", "unknown", offsetof(struct qv_score, unknown)},
    {VERDICTS, "root_bound", "root bound", offsetof(struct qv_score, root_bound)},
    {VERDICTS, "root_gap_closed", "root gap closed", offsetof(struct qv_score, gap_closed)},
#define X(name, heading) {ALL, #name, heading, offsetof(struct qv_score, all.name)},
    QV_EFFORTS(X)
#undef X
        {COMMON, "common", "queries", offsetof(struct qv_score, common_count)},
#define X(name, heading) {COMMON, "common_" #name, heading, offsetof(struct qv_score, common.name)},
    QV_EFFORTS(X)
#undef X
};

static double value_of(const struct qv_score *score, const struct column *column)
{
    double value;
    memcpy(&value, (const char *)score + column->offset, sizeof value);
    return round(value * 1e6) / 1e6 + 0.0;
}

static struct qv_numeral cell_of(const struct qv_score *score, const struct column *column)
{
    double value = value_of(score, column);
    return qv_numeral(fabs(value) >= 100 ? round(value) : value, 3);
}

static void print_section(const struct qv_ablation *ablation, const struct qv_score *scores,
                          enum section section, FILE *stream)
{
    size_t names = strlen("setting");
    size_t widths[QV_COUNT(columns)];
    for (size_t v = 0; v < ablation->count; v++)
        if (strlen(ablation->variants[v].name) > names)
            names = strlen(ablation->variants[v].name);
    fprintf(stream, "\n%s\n%-*s", titles[section], (int)names, "setting");
    for (size_t c = 0; c < QV_COUNT(columns); c++) {
        widths[c] = strlen(columns[c].heading);
        for (size_t v = 0; v < ablation->count; v++)
            if (strlen(cell_of(&scores[v], &columns[c]).text) > widths[c])
                widths[c] = strlen(cell_of(&scores[v], &columns[c]).text);
        if (columns[c].section == section)
            fprintf(stream, "  %*s", (int)widths[c], columns[c].heading);
    }
    for (size_t v = 0; v < ablation->count; v++) {
        fputc('\n', stream);
        int used = qv_print_text(stream, ablation->variants[v].name);
        fprintf(stream, "%*s", used < (int)names ? (int)names - used : 0, "");
        for (size_t c = 0; c < QV_COUNT(columns); c++)
            if (columns[c].section == section)
                fprintf(stream, "  %*s", (int)widths[c], cell_of(&scores[v], &columns[c]).text);
    }
    fputc('\n', stream);
}

void qv_scores_print(const struct qv_ablation *ablation, const struct qv_score *scores,
                     FILE *stream)
{
    for (enum section section = VERDICTS; section <= COMMON; section++)
        print_section(ablation, scores, section, stream);
}

/* Quoted as in RFC 4180. A spreadsheet would run a cell that starts like a formula. */
static void write_cell(const char *text, FILE *stream)
{
    bool formula = text[0] && strchr("=+-@\t\r", text[0]);
    bool quoted = strpbrk(text, ",\"\r\n") != NULL;
    fprintf(stream, "%s%s", quoted ? "\"" : "", formula ? "'" : "");
    for (; *text; text++)
        fprintf(stream, *text == '"' ? "\"%c" : "%c", *text);
    fputs(quoted ? "\"," : ",", stream);
}

void qv_scores_write_csv(const struct qv_ablation *ablation, const struct qv_score *scores,
                         FILE *stream)
{
    write_cell("setting", stream);
    for (size_t k = 0; k < ablation->option_count; k++)
        write_cell(ablation->options[k], stream);
    for (size_t c = 0; c < QV_COUNT(columns); c++)
        fprintf(stream, "%s%c", columns[c].name, c + 1 < QV_COUNT(columns) ? ',' : '\n');
    for (size_t v = 0; v < ablation->count; v++) {
        write_cell(ablation->variants[v].name, stream);
        for (size_t k = 0; k < ablation->option_count; k++)
            write_cell(ablation->variants[v].values[k], stream);
        for (size_t c = 0; c < QV_COUNT(columns); c++) {
            if (isfinite(value_of(&scores[v], &columns[c])))
                fprintf(stream, "%.15g", value_of(&scores[v], &columns[c]));
            fputc(c + 1 < QV_COUNT(columns) ? ',' : '\n', stream);
        }
    }
}

json_t *qv_scores_label(const struct qv_ablation *ablation, size_t variant, json_t *record)
{
    json_t *values = json_object();
    for (size_t k = 0; k < ablation->option_count; k++)
        values = qv_record_with(values, ablation->options[k],
                                qv_record_text(ablation->variants[variant].values[k]));
    record = qv_record_with(record, "setting", qv_record_text(ablation->variants[variant].name));
    return qv_record_with(record, "options", values);
}

json_t *qv_scores_record(const struct qv_ablation *ablation, const struct qv_score *scores,
                         size_t variant)
{
    json_t *record = qv_scores_label(ablation, variant, json_pack("{ss}", "type", "setting"));
    for (size_t c = 0; c < QV_COUNT(columns); c++)
        record = qv_record_with(record, columns[c].name,
                                qv_record_number(value_of(&scores[variant], &columns[c])));
    return record;
}
