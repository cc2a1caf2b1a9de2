#include "equilibrium/system.h"

#include "ir/loop.h"
#include "proof/proof.h"

#include <stdlib.h>
#include <string.h>

static const size_t MOST_BYTES = (size_t)768 << 20;

enum { MOST_ROWS = 256 };
#define FIXED UINT32_MAX

static const struct qv_node *node_of(const struct qv_system *system, qv_id id)
{
    return &system->query->graph->nodes[id];
}

static void involve(struct qv_system *system, qv_id id)
{
    if (!system->nodes[id].coefficient)
        system->nodes[id].coefficient = QV_NEW(&system->arena, double, node_of(system, id)->size);
}

/* A goal with more rows is widened by leaving some out. */
static size_t rows_taken(const struct qv_goal *goal)
{
    return goal->row_count < MOST_ROWS ? goal->row_count : MOST_ROWS;
}

static void involve_goals(struct qv_system *system)
{
    for (size_t g = 0; g < system->query->goal_count; g++) {
        const struct qv_goal *goal = &system->query->goals[g];
        for (size_t r = 0; r < rows_taken(goal); r++)
            for (size_t k = 0; k < goal->rows[r].count; k++)
                involve(system, goal->rows[r].entries[k].node);
        if (system->size < system->neurons + rows_taken(goal))
            system->size = system->neurons + rows_taken(goal);
    }
}

static void place_columns(struct qv_system *system)
{
    const struct qv_query *query = system->query;
    size_t longest = 0;
    for (qv_id id = qv_graph_last(query->graph) + 1; id-- > 0;) {
        const struct qv_node *node = node_of(system, id);
        if (!system->nodes[id].coefficient || id == system->loop)
            continue;
        if (node->kind == QV_AFFINE) {
            longest = node->affine.longest_row > longest ? node->affine.longest_row : longest;
            for (size_t t = 0; t < node->affine.term_count; t++)
                involve(system, node->affine.terms[t].source);
            continue;
        }
        uint32_t *column = system->nodes[id].column = QV_NEW(&system->arena, uint32_t, node->size);
        for (size_t i = 0; column && i < node->size; i++)
            column[i] = query->ranges.lower[id][i] < query->ranges.upper[id][i]
                            ? (uint32_t)system->inputs++
                            : FIXED;
    }
    system->row_columns = QV_NEW(&system->arena, uint32_t, longest);
    system->row_weights = QV_NEW(&system->arena, double, longest);
}

/* A sum as it is written down, and the magnitudes of all that was added up for it. */
struct line {
    double *weight;
    double constant, mass;
};

static void pull_element(const struct qv_system *system, const struct qv_node *node, size_t index,
                         double coefficient, struct line *line)
{
    const struct qv_ranges *ranges = &system->query->ranges;
    double mass = fabs(node->affine.constant[index]);
    line->constant += coefficient * node->affine.constant[index];
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = qv_affine_lean_term(&node->affine, t);
        double *below = system->nodes[term->source].coefficient;
        size_t count = qv_term_row(term, index, system->row_columns, system->row_weights);
        for (size_t k = 0; k < count; k++) {
            uint32_t j = system->row_columns[k];
            below[j] += coefficient * system->row_weights[k];
            mass += fabs(system->row_weights[k]) *
                    qv_range_magnitude(qv_ranges_at(ranges, term->source, j));
        }
    }
    line->mass += fabs(coefficient) * mass;
}

/* Substitutes sums back until the coefficients lie on x and z, and clears them. */
static void pull_back(const struct qv_system *system, struct line *line)
{
    for (qv_id id = qv_graph_last(system->query->graph) + 1; id-- > 0;) {
        const struct qv_node *node = node_of(system, id);
        struct qv_system_node own = system->nodes[id];
        for (size_t i = 0; own.coefficient && i < node->size; i++) {
            double coefficient = own.coefficient[i];
            if (coefficient == 0)
                continue;
            struct qv_range range = qv_ranges_at(&system->query->ranges, id, i);
            own.coefficient[i] = 0;
            line->mass += fabs(coefficient) * qv_range_magnitude(range);
            if (id == system->loop) {
                line->weight[system->z_at + i] += coefficient;
            } else if (own.column) {
                line->constant += coefficient * (range.lower / 2 + range.upper / 2);
                if (own.column[i] != FIXED)
                    line->weight[own.column[i]] = coefficient * (range.upper / 2 - range.lower / 2);
            } else {
                pull_element(system, node, i, coefficient, line);
            }
        }
    }
}

/* A mass bounds the sum itself, its constant, and the total of its products. */
static double slop_of(const struct qv_system *system, double mass, double reach)
{
    return system->noise * (4 * mass + reach) + FLT_MIN;
}

void qv_system_reckon(struct qv_system *system, const double *lower, const double *upper)
{
    size_t count = system->neurons;
    double *z = system->nodes[system->loop].coefficient;
    for (size_t i = 0; i < count; i++)
        z[i] = qv_max(upper[i], 0);
    struct qv_matrix feedback = {count, count, system->weights.stride,
                                 system->weights.at + system->z_at};
    qv_matrix_apply_absolute(&feedback, z, system->slop);
    for (size_t i = 0; i < count; i++) {
        system->slop[i] = slop_of(system, system->source_mass[i] + system->slop[i] + z[i],
                                  qv_max(-lower[i], upper[i]));
        z[i] = 0;
    }
}

