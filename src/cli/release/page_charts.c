/* The report's figures: accuracy by radius, classes, and the histogram of radii. */
#include "cli/release/page.h"

#include <stdlib.h>

enum { MOST_CLASSES = 40, MOST_BINS = 12, MOST_COLUMNS = 8 };

static double percent(size_t count, size_t total)
{
    return total ? 100.0 * (double)count / (double)total : 0;
}

static void write_bar(FILE *stream, const struct qv_counts *counts, const char *style)
{
    static const enum qv_outcome order[] = {QV_OUTCOME_VERIFIED, QV_OUTCOME_UNKNOWN,
                                            QV_OUTCOME_FALSIFIED, QV_OUTCOME_MISCLASSIFIED};
    qv_markup(stream, "<div class='bar%s'>", style);
    for (size_t k = 0; k < QV_COUNT(order); k++)
        if (counts->outcomes[order[k]])
            qv_markup(stream, "<i class='%s' style='width:%.2f%%' title='%zu %s'></i>",
                      qv_outcome_name(order[k]), percent(counts->outcomes[order[k]], counts->total),
                      counts->outcomes[order[k]], qv_outcome_name(order[k]));
    fputs("</div>", stream);
}

static void write_legend(FILE *stream)
{
    fputs("<div class='legend'>", stream);
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        qv_markup(stream, "<span><i class='%s'></i>%s</span>", qv_outcome_name(outcome),
                  qv_outcome_name(outcome));
    fputs("</div>\n", stream);
}

/* What a radius search says of one radius. */
static enum qv_outcome outcome_at(const struct qv_answer *entry, double eps)
{
    if (entry->outcome == QV_OUTCOME_MISCLASSIFIED)
        return QV_OUTCOME_MISCLASSIFIED;
    return entry->proved >= eps   ? QV_OUTCOME_VERIFIED
           : entry->broken <= eps ? QV_OUTCOME_FALSIFIED
                                  : QV_OUTCOME_UNKNOWN;
}

/* Of `count` bins from 0 that cover the proved radii: 1, 2 or 5 times a power of ten. */
static double bin_width(const struct qv_past_run *run, size_t *count)
{
    double largest = 0;
    bool whole = true;
    for (size_t k = 0; k < run->count; k++) {
        largest = fmin(fmax(largest, run->entries[k].proved), FLT_MAX);
        whole &= !(run->entries[k].proved > floor(run->entries[k].proved));
    }
    double least = fmax(largest / MOST_BINS, whole ? 0.99 : FLT_MIN);
    double power = pow(10, floor(log10(least)));
    double width = power * (least < 2 * power ? 2 : least < 5 * power ? 5 : 10);
    *count = (size_t)(largest / width) + 1;
    return width;
}

static void write_accuracy_row(FILE *stream, const char *name, const struct qv_counts *counts)
{
    qv_markup(stream, "<tr><td>%s<td><b>%s</b><td class='wide'>", *name ? name : "all",
              qv_percent(counts->outcomes[QV_OUTCOME_VERIFIED], counts->total).text);
    write_bar(stream, counts, "");
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        qv_markup(stream, "<td%s>%zu", outcome ? "" : " class=extra", counts->outcomes[outcome]);
    fputc('\n', stream);
}

static void write_searched_rows(FILE *stream, const struct qv_past_run *run)
{
    size_t bins;
    double width = bin_width(run, &bins);
    for (size_t bin = 0; bin < bins; bin++) {
        struct qv_counts counts = {.total = run->count};
        double eps = (double)bin * width;
        for (size_t k = 0; k < run->count; k++)
            counts.outcomes[outcome_at(&run->entries[k], eps)]++;
        struct qv_radius_name name;
        snprintf(name.text, sizeof name.text, "%s %s", qv_numeral(eps, 4).text,
                 run->entries->real_unit ? "real" : "lsb");
        write_accuracy_row(stream, name.text, &counts);
    }
}

