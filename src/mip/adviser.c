#include "mip/adviser.h"

#include "base/clock.h"
#include "mip/urgency.h"

/* Another round must be earned by closing this part of the gap to the cutoff. */
static const double LEAST_ROOT_GAIN = 0.003;
static const double LEAST_TREE_GAIN = 0.03;
enum { MOST_TIGHTENING_ROUNDS = 60 };

int qv_adviser_placement(const struct qv_settings *settings)
{
    if (settings->cuts != QV_CUTS_AUTO)
        return settings->cuts;
    return settings->formulation == QV_FORMULATION_IDEAL ? QV_CUTS_ROOT : QV_CUTS_NONE;
}

static bool stalled(const struct qv_adviser *adviser, const struct qv_relaxation *relaxation)
{
    double least = relaxation->in_tree ? LEAST_TREE_GAIN : LEAST_ROOT_GAIN;
    return relaxation->round > 0 && isfinite(adviser->cutoff) &&
           relaxation->bound - adviser->last_bound < least * (adviser->cutoff - relaxation->bound);
}

static void separate(struct qv_adviser *adviser, const struct qv_relaxation *relaxation)
{
    struct qv_counters *counters = adviser->counters;
    double start = qv_thread_seconds();
    int count = qv_separator_run(adviser->separator, relaxation->value, &adviser->advice);
    *(relaxation->in_tree ? &counters->tree_cuts : &counters->root_cuts) += (uint64_t)count;
    counters->separation_microseconds += (uint64_t)(1e6 * (qv_thread_seconds() - start));
}

const struct qv_advice *qv_adviser_run(struct qv_adviser *adviser,
                                       const struct qv_relaxation *relaxation)
{
    const struct qv_settings *settings = &adviser->encoding->request.query->settings;
    struct qv_advice *advice = &adviser->advice;
    qv_rows_keep(&advice->cuts, 0);
    advice->infeasible = false;
    for (int c = 0; c < adviser->encoding->program.count; c++) {
        advice->lower[c] = relaxation->lower[c];
        advice->upper[c] = relaxation->upper[c];
    }
    qv_urgency_estimate(adviser->encoding, relaxation, advice, adviser->scratch);
    if (stalled(adviser, relaxation))
        return advice;
    adviser->last_bound = relaxation->bound;

    int place = relaxation->in_tree ? QV_CUTS_TREE : QV_CUTS_ROOT;
    int rounds = relaxation->in_tree ? settings->tree_rounds : settings->root_rounds;
    if (settings->tighten >= place && relaxation->round < MOST_TIGHTENING_ROUNDS)
        qv_tightener_run(adviser->tightener, relaxation, adviser->cutoff, advice);
    if (qv_adviser_placement(settings) >= place && relaxation->round < rounds &&
        !advice->infeasible)
        separate(adviser, relaxation);
    return advice;
}

bool qv_adviser_init(struct qv_adviser *adviser, const struct qv_encoding *encoding, double cutoff,
                     struct qv_counters *counters)
{
    *adviser = (struct qv_adviser){.encoding = encoding, .counters = counters, .cutoff = cutoff};
    adviser->advice.lower = QV_NEW(&adviser->arena, double, (size_t)encoding->program.count);
    adviser->advice.upper = QV_NEW(&adviser->arena, double, (size_t)encoding->program.count);
    adviser->advice.urgency = QV_NEW(&adviser->arena, double, (size_t)encoding->program.count);
    adviser->scratch = QV_NEW(&adviser->arena, double, (size_t)encoding->program.count);
    adviser->tightener = qv_tightener_new(encoding, &adviser->arena);
    adviser->separator = qv_separator_new(encoding);
    return adviser->tightener && adviser->separator;
}

void qv_adviser_release(struct qv_adviser *adviser)
{
    qv_separator_free(adviser->separator);
    qv_rows_release(&adviser->advice.cuts);
    qv_arena_release(&adviser->arena);
}
