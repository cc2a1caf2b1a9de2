#include "cli/print.h"

#include "cli/answers.h"
#include "verify/iterations.h"

#include "verify/pattern/pattern.h"
#include "verify/result.h"
#include "verify/text.h"

#include <errno.h>
#include <string.h>

bool qv_print_unprintable(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static int print_escaped(FILE *stream, const char *text, bool lines)
{
    int width = 0;
    while (*text) {
        uint32_t code;
        size_t length = qv_text_character(text, &code);
        if (length && (!qv_print_unprintable(code) || (lines && code == '\n'))) {
            fwrite(text, 1, length, stream);
            text += length;
            width++;
        } else {
            width += fprintf(stream, "\\x%02x", (unsigned char)*text++);
        }
    }
    return width;
}

int qv_print_text(FILE *stream, const char *text)
{
    return print_escaped(stream, text, false);
}

void qv_print_error(const struct qv_error *error)
{
    fputs(error->fault == QV_FAULT_INTERNAL ? "qverify: internal error: " : "qverify: ", stderr);
    print_escaped(stderr, error->message, true);
    fputc('\n', stderr);
}

bool qv_print_flush(FILE *stream, const char *name, struct qv_error *error)
{
    if (fflush(stream) != 0)
        return qv_fail(error, "%s: %s", name, strerror(errno));
    return !ferror(stream) || qv_fail(error, "%s: a write failed", name);
}

struct qv_numeral qv_numeral(double number, int digits)
{
    struct qv_numeral numeral = {"-"};
    if (number == floor(number) && fabs(number) < 1e15)
        snprintf(numeral.text, sizeof numeral.text, "%lld", (long long)number);
    else if (!isnan(number))
        snprintf(numeral.text, sizeof numeral.text, "%.*g", digits, number);
    return numeral;
}

/* Rounded so that only all is 100% and only none is 0%. */
struct qv_numeral qv_percent(size_t count, size_t total)
{
    struct qv_numeral numeral = {"-"};
    double share = 100.0 * (double)count / (double)total;
    if (total)
        snprintf(numeral.text, sizeof numeral.text, "%.1f%%",
                 qv_clamp(share, count ? 0.1 : 0, count < total ? 99.9 : 100));
    return numeral;
}

void qv_print_outcomes(FILE *stream, const size_t *outcomes)
{
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        fprintf(stream, "%s%zu %s", outcome ? ", " : "", outcomes[outcome],
                qv_outcome_name(outcome));
}

void qv_print_label(FILE *stream, const char *label)
{
    fprintf(stream, "%-10s", label);
}

static void print_network(FILE *stream, const struct qv_plan *plan,
                          const struct qv_accuracy *accuracy)
{
    const struct qv_subject *subject = &plan->subject;
    const char *bits = plan->options->bits.text;
    qv_print_label(stream, "model");
    qv_print_text(stream, plan->source->path);
    fprintf(stream, " (%s, sha256 %.12s)\n", qv_plan_model(plan)->format,
            qv_plan_model(plan)->sha256);
    qv_print_label(stream, "network");
    const struct qv_profile *profile = &subject->profiles[0];
    if (profile->unrolled)
        fprintf(stream, "%s steps of %s splitting, ", plan->options->iterations.text,
                qv_iterations_solver(plan->options));
    if (profile->requantised)
        fprintf(stream, "%srequantised to %s bits, not the file itself\n",
                profile->graph->loops ? "weights " : "", bits);
    else if (profile->unrolled)
        fputs("not the fixed point\n", stream);
    else
        fprintf(stream, "the file itself%s\n", bits ? ": nothing in it is wider than --bits" : "");
    if (accuracy->count) {
        qv_print_label(stream, "accuracy");
        if (plan->labels)
            fprintf(stream, "%.1f%% in the file, %.1f%% %s; ",
                    100.0 * (double)accuracy->before / (double)accuracy->count,
                    100.0 * (double)accuracy->after / (double)accuracy->count,
                    profile->requantised ? "requantised" : "unrolled");
        fprintf(stream, "%zu of %zu samples keep their class\n", accuracy->same, accuracy->count);
    }
    qv_print_label(stream, "runtime");
    fputs(qv_subject_runtime(subject), stream);
    for (size_t k = 0; subject->any && k < subject->count; k++)
        fprintf(stream, "%s%s", k ? ", " : ": ",
                qv_runtime_name(subject->profiles[k].graph->runtime));
    fputs(subject->any ? " (the others compute the same as one of these)\n" : "\n", stream);
}

static void print_samples(FILE *stream, const struct qv_plan *plan)
{
    qv_print_label(stream, "samples");
    fprintf(stream, "%zu of %zu in ", plan->row_count, plan->inputs.count);
    qv_print_text(stream, plan->inputs.name);
    bool asks = plan->purpose >= QV_PURPOSE_VERIFY && qv_plan_classifies(plan);
    fputs(plan->labels ? ", with labels\n"
          : asks       ? ", labelled by the model's own predictions\n"
                       : "\n",
          stream);
}

static void print_property(FILE *stream, const struct qv_plan *plan)
{
    const struct qv_options *options = plan->options;
    qv_print_label(stream, "property");
    if (plan->vnnlib.part_count)
        qv_print_text(stream, options->vnnlib.text);
    for (size_t k = 0; k < options->assert.count; k++) {
        fputs(k ? "; " : "", stream);
        qv_print_text(stream, options->assert.texts[k]);
    }
    if (qv_plan_classifies(plan))
        fprintf(stream, "the class stays (%s)",
                plan->property.ties_first ? "the lowest index wins a tie" : "a tie breaks it");
    fputs(plan->property.logits ? ", on the logits\n" : "\n", stream);
}

static void print_pattern(FILE *stream, const struct qv_pattern *pattern)
{
    qv_print_label(stream, "region");
    fprintf(stream, "%s\n", pattern->text);
}

static void print_radii(FILE *stream, const struct qv_plan *plan)
{
    const struct qv_units *units = &plan->units;
    for (size_t k = 0; k < units->radius_count; k++) {
        struct qv_radius radius = units->radii[k];
        enum qv_unit other = radius.unit == QV_UNIT_LSB ? QV_UNIT_REAL : QV_UNIT_LSB;
        qv_print_label(stream, k ? "" : "eps");
        fprintf(stream, "%s%s %s", plan->purpose == QV_PURPOSE_RADIUS ? "up to " : "",
                qv_numeral(radius.value, 6).text, qv_unit_name(radius.unit));
        if (units->step > 0)
            fprintf(stream, " = %s %s\n",
                    qv_numeral(qv_units_radius_in(units, radius, other), 6).text,
                    qv_unit_name(other));
        else
            fputs(" (no lsb: the input has no quantiser)\n", stream);
    }
}

static void print_range(FILE *stream, const struct qv_units *units)
{
    struct qv_range steps = qv_units_range_in(units, QV_UNIT_LSB);
    struct qv_range real = qv_units_range_in(units, QV_UNIT_REAL);
    const char *whole = units->whole && !units->quantised ? ", whole numbers only" : "";
    qv_print_label(stream, "range");
    if (isinf(real.upper)) {
        fprintf(stream, "all of %s%s; regions are not clipped\n", qv_type_name(units->port.type),
                whole);
        return;
    }
    if (units->step > 0)
        fprintf(stream, "%s:%s lsb = ", qv_numeral(steps.lower, 6).text,
                qv_numeral(steps.upper, 6).text);
    fprintf(stream, "%s:%s real%s, from %s\n", qv_numeral(real.lower, 6).text,
            qv_numeral(real.upper, 6).text, whole,
            units->source == QV_RANGE_OPTION  ? "--range"
            : units->source == QV_RANGE_MODEL ? "the model"
                                              : qv_type_name(units->port.type));
}

static void print_carried(FILE *stream, const struct qv_options *options)
{
    bool any = false;
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(options, &row);
        for (size_t t = 0;
             option->carried && option->text && t < (option->count ? option->count : 1); t++) {
            if (!any)
                qv_print_label(stream, "carries");
            fprintf(stream, "%s--%s", any ? " " : "", row.name);
            any = true;
            if (row.kind == QV_OPTION_FLAG)
                continue;
            fputc(' ', stream);
            qv_print_text(stream, option->count ? option->texts[t] : option->text);
        }
    }
    fputs(any ? "\n" : "", stream);
}

