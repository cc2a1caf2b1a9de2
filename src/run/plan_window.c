/* Windows without edge cases: the source is copied into a border that every tap stays within. */
#include "run/plan.h"

#include <string.h>

static size_t extent(const struct qv_axis *axis)
{
    size_t reach =
        (size_t)(axis->count - 1) * axis->stride + (size_t)(axis->kernel - 1) * axis->dilation + 1;
    return reach > axis->pad + axis->size ? reach : axis->pad + axis->size;
}

bool qv_plan_copy_inside(const struct qv_step *step, struct qv_chunk chunk)
{
    struct qv_border border = *(const struct qv_border *)step->constants;
    size_t size = step->result->size;
    const char *from = chunk.source + chunk.first / size * border.lines * border.line;
    for (size_t row = 0; row < chunk.count / size; row++) {
        char *to = chunk.result + row * border.image + border.corner;
        for (size_t y = 0; y < border.lines; y++, from += border.line, to += border.pitch)
            memcpy(to, from, border.line);
    }
    return true;
}

static struct qv_tensor *filled(struct qv_run_plan *plan, const struct qv_tensor *like, size_t size,
                                double fill)
{
    struct qv_tensor tensor = {like->type, like->offset, size, .whole = true};
    size_t done = qv_type_size(tensor.type);
    size_t bytes = plan->rows * size * done;
    fill -= tensor.offset;
    if (!qv_range_inside((struct qv_range){fill, fill}, qv_type_range(tensor.type)))
        return NULL;
    tensor.data = QV_NEW(&plan->arena, char, bytes + QV_SLACK_BYTES);
    if (!tensor.data)
        return NULL;
    qv_type_store(tensor.type, &fill, 1, tensor.data);
    for (; fill != 0 && done < bytes; done *= 2)
        memcpy(tensor.data + done, tensor.data, done < bytes - done ? done : bytes - done);
    return qv_arena_copy(&plan->arena, &tensor, 1, sizeof tensor);
}

struct qv_image qv_plan_image(struct qv_run_plan *plan, struct qv_tensor *source,
                              const struct qv_window *window, double fill)
{
    size_t height = extent(&window->y);
    size_t width = extent(&window->x);
    if (!source || (height == window->y.size && width == window->x.size))
        return (struct qv_image){source, width};
    if ((double)height * (double)width * window->channels > 8.0 * (double)source->size + 0x1p16)
        return (struct qv_image){0};
    size_t cell = window->channels * qv_type_size(source->type);
    struct qv_border border = {window->y.size, window->x.size * cell, width * cell,
                               (window->y.pad * width + window->x.pad) * cell,
                               height * width * cell};
    size_t size = height * width * window->channels;
    struct qv_step step = {
        qv_plan_copy_inside, &border, source, filled(plan, source, size, fill), false, size};
    return (struct qv_image){qv_plan_step(plan, step, sizeof border), width};
}

const uint32_t *qv_plan_cells(struct qv_run_plan *plan, struct qv_image image,
                              const struct qv_window *window, size_t every)
{
    size_t element = qv_type_size(image.tensor->type);
    uint32_t *places = QV_NEW(&plan->arena, uint32_t,
                              plan->rows * qv_window_cells(window) / every + QV_MOST_CELLS);
    uint32_t *next = places;
    for (size_t row = 0; places && row < plan->rows; row++)
        for (size_t y = 0; y < window->y.count; y++)
            for (size_t x = 0; x < window->x.count; x += every) {
                size_t cell = y * window->y.stride * image.width + x * window->x.stride;
                *next++ =
                    (uint32_t)((row * image.tensor->size + cell * window->channels) * element);
            }
    return places;
}

const uint32_t *qv_plan_taps(struct qv_run_plan *plan, struct qv_image image,
                             const struct qv_window *window)
{
    size_t cell = window->channels * qv_type_size(image.tensor->type);
    uint32_t *places = QV_NEW(&plan->arena, uint32_t, qv_window_taps(window));
    for (size_t y = 0; places && y < window->y.kernel; y++)
        for (size_t x = 0; x < window->x.kernel; x++)
            places[y * window->x.kernel + x] =
                (uint32_t)((y * window->y.dilation * image.width + x * window->x.dilation) * cell);
    return places;
}

struct qv_tensor *qv_plan_pool(struct qv_run_plan *plan, qv_id id)
{
    const struct qv_node *node = &plan->graph->nodes[id];
    const struct qv_window *window = &node->pool.window;
    qv_id source = node->pool.source;
    enum qv_type type = !node->integer                     ? QV_FLOAT32
                        : qv_plan_fits(plan, id, QV_UINT8) ? QV_UINT8
                                                           : QV_INT32;
    if (!qv_plan_fits(plan, source, type))
        return NULL;
    struct qv_image image = qv_plan_image(plan, qv_plan_as(plan, source, type), window,
                                          qv_plan_range(plan, source).lower);
    struct qv_tensor *result = qv_plan_tensor(plan, id, type);
    if (!image.tensor || !result)
        return NULL;
    result->offset = image.tensor->offset;
    result->slack = (size_t)QV_MOST_CELLS * window->channels;
    struct qv_slide slide = {window->channels, qv_window_taps(window),
                             qv_plan_cells(plan, image, window, 1),
                             qv_plan_taps(plan, image, window), window};
    return qv_plan_step(plan,
                        (struct qv_step){plan->kernels->pool, &slide, image.tensor, result, false,
                                         QV_CELL_GRAIN * slide.filters},
                        sizeof slide);
}
