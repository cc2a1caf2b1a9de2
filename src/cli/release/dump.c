#include "cli/release/dump.h"

#include "base/file.h"
#include "verify/numbers.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_NAME = 80, MOST_TEXT = 1 << 30 };

static char plain_letter(char letter)
{
    return isalnum((unsigned char)letter) ? letter : '_';
}

static char *join(const char *folder, const char *name, struct qv_arena *arena)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = qv_arena_take(arena, size, 1);
    if (path)
        snprintf(path, size, "%s/%s", folder, name);
    return path;
}

char *qv_dump_path(const char *folder, const struct qv_model_tensor *tensor, struct qv_arena *arena)
{
    char name[MOST_NAME + sizeof ".npy"];
    snprintf(name, MOST_NAME, "%03zu%s%s", tensor->index, *tensor->name ? "_" : "", tensor->name);
    char *end = name;
    for (; *end; end++)
        *end = plain_letter(*end);
    memcpy(end, ".npy", sizeof ".npy");
    return join(folder, name, arena);
}

static bool has_name(const char *file, const char *name)
{
    const char *point = strrchr(file, '.');
    size_t length = point ? (size_t)(point - file) : strlen(file);
    for (size_t k = 0; k < length; k++)
        if (!name[k] || plain_letter(file[k]) != plain_letter(name[k]))
            return false;
    return length && !name[length];
}

static bool has_index(const char *file, size_t index)
{
    uint64_t number;
    file += strncmp(file, "tensor_", strlen("tensor_")) == 0 ? strlen("tensor_") : 0;
    const char *end = qv_whole_scan(file, &number);
    return end && number == index && !isalnum((unsigned char)*end);
}

/* Gives `count` for a file of no tensor, such as one of weights. */
static size_t tensor_of(const char *file, const struct qv_model_tensor *tensors, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (has_index(file, tensors[k].index))
            return k;
    size_t k = 0;
    while (k < count && !has_name(file, tensors[k].name))
        k++;
    return k;
}

bool qv_dump_find(const char *folder, const struct qv_model_tensor *tensors, size_t count,
                  const char **paths, struct qv_arena *arena, struct qv_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return qv_fail(error, "--against: %s: %s", folder, strerror(errno));
    size_t found = 0;
    for (const struct dirent *entry; error->fault == QV_FAULT_NONE && (entry = readdir(listing));) {
        size_t k = *entry->d_name == '.' ? count : tensor_of(entry->d_name, tensors, count);
        if (k == count)
            continue;
        if (paths[k])
            qv_error_set(error, QV_FAULT_INPUT, "--against: both %s and %s are tensor %zu",
                         paths[k], entry->d_name, tensors[k].index);
        else if (!(paths[k] = join(folder, entry->d_name, arena)))
            qv_error_set(error, QV_FAULT_INTERNAL, "out of memory");
        found++;
    }
    closedir(listing);
    return error->fault == QV_FAULT_NONE &&
           (found || qv_fail(error,
                             "--against: %s has no file for any layer. Name each by its tensor's "
                             "index, such as %zu.npy or %zu.bin; --dump shows them all",
                             folder, tensors[count - 1].index, tensors[count - 1].index));
}

static bool ends_in(const char *path, const char *const *extensions)
{
    const char *extension = strrchr(path, '.');
    while (extension && *extensions && strcasecmp(extension, *extensions) != 0)
        extensions++;
    return extension && *extensions;
}

/* Whether the text is just `count` numbers, however a device's printing broke them into lines. In
 * hexadecimal they are the bits of an integer type. */
static bool scan_stream(struct qv_bytes text, enum qv_type type, size_t count, double *values)
{
    static const char gaps[] = " \t\r\n,;[]{}";
    struct qv_range range = qv_type_range(type);
    const char *at = (const char *)text.data;
    for (size_t k = 0; k < count; k++) {
        at += strspn(at, gaps);
        char *end;
        values[k] = strtod(at, &end);
        if (end == at || !strchr(gaps, *end))
            return false;
        if (qv_type_integer(type) && strncasecmp(at, "0x", 2) == 0 && range.lower < 0 &&
            values[k] > range.upper && values[k] <= range.upper - range.lower)
            values[k] -= range.upper - range.lower + 1;
        at = end;
    }
    return at + strspn(at, gaps) == (const char *)text.data + text.size;
}

