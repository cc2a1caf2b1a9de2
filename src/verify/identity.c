#include "verify/identity.h"

#include "base/digest.h"
#include "verify/record.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BLOCK_BYTES = 1 << 15 };

static void add_values(struct sha256_ctx *context, const struct qv_samples *samples, size_t first,
                       size_t count)
{
    uint8_t room[BLOCK_BYTES];
    size_t size = qv_type_size(samples->values.type);
    const uint8_t *at = (const uint8_t *)samples->values.data + first * size;
    const char *type = qv_type_name(samples->values.type);
    sha256_update(context, strlen(type), (const uint8_t *)type);
    for (size_t left = count * size, step; left; left -= step, at += step) {
        step = left < sizeof room ? left : sizeof room;
        sha256_update(context, step, qv_store_view(&samples->store, at, step, room));
    }
}

static void add_number(struct sha256_ctx *context, size_t number)
{
    const uint8_t bytes[] = {number, number >> 8, number >> 16, number >> 24};
    sha256_update(context, sizeof bytes, bytes);
}

static json_t *digest_of(struct sha256_ctx *context)
{
    char text[2 * SHA256_DIGEST_SIZE + 1];
    qv_digest_spell(context, SHA256_DIGEST_SIZE, text);
    return json_string(text);
}

struct qv_sample_id qv_identity_of_sample(const struct qv_inputs *inputs, size_t row)
{
    struct qv_sample_id id;
    struct sha256_ctx context;
    sha256_init(&context);
    add_values(&context, &inputs->samples, row * inputs->units->size, inputs->units->size);
    qv_digest_spell(&context, sizeof id.text / 2, id.text);
    return id;
}

static json_t *digest_rows(const struct qv_plan *plan, bool labels)
{
    struct sha256_ctx context;
    sha256_init(&context);
    add_number(&context, labels ? 0 : plan->inputs.columns);
    /* The shape of a sample can decide what a patch or a pixel is. */
    const struct qv_shape *shape = &plan->inputs.samples.values.shape;
    for (size_t k = 1; !labels && plan->pattern && k < shape->rank; k++)
        add_number(&context, shape->axis[k]);
    for (size_t r = 0; r < plan->row_count; r++) {
        size_t row = plan->rows[r];
        add_number(&context, labels ? plan->labels[row] : row);
        if (!labels)
            add_values(&context, &plan->inputs.samples, row * plan->units.size, plan->units.size);
    }
    return digest_of(&context);
}

