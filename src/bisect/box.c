#include "bisect/box.h"

#include <stdlib.h>
#include <string.h>

/* Hands out the next part of one allocation. Parts must come in falling order of alignment. */
static void *carve(char **next, size_t count, size_t size)
{
    void *part = *next;
    *next += count * size;
    return part;
}

struct qv_bisect_fold *qv_bisect_fold_new(const struct qv_bisect_net *net, size_t count)
{
    size_t stride = qv_bisect_padded(count);
    size_t floats = (count + 1) * stride;
    size_t bytes = sizeof(struct qv_bisect_fold) + count * sizeof(struct qv_bisect_variable) +
                   net->count * sizeof(struct qv_range) + floats * sizeof(float) +
                   (2 * net->stage_count + 1 + net->aim_count) * sizeof(uint32_t) + QV_ALIGNMENT;
    struct qv_bisect_fold *fold = malloc(bytes);
    if (!fold)
        return NULL;
    *fold = (struct qv_bisect_fold){.bytes = bytes, .count = count, .stride = stride};
    char *next = (char *)(fold + 1);
    fold->variables = carve(&next, count, sizeof *fold->variables);
    fold->ranges = carve(&next, net->count, sizeof *fold->ranges);
    carve(&next, -(uintptr_t)next % QV_ALIGNMENT, 1);
    fold->band = carve(&next, stride, sizeof(float));
    fold->weight = carve(&next, count * stride, sizeof(float));
    fold->stage_start = carve(&next, net->stage_count + 1, sizeof(uint32_t));
    fold->last_reader = carve(&next, net->stage_count, sizeof(uint32_t));
    fold->first_row = carve(&next, net->aim_count, sizeof(uint32_t));
    return fold;
}

static struct qv_bisect_box *allocate(const struct qv_bisect_net *net, struct qv_bisect_fold *fold,
                                      atomic_size_t *bytes)
{
    size_t count = fold ? fold->count : 0;
    size_t size = sizeof(struct qv_bisect_box) + net->inputs * sizeof(struct qv_range) +
                  2 * count * sizeof(float) + net->aim_count * sizeof(bool);
    struct qv_bisect_box *box = malloc(size);
    if (!box)
        return NULL;
    *box = (struct qv_bisect_box){.fold = fold, .bytes = size};
    char *next = (char *)(box + 1);
    box->sides = carve(&next, net->inputs, sizeof *box->sides);
    box->lower = carve(&next, count, sizeof(float));
    box->upper = carve(&next, count, sizeof(float));
    box->open = carve(&next, net->aim_count, sizeof(bool));
    *bytes += size + (fold && fold->users++ == 0 ? fold->bytes : 0);
    return box;
}

struct qv_bisect_box *qv_bisect_box_root(const struct qv_bisect_net *net, atomic_size_t *bytes)
{
    struct qv_bisect_box *box = allocate(net, NULL, bytes);
    for (size_t i = 0; box && i < net->inputs; i++)
        box->sides[i] = net->units[i].range;
    for (size_t a = 0; box && a < net->aim_count; a++)
        box->open[a] = true;
    return box;
}

struct qv_bisect_box *qv_bisect_box_copy(const struct qv_bisect_net *net,
                                         const struct qv_bisect_box *box, atomic_size_t *bytes)
{
    struct qv_bisect_box *copy = allocate(net, box->fold, bytes);
    if (!copy)
        return NULL;
    copy->depth = box->depth;
    copy->rank = box->rank;
    memcpy(copy + 1, box + 1, box->bytes - sizeof *box);
    return copy;
}

struct qv_bisect_box *qv_bisect_box_move(const struct qv_bisect_net *net,
                                         const struct qv_bisect_box *box,
                                         struct qv_bisect_fold *fold, atomic_size_t *bytes)
{
    struct qv_bisect_box *moved = allocate(net, fold, bytes);
    if (!moved) {
        free(fold);
        return NULL;
    }
    moved->block = box->block;
    moved->depth = box->depth;
    moved->rank = box->rank;
    memcpy(moved->sides, box->sides, net->inputs * sizeof *box->sides);
    memcpy(moved->open, box->open, net->aim_count * sizeof *box->open);
    for (size_t v = 0; v < fold->count; v++) {
        const struct qv_bisect_variable *variable = &fold->variables[v];
        moved->lower[v] =
            qv_bisect_below(fold->ranges[variable->unit].lower - variable->sum_centre);
        moved->upper[v] =
            qv_bisect_above(fold->ranges[variable->unit].upper - variable->sum_centre);
    }
    return moved;
}

void qv_bisect_box_free(struct qv_bisect_box *box, atomic_size_t *bytes)
{
    if (!box)
        return;
    *bytes -= box->bytes;
    if (box->fold && --box->fold->users == 0) {
        *bytes -= box->fold->bytes;
        free(box->fold);
    }
    free(box);
}
