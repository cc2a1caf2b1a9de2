/* Running the built program as a user would, in a folder of the test's own. */
#ifndef TESTS_SUPPORT_PROGRAM_H
#define TESTS_SUPPORT_PROGRAM_H

#include "base/type.h"

#include <jansson.h>
#include <sys/types.h>

#define PROGRAM BUILD_DIR "/qverify"
#define MODELS SOURCE_DIR "/models"

/* For TestSuite(name, .init = scratch_enter, .fini = scratch_leave). The first makes a new folder
 * the working directory; the second removes it and frees all that the functions below gave. */
void scratch_enter(void);
void scratch_leave(void);

void scratch_text(const char *path, const char *text);
void scratch_npy(const char *path, enum qv_type type, struct qv_shape shape, const double *values);
const char *scratch_read(const char *path);

/* The values of a .npy. `form`, if not NULL, receives its type and shape. */
const double *scratch_values(const char *path, struct qv_array *form);

struct outcome {
    int status; /* 128 and the signal, if one ended it */
    const char *out, *err;

    /* With "--json -": every record, the first, those of type query by index and eps, the last. */
    json_t *records, *run, *queries, *summary;
};

/* Takes the arguments as strings. */
#define run_program(...) program_wait(program_start((const char *[]){__VA_ARGS__, NULL}))
#define run_json(...) run_program(__VA_ARGS__, "--json", "-")

#define run_checker(...) \
    program_wait(program_start_as(BUILD_DIR "/qverify-check", (const char *[]){__VA_ARGS__, NULL}))

/* Its output goes to the files "stdout" and "stderr", which may be links made beforehand. */
pid_t program_start(const char *const *arguments);
pid_t program_start_as(const char *path, const char *const *arguments);
struct outcome program_wait(pid_t pid);

/* Asserts exit status 3 and a message that holds `words`. */
#define assert_refused(words, ...) program_check_refusal(run_program(__VA_ARGS__), words)
void program_check_refusal(struct outcome outcome, const char *words);

/* A field such as "verdict" or "margin.lower"; "" or NaN if it is null or missing. */
const char *text_of(const json_t *record, const char *field);
double number_of(const json_t *record, const char *field);

static inline const json_t *query_at(struct outcome outcome, size_t position)
{
    return json_array_get(outcome.queries, position);
}

/* The first letter of each query's verdict, such as "vvfmu". */
const char *verdicts_of(struct outcome outcome);

#endif
