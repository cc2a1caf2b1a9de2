#include "audit/audit.h"

#include "ir/requantise.h"
#include "verify/pattern/pattern.h"
#include "verify/record.h"

#include <stdio.h>

enum { USUAL_BITS = 32, LEAST_BITS = 2, MOST_BITS = 64 };

int qv_audit_width(struct qv_range range)
{
    int bits = 1;
    while (range.lower < -ldexp(1, bits - 1) || range.upper >= ldexp(1, bits - 1))
        bits++;
    return bits;
}

/* Per element, bounds on the sum of its products that are below 0, and of those above. */
struct signed_sums {
    double *lower, *upper;
    double *middle, *radius, *source; /* scratch */
};

static void apply_to(const struct qv_term *term, size_t size, const struct signed_sums *sums,
                     enum qv_product product, double *result)
{
    for (size_t i = 0; i < size; i++)
        result[i] = 0;
    qv_term_apply(term, product, sums->source, result, size);
}

/* A kernel that folds the zero point into the bias multiplies the padding too, which holds the zero
 * point. That is every weight of a filter but those whose taps lie inside. `folded` receives what
 * the bias gains. */
static void add_padding(const struct qv_term *term, size_t size, size_t sources,
                        const struct signed_sums *sums, double *folded)
{
    for (size_t j = 0; j < sources; j++)
        sums->source[j] = 1;
    apply_to(term, size, sums, QV_PRODUCT_DOUBLE, sums->middle);
    apply_to(term, size, sums, QV_PRODUCT_ABSOLUTE, sums->radius);
    size_t filters = term->row_start ? size : term->filters;
    size_t row = term->row_start ? 0 : qv_term_longest_row(term, size);
    for (size_t f = 0; f < filters; f++) {
        double total = row ? 0 : sums->middle[f];
        double mass = row ? 0 : sums->radius[f];
        for (size_t k = 0; k < row; k++) {
            total += term->weight[k * filters + f];
            mass += fabs(term->weight[k * filters + f]);
        }
        for (size_t i = f; i < size; i += filters) {
            double middle = term->zero * (total - sums->middle[i]) / 2;
            double radius = fabs(term->zero) * (mass - sums->radius[i]) / 2;
            sums->lower[i] += middle - radius;
            sums->upper[i] += middle + radius;
            folded[i] -= term->zero * total;
        }
    }
}

static void add_products(const struct qv_audit_layer *layer, const struct qv_term *term,
                         size_t size, double zero, const struct signed_sums *sums)
{
    size_t sources = layer->graph->nodes[term->source].size;
    for (int absolute = 0; absolute < 2; absolute++) {
        for (size_t j = 0; j < sources; j++) {
            double lower = qv_min(layer->ranges->lower[term->source][j] - zero, 0);
            double upper = qv_max(layer->ranges->upper[term->source][j] - zero, 0);
            sums->source[j] = (absolute ? upper - lower : upper + lower) / 2;
        }
        apply_to(term, size, sums, absolute ? QV_PRODUCT_ABSOLUTE : QV_PRODUCT_DOUBLE,
                 absolute ? sums->radius : sums->middle);
    }
    for (size_t i = 0; i < size; i++) {
        sums->lower[i] += sums->middle[i] - sums->radius[i];
        sums->upper[i] += sums->middle[i] + sums->radius[i];
    }
}

/* Covers the sum of any of an element's products, with or without its bias. A product is a weight
 * times (source - zero); or, if `raw`, times the source itself. */
