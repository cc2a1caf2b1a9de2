#include "attack/enumerate.h"

#include "attack/narrow.h"
#include "attack/tour.h"
#include "base/clock.h"
#include "proof/proof.h"
#include "run/tracker.h"

#include <string.h>

enum { MOST_FREE = 53 };
#define BRIEF_SECONDS 1e-3 /* a region so short is finished even after a counterexample */
#define UTMOST_SPEED_UP 32 /* over the rough cost of a point, on any core */

struct enumeration {
    struct qv_query *query;
    struct qv_arena arena;
    struct qv_alphabet alphabet;
    double size;
    size_t count;
    size_t free[MOST_FREE];        /* the inputs with several values */
    const struct qv_graph *narrow; /* takes those alone; may be NULL */
    bool opened;
    double *point;
};

static struct qv_alphabet alphabet_of(const struct qv_query *query)
{
    return qv_alphabet_of(query->graph, &query->property,
                          (struct qv_box){query->ranges.lower[0], query->ranges.upper[0]});
}

double qv_enumerate_size(const struct qv_query *query)
{
    struct qv_alphabet alphabet = alphabet_of(query);
    double size = 1;
    for (size_t i = 0; i < query->graph->nodes[0].size && size < INFINITY; i++)
        size *= qv_alphabet_count(&alphabet, i);
    return size;
}

static void explain(const struct enumeration *enumeration, enum qv_tour_end end)
{
    struct qv_query *query = enumeration->query;
    if (end == QV_TOUR_NO_MEMORY)
        qv_query_give_up(query, "out of memory");
    else if (end == QV_TOUR_HOPELESS && isfinite(enumeration->size))
        qv_query_give_up(query, "%.3g inputs are too many to enumerate in the time",
                         enumeration->size);
    else if (end == QV_TOUR_HOPELESS)
        qv_query_give_up(query, "the region has too many inputs to enumerate");
}

static size_t only_box(void *context, uint32_t *inputs)
{
    struct enumeration *enumeration = context;
    if (enumeration->opened)
        return SIZE_MAX;
    enumeration->opened = true;
    for (size_t k = 0; k < enumeration->count; k++)
        inputs[k] = (uint32_t)(enumeration->narrow ? k : enumeration->free[k]);
    return enumeration->count;
}

static void offer(const struct enumeration *enumeration, const double *swept)
{
    for (size_t k = 0; k < enumeration->count; k++)
        enumeration->point[enumeration->free[k]] =
            swept[enumeration->narrow ? k : enumeration->free[k]];
    qv_query_offer(enumeration->query, enumeration->point);
}

/* A runtime may sum floats in another order than the evaluator, or have another exponential, so
 * each point is proved by an enclosure of all such results. True if they all are. */
static bool enclose_all(struct enumeration *enumeration)
{
    struct qv_query *query = enumeration->query;
    const struct qv_graph *graph = query->graph;
    struct qv_ranges ranges;
    enum qv_tour_end end =
        qv_ranges_init(&ranges, graph, &enumeration->arena) ? QV_TOUR_FINISHED : QV_TOUR_NO_MEMORY;
    struct qv_pace pace = qv_pace_start();
    for (uint64_t left = (uint64_t)enumeration->size; end == QV_TOUR_FINISHED && left-- > 0;) {
        for (uint64_t k = 0, rank = left; k < enumeration->count; k++) {
            size_t i = enumeration->free[k];
            uint64_t places = (uint64_t)qv_alphabet_count(&enumeration->alphabet, i);
            enumeration->point[i] = qv_alphabet_value(&enumeration->alphabet, i, rank % places);
            rank /= places;
        }
        qv_ranges_reset(&ranges, graph, enumeration->point, enumeration->point);
        if (!qv_ranges_propagate(&ranges, graph, 1) ||
            qv_ranges_overflow(&ranges, graph) != QV_NO_NODE ||
            qv_query_broken_in(query, &ranges) != QV_NEVER) {
            qv_query_give_up(query, "an input lies within float rounding of breaking the property");
            return false;
        }
        end = left ? qv_pace_lap(&pace, 1, (double)left, query->deadline) : end;
    }
    explain(enumeration, end);
    return end == QV_TOUR_FINISHED;
}

