#include "run/ripple.h"

#include "base/vector.h"

#include <string.h>

/* Tells the readers of a piece that has changed. */
QV_INLINE void spread(const struct qv_ripple *ripple, const struct qv_ripple_values *values,
                      size_t row, size_t piece, const char *data, size_t bytes)
{
    uint64_t *pending = ripple->pending + row * ripple->words;
    for (size_t k = values->first_link[piece], end = values->first_link[piece + 1]; k < end; k++)
        pending[values->links[k].word] |= values->links[k].cells;
    for (const struct qv_ripple_image *image = values->images; image; image = image->next) {
        const struct qv_border *border = image->step->constants;
        memcpy(image->step->result->data + row * border->image + image->place[piece], data, bytes);
    }
}

void qv_ripple_set(struct qv_ripple *ripple, size_t row, size_t index, double value)
{
    const struct qv_ripple_values *input = ripple->input;
    const struct qv_tensor *tensor = input->tensor;
    size_t element = qv_type_size(tensor->type);
    size_t piece = (uint32_t)index / (uint32_t)input->piece;
    size_t bytes = input->piece * element;
    char *data = input->data + row * tensor->size * element;
    value -= tensor->offset;
    qv_type_store(tensor->type, &value, 1, data + index * element);
    spread(ripple, input, row, piece, data + piece * bytes, bytes);
}

/* Copies, and says whether that changed anything. */
QV_INLINE bool replace(char *restrict held, const char *restrict fresh, size_t bytes)
{
    typedef uint64_t block __attribute__((vector_size(16), aligned(1), may_alias));
    block different = {0};
    size_t at = 0;
#pragma GCC unroll 4
    for (; at + sizeof(block) <= bytes; at += sizeof(block))
        different |= *(const block *)(held + at) ^ *(const block *)(fresh + at);
    uint64_t any = different[0] | different[1];
    for (; at < bytes; at++)
        any |= (unsigned char)(held[at] ^ fresh[at]);
    memcpy(held, fresh, bytes);
    return any != 0;
}

/* Whether a piece changed is hard to predict, so those that did are first listed. */
QV_INLINE void keep_pieces(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                           const struct qv_ripple_values *values, const char *buffer, size_t count,
                           size_t bytes)
{
    size_t pieces = stage->cell / values->piece;
    uint32_t *changed = ripple->changed;
    for (uint32_t k = 0; k < count; k++)
        for (uint32_t part = 0; part < pieces; part++) {
            char *held = values->data + (ripple->cells[k] * pieces + part) * bytes;
            bool differs = replace(held, buffer + (k * pieces + part) * bytes, bytes);
            changed[0] = k;
            changed[1] = part;
            changed += (size_t)2 * (differs | ripple->stale);
        }
    for (const uint32_t *next = ripple->changed; next < changed; next += 2) {
        size_t row = ripple->rows[next[0]];
        size_t cell = ripple->cells[next[0]] - row * stage->cells;
        spread(ripple, values, row, cell * pieces + next[1],
               buffer + (next[0] * pieces + next[1]) * bytes, bytes);
    }
}

QV_INLINE void fetch_cells(const struct qv_ripple *ripple, const char *data, char *buffer,
                           size_t count, size_t bytes)
{
    for (size_t k = 0; k < count; k++)
        memcpy(buffer + k * bytes, data + ripple->cells[k] * bytes, bytes);
}

/* Calls a function whose last argument is a size, as a constant where it is a common one. */
#define WITH_SIZE(function, bytes, ...)          \
    ((bytes) == 16   ? function(__VA_ARGS__, 16) \
     : (bytes) == 32 ? function(__VA_ARGS__, 32) \
     : (bytes) == 64 ? function(__VA_ARGS__, 64) \
                     : function(__VA_ARGS__, bytes))

QV_VECTORISED static void fetch(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                                size_t slot, size_t count)
{
    const struct qv_ripple_values *values = stage->slots[slot].before;
    size_t bytes = stage->cell * qv_type_size(values->tensor->type);
    WITH_SIZE(fetch_cells, bytes, ripple, values->data, ripple->buffers[slot], count);
}

QV_VECTORISED static void keep(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                               size_t slot, size_t count)
{
    const struct qv_ripple_values *values = stage->slots[slot].after;
    size_t bytes = values->piece * qv_type_size(values->tensor->type);
    WITH_SIZE(keep_pieces, bytes, ripple, stage, values, ripple->buffers[slot], count);
}

/* Runs the first step of a stage, which is not elementwise, on the listed cells. */
static void run_head(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                     size_t count)
{
    struct qv_step step = *stage->stage->steps;
    struct qv_chunk chunk = {stage->image ? stage->image : stage->source->data,
                             ripple->buffers[stage->operands[0][1]], 0, count * stage->cell};
    if (!stage->slide) {
        chunk.first = ripple->cells[0] * stage->cell;
        step.kernel(&step, chunk);
        return;
    }
    size_t span = stage->cell / stage->slide->filters;
    for (size_t k = 0; k < count; k++)
        for (size_t part = 0; part < span; part++)
            ripple->places[k * span + part] = stage->slide->cell[ripple->cells[k] * span + part];
    memset(ripple->places + count * span, 0, QV_MOST_CELLS * sizeof *ripple->places);
    bool pools = step.kernel == ripple->plan.kernels->pool;
    struct qv_sum sum =
        pools ? (struct qv_sum){.slide = *stage->slide} : *(const struct qv_sum *)step.constants;
    sum.slide.cell = ripple->places;
    step.constants = &sum; /* which starts with its slide */
    step.kernel(&step, chunk);
}

static bool run_cells(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                      size_t count)
{
    for (size_t slot = 0; slot < stage->slot_count; slot++)
        if (stage->slots[slot].before)
            fetch(ripple, stage, slot, count);
    if (stage->source)
        run_head(ripple, stage, count);
    for (size_t s = stage->source != NULL; s < stage->stage->count; s++) {
        const struct qv_step *step = &stage->stage->steps[s];
        struct qv_chunk chunk = {ripple->buffers[stage->operands[s][0]],
                                 ripple->buffers[stage->operands[s][1]], 0, count * stage->cell};
        if (!step->kernel(step, chunk))
            return false;
    }
    for (size_t slot = 0; slot < stage->slot_count; slot++)
        if (stage->slots[slot].after)
            keep(ripple, stage, slot, count);
    return true;
}

static bool run_stage(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage)
{
    size_t count = 0;
    for (size_t row = 0; row < ripple->plan.rows; row++) {
        uint64_t *word = ripple->pending + row * ripple->words + stage->first_word;
        for (size_t first = 0; first < stage->cells; first += 64, *word++ = 0) {
            size_t left = stage->cells - first;
            uint64_t all = left < 64 ? (1ULL << left) - 1 : UINT64_MAX;
            for (uint64_t bits = ripple->stale ? all : *word; bits; bits &= bits - 1) {
                ripple->rows[count] = (uint32_t)row;
                ripple->cells[count++] =
                    (uint32_t)(row * stage->cells + first) + (uint32_t)__builtin_ctzll(bits);
                if (count < stage->most)
                    continue;
                if (!run_cells(ripple, stage, count))
                    return false;
                count = 0;
            }
        }
    }
    return !count || run_cells(ripple, stage, count);
}

bool qv_ripple_run(struct qv_ripple *ripple)
{
    bool fine = true;
    for (size_t s = 0; fine && s < ripple->stage_count; s++)
        fine = run_stage(ripple, &ripple->stages[s]);
    ripple->stale = !fine;
    return fine;
}
