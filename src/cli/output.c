#include "cli/output.h"

#include "base/file.h"
#include "cli/print.h"
#include "verify/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A path to read may end in ":NAME" to choose a part of the file. */
static bool find_input(const char *path, struct stat *status)
{
    if (stat(path, status) == 0)
        return true;
    char *file = strrchr(path, ':') ? strndup(path, (size_t)(strrchr(path, ':') - path)) : NULL;
    bool found = file && stat(file, status) == 0;
    free(file);
    return found;
}

/* Whether a path that exists, or would, is a file or folder or lies below it. */
static bool within(const char *name, const struct stat *input)
{
    struct stat status;
    if (!S_ISDIR(input->st_mode))
        return S_ISREG(input->st_mode) && stat(name, &status) == 0 && same_file(&status, input);
    if (stat(name, &status) != 0)
        return false;
    char *path = realpath(name, NULL);
    bool inside = false;
    for (char *end = path ? strchr(path, 0) : NULL; end && !inside; end = strrchr(path, '/')) {
        *end = 0;
        inside = stat(path, &status) == 0 && same_file(&status, input);
    }
    free(path);
    return inside;
}

bool qv_output_within(const char *name, const char *input)
{
    struct stat status;
    return find_input(input, &status) && within(name, &status);
}

bool qv_output_check(const struct qv_invocation *call, const char *name, struct qv_error *error)
{
    if (call->source.path && qv_output_within(name, call->source.path))
        return qv_fail(error, "%s: writing this would overwrite the model", name);
    for (size_t k = 0; !call->source.path && k < call->operand_count; k++)
        if (qv_output_within(name, call->operands[k]))
            return qv_fail(error, "%s: writing this would overwrite what %s reads", name,
                           call->command->name);
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const char *path = qv_option_of(call->options, &row)->text;
        if (row.kind == QV_OPTION_FILE && path && qv_output_within(name, path))
            return qv_fail(error, "%s: writing this would overwrite what --%s reads", name,
                           row.name);
    }
    return true;
}

bool qv_output_make_folder(const struct qv_invocation *call, const char *option, const char *folder,
                           struct qv_error *error)
{
    char *path = strdup(folder);
    if (!path)
        return qv_fail_memory(error);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0777);
    }
    free(path);
    struct stat status;
    bool made = mkdir(folder, 0777) == 0;
    if (!made && errno != EEXIST)
        return qv_fail(error, "--%s: %s: %s", option, folder, strerror(errno));
    if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
        return qv_fail(error, "--%s: %s is not a folder", option, folder);
    if (access(folder, W_OK | X_OK) != 0)
        return qv_fail(error, "--%s: %s: %s", option, folder, strerror(errno));
    bool apart = qv_output_check(call, folder, error);
    if (made && !apart)
        rmdir(folder);
    return apart;
}

bool qv_output_is_standard(const char *name)
{
    struct stat status;
    struct stat standard;
    return strcmp(name, "-") == 0 || strcmp(name, "/dev/stdout") == 0 ||
           (stat(name, &status) == 0 && !S_ISCHR(status.st_mode) &&
            fstat(STDOUT_FILENO, &standard) == 0 && same_file(&status, &standard));
}

static void forget(struct qv_output *output)
{
    free(output->path);
    free(output->target);
    *output = (struct qv_output){0};
}

/* Follows a link, so that the link stays, and keeps the permissions of a file that is replaced. */
static int create_beside(struct qv_output *output, const struct stat *existing)
{
    if (existing && access(output->name, W_OK) != 0)
        return -1;
    output->target = existing ? realpath(output->name, NULL) : strdup(output->name);
    if (!output->target)
        return -1;
    char *path;
    int file = qv_file_create_part(output->target, existing ? 0600 : 0666, &path);
    output->path = path;
    if (file >= 0 && existing)
        fchmod(file, existing->st_mode & 0777);
    return file;
}

