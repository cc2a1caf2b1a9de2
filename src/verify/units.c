#include "verify/units.h"

#include <string.h>

const char *qv_unit_name(enum qv_unit unit)
{
    return unit == QV_UNIT_LSB ? "lsb" : unit == QV_UNIT_REAL ? "real" : "";
}

static const char *scan_amount(const char *text, double *value, enum qv_unit *unit)
{
    *unit = QV_UNIT_BARE;
    text = qv_number_scan(text, value);
    for (enum qv_unit named = QV_UNIT_LSB; text && named <= QV_UNIT_REAL; named++) {
        size_t length = strlen(qv_unit_name(named));
        if (strncmp(text, qv_unit_name(named), length) == 0) {
            *unit = named;
            return text + length;
        }
    }
    return text;
}

static enum qv_unit resolve(enum qv_unit unit, const struct qv_port *port)
{
    return unit != QV_UNIT_BARE ? unit : qv_type_integer(port->type) ? QV_UNIT_LSB : QV_UNIT_REAL;
}

enum qv_unit qv_units_of(const char *eps, const struct qv_port *port)
{
    double value;
    enum qv_unit unit = QV_UNIT_BARE;
    if (eps)
        scan_amount(eps, &value, &unit);
    return resolve(unit, port);
}

bool qv_units_whole_radii(const struct qv_units *units, enum qv_unit unit)
{
    for (size_t i = 0; unit == QV_UNIT_REAL && i < units->size; i++)
        if (!units->whole || units->quantised || units->std[i] != 1)
            return false;
    return true;
}

double qv_units_input(const struct qv_units *units, double normal)
{
    struct qv_range type = qv_type_range(units->port.type);
    if (units->quantised && units->rule.rounding != QV_ROUND_NONE)
        return qv_rule_apply(&units->rule, (float)qv_clamp(normal, -FLT_MAX, FLT_MAX));
    if (units->quantised)
        normal = round(normal / units->step) + units->zero;
    normal = qv_clamp(normal, type.lower, type.upper);
    return units->port.type == QV_FLOAT32 ? (float)normal : normal;
}

double qv_units_normal(const struct qv_units *units, double input)
{
    return units->quantised ? (input - units->zero) * units->step : input;
}

static void find_quantiser(struct qv_units *units, enum qv_runtime runtime)
{
    const struct qv_port *port = &units->port;
    units->step = port->scale > 0 ? port->scale : units->whole;
    units->zero = port->scale > 0 ? port->zero : 0;
    if (!units->quantised || port->scale <= 0 || qv_type_size(port->type) > 2)
        return;
    struct qv_range type = qv_type_range(port->type);
    struct qv_rule rule = {.rounding = runtime == QV_ONNXRUNTIME ? QV_ROUND_QUANT_EVEN
                                                                 : QV_ROUND_QUANT_AWAY,
                           .scale = (float)qv_min(port->scale, FLT_MAX),
                           .zero = (int32_t)qv_clamp(port->zero, INT32_MIN, INT32_MAX),
                           .low = (int32_t)type.lower,
                           .high = (int32_t)type.upper};
    if (qv_rule_valid(&rule))
        units->rule = rule;
}

/* How many elements in a row share one entry of a list of `count`, or 0 if it does not fit. */
static size_t channel_stride(const struct qv_units *units, const struct qv_options *options,
                             size_t count)
{
    const struct qv_shape *shape = &units->port.shape;
    enum qv_layout layout = units->port.layout;
    if (count == 1 || count == units->size)
        return 1;
    bool last = layout != QV_LAYOUT_CHW && shape->axis[shape->rank - 1] == count;
    bool first = layout != QV_LAYOUT_HWC && shape->axis[0] == count;
    if (last && first && options->layout.given)
        last = options->layout.whole == QV_CHOICE_HWC;
    return last ? 1 : first ? units->size / count : 0;
}

static bool read_channels(const struct qv_units *units, const struct qv_options *options,
                          const char *text, double *values, struct qv_error *error)
{
    size_t count = qv_list_length(text);
    size_t stride = channel_stride(units, options, count);
    if (!stride)
        return qv_fail(error, "%zu values are not one for each channel of the input", count);
    const char *next = text;
    for (size_t c = 0; c < count; c++, next++) {
        double value;
        next = qv_number_scan(next, &value);
        if (!next || (*next && *next != ','))
            return qv_fail(error, "'%s' is not a number or a list of them", text);
        for (size_t block = c * stride; block < units->size; block += count * stride)
            for (size_t i = block; i < block + stride; i++)
                values[i] = value;
    }
    return true;
}

