/* The report's counterexamples, each beside its original. */
#include "cli/picture.h"
#include "cli/release/page.h"
#include "cli/release/scene.h"
#include "ir/property.h"
#include "read/png.h"

#include <nettle/base64.h>
#include <stdlib.h>

enum { MOST_SHOWN = 12, MOST_LISTED = 12, LEAST_SIDE = 8, PLOT_WIDTH = 240, PLOT_HEIGHT = 100 };

struct exhibit {
    struct qv_page *page;
    const struct qv_scene *scene;
    struct qv_arena arena;
    size_t size;
    size_t channels;        /* of a signal, which alternate in the input */
    const double *original; /* may be NULL */
    double *change;
    size_t changed;
    double largest;
};

static void spend(struct qv_page *page, size_t bytes)
{
    page->picture_bytes -= bytes < page->picture_bytes ? bytes : page->picture_bytes;
}

static void write_image(struct exhibit *exhibit, const struct qv_array *image, const char *title)
{
    struct qv_page *page = exhibit->page;
    struct qv_bytes png = {0};
    char *text = image->data && qv_png_encode(image, &png, &exhibit->arena)
                     ? qv_arena_take(&exhibit->arena, BASE64_ENCODE_RAW_LENGTH(png.size) + 1, 1)
                     : NULL;
    page->failed |= !text;
    if (!text)
        return;
    base64_encode_raw(text, png.size, png.data);
    spend(page, BASE64_ENCODE_RAW_LENGTH(png.size));
    qv_markup(page->stream, "<div><img alt='%s' src='data:image/png;base64,%s'>%s</div>", title,
              text, title);
}

/* Each position in the colour of its largest change: red for up and blue for down. */
static struct qv_array draw_change(struct exhibit *exhibit, const struct qv_picture *picture)
{
    static const double blank[] = {238, 240, 244};
    static const double ends[2][3] = {{36, 104, 180}, {207, 69, 32}};
    size_t cells = picture->height * picture->width;
    uint8_t *pixels = QV_NEW(&exhibit->arena, uint8_t, 3 * cells);
    for (size_t cell = 0; pixels && cell < cells; cell++) {
        double change = 0;
        for (size_t c = 0; c < picture->channels; c++) {
            double own =
                exhibit->change[picture->planar ? c * cells + cell : cell * picture->channels + c];
            change = fabs(own) > fabs(change) ? own : change;
        }
        double share = change != 0 ? fabs(change) / exhibit->largest : 0;
        for (size_t c = 0; c < 3; c++)
            pixels[3 * cell + c] = (uint8_t)(blank[c] + share * (ends[change > 0][c] - blank[c]));
    }
    return (struct qv_array){QV_UINT8, {3, {picture->height, picture->width, 3}}, pixels};
}

static void write_pictures(struct exhibit *exhibit, const struct qv_picture *picture)
{
    const struct qv_plan *plan = exhibit->scene->plan;
    fputs("<div class='views'>", exhibit->page->stream);
    struct qv_array image;
    if (exhibit->original) {
        image = qv_picture_draw(plan, picture, exhibit->original, &exhibit->arena);
        write_image(exhibit, &image, "original");
    }
    image = qv_picture_draw(plan, picture, exhibit->scene->input, &exhibit->arena);
    write_image(exhibit, &image, "changed");
    if (exhibit->original) {
        image = draw_change(exhibit, picture);
        write_image(exhibit, &image, "difference");
    }
    fputs("</div>", exhibit->page->stream);
}

static struct qv_range cover(struct qv_range range, const double *values, size_t count)
{
    for (size_t i = 0; values && i < count; i++)
        range = qv_range_cover(range, values[i]);
    return range;
}

/* One channel after another. A long signal is drawn by the least and the greatest value under each
 * column. */
static void write_line(const struct exhibit *exhibit, const double *values, struct qv_range range,
                       const char *style)
{
    FILE *stream = exhibit->page->stream;
    size_t size = exhibit->size;
    size_t length = size / exhibit->channels;
    size_t columns = size < PLOT_WIDTH ? size : PLOT_WIDTH;
    double width = range.upper > range.lower ? range.upper - range.lower : 1;
    qv_markup(stream, "<polyline class='%s' points='", style);
    for (size_t column = 0; column < columns; column++) {
        size_t first = column * size / columns;
        struct qv_range ends = QV_NOTHING;
        for (size_t i = first; i < (column + 1) * size / columns; i++)
            ends = qv_range_cover(ends, values[i % length * exhibit->channels + i / length]);
        double x = PLOT_WIDTH * (double)column / (double)(columns - 1);
        int used =
            fprintf(stream, "%.1f,%.1f ", x, PLOT_HEIGHT * (range.upper - ends.lower) / width);
        if (ends.upper > ends.lower)
            used +=
                fprintf(stream, "%.1f,%.1f ", x, PLOT_HEIGHT * (range.upper - ends.upper) / width);
        spend(exhibit->page, used > 0 ? (size_t)used : 0);
    }
    fputs("'/>", stream);
}

