#include "differential/shrink.h"

#include "base/clock.h"
#include "read/qnn.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \n"
enum { MOST_LINES_AT_ONCE = 32, MOST_ROUNDS = 32 };

struct shrinker {
    struct trial *trial;
    trial_test *fails;
    void *context;
    double deadline;
};

/* Takes `text` in place of one of the trial's texts if the trial still fails, and else frees it. */
static bool try_text(struct shrinker *shrinker, char **slot, char *text)
{
    char *old = *slot;
    *slot = text;
    bool kept = strcmp(old, text) != 0 && qv_now() < shrinker->deadline &&
                shrinker->fails(shrinker->trial, shrinker->context);
    *slot = kept ? text : old;
    free(kept ? old : text);
    return kept;
}

static bool try_edit(struct shrinker *shrinker, char **slot, size_t at, size_t length,
                     const char *replacement)
{
    return try_text(shrinker, slot,
                    text_new("%.*s%s%s", (int)at, *slot, replacement, *slot + at + length));
}

static size_t length_of_lines(const char *text, size_t count)
{
    const char *end = text;
    for (; *end && count > 0; end++)
        count -= *end == '\n';
    return (size_t)(end - text);
}

static void drop_lines(struct shrinker *shrinker, char **slot)
{
    for (size_t at = 0; (*slot)[at];) {
        size_t count = MOST_LINES_AT_ONCE;
        while (count > 0 && !try_edit(shrinker, slot, at, length_of_lines(*slot + at, count), ""))
            count = count > 12 ? count / 2 : count - 1;
        at += count ? 0 : length_of_lines(*slot + at, 1);
    }
}

/* Lets each reader of a node read an earlier one instead. The writer labels node k as %k. */
static void bypass_nodes(struct shrinker *shrinker)
{
    char **slot = &shrinker->trial->model;
    const char *output = strstr(*slot, "\noutput ");
    const char *shape = output ? strstr(output, " shape ") : NULL;
    if (shape)
        try_edit(shrinker, slot, (size_t)(shape - *slot), strcspn(shape, "\n"), "");
    for (size_t at = 0; (*slot)[at]; at++) {
        if ((*slot)[at] != '%')
            continue;
        char *end;
        long own = strtol(*slot + at + 1, &end, 10);
        size_t length = (size_t)(end - *slot) - at;
        char label[24];
        for (long earlier = 0; earlier < own; earlier++) {
            snprintf(label, sizeof label, "%%%ld", earlier);
            if (try_edit(shrinker, slot, at, length, label))
                break;
        }
    }
}

/* Writes the model anew, which leaves out the nodes that nothing reads. */
static void rewrite_model(struct shrinker *shrinker)
{
    const char *old = shrinker->trial->model;
    struct qv_read_options options = {.input_range = QV_EVERYTHING};
    struct qv_model model;
    struct qv_error error = {0};
    if (!qv_model_parse((struct qv_bytes){(const uint8_t *)old, strlen(old)}, &options, &model,
                        &error))
        return;
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    qv_qnn_write(&model, stream, &error);
    const char *plant = strstr(old, TRIAL_PLANT);
    fputs(plant ? plant : "", stream);
    fclose(stream);
    qv_model_release(&model);
    try_text(shrinker, &shrinker->trial->model, text);
}

/* Tries 0, 1, -1, and then fewer digits or half as much. */
static void simplify_number(struct shrinker *shrinker, char **slot, size_t at, size_t length)
{
    char *end;
    double value = strtod(*slot + at, &end);
    if (end + (*end == 'f') != *slot + at + length || (value == 0 && length == 1) ||
        try_edit(shrinker, slot, at, length, "0") || fabs(value) == 1 ||
        try_edit(shrinker, slot, at, length, value > 0 ? "1" : "-1"))
        return;
    char shorter[32];
    snprintf(shorter, sizeof shorter, "%.3g", value == floor(value) ? trunc(value / 2) : value);
    if (strlen(shorter) < length || fabs(strtod(shorter, NULL)) < fabs(value))
        try_edit(shrinker, slot, at, length, shorter);
}

static void simplify_numbers(struct shrinker *shrinker, char **slot)
{
    for (size_t at = 0; (*slot)[at += strspn(*slot + at, BLANKS)];
         at += strcspn(*slot + at, BLANKS))
        simplify_number(shrinker, slot, at, strcspn(*slot + at, BLANKS));
}

void trial_shrink(struct trial *trial, trial_test *fails, void *context, double deadline)
{
    struct shrinker shrinker = {trial, fails, context, deadline};
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        struct trial before = trial_copy(trial);
        drop_lines(&shrinker, &trial->options);
        bypass_nodes(&shrinker);
        rewrite_model(&shrinker);
        drop_lines(&shrinker, &trial->vnnlib);
        simplify_numbers(&shrinker, &trial->vnnlib);
        simplify_numbers(&shrinker, &trial->model);
        drop_lines(&shrinker, &trial->model);
        rewrite_model(&shrinker);
        changed =
            strcmp(before.model, trial->model) != 0 || strcmp(before.vnnlib, trial->vnnlib) != 0;
        trial_free(&before);
    }
}
