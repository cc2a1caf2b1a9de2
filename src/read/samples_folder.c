/* A folder of sample files, or a folder of such folders, one for each class. */
#include "read/pile.h"
#include "read/samples_forms.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct entry {
    const char *path;
    const char *name; /* the last part of the path */
    uint32_t class;
};

struct entries {
    size_t count;
    struct entry *at;
};

struct folder {
    const char *path;
    size_t sample_size;
    struct qv_samples *samples;
    struct qv_error *error;
    struct qv_arena scratch;

    size_t count; /* of samples so far */
    struct qv_shape shape;
    struct qv_pile values, labels;
    size_t skipped;
    const char *first_skipped;
};

static bool add_entry(struct folder *folder, struct entries *entries, struct entry entry)
{
    entries->at = qv_arena_grow(&folder->scratch, entries->at, entries->count, sizeof entry);
    if (!entries->at)
        return qv_fail_memory(folder->error);
    entries->at[entries->count++] = entry;
    return true;
}

/* Files that lie beside samples without being any. Anything else must be read, so that no sample
 * is passed over. */
static bool is_companion(const char *name)
{
    const char *extension = strrchr(name, '.');
    return qv_word_among(name, strcspn(name, "."), "readme|license|thumbs|" QV_LABEL_WORDS) ||
           (extension && qv_word_among(extension, strlen(extension),
                                       ".md|.json|.yaml|.yml|.xml|.ini|.py|.sh|.log"));
}

