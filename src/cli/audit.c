/* qverify audit. */
#include "audit/audit.h"

#include "audit/flips.h"
#include "base/clock.h"
#include "cli/evidence.h"
#include "cli/output.h"
#include "cli/print.h"
#include "verify/record.h"

#include <stdlib.h>

enum { SHOWN_FLIPS = 10 };

struct inspection {
    const struct qv_invocation *call;
    struct qv_error *error;
    struct qv_output json;
    FILE *people;
    struct qv_audit audit;
    struct qv_tally tally;
};

static struct qv_numeral count_if(bool known, size_t count)
{
    return qv_numeral(known ? (double)count : NAN, 0);
}

static void print_layer(const struct inspection *inspection, const struct qv_audit_layer *layer,
                        const char *path)
{
    FILE *stream = inspection->people;
    const char *name = layer->graph->nodes[layer->node].name;
    char range[2 * sizeof(struct qv_numeral) + 4];
    snprintf(range, sizeof range, "%s .. %s", qv_numeral(layer->accumulator.lower, 4).text,
             qv_numeral(layer->accumulator.upper, 4).text);
    fprintf(stream, "%4u %5s  %-26s %5s %7s %5s  %-10s", layer->node,
            count_if(layer->number, layer->number).text, range,
            qv_numeral(layer->bits ? (double)qv_audit_width(layer->accumulator) : NAN, 0).text,
            qv_numeral(layer->bits ? (double)qv_audit_width(layer->partial) : NAN, 0).text,
            layer->bits ? qv_numeral(qv_audit_width(layer->limit), 0).text : "float",
            qv_audit_overflow_name(layer));
    fprintf(stream, " %8s %7s %9s  ", count_if(layer->neurons, layer->neurons).text,
            count_if(layer->neurons, layer->dead).text,
            count_if(layer->neurons, layer->saturated).text);
    qv_print_text(stream, name ? name : "");
    if (layer->input)
        fprintf(stream, "\n%12selement %zu reaches %s%s", "", layer->element,
                qv_numeral(layer->reached, 0).text,
                path ? " on " : "; --counterexamples DIR writes the input");
    if (path)
        qv_print_text(stream, path);
    if (layer->overflow.outcome == QV_OUTCOME_UNKNOWN) {
        fprintf(stream, "\n%12s", "");
        qv_print_text(stream, layer->overflow.reason);
    }
    fputc('\n', stream);
}

static bool report_layer(struct inspection *inspection, const struct qv_audit_layer *layer)
{
    char *path = NULL;
    char stem[64];
    bool several = inspection->audit.plan->subject.count > 1;
    const char *runtime = qv_runtime_name(layer->graph->runtime);
    snprintf(stem, sizeof stem, "overflow_node%u%s%s", layer->node, several ? "_" : "",
             several ? runtime : "");
    if (several && (layer == inspection->audit.layers || layer[-1].graph != layer->graph))
        fprintf(inspection->people, "under %s\n", runtime);
    if (layer->input && inspection->call->options->counterexamples.text &&
        !(path = qv_evidence_write_as(inspection->call, inspection->audit.plan, stem, layer->input,
                                      inspection->error)))
        return false;
    print_layer(inspection, layer, path);
    inspection->tally.outcomes[layer->overflow.outcome]++;
    bool written = qv_output_record(
        &inspection->json, qv_audit_record(&inspection->audit, layer, path), inspection->error);
    free(path);
    return written;
}