static void print_notes(FILE *stream, const char *const *notes, size_t count)
{
    for (size_t k = 0; k < count; k++) {
        qv_print_label(stream, "note");
        qv_print_text(stream, notes[k]);
        fputc('\n', stream);
    }
}

void qv_print_plan(FILE *stream, const struct qv_plan *plan, const struct qv_accuracy *accuracy)
{
    print_network(stream, plan, accuracy);
    print_carried(stream, plan->options);
    if (plan->inputs.count)
        print_samples(stream, plan);
    if (plan->purpose >= QV_PURPOSE_VERIFY) {
        (plan->purpose >= QV_PURPOSE_OPTIMIZE ? qv_answers_question : print_property)(stream, plan);
        if (plan->pattern)
            print_pattern(stream, plan->pattern);
        if (!plan->pattern || !plan->pattern->freely)
            print_radii(stream, plan);
    }
    print_range(stream, &plan->units);
    if (plan->options->shard.text) {
        qv_print_label(stream, "shard");
        fprintf(stream, "%zu of %zu, with %zu of the %zu queries\n", plan->shard + 1,
                plan->shard_count, qv_plan_shard_size(plan), qv_plan_count(plan));
    }
    print_notes(stream, qv_plan_model(plan)->notes, qv_plan_model(plan)->note_count);
    print_notes(stream, plan->inputs.samples.notes, plan->inputs.samples.note_count);
}
