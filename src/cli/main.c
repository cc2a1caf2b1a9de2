#include "base/heap.h"
#include "cli/command.h"
#include "cli/print.h"
#include "qverify.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NETWORK = QV_GROUP_MODEL | QV_GROUP_SAMPLES | QV_GROUP_JOBS,
    QUERIES = NETWORK | QV_GROUP_QUESTION | QV_GROUP_SEARCH | QV_GROUP_JSON,
    BATCH = QV_GROUP_EVIDENCE | QV_GROUP_SHARD | QV_GROUP_RESUME,
};

/* The first is the default. */
static const struct qv_command commands[] = {
    {"verify", qv_command_verify, 1,
     QUERIES | QV_GROUP_PATTERN | QV_GROUP_ESTIMATE | QV_GROUP_VNNLIB | BATCH, "[verify] MODEL",
     "decide properties", NULL},
    {"radius", qv_command_radius, 1, QUERIES | QV_GROUP_PATTERN | BATCH, "radius MODEL",
     "per sample, the largest proved and smallest broken eps", NULL},
    {"optimize", qv_command_optimize, 1, QUERIES | BATCH | QV_GROUP_OPTIMIZE, "optimize MODEL",
     "maximise or minimise a linear function of inputs and outputs", " assert certificates "},
    {"compare", qv_command_compare, 2, QUERIES | QV_GROUP_PATTERN | BATCH | QV_GROUP_COMPARE,
     "compare MODEL [OTHER]", "do two networks decide alike on the region?",
     " assert certificates "},
    {"run", qv_command_run, 1, NETWORK | QV_GROUP_OUTPUT | QV_GROUP_JSON | QV_GROUP_LAYERS,
     "run MODEL", "the model's exact outputs", NULL},
    {"inspect", qv_command_inspect, 1, NETWORK | QV_GROUP_JSON, "inspect MODEL",
     "layers, bit widths, scales, ranges, what is unsupported", NULL},
    {"convert", qv_command_convert, 2,
     NETWORK | QV_GROUP_QUESTION | QV_GROUP_PATTERN | QV_GROUP_OUTPUT, "convert MODEL OUT.qnn",
     "write exactly the network that verify would check", NULL},
    {"export", qv_command_export, 1,
     NETWORK | QV_GROUP_QUESTION | QV_GROUP_VNNLIB | QV_GROUP_SEARCH | QV_GROUP_OUTPUT,
     "export MODEL --output F", "one query as a file for another solver", NULL},
    {"ablate", qv_command_ablate, 1,
     QUERIES | QV_GROUP_PATTERN | QV_GROUP_VNNLIB | QV_GROUP_ABLATION, "ablate MODEL",
     "the same queries under several settings, side by side", NULL},
    {"audit", qv_command_audit, 1,
     NETWORK | QV_GROUP_AUDIT | QV_GROUP_SEARCH | QV_GROUP_JSON | QV_GROUP_EVIDENCE, "audit MODEL",
     "overflow, saturation and dead neurons, over all inputs", " certificates "},
    {"gate", qv_command_gate, 1,
     QV_GROUP_GATE | QV_GROUP_RESUME | QV_GROUP_JOBS | QV_GROUP_JSON | QV_GROUP_OUTPUT, "gate SPEC",
     "a release check from a file under version control", NULL},
    {"report", qv_command_report, SIZE_MAX, QV_GROUP_ROOT | QV_GROUP_OUTPUT,
     "report RESULTS... --output F", "results as one HTML page", NULL},
    {"vectors", qv_command_vectors, SIZE_MAX, QV_GROUP_ROOT | QV_GROUP_OUTPUT, "vectors RESULTS...",
     "counterexamples as a C header of test vectors", NULL},
    {"merge", qv_command_merge, SIZE_MAX, QV_GROUP_JSON | QV_GROUP_OUTPUT, "merge RESULTS...",
     "join the results of shards", NULL},
};

const struct qv_command *qv_command_find(const char *name)
{
    for (size_t k = 0; k < QV_COUNT(commands); k++)
        if (strcmp(name, commands[k].name) == 0)
            return &commands[k];
    return NULL;
}

bool qv_command_offers(const struct qv_command *command, const struct qv_option_row *row)
{
    char word[sizeof row->name + 2];
    snprintf(word, sizeof word, " %s ", row->name);
    return row->group & command->groups && !(command->refused && strstr(command->refused, word));
}

static volatile sig_atomic_t interruption;

static void note_interruption(int number)
{
    interruption = number;
}

void qv_interrupts_defer(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t k = 0; k < QV_COUNT(numbers); k++) {
        /* A second one is not deferred, and one that is ignored, as under nohup, stays so. */
        struct sigaction action = {.sa_handler = note_interruption, .sa_flags = SA_RESETHAND};
        struct sigaction before;
        if (sigaction(numbers[k], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[k], &action, NULL);
    }
}

bool qv_interrupted(void)
{
    return interruption != 0;
}

enum qv_exit qv_exit_of(const struct qv_tally *tally)
{
    if (tally->outcomes[QV_OUTCOME_FALSIFIED] || tally->outcomes[QV_OUTCOME_MISCLASSIFIED])
        return QV_EXIT_FALSIFIED;
    return tally->outcomes[QV_OUTCOME_UNKNOWN] ? QV_EXIT_UNKNOWN : QV_EXIT_SUCCESS;
}

