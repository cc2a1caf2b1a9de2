/* A .npz is a zip archive of .npy files. Their names tell samples from labels. */
#include "read/samples_forms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zip.h>

enum { MOST_ARRAYS = 256, MOST_NAME = 64, BLOCK_BYTES = 1 << 16, FORGETTING_BYTES = 1 << 19 };
enum role { OTHER, SAMPLES, LABELS };

struct member {
    zip_uint64_t index;
    char name[MOST_NAME];
    char stem[MOST_NAME]; /* without the word that gives the role: "_test" for "x_test" */
    enum role role;
};

struct archive {
    zip_t *zip;
    const struct qv_store *file;
    size_t count;
    struct member members[MOST_ARRAYS];
};

bool qv_npz_recognise(struct qv_bytes bytes)
{
    return bytes.size >= 4 &&
           (memcmp(bytes.data, "PK\3\4", 4) == 0 || memcmp(bytes.data, "PK\5\6", 4) == 0);
}

static enum role role_of_word(const char *word, size_t length)
{
    if (qv_word_among(word, length, "y|ys|" QV_LABEL_WORDS))
        return LABELS;
    return qv_word_among(word, length, "x|xs|image|images|input|inputs|samples|data|features")
               ? SAMPLES
               : OTHER;
}

/* The last word that has a role decides, as in "image_labels". np.savez(file, x, y) numbers its
 * arrays. */
static void find_role(struct member *member, bool pair)
{
    const char *name = member->name;
    if (pair && (strcmp(name, "arr_0") == 0 || strcmp(name, "arr_1") == 0))
        member->role = name[4] == '0' ? SAMPLES : LABELS;
    for (size_t at = 0, length; name[at]; at += length + (name[at + length] != 0)) {
        length = strcspn(name + at, "_-");
        enum role role = role_of_word(name + at, length);
        if (role == OTHER)
            continue;
        member->role = role;
        memmove(member->stem, name, at);
        memmove(member->stem + at, name + at + length, strlen(name + at + length) + 1);
    }
}

static bool open_archive(const struct qv_store *file, struct archive *archive,
                         struct qv_error *error)
{
    struct qv_bytes bytes = file->bytes;
    zip_error_t reason;
    zip_error_init(&reason);
    zip_source_t *source = zip_source_buffer_create(bytes.data, bytes.size, 0, &reason);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &reason) : NULL;
    if (!archive->zip) {
        qv_error_set(error, QV_FAULT_INPUT, "the zip archive is truncated or corrupt: %s",
                     zip_error_strerror(&reason));
        zip_source_free(source);
    }
    zip_error_fini(&reason);
    if (!archive->zip)
        return false;
    archive->file = file;
    zip_int64_t entries = zip_get_num_entries(archive->zip, 0);
    for (zip_uint64_t index = 0; (zip_int64_t)index < entries; index++) {
        const char *name = zip_get_name(archive->zip, index, 0);
        size_t length = name ? strlen(name) : 0;
        if (length < 4 || strcmp(name + length - 4, ".npy") != 0)
            continue;
        if (archive->count == MOST_ARRAYS)
            return qv_fail(error, "holds more than %d arrays", MOST_ARRAYS);
        struct member *member = &archive->members[archive->count++];
        member->index = index;
        snprintf(member->name, sizeof member->name, "%.*s", (int)length - 4, name);
        find_role(member, entries == 2);
    }
    return true;
}

static bool open_samples(const struct qv_store *file, struct archive *archive,
                         struct qv_error *error)
{
    return open_archive(file, archive, error) &&
           (archive->count ||
            qv_fail(error, "a zip archive without .npy arrays; unpack it, or save a spreadsheet "
                           "as CSV or a tensor as .npy"));
}

static bool unpack(const struct archive *archive, const struct member *member,
                   struct qv_store *store, struct qv_error *error)
{
    zip_stat_t status;
    if (zip_stat_index(archive->zip, member->index, 0, &status) != 0 ||
        status.comp_size > archive->file->bytes.size)
        return qv_fail(error, "its entry is corrupt");
    if (status.size > QV_MOST_ARRAY_BYTES)
        return qv_fail(error, "larger than the limit of %zu GiB", QV_MOST_ARRAY_BYTES >> 30);
    if (!qv_file_check_unpacking(status.comp_size, status.size, error))
        return false;
    zip_file_t *file = zip_fopen_index(archive->zip, member->index, 0);
    if (!file)
        return qv_fail(error, "%s", zip_strerror(archive->zip));
    /* Reading on to the end makes libzip compare the checksum. */
    uint8_t block[BLOCK_BYTES];
    zip_int64_t got;
    const struct qv_bytes *packed = &archive->file->bytes;
    while ((got = zip_fread(file, block, sizeof block)) > 0 && store->bytes.size <= status.size &&
           qv_store_append(store, block, (size_t)got, error))
        /* libzip does not tell where it reads, so all that it has read is given back. */
        if (store->bytes.size % FORGETTING_BYTES == 0)
            qv_store_pass(archive->file, packed->data + packed->size, &(size_t){0});
    zip_fclose(file);
    if (got != 0 || store->bytes.size != status.size)
        return qv_fail(error, "its data is truncated or corrupt");
    return qv_store_seal(store, error);
}

