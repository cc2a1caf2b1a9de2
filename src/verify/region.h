/* The inputs within a radius of a sample. */
#ifndef QV_VERIFY_REGION_H
#define QV_VERIFY_REGION_H

#include "verify/units.h"

/* One sample, as the model receives it and as it was before rounding to the input's type. */
struct qv_sample {
    double *input, *normal;
};

/* A real number within the radius can round to a float just outside it. So a proof covers the
 * outer box, which leaves out no such input, while a counterexample must come from the inner box,
 * which lies within the radius. For whole numbers the two are the same. */
struct qv_region {
    double *lower, *upper;
    double *inner_lower, *inner_upper;
};

bool qv_sample_init(struct qv_sample *sample, size_t size, struct qv_arena *arena);
bool qv_region_init(struct qv_region *region, size_t size, struct qv_arena *arena);

/* The sample must lie in the range in force. Both boxes hold it and are clipped to that range. */
void qv_region_around(struct qv_region *region, const struct qv_units *units,
                      const struct qv_sample *sample, struct qv_radius radius);

/* The radius at element i, in normal units. */
double qv_region_reach(const struct qv_units *units, struct qv_radius radius, size_t i);

/* Input i with an offset of either sign added to the sample, within the range in force. It never
 * falls as the offset rises. */
double qv_region_shift(const struct qv_units *units, const struct qv_sample *sample,
                       struct qv_radius offset, size_t i);

/* The nearest value of a float type that is not above, or not below, a number. */
double qv_float_floor(enum qv_type type, double value);
double qv_float_ceiling(enum qv_type type, double value);

#endif
