/* The program's commands. Each is a function and a row of the table in main.c. */
#ifndef QV_CLI_COMMAND_H
#define QV_CLI_COMMAND_H

#include "verify/batch.h"

enum qv_exit {
    QV_EXIT_SUCCESS,
    QV_EXIT_FALSIFIED,
    QV_EXIT_UNKNOWN,
    QV_EXIT_INPUT,
    QV_EXIT_INTERNAL,
};

#define QV_EXIT_HELP                                                    \
    "0 all verified or done, 1 something falsified or misclassified,\n" \
    "2 nothing falsified but something unknown, 3 bad input or usage, 4 internal error."

struct qv_invocation {
    const struct qv_command *command;
    size_t operand_count;
    const char **operands; /* the model comes first, and NULL last */
    struct qv_options *options;
    struct qv_source source; /* empty for a command without the options of a model */
};

/* Gives the exit status. If it sets the error, that is printed and decides the status instead. */
typedef enum qv_exit qv_command_function(const struct qv_invocation *call, struct qv_error *error);

struct qv_command {
    const char *name;
    qv_command_function *run;
    size_t operands; /* at most */
    unsigned groups; /* of the options that it takes */
    const char *usage, *help;
    const char *refused; /* NULL, or those of its groups that it refuses, each as " name " */
};

/* Whether help and completion offer the option. */
bool qv_command_offers(const struct qv_command *command, const struct qv_option_row *row);

qv_command_function qv_command_verify, qv_command_radius, qv_command_optimize, qv_command_compare,
    qv_command_run, qv_command_inspect, qv_command_convert, qv_command_export, qv_command_ablate,
    qv_command_audit;

qv_command_function qv_command_gate, qv_command_report, qv_command_merge, qv_command_vectors;

/* NULL if there is none. */
const struct qv_command *qv_command_find(const char *name);

/* The kind of plan that a command answers. False if it answers none. */
bool qv_command_purpose(const struct qv_command *command, enum qv_purpose *purpose);

/* With a command, that one's options; otherwise every command and option. */
void qv_help_print(const struct qv_command *commands, size_t count, const struct qv_command *only);

/* The same tables as a manual page, and as a script for the shell's tab completion. */
void qv_manual_print(const struct qv_command *commands, size_t count);
void qv_completion_print(const struct qv_command *commands, size_t count);

/* An option's help with its default, from `initial` if that is not NULL. */
enum { QV_HELP_SIZE = 512 };
void qv_help_describe(const struct qv_options *initial, const struct qv_option_row *row,
                      char help[QV_HELP_SIZE]);

enum qv_exit qv_exit_of(const struct qv_tally *tally);

/* From here on Ctrl-C and the like only make qv_interrupted true. The command should then stop and
 * return, and the program ends by that signal. */
void qv_interrupts_defer(void);
bool qv_interrupted(void);

#endif
