#include "verify/inputs.h"

#include "base/vector.h"
#include "read/model.h"
#include "run/convert.h"

#include <string.h>

enum { BLOCK_BYTES = 1 << 15 };

static bool settle_type(struct qv_inputs *inputs, const struct qv_options *options,
                        struct qv_error *error)
{
    const struct qv_units *units = inputs->units;
    const struct qv_samples *samples = &inputs->samples;
    enum qv_type type = samples->values.type;
    if (!qv_type_integer(type) || options->scale.text || (units->whole && !units->quantised))
        return true;
    const char *kind = samples->text ? "whole numbers" : qv_type_name(type);
    const char *wanted = qv_type_name(units->port.type);
    if (!units->quantised)
        return qv_fail(error,
                       "the samples are %s but the model takes %s. Add --scale (such as 1/255, or "
                       "1) to make them real values, or --integer-inputs if the model only ever "
                       "sees whole numbers",
                       kind, wanted);
    struct qv_range range = qv_type_range(units->port.type);
    inputs->ready =
        samples->text ? qv_range_inside(samples->range, range) : type == units->port.type;
    if (!inputs->ready)
        return qv_fail(error,
                       "the samples are %s%s but the model takes %s, which stands for real values "
                       "from %.4g to %.4g. Add --scale (such as 1/255, or 1) to make them real "
                       "values, which then pass through its quantiser",
                       kind, samples->text ? " that do not all fit," : "", wanted,
                       qv_units_normal(units, range.lower), qv_units_normal(units, range.upper));
    bool normalised = (options->mean.given && !options->mean.carried) ||
                      (options->std.given && !options->std.carried);
    return !normalised ||
           qv_fail(error,
                   "samples of the model's own type, %s, are taken as they are. Add --scale to "
                   "make them real values that --mean and --std apply to",
                   wanted);
}

static bool same_shape(const struct qv_shape *a, const struct qv_shape *b)
{
    return a->rank == b->rank && memcmp(a->axis, b->axis, a->rank * sizeof *a->axis) == 0;
}

static bool same_axes(const struct qv_shape *a, const struct qv_shape *b)
{
    for (size_t k = 0; a->rank == b->rank && k < a->rank; k++) {
        int surplus = 0;
        for (size_t j = 0; j < a->rank; j++)
            surplus += (a->axis[j] == a->axis[k]) - (b->axis[j] == a->axis[k]);
        if (surplus)
            return false;
    }
    return a->rank == b->rank;
}

/* The shape that samples in `layout` have for a model in the other one. */
static struct qv_shape in_layout(const struct qv_shape *model, enum qv_layout layout)
{
    struct qv_shape moved = *model;
    size_t shift = layout == QV_LAYOUT_HWC ? 1 : model->rank - 1;
    for (size_t k = 0; k < model->rank; k++)
        moved.axis[k] = model->axis[(k + shift) % model->rank];
    return moved;
}

static bool settle_axes(struct qv_inputs *inputs, const struct qv_options *options,
                        struct qv_error *error)
{
    const struct qv_port *port = &inputs->units->port;
    struct qv_shape given = qv_shape_squeeze(&inputs->samples.values.shape, 1);
    struct qv_shape wanted = qv_shape_squeeze(&port->shape, 0);
    enum qv_layout layout = inputs->samples.image ? QV_LAYOUT_HWC : QV_LAYOUT_NONE;
    if (options->layout.given && !inputs->samples.image)
        layout = options->layout.whole == QV_CHOICE_HWC ? QV_LAYOUT_HWC : QV_LAYOUT_CHW;