static void open_plot(FILE *stream, const char *title)
{
    qv_markup(stream,
              "<svg viewBox='-2 -6 %zu %zu' preserveAspectRatio='none' role='img'>"
              "<title>%s</title>",
              (size_t)PLOT_WIDTH + 4, (size_t)PLOT_HEIGHT + 12, title);
}

static void write_signal(const struct exhibit *exhibit)
{
    FILE *stream = exhibit->page->stream;
    const double *input = exhibit->scene->input;
    struct qv_range range =
        cover(cover(QV_NOTHING, input, exhibit->size), exhibit->original, exhibit->size);
    open_plot(stream, "the inputs, in order");
    if (exhibit->original)
        write_line(exhibit, exhibit->original, range, "original");
    write_line(exhibit, input, range, "changed");
    fputs("</svg>", stream);
    if (exhibit->original) {
        open_plot(stream, "the difference");
        write_line(exhibit, exhibit->change, (struct qv_range){-exhibit->largest, exhibit->largest},
                   "changed");
        fputs("</svg>", stream);
    }
    qv_markup(stream, "<div class='legend'><span>values %s to %s</span>",
              qv_numeral(range.lower, 3).text, qv_numeral(range.upper, 3).text);
    if (exhibit->channels > 1)
        qv_markup(stream, "<span>%zu channels in turn</span>", exhibit->channels);
    if (exhibit->original)
        fputs("<span><i class='original'></i>original</span>"
              "<span><i class='falsified'></i>changed; below, the difference</span>",
              stream);
    fputs("</div>", stream);
}

static void write_values(const struct exhibit *exhibit)
{
    FILE *stream = exhibit->page->stream;
    fputs(exhibit->original ? "<table><tr><th>input<th>original<th>changed"
                            : "<table><tr><th>input<th>value",
          stream);
    for (size_t i = 0; i < exhibit->size; i++) {
        qv_markup(stream, "<tr><td>x[%zu]", i);
        if (exhibit->original)
            qv_markup(stream, "<td>%s", qv_numeral(exhibit->original[i], 7).text);
        qv_markup(stream, exhibit->change[i] != 0 ? "<td><b>%s</b>" : "<td>%s",
                  qv_numeral(exhibit->scene->input[i], 7).text);
    }
    fputs("</table>", stream);
}

static void write_outputs(FILE *stream, const char *title, const double *outputs, size_t count)
{
    qv_markup(stream, "<br>%s", title);
    for (size_t j = 0; j < count && j < MOST_LISTED; j++)
        qv_markup(stream, "%s %s", j ? "," : "", qv_numeral(outputs[j], 5).text);
    fputs(count > MOST_LISTED ? ", ..." : "", stream);
}

static void write_effect(FILE *stream, const struct qv_scene *scene, size_t label)
{
    size_t count = qv_plan_output_size(scene->plan);
    const double *scores = scene->outputs;
    size_t other = qv_field_count(scene->record, "other_label");
    if (other != QV_NO_LABEL) {
        qv_markup(stream, "<br>class %zu here, and %zu in the other network",
                  qv_argmax(scores, count), other);
        return;
    }
    if (label >= count || count < 2 || qv_run_compares(scene->run)) {
        if (scene->has_original)
            write_outputs(stream, "outputs were", scene->original_outputs, count);
        write_outputs(stream, "outputs are", scores, count);
        return;
    }
    size_t rival = label == 0;
    for (size_t j = 0; j < count; j++)
        rival = j != label && scores[j] > scores[rival] ? j : rival;
    qv_markup(stream, "<br>class %zu %s %zu, at %s to %s", label,
              scores[rival] > scores[label]    ? "loses to"
              : scores[rival] == scores[label] ? "ties with"
                                               : "leads",
              rival, qv_numeral(scores[label], 5).text, qv_numeral(scores[rival], 5).text);
}

static void write_caption(const struct exhibit *exhibit, const struct qv_answer *entry)
{
    const struct qv_scene *scene = exhibit->scene;
    FILE *stream = exhibit->page->stream;
    double eps = qv_run_searches_radii(scene->run) ? entry->broken : entry->eps;
    qv_markup(stream, "<figcaption><b>Row %zu", entry->index);
    if (!isnan(eps))
        qv_markup(stream, " at %s %s", qv_numeral(eps, 4).text,
                  qv_field_text(scene->record, "unit"));
    qv_markup(stream, "</b> %s", qv_field_text(scene->record, "sample"));
    if (qv_field_is(scene->run->header, "runtime", "any"))
        qv_markup(stream, " under %s", scene->runtime);
    write_effect(stream, scene, entry->label);
    if (exhibit->original)
        qv_markup(stream, "<br><span class='soft'>%zu of %zu inputs change, by up to %s</span>",
                  exhibit->changed, exhibit->size, qv_numeral(exhibit->largest, 3).text);
    fputs("</figcaption>", stream);
}

