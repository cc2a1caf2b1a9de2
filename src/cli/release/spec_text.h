/* The lines of a gate's file, as sections of keys and values. docs/gate.md defines the format. */
#ifndef QV_CLI_RELEASE_SPEC_TEXT_H
#define QV_CLI_RELEASE_SPEC_TEXT_H

#include "base/arena.h"
#include "base/error.h"

struct qv_spec_line {
    const char *key; /* in lower case, with '-' between words */
    const char *value;
    size_t number;
    bool used; /* by some check */
};

struct qv_spec_section {
    const char *name;
    size_t number; /* of its line */
    size_t count;
    struct qv_spec_line *lines;
};

/* The first section has no name, and holds the lines above all others. */
struct qv_spec_text {
    size_t count;
    struct qv_spec_section *sections;
};

/* Messages name the path and the line. */
bool qv_spec_text_read(const char *path, struct qv_spec_text *text, struct qv_arena *arena,
                       struct qv_error *error);

#endif
