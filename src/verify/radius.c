#include "verify/radius.h"

#include "base/clock.h"

#include <stdio.h>
#include <string.h>

/* Real radii are found to this part of their size, and no finer than this part of the largest. */
#define PRECISION 0x1p-8
#define FINEST 0x1p-24

/* Queries near the true radius are the hard ones. So each round gives a probe only a slice of the
 * time and closes in from both sides on the radii that this leaves open; the next has more. */
#define FIRST_SLICE 0x1p-8
#define SLICE_GROWTH 4
#define LEAP 4

struct hunt {
    struct qv_decider *decider;
    struct qv_desk *desk;
    struct qv_radius largest;
    bool whole; /* only whole radii differ */
    double deadline, slice;

    double proved, broken; /* -1 and infinity while there is none */
    struct qv_range open;  /* covers the radii that this round left unknown */
    bool timed_out;        /* in this round */
};

/* A radius worth trying strictly between two, or NaN. */
static double between(const struct hunt *hunt, double lower, double upper)
{
    double largest = hunt->largest.value;
    if (upper > largest) {
        double first = hunt->whole ? 1 : largest * PRECISION;
        return lower < largest ? qv_min(qv_max(2 * lower, first), largest) : NAN;
    }
    double middle = lower / 2 + upper / 2;
    if (hunt->whole)
        return upper > floor(lower) + 1 ? qv_max(floor(middle), floor(lower) + 1) : NAN;
    return upper - lower > qv_max(upper * PRECISION, largest * FINEST) ? middle : NAN;
}

static bool holds_counterexample(const struct hunt *hunt, double radius)
{
    struct qv_decider *decider = hunt->decider;
    qv_decider_resize(decider, (struct qv_radius){radius, hunt->largest.unit});
    struct qv_box inner = {decider->region.inner_lower, decider->region.inner_upper};
    return qv_box_holds(inner, hunt->desk->counterexample, decider->plan->units.size);
}

/* A counterexample often lies well within the radius at which it was found. */
static void take_counterexample(struct hunt *hunt, const double *input, double radius)
{
    struct qv_desk *desk = hunt->desk;
    memcpy(desk->counterexample, input, hunt->decider->plan->units.size * sizeof *input);
    hunt->decider->hint = desk->counterexample;
    for (double lower = qv_max(hunt->proved, 0), middle;
         !isnan(middle = between(hunt, lower, radius));)
        *(holds_counterexample(hunt, middle) ? &radius : &lower) = middle;
    desk->result.broken = hunt->broken = radius;
    desk->result.counterexample = true;
}

static enum qv_outcome probe(struct hunt *hunt, double radius, double deadline)
{
    struct qv_result *result = &hunt->desk->result;
    struct qv_decider *decider = hunt->decider;
    struct qv_desk attempt = {.result = {.runtime = qv_subject_runtime(&decider->plan->subject),
                                         .counters = result->counters},
                              .threads = hunt->desk->threads,
                              .counterexample = decider->spare};
    qv_decider_resize(decider, (struct qv_radius){radius, hunt->largest.unit});
    qv_decider_run(decider, deadline, &attempt);
    const struct qv_result *found = &attempt.result;
    result->counters = found->counters;
    if (found->outcome == QV_OUTCOME_VERIFIED) {
        result->proved = hunt->proved = radius;
        result->trust = found->trust;
        result->engine = found->engine;
        result->margin = found->margin;
    } else if (found->outcome == QV_OUTCOME_FALSIFIED) {
        take_counterexample(hunt, attempt.counterexample, radius);
    } else if (found->outcome == QV_OUTCOME_MISCLASSIFIED) {
        result->broken = hunt->broken = 0;
        result->trust = found->trust;
        result->engine = found->engine;
        result->runtime = found->runtime;
        result->margin = found->margin;
    } else {
        hunt->open = qv_range_cover(hunt->open, radius);
        hunt->timed_out |= found->timed_out;
        memcpy(result->reason, found->reason, sizeof result->reason);
    }
    return found->outcome;
}

/* Narrows the wider of the gaps below and above what is open. */
static double next_radius(const struct hunt *hunt)
{
    double proved = qv_max(hunt->proved, 0);
    struct qv_range open = hunt->open;
    if (qv_range_empty(open))
        return between(hunt, proved, hunt->broken);
    /* Beyond an open radius, doubling would only meet more of them. */
    if (isinf(hunt->broken) && open.upper < hunt->largest.value)
        return qv_min(LEAP * open.upper, hunt->largest.value);
    /* Do not split hairs at the edge of a wide open stretch. */
    double grain = hunt->whole ? 0 : (open.upper - open.lower) / 4;
    double below = open.lower - proved > grain ? between(hunt, proved, open.lower) : NAN;
    double above =
        hunt->broken - open.upper > grain ? between(hunt, open.upper, hunt->broken) : NAN;
    return isnan(below) || (!isnan(above) && above - open.upper > open.lower - below) ? above
                                                                                      : below;
}

static bool settled(const struct hunt *hunt)
{
    return hunt->proved >= 0 && isnan(between(hunt, hunt->proved, hunt->broken));
}

static void take_round(struct hunt *hunt)
{
    hunt->open = QV_NOTHING;
    hunt->timed_out = false;
    for (double radius; !isnan(radius = next_radius(hunt)) && qv_now() < hunt->deadline;) {
        bool last = isnan(between(hunt, qv_max(hunt->proved, 0), radius)) &&
                    isnan(between(hunt, radius, hunt->broken));
        probe(hunt, radius, qv_min(last ? INFINITY : qv_now() + hunt->slice, hunt->deadline));
        if (hunt->open.upper <= hunt->proved || hunt->open.lower >= hunt->broken)
            hunt->open = QV_NOTHING;
        hunt->open.upper = qv_min(hunt->open.upper, hunt->broken);
    }
}

void qv_radius_search(struct qv_decider *decider, double deadline, struct qv_desk *desk)
{
    struct qv_result *result = &desk->result;
    struct hunt hunt = {.decider = decider,
                        .desk = desk,
                        .largest = decider->radius,
                        .whole = qv_units_whole_radii(&decider->plan->units, decider->radius.unit),
                        .deadline = deadline,
                        .slice = (deadline - qv_now()) * FIRST_SLICE,
                        .proved = -1,
                        .broken = INFINITY};
    if (probe(&hunt, 0, deadline) == QV_OUTCOME_MISCLASSIFIED) {
        result->outcome = QV_OUTCOME_MISCLASSIFIED;
        return;
    }
    do {
        take_round(&hunt);
        hunt.slice *= SLICE_GROWTH;
    } while (!settled(&hunt) && hunt.timed_out && qv_now() < deadline);
    result->outcome = settled(&hunt) ? QV_OUTCOME_VERIFIED : QV_OUTCOME_UNKNOWN;
    if (settled(&hunt))
        result->reason[0] = 0;
    else if (!result->reason[0])
        snprintf(result->reason, sizeof result->reason, "timeout");
}
