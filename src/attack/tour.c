#include "attack/tour.h"

#include "base/clock.h"
#include "run/tracker.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FREE = 53, MOST_TASK = 1 << 14, WARM_LAPS = 3, COLD_SLOWNESS = 8 };
#define WARM_SECONDS \
    2e-3 /* before laps reach their speed, and before a thread is worth its start */

/* A stretch of one box's points, which one row of a tracker walks. */
struct walk {
    uint64_t left; /* points, with the one that is set */
    size_t count;
    size_t away; /* inputs that differ from the centre */
    struct digit {
        uint32_t input;
        bool falling;
        uint64_t place, places;
        double value;
    } digits[MOST_FREE];
};

/* What the threads of one run share. */
struct course {
    struct qv_tour *tour;
    struct qv_boxes boxes;
    double deadline;
    atomic_int end; /* QV_TOUR_FINISHED while nothing has stopped it */
    atomic_uint_fast64_t done;

    pthread_mutex_t lock; /* guards the tour's findings and all that follows */
    uint32_t *inputs;
    struct walk box; /* `left` counts the points not yet handed out */
    uint64_t handed;
    bool exhausted;
};

struct qv_tourist {
    struct qv_tourist *next;
    struct course *course;
    pthread_t thread;
    struct qv_tracker *tracker;
    struct walk *walks; /* per row */
    double *input;      /* scratch */
    struct qv_judgement worst;
    bool centre_seen;
};

struct qv_pace qv_pace_start(void)
{
    double now = qv_now();
    return (struct qv_pace){0, now, now, INFINITY};
}

enum qv_tour_end qv_pace_lap(struct qv_pace *pace, double points, double left, double deadline)
{
    double now = qv_now();
    pace->fastest = qv_min(pace->fastest, (now - pace->lap_start) / points);
    pace->lap_start = now;
    if (now >= deadline)
        return QV_TOUR_LATE;
    double doubt = now - pace->start < WARM_SECONDS ? COLD_SLOWNESS : 1;
    bool hopeless = ++pace->laps >= WARM_LAPS && left * pace->fastest > doubt * (deadline - now);
    return hopeless ? QV_TOUR_HOPELESS : QV_TOUR_FINISHED;
}

static void stop(struct course *course, enum qv_tour_end end)
{
    int running = QV_TOUR_FINISHED;
    atomic_compare_exchange_strong(&course->end, &running, (int)end);
}

static bool open_box(struct course *course)
{
    struct walk *box = &course->box;
    size_t count = course->boxes.next(course->boxes.context, course->inputs);
    if (count == SIZE_MAX)
        return false;
    double points = 1;
    box->count = 0;
    for (size_t k = 0; k < count; k++) {
        double places = qv_alphabet_count(&course->tour->alphabet, course->inputs[k]);
        points *= places;
        if (points > QV_MOST_POINTS) {
            stop(course, QV_TOUR_HOPELESS);
            return false;
        }
        if (places > 1)
            box->digits[box->count++] =
                (struct digit){.input = course->inputs[k], .places = (uint64_t)places};
    }
    box->left = (uint64_t)points;
    course->handed = 0;
    return true;
}

static void set_digit(const struct qv_tourist *tourist, size_t row, struct digit *digit,
                      double value)
{
    double centre = tourist->course->tour->centre[digit->input];
    tourist->walks[row].away += (size_t)(value != centre) - (size_t)(digit->value != centre);
    digit->value = value;
    qv_tracker_set(tourist->tracker, row, digit->input, value);
}

static void show_digit(const struct qv_tourist *tourist, size_t row, struct digit *digit)
{
    const struct qv_alphabet *alphabet = &tourist->course->tour->alphabet;
    set_digit(tourist, row, digit, qv_alphabet_value(alphabet, digit->input, digit->place));
}

