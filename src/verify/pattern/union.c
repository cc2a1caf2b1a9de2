/* --patch and --pixels: a union of boxes, which is halved until each part is ruled out by one pass
 * of bounds, is cheap to enumerate, or is a single box for the ordinary engines. Rounds of random
 * search come first and in between. */
#include "verify/pattern/survey.h"

#include "attack/climb.h"
#include "attack/tour.h"
#include "base/clock.h"
#include "run/tracker.h"

#include <string.h>

enum { MOST_DEPTH = 2048 };

/* Rough figures, which only steer. */
#define RIPPLE_SPEED_UP 4
#define SHALLOW_NODES 8  /* beyond which each bound has further to go back */
#define BOUND_WORTH 4    /* enumeration that takes this many bounds' time is worth trying one */
#define BOUND_CREDIT 0.1 /* of the time that enumeration takes, which bounds may waste */
#define CLIMB_PAUSE 6    /* times as long as a round took */
#define CLIMB_TRIES 16   /* for each input, in the first round */
#define LEAST_TURN 20    /* of the engines on a box, in bounds' time */

struct cover {
    struct qv_survey *survey;
    size_t size;
    struct qv_box hull; /* of the engines' inputs */
    struct qv_subset whole, part;
    struct qv_tour tour;
    struct qv_climb climb;

    double values;                       /* of one position, on average */
    double point_seconds, bound_seconds; /* infinite where that cannot be done */
    double credit;                       /* seconds that bounds may still waste */
    double boxes_left;
    double climb_effort, next_climb;

    size_t hard_count;
    uint32_t *hard; /* the choices of boxes that ran out of time */

    uint32_t *choice, *inputs;
    bool started;
    double *lower, *upper, *found, *lifted;
};

/* Takes an input of the engines that breaks the property, or overflows, to the model's own. */
static void recover(struct cover *cover, const double *found, bool broken)
{
    struct qv_survey *survey = cover->survey;
    struct qv_box box = survey->decider->around.witness;
    if (survey->front)
        qv_front_lift(survey->front, found, box, survey->decider->sample.input, cover->lifted);
    bool inside = true;
    for (size_t i = 0; !survey->front && i < cover->size; i++) {
        cover->lifted[i] = qv_clamp(found[i], box.lower[i], box.upper[i]);
        inside &= cover->lifted[i] == found[i];
    }
    if (qv_survey_replay(survey, cover->lifted))
        return;
    survey->stray |= broken && (survey->front || !inside);
    if (!broken)
        qv_survey_give_up(survey, "overflow is possible");
}

static void note_margin(const struct cover *cover, double margin)
{
    struct qv_range *known = &cover->survey->finding.margin;
    known->upper = qv_min(margin, known->upper);
}

static void climb_if_due(struct cover *cover)
{
    struct qv_survey *survey = cover->survey;
    double start = qv_now();
    if (start < cover->next_climb)
        return;
    survey->desk->result.engine = "attack";
    qv_climb_round(&cover->climb, cover->climb_effort, start + (survey->deadline - start) / 4);
    cover->climb_effort *= 2;
    cover->next_climb = qv_now() + CLIMB_PAUSE * (qv_now() - start);
    note_margin(cover, cover->climb.worst.margin);
    if (!cover->climb.worst.broken)
        return;
    cover->next_climb = INFINITY;
    recover(cover, cover->climb.worst_input, true);
}

static struct qv_box box_of(const struct cover *cover, const struct qv_subset *subset,
                            const uint32_t *choice)
{
    memcpy(cover->lower, subset->centre, cover->size * sizeof *cover->lower);
    memcpy(cover->upper, subset->centre, cover->size * sizeof *cover->upper);
    for (size_t k = 0, count = qv_subset_inputs(subset, choice, cover->inputs); k < count; k++) {
        size_t i = cover->inputs[k];
        cover->lower[i] = cover->hull.lower[i];
        cover->upper[i] = cover->hull.upper[i];
    }
    return (struct qv_box){cover->lower, cover->upper};
}

static double points_of(const struct cover *cover)
{
    return qv_subset_boxes(&cover->part) *
           pow(cover->values, (double)qv_subset_freed(&cover->part));
}

static double seconds_to_tour(const struct cover *cover)
{
    unsigned threads = __atomic_load_n(cover->survey->threads, __ATOMIC_RELAXED);
    return points_of(cover) * cover->point_seconds / qv_max(threads, 1);
}

