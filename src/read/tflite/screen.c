/* A look at every operator before any is lowered, so that one message names all that is
 * unsupported and nothing is allocated for a model that will be refused. */
#include "read/tflite/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_FINDINGS = 24 };

struct findings {
    struct {
        char text[96];
        size_t first, count; /* of operators; none for the model as a whole */
    } line[MOST_FINDINGS];
    size_t count;
    bool more;
};

QV_PRINTF(3)
static void find(struct findings *findings, const struct tflite_op *op, const char *format, ...)
{
    char text[sizeof findings->line[0].text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t k = 0;
    while (k < findings->count && strcmp(findings->line[k].text, text) != 0)
        k++;
    if (k == MOST_FINDINGS) {
        findings->more = true;
        return;
    }
    if (k == findings->count) {
        memcpy(findings->line[findings->count++].text, text, sizeof text);
        findings->line[k].first = op ? op->index : 0;
    }
    findings->line[k].count += op != NULL;
}

static bool refuse(const struct findings *findings, struct qv_error *error)
{
    char text[MOST_FINDINGS * 160] = "";
    char *end = text;
    for (size_t k = 0; k < findings->count; k++) {
        size_t count = findings->line[k].count;
        end += snprintf(end, 100, "\n  %s", findings->line[k].text);
        if (count)
            end += snprintf(end, 60, count > 1 ? " (operator %zu and %zu more)" : " (operator %zu)",
                            findings->line[k].first, count - 1);
    }
    return qv_fail(error, "the model uses what is not supported:%s%s", text,
                   findings->more ? "\n  and more" : "");
}

static size_t count_variables(const struct tflite_op *op)
{
    size_t count = 0;
    for (size_t k = 0; k < op->input_count; k++)
        count += qv_tflite_varies(op->inputs[k]);
    return count;
}

static bool reads_scores(const struct tflite_op *op)
{
    for (size_t k = 0; k < op->input_count; k++)
        if (op->inputs[k] && op->inputs[k]->origin == TFLITE_SCORES)
            return true;
    return false;
}

static bool screen_tensor(struct findings *findings, const struct tflite_op *op,
                          const struct tflite_operator *known, const struct tflite_tensor *tensor)
{
    unsigned constants = TFLITE_NUMBERS | TFLITE_INDICES | 1 << TFLITE_FLOAT16 | 1 << TFLITE_INT4;
    bool varies = qv_tflite_varies(tensor);
    if (tensor->oddity)
        find(findings, op, "%s with %s", op->name, tensor->oddity);
    else if (!qv_tflite_is(tensor, varies ? known->types : constants))
        find(findings, op, "%s on %s", op->name, qv_tflite_type_name(tensor->type));
    else if (varies && tensor->scales.count > 1)
        find(findings, op, "%s on activations with a scale per channel", op->name);
    else
        return true;
    return false;
}

static void screen_op(struct findings *findings, const struct tflite_op *op,
                      const struct tflite_operator *known)
{
    size_t variables = count_variables(op);
    if (known->traits & TFLITE_MEASURES)
        return;
    if (reads_scores(op) && !(known->traits & TFLITE_FOLLOWS))
        find(findings, op, "%s after a softmax", op->name);
    else if (known->traits & TFLITE_PRODUCT && variables > 1)
        find(findings, op, "%s of two activations", op->name);
    else if (known->traits & TFLITE_WEIGHTED && variables > qv_tflite_varies(op->inputs[0]))
        find(findings, op, "%s with weights or parameters that depend on the input", op->name);
    else if (variables == 0 && !(known->traits & TFLITE_FOLDS))
        find(findings, op, "%s on constants alone", op->name);
    else if (known->traits & TFLITE_PRODUCT && op->inputs[0]->type == TFLITE_FLOAT32 &&
             op->inputs[1]->type != TFLITE_FLOAT32)
        find(findings, op, "hybrid %s: %s weights with float activations", op->name,
             qv_tflite_type_name(op->inputs[1]->type));
    for (size_t k = 0; k < op->input_count + op->output_count; k++) {
        const struct tflite_tensor *tensor =
            k < op->input_count ? op->inputs[k] : op->outputs[k - op->input_count];
        if (tensor && !screen_tensor(findings, op, known, tensor))
            return;
    }
}

static bool check_form(struct tflite_reader *reader, const struct tflite_op *op,
                       const struct tflite_operator *known)
{
    for (size_t k = 0; k < known->operands; k++)
        if (k >= op->input_count || !op->inputs[k])
            return qv_fail(reader->error, "operand %zu is missing", k);
    if (op->input_count > known->operands && !(known->traits & (TFLITE_WEIGHTED | TFLITE_JOINS)))
        return qv_fail(reader->error, "it has %zu operands", op->input_count);
    if (op->output_count < 1 || (op->output_count > 1 && !(known->traits & TFLITE_SEPARATES)))
        return qv_fail(reader->error, "it has %zu results", op->output_count);
    if (op->options.at && known->options_type && op->options_type != known->options_type)
        return qv_fail(reader->error, "its options are those of another operator");
    for (size_t k = 0; k < op->input_count; k++)
        if (op->inputs[k] && op->inputs[k]->origin == TFLITE_UNSET)
            return qv_fail(reader->error, "it reads tensor '%s', which has no value yet",
                           op->inputs[k]->name);
    return true;
}

static bool set_origin(struct tflite_reader *reader, struct tflite_tensor *tensor,
                       enum tflite_origin origin)
{
    if (tensor->data.size || qv_tflite_varies(tensor) ||
        (tensor->origin != TFLITE_UNSET && tensor->size && !tensor->oddity))
        return qv_fail(reader->error, "tensor '%s' gets its value twice", tensor->name);
    tensor->origin = origin;
    return true;
}

static bool pass_on(struct tflite_reader *reader, const struct tflite_op *op, unsigned traits)
{
    enum tflite_origin origin = TFLITE_VARIABLE;
    if (traits & TFLITE_MEASURES || (op->input_count && count_variables(op) == 0))
        origin = TFLITE_CONSTANT;
    else if (traits & TFLITE_SCORING || (traits & TFLITE_FOLLOWS && reads_scores(op)))
        origin = TFLITE_SCORES;
    for (size_t k = 0; k < op->output_count; k++)
        if (!set_origin(reader, op->outputs[k], origin))
            return false;
    return true;
}

static bool screen_ends(struct tflite_reader *reader, struct findings *findings)
{
    if (reader->input_count != 1)
        find(findings, NULL, "%zu inputs, where there must be one", reader->input_count);
    if (reader->output_count != 1)
        find(findings, NULL, "%zu outputs, where there must be one", reader->output_count);
    for (size_t k = 0; k < reader->input_count; k++) {
        struct tflite_tensor *input = reader->inputs[k];
        if (!qv_tflite_is(input, TFLITE_NUMBERS))
            find(findings, NULL, "an input of %s", qv_tflite_type_name(input->type));
        if (input->dynamic > 1)
            find(findings, NULL, "an input of no fixed size; only its batch axis may be dynamic");
        if (!set_origin(reader, input, TFLITE_VARIABLE))
            return false;
    }
    return true;
}

bool qv_tflite_count(struct tflite_reader *reader, const struct tflite_tensor *tensor)
{
    if (qv_tflite_varies(tensor) && (tensor->size < 1 || tensor->size > TFLITE_MOST_ELEMENTS))
        return qv_fail(reader->error, "tensor '%s' has %zu values, and the limit is 1 to %d",
                       tensor->name, tensor->size, TFLITE_MOST_ELEMENTS);
    if (tensor->size > TFLITE_MOST_COMPUTED - reader->computed)
        return qv_fail(reader->error, "the operators compute more than the limit of %d values",
                       TFLITE_MOST_COMPUTED);
    reader->computed += tensor->size;
    return true;
}

static bool check_sizes(struct tflite_reader *reader)
{
    for (size_t i = 0; i < reader->tensor_count; i++) {
        const struct tflite_tensor *tensor = &reader->tensors[i];
        if (tensor->origin != TFLITE_UNSET && !tensor->data.size &&
            !qv_tflite_count(reader, tensor))
            return false;
    }
    /* Operators may share a constant, and each then makes its own copy. */
    size_t constants = 0;
    for (const struct tflite_op *op = reader->ops; op < reader->ops + reader->op_count; op++)
        for (size_t k = 0; k < op->input_count; k++) {
            const struct tflite_tensor *tensor = op->inputs[k];
            if (tensor && tensor->data.size && !qv_tflite_check_data(reader, tensor))
                return false;
            constants += tensor && !qv_tflite_varies(tensor) ? tensor->size : 0;
        }
    if (constants > QV_MOST_WEIGHTS)
        return qv_fail(reader->error, "the operators read more than the limit of %d constants",
                       QV_MOST_WEIGHTS);
    return qv_tflite_varies(reader->outputs[0]) ||
           qv_fail(reader->error, "the output does not depend on the input");
}

bool qv_tflite_screen(struct tflite_reader *reader)
{
    struct findings findings = {0};
    if (!screen_ends(reader, &findings))
        return false;
    for (const struct tflite_op *op = reader->ops; op < reader->ops + reader->op_count; op++) {
        const struct tflite_operator *known = qv_tflite_operator(op);
        if ((known && !check_form(reader, op, known)) ||
            !pass_on(reader, op, known ? known->traits : 0))
            return qv_fail_in(reader->error, "operator %zu, %s", op->index, op->name);
        if (known)
            screen_op(&findings, op, known);
        else
            find(&findings, op, "%s", op->name);
    }
    return findings.count ? refuse(&findings, reader->error) : check_sizes(reader);
}
