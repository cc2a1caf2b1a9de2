#include "equilibrium/opened.h"

#include "equilibrium/linear.h"
#include "equilibrium/narrow.h"

#include <string.h>

/* The penalty, in units of what a neuron's t is worth to a row at most. A steep one slows the
 * search, so it only grows after a point that was no counterexample. */
#define FIRST_STEEPNESS 2
enum { MOST_TRIES = 5, GROWTH = 4 };

/* Sums of the opened network's inputs, which all range from -1 to 1. */
struct layer {
    size_t size;
    double *weight; /* by columns */
    double *bias;
    double *error; /* how far a sum can lie from the system's */
};

struct opening {
    struct qv_system *system;
    struct qv_narrower narrower;
    struct qv_loop_claim claim;
    size_t count;   /* of the neurons that straddle 0 */
    size_t *neuron; /* of each */
    double *half;   /* t = half * (1 + input) */
    size_t inputs;
    struct layer sums;
    struct qv_graph *graph;
    struct qv_error error;
};

static struct layer layer_new(const struct opening *opening, size_t size, struct qv_arena *arena)
{
    return (struct layer){size, QV_NEW(arena, double, size * opening->inputs),
                          QV_NEW(arena, double, size), QV_NEW(arena, double, size)};
}

/* The claim says that sum k is itself plus the claim's left side. With z = D v + t that reads x and
 * t, and each v with a coefficient that is only the inverse's error. Returns the largest
 * coefficient of a t. */
static double write_sum(struct opening *opening, size_t k, const struct layer *layer, size_t place)
{
    const struct qv_system *system = opening->system;
    struct qv_loop_claim *claim = &opening->claim;
    const double *on_z = claim->weight + system->z_at;
    qv_loop_claim_add_sum(system, claim, k);
    double bias = claim->constant;
    double error = 2 * claim->error;
    double steepest = 0;
    for (size_t j = 0; j < system->inputs; j++)
        layer->weight[j * layer->size + place] = claim->weight[j];
    for (size_t i = 0; i < system->neurons; i++)
        error += (fabs(on_z[i] * opening->narrower.slope[i] - claim->multiplier[i]) +
                  system->noise * fabs(on_z[i])) *
                 2 * qv_max(-system->lower[i], system->upper[i]);
    for (size_t c = 0; c < opening->count; c++) {
        double weight = on_z[opening->neuron[c]] * opening->half[c];
        layer->weight[(system->inputs + c) * layer->size + place] = weight;
        bias += weight;
        steepest = qv_max(fabs(on_z[opening->neuron[c]]), steepest);
    }
    layer->bias[place] = bias;
    layer->error[place] = error;
    return steepest;
}

static bool prepare(struct opening *opening, struct qv_system *system)
{
    struct qv_arena *arena = &system->arena;
    struct qv_spans spans = {system->lower, system->upper};
    *opening = (struct opening){.system = system,
                                .narrower = qv_narrower_new(system, arena),
                                .claim = qv_loop_claim_new(system, arena),
                                .neuron = QV_NEW(arena, size_t, system->neurons),
                                .half = QV_NEW(arena, double, system->neurons)};
    if (qv_arena_failed(arena) || !qv_narrower_slant(&opening->narrower, spans))
        return false;
    for (size_t i = 0; i < system->neurons; i++) {
        double slope = opening->narrower.slope[i];
        opening->neuron[opening->count] = i;
        opening->half[opening->count] =
            qv_above(qv_max(-slope * spans.lower[i], (1 - slope) * spans.upper[i])) / 2;
        opening->count += qv_spans_straddle(spans, i);
    }
    opening->inputs = system->inputs + opening->count + 1;
    opening->sums = layer_new(opening, opening->count, arena);
    for (size_t c = 0; c < opening->count && !qv_arena_failed(arena); c++) {
        memcpy(opening->claim.multiplier,
               qv_matrix_row(&opening->narrower.inverse, opening->neuron[c]),
               system->neurons * sizeof(double));
        qv_loop_claim_weigh(system, &opening->claim);
        write_sum(opening, opening->neuron[c], &opening->sums, c);
    }
    return !qv_arena_failed(arena);
}