struct parser {
    char **next;
    struct qv_invocation *call;
    bool help, version, manual, completion;
};

/* The last value wins, unless that would leave something that was asked for unchecked. */
static bool check_repeat(const struct qv_options *options, const struct qv_option_row *row,
                         struct qv_error *error)
{
    const struct qv_option *option = qv_option_of(options, row);
    bool list =
        option == &options->eps || option == &options->brightness || option == &options->select;
    return !option->given || !(list || row->kind == QV_OPTION_FILE) ||
           qv_fail(error, "--%s is given twice%s", row->name,
                   list ? "; join the values with commas" : "");
}

static bool take_option(struct parser *parser, char *name, struct qv_error *error)
{
    char *equals = strchr(name, '=');
    const char *value = equals ? equals + 1 : NULL;
    if (equals)
        *equals = 0;
    struct qv_option_row row;
    if (!qv_option_find(name, &row, error) || !check_repeat(parser->call->options, &row, error))
        return false;
    if (!value && row.kind == QV_OPTION_FLAG)
        value = "true";
    if (!value && *parser->next && strncmp(*parser->next, "--", 2) != 0)
        value = *parser->next++;
    return value ? qv_options_set(parser->call->options, name, value, error)
                 : qv_fail(error, "--%s needs a value: %s", name, row.argument);
}

static bool take_operand(struct qv_invocation *call, const char *word, bool literal,
                         struct qv_error *error)
{
    bool first = !call->command && !call->operand_count;
    if (first && !literal && (call->command = qv_command_find(word)))
        return true;
    const struct qv_command *command = call->command ? call->command : commands;
    if (call->operand_count < command->operands) {
        call->operands[call->operand_count++] = word;
        return true;
    }
    if (!call->command && call->operands[0] && access(call->operands[0], F_OK) != 0)
        return qv_fail(error, "'%s' is neither a command nor a file; see qverify --help",
                       call->operands[0]);
    return qv_fail(error, "'%s' is one argument too many for: qverify %s [options]", word,
                   command->usage);
}

static bool parse(struct parser *parser, struct qv_error *error)
{
    bool literal = false;
    for (char *word; (word = *parser->next);) {
        parser->next++;
        if (literal || word[0] != '-' || !word[1]) {
            if (!take_operand(parser->call, word, literal, error))
                return false;
        } else if (strcmp(word, "--") == 0) {
            literal = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            return parser->help = true;
        } else if (strcmp(word, "--version") == 0) {
            return parser->version = true;
        } else if (strcmp(word, "--manual") == 0) {
            return parser->manual = true;
        } else if (strcmp(word, "--completion") == 0) {
            return parser->completion = true;
        } else if (word[1] != '-') {
            return qv_fail(error, "there is no option %s; options start with --", word);
        } else if (!take_option(parser, word + 2, error)) {
            return false;
        }
    }
    return true;
}

static enum qv_exit dispatch(struct qv_invocation *call, struct qv_error *error)
{
    const struct qv_command *command = call->command = call->command ? call->command : commands;
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        if (qv_option_of(call->options, &row)->given && !(row.group & command->groups))
            qv_fail(error, "%s does not take --%s", command->name, row.name);
    }
    bool model = command->groups & QV_GROUP_MODEL;
    if (!call->operand_count)
        qv_fail(error, "there is no %s. Usage: qverify %s [options]; see qverify --help",
                model ? "model" : "file", command->usage);
    if (error->fault != QV_FAULT_NONE ||
        (model && !qv_source_read(&call->source, call->operands[0], error)))
        return QV_EXIT_INPUT;
    return command->run(call, error);
}

/* If a standard stream is closed, the next file to be opened would get what is meant for it. */
static void fill_standard_streams(void)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
}

int main(int count, char **words)
{
    qv_heap_tune();
    fill_standard_streams();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    struct qv_error error = {0};
    struct qv_invocation call = {.operands = calloc((size_t)count + 2, sizeof(char *)),
                                 .options = qv_options_new()};
    struct parser parser = {.next = words + (count > 0), .call = &call};
    enum qv_exit status = QV_EXIT_SUCCESS;
    if (call.operands && call.options ? parse(&parser, &error) : qv_fail_memory(&error)) {
        if (parser.help)
            qv_help_print(commands, QV_COUNT(commands), call.command);
        else if (parser.manual)
            qv_manual_print(commands, QV_COUNT(commands));
        else if (parser.completion)
            qv_completion_print(commands, QV_COUNT(commands));
        else if (parser.version)
            printf("qverify %s\n", qverify_version());
        else
            status = dispatch(&call, &error);
    }
    qv_print_flush(stdout, "standard output", &error);
    if (error.fault != QV_FAULT_NONE && !interruption) {
        qv_print_error(&error);
        status = error.fault == QV_FAULT_INPUT ? QV_EXIT_INPUT : QV_EXIT_INTERNAL;
    }
    qv_file_release(&call.source.bytes);
    qv_options_free(call.options);
    free(call.operands);
    if (interruption)
        raise(interruption);
    return (int)status;
}
