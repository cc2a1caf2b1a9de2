/* A window that slides over an image stored as height, width, channels. */
#ifndef QV_IR_WINDOW_H
#define QV_IR_WINDOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct qv_axis {
    uint32_t size;   /* cells of the source */
    uint32_t kernel; /* taps */
    uint32_t stride, dilation;
    uint32_t pad;   /* cells before the first; the count implies those after the last */
    uint32_t count; /* cells of the result */
};

struct qv_window {
    struct qv_axis y, x;
    uint32_t channels; /* of the source */
};

/* A window of one tap over `cells` cells in a row. */
static inline struct qv_window qv_window_pointwise(size_t cells, size_t channels)
{
    return (struct qv_window){
        {1, 1, 1, 1, 0, 1}, {(uint32_t)cells, 1, 1, 1, 0, (uint32_t)cells}, (uint32_t)channels};
}

static inline size_t qv_window_taps(const struct qv_window *window)
{
    return (size_t)window->y.kernel * window->x.kernel;
}

static inline size_t qv_window_cells(const struct qv_window *window)
{
    return (size_t)window->y.count * window->x.count;
}

/* The taps of one result cell that fall inside the source, in row-major order:
 *     for (struct qv_tap tap = qv_tap_first(window, cell); tap.valid; qv_tap_next(window, &tap)) */
struct qv_tap {
    bool valid;
    size_t index;  /* of the tap in the kernel */
    size_t source; /* element of channel 0 of the source cell */
    int64_t top, left, y, x, y_end, x_begin, x_end;
};

static inline void qv_axis_span(const struct qv_axis *axis, int64_t origin, int64_t *begin,
                                int64_t *end)
{
    int64_t step = axis->dilation;
    int64_t room = axis->size - origin;
    *begin = origin >= 0 ? 0 : (step - 1 - origin) / step;
    *end = room > (axis->kernel - 1) * step ? axis->kernel : (room + step - 1) / step;
}

static inline void qv_tap_place(const struct qv_window *window, struct qv_tap *tap)
{
    int64_t row = tap->top + tap->y * window->y.dilation;
    int64_t column = tap->left + tap->x * window->x.dilation;
    tap->valid = tap->y < tap->y_end && tap->x < tap->x_end;
    tap->index = (size_t)(tap->y * window->x.kernel + tap->x);
    tap->source = (size_t)(row * window->x.size + column) * window->channels;
}

static inline struct qv_tap qv_tap_first(const struct qv_window *window, size_t cell)
{
    struct qv_tap tap;
    tap.top = (int64_t)((uint32_t)cell / window->x.count) * window->y.stride - window->y.pad;
    tap.left = (int64_t)((uint32_t)cell % window->x.count) * window->x.stride - window->x.pad;
    qv_axis_span(&window->y, tap.top, &tap.y, &tap.y_end);
    qv_axis_span(&window->x, tap.left, &tap.x_begin, &tap.x_end);
    tap.x = tap.x_begin;
    qv_tap_place(window, &tap);
    return tap;
}

static inline void qv_tap_next(const struct qv_window *window, struct qv_tap *tap)
{
    if (++tap->x == tap->x_end) {
        tap->x = tap->x_begin;
        tap->y++;
    }
    qv_tap_place(window, tap);
}

#endif