static qv_id add(struct opening *opening, struct qv_node node)
{
    if (qv_arena_failed(&opening->graph->arena))
        qv_fail_memory(&opening->error);
    return opening->error.fault ? QV_NO_NODE : qv_graph_add(opening->graph, &node, &opening->error);
}

static qv_id add_sum(struct opening *opening, size_t size, const struct qv_term *terms,
                     size_t count, const double *bias)
{
    terms = qv_arena_copy(&opening->graph->arena, terms, count, sizeof *terms);
    return add(opening,
               (struct qv_node){
                   .kind = QV_AFFINE,
                   .size = size,
                   .affine = {.term_count = count, .terms = terms, .period = size, .bias = bias}});
}

static qv_id add_kink(struct opening *opening, qv_id source, const double slopes[2])
{
    static const double zeros[] = {0, 0};
    struct qv_table table = {.pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes};
    struct qv_map map = {source, 1, qv_arena_copy(&opening->graph->arena, &table, 1, sizeof table)};
    return add(opening, (struct qv_node){.kind = QV_MAP, .size = opening->count, .map = map});
}

/* |relu(v) - D v - t|, which moves by no more than v does. */
static qv_id add_differences(struct opening *opening)
{
    static const double relu[] = {0, 1};
    static const double magnitude[] = {-1, 1};
    struct qv_arena *arena = &opening->graph->arena;
    size_t count = opening->count;
    double *on_v = QV_NEW(arena, double, count);
    double *on_t = QV_NEW(arena, double, count);
    uint32_t *start = QV_NEW(arena, uint32_t, count + 1);
    uint32_t *column = QV_NEW(arena, uint32_t, count);
    for (size_t c = 0; c < count && !qv_arena_failed(arena); c++) {
        on_v[c] = -opening->narrower.slope[opening->neuron[c]];
        on_t[c] = -opening->half[c];
        start[c + 1] = (uint32_t)c + 1;
        column[c] = (uint32_t)(opening->system->inputs + c);
    }
    struct qv_term dense = qv_term_dense(0, opening->inputs, count, opening->sums.weight);
    qv_id v = add_sum(opening, count, &dense, 1, opening->sums.bias);
    const struct qv_term terms[] = {
        qv_term_each(add_kink(opening, v, relu), count, 1, &relu[1]),
        qv_term_each(v, count, count, on_v),
        {.source = 0, .weight = on_t, .row_start = start, .column = column}};
    return add_kink(opening, add_sum(opening, count, terms, QV_COUNT(terms), on_t), magnitude);
}

static size_t rows_of(const struct qv_system *system, const struct qv_goal *goal)
{
    size_t most = system->size - system->neurons;
    return goal->closed ? 0 : goal->row_count < most ? goal->row_count : most;
}

/* An output for each row of the open goals, lowered by all that can be off. The goals that it gives
 * the property are those that have rows, in their order. */
static qv_id add_rows(struct opening *opening, double steepness, struct qv_property *property)
{
    struct qv_system *system = opening->system;
    const struct qv_query *query = system->query;
    struct qv_arena *arena = &opening->graph->arena;
    size_t total = 0;
    for (size_t g = 0; g < query->goal_count; g++)
        total += rows_of(system, &query->goals[g]);
    struct layer rows = layer_new(opening, total, arena);
    double *penalty = QV_NEW(arena, double, total * opening->count);
    struct qv_summand *summands = QV_NEW(arena, struct qv_summand, total);
    struct qv_comparison *comparisons = QV_NEW(arena, struct qv_comparison, total);
    struct qv_violation *violations = QV_NEW(arena, struct qv_violation, query->goal_count);
    *property = (struct qv_property){.violations = violations};
    double off = qv_vector_length(opening->sums.error, opening->count);
    for (size_t g = 0, at = 0; g < query->goal_count && !qv_arena_failed(arena); g++) {
        size_t count = rows_of(system, &query->goals[g]);
        if (!count)
            continue;
        violations[property->violation_count++] = (struct qv_violation){count, &comparisons[at]};
        qv_system_aim(system, &query->goals[g]);
        for (size_t r = 0; r < count; r++, at++) {
            qv_narrower_substitute(&opening->narrower, r, &opening->claim);
            double price = steepness * write_sum(opening, system->neurons + r, &rows, at);
            rows.bias[at] = qv_below(rows.bias[at] - 2 * (rows.error[at] + price * off));
            for (size_t c = 0; c < opening->count; c++)
                penalty[c * total + at] = price;
            summands[at] = (struct qv_summand){false, (uint32_t)at, 1};
            comparisons[at] = (struct qv_comparison){1, &summands[at], 0, false};
        }
    }
    const struct qv_term terms[] = {qv_term_dense(0, opening->inputs, total, rows.weight),
                                    qv_term_dense(opening->count ? add_differences(opening) : 0,
                                                  opening->count, total, penalty)};
    return add_sum(opening, total, terms, opening->count ? 2 : 1, rows.bias);
}

