#include "verify/pattern/pattern.h"

#include <stdio.h>

enum { LEAST_GUESSED_SIDE = 8, MOST_GUESSED_CHANNELS = 4 };

/* A model that does not state its layout has that of the samples, or the other one if they were
 * transposed for it. */
static enum qv_layout layout_of(const struct qv_plan *plan)
{
    const struct qv_option *stated = &plan->options->layout;
    bool image = plan->inputs.samples.image;
    if (plan->units.port.layout != QV_LAYOUT_NONE || !(image || stated->given))
        return plan->units.port.layout;
    bool planar = !image && stated->whole == QV_CHOICE_CHW;
    return planar != (plan->inputs.columns > 0) ? QV_LAYOUT_CHW : QV_LAYOUT_HWC;
}

static bool parse_grid(const struct qv_plan *plan, struct qv_grid *grid, struct qv_error *error)
{
    const char *text = plan->options->grid.text;
    uint64_t axes[3] = {0, 0, 1};
    const char *next = qv_whole_scan(text, &axes[0]);
    for (size_t k = 1; next && k < QV_COUNT(axes) && (*next == 'x' || *next == 'X'); k++)
        next = qv_whole_scan(next + 1, &axes[k]);
    if (!next || *next || !axes[1])
        return qv_fail(error, "--grid: '%s' is not a size such as 28x28 or 32x32x3", text);
    if ((double)axes[0] * (double)axes[1] * (double)axes[2] != (double)plan->units.size)
        return qv_fail(error, "--grid: %s does not hold the input's %zu values", text,
                       plan->units.size);
    *grid = (struct qv_grid){axes[0], axes[1], axes[2], layout_of(plan) == QV_LAYOUT_CHW};
    return true;
}

/* False if the shape is flat, or has more than three axes that matter. */
static bool grid_of_shape(const size_t *axis, size_t rank, enum qv_layout layout,
                          struct qv_grid *grid)
{
    for (; rank > 3 && axis[0] == 1; rank--)
        axis++;
    bool first_is_channels =
        rank == 3 && axis[0] <= MOST_GUESSED_CHANNELS && axis[2] > MOST_GUESSED_CHANNELS;
    bool planar = layout == QV_LAYOUT_CHW || (layout == QV_LAYOUT_NONE && first_is_channels);
    if (rank == 2)
        *grid = (struct qv_grid){axis[0], axis[1], 1, false};
    else if (rank == 3)
        *grid = planar ? (struct qv_grid){axis[1], axis[2], axis[0], true}
                       : (struct qv_grid){axis[0], axis[1], axis[2], false};
    return rank == 3 || (rank == 2 && axis[0] > 1 && axis[1] > 1);
}

/* A flat input has the shape of its samples, or failing that is a square or a line. */
static bool find_grid(const struct qv_plan *plan, struct qv_grid *grid, struct qv_error *error)
{
    const struct qv_port *port = &plan->units.port;
    const struct qv_shape *samples = &plan->inputs.samples.values.shape;
    size_t size = plan->units.size;
    if (plan->options->grid.text)
        return parse_grid(plan, grid, error);
    /* Samples with one channel fit both layouts, and so tell nothing of the model's. */
    size_t long_axes = 0;
    for (size_t k = 0; k < port->shape.rank; k++)
        long_axes += port->shape.axis[k] > 1;
    if (grid_of_shape(port->shape.axis, port->shape.rank,
                      long_axes > 2 ? layout_of(plan) : port->layout, grid))
        return true;
    if (port->shape.rank > 3)
        return qv_fail(error, "an input of shape %s is no image; give its positions with --grid",
                       qv_shape_tuple(&port->shape).text);
    if (samples->rank > 2 && !plan->inputs.columns &&
        grid_of_shape(samples->axis + 1, samples->rank - 1,
                      plan->inputs.samples.image ? QV_LAYOUT_HWC : QV_LAYOUT_NONE, grid) &&
        qv_grid_positions(grid) * grid->channels == size)
        return true;
    size_t side = (size_t)sqrt((double)size);
    bool square = side >= LEAST_GUESSED_SIDE && side * side == size;
    *grid = (struct qv_grid){square ? side : 1, square ? side : size, 1, false};
    return true;
}

struct qv_range qv_pattern_span(const struct qv_graph *graph, const struct qv_units *units)
{
    double step = units->step;
    if (units->whole || step <= 0 || !qv_graph_feeds_next_only(graph, 0) ||
        graph->nodes[1].kind != QV_MAP)
        return QV_EVERYTHING;
    const struct qv_map *map = &graph->nodes[1].map;
    struct qv_range span = {0, 0};
    for (const struct qv_table *table = map->tables; table < map->tables + map->period; table++) {
        if (table->slope)
            return QV_EVERYTHING;
        span = qv_range_cover(span, qv_table_start(table, 1) - step);
        span = qv_range_cover(span, qv_table_start(table, table->pieces - 1) + step);
    }
    return (struct qv_range){qv_float_floor(graph->input.type, span.lower),
                             qv_float_ceiling(graph->input.type, span.upper)};
}

static bool set_free(struct qv_plan *plan, struct qv_pattern *pattern, struct qv_error *error)
{
    struct qv_units *units = &plan->units;
    pattern->freely = true;
    if (!units->quantised && units->source == QV_RANGE_TYPE) {
        pattern->span = qv_pattern_span(qv_plan_graph(plan), units);
        /* A second model may tell inputs apart that the first one's quantiser does not. */
        if (!isfinite(qv_range_magnitude(pattern->span)) || plan->purpose == QV_PURPOSE_COMPARE)
            return qv_fail(error,
                           "--%s would let a float input take any value. Give the valid ones, such "
                           "as --range 0:1, or a radius with --eps",
                           pattern->name);
    }
    struct qv_radius radius = {INFINITY, qv_units_of(NULL, &units->port)};
    units->radius_count = 1;
    units->radii = qv_arena_copy(&plan->arena, &radius, 1, sizeof radius);
    return units->radii || qv_fail_memory(error);
}

