/* The engines by name, and their turns on one query. */
#ifndef QV_VERIFY_ENGINES_H
#define QV_VERIFY_ENGINES_H

#include "ir/query.h"

struct qv_engine {
    const char *name;
    void (*run)(struct qv_query *query);
    /* Its weight when named engines share the time limit. With 0 it makes one pass, which is worth
     * nothing unless it ends, so it may take all that is left. */
    double share;
    enum qv_trust trust; /* the most that it offers; QV_TRUST_CHECKED if it records its proofs */
    const char *help;
};

size_t qv_engine_count(void);
const struct qv_engine *qv_engine_at(size_t position);

/* NULL if there is none. */
const struct qv_engine *qv_engine_find(const char *name);

enum { QV_MOST_TURNS = 16 };

/* The value of --engine. Without any, the portfolio chooses. */
struct qv_lineup {
    size_t count;
    const struct qv_engine *engines[QV_MOST_TURNS];
};

bool qv_lineup_parse(const char *text, struct qv_lineup *lineup, struct qv_error *error);

/* Whether it is auto, or names an engine. */
bool qv_lineup_allows(const struct qv_lineup *lineup, const char *engine);

/* A query while engines take turns on it. */
struct qv_turns {
    struct qv_query *query;
    double deadline;     /* of the whole query */
    enum qv_trust trust; /* the least that counts as verified */

    /* Kept up to date, since they are all that is left if the process is lost. */
    const char **engine;     /* the one that runs, or ran last */
    struct qv_range *margin; /* after its last turn */

    bool cut_short; /* an engine ran out of its share of the time */
};

/* Runs an engine until `deadline` at the latest, unless the query is decided or out of time.
 * True if there is no more to do. */
bool qv_turns_take(struct qv_turns *turns, const struct qv_engine *engine, double deadline);

/* The time by which a fraction of what is left has passed. */
double qv_turns_fraction(const struct qv_turns *turns, double fraction);

void qv_lineup_run(const struct qv_lineup *lineup, struct qv_turns *turns);

/* --engine auto. */
void qv_portfolio_run(struct qv_turns *turns);

#endif
