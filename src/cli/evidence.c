#include "cli/evidence.h"

#include "cli/output.h"
#include "cli/print.h"
#include "read/npy.h"
#include "read/png.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CHANNELS = 4, LEAST_GUESSED_SIDE = 16 };

bool qv_evidence_prepare(const struct qv_invocation *call, struct qv_error *error)
{
    const char *folder = call->options->counterexamples.text;
    if (!folder)
        return true;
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
        return qv_fail(error, "--counterexamples: %s: %s", folder, strerror(errno));
    if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
        return qv_fail(error, "--counterexamples: %s is not a folder", folder);
    if (access(folder, W_OK | X_OK) != 0)
        return qv_fail(error, "--counterexamples: %s: %s", folder, strerror(errno));
    bool apart = qv_output_check(call, folder, error);
    if (made && !apart)
        rmdir(folder);
    return apart;
}

struct picture {
    size_t height, width, channels;
    bool planar;
};

static bool picture_of_shape(const size_t *axis, size_t rank, enum qv_layout layout,
                             struct picture *picture)
{
    if (rank == 2)
        *picture = (struct picture){axis[0], axis[1], 1, false};
    else if (rank == 3 && layout != QV_LAYOUT_CHW && axis[2] <= MOST_CHANNELS)
        *picture = (struct picture){axis[0], axis[1], axis[2], false};
    else if (rank == 3 && layout != QV_LAYOUT_HWC && axis[0] <= MOST_CHANNELS)
        *picture = (struct picture){axis[1], axis[2], axis[0], true};
    else
        return false;
    return picture->height > 1 && picture->width > 1;
}

/* A flat input has the shape of its samples, or failing that may be a square. */
static bool find_picture(const struct qv_plan *plan, struct picture *picture)
{
    const struct qv_port *port = &plan->units.port;
    const struct qv_shape *samples = &plan->inputs.samples.values.shape;
    size_t side = (size_t)sqrt((double)plan->units.size);
    if (port->shape.rank > 1)
        return picture_of_shape(port->shape.axis, port->shape.rank, port->layout, picture);
    if (samples->rank > 2)
        return picture_of_shape(samples->axis + 1, samples->rank - 1, QV_LAYOUT_NONE, picture);
    *picture = (struct picture){side, side, 1, false};
    return side >= LEAST_GUESSED_SIDE && side * side == plan->units.size;
}

/* Turns an input into brightness from 0 to 255: the samples' own pixels where they were pixels. */
static void shade(const struct qv_plan *plan, const double *input, double *shades)
{
    const struct qv_units *units = &plan->units;
    const struct qv_inputs *inputs = &plan->inputs;
    struct qv_range seen = QV_NOTHING;
    for (size_t i = 0; i < units->size; i++) {
        shades[i] = qv_units_normal(units, input[i]) * units->std[i] + units->mean[i];
        seen = qv_range_cover(seen, shades[i]);
    }
    struct qv_range range = qv_units_range_in(units, QV_UNIT_REAL);
    if (inputs->count && !inputs->ready && inputs->samples.values.type == QV_UINT8 &&
        plan->options->scale.text)
        range = (struct qv_range){0, UINT8_MAX * units->scale.above / units->scale.below};
    else if (isinf(range.upper))
        range = seen;
    double factor = range.upper > range.lower ? UINT8_MAX / (range.upper - range.lower) : 0;
    for (size_t i = 0; i < units->size; i++)
        shades[i] = qv_clamp(round((shades[i] - range.lower) * factor), 0, UINT8_MAX);
}

static bool write_picture(const struct qv_invocation *call, const struct qv_plan *plan,
                          const double *input, const char *path, struct qv_arena *arena,
                          struct qv_error *error)
{
    struct picture picture;
    if (!find_picture(plan, &picture))
        return true;
    size_t size = plan->units.size;
    double *shades = QV_NEW(arena, double, size);
    uint8_t *pixels = QV_NEW(arena, uint8_t, size);
    if (qv_arena_failed(arena))
        return qv_fail_memory(error);
    shade(plan, input, shades);
    size_t cells = size / picture.channels;
    for (size_t i = 0; i < size; i++)
        pixels[picture.planar ? i % cells * picture.channels + i / cells : i] = (uint8_t)shades[i];
    struct qv_array image = {
        QV_UINT8, {3, {picture.height, picture.width, picture.channels}}, pixels};
    return qv_output_array(call, path, qv_png_write, &image, error);
}

static bool write_tensor(const struct qv_invocation *call, const struct qv_units *units,
                         const double *input, const char *path, struct qv_arena *arena,
                         struct qv_error *error)
{
    const struct qv_port *port = &units->port;
    struct qv_array tensor = {.type = port->type,
                              .data = qv_arena_take(arena, units->size, qv_type_size(port->type))};
    if (!tensor.data)
        return qv_fail_memory(error);
    if (port->batched && port->shape.rank < QV_MOST_AXES)
        tensor.shape.axis[tensor.shape.rank++] = 1;
    for (size_t k = 0; k < port->shape.rank; k++)
        tensor.shape.axis[tensor.shape.rank++] = port->shape.axis[k];
    qv_type_store(port->type, input, units->size, tensor.data);
    return qv_output_array(call, path, qv_npy_write, &tensor, error);
}

static char *path_for(const char *folder, const struct qv_plan *plan,
                      const struct qv_result *result)
{
    char *path;
    int length;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (plan->vnnlib.part_count) {
        const char *name = basename(plan->options->vnnlib.text);
        const char *suffix = strstr(name, ".vnnlib");
        int stem = (int)(suffix ? (size_t)(suffix - name) : strlen(name));
        length = asprintf(&path, "%s%s%.*s.npy", folder, slash, stem, name);
    } else {
        double radius = plan->purpose == QV_PURPOSE_RADIUS ? result->broken : result->radius.value;
        struct qv_numeral numeral = qv_numeral(radius, DBL_DIG);
        length = asprintf(&path, "%s%srow%zu_eps%s%s.npy", folder, slash, result->row, numeral.text,
                          qv_unit_name(result->radius.unit));
    }
    return length < 0 ? NULL : path;
}

char *qv_evidence_write(const struct qv_invocation *call, const struct qv_plan *plan,
                        const struct qv_result *result, const double *input, struct qv_error *error)
{
    struct qv_arena arena = {0};
    char *path = path_for(call->options->counterexamples.text, plan, result);
    char *image = path ? qv_arena_text(&arena, path, strlen(path)) : NULL;
    if (image)
        memcpy(strrchr(image, '.'), ".png", sizeof ".png");
    bool written = (image || qv_fail_memory(error)) &&
                   write_tensor(call, &plan->units, input, path, &arena, error) &&
                   write_picture(call, plan, input, image, &arena, error);
    qv_arena_release(&arena);
    if (written)
        return path;
    free(path);
    return NULL;
}
