/* --brightness: one offset on every input. No input ever falls as the offset rises, so the inputs
 * between two offsets lie in the box that those two span.
 *
 * Where the model takes or makes whole numbers and computes exactly, the offsets at which some
 * input moves are found, and each is evaluated. Otherwise stretches of offsets are proved by their
 * boxes, and halved where that fails. */
#include "verify/pattern/survey.h"

#include "run/tracker.h"

#include <string.h>

enum { SCANNED = 256, MOST_HALVINGS = 40 };

struct dial {
    struct qv_survey *survey;
    size_t size;
    bool whole; /* only whole offsets differ */
    struct qv_tracker *tracker;
    size_t waiting;  /* rows of the tracker */
    double *offsets; /* of those */
    double *point, *other, *scratch;
};

/* Offsets in their order, with no number between neighbours. */
static int64_t rank_of(const struct dial *dial, double offset)
{
    int64_t bits;
    memcpy(&bits, &(double){fabs(offset)}, sizeof bits);
    return dial->whole ? (int64_t)offset : offset < 0 ? -bits : bits;
}

static double offset_at(const struct dial *dial, int64_t rank)
{
    double magnitude;
    memcpy(&magnitude, &(int64_t){rank < 0 ? -rank : rank}, sizeof magnitude);
    return dial->whole ? (double)rank : rank < 0 ? -magnitude : magnitude;
}

static double model_input(const struct dial *dial, size_t i, double offset)
{
    const struct qv_decider *decider = dial->survey->decider;
    return qv_region_shift(&decider->plan->units, &decider->sample,
                           (struct qv_radius){offset, decider->radius.unit}, i);
}

static double engine_input(const struct dial *dial, size_t i, double offset)
{
    const struct qv_front *front = dial->survey->front;
    double value = model_input(dial, i, offset);
    return front ? qv_front_step(front, i, value) : value;
}

static void fill(const struct dial *dial, double offset, double *point)
{
    for (size_t i = 0; i < dial->size; i++)
        point[i] = engine_input(dial, i, offset);
}

static void replay(const struct dial *dial, double offset)
{
    for (size_t i = 0; i < dial->size; i++)
        dial->scratch[i] = model_input(dial, i, offset);
    qv_survey_replay(dial->survey, dial->scratch);
}

/* Evaluates the rows that wait. With `settles`, each stands for all the offsets that give it. */
static void flush(struct dial *dial, bool settles)
{
    struct qv_survey *survey = dial->survey;
    struct qv_tracker *tracker = dial->tracker;
    qv_tracker_run(tracker, dial->waiting);
    survey->desk->result.counters.evaluations += dial->waiting;
    for (size_t row = 0; row < dial->waiting && survey->finding.outcome != QV_OUTCOME_FALSIFIED;
         row++) {
        if (qv_property_reads_input(survey->property))
            qv_tracker_get(tracker, row, dial->scratch);
        struct qv_judgement judgement =
            qv_property_judge(survey->property, dial->scratch,
                              tracker->scores + row * tracker->outputs, tracker->outputs);
        if (judgement.broken || tracker->overflow[row] != QV_NO_NODE) {
            replay(dial, dial->offsets[row]);
            qv_survey_give_up(survey, "an input lies within rounding of breaking the property");
            continue;
        }
        survey->finding.margin.upper = qv_min(judgement.margin, survey->finding.margin.upper);
        if (settles)
            qv_survey_settle(survey, judgement.margin);
    }
    dial->waiting = 0;
}

/* `point` must be the offset's. */
static void evaluate(struct dial *dial, double offset, bool settles)
{
    qv_tracker_put(dial->tracker, dial->waiting, dial->point);
    dial->offsets[dial->waiting++] = offset;
    if (dial->waiting == dial->tracker->rows)
        flush(dial, settles);
}

/* The first offset after `from` at which an input leaves its value, or INT64_MAX. */
static int64_t next_move(const struct dial *dial, size_t i, int64_t from, int64_t last)
{
    if (from < last && engine_input(dial, i, offset_at(dial, from + 1)) != dial->point[i])
        return from + 1;
    if (engine_input(dial, i, offset_at(dial, last)) == dial->point[i])
        return INT64_MAX;
    while (from + 1 < last) {
        int64_t middle = from + (int64_t)(((uint64_t)last - (uint64_t)from) / 2);
        *(engine_input(dial, i, offset_at(dial, middle)) == dial->point[i] ? &from : &last) =
            middle;
    }
    return last;
}

static void enumerate(struct dial *dial, double reach, int64_t *moves)
{
    int64_t last = rank_of(dial, reach);
    dial->survey->desk->result.engine = "enumerate";
    for (size_t i = 0; i < dial->size; i++)
        moves[i] = -last;
    for (int64_t rank = -last; rank <= last && !qv_survey_over(dial->survey);) {
        double offset = offset_at(dial, rank);
        int64_t next = INT64_MAX;
        for (size_t i = 0; i < dial->size; i++) {
            if (moves[i] == rank) {
                dial->point[i] = engine_input(dial, i, offset);
                moves[i] = next_move(dial, i, rank, last);
            }
            next = moves[i] < next ? moves[i] : next;
        }
        evaluate(dial, offset, true);
        rank = next;
    }
    flush(dial, true);
}