static bool read_positions(struct qv_plan *plan, struct qv_pattern *pattern, uint64_t size,
                           struct qv_error *error)
{
    const struct qv_grid *grid = &pattern->grid;
    if (!find_grid(plan, &pattern->grid, error))
        return false;
    size_t side = grid->height > grid->width ? grid->height : grid->width;
    size_t most = pattern->kind == QV_PATTERN_PATCH ? side : qv_grid_positions(grid);
    if (size < 1 || size > most)
        return qv_fail(error, "--%s: %ju is not from 1 to %zu, as the input has %zux%zu positions",
                       pattern->name, (uintmax_t)size, most, grid->height, grid->width);
    pattern->size = (size_t)size;
    bool frees = plan->purpose == QV_PURPOSE_VERIFY || plan->purpose == QV_PURPOSE_COMPARE;
    return plan->units.radius_count || !frees || set_free(plan, pattern, error);
}

static void describe(struct qv_pattern *pattern)
{
    const struct qv_grid *grid = &pattern->grid;
    if (pattern->kind == QV_PATTERN_BRIGHTNESS) {
        snprintf(pattern->text, sizeof pattern->text,
                 "brightness: one offset, up to eps either way, on every input");
        return;
    }
    struct qv_span spans[2];
    struct qv_subset subset = qv_pattern_subset(pattern, NULL, spans);
    size_t length =
        (size_t)(subset.tall ? snprintf(pattern->text, sizeof pattern->text,
                                        "patch: any one %zux%zu window", subset.tall, subset.wide)
                             : snprintf(pattern->text, sizeof pattern->text, "pixels: any %zu",
                                        pattern->size));
    snprintf(pattern->text + length, sizeof pattern->text - length,
             " of %zux%zu positions with %zu channel%s, changed %s", grid->height, grid->width,
             grid->channels, grid->channels == 1 ? "" : "s",
             pattern->freely ? "freely" : "by up to eps");
}

bool qv_pattern_read(struct qv_plan *plan, struct qv_error *error)
{
    static const char *const names[] = {"patch", "pixels", "brightness"};
    const struct qv_options *options = plan->options;
    const struct qv_option *const kinds[] = {&options->patch, &options->pixels,
                                             &options->brightness};
    struct qv_pattern pattern = {.span = QV_EVERYTHING};
    for (size_t k = 0; k < QV_COUNT(names); k++) {
        if (kinds[k]->text && pattern.name)
            return qv_fail(error, "--%s and --%s are two regions; give one", pattern.name,
                           names[k]);
        pattern.kind = kinds[k]->text ? (enum qv_pattern_kind)k : pattern.kind;
        pattern.name = kinds[k]->text ? names[k] : pattern.name;
    }
    bool positions = pattern.name && pattern.kind != QV_PATTERN_BRIGHTNESS;
    if (!positions && options->grid.text && !options->grid.carried)
        return qv_fail(error, "--grid applies to --patch and --pixels, and neither is given");
    if (!pattern.name)
        return true;
    if (plan->purpose == QV_PURPOSE_OPTIMIZE)
        return qv_fail(error, "--%s applies to verify, radius and compare only", pattern.name);
    if (plan->purpose == QV_PURPOSE_COMPARE && !plan->row_count)
        return qv_fail(error, "--%s is a region around samples, and there are none. Add --inputs",
                       pattern.name);
    if (plan->trust == QV_TRUST_CHECKED || options->certificates.text)
        return qv_fail(
            error,
            "certificates cover one box, so --%s cannot go with --certificates or --trust checked. "
            "Its proofs have the trust sound, and --counterexamples writes the inputs that break "
            "it",
            pattern.name);
    if (!positions && options->eps.text)
        return qv_fail(error, "--brightness is its own radius, so it cannot go with --eps");
    if (positions && !read_positions(plan, &pattern, kinds[pattern.kind]->whole, error))
        return false;
    describe(&pattern);
    plan->pattern = qv_arena_copy(&plan->arena, &pattern, 1, sizeof pattern);
    return plan->pattern || qv_fail_memory(error);
}

void qv_pattern_trim(const struct qv_pattern *pattern, struct qv_region *region,
                     const double *sample, size_t size)
{
    for (size_t i = 0; pattern && isfinite(pattern->span.lower) && i < size; i++) {
        region->inner_lower[i] = qv_clamp(pattern->span.lower, region->inner_lower[i], sample[i]);
        region->inner_upper[i] = qv_clamp(pattern->span.upper, sample[i], region->inner_upper[i]);
    }
}

struct qv_subset qv_pattern_subset(const struct qv_pattern *pattern, const double *centre,
                                   struct qv_span spans[2])
{
    const struct qv_grid *grid = &pattern->grid;
    struct qv_subset subset = {.grid = *grid, .centre = centre, .span_count = 1, .spans = spans};
    spans[0] = (struct qv_span){0, (uint32_t)qv_grid_positions(grid), (uint32_t)pattern->size};
    if (pattern->kind == QV_PATTERN_PIXELS)
        return subset;
    subset.tall = pattern->size < grid->height ? pattern->size : grid->height;
    subset.wide = pattern->size < grid->width ? pattern->size : grid->width;
    subset.span_count = 2;
    spans[0] = (struct qv_span){0, (uint32_t)(grid->height - subset.tall + 1), 1};
    spans[1] = (struct qv_span){0, (uint32_t)(grid->width - subset.wide + 1), 1};
    return subset;
}
