/* A gate's file as checks, each a command with its options and the limits on its results. */
#ifndef QV_CLI_RELEASE_SPEC_H
#define QV_CLI_RELEASE_SPEC_H

#include "cli/command.h"
#include "cli/release/limit.h"
#include "cli/release/spec_text.h"

struct qv_gate_check {
    const char *name;
    const char *stem; /* of its files */
    const struct qv_command *command;
    struct qv_options *options;
    struct qv_limit limits[QV_LIMIT_COUNT];

    /* Paths from the working directory. All but the model may be NULL. */
    const char *model, *baseline, *results;

    /* Its own lines, and those from the top of the file that apply to it. */
    struct qv_spec_section section;
};

struct qv_spec {
    struct qv_arena arena;
    const char *path;
    size_t count;
    struct qv_gate_check *checks;
};

/* A `baseline` replaces that at the top of the file. Release the spec even on failure. */
bool qv_spec_read(struct qv_spec *spec, const char *path, const char *baseline,
                  struct qv_error *error);
void qv_spec_release(struct qv_spec *spec);

/* Puts the line that a check's failure is about before its message. Gives false. */
bool qv_spec_blame(const struct qv_spec *spec, const struct qv_gate_check *check,
                   struct qv_error *error);

#endif
