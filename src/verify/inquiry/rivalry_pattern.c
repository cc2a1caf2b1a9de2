/* compare on a patch, pixels or brightness. Where each network keeps the sample's class they agree,
 * and the searches of verify decide that fast. Otherwise the boxes are compared one by one. */
#include "verify/inquiry/rivalry.h"

#include "base/clock.h"
#include "verify/pattern/survey.h"

#include <stdio.h>
#include <string.h>

enum { SCANNED_OFFSETS = 32 }; /* either way, where they cannot be counted */

#define SIDE_FRACTION 0.4
#define LEAST_BOX_SECONDS 0.05

struct contest {
    struct qv_inquiry *inquiry;
    const struct qv_match *match;
    struct qv_decider *decider; /* holds the sample and the box around all that changes */
    double deadline;
    struct qv_region part;
    struct qv_comparison_result *found;
};

/* Gives the verdict on a box, of which only a difference says something about the whole region. */
static struct qv_comparison_result compare_box(const struct contest *contest,
                                               const struct qv_region *box, double deadline)
{
    struct qv_comparison_result *found = contest->found;
    struct qv_comparison_result part;
    qv_match_compare(contest->inquiry, contest->match, box, deadline, &part);
    part.difference.lower = qv_max(part.difference.lower, found->difference.lower);
    found->difference.lower = part.difference.lower;
    if (part.verdict == QV_FALSIFIED) {
        part.difference.upper = found->difference.upper;
        *found = part;
    }
    return part;
}

static struct qv_comparison_result compare_point(const struct contest *contest)
{
    double *point = contest->part.lower;
    return compare_box(contest, &(struct qv_region){point, point, point, point}, contest->deadline);
}

static double shifted(const struct contest *contest, size_t i, double offset)
{
    const struct qv_decider *decider = contest->decider;
    return qv_region_shift(&decider->plan->units, &decider->sample,
                           (struct qv_radius){offset, decider->radius.unit}, i);
}

/* The sample, and bounds on a box around the whole region, which need no time for a search. */
static void compare_at_once(const struct contest *contest)
{
    const struct qv_decider *decider = contest->decider;
    const struct qv_region *part = &contest->part;
    bool shifts = decider->plan->pattern->kind == QV_PATTERN_BRIGHTNESS;
    for (size_t i = 0; i < decider->plan->units.size; i++) {
        double reach = decider->radius.value;
        part->lower[i] =
            qv_min(decider->region.lower[i], shifts ? shifted(contest, i, -reach) : INFINITY);
        part->upper[i] =
            qv_max(decider->region.upper[i], shifts ? shifted(contest, i, reach) : -INFINITY);
        part->inner_lower[i] = part->inner_upper[i] = decider->sample.input[i];
    }
    struct qv_comparison_result hull = compare_box(contest, part, qv_now());
    *contest->found = hull;
    contest->found->reason[0] = 0;
}

static bool keeps_class(const struct contest *contest, size_t side)
{
    struct qv_decider *decider = contest->decider;
    struct qv_inquiry *inquiry = contest->inquiry;
    const struct qv_profile *profile = &contest->match->alone[side];
    decider->around.property = (struct qv_property){.logits = contest->match->agreement.logits,
                                                    .label = contest->found->classes[0],
                                                    .ties_first = true};
    double now = qv_now();
    struct qv_survey survey = {.decider = decider,
                               .profile = profile,
                               .front = profile->front.graph ? &profile->front : NULL,
                               .desk = inquiry->desk,
                               .threads = &inquiry->desk->threads,
                               .deadline = now + SIDE_FRACTION * (double)(side + 1) *
                                                     (contest->deadline - now),
                               .random = {qv_random_bits(&inquiry->random)}};
    enum qv_outcome outcome = qv_survey_run(&survey, decider->around.region).outcome;
    if (outcome == QV_OUTCOME_FALSIFIED) {
        memcpy(contest->part.lower, inquiry->desk->counterexample,
               inquiry->plan->units.size * sizeof(double));
        if (compare_point(contest).verdict == QV_FALSIFIED)
            contest->found->method = NULL;
    }
    return outcome == QV_OUTCOME_VERIFIED;
}

/* Joins one part's verdict to those before it. False once there is no need to go on. */
static bool account(const struct contest *contest, const struct qv_comparison_result *part,
                    struct qv_comparison_result *all)
{
    all->difference.upper = qv_max(part->difference.upper, all->difference.upper);
    all->method = part->method;
    if (part->verdict != QV_VERIFIED && all->verdict == QV_VERIFIED) {
        all->verdict = QV_UNKNOWN;
        memcpy(all->reason, part->reason, sizeof all->reason);
    }
    return contest->found->verdict == QV_UNKNOWN && qv_now() < contest->deadline;
}