static bool cover_partial_sums(struct qv_audit_layer *layer, bool raw)
{
    const struct qv_graph *graph = layer->graph;
    const struct qv_node *node = &graph->nodes[layer->node];
    struct qv_range *range = &layer->partial;
    const struct qv_affine *affine = &node->affine;
    struct qv_arena arena = {0};
    struct signed_sums sums = {QV_NEW(&arena, double, node->size),
                               QV_NEW(&arena, double, node->size), layer->ranges->scratch[0],
                               layer->ranges->scratch[1], layer->ranges->scratch[2]};
    double *folded = QV_NEW(&arena, double, node->size);
    bool fine = sums.lower && sums.upper && folded;
    for (size_t k = 0; fine && k < affine->term_count; k++) {
        const struct qv_term *term = &affine->terms[k];
        add_products(layer, term, node->size, raw ? 0 : term->zero, &sums);
        if (raw)
            add_padding(term, node->size, graph->nodes[term->source].size, &sums, folded);
    }
    for (size_t i = 0; fine && i < node->size; i++) {
        double bias = affine->period ? affine->bias[i % affine->period] : 0;
        *range = qv_range_cover(*range, sums.lower[i] + qv_min(bias + folded[i], 0));
        *range = qv_range_cover(*range, sums.upper[i] + qv_max(bias + folded[i], 0));
    }
    qv_arena_release(&arena);
    return fine;
}

static struct qv_range levels_of(const struct qv_table *table)
{
    if (table->rule.rounding != QV_ROUND_NONE)
        return (struct qv_range){table->rule.low, table->rule.high};
    return qv_table_image(table, (struct qv_range){-FLT_MAX, FLT_MAX});
}

static void count_neurons(struct qv_audit *audit, struct qv_audit_layer *layer)
{
    const struct qv_graph *graph = layer->graph;
    const struct qv_node *sum = &graph->nodes[layer->node];
    qv_id id = qv_graph_sole_reader(graph, layer->node);
    if (!layer->number || id == QV_NO_NODE || graph->nodes[id].kind != QV_MAP)
        return;
    layer->neurons = sum->size;
    layer->channels = sum->affine.terms->row_start ? sum->size : sum->affine.terms->filters;
    layer->dead_channels = QV_NEW(&audit->arena, size_t, layer->channels);
    for (size_t channel = 0; layer->dead_channels && channel < layer->channels; channel++) {
        size_t before = layer->dead;
        for (size_t i = channel; i < sum->size; i += layer->channels) {
            const struct qv_table *table = qv_node_table(&graph->nodes[id], i);
            struct qv_range image =
                qv_table_image(table, qv_ranges_at(layer->ranges, layer->node, i));
            if (image.lower < image.upper)
                continue;
            struct qv_range levels = levels_of(table);
            ++*(image.lower == levels.lower   ? &layer->dead
                : image.lower == levels.upper ? &layer->saturated
                                              : &layer->constant);
        }
        if (layer->dead - before == sum->size / layer->channels)
            layer->dead_channels[layer->dead_channel_count++] = channel;
    }
}

/* A stated width is that of the layers' accumulators. What follows them stays as it is, so the
 * runtime's own limit holds as well. */
static void choose_limit(const struct qv_audit *audit, struct qv_audit_layer *layer)
{
    const struct qv_node *node = &layer->graph->nodes[layer->node];
    const struct qv_option *stated = &audit->plan->options->accumulator_bits;
    layer->limit = qv_node_limit(node);
    if (!node->integer)
        return;
    layer->bits = node->affine.bits ? node->affine.bits : USUAL_BITS;
    if (layer->number && stated->text)
        layer->bits = (int)stated->whole;
    double half = ldexp(1, layer->bits - 1);
    layer->limit = qv_range_meet(layer->limit, (struct qv_range){-half, half - 1});
}