static size_t next_box(void *context, uint32_t *inputs)
{
    struct cover *cover = context;
    if (!cover->started)
        qv_subset_first(&cover->part, cover->choice);
    else if (!qv_subset_next(&cover->part, cover->choice))
        return SIZE_MAX;
    cover->started = true;
    return qv_subset_inputs(&cover->part, cover->choice, inputs);
}

/* False if the part is still to be dealt with. */
static bool tour_part(struct cover *cover)
{
    struct qv_survey *survey = cover->survey;
    struct qv_tour *tour = &cover->tour;
    survey->desk->result.engine = "enumerate";
    cover->started = false;
    enum qv_tour_end end =
        qv_tour_run(tour, (struct qv_boxes){next_box, cover, points_of(cover)}, survey->deadline);
    if (end == QV_TOUR_NO_MEMORY) {
        qv_survey_give_up(survey, "out of memory");
        return true;
    }
    note_margin(cover, tour->worst.margin);
    if (tour->worst.broken) {
        recover(cover, tour->worst_input, true);
        qv_survey_give_up(survey, "a counterexample did not replay");
    } else if (tour->overflowing) {
        recover(cover, tour->overflowing, false);
    }
    tour->overflowing = NULL;
    if (end == QV_TOUR_FINISHED)
        qv_survey_settle(survey, tour->worst.margin);
    if (end == QV_TOUR_HOPELESS) {
        cover->point_seconds *= 4;
        cover->credit = INFINITY;
    }
    return end == QV_TOUR_FINISHED;
}

/* `saved` is the time that a proof would save. */
static bool bound_part(struct cover *cover, double saved, double *lower)
{
    struct qv_survey *survey = cover->survey;
    double start = qv_now();
    double most = qv_min(qv_min(cover->credit, saved), (survey->deadline - start) / 4);
    bool proved = qv_survey_bound(survey, box_of(cover, &cover->part, NULL), &cover->part,
                                  start + most, lower);
    double seconds = qv_now() - start;
    cover->bound_seconds = (3 * cover->bound_seconds + seconds) / 4;
    cover->credit += (proved ? saved : 0) - seconds;
    if (proved)
        qv_survey_settle(survey, *lower);
    return proved;
}

/* False if more time may help. */
static bool solve_box(struct cover *cover, const uint32_t *choice, double seconds)
{
    struct qv_survey *survey = cover->survey;
    struct qv_finding finding = qv_survey_solve(survey, box_of(cover, &cover->whole, choice),
                                                qv_now() + seconds, cover->found);
    if (finding.outcome == QV_OUTCOME_VERIFIED) {
        qv_survey_settle(survey, finding.margin.lower);
    } else if (finding.outcome == QV_OUTCOME_FALSIFIED) {
        recover(cover, cover->found, true);
        qv_survey_give_up(survey, "a counterexample did not replay");
    } else if (!finding.timed_out) {
        qv_survey_give_up(survey, "%s", finding.reason);
    }
    return finding.outcome != QV_OUTCOME_UNKNOWN || !finding.timed_out;
}

static void solve_or_defer(struct cover *cover)
{
    struct qv_survey *survey = cover->survey;
    size_t bytes = qv_subset_picks(&cover->whole) * sizeof *cover->choice;
    double start = qv_now();
    double share = (survey->deadline - start) / (cover->boxes_left + (double)cover->hard_count);
    qv_subset_first(&cover->part, cover->choice);
    bool done = solve_box(cover, cover->choice, qv_max(share, LEAST_TURN * cover->bound_seconds));
    cover->credit -= qv_now() - start;
    if (done)
        return;
    uint32_t *hard = qv_arena_grow(&survey->arena, cover->hard, cover->hard_count, bytes);
    if (!hard) {
        qv_survey_give_up(survey, "out of memory");
        return;
    }
    cover->hard = hard;
    memcpy((char *)hard + cover->hard_count++ * bytes, cover->choice, bytes);
}

static bool cover_part(struct cover *cover, size_t depth, double *lower);

