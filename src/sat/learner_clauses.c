/* The learned clauses of the native search. */
#include "sat/record.h"

#include <stdlib.h>
#include <string.h>

enum {
    HEADER = sizeof(struct qv_clause) / sizeof(uint32_t),
    MOST_WORDS = 1 << 26,
    MOST_GLUE = 255,
};

void qv_learner_watch(struct qv_learner *learner, qv_literal literal, struct qv_watch watch)
{
    struct qv_watches *watches = &learner->watches[literal];
    if (watches->count == watches->capacity) {
        uint32_t capacity = watches->capacity ? 2 * watches->capacity : 4;
        struct qv_watch *items = realloc(watches->items, capacity * sizeof *items);
        if (!items) {
            learner->failed = true;
            return;
        }
        watches->items = items;
        watches->capacity = capacity;
    }
    watches->items[watches->count++] = watch;
}

static void watch_clause(struct qv_learner *learner, uint32_t place)
{
    const qv_literal *literals = qv_learner_clause(learner, place)->literals;
    qv_learner_watch(learner, literals[0], (struct qv_watch){literals[1], place});
    qv_learner_watch(learner, literals[1], (struct qv_watch){literals[0], place});
}

uint32_t qv_learner_add_clause(struct qv_learner *learner, const qv_literal *literals,
                               uint32_t size, uint32_t glue)
{
    size_t end = learner->store_size + HEADER + size;
    if (end > learner->store_capacity) {
        size_t capacity = 2 * end + 256;
        uint32_t *store =
            end <= MOST_WORDS ? realloc(learner->store, capacity * sizeof *store) : NULL;
        if (!store) {
            learner->failed = true;
            return QV_NONE;
        }
        learner->store = store;
        learner->store_capacity = capacity;
    }
    uint32_t place = (uint32_t)learner->store_size;
    struct qv_clause *clause = qv_learner_clause(learner, place);
    *clause = (struct qv_clause){size, (uint16_t)(glue < MOST_GLUE ? glue : MOST_GLUE), 0};
    memcpy(clause->literals, literals, size * sizeof *literals);
    learner->store_size = end;
    watch_clause(learner, place);
    return 2 * place;
}

/* Lower is better. A clause that has taken part in a conflict counts as half as wide. */
static uint32_t rank(const struct qv_clause *clause)
{
    return clause->glue >> clause->used;
}

/* The rank from which on about half of the clauses lie. */
static uint32_t median_rank(const struct qv_learner *learner)
{
    size_t counts[MOST_GLUE + 1] = {0};
    size_t total = 0;
    for (uint32_t place = 0; place < learner->store_size; total++) {
        const struct qv_clause *clause = qv_learner_clause(learner, place);
        counts[rank(clause)]++;
        place += HEADER + clause->size;
    }
    uint32_t median = 0;
    for (size_t below = 0; median < 3 || 2 * (below + counts[median] / 2) < total; median++)
        below += counts[median];
    return median;
}

/* Drops the false literals. False if the clause is satisfied. */
static bool simplify(const struct qv_learner *learner, struct qv_clause *clause)
{
    uint32_t kept = 0;
    for (uint32_t k = 0; k < clause->size; k++) {
        if (learner->truth[clause->literals[k]] > 0)
            return false;
        if (learner->truth[clause->literals[k]] == 0)
            clause->literals[kept++] = clause->literals[k];
    }
    clause->size = kept;
    return true;
}

void qv_learner_reduce(struct qv_learner *learner)
{
    uint32_t median = median_rank(learner);
    uint32_t end = 0;
    for (size_t k = 0; k < learner->literal_count; k++)
        learner->watches[k].count = 0;
    qv_sat_record_reduction(learner);
    for (uint32_t place = 0; place < learner->store_size;) {
        struct qv_clause *clause = qv_learner_clause(learner, place);
        place += HEADER + clause->size;
        bool kept = rank(clause) < median && simplify(learner, clause);
        qv_sat_record_fate(learner, kept);
        if (!kept)
            continue;
        uint32_t words = HEADER + clause->size;
        clause->used = 0;
        memmove(learner->store + end, clause, words * sizeof *learner->store);
        watch_clause(learner, end);
        end += words;
    }
    learner->work += learner->store_size;
    learner->store_size = end;
}
