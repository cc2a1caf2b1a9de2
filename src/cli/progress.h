/* A progress bar on the last line of standard error, if that is a terminal. */
#ifndef QV_CLI_PROGRESS_H
#define QV_CLI_PROGRESS_H

#include "verify/batch.h"

struct qv_progress {
    size_t total;
    bool terminal, shown;
    double drawn; /* the tally's time when it was */
};

struct qv_progress qv_progress_start(size_t total);

/* Flush standard output first. A batch that ends at once gets no bar. */
void qv_progress_draw(struct qv_progress *progress, const struct qv_tally *tally);

/* Makes way for other text. */
void qv_progress_hide(struct qv_progress *progress);

#endif
