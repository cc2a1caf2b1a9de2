/* Choosing multipliers for QV_LANES bounds at once, by FastC2V or from a linear program. */
#ifndef QV_BOUND_CHOOSER_H
#define QV_BOUND_CHOOSER_H

#include "bound/backward.h"
#include "ir/query.h"

struct qv_chooser;

/* For QV_BOUNDS_FASTC2V, QV_BOUNDS_LP or QV_BOUNDS_OPTC2V. It lives in the arena, and reads the
 * query's ranges and deadline. NULL if memory runs out. */
struct qv_chooser *qv_chooser_new(const struct qv_query *query, const struct qv_lines *lines,
                                  enum qv_bounds method, struct qv_arena *arena);

/* Takes in the nodes before `end`, whose ranges must be final and whose lines must be drawn. False
 * if memory runs out. */
bool qv_chooser_extend(struct qv_chooser *chooser, qv_id end);

/* As qv_backward_seed, for a node that was taken in or a sum of such nodes. */
void qv_chooser_seed(struct qv_chooser *chooser, int lane, qv_id node, size_t index, double weight);

/* Chooses for the functions, and clears them. A linear program gets that many steps. The choices
 * last until the next run; NULL means that there was nothing to choose. */
const struct qv_choices *qv_chooser_run(struct qv_chooser *chooser, size_t steps);

#endif
