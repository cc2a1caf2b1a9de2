#include "cli/release/limit.h"

#include "read/word.h"
#include "verify/numbers.h"

#include <math.h>

static const struct {
    const char *key, *commands;
} rows[] = {
#define X(id, key, commands) [id] = {key, commands},
    QV_LIMITS(X)
#undef X
};

const char *qv_limit_key(enum qv_limit_kind kind)
{
    return rows[kind].key;
}

bool qv_limit_applies(enum qv_limit_kind kind, const char *command)
{
    return qv_word_among(command, strlen(command), rows[kind].commands);
}

static bool is_least(enum qv_limit_kind kind)
{
    return strncmp(rows[kind].key, "min", 3) == 0;
}

bool qv_limit_parse(enum qv_limit_kind kind, const char *text, struct qv_limit *limit,
                    struct qv_error *error)
{
    const char *key = rows[kind].key;
    *limit = (struct qv_limit){.text = text};
    const char *unit = qv_number_scan(text, &limit->amount);
    unit = unit && limit->amount >= 0 ? unit + strspn(unit, " ") : NULL;
    if (kind == QV_MIN_MEDIAN_RADIUS)
        return (unit && !*unit && limit->amount > 0) ||
               qv_fail(error, "%s: '%s' is not a number above 0, in the unit of eps", key, text);
    limit->percent = unit && strcmp(unit, "%") == 0;
    /* A bare 1 or 80 could be meant either way, and the wrong guess would let much through. */
    bool counted =
        unit && limit->amount == floor(limit->amount) &&
        (qv_word_among(unit, strlen(unit), "sample|samples") || (!*unit && limit->amount == 0));
    if (limit->percent ? limit->amount > 100 : !counted)
        return qv_fail(error,
                       "%s: '%s' is neither a share such as 80%% or 12.5%%, nor a count such "
                       "as 40 samples",
                       key, text);
    return (is_least(kind) ? limit->amount > 0 : !limit->percent || limit->amount < 100) ||
           qv_fail(error, "%s = %s could never fail", key, text);
}

bool qv_limit_holds(enum qv_limit_kind kind, const struct qv_limit *limit, size_t count,
                    size_t total)
{
    /* Both sides are the nearest doubles to their exact values, so 82.1% is 821 of 1,000. */
    double found = limit->percent ? 100.0 * (double)count / (double)total : (double)count;
    return total > 0 && (is_least(kind) ? found >= limit->amount : found <= limit->amount);
}
