/* The three ways to speak of an input, and the regions that a radius makes.
 *
 * A REAL value is a sample after --scale. Less --mean and over --std it is NORMAL: what a float
 * input receives, and what an integer input's quantiser is given. An INPUT value is what the
 * model's own tensor holds. Steps (lsb) count the levels of the input quantiser. */
#ifndef QV_VERIFY_UNITS_H
#define QV_VERIFY_UNITS_H

#include "ir/graph.h"
#include "verify/numbers.h"
#include "verify/options.h"

enum qv_unit { QV_UNIT_BARE, QV_UNIT_LSB, QV_UNIT_REAL };

const char *qv_unit_name(enum qv_unit unit);

struct qv_radius {
    double value;
    enum qv_unit unit; /* never bare */
};

enum qv_range_source { QV_RANGE_TYPE, QV_RANGE_MODEL, QV_RANGE_OPTION };

struct qv_units {
    struct qv_port port;
    size_t size;
    bool quantised; /* the port has an integer type */
    bool whole;     /* the input takes whole numbers only */
    bool ideal;     /* a region holds every real number in it, whatever the port's type */

    double step, zero; /* of the quantiser; 1 and 0 for whole numbers without one; else step is 0 */
    struct qv_rule rule;

    struct qv_fraction scale;
    double *mean, *std; /* per element */

    /* The range in force, as input values: per element, and the hull of those. */
    double *lower, *upper;
    struct qv_range range;
    enum qv_range_source source;

    size_t radius_count; /* of --eps */
    struct qv_radius *radii;
};

/* Reads --scale, --mean, --std, --eps, --range and --integer-inputs against a graph's input. With
 * `declared`, the range of its input node is the author's word on what is valid. */
bool qv_units_init(struct qv_units *units, const struct qv_graph *graph, bool declared,
                   const struct qv_options *options, struct qv_arena *arena,
                   struct qv_error *error);

/* The unit of the first radius in a text, which may be NULL. */
enum qv_unit qv_units_of(const char *eps, const struct qv_port *port);

/* The option that gives the radii: --brightness if it is there, and else --eps. */
static inline const struct qv_option *qv_units_radius_option(const struct qv_options *options)
{
    return options->brightness.text ? &options->brightness : &options->eps;
}

/* Whether only whole radii are worth telling apart. */
bool qv_units_whole_radii(const struct qv_units *units, enum qv_unit unit);

/* The nearest input value to a normal one, and back. */
double qv_units_input(const struct qv_units *units, double normal);
double qv_units_normal(const struct qv_units *units, double input);

/* For reports, in steps or real units. Where channels differ these give the largest radius and the
 * hull of the ranges. They give NaN for steps that the input does not have. */
double qv_units_radius_in(const struct qv_units *units, struct qv_radius radius, enum qv_unit unit);
struct qv_range qv_units_range_in(const struct qv_units *units, enum qv_unit unit);

#endif