/* Halves the longest span that leaves a choice, and deals its picks to the halves in every way. */
static bool cover_halves(struct cover *cover, size_t depth)
{
    struct qv_subset *part = &cover->part;
    size_t count = part->span_count;
    struct qv_span *chosen = part->spans;
    for (struct qv_span *span = part->spans; span < part->spans + count; span++)
        if (span->picks < span->end - span->first &&
            (chosen->picks == chosen->end - chosen->first ||
             span->end - span->first > chosen->end - chosen->first))
            chosen = span;
    struct qv_span span = *chosen;
    uint32_t middle = span.first + (span.end - span.first) / 2;
    bool going = true;
    for (uint32_t picks = 0; going && picks <= span.picks; picks++) {
        struct qv_span left = {span.first, middle, span.picks - picks};
        struct qv_span right = {middle, span.end, picks};
        if (left.picks > middle - span.first || right.picks > span.end - middle)
            continue;
        *chosen = left.picks ? left : right;
        if (left.picks && right.picks)
            part->spans[part->span_count++] = right;
        going = cover_part(cover, depth + 1, &(double){0});
        part->span_count = count;
    }
    *chosen = span;
    return going;
}

/* False if the search is over. `lower` receives a bound on the part's margin. */
static bool cover_part(struct cover *cover, size_t depth, double *lower)
{
    struct qv_survey *survey = cover->survey;
    *lower = -INFINITY;
    if (depth)
        climb_if_due(cover);
    if (qv_survey_over(survey))
        return false;
    double boxes = qv_subset_boxes(&cover->part);
    double seconds = seconds_to_tour(cover);
    bool bounds = qv_survey_allows(survey, "deeppoly") || qv_survey_allows(survey, "interval");
    bool promising = bounds && seconds > BOUND_WORTH * cover->bound_seconds &&
                     cover->credit > cover->bound_seconds;
    bool done = promising && boxes > 1 && bound_part(cover, seconds, lower);
    if (!done && !promising && seconds < survey->deadline - qv_now()) {
        if (seconds > CLIMB_PAUSE * cover->climb_effort * cover->point_seconds)
            climb_if_due(cover);
        done = !qv_survey_over(survey) && tour_part(cover);
    }
    if (done) {
        cover->boxes_left = qv_max(cover->boxes_left - boxes, 1);
        return true;
    }
    if (qv_survey_over(survey))
        return false;
    if (boxes == 1) {
        solve_or_defer(cover);
        cover->boxes_left = qv_max(cover->boxes_left - 1, 1);
        return true;
    }
    if (depth < MOST_DEPTH)
        return cover_halves(cover, depth);
    qv_survey_give_up(survey, "there are too many sets of positions to go through");
    return false;
}

/* The boxes that ran out of time share what is left, as long as that settles some. */
static void retry_hard_boxes(struct cover *cover)
{
    struct qv_survey *survey = cover->survey;
    size_t picks = qv_subset_picks(&cover->whole);
    for (size_t count = SIZE_MAX; cover->hard_count && cover->hard_count < count;) {
        count = cover->hard_count;
        cover->hard_count = 0;
        for (size_t k = 0; k < count; k++) {
            const uint32_t *choice = cover->hard + k * picks;
            double seconds = (survey->deadline - qv_now()) / (double)(count - k);
            climb_if_due(cover);
            if (qv_survey_over(survey) || !solve_box(cover, choice, seconds))
                memmove(cover->hard + cover->hard_count++ * picks, choice, picks * sizeof *choice);
        }
    }
    if (cover->hard_count) {
        qv_survey_give_up(survey, "timeout");
        survey->finding.timed_out = true;
    }
}

static void plan_costs(struct cover *cover)
{
    const struct qv_survey *survey = cover->survey;
    const struct qv_graph *graph = survey->graph;
    const struct qv_grid *grid = &cover->whole.grid;
    for (size_t position = 0; position < qv_grid_positions(grid); position++) {
        double values = 1;
        for (size_t c = 0; c < grid->channels; c++)
            values *= qv_alphabet_count(&cover->tour.alphabet, qv_grid_input(grid, position, c));
        cover->values += values / (double)qv_grid_positions(grid);
    }
    bool tours = survey->exact && qv_survey_allows(survey, "enumerate");
    bool ripples = survey->plan->settings.incremental && qv_tracker_follows(graph);
    cover->point_seconds =
        tours ? qv_tracker_seconds(graph) / (ripples ? RIPPLE_SPEED_UP : 1) : INFINITY;
    cover->bound_seconds = 2e-5 + 5e-9 * graph->products + 2e-7 * (double)graph->elements;
    cover->bound_seconds *= qv_max((double)graph->count / SHALLOW_NODES, 1);
    double seconds = seconds_to_tour(cover);
    cover->credit = seconds < (survey->deadline - qv_now()) / 2 ? BOUND_CREDIT * seconds : INFINITY;
    cover->boxes_left = qv_subset_boxes(&cover->whole);
    cover->climb_effort = CLIMB_TRIES * (double)cover->size;
    bool brief = tours && points_of(cover) < CLIMB_PAUSE * cover->climb_effort;
    cover->next_climb = qv_survey_allows(survey, "attack") && !brief ? 0 : INFINITY;
}