/* Gives a row the first point of the next stretch. False if there is none. */
static bool take_walk(const struct qv_tourist *tourist, size_t row)
{
    struct course *course = tourist->course;
    const double *centre = course->tour->centre;
    struct walk *walk = &tourist->walks[row];
    for (struct digit *digit = walk->digits; digit < walk->digits + walk->count; digit++)
        if (digit->value != centre[digit->input])
            set_digit(tourist, row, digit, centre[digit->input]);
    /* Short enough that the rows end at nearly the same time. */
    double most =
        qv_clamp(course->boxes.points / (double)(32 * tourist->tracker->rows), 1, MOST_TASK);
    pthread_mutex_lock(&course->lock);
    course->exhausted = course->exhausted || (!course->box.left && !open_box(course));
    uint64_t rank = course->handed;
    walk->count = course->exhausted ? 0 : course->box.count;
    walk->left = course->exhausted ? 0 : (uint64_t)qv_min((double)course->box.left, most);
    memcpy(walk->digits, course->box.digits, walk->count * sizeof *walk->digits);
    course->box.left -= walk->left;
    course->handed += walk->left;
    pthread_mutex_unlock(&course->lock);
    for (struct digit *digit = walk->digits; digit < walk->digits + walk->count; digit++) {
        uint64_t place = rank % digit->places;
        rank /= digit->places;
        digit->falling = rank % 2;
        digit->place = digit->falling ? digit->places - 1 - place : place;
        digit->value = centre[digit->input];
        show_digit(tourist, row, digit);
    }
    return walk->left > 0;
}

static void step_walk(const struct qv_tourist *tourist, size_t row)
{
    struct digit *digit = tourist->walks[row].digits;
    for (; digit->place == (digit->falling ? 0 : digit->places - 1); digit++)
        digit->falling = !digit->falling;
    digit->place = digit->falling ? digit->place - 1 : digit->place + 1;
    show_digit(tourist, row, digit);
}

/* Moves a row to its next point. Every box may hold the centre, and once is enough for that. */
static bool advance(struct qv_tourist *tourist, size_t row)
{
    struct walk *walk = &tourist->walks[row];
    do {
        if (walk->left > 1) {
            walk->left--;
            step_walk(tourist, row);
        } else if (!take_walk(tourist, row)) {
            return false;
        }
    } while (!walk->away && tourist->centre_seen);
    tourist->centre_seen |= !walk->away;
    return true;
}

static bool is_worse(struct qv_judgement judgement, struct qv_judgement than)
{
    return judgement.margin < than.margin || (judgement.broken && !than.broken);
}

static void report(struct qv_tourist *tourist, size_t row, struct qv_judgement judgement)
{
    struct course *course = tourist->course;
    struct qv_tour *tour = course->tour;
    pthread_mutex_lock(&course->lock);
    if (tourist->tracker->overflow[row] != QV_NO_NODE) {
        if (!tour->overflowing) {
            tour->overflowing = tour->worst_input + tour->alphabet.graph->nodes[0].size;
            qv_tracker_get(tourist->tracker, row, tour->overflowing);
        }
    } else if (is_worse(judgement, tour->worst)) {
        tour->worst = judgement;
        qv_tracker_get(tourist->tracker, row, tour->worst_input);
    }
    tourist->worst = tour->worst;
    pthread_mutex_unlock(&course->lock);
    if (judgement.broken && !tour->thorough)
        stop(course, QV_TOUR_BROKEN);
}

static void judge_rows(struct qv_tourist *tourist, size_t count)
{
    const struct qv_property *property = tourist->course->tour->property;
    const struct qv_tracker *tracker = tourist->tracker;
    bool reads_input = qv_property_reads_input(property);
    for (size_t row = 0; row < count; row++) {
        if (!tourist->walks[row].left)
            continue;
        if (tracker->overflow[row] != QV_NO_NODE) {
            report(tourist, row, (struct qv_judgement){false, INFINITY});
            continue;
        }
        if (reads_input)
            qv_tracker_get(tracker, row, tourist->input);
        struct qv_judgement judgement = qv_property_judge(
            property, tourist->input, tracker->scores + row * tracker->outputs, tracker->outputs);
        if (is_worse(judgement, tourist->worst))
            report(tourist, row, judgement);
    }
}

