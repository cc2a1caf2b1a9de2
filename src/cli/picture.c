#include "cli/picture.h"

enum { MOST_CHANNELS = 4, LEAST_GUESSED_SIDE = 16 };

static bool picture_of_shape(const size_t *axis, size_t rank, enum qv_layout layout,
                             struct qv_picture *picture)
{
    if (rank == 2)
        *picture = (struct qv_picture){axis[0], axis[1], 1, false};
    else if (rank == 3 && layout != QV_LAYOUT_CHW && axis[2] <= MOST_CHANNELS)
        *picture = (struct qv_picture){axis[0], axis[1], axis[2], false};
    else if (rank == 3 && layout != QV_LAYOUT_HWC && axis[0] <= MOST_CHANNELS)
        *picture = (struct qv_picture){axis[1], axis[2], axis[0], true};
    else
        return false;
    return picture->height > 1 && picture->width > 1;
}

/* A flat input has the shape of its samples, or failing that may be a square. */
bool qv_picture_find(const struct qv_plan *plan, struct qv_picture *picture)
{
    const struct qv_port *port = &plan->units.port;
    const struct qv_shape *samples = &plan->inputs.samples.values.shape;
    size_t side = (size_t)sqrt((double)plan->units.size);
    if (port->shape.rank > 1)
        return picture_of_shape(port->shape.axis, port->shape.rank, port->layout, picture);
    if (samples->rank > 2)
        return picture_of_shape(samples->axis + 1, samples->rank - 1, QV_LAYOUT_NONE, picture);
    *picture = (struct qv_picture){side, side, 1, false};
    return side >= LEAST_GUESSED_SIDE && side * side == plan->units.size;
}

/* Turns an input into brightness from 0 to 255: the samples' own pixels where they were pixels. */
static void shade(const struct qv_plan *plan, const double *input, double *shades)
{
    const struct qv_units *units = &plan->units;
    const struct qv_inputs *inputs = &plan->inputs;
    struct qv_range seen = QV_NOTHING;
    for (size_t i = 0; i < units->size; i++) {
        shades[i] = qv_units_normal(units, input[i]) * units->std[i] + units->mean[i];
        seen = qv_range_cover(seen, shades[i]);
    }
    struct qv_range range = qv_units_range_in(units, QV_UNIT_REAL);
    if (inputs->count && !inputs->ready && inputs->samples.values.type == QV_UINT8 &&
        plan->options->scale.text)
        range = (struct qv_range){0, UINT8_MAX * units->scale.above / units->scale.below};
    else if (isinf(range.upper))
        range = seen;
    double factor = range.upper > range.lower ? UINT8_MAX / (range.upper - range.lower) : 0;
    for (size_t i = 0; i < units->size; i++)
        shades[i] = qv_clamp(round((shades[i] - range.lower) * factor), 0, UINT8_MAX);
}

struct qv_array qv_picture_draw(const struct qv_plan *plan, const struct qv_picture *picture,
                                const double *input, struct qv_arena *arena)
{
    size_t size = plan->units.size;
    size_t cells = size / picture->channels;
    double *shades = QV_NEW(arena, double, size);
    uint8_t *pixels = shades ? QV_NEW(arena, uint8_t, size) : NULL;
    if (pixels)
        shade(plan, input, shades);
    for (size_t i = 0; pixels && i < size; i++)
        pixels[picture->planar ? i % cells * picture->channels + i / cells : i] =
            (uint8_t)shades[i];
    return (struct qv_array){
        QV_UINT8, {3, {picture->height, picture->width, picture->channels}}, pixels};
}
