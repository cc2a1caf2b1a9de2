/* Goals and exclusions in a program. */
#include "mip/encoding.h"

static void add_row(struct qv_encoding *encoding, const struct qv_row *row)
{
    encoding->program.rows.constant += row->constant;
    for (size_t k = 0; k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        qv_rows_add_value(&encoding->program.rows, encoding->values[entry->node][entry->index],
                          entry->weight);
    }
}

static struct qv_range row_range(const struct qv_encoding *encoding, const struct qv_row *row)
{
    struct qv_range range = qv_exactly(row->constant);
    for (size_t k = 0; k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        struct qv_value value = encoding->values[entry->node][entry->index];
        range = qv_range_add(
            range, qv_range_move(qv_program_range(&encoding->program, value), entry->weight, 0));
    }
    return range;
}

void qv_encoding_aim_row(struct qv_encoding *encoding, const struct qv_row *row)
{
    struct qv_program *program = &encoding->program;
    for (int c = 0; c < program->count; c++)
        program->columns[c].cost = 0;
    program->offset = row->constant;
    for (size_t k = 0; k < row->count; k++) {
        struct qv_value value = encoding->values[row->entries[k].node][row->entries[k].index];
        program->offset += row->entries[k].weight * value.offset;
        if (value.column != QV_NONE)
            program->columns[value.column].cost += row->entries[k].weight * value.scale;
    }
}

void qv_encoding_aim(struct qv_encoding *encoding, const struct qv_goal *goal)
{
    struct qv_program *program = &encoding->program;
    if (goal->row_count == 1)
        qv_encoding_aim_row(encoding, goal->rows);
    if (goal->row_count <= 1)
        return;
    struct qv_range range = {-INFINITY, -INFINITY};
    for (size_t r = 0; r < goal->row_count; r++) {
        struct qv_range reach = row_range(encoding, &goal->rows[r]);
        range =
            (struct qv_range){qv_max(range.lower, reach.lower), qv_max(range.upper, reach.upper)};
    }
    int largest = qv_program_column(program, range, QV_CONTINUOUS);
    for (size_t r = 0; r < goal->row_count; r++) {
        add_row(encoding, &goal->rows[r]);
        qv_rows_add(&program->rows, largest, -1);
        qv_program_require(program, qv_at_most(0));
    }
    if (largest != QV_NONE)
        program->columns[largest].cost = 1;
}

/* Makes the row being built, which is at most `most`, at most 0 where a binary is 1. */
static void require_if(struct qv_program *program, int binary, double most)
{
    most = qv_max(most, 0);
    qv_rows_add(&program->rows, binary, most);
    qv_program_require(program, qv_at_most(most));
}

static void require_one_since(struct qv_program *program, int first)
{
    for (int binary = first; binary < program->count; binary++)
        qv_rows_add(&program->rows, binary, 1);
    qv_program_require(program, qv_at_least(1));
}

void qv_encoding_demand(struct qv_encoding *encoding)
{
    struct qv_program *program = &encoding->program;
    int first = program->count;
    for (size_t g = 0; g < encoding->request.goal_count; g++) {
        const struct qv_goal *goal = &encoding->request.goals[g];
        int binary = qv_program_column(program, (struct qv_range){0, 1}, QV_INTEGER);
        for (size_t r = 0; r < goal->row_count; r++) {
            add_row(encoding, &goal->rows[r]);
            require_if(program, binary, row_range(encoding, &goal->rows[r]).upper);
        }
    }
    require_one_since(program, first);
}

/* Adds a binary that holds side * value at or below `edge`, if it can get there. */
static void allow_escape(struct qv_program *program, struct qv_value value, int side, double edge)
{
    struct qv_range range = qv_range_move(qv_program_range(program, value), side, -edge);
    if (range.lower > 0)
        return;
    int binary = qv_program_column(program, (struct qv_range){0, 1}, QV_INTEGER);
    qv_rows_add_value(&program->rows, value, side);
    program->rows.constant -= edge;
    require_if(program, binary, range.upper);
}

void qv_encoding_exclude(struct qv_encoding *encoding)
{
    struct qv_program *program = &encoding->program;
    for (size_t e = 0; e < encoding->request.exclusion_count; e++) {
        const struct qv_exclusion *exclusion = &encoding->request.exclusions[e];
        int first = program->count;
        for (size_t i = 0; i < encoding->request.query->graph->nodes[exclusion->node].size; i++) {
            struct qv_value value = encoding->values[exclusion->node][i];
            allow_escape(program, value, 1, exclusion->box.lower[i] - 1);
            allow_escape(program, value, -1, -exclusion->box.upper[i] - 1);
        }
        require_one_since(program, first);
    }
}
