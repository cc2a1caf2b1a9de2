/* Regions other than a box: --patch, --pixels and --brightness. */
#ifndef QV_VERIFY_PATTERN_PATTERN_H
#define QV_VERIFY_PATTERN_PATTERN_H

#include "ir/subset.h"
#include "verify/plan.h"

enum qv_pattern_kind { QV_PATTERN_PATCH, QV_PATTERN_PIXELS, QV_PATTERN_BRIGHTNESS };

struct qv_pattern {
    enum qv_pattern_kind kind;
    const char *name; /* of its option */
    char text[160];   /* what it is, for people */

    /* Of a patch or pixels. Without --eps they change `freely`, and the one radius is infinite. */
    size_t size;
    struct qv_grid grid;
    bool freely;

    /* qv_pattern_span, where nothing else bounds a free float. */
    struct qv_range span;
};

/* Reads the options, once the samples are known, and sets plan->pattern if they ask for one. */
bool qv_pattern_read(struct qv_plan *plan, struct qv_error *error);

/* Where only a quantiser reads a float input, a range with an input on each of its steps; otherwise
 * everything. */
struct qv_range qv_pattern_span(const struct qv_graph *graph, const struct qv_units *units);

/* Whether only whole offsets of --brightness give different inputs. */
static inline bool qv_brightness_whole(const struct qv_units *units, enum qv_unit unit)
{
    return units->whole && qv_units_whole_radii(units, unit) &&
           (units->quantised || unit == QV_UNIT_REAL || units->step == 1);
}

/* Keeps counterexamples within the span. The pattern may be NULL. */
void qv_pattern_trim(const struct qv_pattern *pattern, struct qv_region *region,
                     const double *sample, size_t size);

/* All the boxes of a patch or pixels. The subset uses the two spans. */
struct qv_subset qv_pattern_subset(const struct qv_pattern *pattern, const double *centre,
                                   struct qv_span spans[2]);

#endif
