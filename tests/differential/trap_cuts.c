#include "differential/traps.h"
#include "mip/separate.h"

enum { ROUNDS = 4 };

static void plant_maximum(const struct qv_maximum *maximum, double *solution)
{
    size_t best = 0;
    for (size_t k = 1; k < maximum->choice.count; k++)
        if (qv_value_at(maximum->members[k], solution) >
            qv_value_at(maximum->members[best], solution))
            best = k;
    for (size_t k = 1; k < maximum->choice.count; k++)
        solution[maximum->choice.first + (int)k - 1] = best >= k;
    solution[maximum->output.column] =
        qv_value_at(maximum->members[best], solution) - maximum->output.offset;
}

/* The columns that the extended formulation adds stay NaN. */
static void plant_solution(const struct qv_encoding *encoding, double *const *values,
                           double *solution)
{
    const struct qv_program *program = &encoding->program;
    qv_encoding_solution(encoding, values, solution);
    const struct qv_maximum *maximum = encoding->maxima;
    for (int c = 0, m = 0; c < program->count; c++) {
        if ((size_t)m < encoding->maximum_count && maximum[m].output.column == c)
            plant_maximum(&maximum[m++], solution);
        int row = program->columns[c].definition;
        if (row == QV_NONE)
            continue;
        solution[c] = 0;
        solution[c] =
            qv_rows_activity(&program->rows, row, solution) - program->rows.rows[row].range.lower;
    }
}

static bool check_rows(const struct qv_rows *rows, const double *solution, const char *kind,
                       uint64_t *tried, struct qv_error *fault)
{
    for (int r = 0; r < rows->count; r++) {
        const struct qv_constraint *row = &rows->rows[r];
        double activity = qv_rows_activity(rows, r, solution);
        double tolerance = 1e-7;
        for (int at = row->first; at < row->first + row->count; at++)
            tolerance += 1e-9 * fabs(rows->weight[at] * solution[rows->column[at]]);
        *tried += !isnan(activity);
        if (activity < row->range.lower - tolerance || activity > row->range.upper + tolerance)
            return qv_fail(fault, "%s: number %d is %.17g at the planted input, outside %g:%g",
                           kind, r, activity, row->range.lower, row->range.upper);
    }
    return true;
}

/* Makes a node of the search that holds the plant, and any point in it. */
static void choose_node(const struct qv_program *program, const double *solution, bool root,
                        struct qv_random *random, struct qv_advice *advice, double *point)
{
    for (int c = 0; c < program->count; c++) {
        struct qv_range range = program->columns[c].range;
        if (!root && !isnan(solution[c]) && qv_random_below(random, 3) == 0)
            *(qv_random_below(random, 2) ? &range.lower : &range.upper) = solution[c];
        advice->lower[c] = range.lower;
        advice->upper[c] = range.upper;
        point[c] = range.lower + qv_random_unit(random) * (range.upper - range.lower);
    }
}

/* The binaries of a choice never rise. */
static void order_choice(struct qv_piece_choice choice, double *point)
{
    for (int c = choice.first + 1; c < choice.first + (int)choice.count - 1; c++)
        point[c] = qv_min(point[c], point[c - 1]);
}

static bool check_cuts(struct qv_encoding *encoding, const double *solution,
                       struct qv_random *random, uint64_t *tried, struct qv_error *fault)
{
    size_t count = (size_t)encoding->program.count;
    struct qv_separator *separator = qv_separator_new(encoding);
    struct qv_advice advice = {.lower = QV_NEW(&encoding->arena, double, count),
                               .upper = QV_NEW(&encoding->arena, double, count)};
    double *point = QV_NEW(&encoding->arena, double, count);
    bool kept = true;
    for (int round = 0; kept && round < ROUNDS; round++) {
        choose_node(&encoding->program, solution, round == 0, random, &advice, point);
        for (size_t n = 0; n < encoding->neuron_count; n++)
            order_choice(encoding->neurons[n].choice, point);
        for (size_t m = 0; m < encoding->maximum_count; m++)
            order_choice(encoding->maxima[m].choice, point);
        qv_rows_keep(&advice.cuts, 0);
        qv_separator_run(separator, point, &advice);
        kept = check_rows(&advice.cuts, solution, "cut", tried, fault);
    }
    qv_rows_release(&advice.cuts);
    qv_separator_free(separator);
    return kept;
}

bool trap_cuts(struct qv_query *query, double *const *values, uint64_t *tried,
               struct qv_error *fault)
{
    /* A float sum may lie anywhere in its band, so an input does not settle the columns. */
    for (size_t n = 0; n < query->graph->count; n++)
        if (!query->graph->nodes[n].integer)
            return true;
    struct qv_request request = {
        .query = query, .goal_count = query->goal_count, .goals = query->goals};
    struct qv_encoding encoding;
    bool kept = true;
    if (qv_encoding_make(&encoding, &request) && qv_encoding_check(&encoding)) {
        double *solution = QV_NEW(&encoding.arena, double, (size_t)encoding.program.count);
        plant_solution(&encoding, values, solution);
        kept = (!encoding.program.infeasible || qv_fail(fault, "row: the program is infeasible")) &&
               check_rows(&encoding.program.rows, solution, "row", tried, fault) &&
               check_cuts(&encoding, solution, &query->random, tried, fault);
    }
    qv_encoding_release(&encoding);
    return kept;
}
