#include "mip/one_hot.h"

#include <stdlib.h>

void qv_one_hot_require(struct qv_encoding *encoding)
{
    const struct qv_query *query = encoding->request.query;
    for (size_t g = 0; g < query->one_hot_count; g++) {
        const struct qv_one_hot *group = &query->one_hot[g];
        bool encoded = true;
        for (const size_t *i = group->members; i < group->members + group->count; i++)
            encoded &=
                encoding->needed[0][*i] || query->ranges.lower[0][*i] == query->ranges.upper[0][*i];
        if (!encoded)
            continue;
        for (const size_t *i = group->members; i < group->members + group->count; i++)
            qv_rows_add_value(&encoding->program.rows, encoding->values[0][*i], 1);
        qv_program_require(&encoding->program, (struct qv_range){1, 1});
    }
}

size_t *qv_one_hot_of_columns(const struct qv_encoding *encoding)
{
    const struct qv_query *query = encoding->request.query;
    size_t *group_of =
        query->one_hot_count ? calloc((size_t)encoding->program.count + 1, sizeof *group_of) : NULL;
    for (size_t g = 0; group_of && g < query->one_hot_count; g++)
        for (size_t k = 0; k < query->one_hot[g].count; k++) {
            int column = encoding->values[0][query->one_hot[g].members[k]].column;
            if (column != QV_NONE)
                group_of[column] = g + 1;
        }
    return group_of;
}

struct one_hot_member {
    size_t group, input;
};

static int by_group(const void *left, const void *right)
{
    const struct one_hot_member *a = left;
    const struct one_hot_member *b = right;
    return a->group != b->group ? (a->group > b->group) - (a->group < b->group)
                                : (a->input > b->input) - (a->input < b->input);
}

double qv_one_hot_cut(const size_t *group_of, const int *columns, const struct qv_cut_point *point,
                      const double *weight, const double *bias, struct qv_arena *arena,
                      struct qv_cut cut)
{
    size_t count = point->inputs;
    struct one_hot_member *members = QV_NEW(arena, struct one_hot_member, count);
    size_t *start = QV_NEW(arena, size_t, count + 1);
    double *shares = QV_NEW(arena, double, 2 * count);
    double *lines = QV_NEW(arena, double, 2 * count * point->pieces);
    struct qv_cut found = {QV_NEW(arena, double, 2 * count), cut.piece};
    struct qv_cut_item *items =
        QV_NEW(arena, struct qv_cut_item, qv_cut_simplex_scratch(count + 1, point->pieces));
    for (size_t i = 0; i < count; i++) {
        if (qv_arena_failed(arena) || !group_of[columns[i]])
            return INFINITY;
        members[i] = (struct one_hot_member){group_of[columns[i]], i};
    }
    qsort(members, count, sizeof *members, by_group);
    /* Member m of group g is vertex m + g, and each group ends with the vertex for the rest. */
    size_t groups = 0;
    for (size_t m = 0; m < count; m++)
        if (m + 1 == count || members[m + 1].group != members[m].group) {
            groups++;
            start[groups] = m + 1 + groups;
        }
    struct qv_cut_point vertices = {
        .inputs = count + groups, .x = shares, .pieces = point->pieces, .z = point->z};
    for (size_t g = 0; g < groups; g++) {
        double rest = 1;
        for (size_t v = start[g]; v + 1 < start[g + 1]; v++) {
            size_t i = members[v - g].input;
            rest -= shares[v] = qv_clamp(point->x[i], 0, rest);
            for (size_t k = 0; k < point->pieces; k++)
                lines[k * vertices.inputs + v] = weight[k * count + i];
        }
        shares[start[g + 1] - 1] = rest;
    }
    double value =
        qv_cut_simplex(&vertices, (struct qv_cut_groups){groups, start}, lines, bias, items, found);
    for (size_t g = 0; g < groups; g++) {
        double rest = found.input[start[g + 1] - 1];
        for (size_t v = start[g]; v + 1 < start[g + 1]; v++)
            cut.input[members[v - g].input] = found.input[v] - rest;
        for (size_t k = 0; k < point->pieces; k++)
            cut.piece[k] += rest;
    }
    return value;
}
