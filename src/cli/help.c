#include "cli/command.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 28, LINE_WIDTH = 100 };

static const struct {
    unsigned groups;
    const char *title;
} sections[] = {
    {QV_GROUP_MODEL, "The network"},
    {QV_GROUP_SAMPLES, "The samples"},
    {QV_GROUP_QUESTION | QV_GROUP_PATTERN | QV_GROUP_VNNLIB, "The question"},
    {QV_GROUP_OPTIMIZE, "The optimisation"},
    {QV_GROUP_COMPARE, "The comparison"},
    {QV_GROUP_SEARCH | QV_GROUP_ESTIMATE | QV_GROUP_JOBS | QV_GROUP_SHARD | QV_GROUP_RESUME,
     "The search"},
    {QV_GROUP_AUDIT, "The audit"},
    {QV_GROUP_ABLATION, "The ablation"},
    {~0U, "The answer"},
};

/* Ends a line on which `used` columns are taken with a text in the second column. */
static void print_beside(int used, const char *text)
{
    if (used >= HELP_COLUMN) {
        putchar('\n');
        used = 0;
    }
    while (*text) {
        size_t length = strlen(text);
        if (length > LINE_WIDTH - HELP_COLUMN) {
            const char *blank = memrchr(text, ' ', LINE_WIDTH - HELP_COLUMN);
            length = blank ? (size_t)(blank - text) : length;
        }
        printf("%*s%.*s\n", HELP_COLUMN - used, "", (int)length, text);
        text += length + (text[length] == ' ');
        used = 0;
    }
}

void qv_help_describe(const struct qv_options *initial, const struct qv_option_row *row,
                      char help[QV_HELP_SIZE])
{
    const struct qv_option *option = initial ? qv_option_of(initial, row) : NULL;
    if (option && option->text)
        snprintf(help, QV_HELP_SIZE, "%s (default: %s)", row->help, option->text);
    else if (row->setting)
        snprintf(help, QV_HELP_SIZE, "%s (default: %d)", row->help, row->preset);
    else
        snprintf(help, QV_HELP_SIZE, "%s", row->help);
}

static void print_option(const struct qv_options *initial, const struct qv_option_row *row)
{
    char help[QV_HELP_SIZE];
    qv_help_describe(initial, row, help);
    print_beside(printf("  --%s %s", row->name, row->argument ? row->argument : ""), help);
}

static void print_options(unsigned groups, const struct qv_command *only)
{
    struct qv_options *initial = qv_options_new();
    for (size_t s = 0; s < QV_COUNT(sections); groups &= ~sections[s++].groups) {
        if (groups & sections[s].groups)
            printf("\n%s\n", sections[s].title);
        for (size_t k = 0; k < qv_option_count(); k++) {
            struct qv_option_row row = qv_option_row(k);
            if (row.group & groups & sections[s].groups && (!only || qv_command_offers(only, &row)))
                print_option(initial, &row);
        }
    }
    qv_options_free(initial);
}

void qv_help_print(const struct qv_command *commands, size_t count, const struct qv_command *only)
{
    unsigned groups = 0;
    printf("Usage: qverify %s [options]\n\n",
           only && !(only->groups & QV_GROUP_MODEL) ? only->usage : "[COMMAND] MODEL");
    for (const struct qv_command *command = commands; command < commands + count; command++)
        if (!only || command == only) {
            print_beside(printf("  %s", command->usage), command->help);
            groups |= command->groups;
        }
    if (groups & QV_GROUP_MODEL)
        puts("\nMODEL is a .qnn, a .tflite (or its C array), a .onnx or an equilibrium model as "
             ".npz,\ngzipped or not. For example:\n"
             "  qverify model.tflite --inputs x.npy --labels y.npy --eps 2");
    print_options(groups, only);
    if (groups & QV_GROUP_SEARCH) {
        puts("\nEngines");
        print_beside(printf("  auto"), "the others, where each pays");
        for (size_t k = 0; k < qv_engine_count(); k++)
            print_beside(printf("  %s", qv_engine_at(k)->name), qv_engine_at(k)->help);
    }
    puts("\nExit status: " QV_EXIT_HELP);
}