void qv_page_accuracy(struct qv_page *page, const struct qv_past_run *run)
{
    FILE *stream = page->stream;
    qv_markup(stream,
              "<h3>%s by eps</h3>\n<div class='scroll'><table class='accuracy'>\n"
              "<tr><th>eps<th>verified<th><th class='extra'>proofs"
              "<th>fals<span class='extra'>ified</span><th>miscl<span class='extra'>assified</span>"
              "<th>unk<span class='extra'>nown</span>\n",
              run->entries->label == QV_NO_LABEL || qv_run_compares(run) ? "Verified share"
                                                                         : "Verified accuracy");
    if (qv_run_searches_radii(run))
        write_searched_rows(stream, run);
    for (size_t k = 0; !qv_run_searches_radii(run) && k < qv_run_radius_count(run); k++) {
        struct qv_counts counts = qv_run_count(run, k);
        write_accuracy_row(stream, qv_run_radius_name(run, k).text, &counts);
    }
    fputs("</table></div>\n", stream);
    write_legend(stream);
}

static int by_weakness(const void *left, const void *right)
{
    const struct qv_counts *a = left;
    const struct qv_counts *b = right;
    double gap = percent(a->outcomes[QV_OUTCOME_VERIFIED], a->total) -
                 percent(b->outcomes[QV_OUTCOME_VERIFIED], b->total);
    return gap != 0 ? (gap > 0) - (gap < 0) : (a->label > b->label) - (a->label < b->label);
}

/* `members` has the entries of one class. */
static void write_class(struct qv_page *page, const struct qv_past_run *members, size_t columns,
                        const struct qv_counts *counts)
{
    FILE *stream = page->stream;
    qv_markup(
        stream, "<tr><td>%zu<td>%zu<td>%s", counts->label, counts->total,
        qv_percent(counts->total - counts->outcomes[QV_OUTCOME_MISCLASSIFIED], counts->total).text);
    if (qv_run_searches_radii(members)) {
        double median = qv_run_median_radius(members);
        page->failed |= isnan(median);
        qv_markup(stream, "<td>%s<td>%zu", median >= 0 ? qv_numeral(median, 4).text : "none",
                  counts->outcomes[QV_OUTCOME_UNKNOWN]);
    }
    for (size_t k = 0; k < columns; k++) {
        struct qv_counts at = qv_run_count(members, k);
        qv_markup(stream, "<td>%s", qv_percent(at.outcomes[QV_OUTCOME_VERIFIED], at.total).text);
        write_bar(stream, &at, " thin");
    }
    fputc('\n', stream);
}

static void write_classes(struct qv_page *page, const struct qv_past_run *run,
                          const struct qv_counts *classes, size_t count, struct qv_answer *room)
{
    FILE *stream = page->stream;
    size_t columns = qv_run_searches_radii(run) ? 0 : qv_run_radius_count(run);
    if (columns > MOST_COLUMNS) {
        qv_markup(stream, "<p class='soft'>At the first %zu of %zu radii.</p>\n",
                  (size_t)MOST_COLUMNS, columns);
        columns = MOST_COLUMNS;
    }
    fputs("<div class='scroll'><table class='classes'>\n<tr><th>class<th>samples<th>correct",
          stream);
    fputs(columns ? "" : "<th>median radius<th>bounded", stream);
    for (size_t k = 0; k < columns; k++) {
        struct qv_radius_name name = qv_run_radius_name(run, k);
        qv_markup(stream, "<th><span class='extra'>verified%s</span>%s", *name.text ? " at " : "",
                  name.text);
    }
    for (size_t c = 0; c < count; c++) {
        struct qv_past_run members = {.header = run->header, .entries = room};
        for (size_t k = 0; k < run->count; k++)
            if (run->entries[k].label == classes[c].label)
                room[members.count++] = run->entries[k];
        write_class(page, &members, columns, &classes[c]);
    }
    fputs("</table></div>\n", stream);
}

void qv_page_classes(struct qv_page *page, const struct qv_past_run *run)
{
    size_t count;
    struct qv_counts *classes = qv_run_count_classes(run, 0, &count);
    struct qv_answer *room = calloc(run->count, sizeof *room);
    page->failed |= !classes || !room;
    if (classes && room && count && !qv_run_compares(run)) {
        fputs("<h3>By class</h3>\n", page->stream);
        if (count > MOST_CLASSES) {
            qsort(classes, count, sizeof *classes, by_weakness);
            qv_markup(page->stream, "<p class='soft'>The weakest %zu of %zu classes.</p>\n",
                      (size_t)MOST_CLASSES, count);
        }
        write_classes(page, run, classes, count < MOST_CLASSES ? count : MOST_CLASSES, room);
    }
    free(classes);
    free(room);
}

/* The samples whose radius lies in one stretch. The first bin has those without any. */
struct bin {
    char name[2 * sizeof(struct qv_numeral)];
    size_t outcomes[QV_OUTCOME_COUNT];
};