static void write_exhibit(struct qv_page *page, const struct qv_scene *scene,
                          const struct qv_answer *entry)
{
    struct exhibit exhibit = {page, scene, .size = scene->plan->units.size,
                              .original = scene->has_original ? scene->original.input : NULL};
    exhibit.change = QV_NEW(&exhibit.arena, double, exhibit.size);
    page->failed |= !exhibit.change;
    if (!exhibit.change)
        return;
    for (size_t i = 0; exhibit.original && i < exhibit.size; i++) {
        exhibit.change[i] = scene->input[i] - exhibit.original[i];
        exhibit.changed += exhibit.change[i] != 0;
        exhibit.largest = qv_max(exhibit.largest, fabs(exhibit.change[i]));
    }
    fputs("<figure>", page->stream);
    write_caption(&exhibit, entry);
    struct qv_picture picture = {0};
    bool shaped = qv_picture_find(scene->plan, &picture);
    bool strip = shaped && picture.width < LEAST_SIDE && !picture.planar;
    exhibit.channels = strip ? picture.width * picture.channels : 1;
    if (exhibit.size <= MOST_LISTED)
        write_values(&exhibit);
    /* An even number of channels is no colour, and a narrow strip is a sensor's signal. */
    else if (shaped && picture.channels % 2 && picture.height >= LEAST_SIDE &&
             picture.width >= LEAST_SIDE)
        write_pictures(&exhibit, &picture);
    else
        write_signal(&exhibit);
    fputs("</figure>\n", page->stream);
    qv_arena_release(&exhibit.arena);
}

struct showing {
    size_t count;
    const struct qv_answer *entries[MOST_SHOWN];
};

/* The smallest radii tell most, and within one radius a class that is not shown yet. */
static const struct qv_answer *choose_next(const struct qv_past_run *run,
                                           const struct showing *shown)
{
    const struct qv_answer *best = NULL;
    double least = INFINITY;
    size_t fewest = SIZE_MAX;
    for (const struct qv_answer *entry = run->entries; entry < run->entries + run->count; entry++) {
        bool taken = !entry->counterexample;
        size_t alike = 0;
        for (size_t k = 0; k < shown->count; k++) {
            taken |= shown->entries[k]->index == entry->index;
            alike += shown->entries[k]->label == entry->label;
        }
        double eps = fmin(qv_run_searches_radii(run) ? entry->broken : entry->eps, DBL_MAX);
        if (!taken && (eps < least || (eps == least && alike < fewest))) {
            best = entry;
            least = eps;
            fewest = alike;
        }
    }
    return best;
}

void qv_page_counterexamples(struct qv_page *page, const struct qv_past_run *run)
{
    FILE *stream = page->stream;
    size_t found = 0;
    for (const struct qv_answer *entry = run->entries; entry < run->entries + run->count; entry++)
        found += entry->outcome == QV_OUTCOME_FALSIFIED || entry->broken > 0;
    if (!found)
        return;
    fputs("<h3>Counterexamples</h3>\n<div class='gallery'>\n", stream);
    struct qv_scene scene = {.run = run, .call = page->call};
    struct qv_error error = {0};
    struct showing shown = {0};
    for (const struct qv_answer *entry; shown.count < MOST_SHOWN && page->picture_bytes &&
                                        (entry = choose_next(run, &shown)) &&
                                        qv_scene_load(&scene, entry, &error);) {
        shown.entries[shown.count++] = entry;
        write_exhibit(page, &scene, entry);
    }
    qv_markup(stream, "</div>\n<p class='soft'>%zu of %zu are drawn%s.</p>\n", shown.count, found,
              shown.count ? ": those at the smallest radii, one for each sample. Values are those "
                            "of the model's input tensor; in a difference, red is up and blue down"
              : error.fault != QV_FAULT_NONE ? ""
                                             : ", since the run had no --counterexamples");
    const struct qv_error *fault = error.fault != QV_FAULT_NONE ? &error : &scene.missing;
    if (fault->fault != QV_FAULT_NONE) {
        const char *what = fault == &error ? "Counterexamples" : "Originals";
        qv_markup(stream, "<p class='banner'>%s are left out: %s</p>\n", what, fault->message);
        fprintf(stderr, "qverify: %s are left out (--root says where the run was started): ", what);
        qv_print_text(stderr, fault->message);
        fputc('\n', stderr);
    }
    qv_scene_release(&scene);
}