/* Leaves the samples empty if the file is no such stream. */
static bool read_stream(struct qv_dump_file *file, size_t rows, struct qv_error *error)
{
    struct qv_bytes text;
    if (!qv_file_read(file->path, MOST_TEXT, &text, error))
        return false;
    size_t size = qv_shape_size(&file->tensor->shape);
    double *values = rows * size <= text.size ? malloc(rows * size * sizeof *values) : NULL;
    if (values && scan_stream(text, file->tensor->type, rows * size, values))
        file->samples.values = (struct qv_array){QV_FLOAT64, {2, {rows, size}}, values};
    else
        free(values);
    qv_file_release(&text);
    return true;
}

static bool read_table(struct qv_dump_file *file, size_t rows, struct qv_error *error)
{
    const char *path = file->path;
    size_t size = qv_shape_size(&file->tensor->shape);
    if (ends_in(path, (const char *[]){".txt", ".csv", ".tsv", ".log", NULL}) &&
        !read_stream(file, rows, error))
        return false;
    if (!file->samples.values.data && !qv_samples_read(path, size, &file->samples, error))
        return qv_fail_in(
            error, "tensor %zu, of %zu values for each of %zu samples (raw bytes go in a .bin)",
            file->tensor->index, size, rows);
    if (file->samples.text && (file->samples.labels.classes || file->samples.label_fault))
        return qv_fail(error, "%s has a column more than the %zu values of tensor %zu", path, size,
                       file->tensor->index);
    return file->samples.values.shape.axis[0] == rows ||
           qv_fail(error, "%s holds %zu samples, but %zu are selected; see --select", path,
                   file->samples.values.shape.axis[0], rows);
}

bool qv_dump_open(struct qv_dump_file *file, const char *path, const struct qv_model_tensor *tensor,
                  size_t rows, struct qv_error *error)
{
    *file = (struct qv_dump_file){.path = path, .tensor = tensor};
    if (!ends_in(path, (const char *[]){".bin", ".raw", ".dat", NULL}))
        return read_table(file, rows, error);
    size_t size = qv_shape_size(&tensor->shape);
    struct stat status;
    size_t bytes = size * qv_type_size(tensor->type);
    if (!(file->raw = fopen(path, "rbe")) || fstat(fileno(file->raw), &status) != 0)
        return qv_fail(error, "%s: %s", path, strerror(errno));
    return (size_t)status.st_size == rows * bytes ||
           qv_fail(error, "%s has %zu bytes, but %zu selected samples of %zu %s values take %zu",
                   path, (size_t)status.st_size, rows, size, qv_type_name(tensor->type),
                   rows * bytes);
}

void qv_dump_close(struct qv_dump_file *file)
{
    if (file->raw)
        fclose(file->raw);
    qv_samples_release(&file->samples);
    *file = (struct qv_dump_file){0};
}

bool qv_dump_read(struct qv_dump_file *file, size_t row, double *values, void *room,
                  struct qv_error *error)
{
    size_t size = qv_shape_size(&file->tensor->shape);
    enum qv_type type = file->raw ? file->tensor->type : file->samples.values.type;
    size_t bytes = size * qv_type_size(type);
    const void *packed = room;
    if (!file->raw)
        packed = qv_store_view(&file->samples.store,
                               (const char *)file->samples.values.data + row * bytes, bytes, room);
    else if (fread(room, 1, bytes, file->raw) == bytes)
        qv_array_to_host_order(room, size, qv_type_size(type), false);
    else
        return qv_fail(error, "%s: it cannot be read to its end", file->path);
    qv_type_load(type, packed, size, values);
    return true;
}