static bool read_member(const struct archive *archive, const struct member *member,
                        struct qv_array *array, struct qv_error *error)
{
    struct qv_store store = {0};
    bool read = unpack(archive, member, &store, error) &&
                qv_samples_decode_array(&store, NULL, array, error);
    qv_store_release(&store);
    return read || qv_fail_in(error, "array %s", member->name);
}

static bool read_values(const struct archive *archive, const struct member *member,
                        size_t sample_size, struct qv_samples *samples, struct qv_error *error)
{
    struct qv_store store = {0};
    bool read = unpack(archive, member, &store, error) &&
                qv_samples_adopt_array(&store, NULL, samples, error) &&
                qv_samples_fit(&samples->values, sample_size, error);
    qv_store_release(&store);
    return read || qv_fail_in(error, "array %s", member->name);
}

/* The one member with a role, and with a stem if that is given; else NULL. */
static const struct member *only(const struct archive *archive, enum role role, const char *stem,
                                 size_t *count)
{
    const struct member *found = NULL;
    *count = 0;
    for (size_t k = 0; k < archive->count; k++) {
        const struct member *member = &archive->members[k];
        if (member->role == role && (!stem || strcasecmp(member->stem, stem) == 0)) {
            found = member;
            ++*count;
        }
    }
    return *count == 1 ? found : NULL;
}

static const struct member *choose(const struct archive *archive, const char *choice,
                                   enum role role, struct qv_error *error)
{
    size_t count;
    const struct member *found = choice ? NULL : only(archive, role, NULL, &count);
    if (!choice && !count && role == SAMPLES)
        found = only(archive, OTHER, NULL, &count);
    if (!choice && archive->count == 1)
        found = archive->members;
    char list[512] = "";
    for (size_t k = 0; k < archive->count; k++) {
        const char *name = archive->members[k].name;
        if (choice && strcmp(choice, name) == 0)
            found = &archive->members[k];
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", k ? ", " : "", name);
    }
    if (!found && choice)
        qv_error_set(error, QV_FAULT_INPUT, "has no array named %s; it has %s", choice, list);
    else if (!found)
        qv_error_set(error, QV_FAULT_INPUT,
                     "it is ambiguous which array holds the %s; add :NAME to the path, with one "
                     "of %s",
                     role == SAMPLES ? "samples" : "labels", list);
    return found;
}

static bool read_partner(const struct archive *archive, const struct member *values,
                         struct qv_samples *samples, struct qv_error *error)
{
    size_t count;
    const struct member *partner = only(archive, LABELS, values->stem, &count);
    if (!partner && archive->count == 2)
        partner = only(archive, LABELS, NULL, &count);
    if (!partner || partner == values)
        return true;
    struct qv_array array = {0};
    struct qv_error reason = {0};
    if (!read_member(archive, partner, &array, &reason))
        return qv_samples_pass_over_labels(samples, &reason, error);
    char what[MOST_NAME + 16];
    snprintf(what, sizeof what, "array %s", partner->name);
    bool offered = qv_samples_offer_labels(samples, &array, what, error);
    qv_array_release(&array);
    return offered;
}

bool qv_npz_samples(const struct qv_store *file, const char *choice, size_t sample_size,
                    struct qv_samples *samples, struct qv_error *error)
{
    struct archive archive = {0};
    const struct member *member =
        open_samples(file, &archive, error) ? choose(&archive, choice, SAMPLES, error) : NULL;
    bool read = member && read_values(&archive, member, sample_size, samples, error) &&
                read_partner(&archive, member, samples, error);
    zip_discard(archive.zip);
    return read;
}

bool qv_npz_labels(const struct qv_store *file, const char *choice, struct qv_array *array,
                   struct qv_error *error)
{
    struct archive archive = {0};
    const struct member *member =
        open_samples(file, &archive, error) ? choose(&archive, choice, LABELS, error) : NULL;
    bool read = member && read_member(&archive, member, array, error);
    zip_discard(archive.zip);
    return read;
}

static const struct member *named(const struct archive *archive, const char *name,
                                  struct qv_error *error)
{
    for (size_t k = 0; k < archive->count; k++)
        if (strcmp(archive->members[k].name, name) == 0)
            return &archive->members[k];
    if (archive->count)
        qv_fail(error,
                "has no array named %s. An equilibrium model needs W, U, bias_u, C and bias_c; "
                "samples go after --inputs",
                name);
    else
        qv_fail(error, "not a model that can be read, but a zip archive, as Keras and PyTorch "
                       "save; convert it to .tflite or .onnx");
    return NULL;
}

bool qv_npz_arrays(struct qv_bytes bytes, const char *const *names, size_t count,
                   struct qv_array *arrays, struct qv_error *error)
{
    struct archive archive = {0};
    struct qv_store file = {.bytes = bytes};
    bool read = open_archive(&file, &archive, error);
    for (size_t k = 0; read && k < count; k++) {
        const struct member *member = named(&archive, names[k], error);
        read = member && read_member(&archive, member, &arrays[k], error);
    }
    zip_discard(archive.zip);
    return read;
}
