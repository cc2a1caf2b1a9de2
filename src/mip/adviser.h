/* What to do at each solved relaxation: the one place that limits, counts and times cuts. */
#ifndef QV_MIP_ADVISER_H
#define QV_MIP_ADVISER_H

#include "mip/separate.h"
#include "mip/tighten.h"

struct qv_adviser {
    struct qv_arena arena;
    const struct qv_encoding *encoding;
    struct qv_counters *counters;
    double cutoff;
    struct qv_tightener *tightener;
    struct qv_separator *separator;
    struct qv_advice advice;
    double *scratch;
    double last_bound; /* of the round before */
};

/* With an infinite cutoff the advice holds for every solution. The caller releases the adviser even
 * if memory runs out. */
bool qv_adviser_init(struct qv_adviser *adviser, const struct qv_encoding *encoding, double cutoff,
                     struct qv_counters *counters);
void qv_adviser_release(struct qv_adviser *adviser);

/* The result lasts until the next call. */
const struct qv_advice *qv_adviser_run(struct qv_adviser *adviser,
                                       const struct qv_relaxation *relaxation);

/* settings->cuts, with `auto` resolved. */
int qv_adviser_placement(const struct qv_settings *settings);

#endif
