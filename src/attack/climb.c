#include "attack/climb.h"

#include "base/clock.h"
#include "run/tracker.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CLIMBERS = 24, SIFTING = 4 };

/* A window, and the least score that it has given. */
struct qv_climb_site {
    uint32_t choice[2];
    double score;
};

/* One row of the tracker. Each array has an entry for each input that is freed. */
struct qv_climber {
    uint32_t *choice, *inputs;
    double *values;
    double score;

    /* The try in progress, at one position. */
    size_t slot;
    uint32_t position;
    double *tried;
};

static size_t freed_inputs(const struct qv_climb *climb)
{
    return qv_subset_freed(climb->subset) * climb->subset->grid.channels;
}

static bool prepare(struct qv_climb *climb)
{
    const struct qv_subset *subset = climb->subset;
    struct qv_arena *arena = &climb->arena;
    size_t sites = subset->tall ? (size_t)qv_subset_boxes(subset) : 0;
    climb->worst.margin = INFINITY;
    climb->worst_input = QV_NEW(arena, double, climb->graph->nodes[0].size);
    climb->input = QV_NEW(arena, double, climb->graph->nodes[0].size);
    climb->sites = QV_NEW(arena, struct qv_climb_site, sites);
    climb->climbers = QV_NEW(arena, struct qv_climber, MOST_CLIMBERS);
    for (size_t row = 0; climb->climbers && row < MOST_CLIMBERS; row++)
        climb->climbers[row] =
            (struct qv_climber){.choice = QV_NEW(arena, uint32_t, qv_subset_picks(subset)),
                                .inputs = QV_NEW(arena, uint32_t, freed_inputs(climb)),
                                .values = QV_NEW(arena, double, freed_inputs(climb)),
                                .tried = QV_NEW(arena, double, subset->grid.channels)};
    if (qv_arena_failed(arena) || !climb->sites || !climb->climbers)
        return false;
    uint32_t *choice = climb->climbers->choice;
    qv_subset_first(subset, choice);
    for (size_t k = 0; k < sites; k++, qv_subset_next(subset, choice))
        climb->sites[k] = (struct qv_climb_site){{choice[0], choice[1]}, INFINITY};
    climb->tracker = qv_tracker_new(climb->graph, climb->settings, climb->property->logits,
                                    subset->centre, MOST_CLIMBERS);
    return climb->tracker != NULL;
}

/* Mostly an end of the input's range. */
static double draw_value(struct qv_climb *climb, size_t i, double avoided)
{
    double lower = climb->box.lower[i];
    double upper = climb->box.upper[i];
    uint32_t kind = qv_random_below(&climb->random, 10);
    if (kind < 8)
        return avoided == lower || (avoided != upper && kind % 2) ? upper : lower;
    double share = qv_random_unit(&climb->random);
    double value = lower * (1 - share) + upper * share;
    value = climb->graph->nodes[0].integer           ? rint(value)
            : climb->graph->input.type == QV_FLOAT32 ? (float)value
                                                     : value;
    return qv_clamp(value, lower, upper);
}

static void restart(struct qv_climb *climb, size_t row, const struct qv_climb_site *site)
{
    struct qv_climber *climber = &climb->climbers[row];
    size_t count = freed_inputs(climb);
    for (size_t k = 0; k < count; k++)
        qv_tracker_set(climb->tracker, row, climber->inputs[k],
                       climb->subset->centre[climber->inputs[k]]);
    if (!site)
        qv_subset_draw(climb->subset, &climb->random, climber->choice);
    qv_subset_inputs(climb->subset, site ? site->choice : climber->choice, climber->inputs);
    for (size_t k = 0; k < count; k++) {
        climber->values[k] = draw_value(climb, climber->inputs[k], NAN);
        qv_tracker_set(climb->tracker, row, climber->inputs[k], climber->values[k]);
    }
    climber->score = INFINITY;
}

/* Where a try goes: the slot's own position, or at times one that is not in use. */
static uint32_t choose_position(struct qv_climb *climb, const struct qv_climber *climber)
{
    struct qv_span span = climb->subset->spans[0];
    uint32_t position = span.first + qv_random_below(&climb->random, span.end - span.first);
    bool moves = qv_random_below(&climb->random, 4) > 0;
    for (size_t k = 0; moves && k < span.picks; k++)
        moves = climber->choice[k] != position;
    return moves ? position : climber->choice[climber->slot];
}

static size_t tried_input(const struct qv_climb *climb, const struct qv_climber *climber,
                          size_t channel)
{
    const struct qv_grid *grid = &climb->subset->grid;
    return climb->subset->tall ? climber->inputs[climber->slot * grid->channels + channel]
                               : qv_grid_input(grid, climber->position, channel);
}

