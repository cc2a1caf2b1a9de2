#include "cli/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.09

enum { BAR_WIDTH = 20, USUAL_COLUMNS = 80 };

struct qv_progress qv_progress_start(size_t total)
{
    const char *terminal = getenv("TERM");
    return (struct qv_progress){.total = total,
                                .terminal = isatty(STDERR_FILENO) &&
                                            !(terminal && strcmp(terminal, "dumb") == 0)};
}

static int columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

void qv_progress_draw(struct qv_progress *progress, const struct qv_tally *tally)
{
    if (!progress->terminal ||
        tally->seconds < (progress->shown ? progress->drawn : 0) + REDRAW_SECONDS)
        return;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', BAR_WIDTH * tally->total / progress->total);
    const size_t *outcomes = tally->outcomes;
    char line[256];
    snprintf(line, sizeof line, "[%s] %zu/%zu  %.0f s  %zu verified, %zu broken, %zu unknown", bar,
             tally->total, progress->total, floor(tally->seconds), outcomes[QV_OUTCOME_VERIFIED],
             outcomes[QV_OUTCOME_FALSIFIED] + outcomes[QV_OUTCOME_MISCLASSIFIED],
             outcomes[QV_OUTCOME_UNKNOWN]);
    /* A line that wraps could not be taken back. */
    fprintf(stderr, "\r%.*s\033[K", columns() - 1, line);
    progress->shown = true;
    progress->drawn = tally->seconds;
}

void qv_progress_hide(struct qv_progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}
