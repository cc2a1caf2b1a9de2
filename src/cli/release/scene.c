#include "cli/release/scene.h"

#include "cli/output.h"
#include "ir/evaluate.h"
#include "read/npy.h"
#include "verify/identity.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 6 };

struct location {
    char path[PATH_MAX];
};

/* A path to samples may end in ":NAME". */
static bool exists(const char *path)
{
    struct location file;
    const char *colon = strrchr(path, ':');
    snprintf(file.path, sizeof file.path, "%.*s", colon ? (int)(colon - path) : 0, path);
    return access(path, F_OK) == 0 || access(file.path, F_OK) == 0;
}

/* Recorded paths start from the folder that the run was started in, which is not recorded. Results
 * are mostly kept in it or below it, or are moved along with the files that lie beside them. */
static struct location locate(const struct qv_scene *scene, const char *path)
{
    static const char upward[] = "../../../../../../";
    const char *root = scene->call->options->root.text;
    const char *results = scene->run->path;
    int folder = (int)(basename(results) - results);
    struct location found;
    if (root && *path != '/') {
        snprintf(found.path, sizeof found.path, "%s/%s", root, path);
        if (exists(found.path))
            return found;
    }
    for (int up = 0; !exists(path) && *path != '/' && up <= MOST_ANCESTORS; up++) {
        snprintf(found.path, sizeof found.path, "%.*s%.*s%s", folder, results, 3 * up, upward,
                 path);
        if (exists(found.path))
            return found;
    }
    for (const char *rest = path; !exists(path) && (rest = strchr(rest, '/'));) {
        snprintf(found.path, sizeof found.path, "%.*s%s", folder, results, ++rest);
        if (*rest && exists(found.path))
            return found;
    }
    snprintf(found.path, sizeof found.path, "%s", path);
    return found;
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (strcmp(name, names[k]) == 0)
            return true;
    return false;
}

static bool is_needed(const struct qv_option_row *row, const json_t *recorded, bool samples)
{
    static const char *const of_rows[] = {"inputs", "select"};
    static const char *const of_files[] = {"scale", "layout"};
    if (strcmp(row->name, "labels") == 0 || strcmp(row->name, "runtime") == 0)
        return false;
    if (is_among(row->name, of_rows, QV_COUNT(of_rows)))
        return samples;
    if (is_among(row->name, of_files, QV_COUNT(of_files)))
        return json_object_get(recorded, "calibrate") ||
               (samples && json_object_get(recorded, "inputs"));
    /* A range has the units of the radius. */
    return row->group & (QV_GROUP_MODEL | QV_GROUP_SAMPLES) ||
           (strcmp(row->name, "eps") == 0 && json_object_get(recorded, "range"));
}

/* The record does not tell given options from those that the model carries, and `bare` does. */
static bool restore_options(const struct qv_scene *scene, const struct qv_plan *bare, bool samples,
                            struct qv_options *options, struct qv_error *error)
{
    const json_t *recorded = json_object_get(scene->run->header, "options");
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const json_t *value = json_object_get(recorded, row.name);
        const struct qv_option *carried = qv_option_of(bare->options, &row);
        struct qv_numeral numeral = qv_numeral(json_number_value(value), DBL_DECIMAL_DIG);
        const char *text = json_is_true(value)     ? "true"
                           : json_is_number(value) ? numeral.text
                                                   : json_string_value(value);
        if (!text || !is_needed(&row, recorded, samples) ||
            (carried->text && strcmp(carried->text, text) == 0 && strcmp(row.name, "select") != 0))
            continue;
        if (!qv_options_set(options, row.name,
                            row.kind == QV_OPTION_FILE ? locate(scene, text).path : text, error))
            return false;
    }
    return true;
}

static bool is_recorded_model(const json_t *header, const struct qv_model *model)
{
    return qv_field_is(header, "model_sha256", model->sha256) &&
           (!json_object_get(header, "external_sha256") ||
            qv_field_is(header, "external_sha256", model->external_sha256));
}

static struct qv_plan *plan_again(const struct qv_scene *scene, bool samples,
                                  struct qv_error *error)
{
    struct qv_options *options = qv_options_new();
    struct qv_plan *bare = NULL;
    struct qv_plan *plan = NULL;
    if (options ? qv_options_set(options, "runtime", scene->runtime, error) : qv_fail_memory(error))
        bare = qv_plan_new(&scene->source, options, NULL, QV_PURPOSE_NETWORK, error);
    if (bare && !is_recorded_model(scene->run->header, qv_plan_model(bare)))
        qv_error_set(error, QV_FAULT_INPUT, "%s is no longer the model that was checked",
                     scene->source.path);
    else if (bare && restore_options(scene, bare, samples, options, error))
        plan = qv_plan_new(&scene->source, options, NULL, QV_PURPOSE_MODEL, error);
    qv_plan_free(bare);
    qv_options_free(options);
    return plan;
}