static bool read_normalisation(struct qv_units *units, const struct qv_options *options,
                               struct qv_error *error)
{
    const char *scale = options->scale.text ? options->scale.text : "1";
    const char *end = qv_fraction_scan(scale, &units->scale);
    if (!end || *end || units->scale.above / units->scale.below <= 0)
        return qv_fail(error, "--scale: '%s' is not a number above 0, such as 1/255", scale);
    const char *mean = options->mean.text ? options->mean.text : "0";
    if (!read_channels(units, options, mean, units->mean, error))
        return qv_fail_in(error, "--mean");
    const char *std = options->std.text ? options->std.text : "1";
    if (!read_channels(units, options, std, units->std, error))
        return qv_fail_in(error, "--std");
    for (size_t i = 0; i < units->size; i++)
        if (units->std[i] <= 0)
            return qv_fail(error, "--std: %g is not above 0", units->std[i]);
    return true;
}

static bool check_radius(const struct qv_units *units, struct qv_radius radius, const char *text,
                         int length, struct qv_error *error)
{
    bool fraction = radius.value != floor(radius.value);
    if (radius.value < 0)
        return qv_fail(error, "%.*s is negative; a radius is 0 or more", length, text);
    if (radius.unit == QV_UNIT_LSB && units->step == 0)
        return qv_fail(error, "the input has no quantiser to count steps of; write %greal",
                       radius.value);
    if (radius.unit == QV_UNIT_LSB && units->quantised && fraction)
        return qv_fail(error, "%.*s is not a whole number of steps of the %s input", length, text,
                       qv_type_name(units->port.type));
    if (radius.unit == QV_UNIT_BARE && units->whole && fraction)
        return qv_fail(error,
                       "%.*s is a fraction, but the input takes whole numbers. Add the suffix: "
                       "%.*sreal for real units, or a whole number of steps such as 2lsb",
                       length, text, length, text);
    if (radius.unit == QV_UNIT_BARE && !units->whole && units->step > 0 && radius.value >= 1)
        return qv_fail(error,
                       "%.*s is ambiguous on a float input that feeds a quantiser. Add the suffix: "
                       "%.*slsb for steps of %g, or %.*sreal for real units",
                       length, text, length, text, units->step, length, text);
    return true;
}

static bool read_radii(struct qv_units *units, const char *text, struct qv_arena *arena,
                       struct qv_error *error)
{
    size_t count = qv_list_length(text);
    units->radii = QV_NEW(arena, struct qv_radius, count);
    if (!units->radii)
        return qv_fail_memory(error);
    for (size_t k = 0; k < count; k++) {
        struct qv_radius radius;
        int length = (int)strcspn(text, ",");
        if (scan_amount(text, &radius.value, &radius.unit) != text + length)
            return qv_fail(error, "'%.*s' is not a radius such as 2, 2lsb or 2/255real", length,
                           text);
        if (!check_radius(units, radius, text, length, error))
            return false;
        radius.unit = resolve(radius.unit, &units->port);
        for (size_t before = 0; before < k; before++)
            if (units->radii[before].value == radius.value &&
                units->radii[before].unit == radius.unit)
                return qv_fail(error, "%.*s is given twice", length, text);
        units->radii[units->radius_count++] = radius;
        text += length + 1;
    }
    return true;
}

static bool parse_range(const struct qv_units *units, const char *text, struct qv_range *range,
                        enum qv_unit *unit, struct qv_error *error)
{
    enum qv_unit first;
    const char *next = scan_amount(text, &range->lower, &first);
    next = next && *next == ':' ? scan_amount(next + 1, &range->upper, unit) : NULL;
    if (!next || *next || (first != QV_UNIT_BARE && first != *unit))
        return qv_fail(error, "'%s' is not a range such as 0:255, -128:127lsb or 0:1real", text);
    if (qv_range_empty(*range))
        return qv_fail(error, "%s is empty", text);
    for (size_t k = 1; *unit == QV_UNIT_BARE && k < units->radius_count; k++)
        if (units->radii[k].unit != units->radii[0].unit)
            return qv_fail(error, "--eps mixes units, so write %slsb or %sreal", text, text);
    if (*unit == QV_UNIT_BARE)
        *unit = units->radius_count ? units->radii[0].unit : resolve(*unit, &units->port);
    return *unit != QV_UNIT_LSB || units->step > 0 ||
           qv_fail(error, "the input has no quantiser to count steps of");
}

