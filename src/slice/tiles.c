#include "slice/tiles.h"

/* Gives each row a place in the groups of its non-zero columns; fills them if `to` has room. */
static void scatter(struct qv_tiles *to, const struct qv_tiles *from, size_t groups, size_t whole,
                    uint32_t *next, uint32_t *last_row)
{
    for (uint32_t row = 0; row < groups * QV_WIDTH; row++)
        for (size_t k = from->start[row / QV_WIDTH]; k < from->start[row / QV_WIDTH + 1]; k++) {
            float weight = from->weight[k][row % QV_WIDTH];
            size_t group = from->column[k] / QV_WIDTH;
            bool kept = weight != 0 || row < whole;
            next[group] += kept && last_row[group] != row + 1;
            last_row[group] = kept ? row + 1 : last_row[group];
            if (to->weight && last_row[group] == row + 1) {
                to->column[next[group] - 1] = row;
                to->weight[next[group] - 1][from->column[k] % QV_WIDTH] = weight;
            }
        }
}

bool qv_tiles_transpose(struct qv_tiles *to, const struct qv_tiles *from, size_t groups,
                        size_t whole, struct qv_arena *arena)
{
    *to = (struct qv_tiles){.start = QV_NEW(arena, uint32_t, groups + 1)};
    uint32_t *next = QV_NEW(arena, uint32_t, groups);
    uint32_t *last_row = QV_NEW(arena, uint32_t, groups);
    if (!to->start || !next || !last_row)
        return false;
    scatter(to, from, groups, whole, next, last_row);
    for (size_t group = 0; group < groups; group++) {
        to->start[group + 1] = to->start[group] + next[group];
        next[group] = to->start[group];
        last_row[group] = 0;
    }
    to->column = QV_NEW(arena, uint32_t, to->start[groups]);
    to->weight = QV_NEW(arena, qv_floats, to->start[groups]);
    if (!to->column || !to->weight)
        return false;
    scatter(to, from, groups, whole, next, last_row);
    return true;
}
