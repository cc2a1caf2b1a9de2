#include "verify/region.h"

#include "base/vector.h"

#include <string.h>

/* Keeps a quotient such as (3/255) / (1/255) from falling just short of a whole number. */
#define SLACK (1 + 0x1p-48)

bool qv_sample_init(struct qv_sample *sample, size_t size, struct qv_arena *arena)
{
    *sample = (struct qv_sample){QV_NEW(arena, double, size), QV_NEW(arena, double, size)};
    return !qv_arena_failed(arena);
}

bool qv_region_init(struct qv_region *region, size_t size, struct qv_arena *arena)
{
    *region = (struct qv_region){QV_NEW(arena, double, size), QV_NEW(arena, double, size),
                                 QV_NEW(arena, double, size), QV_NEW(arena, double, size)};
    return !qv_arena_failed(arena);
}

double qv_float_floor(enum qv_type type, double value)
{
    if (type != QV_FLOAT32)
        return value;
    return qv_float32_floor(qv_min(value, FLT_MAX));
}

double qv_float_ceiling(enum qv_type type, double value)
{
    return -qv_float_floor(type, -value);
}

/* The values of the type on either side of the exact a + b. */
static struct qv_range bracket_sum(enum qv_type type, double a, double b)
{
    double sum = a + b;
    double taken = sum - a;
    double lost = (a - (sum - taken)) + (b - taken);
    return (struct qv_range){qv_float_floor(type, lost < 0 ? nextafter(sum, -INFINITY) : sum),
                             qv_float_ceiling(type, lost > 0 ? nextafter(sum, INFINITY) : sum)};
}

double qv_region_reach(const struct qv_units *units, struct qv_radius radius, size_t i)
{
    return radius.unit == QV_UNIT_LSB ? radius.value * units->step : radius.value / units->std[i];
}

double qv_region_shift(const struct qv_units *units, const struct qv_sample *sample,
                       struct qv_radius offset, size_t i)
{
    double value;
    if (units->quantised && offset.unit == QV_UNIT_LSB)
        value = sample->input[i] + offset.value;
    else if (units->whole && !units->quantised)
        value = sample->input[i] + trunc(qv_region_reach(units, offset, i) * SLACK);
    else
        value = qv_units_input(units, sample->normal[i] + qv_region_reach(units, offset, i));
    return qv_clamp(value, units->lower[i], units->upper[i]);
}

static void around_floats(struct qv_region *region, const struct qv_units *units,
                          const struct qv_sample *sample, struct qv_radius radius)
{
    enum qv_type type = units->port.type;
    for (size_t i = 0; i < units->size; i++) {
        double reach = qv_region_reach(units, radius, i);
        double input = sample->input[i];
        /* The user may measure from the sample before it was rounded, or after. */
        double least = qv_min(input, sample->normal[i]);
        double most = qv_max(input, sample->normal[i]);
        struct qv_range outer = {qv_units_input(units, least - reach),
                                 qv_units_input(units, most + reach)};
        if (units->ideal)
            outer = (struct qv_range){bracket_sum(type, least, -reach).lower,
                                      bracket_sum(type, most, reach).upper};
        region->lower[i] = qv_max(outer.lower, units->lower[i]);
        region->upper[i] = qv_min(outer.upper, units->upper[i]);
        double lower = bracket_sum(type, most, -reach).upper;
        double upper = bracket_sum(type, least, reach).lower;
        region->inner_lower[i] = qv_clamp(lower, region->lower[i], input);
        region->inner_upper[i] = qv_clamp(upper, input, region->upper[i]);
    }
}

/* Real inputs within the radius pass through the quantiser. */
static void around_quantised(struct qv_region *region, const struct qv_units *units,
                             const struct qv_sample *sample, struct qv_radius radius)
{
    for (size_t i = 0; i < units->size; i++) {
        double reach = qv_region_reach(units, radius, i);
        double lower = qv_units_input(units, sample->normal[i] - reach);
        double upper = qv_units_input(units, sample->normal[i] + reach);
        region->lower[i] = qv_clamp(lower, units->lower[i], sample->input[i]);
        region->upper[i] = qv_clamp(upper, sample->input[i], units->upper[i]);
    }
}

QV_VECTORISED static void around_whole(struct qv_region *region, const struct qv_units *units,
                                       const struct qv_sample *sample, struct qv_radius radius)
{
    bool steps = radius.unit == QV_UNIT_LSB;
    double length = steps && !units->quantised ? radius.value * units->step : radius.value;
    const double *std = units->std;
    const double *input = sample->input;
    const double *least = units->lower;
    const double *most = units->upper;
    double *lower = region->lower;
    double *upper = region->upper;
#pragma omp simd
    for (size_t i = 0; i < units->size; i++) {
        double reach = floor((steps ? length : length / std[i]) * SLACK);
        lower[i] = qv_max(input[i] - reach, least[i]);
        upper[i] = qv_min(input[i] + reach, most[i]);
    }
}

void qv_region_around(struct qv_region *region, const struct qv_units *units,
                      const struct qv_sample *sample, struct qv_radius radius)
{
    if (!units->whole) {
        around_floats(region, units, sample, radius);
        return;
    }
    if (units->quantised && radius.unit == QV_UNIT_REAL)
        around_quantised(region, units, sample, radius);
    else
        around_whole(region, units, sample, radius);
    memcpy(region->inner_lower, region->lower, units->size * sizeof *region->lower);
    memcpy(region->inner_upper, region->upper, units->size * sizeof *region->upper);
}