static bool take_room(struct qv_scene *scene, struct qv_error *error)
{
    const struct qv_plan *plan = scene->plan;
    struct qv_arena *arena = &scene->plan->arena;
    scene->values = qv_values_new(qv_plan_graph(plan), arena);
    scene->input = QV_NEW(arena, double, plan->units.size);
    scene->outputs = QV_NEW(arena, double, qv_plan_output_size(plan));
    scene->original_outputs = QV_NEW(arena, double, qv_plan_output_size(plan));
    return qv_sample_init(&scene->original, plan->units.size, arena) || qv_fail_memory(error);
}

static bool set_up(struct qv_scene *scene, const char *runtime, struct qv_error *error)
{
    if (scene->plan && strcmp(scene->runtime, runtime) == 0)
        return true;
    qv_plan_free(scene->plan);
    scene->plan = NULL;
    snprintf(scene->runtime, sizeof scene->runtime, "%s", runtime);
    if (!scene->source.bytes.data) {
        struct location model = locate(scene, qv_field_text(scene->run->header, "model"));
        const char *path = qv_arena_text(&scene->arena, model.path, strlen(model.path));
        if (!(path ? qv_source_read(&scene->source, path, error) : qv_fail_memory(error)))
            return false;
    }
    scene->plan = plan_again(scene, true, &scene->missing);
    scene->plan = scene->plan ? scene->plan : plan_again(scene, false, error);
    return scene->plan && take_room(scene, error);
}

static bool read_input(struct qv_scene *scene, const char *path, struct qv_error *error)
{
    const struct qv_node *first = qv_plan_graph(scene->plan)->nodes;
    struct qv_array array;
    if (!qv_npy_read(path, &array, error))
        return false;
    bool fits =
        array.type == scene->plan->units.port.type && qv_shape_size(&array.shape) == first->size;
    for (size_t i = 0; fits && i < first->size; i++) {
        double value = scene->input[i] = qv_array_at(&array, i);
        fits = value >= first->range.lower && value <= first->range.upper &&
               (!first->integer || value == floor(value));
    }
    qv_array_release(&array);
    return fits || qv_fail(error, "%s is no input of this model", path);
}

static void evaluate(struct qv_scene *scene, const double *input, double *outputs)
{
    const struct qv_graph *graph = qv_plan_graph(scene->plan);
    memcpy(scene->values[0], input, graph->nodes[0].size * sizeof *input);
    qv_evaluate(graph, scene->values);
    qv_head_apply(&graph->head, scene->values[qv_graph_last(graph)],
                  qv_plan_output_size(scene->plan), outputs);
}

static bool load_original(struct qv_scene *scene, size_t row)
{
    const struct qv_inputs *inputs = &scene->plan->inputs;
    const char *id = qv_field_text(scene->record, "sample_id");
    const json_t *options = json_object_get(scene->run->header, "options");
    if (json_object_get(options, "vnnlib") || !inputs->count ||
        scene->missing.fault != QV_FAULT_NONE)
        return false;
    if (row >= inputs->count || (*id && strcmp(id, qv_identity_of_sample(inputs, row).text) != 0))
        return qv_fail(&scene->missing, "row %zu of %s is no longer the sample that was checked",
                       row, inputs->name);
    if (!qv_inputs_check(inputs, row, &scene->original, &scene->missing))
        return false;
    evaluate(scene, scene->original.input, scene->original_outputs);
    return true;
}

bool qv_scene_load(struct qv_scene *scene, const struct qv_answer *entry, struct qv_error *error)
{
    const json_t *header = scene->run->header;
    json_decref(scene->record);
    scene->record = qv_journal_fetch(scene->run->path, entry->offset, error);
    /* Under any runtime, the query names the one that breaks. */
    const json_t *naming = qv_field_is(header, "runtime", "any") ? scene->record : header;
    if (!scene->record || !set_up(scene, qv_field_text(naming, "runtime"), error) ||
        !read_input(scene, locate(scene, qv_field_text(scene->record, "counterexample")).path,
                    error))
        return false;
    evaluate(scene, scene->input, scene->outputs);
    scene->has_original = load_original(scene, entry->index);
    return true;
}

void qv_scene_release(struct qv_scene *scene)
{
    json_decref(scene->record);
    qv_plan_free(scene->plan);
    qv_file_release(&scene->source.bytes);
    qv_arena_release(&scene->arena);
}

bool qv_scene_check_output(const struct qv_archive *archive, const struct qv_invocation *call,
                           const char *name, struct qv_error *error)
{
    for (const struct qv_past_run *run = archive->runs; run < archive->runs + archive->count;
         run++) {
        const struct qv_scene scene = {.run = run, .call = call};
        const json_t *options = json_object_get(run->header, "options");
        if (qv_output_within(name, locate(&scene, qv_field_text(run->header, "model")).path))
            return qv_fail(error, "%s: writing this would overwrite the model", name);
        for (size_t k = 0; k < qv_option_count(); k++) {
            struct qv_option_row row = qv_option_row(k);
            const char *path = qv_field_text(options, row.name);
            if (row.kind == QV_OPTION_FILE && *path &&
                qv_output_within(name, locate(&scene, path).path))
                return qv_fail(error, "%s: writing this would overwrite the run's --%s", name,
                               row.name);
        }
    }
    return true;
}
