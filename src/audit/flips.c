#include "audit/flips.h"

#include "audit/tail.h"
#include "ir/evaluate.h"
#include "ir/requantise.h"
#include "run/tracker.h"
#include "verify/record.h"

#include <pthread.h>
#include <stdatomic.h>

/* One layer on one sample. Threads take its filters in turn. */
struct flipped_layer {
    const struct qv_plan *plan;
    double *const *values;
    qv_id sum, cut; /* the cut is the table that follows */
    size_t number;
    const struct qv_stored_weights *stored;
    const struct qv_term *term;
    size_t length; /* weights of one filter */
    const struct qv_graph *tail;
    size_t label;

    atomic_size_t next_filter;
    size_t *labels; /* that result, per stored weight and bit */
};

/* A row of the tracker. */
struct attempt {
    size_t *label;
    size_t count;
    uint32_t *changed; /* elements */
};

struct flipper {
    struct flipped_layer *layer;
    pthread_t thread;
    struct qv_tracker *tracker;
    struct attempt *attempts;
    size_t waiting;
    uint64_t evaluated;

    /* The elements of a channel at which a weight meets an activation other than the zero point. */
    size_t met;
    uint32_t *elements;
    double *activations;
};

static size_t stored_index(const struct flipped_layer *layer, size_t filter, size_t k)
{
    return layer->stored->filters_last ? k * layer->term->filters + filter
                                       : filter * layer->length + k;
}

static int flipped(const struct qv_stored_weights *stored, int value, int bit)
{
    int step = stored->is_signed && bit == stored->bits - 1 ? -(1 << bit) : 1 << bit;
    return (unsigned)value >> bit & 1 ? value - step : value + step;
}

static void find_activations(struct flipper *flipper, size_t filter, size_t k)
{
    const struct qv_term *term = flipper->layer->term;
    const struct qv_window *window = &term->window;
    const double *source = flipper->layer->values[term->source];
    size_t depth = window->channels / term->groups;
    size_t channel = filter / (term->filters / term->groups) * depth + k % depth;
    size_t down = k / depth / window->x.kernel * window->y.dilation;
    size_t right = k / depth % window->x.kernel * window->x.dilation;
    flipper->met = 0;
    for (size_t y = 0, element = filter; y < window->y.count; y++)
        for (size_t x = 0; x < window->x.count; x++, element += term->filters) {
            /* In the padding before the first cell, these wrap around. */
            size_t row = y * window->y.stride + down - window->y.pad;
            size_t column = x * window->x.stride + right - window->x.pad;
            if (row >= window->y.size || column >= window->x.size)
                continue;
            double activation =
                source[(row * window->x.size + column) * window->channels + channel] - term->zero;
            flipper->elements[flipper->met] = (uint32_t)element;
            flipper->activations[flipper->met] = activation;
            flipper->met += activation != 0;
        }
}

static void flush(struct flipper *flipper)
{
    struct qv_tracker *tracker = flipper->tracker;
    const double *levels = flipper->layer->values[flipper->layer->cut];
    qv_tracker_run(tracker, flipper->waiting);
    flipper->evaluated += flipper->waiting;
    for (size_t row = 0; row < flipper->waiting; row++) {
        struct attempt *attempt = &flipper->attempts[row];
        if (tracker->overflow[row] != QV_NO_NODE)
            *attempt->label = QV_NO_LABEL;
        if (*attempt->label != QV_NO_LABEL)
            *attempt->label = qv_argmax(tracker->scores + row * tracker->outputs, tracker->outputs);
        for (size_t k = 0; k < attempt->count; k++)
            qv_tracker_set(tracker, row, attempt->changed[k], levels[attempt->changed[k]]);
        attempt->count = 0;
    }
    flipper->waiting = 0;
}

static void try_change(struct flipper *flipper, size_t filter, double change, size_t *label)
{
    const struct flipped_layer *layer = flipper->layer;
    const struct qv_node *nodes = qv_plan_graph(layer->plan)->nodes;
    const struct qv_rule *rule = &qv_node_table(&nodes[layer->cut], filter)->rule;
    struct qv_range limit = qv_node_limit(&nodes[layer->sum]);
    struct attempt *attempt = &flipper->attempts[flipper->waiting];
    *label = layer->label;
    for (size_t k = 0; k < flipper->met; k++) {
        uint32_t element = flipper->elements[k];
        double sum = layer->values[layer->sum][element] + change * flipper->activations[k];
        if (sum < limit.lower || sum > limit.upper) {
            *label = QV_NO_LABEL;
            break;
        }
        double level = qv_rule_apply(rule, sum);
        if (level == layer->values[layer->cut][element])
            continue;
        attempt->changed[attempt->count++] = element;
        qv_tracker_set(flipper->tracker, flipper->waiting, element, level);
    }
    attempt->label = label;
    if (attempt->count && ++flipper->waiting == flipper->tracker->rows)
        flush(flipper);
}