/* These two give whether they covered all of the region. */
static bool compare_offsets(const struct contest *contest, struct qv_comparison_result *all)
{
    const struct qv_units *units = &contest->decider->plan->units;
    struct qv_radius radius = contest->decider->radius;
    bool whole = qv_brightness_whole(units, radius.unit);
    double steps = whole ? floor(radius.value) : SCANNED_OFFSETS;
    for (uint64_t k = 0; (double)k <= 2 * steps; k++) {
        double offset = ((double)k - steps) * (whole ? 1 : radius.value / steps);
        for (size_t i = 0; i < units->size; i++)
            contest->part.lower[i] = shifted(contest, i, offset);
        struct qv_comparison_result part = compare_point(contest);
        if (!account(contest, &part, all))
            return false;
    }
    if (!whole)
        snprintf(all->reason, sizeof all->reason,
                 "no difference was found, but only whole offsets can be compared one by one");
    return whole;
}

static bool compare_boxes(const struct contest *contest, struct qv_comparison_result *all)
{
    const struct qv_decider *decider = contest->decider;
    const struct qv_region *hull = &decider->region;
    const struct qv_region *box = &contest->part;
    size_t size = decider->plan->units.size;
    struct qv_span spans[2];
    struct qv_subset subset =
        qv_pattern_subset(decider->plan->pattern, decider->sample.input, spans);
    uint32_t *choice = QV_NEW(&contest->inquiry->arena, uint32_t, qv_subset_picks(&subset));
    uint32_t *inputs = QV_NEW(&contest->inquiry->arena, uint32_t, size);
    if (!choice || !inputs)
        return false;
    double left = qv_subset_boxes(&subset);
    double *const own[] = {box->lower, box->upper, box->inner_lower, box->inner_upper};
    const double *const ends[] = {hull->lower, hull->upper, hull->inner_lower, hull->inner_upper};
    qv_subset_first(&subset, choice);
    do {
        size_t count = qv_subset_inputs(&subset, choice, inputs);
        for (size_t e = 0; e < QV_COUNT(own); e++) {
            memcpy(own[e], subset.centre, size * sizeof(double));
            for (size_t k = 0; k < count; k++)
                own[e][inputs[k]] = ends[e][inputs[k]];
        }
        double now = qv_now();
        double share = qv_max((contest->deadline - now) / sqrt(left--), LEAST_BOX_SECONDS);
        struct qv_comparison_result part =
            compare_box(contest, box, qv_min(now + share, contest->deadline));
        if (!account(contest, &part, all))
            return false;
    } while (qv_subset_next(&subset, choice));
    return true;
}

static void decide(const struct contest *contest)
{
    struct qv_comparison_result *found = contest->found;
    compare_at_once(contest);
    if (found->verdict == QV_UNKNOWN && contest->match->agreement.classes) {
        bool keeps = keeps_class(contest, 0);
        if (found->verdict == QV_UNKNOWN && keeps_class(contest, 1) && keeps) {
            found->verdict = QV_VERIFIED;
            found->method = NULL;
        }
    }
    if (found->verdict != QV_UNKNOWN)
        return;
    struct qv_comparison_result all = {.verdict = QV_VERIFIED, .difference = QV_NOTHING};
    bool shifts = contest->decider->plan->pattern->kind == QV_PATTERN_BRIGHTNESS;
    bool covered = shifts ? compare_offsets(contest, &all) : compare_boxes(contest, &all);
    found->method = shifts ? "enumerate" : all.method;
    if (found->verdict != QV_UNKNOWN)
        return;
    memcpy(found->reason, all.reason, sizeof found->reason);
    if (!covered)
        return;
    found->verdict = all.verdict;
    found->difference.upper = qv_min(all.difference.upper, found->difference.upper);
}

void qv_match_survey(struct qv_inquiry *inquiry, const struct qv_match *match, double deadline,
                     struct qv_comparison_result *found)
{
    struct contest contest = {inquiry, match, qv_decider_new(inquiry->plan), deadline, {0}, found};
    *found = (struct qv_comparison_result){.reason = "out of memory", .difference = QV_EVERYTHING};
    if (contest.decider &&
        qv_region_init(&contest.part, inquiry->plan->units.size, &inquiry->arena)) {
        qv_decider_load(contest.decider, inquiry->desk->result.number, &(struct qv_result){0});
        decide(&contest);
    }
    qv_decider_free(contest.decider);
}