/* v = z - a (z - W z - s). */
static void write_neuron(struct qv_system *system, size_t i)
{
    const struct qv_ranges *ranges = &system->query->ranges;
    const struct qv_node *loop = node_of(system, system->loop);
    struct qv_range range = qv_ranges_at(ranges, system->loop, i);
    double balance = qv_loop_balance(loop, i);
    struct line line = {qv_matrix_row(&system->weights, i), 0, 0};
    system->nodes[loop->loop.source].coefficient[i] = balance;
    pull_back(system, &line);
    for (size_t j = 0; j < loop->size; j++)
        line.weight[system->z_at + j] = (i == j) - balance * qv_loop_operator(loop, i, j);
    system->constant[i] = line.constant;
    system->source_mass[i] = line.mass;
    system->lower[i] =
        range.lower > 0 ? range.lower : qv_below(-balance * ranges->slack[system->loop][i]);
    system->upper[i] = range.upper;
}

void qv_system_aim(struct qv_system *system, const struct qv_goal *goal)
{
    system->rows = rows_taken(goal);
    for (size_t r = 0, i = system->neurons; i < system->size; r++, i++) {
        struct line line = {qv_matrix_row(&system->weights, i), 0, 0};
        memset(line.weight, 0, system->weights.stride * sizeof *line.weight);
        const struct qv_row *row = r < goal->row_count ? &goal->rows[r] : &(struct qv_row){0};
        line.constant = row->constant;
        line.mass = fabs(row->constant);
        for (const struct qv_entry *at = row->entries; at && at < row->entries + row->count; at++) {
            system->nodes[at->node].coefficient[at->index] += at->weight;
            line.mass += fabs(at->weight) * qv_range_magnitude(qv_ranges_at(&system->query->ranges,
                                                                            at->node, at->index));
        }
        pull_back(system, &line);
        system->lower[i] = -2 * line.mass;
        system->upper[i] = 0;
        system->constant[i] = line.constant;
        system->slop[i] = slop_of(system, line.mass, 2 * line.mass);
    }
}

static bool lay_out(struct qv_system *system)
{
    const struct qv_graph *graph = system->query->graph;
    struct qv_arena *arena = &system->arena;
    system->nodes = QV_NEW(arena, struct qv_system_node, graph->count);
    if (!system->nodes)
        return false;
    involve(system, system->loop);
    involve(system, node_of(system, system->loop)->loop.source);
    involve_goals(system);
    place_columns(system);
    system->z_at = qv_matrix_padded(system->inputs);
    system->weights = qv_matrix_new(arena, system->size, system->z_at + system->size);
    system->constant = QV_NEW(arena, double, system->size);
    system->source_mass = QV_NEW(arena, double, system->neurons);
    system->slop = QV_NEW(arena, double, system->size);
    system->lower = QV_NEW(arena, double, system->size);
    system->upper = QV_NEW(arena, double, system->size);
    system->input = QV_NEW(arena, double, graph->nodes[0].size);
    system->noise = graph->noise + (double)(system->z_at + 4 * system->size + 16) * 0x1p-52;
    system->noise += system->query->ranges.spare / 4;
    system->factors = QV_NEW(arena, struct qv_proof_factor, system->size);
    return !qv_arena_failed(arena);
}

struct qv_system *qv_system_new(struct qv_query *query, qv_id loop)
{
    struct qv_system *system = malloc(sizeof *system);
    size_t neurons = query->graph->nodes[loop].size;
    if (system)
        *system = (struct qv_system){.arena.limit = MOST_BYTES,
                                     .query = query,
                                     .loop = loop,
                                     .neurons = neurons,
                                     .size = neurons};
    if (!system || !lay_out(system)) {
        qv_query_give_up(query, "the loop's equations need more than %zu MiB", MOST_BYTES >> 20);
        qv_system_free(system);
        return NULL;
    }
    for (size_t i = 0; i < neurons; i++)
        write_neuron(system, i);
    qv_system_reckon(system, system->lower, system->upper);
    return system;
}

void qv_system_free(struct qv_system *system)
{
    if (system)
        qv_arena_release(&system->arena);
    free(system);
}

void qv_system_publish(const struct qv_system *system)
{
    struct qv_ranges *ranges = &system->query->ranges;
    double *slack = ranges->slack[system->loop];
    for (size_t i = 0; i < system->neurons; i++) {
        double balance = qv_loop_balance(node_of(system, system->loop), i);
        qv_ranges_narrow(
            ranges, system->loop, i,
            (struct qv_range){qv_max(system->lower[i], 0), qv_max(system->upper[i], 0)});
        slack[i] =
            qv_min(system->lower[i] >= 0 ? 0 : qv_above(-system->lower[i] / balance), slack[i]);
    }
    qv_ranges_propagate(ranges, system->query->graph, system->loop + 1);
    qv_proof_propagate(qv_proof_root(system->query->proof));
}

bool qv_system_offer(const struct qv_system *system, const double *x)
{
    struct qv_query *query = system->query;
    double *input = system->input;
    const uint32_t *column = system->nodes[0].column;
    for (size_t i = 0; i < query->graph->nodes[0].size; i++) {
        struct qv_range range = qv_ranges_at(&query->ranges, 0, i);
        input[i] = query->best[i];
        if (column && column[i] != FIXED)
            input[i] = range.lower * (1 - x[column[i]]) / 2 + range.upper * (1 + x[column[i]]) / 2;
    }
    return qv_query_offer(query, input);
}

void qv_system_visit(struct qv_query *query, void (*work)(struct qv_system *system))
{
    const struct qv_graph *graph = query->graph;
    if (!graph->loops) {
        qv_query_give_up(query, "this engine is for equilibrium models, without --iterations");
        return;
    }
    for (qv_id id = 0; id < graph->count; id++) {
        struct qv_system *system =
            graph->nodes[id].kind == QV_LOOP ? qv_system_new(query, id) : NULL;
        if (system)
            work(system);
        qv_system_free(system);
    }
    qv_query_close_by_ranges(query);
}
