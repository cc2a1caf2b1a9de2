/* One comparison in progress, and its steps. Only qv_duel_replay claims a difference. */
#ifndef QV_COMPARE_DUEL_H
#define QV_COMPARE_DUEL_H

#include "compare/compare.h"
#include "optimize/space.h"

enum { QV_DUEL_ROWS = 32 };

struct qv_duel {
    struct qv_arena arena;
    const struct qv_comparer *comparer;
    const struct qv_product_graph *product;
    const struct qv_agreement *agreement;
    struct qv_comparison_result *result;
    struct qv_random random;
    struct qv_space space; /* the witness box */

    struct qv_runner *runner;
    double *points, *logits; /* of a batch */
    qv_id overflow[QV_DUEL_ROWS];
    double row_seconds; /* in the fastest full batch */

    double **values;
    struct qv_ranges ranges; /* of one point */
    double *scores;          /* room for four per output */

    /* The input that came nearest to a difference. */
    double *nearest;
    double least_slack;
};

static inline bool qv_duel_softmax(const struct qv_duel *duel, size_t side)
{
    return !duel->agreement->logits && duel->product->sides[side]->head.softmax != QV_SOFTMAX_NONE;
}

static inline bool qv_duel_decided(const struct qv_duel *duel)
{
    return duel->result->verdict != QV_UNKNOWN;
}

/* judge.c */
bool qv_duel_init(struct qv_duel *duel);

/* Runs both networks on a point of the witness box, and sets the verdict if they differ. Writes
 * their classes. */
bool qv_duel_replay(struct qv_duel *duel, const double *point, size_t classes[2]);

/* The same for the first rows of the batch. False if one overflows. */
bool qv_duel_run(struct qv_duel *duel, size_t count);

/* Whether they differ within some ranges. With a tolerance, `most` is raised to cover that. */
enum qv_truth qv_duel_differ_in(struct qv_duel *duel, const struct qv_ranges *ranges, double *most);

/* Encloses one side's scores, in the duel's room. */
struct qv_box qv_duel_scores(struct qv_duel *duel, const struct qv_ranges *ranges, size_t side);

/* Whether a score can be the first of the highest. */
bool qv_class_possible(struct qv_box scores, size_t size, size_t label);

/* hunt.c */
void qv_duel_wander(struct qv_duel *duel, int rounds, double deadline);

/* Looks between a point where both give a class and one where they do not. */
void qv_duel_cross(struct qv_duel *duel, const double *inside, const double *outside, size_t label,
                   double deadline);

/* Tries every input of a countable region. */
void qv_duel_enumerate(struct qv_duel *duel);

/* goals.c: a query on the product that every difference within the ranges breaks. Its goals may
 * hold more behind a softmax. NULL if it is too large; sets `none` if it has no goal at all. */
struct qv_query *qv_duel_query(struct qv_duel *duel, const struct qv_ranges *ranges, bool *none);

#endif