static size_t bin_total(const struct bin *bin)
{
    size_t total = 0;
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        total += bin->outcomes[outcome];
    return total;
}

static void write_bins(FILE *stream, const struct bin *bins, size_t count)
{
    size_t tallest = 0;
    for (size_t k = 0; k < count; k++)
        tallest = bin_total(&bins[k]) > tallest ? bin_total(&bins[k]) : tallest;
    fputs("<div class='histogram'>", stream);
    for (size_t k = bin_total(bins) ? 0 : 1; k < count; k++) {
        qv_markup(stream, "\n<div><div class='column'><b>%zu</b>", bin_total(&bins[k]));
        for (enum qv_outcome outcome = QV_OUTCOME_COUNT; outcome-- > 0;)
            if (bins[k].outcomes[outcome])
                qv_markup(stream, "<i class='%s' style='height:%.2f%%'></i>",
                          qv_outcome_name(outcome),
                          0.85 * percent(bins[k].outcomes[outcome], tallest));
        qv_markup(stream, "</div>%s</div>", k ? bins[k].name : "none");
    }
    fputs("</div>\n", stream);
    write_legend(stream);
}

static void write_searched_histogram(FILE *stream, const struct qv_past_run *run)
{
    struct bin bins[MOST_BINS + 2] = {0};
    size_t count;
    double width = bin_width(run, &count);
    for (size_t k = 0; k < count; k++)
        snprintf(bins[k + 1].name, sizeof bins->name, "%s%s", qv_numeral((double)k * width, 3).text,
                 width == 1 ? "" : "+");
    for (size_t k = 0; k < run->count; k++) {
        double proved = run->entries[k].proved;
        bins[proved >= 0 ? 1 + (size_t)qv_min(proved / width, (double)count - 1) : 0]
            .outcomes[run->entries[k].outcome]++;
    }
    qv_markup(
        stream,
        "<h3>Radius histogram</h3>\n<p class='soft'>Samples by the largest eps that is proved, "
        "in %s, up to %s. Where the search is unknown, the true radius may be larger.</p>\n",
        run->entries->real_unit ? "real units" : "steps", qv_run_radius_name(run, 0).text);
    write_bins(stream, bins, count + 1);
}

/* The place of a radius among its run's, from the smallest. */
static size_t rank_of(const json_t *radii, size_t position)
{
    double own = qv_field_number(json_array_get(radii, position), "real");
    size_t rank = 0;
    for (size_t k = 0; k < json_array_size(radii); k++) {
        double other = qv_field_number(json_array_get(radii, k), "real");
        rank += other < own || (k < position && !(other > own));
    }
    return rank;
}

static bool write_ladder_histogram(FILE *stream, const struct qv_past_run *run)
{
    const json_t *radii = json_object_get(run->header, "radii");
    size_t count = json_array_size(radii);
    struct bin *bins = calloc(count + 1, sizeof *bins);
    size_t *ranks = calloc(count, sizeof *ranks);
    for (size_t k = 0; bins && ranks && k < count; k++)
        snprintf(bins[ranks[k] = 1 + rank_of(radii, k)].name, sizeof bins->name, "%s",
                 qv_run_radius_name(run, k).text);
    for (size_t k = 0, best = 0; bins && ranks && k < run->count; k++) {
        const struct qv_answer *entry = &run->entries[k];
        if (entry->outcome == QV_OUTCOME_VERIFIED && ranks[entry->radius] > best)
            best = ranks[entry->radius];
        if (k + 1 == run->count || entry[1].index != entry->index) {
            bins[best].outcomes[best ? QV_OUTCOME_VERIFIED : entry->outcome]++;
            best = 0;
        }
    }
    if (bins && ranks) {
        fputs("<h3>Radius histogram</h3>\n<p class='soft'>Samples by the largest of these radii at "
              "which they are verified.</p>\n",
              stream);
        write_bins(stream, bins, count + 1);
    }
    bool written = bins && ranks;
    free(bins);
    free(ranks);
    return written;
}

void qv_page_histogram(struct qv_page *page, const struct qv_past_run *run)
{
    if (qv_run_searches_radii(run))
        write_searched_histogram(page->stream, run);
    else if (qv_run_radius_count(run) > 1 && !json_object_get(run->header, "shard"))
        page->failed |= !write_ladder_histogram(page->stream, run);
}