/* The last input is always 0. It keeps the input from being empty. NULL on failure. */
static struct qv_query *open_query(struct opening *opening, double steepness)
{
    struct qv_graph *graph = opening->graph;
    struct qv_property property;
    add(opening, (struct qv_node){.kind = QV_INPUT, .size = opening->inputs, .range = {-1, 1}});
    qv_id output = add_rows(opening, steepness, &property);
    double *lower = QV_NEW(&graph->arena, double, opening->inputs);
    double *upper = QV_NEW(&graph->arena, double, opening->inputs);
    if (opening->error.fault || !lower || !upper)
        return NULL;
    for (size_t j = 0; j + 1 < opening->inputs; j++) {
        lower[j] = -1;
        upper[j] = 1;
    }
    graph->input = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {opening->inputs}}};
    graph->output = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {graph->nodes[output].size}}};
    return qv_graph_finish(graph, output, &opening->error)
               ? qv_query_new(graph, (struct qv_box){lower, upper}, &property)
               : NULL;
}

static void take_over(struct qv_system *system, const struct qv_query *opened)
{
    struct qv_query *query = system->query;
    const struct qv_goal *found = opened->goals;
    bool holds = qv_query_overflow(opened) == QV_NO_NODE;
    for (size_t g = 0; holds && g < query->goal_count; g++) {
        struct qv_goal *goal = &query->goals[g];
        if (!rows_of(system, goal))
            continue;
        qv_query_raise(query, goal, found->bound);
        if (found++->closed)
            qv_query_close(query, goal, opened->trust);
    }
    query->counters.nodes += opened->counters.nodes;
    memcpy(query->reason, opened->reason, sizeof query->reason);
    qv_system_offer(system, opened->best);
}

/* True if a steeper penalty may settle more. */
static bool take_turn(struct opening *opening, double steepness,
                      void (*engine)(struct qv_query *query))
{
    struct qv_query *query = opening->system->query;
    opening->graph = qv_graph_new(QV_REAL);
    struct qv_query *opened = opening->graph ? open_query(opening, steepness) : NULL;
    if (opened) {
        opened->settings = query->settings;
        opened->deadline = query->deadline;
        opened->threads = query->threads;
        opened->live_threads = query->live_threads;
        opened->random.state = qv_random_bits(&query->random);
        engine(opened);
        take_over(opening->system, opened);
    }
    bool again = opened && opened->falsified && !qv_query_done(query);
    if (again || !opened)
        qv_query_give_up(
            query, opened ? "a point of the opened loop keeps the property when it is replayed"
                          : "the loop cannot be cut open within the limits of a graph");
    qv_query_free(opened);
    qv_graph_free(opening->graph);
    return again;
}

void qv_opened_run(struct qv_query *query, void (*engine)(struct qv_query *query))
{
    struct qv_system *system = qv_linear_prepare(query);
    struct opening opening;
    if (system && prepare(&opening, system)) {
        double steepness = FIRST_STEEPNESS;
        for (int k = 0; k < MOST_TRIES && !qv_query_expired(query); k++) {
            if (!take_turn(&opening, steepness, engine))
                break;
            steepness *= GROWTH;
        }
    }
    qv_system_free(system);
}
