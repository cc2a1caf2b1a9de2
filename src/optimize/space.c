#include "optimize/space.h"

#include <string.h>

static size_t count_ones(const struct qv_one_hot *group, const double *values)
{
    size_t count = 0;
    for (size_t k = 0; k < group->count; k++)
        count += values[group->members[k]] == 1;
    return count;
}

bool qv_space_tidy(const struct qv_space *space, double *lower, double *upper)
{
    for (size_t i = 0; i < space->size; i++)
        if (lower[i] > upper[i])
            return false;
    for (size_t g = 0; g < space->group_count; g++) {
        const struct qv_one_hot *group = &space->groups[g];
        size_t forced = count_ones(group, lower);
        size_t allowed = count_ones(group, upper);
        if (forced > 1 || allowed == 0)
            return false;
        for (const size_t *i = group->members; i < group->members + group->count; i++)
            if (forced)
                upper[*i] = lower[*i];
            else if (allowed == 1)
                lower[*i] = upper[*i];
    }
    return true;
}

double qv_space_count(const struct qv_space *space, struct qv_box box)
{
    double count = 1;
    for (size_t i = 0; i < space->size; i++)
        if (box.lower[i] < box.upper[i] && !qv_space_group(space, i))
            count *= space->whole[i] ? box.upper[i] - box.lower[i] + 1 : INFINITY;
    for (size_t g = 0; g < space->group_count; g++)
        count *= (double)count_ones(&space->groups[g], box.upper);
    return count;
}

/* The largest of the members that are allowed becomes the 1. */
static void snap_group(const struct qv_one_hot *group, struct qv_box box, double *point)
{
    const size_t *best = group->members;
    for (const size_t *i = group->members; i < group->members + group->count; i++)
        if (box.upper[*i] == 1 && (box.upper[*best] == 0 || point[*i] > point[*best]))
            best = i;
    for (const size_t *i = group->members; i < group->members + group->count; i++)
        point[*i] = i == best;
}

void qv_space_snap(const struct qv_space *space, struct qv_box box, double *point)
{
    for (size_t g = 0; g < space->group_count; g++)
        snap_group(&space->groups[g], box, point);
    for (size_t i = 0; i < space->size; i++) {
        double value = qv_clamp(point[i], box.lower[i], box.upper[i]);
        /* Adding 0 leaves one zero of the two. */
        point[i] = (space->whole[i] ? rint(value) : space->float32 ? (float)value : value) + 0.0;
    }
}

size_t qv_space_free(const struct qv_space *space, struct qv_box box, size_t *inputs)
{
    size_t count = 0;
    for (size_t i = 0; i < space->size; i++) {
        const struct qv_one_hot *group = qv_space_group(space, i);
        if (group ? i == group->members[0] && count_ones(group, box.upper) > 1
                  : box.lower[i] < box.upper[i])
            inputs[count++] = i;
    }
    return count;
}

void qv_space_first(const struct qv_space *space, struct qv_box box, double *point)
{
    memcpy(point, box.lower, space->size * sizeof *point);
    qv_space_snap(space, box, point);
}

/* False when it wraps round. */
static bool turn_group(const struct qv_one_hot *group, struct qv_box box, double *point)
{
    size_t at = 0;
    while (point[group->members[at]] == 0)
        at++;
    point[group->members[at]] = 0;
    size_t next = at;
    do
        next = next + 1 < group->count ? next + 1 : 0;
    while (box.upper[group->members[next]] == 0);
    point[group->members[next]] = 1;
    return next > at;
}

bool qv_space_next(const struct qv_space *space, struct qv_box box, const size_t *inputs,
                   size_t count, double *point)
{
    for (const size_t *i = inputs; i < inputs + count; i++) {
        const struct qv_one_hot *group = qv_space_group(space, *i);
        if (group ? turn_group(group, box, point) : ++point[*i] <= box.upper[*i])
            return true;
        if (!group)
            point[*i] = box.lower[*i];
    }
    return false;
}
