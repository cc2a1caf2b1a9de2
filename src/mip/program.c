#include "mip/program.h"

#include <stdlib.h>
#include <string.h>

/* What is left of differences that should be 0. Solvers warn of such entries. */
static const double NEGLIGIBLE = 1e-12;

/* Makes room for item `index`, zeroing what is new. The array stays as it is on failure. */
static void *reserve(struct qv_rows *rows, void *items, size_t *room, size_t index, size_t size)
{
    if (index < *room || rows->failed)
        return items;
    size_t larger = 2 * index + 64;
    char *moved = index < QV_MOST_ENTRIES ? realloc(items, larger * size) : NULL;
    if (!moved) {
        rows->failed = true;
        return items;
    }
    memset(moved + *room * size, 0, (larger - *room) * size);
    *room = larger;
    return moved;
}

void qv_rows_add(struct qv_rows *rows, int column, double weight)
{
    size_t next = (size_t)rows->entries;
    rows->position =
        reserve(rows, rows->position, &rows->position_room, (size_t)column, sizeof(int));
    rows->column = reserve(rows, rows->column, &rows->column_room, next, sizeof(int));
    rows->weight = reserve(rows, rows->weight, &rows->weight_room, next, sizeof(double));
    if (rows->failed || weight == 0)
        return;
    int at = rows->position[column];
    if (at >= rows->open && at < rows->entries && rows->column[at] == column) {
        rows->weight[at] += weight;
        return;
    }
    rows->position[column] = rows->entries++;
    rows->column[next] = column;
    rows->weight[next] = weight;
}

void qv_rows_add_value(struct qv_rows *rows, struct qv_value value, double weight)
{
    rows->constant += weight * value.offset;
    if (value.column != QV_NONE)
        qv_rows_add(rows, value.column, weight * value.scale);
}

int qv_rows_end(struct qv_rows *rows, struct qv_range range)
{
    rows->rows =
        reserve(rows, rows->rows, &rows->row_room, (size_t)rows->count, sizeof *rows->rows);
    if (rows->failed)
        return QV_NONE;
    int end = rows->open;
    for (int at = rows->open; at < rows->entries; at++) {
        rows->column[end] = rows->column[at];
        rows->weight[end] = rows->weight[at];
        end += rows->weight[at] != 0;
    }
    rows->rows[rows->count] = (struct qv_constraint){rows->open, end - rows->open,
                                                     qv_range_move(range, 1, -rows->constant)};
    rows->open = rows->entries = end;
    rows->constant = 0;
    return rows->count++;
}

void qv_rows_keep(struct qv_rows *rows, int count)
{
    rows->entries = count < rows->count ? rows->rows[count].first : rows->open;
    rows->open = rows->entries;
    rows->count = count;
    rows->constant = 0;
}

void qv_rows_release(struct qv_rows *rows)
{
    free(rows->rows);
    free(rows->column);
    free(rows->weight);
    free(rows->position);
    *rows = (struct qv_rows){0};
}

double qv_rows_activity(const struct qv_rows *rows, int row, const double *values)
{
    const struct qv_constraint *constraint = &rows->rows[row];
    double sum = 0;
    for (int at = constraint->first; at < constraint->first + constraint->count; at++)
        sum += rows->weight[at] * values[rows->column[at]];
    return sum;
}

int qv_program_column(struct qv_program *program, struct qv_range range, enum qv_domain domain)
{
    program->columns = reserve(&program->rows, program->columns, &program->room,
                               (size_t)program->count, sizeof *program->columns);
    if (program->rows.failed)
        return QV_NONE;
    if (qv_range_empty(range)) {
        program->infeasible = true;
        range.upper = range.lower;
    }
    program->columns[program->count] = (struct qv_column){range, domain, 0, QV_NONE, QV_NONE};
    return program->count++;
}

void qv_program_require(struct qv_program *program, struct qv_range range)
{
    struct qv_rows *rows = &program->rows;
    int row = qv_rows_end(rows, range);
    if (rows->failed)
        return;
    struct qv_constraint *constraint = &rows->rows[row];
    struct qv_range reach = {0, 0};
    int end = constraint->first;
    for (int at = end; at < rows->entries; at++) {
        struct qv_range part =
            qv_range_move(program->columns[rows->column[at]].range, rows->weight[at], 0);
        if (qv_range_magnitude(part) < NEGLIGIBLE) {
            constraint->range = qv_range_add(constraint->range, qv_range_move(part, -1, 0));
            continue;
        }
        reach = qv_range_add(reach, part);
        rows->column[end] = rows->column[at];
        rows->weight[end++] = rows->weight[at];
    }
    constraint->count = end - constraint->first;
    rows->open = rows->entries = end;
    if (qv_range_inside(reach, rows->rows[row].range))
        qv_rows_keep(rows, row);
}

struct qv_range qv_program_range(const struct qv_program *program, struct qv_value value)
{
    if (value.column == QV_NONE)
        return qv_exactly(value.offset);
    return qv_range_move(program->columns[value.column].range, value.scale, value.offset);
}

void qv_program_release(struct qv_program *program)
{
    free(program->columns);
    qv_rows_release(&program->rows);
    *program = (struct qv_program){0};
}

struct qv_piece_choice qv_choice_new(struct qv_program *program, size_t count)
{
    struct qv_piece_choice choice = {count, program->count};
    for (size_t k = 1; k < count; k++) {
        int column = qv_program_column(program, (struct qv_range){0, 1}, QV_INTEGER);
        if (k == 1)
            continue;
        qv_rows_add(&program->rows, column, 1);
        qv_rows_add(&program->rows, column - 1, -1);
        qv_rows_end(&program->rows, qv_at_most(0));
    }
    return choice;
}

void qv_choice_add(struct qv_rows *rows, struct qv_piece_choice choice, size_t piece, double weight)
{
    if (piece == 0)
        rows->constant += weight;
    else
        qv_rows_add(rows, choice.first + (int)piece - 1, weight);
    if (piece + 1 < choice.count)
        qv_rows_add(rows, choice.first + (int)piece, -weight);
}

void qv_choice_shares(struct qv_piece_choice choice, const double *values, double *shares)
{
    double left = 1;
    for (size_t k = 0; k < choice.count; k++) {
        double beyond = k + 1 < choice.count ? qv_clamp(values[choice.first + (int)k], 0, left) : 0;
        shares[k] = left - beyond;
        left = beyond;
    }
}