/* Evaluates a point in each row, and gives how many there were. */
static size_t take_lap(struct qv_tourist *tourist)
{
    size_t points = 0;
    size_t count = 0;
    for (size_t row = 0; row < tourist->tracker->rows; row++)
        if (advance(tourist, row)) {
            points++;
            count = row + 1;
        }
    qv_tracker_run(tourist->tracker, count);
    judge_rows(tourist, count);
    tourist->course->done += points;
    return points;
}

static void *help(void *context)
{
    struct qv_tourist *tourist = context;
    while (tourist->course->end == QV_TOUR_FINISHED && take_lap(tourist))
        if (qv_now() >= tourist->course->deadline)
            stop(tourist->course, QV_TOUR_LATE);
    return NULL;
}

/* Makes the tourist at a place in the list, unless an earlier run has, and readies it. */
static struct qv_tourist *enlist(struct course *course, struct qv_tourist **place)
{
    struct qv_tour *tour = course->tour;
    const struct qv_graph *graph = tour->alphabet.graph;
    struct qv_tourist *tourist = *place;
    if (!tourist && (tourist = QV_NEW(&tour->arena, struct qv_tourist, 1))) {
        tourist->input = QV_NEW(&tour->arena, double, graph->nodes[0].size);
        tourist->worst.margin = INFINITY;
        tourist->tracker = qv_tracker_new(graph, tour->settings, tour->property->logits,
                                          tour->centre, course->boxes.points);
        if (tourist->tracker)
            tourist->walks = QV_NEW(&tour->arena, struct walk, tourist->tracker->rows);
        *place = tourist;
    }
    if (!tourist || !tourist->input || !tourist->walks)
        return NULL;
    tourist->course = course;
    for (size_t row = 0; row < tourist->tracker->rows; row++)
        tourist->walks[row].left = 0;
    return tourist;
}

/* The first thread also watches the clock, and starts the others as cores come free. */
static void lead(struct course *course, struct qv_tourist *first)
{
    struct qv_pace pace = qv_pace_start();
    struct qv_tourist *last = first;
    unsigned running = 1;
    bool can_grow = true;
    for (size_t points; course->end == QV_TOUR_FINISHED && (points = take_lap(first));) {
        unsigned threads = __atomic_load_n(course->tour->threads, __ATOMIC_RELAXED);
        double left = course->boxes.points - (double)course->done;
        stop(course,
             qv_pace_lap(&pace, (double)points, left / qv_max(threads, 1), course->deadline));
        if (!can_grow || running >= threads || pace.laps < WARM_LAPS ||
            left * pace.fastest < WARM_SECONDS * running)
            continue;
        struct qv_tourist *helper = enlist(course, &last->next);
        can_grow = helper && pthread_create(&helper->thread, NULL, help, helper) == 0;
        last = can_grow ? helper : last;
        running += can_grow;
    }
    for (const struct qv_tourist *joined = first; joined != last; joined = joined->next)
        pthread_join(joined->next->thread, NULL);
}

enum qv_tour_end qv_tour_run(struct qv_tour *tour, struct qv_boxes boxes, double deadline)
{
    size_t size = tour->alphabet.graph->nodes[0].size;
    if (!tour->worst_input) {
        tour->worst.margin = INFINITY;
        tour->worst_input = QV_NEW(&tour->arena, double, 2 * size);
    }
    struct course course = {.tour = tour,
                            .boxes = boxes,
                            .deadline = deadline,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .inputs = malloc(size * sizeof(uint32_t))};
    struct qv_tourist *first = enlist(&course, &tour->tourists);
    if (first && course.inputs && tour->worst_input)
        lead(&course, first);
    else
        stop(&course, QV_TOUR_NO_MEMORY);
    tour->evaluations += course.done;
    free(course.inputs);
    return (enum qv_tour_end)course.end;
}

void qv_tour_release(struct qv_tour *tour)
{
    for (struct qv_tourist *tourist = tour->tourists; tourist; tourist = tourist->next)
        qv_tracker_free(tourist->tracker);
    qv_arena_release(&tour->arena);
}