    if (options->layout.given && wanted.rank < 2 && given.rank > 2)
        return qv_fail(error, "the model's input is flat, so --layout has no axis order to match; "
                              "leave it out to take the values in row-major order");
    bool other =
        port->layout != QV_LAYOUT_NONE ? port->layout != layout : !same_shape(&given, &wanted);
    if (layout != QV_LAYOUT_NONE && other && wanted.rank > 1) {
        struct qv_shape moved = in_layout(&port->shape, layout);
        inputs->columns = layout == QV_LAYOUT_HWC ? moved.axis[moved.rank - 1]
                                                  : inputs->units->size / moved.axis[0];
        wanted = qv_shape_squeeze(&moved, 0);
    }
    if (same_shape(&given, &wanted) || !same_axes(&given, &wanted))
        return true;
    return qv_fail(error,
                   "each sample has shape %s, which is the model's %s in another axis order. %s",
                   qv_shape_tuple(&given).text, qv_shape_tuple(&port->shape).text,
                   layout != QV_LAYOUT_NONE
                       ? "--layout only moves the channels, and that does not make them agree"
                       : "Say which the samples have: --layout hwc or --layout chw");
}

/* Data may stray beyond what a quantiser was calibrated on, but not by half its width. */
static struct qv_range plausible(const struct qv_units *units)
{
    struct qv_range type = qv_type_range(units->port.type);
    if (!units->quantised)
        return type;
    double slack = units->port.scale > 0 ? (type.upper - type.lower) / 2 : 0;
    return (struct qv_range){qv_units_normal(units, type.lower - slack),
                             qv_units_normal(units, type.upper + slack)};
}

static void settle_scaling(struct qv_inputs *inputs)
{
    const struct qv_units *units = inputs->units;
    inputs->uniform = true;
    for (size_t i = 1; i < units->size; i++)
        inputs->uniform &= units->mean[i] == units->mean[0] && units->std[i] == units->std[0];
    inputs->unscaled = inputs->uniform && units->mean[0] == 0 && units->std[0] == 1 &&
                       units->scale.above == 1 && units->scale.below == 1;
}

bool qv_inputs_read(struct qv_inputs *inputs, const char *path, const struct qv_units *units,
                    const struct qv_options *options, struct qv_error *error)
{
    *inputs = (struct qv_inputs){.units = units, .name = path, .plausible = plausible(units)};
    if (!qv_samples_read(path, units->size, &inputs->samples, error)) {
        *inputs = (struct qv_inputs){0};
        return false;
    }
    inputs->count = inputs->samples.values.shape.axis[0];
    if (!settle_axes(inputs, options, error) || !settle_type(inputs, options, error))
        return qv_fail_in(error, "%s", path);
    settle_scaling(inputs);
    return true;
}

void qv_inputs_borrow(struct qv_inputs *inputs, const struct qv_array *values, bool ready,
                      const char *name, const struct qv_units *units)
{
    *inputs = (struct qv_inputs){.units = units,
                                 .name = name,
                                 .samples.values = *values,
                                 .borrowed = true,
                                 .plausible = plausible(units),
                                 .count = qv_shape_size(&values->shape) / units->size,
                                 .ready = ready,
                                 .uniform = true,
                                 .unscaled = true};
}

void qv_inputs_release(struct qv_inputs *inputs)
{
    if (!inputs->borrowed)
        qv_samples_release(&inputs->samples);
    *inputs = (struct qv_inputs){0};
}

QV_VECTORISED static void normalise(const struct qv_units *units, const double *raw, double *normal)
{
    struct qv_fraction scale = units->scale;
    const double *mean = units->mean;
    const double *std = units->std;
#pragma omp simd
    for (size_t i = 0; i < units->size; i++)
        normal[i] = (raw[i] * scale.above / scale.below - mean[i]) / std[i];
}

QV_VECTORISED static void dequantise(const struct qv_units *units, const double *input,
                                     double *normal)
{
    double zero = units->quantised ? units->zero : 0;
    double step = units->quantised ? units->step : 1;
#pragma omp simd
    for (size_t i = 0; i < units->size; i++)
        normal[i] = (input[i] - zero) * step;
}

