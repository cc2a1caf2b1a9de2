#include "attack/enumerate.h"

#include "attack/narrow.h"
#include "base/clock.h"
#include "run/runner.h"

#include <string.h>

enum { MOST_ROWS = 192, MOST_FREE = 53 };
#define MOST_POINTS 0x1p53
#define BATCH_WORK 0x1p25 /* operations between looks at the clock */
#define BRIEF_WORK 0x1p28 /* and in a region that is finished even after a counterexample */

/* The values that each input takes in turn. */
struct grid {
    const struct qv_graph *graph;
    const double *lower, *upper;
    const struct qv_node *stairs; /* the one node that tells inputs apart, or NULL */
};

static const struct qv_node *only_stairs(const struct qv_query *query)
{
    const struct qv_graph *graph = query->graph;
    if (!qv_graph_feeds_next_only(graph, 0) || graph->nodes[1].kind != QV_MAP ||
        qv_property_reads_input(&query->property))
        return NULL;
    for (size_t t = 0; t < graph->nodes[1].map.period; t++)
        if (graph->nodes[1].map.tables[t].slope)
            return NULL;
    return &graph->nodes[1];
}

static struct grid grid_of(const struct qv_query *query)
{
    return (struct grid){query->graph, query->ranges.lower[0], query->ranges.upper[0],
                         only_stairs(query)};
}

/* Counts float32 values up from 0. */
static double float_rank(double value)
{
    float magnitude = fabsf((float)value);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return copysign(bits, value);
}

static double count_values(const struct grid *grid, size_t i)
{
    const struct qv_graph *graph = grid->graph;
    double lower = grid->lower[i];
    double upper = grid->upper[i];
    double count = upper - lower + 1;
    if (lower == upper)
        return 1;
    if (!graph->nodes[0].integer) {
        if (graph->input.type != QV_FLOAT32 || !qv_graph_float32(graph))
            return INFINITY;
        count = float_rank(upper) - float_rank(lower) + 1;
    }
    if (!grid->stairs)
        return count;
    const struct qv_table *table = qv_node_table(grid->stairs, i);
    return qv_min(count, (double)(qv_table_find(table, upper) - qv_table_find(table, lower) + 1));
}

/* May lie beyond the region. */
static double next_value(const struct grid *grid, size_t i, double value)
{
    bool integer = grid->graph->nodes[0].integer;
    if (!grid->stairs)
        return integer ? value + 1 : nextafterf((float)value, INFINITY);
    const struct qv_table *table = qv_node_table(grid->stairs, i);
    double start = qv_table_start(table, qv_table_find(table, value) + 1);
    return integer ? start : qv_float32_ceiling(start);
}

double qv_enumerate_size(const struct qv_query *query)
{
    struct grid grid = grid_of(query);
    double size = 1;
    for (size_t i = 0; i < query->graph->nodes[0].size && size < INFINITY; i++)
        size *= count_values(&grid, i);
    return size;
}

/* One pass through the region, like an odometer. */
struct sweep {
    struct qv_query *query;
    struct qv_arena arena;
    struct grid grid;
    size_t free_count;
    size_t free[MOST_FREE]; /* the inputs with several values */
    double size, done;
    double *point;
    const struct qv_graph *narrow; /* takes the free inputs alone; may be NULL */
    const struct qv_graph *run;    /* that, or else the query's */
    char *packed;                  /* the point as its input */
    bool finished;

    size_t laps;
    double lap_start, fastest; /* seconds for a point */
};

static void set_free(struct sweep *sweep, size_t k, double value)
{
    enum qv_type type = sweep->run->input.type;
    size_t place = sweep->narrow ? k : sweep->free[k];
    sweep->point[sweep->free[k]] = value;
    qv_type_store(type, &value, 1, sweep->packed + place * qv_type_size(type));
}

/* `input` must hold the fixed inputs already. */
static void unpack(const struct sweep *sweep, const char *packed, double *input)
{
    enum qv_type type = sweep->run->input.type;
    for (size_t k = 0; k < sweep->free_count; k++) {
        size_t place = sweep->narrow ? k : sweep->free[k];
        qv_type_load(type, packed + place * qv_type_size(type), 1, &input[sweep->free[k]]);
    }
}

/* A copy of the region's first point, or NULL. */
static double *corner(struct sweep *sweep)
{
    return qv_arena_copy(&sweep->arena, sweep->grid.lower, sweep->grid.graph->nodes[0].size,
                         sizeof(double));
}