static bool describe(struct qv_audit *audit, struct qv_audit_layer *layer)
{
    const struct qv_node *node = &layer->graph->nodes[layer->node];
    const double *band = layer->ranges->band[layer->node];
    bool bounded = true;
    layer->accumulator = layer->partial = QV_NOTHING;
    for (size_t i = 0; i < node->size; i++) {
        struct qv_range range = qv_ranges_at(layer->ranges, layer->node, i);
        layer->accumulator =
            qv_range_cover(qv_range_cover(layer->accumulator, range.lower), range.upper);
        bounded &= !band || band[i] <= FLT_MAX;
    }
    choose_limit(audit, layer);
    bool safe = bounded && qv_range_inside(layer->accumulator, layer->limit);
    layer->overflow =
        (struct qv_finding){.outcome = safe ? QV_OUTCOME_VERIFIED : QV_OUTCOME_UNKNOWN,
                            .timed_out = !safe && node->integer};
    if (!safe)
        snprintf(layer->overflow.reason, sizeof layer->overflow.reason, "%s",
                 node->integer ? "timeout" : "nothing keeps these floats finite; give a --range");
    count_neurons(audit, layer);
    return !node->integer || (cover_partial_sums(layer, false) && cover_partial_sums(layer, true));
}

static bool check_options(const struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    const struct qv_option *bits = &options->accumulator_bits;
    if (bits->text && (bits->whole < LEAST_BITS || bits->whole > MOST_BITS))
        return qv_fail(error, "--accumulator-bits: %s is not from %d to %d", bits->text, LEAST_BITS,
                       MOST_BITS);
    if (options->inputs.text && !options->bit_flips.text && !options->bits.text)
        return qv_fail(error, "an audit covers all inputs, and takes samples only for --bit-flips");
    return (plan->trust != QV_TRUST_CHECKED && !options->certificates.text) ||
           qv_fail(error, "an audit has no certificates, so it cannot go with --certificates or "
                          "--trust checked");
}

/* Where only a quantiser reads the input, its span stands for all that lies beyond. Nothing else
 * may clip the range in force, since that is the one that is reported. */
static bool set_box(struct qv_ranges *ranges, const struct qv_graph *graph,
                    const struct qv_units *units, struct qv_error *error)
{
    struct qv_range span = qv_pattern_span(graph, units);
    struct qv_range defined = graph->nodes[0].range;
    for (size_t i = 0; i < units->size; i++) {
        struct qv_range box = {qv_clamp(span.lower, units->lower[i], units->upper[i]),
                               qv_clamp(span.upper, units->lower[i], units->upper[i])};
        if (!qv_range_inside(box, defined))
            return qv_fail(
                error,
                "the model is only understood on inputs in %g:%g. Give a --range within that",
                defined.lower, defined.upper);
        ranges->lower[0][i] = box.lower;
        ranges->upper[0][i] = box.upper;
    }
    return true;
}

static bool add_layers(struct qv_audit *audit, const struct qv_graph *graph, struct qv_error *error)
{
    struct qv_ranges *ranges = QV_NEW(&audit->arena, struct qv_ranges, 1);
    if (!ranges || !qv_ranges_init(ranges, graph, &audit->arena))
        return qv_fail_memory(error);
    if (!set_box(ranges, graph, &audit->plan->units, error))
        return false;
    for (qv_id id = 1; id < graph->count; id++)
        qv_ranges_step(ranges, graph, id);
    size_t layers = 0;
    for (qv_id id = 1; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        bool trained = qv_node_is_layer(node);
        layers += trained;
        if (node->kind != QV_AFFINE || !(trained || node->affine.bits))
            continue;
        struct qv_audit_layer *layer = &audit->layers[audit->count++];
        *layer = (struct qv_audit_layer){
            .graph = graph, .ranges = ranges, .node = id, .number = trained ? layers : 0};
        if (!describe(audit, layer))
            return qv_fail_memory(error);
    }
    return true;
}

bool qv_audit_init(struct qv_audit *audit, const struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_subject *subject = &plan->subject;
    *audit = (struct qv_audit){.plan = plan};
    if (!check_options(plan, error))
        return false;
    size_t nodes = 0;
    for (size_t k = 0; k < subject->count; k++)
        nodes += subject->profiles[k].graph->count;
    audit->layers = QV_NEW(&audit->arena, struct qv_audit_layer, nodes);
    for (size_t k = 0; audit->layers && k < subject->count; k++)
        if (!add_layers(audit, subject->profiles[k].graph, error))
            return false;
    return !qv_arena_failed(&audit->arena) || qv_fail_memory(error);
}