static void conclude(struct enumeration *enumeration, struct qv_judgement worst)
{
    struct qv_query *query = enumeration->query;
    bool exact = qv_query_exact(query);
    if (exact) {
        query->least_margin = worst.margin;
        query->no_overflow = true;
    }
    if (query->falsified || (exact ? worst.broken : !enclose_all(enumeration)))
        return;
    query->no_overflow = true;
    qv_proof_points(qv_proof_root(query->proof));
    for (size_t g = 0; g < query->goal_count; g++)
        qv_query_close(query, &query->goals[g], QV_TRUST_SOUND);
}

static void tour_box(struct enumeration *enumeration, struct qv_alphabet alphabet)
{
    struct qv_query *query = enumeration->query;
    double seconds = enumeration->size * qv_tracker_seconds(alphabet.graph);
    if (seconds > UTMOST_SPEED_UP * (query->deadline - qv_now()) * qv_query_threads(query)) {
        explain(enumeration, QV_TOUR_HOPELESS);
        return;
    }
    /* In ideal arithmetic, an input that seems to break the property may not. */
    bool doubtful = !query->graph->integer && !qv_graph_float32(query->graph);
    struct qv_tour tour = {.alphabet = alphabet,
                           .property = &query->property,
                           .centre = alphabet.box.lower,
                           .settings = &query->settings,
                           .threads = query->live_threads ? query->live_threads : &query->threads,
                           .thorough = doubtful || seconds <= BRIEF_SECONDS};
    enum qv_tour_end end = qv_tour_run(
        &tour, (struct qv_boxes){only_box, enumeration, enumeration->size}, query->deadline);
    query->counters.evaluations += tour.evaluations;
    if (tour.overflowing)
        offer(enumeration, tour.overflowing);
    if (tour.worst.margin < INFINITY)
        offer(enumeration, tour.worst_input);
    explain(enumeration, end);
    if (end == QV_TOUR_FINISHED && !tour.overflowing)
        conclude(enumeration, tour.worst);
    qv_tour_release(&tour);
}

static void enumerate(struct enumeration *enumeration)
{
    const struct qv_query *query = enumeration->query;
    struct qv_box box = enumeration->alphabet.box;
    double lower[MOST_FREE];
    double upper[MOST_FREE];
    for (size_t i = 0; i < query->graph->nodes[0].size; i++)
        if (qv_alphabet_count(&enumeration->alphabet, i) > 1) {
            lower[enumeration->count] = box.lower[i];
            upper[enumeration->count] = box.upper[i];
            enumeration->free[enumeration->count++] = i;
        }
    if (!qv_property_reads_input(&query->property))
        enumeration->narrow = qv_graph_narrow(query->graph, box.lower, enumeration->free,
                                              enumeration->count, &enumeration->arena);
    enumeration->point =
        qv_arena_copy(&enumeration->arena, box.lower, query->graph->nodes[0].size, sizeof(double));
    if (!enumeration->point)
        explain(enumeration, QV_TOUR_NO_MEMORY);
    else if (enumeration->narrow)
        tour_box(enumeration, qv_alphabet_of(enumeration->narrow, &query->property,
                                             (struct qv_box){lower, upper}));
    else
        tour_box(enumeration, enumeration->alphabet);
}

void qv_enumerate_run(struct qv_query *query)
{
    if (qv_query_verdict(query) != QV_UNKNOWN || qv_query_expired(query))
        return;
    struct enumeration enumeration = {
        .query = query, .alphabet = alphabet_of(query), .size = qv_enumerate_size(query)};
    if (enumeration.size <= QV_MOST_POINTS)
        enumerate(&enumeration);
    else
        explain(&enumeration, QV_TOUR_HOPELESS);
    qv_arena_release(&enumeration.arena);
}