QV_VECTORISED static void round_floats(const double *normal, size_t size, bool float32,
                                       double *input)
{
#pragma omp simd
    for (size_t i = 0; i < size; i++)
        input[i] = float32 ? (float)normal[i] : normal[i];
}

static void round_to_inputs(const struct qv_units *units, const double *normal, double *input)
{
    if (!units->quantised)
        round_floats(normal, units->size, units->port.type == QV_FLOAT32, input);
    else if (units->rule.rounding != QV_ROUND_NONE)
        qv_rule_quantise(&units->rule, normal, units->size, input);
    else
        for (size_t i = 0; i < units->size; i++)
            input[i] = qv_units_input(units, normal[i]);
}

/* The row as the file holds it. */
static void load_raw(const struct qv_inputs *inputs, size_t row, double *raw)
{
    const struct qv_array *values = &inputs->samples.values;
    size_t size = inputs->units->size;
    size_t width = qv_type_size(values->type);
    const char *packed = (const char *)values->data + row * size * width;
    char room[BLOCK_BYTES];
    for (size_t done = 0, count; done < size; done += count) {
        count = size - done < sizeof room / width ? size - done : sizeof room / width;
        qv_convert(
            values->type,
            qv_store_view(&inputs->samples.store, packed + done * width, count * width, room),
            QV_FLOAT64, raw + done, count, 0);
    }
}

bool qv_inputs_check_unchanged(const struct qv_inputs *inputs, struct qv_error *error)
{
    return !qv_store_changed(&inputs->samples.store) ||
           qv_fail(error, "%s: the file was changed while its samples were in use", inputs->name);
}

/* Starts from the values of the file, in `sample->input`. */
static void convert_sample(const struct qv_inputs *inputs, const struct qv_units *units,
                           struct qv_sample *sample)
{
    if (inputs->ready)
        dequantise(units, sample->input, sample->normal);
    else if (inputs->unscaled)
        memcpy(sample->normal, sample->input, units->size * sizeof *sample->normal);
    else
        normalise(units, sample->input, sample->normal);
    if (!inputs->ready || !units->quantised)
        round_to_inputs(units, sample->normal, sample->input);
}

void qv_inputs_load(const struct qv_inputs *inputs, size_t row, struct qv_sample *sample)
{
    const struct qv_units *units = inputs->units;
    load_raw(inputs, row, inputs->columns ? sample->normal : sample->input);
    for (size_t c = 0, at = 0; c < inputs->columns; c++)
        for (size_t i = c; i < units->size; i += inputs->columns)
            sample->input[at++] = sample->normal[i];
    convert_sample(inputs, units, sample);
}

bool qv_inputs_tabulate(const struct qv_inputs *inputs, double table[256])
{
    enum qv_type type = inputs->samples.values.type;
    if (qv_type_size(type) > 1 || !inputs->uniform || inputs->columns)
        return false;
    struct qv_units one = *inputs->units;
    one.size = 1;
    for (size_t byte = 0; byte <= UINT8_MAX; byte++) {
        qv_type_load(type, &(uint8_t){(uint8_t)byte}, 1, &table[byte]);
        convert_sample(inputs, &one, &(struct qv_sample){&table[byte], &(double){0}});
    }
    return true;
}

/* The values that must be whole if the input is. Only a quantiser may round a sample. */
static const double *to_be_whole(const struct qv_inputs *inputs, const struct qv_sample *sample)
{
    const struct qv_units *units = inputs->units;
    bool unrounded = units->quantised && !inputs->ready && units->port.scale <= 0;
    return unrounded ? sample->normal : sample->input;
}