static bool sort_entry(struct folder *folder, const char *parent, const char *name,
                       struct entries *files, struct entries *folders)
{
    size_t size = strlen(parent) + strlen(name) + 2;
    char *path = qv_arena_take(&folder->scratch, size, 1);
    if (!path)
        return qv_fail_memory(folder->error);
    snprintf(path, size, "%s/%s", parent, name);
    struct entry entry = {path, path + strlen(parent) + 1, 0};
    struct stat status;
    if (stat(path, &status) != 0)
        return qv_fail(folder->error, "%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return add_entry(folder, folders, entry);
    if (S_ISREG(status.st_mode) && !is_companion(name))
        return add_entry(folder, files, entry);
    if (!folder->skipped++)
        folder->first_skipped = path;
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0;
}

/* In natural order: 2.png comes before 10.png. */
static bool list(struct folder *folder, const char *path, struct entries *files,
                 struct entries *folders)
{
    struct dirent **found;
    int count = scandir(path, &found, is_visible, versionsort);
    if (count < 0)
        return qv_fail(folder->error, "%s: %s", path, strerror(errno));
    bool listed = true;
    for (int k = 0; k < count; k++) {
        listed = listed && sort_entry(folder, path, found[k]->d_name, files, folders);
        free(found[k]);
    }
    free(found);
    return listed;
}

/* CSV files may each come in another type. */
static bool add_text(struct folder *folder, const struct qv_array *values)
{
    size_t size = qv_shape_size(&values->shape);
    double *numbers = malloc(size * sizeof *numbers);
    if (!numbers)
        return qv_fail_memory(folder->error);
    qv_type_load(values->type, values->data, size, numbers);
    bool added = qv_pile_add_numbers(&folder->values, numbers, size, folder->error);
    free(numbers);
    return added;
}

static bool add_values(struct folder *folder, const struct qv_samples *file)
{
    struct qv_samples *samples = folder->samples;
    struct qv_shape shape = file->values.shape;
    shape.axis[0] = 1;
    if (folder->count == 0) {
        folder->shape = shape;
        folder->values.array.type = file->values.type;
        samples->text = file->text;
        samples->image = file->image;
    }
    if (file->text != samples->text || file->image != samples->image)
        return qv_fail(folder->error, "is in another format than %s", samples->names[0]);
    if (!file->text && file->values.type != folder->values.array.type)
        return qv_fail(folder->error, "holds %s, but %s holds %s", qv_type_name(file->values.type),
                       samples->names[0], qv_type_name(folder->values.array.type));
    if (shape.rank != folder->shape.rank ||
        memcmp(shape.axis, folder->shape.axis, shape.rank * sizeof *shape.axis) != 0)
        return qv_fail(folder->error, "a sample has shape %s, but %s in %s",
                       qv_shape_tuple(&shape).text, qv_shape_tuple(&folder->shape).text,
                       samples->names[0]);
    return file->text ? add_text(folder, &file->values)
                      : qv_pile_add_array(&folder->values, &file->values, folder->error);
}

/* `class` is NULL outside a class folder. */
static bool add_rows(struct folder *folder, const struct qv_samples *file, const char *path,
                     const uint32_t *class)
{
    struct qv_samples *samples = folder->samples;
    const char *inside = path + strlen(folder->path) + 1;
    const char *name = qv_arena_text(&samples->arena, inside, strlen(inside));
    if (file->label_fault && !class && !samples->label_fault) {
        struct qv_error reason = {0};
        qv_error_set(&reason, QV_FAULT_INPUT, "%s: %s", inside, file->label_fault);
        qv_samples_pass_over_labels(samples, &reason, folder->error);
    }
    for (size_t k = 0; k < file->note_count && folder->count == 0; k++)
        qv_samples_note(samples, "%s: %s", inside, file->notes[k]);
    for (size_t row = 0; row < file->values.shape.axis[0]; row++, folder->count++) {
        samples->names =
            qv_arena_grow(&samples->arena, samples->names, folder->count, sizeof *samples->names);
        if (!samples->names || !name)
            return qv_fail_memory(folder->error);
        samples->names[folder->count] = name;
        const uint32_t *own = file->labels.classes ? &file->labels.classes[row] : class;
        if (class && *own != *class)
            return qv_fail(folder->error, "has label %u, but lies in the folder of class %u", *own,
                           *class);
        if (own && !qv_pile_add_numbers(&folder->labels, &(double){*own}, 1, folder->error))
            return false;
    }
    size_t labelled = folder->labels.array.shape.axis[0];
    return labelled == 0 || labelled == folder->count ||
           qv_fail(folder->error, "only some files of the folder have labels");
}

static bool read_files(struct folder *folder, struct entries files, const uint32_t *class)
{
    for (size_t k = 0; k < files.count; k++) {
        const char *path = files.at[k].path;
        struct qv_samples file;
        if (!qv_samples_read(path, folder->sample_size, &file, folder->error))
            return false;
        bool added = add_values(folder, &file) && add_rows(folder, &file, path, class);
        qv_samples_release(&file);
        if (!added)
            return qv_fail_in(folder->error, "%s", path);
    }
    return true;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

/* Folders named by numbers are those classes. Other names are numbered in the order of their
 * bytes, which is how Keras and torchvision number them for training. */
static void number_classes(struct folder *folder, struct entries classes)
{
    bool numbers = true;
    for (size_t k = 0; k < classes.count; k++) {
        const char *name = classes.at[k].name;
        numbers &= strspn(name, "0123456789") == strlen(name) && strlen(name) < 10;
        classes.at[k].class = (uint32_t)strtoul(name, NULL, 10);
    }
    if (numbers)
        return;
    qsort(classes.at, classes.count, sizeof *classes.at, by_bytes);
    for (size_t k = 0; k < classes.count; k++)
        classes.at[k].class = (uint32_t)k;
    qv_samples_note(folder->samples,
                    "The class folders are numbered by name, from %s = 0 to %s = %zu.",
                    classes.at[0].name, classes.at[classes.count - 1].name, classes.count - 1);
}

static bool read_classes(struct folder *folder, struct entries classes)
{
    number_classes(folder, classes);
    for (size_t k = 0; k < classes.count; k++) {
        struct entries files = {0};
        struct entries deeper = {0};
        if (!list(folder, classes.at[k].path, &files, &deeper))
            return false;
        if (deeper.count)
            return qv_fail(folder->error,
                           "%s: a folder within a class folder; give the folder that holds the "
                           "class folders themselves",
                           deeper.at[0].path);
        if (!read_files(folder, files, &classes.at[k].class))
            return false;
    }
    return true;
}

static bool read_folder(struct folder *folder)
{
    struct entries files = {0};
    struct entries classes = {0};
    if (!list(folder, folder->path, &files, &classes))
        return false;
    if (files.count && classes.count)
        return qv_fail(folder->error,
                       "%s: holds both files, such as %s, and folders, such as %s; it should hold "
                       "either samples or class folders",
                       folder->path, files.at[0].name, classes.at[0].name);
    if (!read_files(folder, files, NULL) || !read_classes(folder, classes))
        return false;
    if (folder->skipped)
        qv_samples_note(folder->samples, "Files not taken as samples: %zu, such as %s.",
                        folder->skipped, folder->first_skipped);
    if (folder->count == 0)
        return qv_fail(folder->error, "%s: the folder holds no samples", folder->path);
    return !folder->labels.array.data ||
           qv_labels_from_array(&folder->labels.array, folder->count, &folder->samples->labels,
                                folder->error);
}

bool qv_folder_samples(const char *path, size_t sample_size, struct qv_samples *samples,
                       struct qv_error *error)
{
    struct folder folder = {
        .path = path, .sample_size = sample_size, .samples = samples, .error = error};
    folder.values.store = &samples->store;
    bool read = read_folder(&folder) && qv_pile_finish(&folder.values, error);
    samples->values = folder.values.array;
    samples->values.shape = folder.shape;
    samples->values.shape.axis[0] = folder.count;
    samples->whole = samples->text && qv_type_integer(samples->values.type);
    samples->range = folder.values.range;
    qv_array_release(&folder.labels.array);
    qv_arena_release(&folder.scratch);
    return read;
}