int qv_audit_safe_bits(const struct qv_audit *audit, bool partial)
{
    int most = 0;
    for (const struct qv_audit_layer *layer = audit->layers; layer < audit->layers + audit->count;
         layer++) {
        int bits = layer->number && layer->bits
                       ? qv_audit_width(partial ? layer->partial : layer->accumulator)
                       : 0;
        most = bits > most ? bits : most;
    }
    return most;
}

const char *qv_audit_overflow_name(const struct qv_audit_layer *layer)
{
    enum qv_outcome outcome = layer->overflow.outcome;
    return outcome == QV_OUTCOME_VERIFIED    ? "impossible"
           : outcome == QV_OUTCOME_FALSIFIED ? "reachable"
                                             : "unknown";
}

static json_t *number_unless_zero(double number)
{
    return qv_record_number(number == 0 ? NAN : number);
}

static json_t *neurons_of(const struct qv_audit_layer *layer)
{
    if (!layer->neurons)
        return json_null();
    json_t *channels = json_array();
    for (size_t k = 0; k < layer->dead_channel_count; k++)
        if (json_array_append_new(channels, json_integer((json_int_t)layer->dead_channels[k])) !=
            0) {
            json_decref(channels);
            return NULL;
        }
    return json_pack("{sIsIsIsIso}", "count", (json_int_t)layer->neurons, "dead",
                     (json_int_t)layer->dead, "saturated", (json_int_t)layer->saturated, "constant",
                     (json_int_t)layer->constant, "dead_channels", channels);
}

json_t *qv_audit_record(const struct qv_audit *audit, const struct qv_audit_layer *layer,
                        const char *path)
{
    const struct qv_node *node = &layer->graph->nodes[layer->node];
    json_t *record = json_pack(
        "{sssisosososososs}", "type", "layer", "node", (int)layer->node, "layer",
        number_unless_zero((double)layer->number), "name", qv_record_text(node->name),
        "accumulator", qv_record_range(layer->accumulator), "bits", number_unless_zero(layer->bits),
        "limit", qv_record_range(layer->limit), "overflow", qv_audit_overflow_name(layer));
    if (audit->plan->subject.any)
        record =
            qv_record_with(record, "runtime", json_string(qv_runtime_name(layer->graph->runtime)));
    if (layer->overflow.outcome == QV_OUTCOME_UNKNOWN)
        record = qv_record_with(record, "reason", qv_record_text(layer->overflow.reason));
    if (layer->input)
        record = qv_record_with(record, "reached",
                                json_pack("{sIso}", "element", (json_int_t)layer->element, "value",
                                          qv_record_number(layer->reached)));
    if (layer->bits) {
        record =
            qv_record_with(record, "safe_bits", json_integer(qv_audit_width(layer->accumulator)));
        record = qv_record_with(record, "partial", qv_record_range(layer->partial));
        record =
            qv_record_with(record, "partial_bits", json_integer(qv_audit_width(layer->partial)));
    }
    record = qv_record_with(record, "neurons", neurons_of(layer));
    return qv_record_with(record, "counterexample", qv_record_text(path));
}

json_t *qv_audit_summary(const struct qv_audit *audit, double seconds)
{
    json_int_t counts[QV_OUTCOME_COUNT] = {0};
    for (size_t k = 0; k < audit->count; k++)
        counts[audit->layers[k].overflow.outcome]++;
    return json_pack(
        "{sssIsIsIsososf}", "type", "summary", "impossible", counts[QV_OUTCOME_VERIFIED],
        "reachable", counts[QV_OUTCOME_FALSIFIED], "unknown", counts[QV_OUTCOME_UNKNOWN],
        "safe_bits", number_unless_zero(qv_audit_safe_bits(audit, false)), "partial_bits",
        number_unless_zero(qv_audit_safe_bits(audit, true)), "seconds", round(seconds * 1e6) / 1e6);
}