static void rewind_sweep(struct sweep *sweep)
{
    const struct qv_graph *graph = sweep->grid.graph;
    memcpy(sweep->point, sweep->grid.lower, graph->nodes[0].size * sizeof *sweep->point);
    qv_type_store(graph->input.type, sweep->point, graph->nodes[0].size, sweep->packed);
    for (size_t k = 0; k < sweep->free_count; k++)
        set_free(sweep, k, sweep->point[sweep->free[k]]);
    sweep->finished = false;
    sweep->done = 0;
    sweep->laps = 0;
    sweep->fastest = INFINITY;
    sweep->lap_start = qv_now();
}

static void advance(struct sweep *sweep)
{
    for (size_t k = 0; k < sweep->free_count; k++) {
        size_t i = sweep->free[k];
        double next = next_value(&sweep->grid, i, sweep->point[i]);
        bool carries = next > sweep->grid.upper[i];
        set_free(sweep, k, carries ? sweep->grid.lower[i] : next);
        if (!carries)
            return;
    }
    sweep->finished = true;
}

static void give_up_on_size(struct qv_query *query, double size)
{
    if (isfinite(size))
        qv_query_give_up(query, "%.3g inputs are too many to enumerate in the time", size);
    else
        qv_query_give_up(query, "the region has too many inputs to enumerate");
}

/* Ends a lap of some points. The forecast takes the fastest lap, so a stall does not spoil it. */
static bool time_remains(struct sweep *sweep, size_t points)
{
    enum { WARM_LAPS = 3 };
    double now = qv_now();
    double left = sweep->query->deadline - now;
    sweep->done += (double)points;
    sweep->fastest = qv_min(sweep->fastest, (now - sweep->lap_start) / (double)points);
    sweep->lap_start = now;
    if (left <= 0)
        return false;
    if (++sweep->laps < WARM_LAPS || (sweep->size - sweep->done) * sweep->fastest <= left)
        return true;
    give_up_on_size(sweep->query, sweep->size);
    return false;
}

/* The worst of the inputs that have been evaluated. */
struct findings {
    struct qv_judgement worst;
    double *input;
    bool offered;
    bool overflows;
};

static void judge_batch(const struct sweep *sweep, const struct qv_batch *batch, double *input,
                        struct findings *findings)
{
    struct qv_query *query = sweep->query;
    const struct qv_graph *graph = sweep->run;
    size_t inputs = graph->nodes[0].size;
    size_t outputs = graph->nodes[qv_graph_last(graph)].size;
    size_t bytes = inputs * qv_type_size(batch->input_type);
    bool reads_input = qv_property_reads_input(&query->property);
    for (size_t r = 0; r < batch->count; r++) {
        const char *row = (const char *)batch->inputs + r * bytes;
        bool overflows = batch->overflow[r] != QV_NO_NODE;
        if (reads_input || overflows)
            unpack(sweep, row, input);
        if (overflows) {
            if (!findings->overflows)
                qv_query_offer(query, input);
            findings->overflows = true;
            continue;
        }
        struct qv_judgement judgement = qv_property_judge(
            &query->property, input, (const double *)batch->outputs + r * outputs, outputs);
        if (judgement.margin < findings->worst.margin ||
            (judgement.broken && !findings->worst.broken)) {
            findings->worst = judgement;
            findings->offered = false;
            unpack(sweep, row, findings->input);
        }
    }
}

static bool offer_worst(struct qv_query *query, struct findings *findings)
{
    if (!findings->offered)
        qv_query_offer(query, findings->input);
    findings->offered = true;
    return query->falsified;
}

static double work_per_point(const struct qv_graph *graph)
{
    return graph->products + 16.0 * (double)graph->elements;
}

