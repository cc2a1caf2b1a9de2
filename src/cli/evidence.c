#include "cli/evidence.h"

#include "cli/output.h"
#include "cli/picture.h"
#include "cli/print.h"
#include "read/npy.h"
#include "read/png.h"
#include "verify/inquiry/aim.h"
#include "verify/inquiry/rivalry.h"
#include "verify/naming.h"

#include <stdlib.h>
#include <string.h>

bool qv_evidence_prepare(const struct qv_invocation *call, struct qv_error *error)
{
    const char *folder = call->options->counterexamples.text;
    const char *proofs = call->options->certificates.text;
    return (!folder || qv_output_make_folder(call, "counterexamples", folder, error)) &&
           (!proofs || qv_output_make_folder(call, "certificates", proofs, error));
}

static bool write_picture(const struct qv_invocation *call, const struct qv_plan *plan,
                          const double *input, const char *path, struct qv_arena *arena,
                          struct qv_error *error)
{
    struct qv_picture picture;
    if (!qv_picture_find(plan, &picture))
        return true;
    struct qv_array image = qv_picture_draw(plan, &picture, input, arena);
    return image.data ? qv_output_array(call, path, qv_png_write, &image, error)
                      : qv_fail_memory(error);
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

/* Beside the first file: the later points of optimize, or the second model's input of compare. */
static bool write_others(const struct qv_invocation *call, const struct qv_plan *plan,
                         const struct qv_result *result, const double *input, const char *path,
                         struct qv_arena *arena, struct qv_error *error)
{
    size_t bytes = strlen(path) + 32;
    int stem = (int)(strlen(path) - strlen(".npy"));
    char *name = QV_NEW(arena, char, bytes);
    const double *other = plan->rivalry ? qv_rivalry_input(plan->rivalry, input, arena) : NULL;
    if (qv_arena_failed(arena))
        return qv_fail_memory(error);
    for (size_t k = 1; k < result->points; k++) {
        snprintf(name, bytes, "%.*s_best%zu.npy", stem, path, k + 1);
        if (!write_tensor(call, &plan->units, input + k * plan->units.size, name, arena, error))
            return false;
    }
    snprintf(name, bytes, "%.*s_other.npy", stem, path);
    return !other ||
           write_tensor(call, &plan->rivalry->others[0]->units, other, name, arena, error);
}

/* Uses up the path, which may be NULL, and gives it back unless it fails. */
static char *write_files(const struct qv_invocation *call, const struct qv_plan *plan,
                         const struct qv_result *result, char *path, const double *input,
                         struct qv_error *error)
{
    struct qv_arena arena = {0};
    char *image = path ? qv_arena_text(&arena, path, strlen(path)) : NULL;
    if (image)
        memcpy(strrchr(image, '.'), ".png", sizeof ".png");
    bool written = (image || qv_fail_memory(error)) &&
                   write_tensor(call, &plan->units, input, path, &arena, error) &&
                   write_others(call, plan, result, input, path, &arena, error) &&
                   write_picture(call, plan, input, image, &arena, error);
    qv_arena_release(&arena);
    if (written)
        return path;
    free(path);
    return NULL;
}

char *qv_evidence_write(const struct qv_invocation *call, const struct qv_plan *plan,
                        const struct qv_result *result, const double *input, struct qv_error *error)
{
    char *path = qv_naming_path(
        call->options->counterexamples.text, plan, result,
        plan->purpose == QV_PURPOSE_RADIUS ? result->broken : result->radius.value, ".npy");
    return write_files(call, plan, result, path, input + (plan->aim ? plan->aim->wanted : 0),
                       error);
}

char *qv_evidence_write_as(const struct qv_invocation *call, const struct qv_plan *plan,
                           const char *stem, const double *input, struct qv_error *error)
{
    const char *folder = call->options->counterexamples.text;
    char *path;
    int length =
        asprintf(&path, "%s%s%s.npy", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", stem);
    return write_files(call, plan, &(struct qv_result){0}, length < 0 ? NULL : path, input, error);
}
