#include "bisect/worker.h"

#include "bisect/record.h"
#include "run/runner.h"

#include <stdlib.h>

/* After this many boxes that it can neither close nor split, the search makes way for others,
 * unless they are a small part of its work. */
enum { MOST_ABANDONED = 256 };

#define ROUNDING_REASON "the answer depends on how float32 sums round"

struct qv_bisect_worker *qv_bisect_worker_new(struct qv_bisect_common *common)
{
    struct qv_bisect_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    const struct qv_query *query = common->net.query;
    worker->common = common;
    worker->least_promise = INFINITY;
    worker->input = qv_arena_copy(&worker->arena, query->ranges.lower[0],
                                  query->graph->nodes[0].size, sizeof *worker->input);
    qv_bisect_bounder_init(&worker->bounder, &common->net, &worker->arena);
    qv_bisect_folder_init(&worker->folder, &common->net, &worker->arena);
    if (!qv_arena_failed(&worker->arena))
        return worker;
    qv_bisect_worker_free(worker);
    return NULL;
}

void qv_bisect_worker_free(struct qv_bisect_worker *worker)
{
    if (!worker)
        return;
    qv_runner_free(worker->runner);
    qv_arena_release(&worker->arena);
    free(worker);
}

static struct qv_bisect_box *discard(struct qv_bisect_worker *worker, struct qv_bisect_box *box)
{
    qv_bisect_box_free(box, &worker->common->bytes);
    return NULL;
}

/* Drops a box that is still open, so that its aims can no longer be closed. */
static struct qv_bisect_box *abandon(struct qv_bisect_worker *worker, struct qv_bisect_box *box,
                                     const char *reason)
{
    struct qv_bisect_common *common = worker->common;
    pthread_mutex_lock(&common->lock);
    for (size_t a = 0; a < common->net.aim_count; a++)
        common->abandoned[a] |= box->open[a];
    if (++common->abandoned_boxes >= MOST_ABANDONED + worker->boxes / 16)
        common->stop = true;
    qv_query_give_up(common->net.query, "%s", reason);
    pthread_mutex_unlock(&common->lock);
    return discard(worker, box);
}

static struct qv_bisect_box *refold(struct qv_bisect_worker *worker, struct qv_bisect_box *box,
                                    bool thorough)
{
    struct qv_bisect_common *common = worker->common;
    struct qv_bisect_fold *fold =
        QV_KERNEL_FOR(common->net.simd, qv_bisect_fold)(&worker->folder, box, thorough);
    struct qv_bisect_box *moved =
        fold ? qv_bisect_box_move(&common->net, box, fold, &common->bytes) : NULL;
    if (!moved)
        return abandon(worker, box, "out of memory");
    discard(worker, box);
    return moved;
}

/* A new fold pays once enough variables have stopped bending, or the old bands are in the way. */
static struct qv_bisect_box *refresh(struct qv_bisect_worker *worker, struct qv_bisect_box *box)
{
    const struct qv_bisect_outlook *outlook = &worker->bounder.outlook;
    const struct qv_bisect_fold *fold = box->fold;
    size_t inputs = worker->common->net.inputs;
    size_t kept = fold->stage_start[fold->stage_count - 1] - (inputs + 1);
    bool noisy = 8 * outlook->noise > outlook->shortfall;
    if (worker->common->bytes > 2 * QV_BISECT_MOST_BYTES)
        return box;
    if (noisy && box->depth >= fold->thorough_depth + 4 * inputs + 4 &&
        box->depth <= fold->depth + 3)
        return refold(worker, box, true);
    if (fold->thorough || 5 * (outlook->bending + 4) < 3 * kept ||
        (noisy && box->depth >= fold->depth + 3))
        return refold(worker, box, false);
    return box;
}

/* Only points that may break the property, or that beat the others by far, are worth the time. */
static void try_point(struct qv_bisect_worker *worker, double *point)
{
    const struct qv_bisect_bounder *bounder = &worker->bounder;
    float promise = bounder->outlook.promise;
    for (size_t i = 0; i < bounder->net->inputs; i++)
        point[i] = bounder->box->fold->variables[i].sum_centre + bounder->outlook.point[i];
    if (promise <= 0 || promise < 0.75F * worker->least_promise) {
        worker->least_promise = promise;
        qv_bisect_points_offer(worker, point);
    }
}

static bool close_by_cases(struct qv_bisect_bounder *bounder)
{
    bool *open = bounder->box->open;
    for (size_t a = 0; a < bounder->net->aim_count; a++) {
        if (open[a] && !qv_bisect_cases_refute(bounder, a))
            return false;
        open[a] = false;
    }
    return true;
}