/* True if it has evaluated every point. */
static bool evaluate_all(struct sweep *sweep, struct qv_runner *runner, struct findings *findings)
{
    struct qv_query *query = sweep->query;
    const struct qv_graph *graph = sweep->run;
    size_t rows =
        (size_t)qv_clamp(BATCH_WORK / work_per_point(graph), 1, qv_min(sweep->size, MOST_ROWS));
    size_t bytes = graph->nodes[0].size * qv_type_size(graph->input.type);
    size_t outputs = graph->nodes[qv_graph_last(graph)].size;
    char *inputs = qv_arena_take(&sweep->arena, rows, bytes);
    double *input = corner(sweep);
    struct qv_batch batch = {.input_type = graph->input.type,
                             .inputs = inputs,
                             .logits = query->property.logits,
                             .output_type = QV_FLOAT64,
                             .outputs =
                                 qv_arena_take(&sweep->arena, rows, outputs * sizeof(double)),
                             .overflow = QV_NEW(&sweep->arena, qv_id, rows)};
    if (qv_arena_failed(&sweep->arena))
        return false;
    bool brief = sweep->size * work_per_point(graph) <= BRIEF_WORK;
    rewind_sweep(sweep);
    do {
        for (batch.count = 0; batch.count < rows && !sweep->finished; advance(sweep))
            memcpy(inputs + batch.count++ * bytes, sweep->packed, bytes);
        qv_runner_run(runner, &batch);
        query->counters.evaluations += batch.count;
        judge_batch(sweep, &batch, input, findings);
        if (findings->worst.broken && !brief && offer_worst(query, findings))
            break;
    } while (!sweep->finished && time_remains(sweep, batch.count));
    offer_worst(query, findings);
    return sweep->finished;
}

/* A runtime may sum floats in another order than the evaluator, or have another exponential, so
 * each point is proved by an enclosure of all such results. True if they all are. */
static bool enclose_all(struct sweep *sweep)
{
    struct qv_query *query = sweep->query;
    const struct qv_graph *graph = query->graph;
    struct qv_ranges ranges;
    if (!qv_ranges_init(&ranges, graph, &sweep->arena))
        return false;
    rewind_sweep(sweep);
    do {
        qv_ranges_reset(&ranges, graph, sweep->point, sweep->point);
        if (!qv_ranges_propagate(&ranges, graph, 1) ||
            qv_ranges_overflow(&ranges, graph) != QV_NO_NODE ||
            qv_query_broken_in(query, &ranges) != QV_NEVER) {
            qv_query_give_up(query, "an input lies within float rounding of breaking the property");
            return false;
        }
        advance(sweep);
    } while (!sweep->finished && time_remains(sweep, 1));
    return sweep->finished;
}

static void decide(struct sweep *sweep, struct qv_runner *runner, double *worst_input)
{
    struct qv_query *query = sweep->query;
    struct findings findings = {{false, INFINITY}, worst_input, .offered = true};
    if (!evaluate_all(sweep, runner, &findings) || findings.overflows)
        return;
    bool exact = qv_query_exact(query);
    if (exact) {
        query->least_margin = findings.worst.margin;
        query->no_overflow = true;
    }
    if (query->falsified || (exact ? findings.worst.broken : !enclose_all(sweep)))
        return;
    query->no_overflow = true;
    for (size_t g = 0; g < query->goal_count; g++)
        qv_query_close(query, &query->goals[g], QV_TRUST_SOUND);
}

/* False if the region is far too large. */
static bool prepare(struct sweep *sweep)
{
    const struct qv_graph *graph = sweep->grid.graph;
    if (sweep->size > MOST_POINTS)
        return false;
    for (size_t i = 0; i < graph->nodes[0].size; i++)
        if (count_values(&sweep->grid, i) > 1)
            sweep->free[sweep->free_count++] = i;
    sweep->narrow =
        qv_graph_narrow(graph, sweep->grid.lower, sweep->free, sweep->free_count, &sweep->arena);
    sweep->run = sweep->narrow ? sweep->narrow : graph;
    /* No core does 2^41 operations in a second. */
    return sweep->size * work_per_point(sweep->run) * 0x1p-41 <= sweep->query->deadline - qv_now();
}

static void compile_and_decide(struct sweep *sweep)
{
    const struct qv_graph *graph = sweep->grid.graph;
    sweep->point = corner(sweep);
    sweep->packed =
        qv_arena_take(&sweep->arena, graph->nodes[0].size, qv_type_size(graph->input.type));
    double *worst_input = corner(sweep);
    struct qv_runner *runner =
        qv_runner_new(sweep->run, (enum qv_simd)sweep->query->settings.vectors);
    if (runner && !qv_arena_failed(&sweep->arena))
        decide(sweep, runner, worst_input);
    if (!runner || qv_arena_failed(&sweep->arena))
        qv_query_give_up(sweep->query, "out of memory");
    qv_runner_free(runner);
}

void qv_enumerate_run(struct qv_query *query)
{
    if (qv_query_verdict(query) != QV_UNKNOWN || qv_query_expired(query))
        return;
    struct sweep sweep = {query, .grid = grid_of(query), .size = qv_enumerate_size(query)};
    if (prepare(&sweep))
        compile_and_decide(&sweep);
    else
        give_up_on_size(query, sweep.size);
    qv_arena_release(&sweep.arena);
}