static bool audit_layers(struct inspection *inspection, double deadline)
{
    struct qv_audit *audit = &inspection->audit;
    const size_t *outcomes = inspection->tally.outcomes;
    fprintf(inspection->people, "\n%4s %5s  %-26s %5s %7s %5s  %-10s %8s %7s %9s  name\n", "node",
            "layer", "accumulator", "needs", "partial", "has", "overflow", "neurons", "dead",
            "saturated");
    for (struct qv_audit_layer *layer = audit->layers; layer < audit->layers + audit->count;
         layer++) {
        fflush(inspection->people);
        qv_audit_search(audit, layer, deadline);
        if (!report_layer(inspection, layer))
            return false;
    }
    fprintf(inspection->people, "\nOverflow: %zu impossible, %zu reachable, %zu unknown\n",
            outcomes[QV_OUTCOME_VERIFIED], outcomes[QV_OUTCOME_FALSIFIED],
            outcomes[QV_OUTCOME_UNKNOWN]);
    if (qv_audit_safe_bits(audit, false))
        fprintf(inspection->people,
                "The layers are safe with an accumulator of %d bits that wraps, or of %d that "
                "saturates\n",
                qv_audit_safe_bits(audit, false), qv_audit_safe_bits(audit, true));
    return true;
}

static bool take_flip(void *context, const struct qv_flips *sample, const struct qv_flip *flip)
{
    struct inspection *inspection = context;
    if (sample->changed + sample->overflowed <= SHOWN_FLIPS)
        fprintf(inspection->people,
                "  layer %zu, weight %zu, bit %d (%d to %d; byte %zu of the file): %s%s\n",
                flip->layer, flip->weight, flip->bit, flip->before, flip->after, flip->offset,
                flip->label == QV_NO_LABEL ? "overflow" : "class ",
                flip->label == QV_NO_LABEL ? "" : qv_numeral((double)flip->label, 0).text);
    return !inspection->json.stream ||
           qv_output_record(&inspection->json, qv_flip_record(sample, flip), inspection->error);
}

static bool flip_bits(struct inspection *inspection)
{
    const struct qv_plan *plan = inspection->audit.plan;
    FILE *stream = inspection->people;
    for (size_t k = 0; plan->options->bit_flips.text && k < plan->row_count; k++) {
        struct qv_flips flips;
        fprintf(stream, "\nBit flips on row %zu\n", plan->rows[k]);
        fflush(stream);
        if (!qv_flips_run(plan, plan->rows[k], take_flip, inspection, &flips, inspection->error) ||
            !qv_output_record(&inspection->json, qv_flips_record(&flips), inspection->error))
            return false;
        fprintf(stream, "  %ju of %ju change class %zu, and %ju overflow%s\n",
                (uintmax_t)flips.changed, (uintmax_t)flips.tried, flips.label,
                (uintmax_t)flips.overflowed,
                flips.changed + flips.overflowed > SHOWN_FLIPS ? "; --json lists them all" : "");
        if (flips.skipped)
            fprintf(stream, "  %zu layers with float or shared weights are left out\n",
                    flips.skipped);
    }
    return true;
}

enum qv_exit qv_command_audit(const struct qv_invocation *call, struct qv_error *error)
{
    double start = qv_now();
    struct qv_plan *plan = qv_plan_new(&call->source, call->options, NULL, QV_PURPOSE_AUDIT, error);
    struct inspection inspection = {.call = call, .error = error};
    struct qv_accuracy accuracy;
    if (plan && qv_audit_init(&inspection.audit, plan, error) &&
        (!plan->options->bit_flips.text || qv_flips_check(plan, error)) &&
        qv_accuracy_measure(plan, &accuracy, error) && qv_evidence_prepare(call, error) &&
        qv_output_open_json(&inspection.json, call,
                            qv_record_run(plan, call->command->name, &accuracy), error)) {
        inspection.people = qv_output_people(&inspection.json);
        qv_print_plan(inspection.people, plan, &accuracy);
        if (audit_layers(&inspection, qv_now() + plan->options->timeout.seconds) &&
            flip_bits(&inspection))
            qv_output_record(&inspection.json,
                             qv_audit_summary(&inspection.audit, qv_now() - start), error);
    }
    qv_output_close(&inspection.json, error);
    qv_arena_release(&inspection.audit.arena);
    qv_plan_free(plan);
    return qv_exit_of(&inspection.tally);
}
