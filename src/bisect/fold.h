/* Multiplying out the units that stay on one line within a box. */
#ifndef QV_BISECT_FOLD_H
#define QV_BISECT_FOLD_H

#include "bisect/box.h"

/* The room that one thread needs for it. */
struct qv_bisect_folder {
    const struct qv_bisect_net *net;
    struct qv_bisect_part {
        enum { QV_PART_UNUSED, QV_PART_KEPT, QV_PART_LINE } role;
        uint32_t variable; /* if kept */
        float slope;       /* of a line */
        float value_error; /* of a line */
        float sum_error;
        float radius;             /* of the value about its centre */
    } * parts;                    /* per unit */
    double *centre, *mass, *sway; /* per unit; see fold.c */
    double *value, *radius;       /* per unit of one stage that is not always 0 */
    struct qv_range *ranges;
    struct qv_bisect_variable *variables;
    uint32_t *used, *used_start; /* per stage, its units that matter, counted from its first */
    uint32_t *stage_of;          /* per variable */
    uint32_t *at;
    void *multipliers; /* a vector per unit */
};

/* Memory comes from the arena, which the caller asks whether it sufficed. */
static inline void qv_bisect_folder_init(struct qv_bisect_folder *folder,
                                         const struct qv_bisect_net *net, struct qv_arena *arena)
{
    size_t count = net->count + QV_BISECT_LANES;
    folder->net = net;
    folder->parts = QV_NEW(arena, struct qv_bisect_part, count);
    folder->centre = QV_NEW(arena, double, count);
    folder->mass = QV_NEW(arena, double, count);
    folder->sway = QV_NEW(arena, double, count);
    folder->value = QV_NEW(arena, double, count);
    folder->radius = QV_NEW(arena, double, count);
    folder->ranges = QV_NEW(arena, struct qv_range, count);
    folder->variables = QV_NEW(arena, struct qv_bisect_variable, count);
    folder->used = QV_NEW(arena, uint32_t, count);
    folder->used_start = QV_NEW(arena, uint32_t, net->stage_count + 1);
    folder->stage_of = QV_NEW(arena, uint32_t, count);
    folder->at = QV_NEW(arena, uint32_t, count);
    folder->multipliers = qv_arena_take(arena, count, QV_BISECT_LANES * sizeof(float));
}

/* The fold of a box, or NULL if memory runs out. A thorough one also keeps the units on a line that
 * is not flat, so that a pass narrows them, and with them the bands of later folds. */
QV_DECLARE_KERNEL(struct qv_bisect_fold *, qv_bisect_fold, struct qv_bisect_folder *folder,
                  const struct qv_bisect_box *box, bool thorough);

#endif
