/* A box of inputs, some of which are whole and some of which form one-hot groups. */
#ifndef QV_OPTIMIZE_SPACE_H
#define QV_OPTIMIZE_SPACE_H

#include "ir/query.h"

#define QV_NO_GROUP SIZE_MAX

/* The ends of a whole input are whole. */
struct qv_space {
    size_t size;
    struct qv_box box;
    bool float32;      /* a real input holds no other values */
    const bool *whole; /* per input; true for the members of groups */

    size_t group_count;
    const struct qv_one_hot *groups;
    const size_t *group_of; /* per input; may be NULL without groups */
};

static inline struct qv_range qv_box_at(struct qv_box box, size_t i)
{
    return (struct qv_range){box.lower[i], box.upper[i]};
}

static inline const struct qv_one_hot *qv_space_group(const struct qv_space *space, size_t i)
{
    return space->group_count && space->group_of[i] != QV_NO_GROUP
               ? &space->groups[space->group_of[i]]
               : NULL;
}

/* Narrows a box to what the groups imply. False if it holds no point. The functions below need a
 * box that has been through this. */
bool qv_space_tidy(const struct qv_space *space, double *lower, double *upper);

/* How many points a box holds; infinite if a real input is free. */
double qv_space_count(const struct qv_space *space, struct qv_box box);

/* Moves a point to a near one of a box. */
void qv_space_snap(const struct qv_space *space, struct qv_box box, double *point);

/* Lists the free inputs of a box, with one member standing for each group. Returns how many. */
size_t qv_space_free(const struct qv_space *space, struct qv_box box, size_t *inputs);

/* Steps through a countable box like an odometer, given its free inputs. False after the last. */
void qv_space_first(const struct qv_space *space, struct qv_box box, double *point);
bool qv_space_next(const struct qv_space *space, struct qv_box box, const size_t *inputs,
                   size_t count, double *point);

#endif
