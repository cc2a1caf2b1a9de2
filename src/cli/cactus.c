#include "cli/cactus.h"

#include "cli/markup.h"

#include <stdlib.h>
#include <string.h>

enum { LEFT = 64, TOP = 44, WIDTH = 520, HEIGHT = 320, BOTTOM = 56, LEGEND_LINE = 20, LETTER = 8 };

static const double LEAST_SECONDS = 1e-4;

/* Okabe and Ito's palette, which colour-blind readers can tell apart, less its yellow. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};
static const char *const dashes[] = {"none", "8 3", "2 3", "10 3 2 3"};

struct plot {
    FILE *stream;
    int first_decade, last_decade;
    size_t most, tick; /* of the count */
};

static double seconds_of(const struct qv_result *result)
{
    return qv_max(qv_effort_of(result).cpu_seconds, LEAST_SECONDS);
}

static struct plot choose_axes(const struct qv_ablation *ablation, FILE *stream)
{
    struct qv_range seconds = QV_NOTHING;
    size_t most = 1;
    for (size_t v = 0; v < ablation->count; v++) {
        size_t asked = 0;
        for (size_t q = 0; q < ablation->query_count; q++) {
            const struct qv_result *result = &ablation->variants[v].results[q];
            asked += result->outcome != QV_OUTCOME_MISCLASSIFIED;
            if (result->outcome != QV_OUTCOME_MISCLASSIFIED)
                seconds = qv_range_cover(seconds, seconds_of(result));
        }
        most = asked > most ? asked : most;
    }
    if (qv_range_empty(seconds))
        seconds = (struct qv_range){1, 1};
    size_t tick = 1;
    for (int step = 0; most > 8 * tick; step++)
        tick = step % 3 == 1 ? tick * 5 / 2 : tick * 2;
    return (struct plot){stream, (int)floor(log10(seconds.lower)),
                         (int)floor(log10(seconds.upper)) + 1, (most + tick - 1) / tick * tick,
                         tick};
}

static double x_of(const struct plot *plot, double seconds)
{
    return LEFT +
           WIDTH * (log10(seconds) - plot->first_decade) / (plot->last_decade - plot->first_decade);
}

static double y_of(const struct plot *plot, size_t count)
{
    return TOP + HEIGHT * (1 - (double)count / (double)plot->most);
}

static void draw_axes(const struct plot *plot)
{
    for (int decade = plot->first_decade; decade <= plot->last_decade; decade++) {
        double x = x_of(plot, pow(10, decade));
        fprintf(plot->stream,
                "<path d=\"M%.1f %dv%d\" stroke=\"#ddd\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g</text>\n",
                x, TOP, HEIGHT, x, TOP + HEIGHT + 18, pow(10, decade));
    }
    for (size_t count = 0; count <= plot->most; count += plot->tick)
        fprintf(plot->stream,
                "<path d=\"M%d %.1fh%d\" stroke=\"#ddd\"/>"
                "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%zu</text>\n",
                LEFT, y_of(plot, count), WIDTH, LEFT - 8, y_of(plot, count) + 4, count);
    fprintf(plot->stream,
            "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">CPU seconds for one query</text>\n"
            "<text transform=\"translate(20 %d) rotate(-90)\" text-anchor=\"middle\">"
            "queries decided</text>\n",
            LEFT + WIDTH / 2, TOP + HEIGHT + 42, TOP + HEIGHT / 2);
}

static void draw_variant(const struct plot *plot, const struct qv_ablation *ablation, size_t number,
                         double *times)
{
    const struct qv_variant *variant = &ablation->variants[number];
    size_t count = 0;
    for (size_t q = 0; q < ablation->query_count; q++)
        if (qv_result_decided(&variant->results[q]))
            times[count++] = seconds_of(&variant->results[q]);
    qsort(times, count, sizeof *times, qv_compare_doubles);
    int legend = TOP + 6 + LEGEND_LINE * (int)number;
    fprintf(plot->stream,
            "<path fill=\"none\" stroke-width=\"2\" stroke=\"%s\" stroke-dasharray=\"%s\" "
            "d=\"M%d %dh30M%d %d",
            colours[number % QV_COUNT(colours)], dashes[number % QV_COUNT(dashes)],
            LEFT + WIDTH + 20, legend, LEFT, TOP + HEIGHT);
    for (size_t k = 0; k < count; k++)
        fprintf(plot->stream, "H%.1fV%.1f", x_of(plot, times[k]), y_of(plot, k + 1));
    fprintf(plot->stream, "H%d\"/>\n<text x=\"%d\" y=\"%d\">", LEFT + WIDTH, LEFT + WIDTH + 58,
            legend + 4);
    qv_markup_text(plot->stream, variant->name);
    fprintf(plot->stream, " (%zu)</text>\n", count);
}

bool qv_cactus_write(const struct qv_ablation *ablation, const char *title, FILE *stream)
{
    double *times = malloc((ablation->query_count + 1) * sizeof *times);
    if (!times)
        return false;
    size_t letters = 0;
    for (size_t v = 0; v < ablation->count; v++)
        if (strlen(ablation->variants[v].name) > letters)
            letters = strlen(ablation->variants[v].name);
    size_t width = LEFT + WIDTH + 58 + LETTER * (letters + 8);
    size_t height = TOP + BOTTOM + (size_t)qv_max(HEIGHT, LEGEND_LINE * (double)ablation->count);
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%zu\" height=\"%zu\" "
            "viewBox=\"0 0 %zu %zu\" font-family=\"sans-serif\" font-size=\"13\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
            "<text x=\"%d\" y=\"24\" font-size=\"15\">",
            width, height, width, height, LEFT);
    qv_markup_text(stream, title);
    fputs("</text>\n", stream);
    struct plot plot = choose_axes(ablation, stream);
    draw_axes(&plot);
    for (size_t v = 0; v < ablation->count; v++)
        draw_variant(&plot, ablation, v, times);
    fputs("</svg>\n", stream);
    free(times);
    return true;
}