static void scan(struct dial *dial, double low, double high, int count)
{
    dial->survey->desk->result.engine = "attack";
    for (int k = 0; k <= count && !qv_survey_over(dial->survey); k++) {
        double share = (double)k / count;
        double offset = qv_clamp(low * (1 - share) + high * share, low, high);
        offset = dial->whole ? rint(offset) : offset;
        fill(dial, offset, dial->point);
        evaluate(dial, offset, false);
    }
    flush(dial, false);
}

/* In ideal arithmetic the sums are not rounded to the input's type, so the box goes beyond them. */
static struct qv_box span_box(const struct dial *dial, double low, double high)
{
    const struct qv_decider *decider = dial->survey->decider;
    const struct qv_units *units = &decider->plan->units;
    fill(dial, low, dial->point);
    fill(dial, high, dial->other);
    for (size_t i = 0; units->ideal && !units->whole && !dial->survey->front && i < dial->size;
         i++) {
        double reach = qv_region_reach(units, decider->radius, i);
        double room = 0x1p-22 * (fabs(decider->sample.normal[i]) + reach) + FLT_MIN;
        dial->point[i] =
            qv_max(qv_float_floor(units->port.type, dial->point[i] - room), units->lower[i]);
        dial->other[i] =
            qv_min(qv_float_ceiling(units->port.type, dial->other[i] + room), units->upper[i]);
    }
    return (struct qv_box){dial->point, dial->other};
}

static void prove_point(const struct dial *dial, struct qv_box box, double offset)
{
    struct qv_survey *survey = dial->survey;
    struct qv_finding finding = qv_survey_solve(survey, box, survey->deadline, dial->scratch);
    if (finding.outcome == QV_OUTCOME_VERIFIED) {
        qv_survey_settle(survey, finding.margin.lower);
        return;
    }
    replay(dial, offset);
    survey->finding.timed_out |= finding.timed_out;
    qv_survey_give_up(survey, "%s",
                      finding.outcome == QV_OUTCOME_UNKNOWN ? finding.reason
                                                            : "a counterexample did not replay");
}

static void prove(struct dial *dial, double low, double high, int halvings)
{
    struct qv_survey *survey = dial->survey;
    if (survey->finding.outcome != QV_OUTCOME_VERIFIED || qv_survey_over(survey))
        return;
    struct qv_box box = span_box(dial, low, high);
    if (memcmp(box.lower, box.upper, dial->size * sizeof *box.lower) == 0) {
        prove_point(dial, box, low);
        return;
    }
    double lower;
    if (qv_survey_bound(survey, box, NULL, survey->deadline, &lower)) {
        qv_survey_settle(survey, lower);
        return;
    }
    if (qv_survey_allows(survey, "attack"))
        scan(dial, low, high, halvings ? 2 : SCANNED);
    if (halvings == MOST_HALVINGS) {
        qv_survey_give_up(survey, "an input lies within rounding of breaking the property");
        return;
    }
    double middle = dial->whole ? floor(low / 2 + high / 2) : low / 2 + high / 2;
    prove(dial, low, middle, halvings + 1);
    prove(dial, dial->whole ? middle + 1 : middle, high, halvings + 1);
}

void qv_brightness_search(struct qv_survey *survey)
{
    const struct qv_plan *plan = survey->plan;
    const struct qv_units *units = &plan->units;
    struct qv_radius radius = survey->decider->radius;
    struct qv_arena *arena = &survey->arena;
    struct dial dial = {.survey = survey,
                        .size = units->size,
                        .whole = qv_brightness_whole(units, radius.unit),
                        .point = QV_NEW(arena, double, units->size),
                        .other = QV_NEW(arena, double, units->size),
                        .scratch = QV_NEW(arena, double, units->size)};
    int64_t *moves = QV_NEW(arena, int64_t, units->size);
    double reach = dial.whole ? floor(qv_min(radius.value, 0x1p53)) : radius.value;
    struct qv_settings settings = plan->settings;
    settings.incremental = 0;
    if (!qv_arena_failed(arena)) {
        fill(&dial, 0, dial.point);
        dial.tracker =
            qv_tracker_new(survey->graph, &settings, survey->property->logits, dial.point, SCANNED);
    }
    if (!dial.tracker || !(dial.offsets = QV_NEW(arena, double, dial.tracker->rows)))
        qv_survey_give_up(survey, "out of memory");
    else if (survey->exact && survey->graph->nodes[0].integer && (units->whole || !units->ideal) &&
             qv_survey_allows(survey, "enumerate"))
        enumerate(&dial, reach, moves);
    else
        prove(&dial, -reach, reach, 0);
    if (survey->finding.outcome != QV_OUTCOME_VERIFIED)
        survey->finding.margin.lower = -INFINITY;
    qv_tracker_free(dial.tracker);
}