/* The first element that is not valid, or the size. */
QV_VECTORISED static size_t first_invalid(const struct qv_units *units,
                                          const struct qv_sample *sample, struct qv_range normals,
                                          const double *whole)
{
    const double *input = sample->input;
    const double *normal = sample->normal;
    const double *lower = units->lower;
    const double *upper = units->upper;
    double slack = units->whole ? 0 : 1;
    size_t size = units->size;
    size_t first = size;
#pragma omp simd reduction(min : first)
    for (size_t i = 0; i < size; i++) {
        int valid = (normal[i] >= normals.lower) & (normal[i] <= normals.upper) &
                    (input[i] >= lower[i]) & (input[i] <= upper[i]) &
                    (whole[i] - floor(whole[i]) <= slack);
        size_t at = valid ? size : i;
        first = at < first ? at : first;
    }
    return first;
}

static bool explain_invalid(const struct qv_inputs *inputs, const struct qv_sample *sample,
                            size_t i, struct qv_error *error)
{
    const struct qv_units *units = inputs->units;
    const double *whole = to_be_whole(inputs, sample);
    double normal = sample->normal[i];
    bool far = normal < inputs->plausible.lower || normal > inputs->plausible.upper;
    struct qv_range type = qv_type_range(units->port.type);
    if (!isfinite(normal))
        return qv_fail(error, "the value is %s", isnan(normal) ? "NaN" : "infinite");
    if (!units->quantised && fabs(normal) > type.upper)
        return qv_fail(error, "%g is too large for %s", normal, qv_type_name(units->port.type));
    if (far && !units->quantised)
        return qv_fail(
            error,
            "the real value %g lies far outside the range of the model's input quantiser, whose "
            "step is %.4g; check --scale, --mean and --std, or allow it with --range",
            normal, units->step);
    if (far && !inputs->ready)
        return qv_fail(error,
                       "the real value %g lies far outside the range of the model's input "
                       "quantiser, %.4g to %.4g; check --scale, --mean and --std",
                       normal, qv_units_normal(units, type.lower),
                       qv_units_normal(units, type.upper));
    if (units->whole && whole[i] != floor(whole[i]))
        return qv_fail(error, "%g is not a whole number, which %s", whole[i],
                       units->quantised ? "the input needs" : "--integer-inputs promises");
    if (units->source != QV_RANGE_OPTION)
        return qv_fail(error, "%g lies outside the model's input range %g:%g", sample->input[i],
                       units->lower[i], units->upper[i]);
    return qv_fail(error,
                   "the sample lies outside --range: the model receives %g, where %g to %g is "
                   "valid. --range has the units of --eps, unless it ends in lsb or real",
                   sample->input[i], units->lower[i], units->upper[i]);
}

bool qv_inputs_check(const struct qv_inputs *inputs, size_t row, struct qv_sample *sample,
                     struct qv_error *error)
{
    qv_inputs_load(inputs, row, sample);
    size_t i = first_invalid(inputs->units, sample, inputs->plausible, to_be_whole(inputs, sample));
    return i == inputs->units->size || explain_invalid(inputs, sample, i, error) ||
           qv_fail_in(error, "%s: row %zu, element %zu", inputs->name, row, i);
}

bool qv_inputs_plain(const struct qv_inputs *inputs)
{
    return (inputs->ready || (inputs->unscaled && !inputs->units->quantised)) && !inputs->columns &&
           inputs->samples.values.type == inputs->units->port.type;
}

QV_VECTORISED static struct qv_range cover(struct qv_range hull, const double *values, size_t size)
{
    double lower = hull.lower;
    double upper = hull.upper;
#pragma omp simd reduction(min : lower) reduction(max : upper)
    for (size_t i = 0; i < size; i++) {
        bool finite = fabs(values[i]) <= DBL_MAX;
        lower = qv_min(finite ? values[i] : INFINITY, lower);
        upper = qv_max(finite ? values[i] : -INFINITY, upper);
    }
    return (struct qv_range){lower, upper};
}

QV_VECTORISED static bool all_finite(const char *floats, size_t count)
{
    uint32_t greatest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, floats + i * sizeof bits, sizeof bits);
        greatest = bits << 1 > greatest ? bits << 1 : greatest;
    }
    return greatest < 0xffU << 24;
}