/* Null for what cannot be read a second time, such as a pipe. */
static json_t *digest_file(const struct qv_plan *plan, const struct qv_option *option)
{
    struct sha256_ctx context;
    struct qv_error error = {0};
    struct qv_samples samples;
    struct qv_bytes bytes;
    struct stat status;
    sha256_init(&context);
    if (stat(option->text, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return json_null();
    if (option == &plan->options->calibrate) {
        if (!qv_samples_read(option->text, plan->units.size, &samples, &error))
            return json_null();
        add_values(&context, &samples, 0, qv_shape_size(&samples.values.shape));
        qv_samples_release(&samples);
    } else {
        if (!qv_file_read(option->text, QV_MOST_MODEL_BYTES, &bytes, &error))
            return json_null();
        sha256_update(&context, bytes.size, bytes.data);
        qv_file_release(&bytes);
    }
    return digest_of(&context);
}

json_t *qv_identity_digests(const struct qv_plan *plan)
{
    const struct qv_options *options = plan->options;
    json_t *digests = json_object();
    if (plan->row_count)
        digests = qv_record_with(digests, "inputs", digest_rows(plan, false));
    if (plan->row_count && plan->labels)
        digests = qv_record_with(digests, "labels", digest_rows(plan, true));
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(options, &row);
        if (row.kind == QV_OPTION_FILE && option->text && option != &options->inputs &&
            option != &options->labels)
            digests = qv_record_with(digests, row.name, digest_file(plan, option));
    }
    return digests;
}

static bool check_same(const json_t *found, const json_t *wanted, const char *key, const char *what,
                       struct qv_error *error)
{
    const json_t *values[] = {json_object_get(found, key), json_object_get(wanted, key)};
    if (values[0] == values[1] || json_equal(values[0], values[1]))
        return true;
    char *texts[2];
    for (size_t k = 0; k < 2; k++)
        texts[k] = json_is_string(values[k]) ? strdup(json_string_value(values[k]))
                                             : json_dumps(values[k], JSON_ENCODE_ANY);
    qv_error_set(error, QV_FAULT_INPUT, "another %s%s (%.80s, not %.80s)", what,
                 strchr(what, '-') ? key : "", texts[0] ? texts[0] : "none",
                 texts[1] ? texts[1] : "none");
    free(texts[0]);
    free(texts[1]);
    return false;
}

/* An option that this version does not know may matter. */
static bool option_matters(const char *name, unsigned leeway, bool digested)
{
    struct qv_option_row row;
    if (!qv_option_find(name, &row, &(struct qv_error){0}))
        return true;
    unsigned free = QV_GROUP_JOBS | QV_GROUP_JSON | QV_GROUP_RESUME;
    free |= leeway & QV_LEEWAY_SHARD ? QV_GROUP_SHARD : 0;
    free |= leeway & QV_LEEWAY_EVIDENCE ? QV_GROUP_EVIDENCE : 0;
    free |= leeway & QV_LEEWAY_SEARCH ? QV_GROUP_SEARCH | QV_GROUP_ESTIMATE : 0;
    free |= leeway & QV_LEEWAY_RELEASE ? QV_GROUP_MODEL | QV_GROUP_SAMPLES : 0;
    return !(row.group & free) && !(row.kind == QV_OPTION_FILE && digested) &&
           !(leeway & QV_LEEWAY_ROWS && strcmp(name, "select") == 0) &&
           !(leeway & QV_LEEWAY_RELEASE &&
             (strcmp(name, "eps") == 0 || row.kind == QV_OPTION_FILE));
}

/* Its value is a list of radii, like that of --eps, but that it is given says what is asked. */
static bool is_brightness_in_both(json_t *const *sides, const char *name)
{
    return strcmp(name, "brightness") == 0 && json_object_get(sides[0], name) &&
           json_object_get(sides[1], name);
}

static bool check_options(const json_t *run, const json_t *wanted, unsigned leeway, bool digested,
                          struct qv_error *error)
{
    json_t *sides[] = {json_object_get(run, "options"), json_object_get(wanted, "options")};
    for (size_t side = 0; side < 2; side++)
        for (void *at = json_object_iter(sides[side]); at;
             at = json_object_iter_next(sides[side], at))
            if (option_matters(json_object_iter_key(at), leeway, digested) &&
                !(leeway & QV_LEEWAY_RELEASE &&
                  is_brightness_in_both(sides, json_object_iter_key(at))) &&
                !check_same(sides[0], sides[1], json_object_iter_key(at), "--", error))
                return false;
    return true;
}

static bool check_digests(json_t *found, json_t *wanted, unsigned leeway, struct qv_error *error)
{
    json_t *sides[] = {found, wanted};
    for (size_t side = 0; side < 2; side++)
        for (void *at = json_object_iter(sides[side]); at;
             at = json_object_iter_next(sides[side], at)) {
            const char *name = json_object_iter_key(at);
            const json_t *digest = json_object_get(found, name);
            bool of_rows = strcmp(name, "inputs") == 0 || strcmp(name, "labels") == 0;
            if (leeway & QV_LEEWAY_RELEASE ? strcmp(name, "vnnlib") != 0
                                           : of_rows && leeway & QV_LEEWAY_ROWS)
                continue;
            if (json_is_null(digest))
                return qv_fail(error, "a --%s that came from a pipe, and cannot be compared", name);
            if (!json_equal(digest, json_object_get(wanted, name)))
                return strcmp(name, "inputs") == 0   ? qv_fail(error, "other samples")
                       : strcmp(name, "labels") == 0 ? qv_fail(error, "other labels")
                                                     : qv_fail(error, "another --%s", name);
        }
    return true;
}

bool qv_identity_check(const json_t *run, const json_t *wanted, unsigned leeway,
                       struct qv_error *error)
{
    json_t *found = json_object_get(run, "digests");
    json_t *digests = json_object_get(wanted, "digests");
    /* The digests of different rows differ, so there the samples are known by their paths. */
    bool digested = found && digests && (leeway & QV_LEEWAY_RELEASE || !(leeway & QV_LEEWAY_ROWS));
    return check_same(run, wanted, "command", "command", error) &&
           (leeway & QV_LEEWAY_RELEASE ||
            (check_same(run, wanted, "model_sha256", "model", error) &&
             check_same(run, wanted, "external_sha256", "file of weights", error) &&
             check_same(run, wanted, "other_sha256", "second model", error) &&
             check_same(run, wanted, "other_external_sha256",
                        "file of weights for the second model", error) &&
             check_same(run, wanted, "runtime", "runtime", error))) &&
           (leeway & QV_LEEWAY_SEARCH ||
            check_same(run, wanted, "version", "version of qverify", error)) &&
           check_options(run, wanted, leeway, digested, error) &&
           (!found || !digests || check_digests(found, digests, leeway, error));
}