/* The input values of element i that lie in a range. */
static struct qv_range range_as_inputs(const struct qv_units *units, size_t i,
                                       struct qv_range range, enum qv_unit unit)
{
    if (unit == QV_UNIT_REAL) {
        range.lower = qv_units_input(units, (range.lower - units->mean[i]) / units->std[i]);
        range.upper = qv_units_input(units, (range.upper - units->mean[i]) / units->std[i]);
    } else if (!units->quantised) {
        /* A level stands for nearly half a step on either side. */
        const double reach = 0.499;
        range.lower = qv_units_input(units, (range.lower - reach - units->zero) * units->step);
        range.upper = qv_units_input(units, (range.upper + reach - units->zero) * units->step);
    }
    return units->whole ? (struct qv_range){ceil(range.lower), floor(range.upper)} : range;
}

static bool narrow_to_option(struct qv_units *units, const char *text, struct qv_error *error)
{
    struct qv_range range;
    enum qv_unit unit;
    if (!parse_range(units, text, &range, &unit, error))
        return false;
    struct qv_range allowed = units->range;
    units->range = QV_NOTHING;
    for (size_t i = 0; i < units->size; i++) {
        struct qv_range inputs = range_as_inputs(units, i, range, unit);
        inputs = qv_range_meet(inputs, qv_type_range(units->port.type));
        if (qv_range_empty(inputs))
            return qv_fail(error, "%s holds no value that the input can take", text);
        if (!qv_range_inside(inputs, allowed))
            return qv_fail(error, "%s goes beyond the inputs %g:%g that the model is defined for",
                           text, allowed.lower, allowed.upper);
        units->lower[i] = inputs.lower;
        units->upper[i] = inputs.upper;
        units->range = qv_range_cover(qv_range_cover(units->range, inputs.lower), inputs.upper);
    }
    units->source = QV_RANGE_OPTION;
    return true;
}

bool qv_units_init(struct qv_units *units, const struct qv_graph *graph, bool declared,
                   const struct qv_options *options, struct qv_arena *arena, struct qv_error *error)
{
    const struct qv_node *input = &graph->nodes[0];
    struct qv_range type = qv_type_range(graph->input.type);
    declared &= !qv_range_inside(type, input->range);
    *units = (struct qv_units){.port = graph->input,
                               .size = input->size,
                               .quantised = qv_type_integer(graph->input.type),
                               .whole = input->integer || options->integer_inputs.text,
                               .ideal = !qv_graph_float32(graph),
                               .mean = QV_NEW(arena, double, input->size),
                               .std = QV_NEW(arena, double, input->size),
                               .lower = QV_NEW(arena, double, input->size),
                               .upper = QV_NEW(arena, double, input->size),
                               .range = declared ? input->range : type,
                               .source = declared ? QV_RANGE_MODEL : QV_RANGE_TYPE};
    if (qv_arena_failed(arena))
        return qv_fail_memory(error);
    for (size_t i = 0; i < units->size; i++) {
        units->lower[i] = units->range.lower;
        units->upper[i] = units->range.upper;
    }
    find_quantiser(units, graph->runtime);
    if (!read_normalisation(units, options, error))
        return false;
    const struct qv_option *radii = qv_units_radius_option(options);
    if (radii->text && !read_radii(units, radii->text, arena, error))
        return qv_fail_in(error, "--%s", radii == &options->eps ? "eps" : "brightness");
    if (options->range.text && !narrow_to_option(units, options->range.text, error))
        return qv_fail_in(error, "--range");
    return true;
}

double qv_units_radius_in(const struct qv_units *units, struct qv_radius radius, enum qv_unit unit)
{
    if (unit == radius.unit)
        return radius.value;
    double largest = 0;
    for (size_t i = 0; i < units->size; i++) {
        double step = units->step * units->std[i];
        largest = qv_max(largest, unit == QV_UNIT_REAL ? radius.value * step : radius.value / step);
    }
    return units->step > 0 ? largest : NAN;
}

static double input_in(const struct qv_units *units, size_t i, double input, enum qv_unit unit)
{
    if (unit == QV_UNIT_REAL)
        return qv_units_normal(units, input) * units->std[i] + units->mean[i];
    return units->quantised ? input : round(input / units->step) + units->zero;
}

struct qv_range qv_units_range_in(const struct qv_units *units, enum qv_unit unit)
{
    if (unit == QV_UNIT_LSB && units->step == 0)
        return (struct qv_range){NAN, NAN};
    if (!units->quantised && units->source == QV_RANGE_TYPE)
        return QV_EVERYTHING;
    struct qv_range range = QV_NOTHING;
    for (size_t i = 0; i < units->size; i++) {
        range = qv_range_cover(range, input_in(units, i, units->lower[i], unit));
        range = qv_range_cover(range, input_in(units, i, units->upper[i], unit));
    }
    return range;
}