static bool stays_open(struct qv_bisect_worker *worker, struct qv_bisect_box *box)
{
    enum qv_simd simd = worker->common->net.simd;
    QV_KERNEL_FOR(simd, qv_bisect_narrow)(&worker->bounder, box);
    if (!box->block)
        return QV_KERNEL_FOR(simd, qv_bisect_refute)(&worker->bounder) &&
               !close_by_cases(&worker->bounder);
    qv_bisect_record_ranges(&worker->bounder);
    bool open = QV_KERNEL_FOR(simd, qv_bisect_refute)(&worker->bounder);
    qv_bisect_record_goals(&worker->bounder);
    return open;
}

static bool can_halve(const struct qv_bisect_unit *input, struct qv_range side)
{
    double width = side.upper - side.lower;
    return input->integer ? width > 0
                          : width > 0x1p-44 * qv_range_magnitude(side) &&
                                width > 0x1p-44 * (input->range.upper - input->range.lower);
}

/* SIZE_MAX if no side can be halved. */
static size_t choose_input(const struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < net->inputs; i++)
        if (can_halve(&net->units[i], bounder->box->sides[i]) &&
            (best == SIZE_MAX || bounder->outlook.gain[i] > bounder->outlook.gain[best]))
            best = i;
    return best;
}

/* Whether the bands are all that is left to gain in a box, and keep even one point of it open. */
static bool lost_in_rounding(struct qv_bisect_worker *worker, const struct qv_bisect_box *box,
                             const double *point)
{
    struct qv_bisect_common *common = worker->common;
    const struct qv_bisect_net *net = &common->net;
    const struct qv_bisect_outlook outlook = worker->bounder.outlook;
    if (net->units[0].integer || !(8 * outlook.swing < outlook.noise))
        return false;
    struct qv_bisect_box *trial = qv_bisect_box_copy(net, box, &common->bytes);
    for (size_t i = 0; trial && i < net->inputs; i++)
        trial->sides[i].lower = trial->sides[i].upper =
            qv_clamp(point[i], box->sides[i].lower, box->sides[i].upper);
    trial = trial ? refold(worker, trial, false) : NULL;
    bool lost = !trial || stays_open(worker, trial);
    discard(worker, trial);
    worker->bounder.outlook = outlook;
    return lost;
}

static struct qv_bisect_box *halve(struct qv_bisect_worker *worker, struct qv_bisect_box *low,
                                   size_t i, double favoured)
{
    struct qv_bisect_common *common = worker->common;
    const struct qv_bisect_outlook *outlook = &worker->bounder.outlook;
    low->depth++;
    /* Near an aim is good, and so is large: a wide plateau just short of one is no lead. */
    low->rank =
        log2f(fmaxf(outlook->promise, 0) + outlook->noise + FLT_MIN) + 1.5F * (float)low->depth;
    struct qv_bisect_box *high = qv_bisect_box_copy(&common->net, low, &common->bytes);
    if (!high)
        return abandon(worker, low, "out of memory");
    bool integer = common->net.units[i].integer;
    double middle = low->sides[i].lower / 2 + low->sides[i].upper / 2;
    low->sides[i].upper = integer ? floor(middle) : middle;
    high->sides[i].lower = integer ? floor(middle) + 1 : middle;
    high->block = low->block;
    if (low->block)
        low->block = qv_proof_split(
            high->block, qv_proof_element(common->net.query->proof, 0, common->net.units[i].index),
            true, high->sides[i].lower);
    struct qv_bisect_box *first = favoured <= middle ? low : high;
    first->next = first == low ? high : low;
    first->next->next = NULL;
    return first;
}

struct qv_bisect_box *qv_bisect_worker_step(struct qv_bisect_worker *worker,
                                            struct qv_bisect_box *box)
{
    const struct qv_bisect_net *net = &worker->common->net;
    worker->boxes++;
    if (qv_bisect_points_few(net, box))
        return qv_bisect_points_settle(worker, box) ? discard(worker, box)
                                                    : abandon(worker, box, ROUNDING_REASON);
    if (!box->fold && !(box = refold(worker, box, false)))
        return NULL;
    if (!stays_open(worker, box))
        return discard(worker, box);
    double point[QV_BISECT_MOST_INPUTS] = {0};
    try_point(worker, point);
    size_t input = choose_input(&worker->bounder);
    if (input == SIZE_MAX && net->units[0].integer) {
        box->next = NULL;
        return box;
    }
    if (input == SIZE_MAX || lost_in_rounding(worker, box, point))
        return abandon(worker, box, ROUNDING_REASON);
    box = refresh(worker, box);
    return box ? halve(worker, box, input, point[input]) : NULL;
}