static void start_try(struct qv_climb *climb, size_t row)
{
    const struct qv_subset *subset = climb->subset;
    struct qv_climber *climber = &climb->climbers[row];
    size_t channels = subset->grid.channels;
    climber->slot = qv_random_below(&climb->random, qv_subset_freed(subset));
    climber->position = subset->tall ? 0 : choose_position(climb, climber);
    size_t changed = qv_random_below(&climb->random, channels);
    for (size_t c = 0, k = climber->slot * channels; c < channels; c++, k++) {
        size_t i = tried_input(climb, climber, c);
        bool moved = i != climber->inputs[k];
        climber->tried[c] = moved          ? draw_value(climb, i, subset->centre[i])
                            : c == changed ? draw_value(climb, i, climber->values[k])
                                           : climber->values[k];
        if (moved)
            qv_tracker_set(climb->tracker, row, climber->inputs[k],
                           subset->centre[climber->inputs[k]]);
        qv_tracker_set(climb->tracker, row, i, climber->tried[c]);
    }
}

static void end_try(struct qv_climb *climb, size_t row, bool kept)
{
    struct qv_climber *climber = &climb->climbers[row];
    size_t channels = climb->subset->grid.channels;
    for (size_t c = 0, k = climber->slot * channels; c < channels; c++, k++) {
        size_t i = tried_input(climb, climber, c);
        if (kept) {
            climber->inputs[k] = (uint32_t)i;
            climber->values[k] = climber->tried[c];
            continue;
        }
        qv_tracker_set(climb->tracker, row, i, climb->subset->centre[i]);
        qv_tracker_set(climb->tracker, row, climber->inputs[k], climber->values[k]);
    }
    if (kept && !climb->subset->tall)
        climber->choice[climber->slot] = climber->position;
}

/* A softmax hides progress, so a class is scored on the logits. */
static double judge_row(struct qv_climb *climb, size_t row)
{
    const struct qv_tracker *tracker = climb->tracker;
    const struct qv_property *property = climb->property;
    size_t outputs = tracker->outputs;
    if (tracker->overflow[row] != QV_NO_NODE)
        return INFINITY;
    if (qv_property_reads_input(property))
        qv_tracker_get(tracker, row, climb->input);
    struct qv_judgement judgement =
        qv_property_judge(property, climb->input, tracker->scores + row * outputs, outputs);
    if (judgement.margin < climb->worst.margin || (judgement.broken && !climb->worst.broken)) {
        climb->worst = judgement;
        qv_tracker_get(tracker, row, climb->worst_input);
    }
    if (property->violation_count || tracker->scores == tracker->logits)
        return judgement.margin;
    return qv_property_judge(property, NULL, tracker->logits + row * outputs, outputs).margin;
}

/* Climbs from new starts in the first `count` rows. False if the round is to end. */
static bool ascend(struct qv_climb *climb, struct qv_climb_site *sites, size_t count,
                   uint64_t steps, double deadline)
{
    bool more = true;
    for (uint64_t step = 0; more && step <= steps; step++) {
        for (size_t row = 0; row < count; row++)
            if (step)
                start_try(climb, row);
            else
                restart(climb, row, sites ? &sites[row] : NULL);
        qv_tracker_run(climb->tracker, count);
        climb->evaluations += count;
        for (size_t row = 0; row < count; row++) {
            struct qv_climber *climber = &climb->climbers[row];
            double score = judge_row(climb, row);
            if (step)
                end_try(climb, row, score <= climber->score);
            climber->score = qv_min(score, climber->score);
            if (sites)
                sites[row].score = qv_min(score, sites[row].score);
        }
        more = !climb->worst.broken && qv_now() < deadline;
    }
    return more;
}

static int compare_sites(const void *a, const void *b)
{
    return qv_compare_doubles(&((const struct qv_climb_site *)a)->score,
                              &((const struct qv_climb_site *)b)->score);
}

/* Every window gets a short climb, and each later phase gives the best part longer ones. */
static void sift_windows(struct qv_climb *climb, double evaluations, double deadline)
{
    size_t rows = climb->tracker->rows;
    size_t count = (size_t)qv_subset_boxes(climb->subset);
    double phases = 1 + ceil(log(qv_max((double)count / (double)rows, 1)) / log(SIFTING));
    for (;; count = count / SIFTING > rows ? count / SIFTING : rows) {
        uint64_t steps = (uint64_t)(evaluations / phases / (double)count);
        for (size_t first = 0; first < count; first += rows)
            if (!ascend(climb, climb->sites + first, count - first < rows ? count - first : rows,
                        steps, deadline))
                return;
        if (count <= rows)
            return;
        qsort(climb->sites, count, sizeof *climb->sites, compare_sites);
    }
}

void qv_climb_round(struct qv_climb *climb, double evaluations, double deadline)
{
    if (!climb->tracker && !prepare(climb))
        return;
    size_t rows = climb->tracker->rows;
    if (climb->subset->tall)
        sift_windows(climb, evaluations, deadline);
    else
        ascend(climb, NULL, rows, (uint64_t)(evaluations / (double)rows), deadline);
}

void qv_climb_release(struct qv_climb *climb)
{
    qv_tracker_free(climb->tracker);
    qv_arena_release(&climb->arena);
}
