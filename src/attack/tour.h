/* Evaluating every input of some boxes, on several threads.
 *
 * Each box frees a few inputs and leaves the others at one centre. Its points come in the order of
 * a reflected Gray code, so each differs from the last by one step of one input, which is the least
 * work for an evaluator that follows changes. */
#ifndef QV_ATTACK_TOUR_H
#define QV_ATTACK_TOUR_H

#include "attack/alphabet.h"
#include "base/settings.h"

#define QV_MOST_POINTS 0x1p53

struct qv_boxes {
    /* Lists the inputs that the next box frees, and gives their number; SIZE_MAX after the last. */
    size_t (*next)(void *context, uint32_t *inputs);
    void *context;
    double points; /* in all, roughly */
};

enum qv_tour_end {
    QV_TOUR_FINISHED,
    QV_TOUR_BROKEN, /* it stopped at an input that breaks the property */
    QV_TOUR_LATE,
    QV_TOUR_HOPELESS, /* it could not have finished in the time */
    QV_TOUR_NO_MEMORY,
};

struct qv_tour {
    /* The caller sets these, and zeroes the rest. */
    struct qv_alphabet alphabet;
    const struct qv_property *property;
    const double *centre;
    const struct qv_settings *settings;
    const unsigned *threads; /* read again from time to time */
    bool thorough;           /* go on after an input that breaks the property */

    /* Of all runs so far. */
    struct qv_judgement worst; /* its margin is infinite until there is one */
    double *worst_input;
    double *overflowing; /* an input that overflows, or NULL */
    uint64_t evaluations;

    struct qv_arena arena;
    struct qv_tourist *tourists;
};

enum qv_tour_end qv_tour_run(struct qv_tour *tour, struct qv_boxes boxes, double deadline);
void qv_tour_release(struct qv_tour *tour);

/* Forecasts from the fastest lap, so that a stall does not spoil it. */
struct qv_pace {
    size_t laps;
    double start, lap_start, fastest; /* the last is seconds for a point */
};
struct qv_pace qv_pace_start(void);

/* Ends a lap of some points. Gives QV_TOUR_FINISHED if `left` more can be done in the time. */
enum qv_tour_end qv_pace_lap(struct qv_pace *pace, double points, double left, double deadline);

#endif
