#include "differential/trial.h"

#include "base/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPTION_MARK "# --"
enum { MOST_BYTES = 1 << 24 };

char *text_new(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    return text;
}

struct trial trial_copy(const struct trial *trial)
{
    return (struct trial){text_new("%s", trial->model), text_new("%s", trial->vnnlib),
                          text_new("%s", trial->options)};
}

void trial_free(struct trial *trial)
{
    free(trial->model);
    free(trial->vnnlib);
    free(trial->options);
    *trial = (struct trial){0};
}

static bool write_file(const char *stem, const char *ending, const char *remark,
                       const char *options, const char *body, struct qv_error *error)
{
    char *path = text_new("%s.%s", stem, ending);
    FILE *stream = fopen(path, "w");
    if (stream) {
        if (remark)
            fprintf(stream, "# %s\n", remark);
        for (; *options; options += strcspn(options, "\n") + 1)
            fprintf(stream, OPTION_MARK "%.*s\n", (int)strcspn(options, "\n"), options);
        fputs(body, stream);
    }
    bool written =
        (stream && fclose(stream) == 0) || qv_fail(error, "%s: %s", path, strerror(errno));
    free(path);
    return written;
}

bool trial_write(const struct trial *trial, const char *stem, const char *remark,
                 struct qv_error *error)
{
    return write_file(stem, "qnn", remark, trial->options, trial->model, error) &&
           (!*trial->vnnlib || write_file(stem, "vnnlib", NULL, "", trial->vnnlib, error));
}

static char *read_text(const char *path, struct qv_error *error)
{
    struct qv_bytes bytes;
    if (!qv_file_read(path, MOST_BYTES, &bytes, error))
        return NULL;
    char *text = text_new("%s", (const char *)bytes.data);
    qv_file_release(&bytes);
    return text;
}

/* Takes the comments off the top of the model, and keeps those that are options. */
static void take_options(struct trial *trial)
{
    const char *line = trial->model;
    trial->options = text_new("%s", "");
    for (const char *end; *line == '#' && (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, OPTION_MARK, strlen(OPTION_MARK)) != 0)
            continue;
        line += strlen(OPTION_MARK);
        char *more = text_new("%s%.*s\n", trial->options, (int)(end - line), line);
        free(trial->options);
        trial->options = more;
    }
    memmove(trial->model, line, strlen(line) + 1);
}

bool trial_read(struct trial *trial, const char *model_path, struct qv_error *error)
{
    const char *dot = strrchr(model_path, '.');
    char *path = text_new("%.*s.vnnlib", dot ? (int)(dot - model_path) : 0, model_path);
    *trial = (struct trial){.model = read_text(model_path, error),
                            .vnnlib = access(path, F_OK) == 0 ? read_text(path, error)
                                                              : text_new("%s", "")};
    free(path);
    if (!trial->model || !trial->vnnlib) {
        trial_free(trial);
        return false;
    }
    take_options(trial);
    return true;
}