static int stored_value(const struct flipped_layer *layer, size_t filter, size_t k)
{
    return (int)(layer->term->weight[k * layer->term->filters + filter] + layer->stored->zero);
}

static void *flip_filters(void *context)
{
    struct flipper *flipper = context;
    struct flipped_layer *layer = flipper->layer;
    const struct qv_stored_weights *stored = layer->stored;
    for (size_t filter; (filter = layer->next_filter++) < layer->term->filters;)
        for (size_t k = 0; k < layer->length; k++) {
            int value = stored_value(layer, filter, k);
            size_t *labels = layer->labels + stored_index(layer, filter, k) * (size_t)stored->bits;
            find_activations(flipper, filter, k);
            for (int bit = 0; bit < stored->bits; bit++)
                try_change(flipper, filter, flipped(stored, value, bit) - value, &labels[bit]);
        }
    flush(flipper);
    return NULL;
}

static bool prepare(struct flipper *flipper, struct flipped_layer *layer, struct qv_arena *arena)
{
    const struct qv_plan *plan = layer->plan;
    size_t cells = qv_window_cells(&layer->term->window);
    *flipper = (struct flipper){.layer = layer,
                                .tracker = qv_tracker_new(layer->tail, &plan->settings,
                                                          plan->property.logits,
                                                          layer->values[layer->cut], INFINITY),
                                .elements = QV_NEW(arena, uint32_t, cells),
                                .activations = QV_NEW(arena, double, cells)};
    size_t rows = flipper->tracker ? flipper->tracker->rows : 0;
    flipper->attempts = QV_NEW(arena, struct attempt, rows);
    for (size_t row = 0; flipper->attempts && row < rows; row++)
        flipper->attempts[row].changed = QV_NEW(arena, uint32_t, cells);
    return rows && !qv_arena_failed(arena);
}

static bool flip_all(struct flipped_layer *layer, struct qv_flips *flips, struct qv_arena *arena)
{
    size_t jobs = qv_options_jobs(layer->plan->options);
    jobs = jobs < layer->term->filters ? jobs : layer->term->filters;
    struct flipper *flippers = QV_NEW(arena, struct flipper, jobs);
    if (!flippers)
        return false;
    bool ready = prepare(&flippers[0], layer, arena);
    size_t started = 1;
    while (ready && started < jobs && prepare(&flippers[started], layer, arena) &&
           pthread_create(&flippers[started].thread, NULL, flip_filters, &flippers[started]) == 0)
        started++;
    if (ready)
        flip_filters(&flippers[0]);
    for (size_t k = 0; k < jobs; k++) {
        if (k && k < started)
            pthread_join(flippers[k].thread, NULL);
        flips->evaluated += flippers[k].evaluated;
        qv_tracker_free(flippers[k].tracker);
    }
    return ready;
}

static bool report(const struct flipped_layer *layer, qv_flip_observer *observer, void *context,
                   struct qv_flips *flips)
{
    const struct qv_stored_weights *stored = layer->stored;
    size_t filters = layer->term->filters;
    size_t bits = (size_t)stored->bits;
    for (size_t at = 0; at < filters * layer->length * bits; at++, flips->tried++) {
        if (layer->labels[at] == layer->label)
            continue;
        size_t weight = at / bits;
        int bit = (int)(at % bits);
        int value = stored->filters_last
                        ? stored_value(layer, weight % filters, weight / filters)
                        : stored_value(layer, weight / layer->length, weight % layer->length);
        struct qv_flip flip = {
            layer->number,           stored,       weight, bit,
            stored->offset + at / 8, 1U << at % 8, value,  flipped(stored, value, bit),
            layer->labels[at]};
        flips->overflowed += flip.label == QV_NO_LABEL;
        flips->changed += flip.label != QV_NO_LABEL;
        flips->by_bit[bit] += flip.label != QV_NO_LABEL;
        if (!observer(context, flips, &flip))
            return false;
    }
    return true;
}

/* Fills in where a layer's weights are stored, and the table after it. False if it is not covered.
 */
static bool is_covered(struct flipped_layer *layer)
{
    const struct qv_model *model = qv_plan_model(layer->plan);
    const struct qv_graph *graph = model->graph;
    const struct qv_node *node = &graph->nodes[layer->sum];
    if (node->kind != QV_AFFINE || node->affine.term_count != 1)
        return false;
    layer->term = node->affine.terms;
    layer->length = qv_term_longest_row(layer->term, node->size);
    layer->cut = qv_graph_sole_reader(graph, layer->sum);
    for (size_t k = 0; k < model->stored_count; k++)
        if (model->stored[k].weight == layer->term->weight)
            layer->stored = &model->stored[k];
    return layer->stored && !layer->stored->shared && layer->cut != QV_NO_NODE &&
           graph->nodes[layer->cut].kind == QV_MAP && qv_tail_exact(graph, layer->cut);
}