static const double *behind_front(struct qv_survey *survey, const double *input)
{
    if (!survey->front)
        return input;
    double *steps = QV_NEW(&survey->arena, double, survey->plan->units.size);
    if (steps)
        qv_front_map(survey->front, input, steps);
    return steps;
}

static bool prepare(struct cover *cover, struct qv_box box, struct qv_span spans[2])
{
    struct qv_survey *survey = cover->survey;
    const struct qv_plan *plan = survey->plan;
    struct qv_arena *arena = &survey->arena;
    const double *centre = behind_front(survey, survey->decider->sample.input);
    cover->hull = (struct qv_box){behind_front(survey, box.lower), behind_front(survey, box.upper)};
    cover->part = cover->whole = qv_pattern_subset(plan->pattern, centre, spans);
    size_t picks = qv_subset_picks(&cover->whole);
    cover->part.spans = QV_NEW(arena, struct qv_span, picks);
    cover->choice = QV_NEW(arena, uint32_t, picks);
    cover->inputs = QV_NEW(arena, uint32_t, cover->size);
    cover->lower = QV_NEW(arena, double, cover->size);
    cover->upper = QV_NEW(arena, double, cover->size);
    cover->found = QV_NEW(arena, double, cover->size);
    cover->lifted = QV_NEW(arena, double, cover->size);
    if (qv_arena_failed(arena) || !cover->part.spans)
        return false;
    memcpy(cover->part.spans, spans, cover->whole.span_count * sizeof *spans);
    cover->tour =
        (struct qv_tour){.alphabet = qv_alphabet_of(survey->graph, survey->property, cover->hull),
                         .property = survey->property,
                         .centre = centre,
                         .settings = &plan->settings,
                         .threads = survey->threads};
    cover->climb = (struct qv_climb){.graph = survey->graph,
                                     .property = survey->property,
                                     .subset = &cover->whole,
                                     .box = cover->hull,
                                     .settings = &plan->settings,
                                     .random = survey->random};
    plan_costs(cover);
    return true;
}

static void search(struct cover *cover, double *lower)
{
    struct qv_survey *survey = cover->survey;
    bool alone = survey->plan->lineup.count == 1;
    if (alone && isfinite(cover->point_seconds)) {
        if (!tour_part(cover) && !qv_survey_over(survey))
            qv_survey_give_up(survey, "the region has too many inputs to enumerate in the time");
        return;
    }
    if (alone && qv_survey_allows(survey, "attack")) {
        enum { ROUNDS = 6 };
        for (int round = 0; round < ROUNDS && !qv_survey_over(survey); round++) {
            cover->next_climb = 0;
            climb_if_due(cover);
        }
        qv_survey_give_up(survey, "neither a proof nor a counterexample was found");
        return;
    }
    /* Where one pass of bounds costs more than a round of search, that goes first. */
    if (isinf(cover->credit) && cover->bound_seconds > 0.01)
        climb_if_due(cover);
    if (cover_part(cover, 0, lower))
        retry_hard_boxes(cover);
}

void qv_union_search(struct qv_survey *survey, struct qv_box box)
{
    struct qv_span spans[2];
    struct cover cover = {.survey = survey, .size = survey->plan->units.size};
    double lower = -INFINITY;
    if (prepare(&cover, box, spans))
        search(&cover, &lower);
    else
        qv_survey_give_up(survey, "out of memory");
    struct qv_finding *finding = &survey->finding;
    bool verified = finding->outcome == QV_OUTCOME_VERIFIED && !survey->stray;
    finding->margin.lower = verified ? qv_max(finding->margin.lower, lower) : lower;
    survey->desk->result.counters.evaluations += cover.tour.evaluations + cover.climb.evaluations;
    qv_tour_release(&cover.tour);
    qv_climb_release(&cover.climb);
}