static bool all_samples_finite(const struct qv_samples *samples)
{
    char room[BLOCK_BYTES];
    const char *at = samples->values.data;
    for (size_t left = qv_array_bytes(&samples->values), step; left; left -= step, at += step) {
        step = left < sizeof room ? left : sizeof room;
        if (!all_finite(qv_store_view(&samples->store, at, step, room), step / sizeof(float)))
            return false;
    }
    return true;
}

bool qv_inputs_valid_by_type(const struct qv_inputs *inputs)
{
    const struct qv_units *units = inputs->units;
    const struct qv_array *values = &inputs->samples.values;
    if (!qv_inputs_plain(inputs) || units->source != QV_RANGE_TYPE ||
        qv_type_size(values->type) > sizeof(float))
        return false;
    return units->quantised || (!units->whole && qv_range_inside(units->range, inputs->plausible) &&
                                all_samples_finite(&inputs->samples));
}

QV_VECTORISED static bool all_within(struct qv_range range, const double *values, size_t size)
{
    int64_t outside = 0;
#pragma omp simd reduction(| : outside)
    for (size_t i = 0; i < size; i++)
        outside |= !((values[i] >= range.lower) & (values[i] <= range.upper));
    return !outside;
}

/* Whether, in each element, any value that the file can hold between two valid ones is valid.
 * Scaling and rounding keep the order, so only whole numbers stand in the way. */
static bool valid_values_form_ranges(const struct qv_inputs *inputs)
{
    const struct qv_units *units = inputs->units;
    bool rounded = qv_port_quantises(&units->port) && !inputs->ready;
    bool whole =
        qv_type_integer(inputs->samples.values.type) && (inputs->ready || inputs->unscaled);
    return !units->whole || rounded || whole;
}

static bool elements_alike(const struct qv_inputs *inputs)
{
    const struct qv_units *units = inputs->units;
    bool alike = inputs->ready || inputs->uniform;
    for (size_t i = 1; i < units->size; i++)
        alike &= units->lower[i] == units->lower[0] && units->upper[i] == units->upper[0];
    return alike;
}

static bool valid_everywhere(const struct qv_inputs *inputs, double raw, struct qv_sample *scratch)
{
    const struct qv_units *units = inputs->units;
    for (size_t i = 0; i < units->size; i++)
        scratch->input[i] = raw;
    convert_sample(inputs, units, scratch);
    return first_invalid(units, scratch, inputs->plausible, to_be_whole(inputs, scratch)) ==
           units->size;
}

bool qv_inputs_check_rows(const struct qv_inputs *inputs, const size_t *rows, size_t count,
                          struct qv_sample *scratch, struct qv_error *error)
{
    const struct qv_units *units = inputs->units;
    if (qv_inputs_valid_by_type(inputs))
        return true;
    enum qv_type type = inputs->samples.values.type;
    bool ranged = valid_values_form_ranges(inputs);
    if (ranged && qv_type_integer(type) &&
        valid_everywhere(inputs, qv_type_range(type).lower, scratch) &&
        valid_everywhere(inputs, qv_type_range(type).upper, scratch))
        return true;
    ranged = ranged && elements_alike(inputs);
    struct qv_range passed = QV_NOTHING;
    for (size_t r = 0; r < count; r++) {
        size_t row = rows ? rows[r] : r;
        if (ranged) {
            load_raw(inputs, row, scratch->input);
            if (all_within(passed, scratch->input, units->size))
                continue;
            passed = cover(passed, scratch->input, units->size);
        }
        if (!qv_inputs_check(inputs, row, scratch, error))
            return false;
    }
    return true;
}

struct qv_range qv_inputs_hull(const struct qv_inputs *inputs, struct qv_sample *scratch)
{
    struct qv_range hull = QV_NOTHING;
    for (size_t row = 0; row < inputs->count; row++) {
        qv_inputs_load(inputs, row, scratch);
        hull = cover(hull, scratch->input, inputs->units->size);
    }
    return hull;
}
