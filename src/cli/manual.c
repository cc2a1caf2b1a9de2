/* The manual page, in roff. */
#include "cli/command.h"
#include "qverify.h"

#include <stdio.h>

static void print_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
        if (*text == '|')
            fputs("\\:", stdout);
    }
}

static void print_entry(const char *dashes, const char *name, const char *argument,
                        const char *help)
{
    printf(".TP\n\\fB%s", dashes);
    print_roff(name);
    fputs(argument ? "\\fR " : "\\fR", stdout);
    print_roff(argument ? argument : "");
    putchar('\n');
    print_roff(help);
    putchar('\n');
}

/* Names the commands that take an option, unless the default one does. */
static void print_takers(const struct qv_command *commands, size_t count, unsigned group)
{
    const char *separator = "[";
    for (size_t k = 1; k < count && !(commands->groups & group); k++)
        if (commands[k].groups & group) {
            printf("%s%s", separator, commands[k].name);
            separator = ", ";
        }
    if (*separator == ',')
        puts("]");
}

void qv_manual_print(const struct qv_command *commands, size_t count)
{
    printf(".TH QVERIFY 1 \"\" \"qverify %s\"\n", qverify_version());
    puts(".ad l\n.SH NAME\n"
         "qverify \\- prove or refute properties of quantized neural networks\n"
         ".SH SYNOPSIS\n"
         ".B qverify\n.RI [ COMMAND ] \" MODEL \" [ options ]\n"
         ".SH DESCRIPTION\n"
         "qverify reads the model file that ships and reasons in the device's own arithmetic.\n"
         "Each query ends as verified, falsified with an input that breaks the property,\n"
         "misclassified if the sample itself does, or unknown.\n"
         ".PP\n"
         "MODEL is a .qnn, a .tflite or its C array, a .onnx, or an equilibrium model as .npz,\n"
         "gzipped or not.\n"
         ".B qverify COMMAND \\-\\-help\n"
         "lists the options of one command.\n"
         ".SH COMMANDS");
    for (size_t k = 0; k < count; k++)
        print_entry("", commands[k].usage, NULL, commands[k].help);
    puts(".SH OPTIONS");
    struct qv_options *initial = qv_options_new();
    for (size_t k = 0; k < qv_option_count(); k++) {
        char help[QV_HELP_SIZE];
        struct qv_option_row row = qv_option_row(k);
        qv_help_describe(initial, &row, help);
        print_entry("\\-\\-", row.name, row.argument, help);
        print_takers(commands, count, row.group);
    }
    qv_options_free(initial);
    puts(".SH ENGINES");
    for (size_t k = 0; k < qv_engine_count(); k++)
        print_entry("", qv_engine_at(k)->name, NULL, qv_engine_at(k)->help);
    puts(".SH EXIT STATUS\n" QV_EXIT_HELP "\n"
         ".SH EXAMPLES\n.nf\n"
         "qverify \\-\\-bits 4 model.qnn\n"
         "qverify model.tflite \\-\\-inputs x.npy \\-\\-labels y.npy \\-\\-eps 2\n"
         "qverify model.onnx \\-\\-vnnlib property.vnnlib\n.fi\n"
         ".SH SEE ALSO\n"
         ".BR qverify\\-check (1),\n.BR libqverify (3)\n"
         ".PP\n"
         "The full manual is installed in share/doc/qverify, and small models in\n"
         "share/qverify/models.");
}