bool qv_output_open(struct qv_output *output, const struct qv_invocation *call, const char *name,
                    struct qv_error *error)
{
    *output = (struct qv_output){0};
    struct stat status;
    if (strcmp(name, "-") != 0 && !qv_output_check(call, name, error))
        return false;
    if (qv_output_is_standard(name)) {
        *output = (struct qv_output){"standard output", stdout, strdup("/dev/stdout"), NULL};
        return output->path || qv_fail_memory(error);
    }
    output->name = name;
    bool exists = stat(name, &status) == 0;
    int file = -1;
    if (!exists || S_ISREG(status.st_mode))
        file = create_beside(output, exists ? &status : NULL);
    else if ((output->path = strdup(name)))
        file = open(name, O_WRONLY | O_CLOEXEC);
    output->stream = file >= 0 ? fdopen(file, "w") : NULL;
    if (output->stream)
        return true;
    qv_fail(error, "%s: %s", name, errno == EEXIST ? "another run is writing it" : strerror(errno));
    if (file >= 0 && close(file) == 0 && output->target)
        unlink(output->path);
    forget(output);
    return false;
}

bool qv_output_publish(struct qv_output *output, struct qv_error *error)
{
    if (!qv_print_flush(output->stream, output->name, error))
        return false;
    if (!output->target)
        return true;
    if (rename(output->path, output->target) != 0)
        return qv_fail(error, "%s: %s", output->name, strerror(errno));
    free(output->path);
    output->path = output->target;
    output->target = NULL;
    return true;
}

bool qv_output_close(struct qv_output *output, struct qv_error *error)
{
    if (output->stream && error->fault == QV_FAULT_NONE)
        qv_output_publish(output, error);
    if (output->stream && output->stream != stdout && fclose(output->stream) != 0)
        qv_fail(error, "%s: %s", output->name, strerror(errno));
    if (output->target)
        unlink(output->path);
    forget(output);
    return error->fault == QV_FAULT_NONE;
}

bool qv_output_array(const struct qv_invocation *call, const char *name, qv_array_writer *writer,
                     const struct qv_array *array, struct qv_error *error)
{
    struct qv_output output;
    if (!qv_output_open(&output, call, name, error))
        return false;
    struct qv_error cause = {0};
    if (!writer(output.path, array, &cause)) {
        /* The message should name the user's file, not the one beside it. */
        size_t length = strlen(output.path);
        bool named = strncmp(cause.message, output.path, length) == 0;
        qv_error_set(error, cause.fault, "%s%s", named ? name : "",
                     cause.message + (named ? length : 0));
    }
    return qv_output_close(&output, error);
}

bool qv_output_record(struct qv_output *output, json_t *record, struct qv_error *error)
{
    if (!output->stream) {
        json_decref(record);
        return true;
    }
    char *line = qv_record_line(record);
    if (!line)
        return qv_fail_memory(error);
    /* One write for each line, so that a reader, or a kill, never meets half of one. */
    size_t length = strlen(line);
    line[length++] = '\n';
    ssize_t written = 0;
    size_t sent = 0;
    while (sent < length && (written >= 0 || errno == EINTR)) {
        written = write(fileno(output->stream), line + sent, length - sent);
        sent += written > 0 ? (size_t)written : 0;
    }
    bool whole = sent == length || qv_fail(error, "%s: %s", output->name, strerror(errno));
    off_t end = whole || !sent ? -1 : lseek(fileno(output->stream), 0, SEEK_CUR);
    if (end >= 0 && ftruncate(fileno(output->stream), end - (off_t)sent) != 0)
        qv_error_locate(error, "the last line is cut short");
    free(line);
    return whole;
}

bool qv_output_open_json(struct qv_output *output, const struct qv_invocation *call, json_t *first,
                         struct qv_error *error)
{
    *output = (struct qv_output){0};
    const char *name = call->options->json.text;
    bool opened = !name || qv_output_open(output, call, name, error);
    return qv_output_record(output, first, error) && opened &&
           (!name || qv_output_publish(output, error));
}

FILE *qv_output_people(const struct qv_output *json)
{
    return json->stream == stdout ? stderr : stdout;
}