static bool flip_layer(struct flipped_layer *layer, qv_flip_observer *observer, void *context,
                       struct qv_flips *flips, struct qv_error *error)
{
    const struct qv_graph *graph = qv_plan_graph(layer->plan);
    /* A flip can reach levels that the weights as they are cannot. All channels share the clamp. */
    const struct qv_rule *rule = &graph->nodes[layer->cut].map.tables->rule;
    struct qv_graph *tail = qv_tail_new(graph, layer->cut, (struct qv_range){rule->low, rule->high},
                                        layer->values, error);
    if (!tail)
        return false;
    layer->tail = tail;
    struct qv_arena arena = {0};
    layer->labels =
        QV_NEW(&arena, size_t, layer->term->filters * layer->length * (size_t)layer->stored->bits);
    bool done = ((layer->labels && flip_all(layer, flips, &arena)) || qv_fail_memory(error)) &&
                report(layer, observer, context, flips);
    qv_arena_release(&arena);
    qv_graph_free(tail);
    return done;
}

bool qv_flips_check(const struct qv_plan *plan, struct qv_error *error)
{
    if (!qv_plan_model(plan)->stored_count || plan->subject.profiles[0].requantised)
        return qv_fail(
            error,
            "--bit-flips needs the integer weights of a .tflite file as it stands, without --bits");
    if (plan->subject.count > 1)
        return qv_fail(
            error, "--bit-flips: the runtimes differ on this model, so --runtime must name one");
    if (qv_plan_output_size(plan) < 2)
        return qv_fail(error,
                       "--bit-flips: the model has one output, so there is no class to change");
    return plan->row_count || qv_fail(error, "--bit-flips needs samples: add --inputs");
}

static bool classify(const struct qv_plan *plan, double *const *values, struct qv_flips *flips,
                     struct qv_arena *arena, struct qv_error *error)
{
    const struct qv_graph *graph = qv_plan_graph(plan);
    size_t size = qv_plan_output_size(plan);
    double *scores = QV_NEW(arena, double, size);
    struct qv_sample sample = {values ? values[0] : NULL, QV_NEW(arena, double, plan->units.size)};
    if (!values || !scores || !sample.normal)
        return qv_fail_memory(error);
    qv_inputs_load(&plan->inputs, flips->row, &sample);
    if (qv_evaluate(graph, values) != QV_NO_NODE)
        return qv_fail(error, "row %zu overflows with the weights as they are, so it has no class",
                       flips->row);
    qv_head_apply(plan->property.logits ? &(struct qv_head){0} : &graph->head,
                  values[qv_graph_last(graph)], size, scores);
    flips->label = qv_argmax(scores, size);
    return true;
}

bool qv_flips_run(const struct qv_plan *plan, size_t row, qv_flip_observer *observer, void *context,
                  struct qv_flips *flips, struct qv_error *error)
{
    const struct qv_graph *graph = qv_plan_graph(plan);
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    *flips = (struct qv_flips){.row = row};
    bool going = classify(plan, values, flips, &arena, error);
    size_t number = 0;
    for (qv_id id = 1; going && id < graph->count; id++) {
        if (!qv_node_is_layer(&graph->nodes[id]))
            continue;
        struct flipped_layer layer = {
            .plan = plan, .values = values, .sum = id, .number = ++number, .label = flips->label};
        if (is_covered(&layer))
            going = flip_layer(&layer, observer, context, flips, error);
        else
            flips->skipped++;
    }
    qv_arena_release(&arena);
    return going;
}

json_t *qv_flip_record(const struct qv_flips *sample, const struct qv_flip *flip)
{
    return json_pack("{sssIsIsosIsisIsisisiso}", "type", "flip", "index", (json_int_t)sample->row,
                     "layer", (json_int_t)flip->layer, "tensor", qv_record_text(flip->tensor->name),
                     "weight", (json_int_t)flip->weight, "bit", flip->bit, "offset",
                     (json_int_t)flip->offset, "mask", (int)flip->mask, "before", flip->before,
                     "after", flip->after, "class",
                     qv_record_number(flip->label == QV_NO_LABEL ? NAN : (double)flip->label));
}

json_t *qv_flips_record(const struct qv_flips *flips)
{
    json_t *by_bit = json_array();
    for (size_t bit = 0; bit < QV_MOST_WEIGHT_BITS; bit++)
        json_array_append_new(by_bit, json_integer((json_int_t)flips->by_bit[bit]));
    if (json_array_size(by_bit) < QV_MOST_WEIGHT_BITS) {
        json_decref(by_bit);
        return NULL;
    }
    return json_pack("{sssIsIsIsIsIsIsosI}", "type", "flips", "index", (json_int_t)flips->row,
                     "class", (json_int_t)flips->label, "tried", (json_int_t)flips->tried,
                     "evaluations", (json_int_t)flips->evaluated, "changed",
                     (json_int_t)flips->changed, "overflowed", (json_int_t)flips->overflowed,
                     "by_bit", by_bit, "skipped_layers", (json_int_t)flips->skipped);
}
