/* qverify convert. */
#include "cli/output.h"
#include "cli/print.h"
#include "read/qnn.h"
#include "verify/iterations.h"
#include "verify/pattern/pattern.h"

#include <string.h>

/* Real samples stay real, since a radius in real units is measured from where they lie between two
 * steps of the quantiser. */
static bool embed_samples(const struct qv_plan *plan, struct qv_model *model,
                          struct qv_arena *arena)
{
    const struct qv_units *units = &plan->units;
    bool real = qv_port_quantises(&units->port) && !plan->inputs.ready;
    enum qv_type type = real ? QV_FLOAT64 : units->port.type;
    size_t row_bytes = units->size * qv_type_size(type);
    char *values = qv_arena_take(arena, plan->row_count, row_bytes);
    uint32_t *labels = QV_NEW(arena, uint32_t, plan->row_count);
    struct qv_sample sample;
    if (!qv_sample_init(&sample, units->size, arena))
        return false;
    for (size_t r = 0; r < plan->row_count; r++) {
        qv_inputs_load(&plan->inputs, plan->rows[r], &sample);
        qv_type_store(type, real ? sample.normal : sample.input, units->size,
                      values + r * row_bytes);
        labels[r] = plan->labels ? plan->labels[plan->rows[r]] : 0;
    }
    model->samples = (struct qv_array){type, {2, {plan->row_count, units->size}}, values};
    if (plan->labels && qv_plan_classifies(plan) && qv_plan_output_size(plan) > 1)
        model->labels = (struct qv_array){QV_UINT32, {1, {plan->row_count}}, labels};
    return true;
}

/* What only chose or converted the samples has done its work. */
static bool worth_carrying(const struct qv_options *options, const struct qv_option_row *row)
{
    const struct qv_option *option = qv_option_of(options, row);
    if (!option->given || !option->text || option == &options->select)
        return false;
    return option->carried ||
           (row->group & (QV_GROUP_SAMPLES | QV_GROUP_QUESTION | QV_GROUP_PATTERN) &&
            row->kind != QV_OPTION_FILE && option != &options->scale && option != &options->layout);
}

static bool embed_options(const struct qv_options *options, struct qv_model *model,
                          struct qv_arena *arena)
{
    model->options =
        QV_NEW(arena, struct qv_carried_option, qv_option_count() + options->assert.count);
    for (size_t k = 0; model->options && k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(options, &row);
        for (size_t t = 0; worth_carrying(options, &row) && t < (option->count ? option->count : 1);
             t++)
            model->options[model->option_count++] =
                (struct qv_carried_option){qv_arena_text(arena, row.name, strlen(row.name)),
                                           option->count ? option->texts[t] : option->text};
    }
    return !qv_arena_failed(arena);
}

/* The file keeps neither the samples' shape nor --layout, so it states the positions that they
 * gave. */
static bool embed_positions(const struct qv_plan *plan, struct qv_model *model,
                            struct qv_arena *arena)
{
    enum { GRID_BYTES = 64 };
    const struct qv_pattern *pattern = plan->pattern;
    struct qv_port *port = &model->graph->input;
    if (!pattern || pattern->kind == QV_PATTERN_BRIGHTNESS || port->layout != QV_LAYOUT_NONE)
        return true;
    const struct qv_grid *grid = &pattern->grid;
    if (grid->channels > 1)
        port->layout = grid->planar ? QV_LAYOUT_CHW : QV_LAYOUT_HWC;
    if (plan->options->grid.text)
        return true;
    char *text = QV_NEW(arena, char, GRID_BYTES);
    if (text)
        snprintf(text, GRID_BYTES, "%zux%zux%zu", grid->height, grid->width, grid->channels);
    model->options[model->option_count++] = (struct qv_carried_option){"grid", text};
    return text != NULL;
}

static bool embed_notes(const struct qv_plan *plan, struct qv_model *model, struct qv_arena *arena)
{
    enum { NOTE_BYTES = 256 };
    const struct qv_model *source = qv_plan_model(plan);
    char *note = QV_NEW(arena, char, NOTE_BYTES);
    char *steps = QV_NEW(arena, char, NOTE_BYTES);
    model->notes = QV_NEW(arena, const char *, source->note_count + 2);
    if (qv_arena_failed(arena))
        return false;
    while (model->note_count < source->note_count) {
        model->notes[model->note_count] = source->notes[model->note_count];
        model->note_count++;
    }
    if (plan->subject.profiles[0].unrolled) {
        snprintf(
            steps, NOTE_BYTES,
            "%.20s steps of %s splitting stand for the fixed point of the %s model with sha256 %s.",
            plan->options->iterations.text, qv_iterations_solver(plan->options), source->format,
            source->sha256);
        model->notes[model->note_count++] = steps;
    }
    if (plan->subject.profiles[0].requantised) {
        snprintf(note, NOTE_BYTES, "Requantised to %.100s bits from the %s model with sha256 %s.",
                 plan->options->bits.text, source->format, source->sha256);
        model->notes[model->note_count++] = note;
    }
    return true;
}

static bool write_model(const struct qv_invocation *call, const struct qv_plan *plan,
                        const char *path, struct qv_error *error)
{
    struct qv_graph graph = *qv_plan_graph(plan);
    struct qv_model model = {.graph = &graph};
    struct qv_arena arena = {0};
    struct qv_output output = {0};
    if (!embed_notes(plan, &model, &arena) || !embed_options(plan->options, &model, &arena) ||
        !embed_positions(plan, &model, &arena) ||
        (plan->row_count && !embed_samples(plan, &model, &arena)))
        qv_fail_memory(error);
    else if (qv_output_open(&output, call, path, error) &&
             !qv_qnn_write(&model, output.stream, error))
        qv_fail_in(error, "%s", path);
    qv_arena_release(&arena);
    return qv_output_close(&output, error);
}

static const char *destination(const struct qv_invocation *call, struct qv_error *error)
{
    static const char *const others[] = {".tflite", ".onnx", ".npy", ".npz", ".gz"};
    const char *option = call->options->output.text;
    const char *path = call->operand_count > 1 ? call->operands[1] : option;
    if (!path || (option && path != option))
        qv_fail(error, "convert needs one file to write: qverify %s", call->command->usage);
    const char *suffix = path ? strrchr(path, '.') : NULL;
    for (size_t k = 0; suffix && k < QV_COUNT(others); k++)
        if (strcmp(suffix, others[k]) == 0)
            qv_fail(error, "%s: convert only writes plain .qnn files", path);
    return error->fault == QV_FAULT_NONE ? path : NULL;
}

enum qv_exit qv_command_convert(const struct qv_invocation *call, struct qv_error *error)
{
    const char *path = destination(call, error);
    struct qv_plan *plan =
        path ? qv_plan_new(&call->source, call->options, NULL, QV_PURPOSE_MODEL, error) : NULL;
    struct qv_accuracy accuracy;
    qv_interrupts_defer();
    if (plan && qv_accuracy_measure(plan, &accuracy, error) &&
        write_model(call, plan, path, error)) {
        FILE *people = qv_output_is_standard(path) ? stderr : stdout;
        qv_print_plan(people, plan, &accuracy);
        qv_print_label(people, "wrote");
        qv_print_text(people, path);
        fputc('\n', people);
    }
    qv_plan_free(plan);
    return QV_EXIT_SUCCESS;
}
