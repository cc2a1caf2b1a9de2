#include "run/ripple.h"

#include "base/vector.h"

#include <string.h>

/* Tells the readers of a piece that has changed. */
QV_INLINE void spread(const struct qv_ripple_values *values, uint64_t *restrict pending,
                      size_t piece)
{
    const struct qv_ripple_link *end = values->links + values->first_link[piece + 1];
    for (const struct qv_ripple_link *link = values->links + values->first_link[piece]; link < end;
         link++)
        pending[link->word] |= link->cells;
}

static size_t image_bytes(const struct qv_ripple_image *image)
{
    return ((const struct qv_border *)image->step->constants)->image;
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
    spread(input, ripple->pending + row * ripple->words, piece);
    for (const struct qv_ripple_image *image = input->images; image; image = image->next)
        memcpy(image->step->result->data + row * image_bytes(image) + image->place[piece],
               data + piece * bytes, bytes);
}

typedef uint64_t loose_word __attribute__((aligned(1), may_alias));

/* Copies, and says whether that changed anything. */
QV_INLINE bool replace(char *restrict held, const char *restrict fresh, size_t bytes)
{
    uint64_t any = 0;
    size_t words = bytes / sizeof any;
#pragma omp simd reduction(| : any)
    for (size_t k = 0; k < words; k++)
        any |= ((const loose_word *)held)[k] ^ ((const loose_word *)fresh)[k];
    size_t at = words * sizeof any;
    for (; at < bytes; at++)
        any |= (unsigned char)(held[at] ^ fresh[at]);
    memcpy(held, fresh, bytes);
    return any != 0;
}

/* Whether a piece changed is hard to predict, so those that did are first listed. The stores are of
 * bytes, which could touch anything, so what the loops read is copied first. */
QV_INLINE void keep_pieces(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                           struct qv_ripple_values values, const char *buffer, size_t count,
                           size_t pieces, size_t bytes)
{
    const struct qv_ripple_cell *cells = ripple->cells;
    struct qv_ripple_change *first = ripple->changes;
    struct qv_ripple_change *end = first;
    size_t row_bytes = stage->cells * pieces * bytes;
    size_t stale = ripple->stale;
    for (size_t k = 0; k < count; k++)
        for (size_t part = 0; part < pieces; part++, buffer += bytes) {
            struct qv_ripple_change change = {buffer, cells[k].row,
                                              (uint32_t)(cells[k].cell * pieces + part)};
            *end = change;
            end += replace(values.data + change.row * row_bytes + change.piece * bytes, buffer,
                           bytes) |
                   stale;
        }
    uint64_t *pending = ripple->pending;
    size_t words = ripple->words;
    for (const struct qv_ripple_change *change = first; change < end; change++)
        spread(&values, pending + change->row * words, change->piece);
    for (const struct qv_ripple_image *image = values.images; image; image = image->next) {
        char *data = image->step->result->data;
        const uint32_t *place = image->place;
        size_t size = image_bytes(image);
        for (const struct qv_ripple_change *change = first; change < end; change++)
            memcpy(data + change->row * size + place[change->piece], change->data, bytes);
    }
}

QV_INLINE void fetch_cells(const struct qv_ripple_cell *cells, size_t row_cells, const char *data,
                           char *buffer, size_t count, size_t bytes)
{
    for (size_t k = 0; k < count; k++)
        memcpy(buffer + k * bytes, data + (cells[k].row * row_cells + cells[k].cell) * bytes,
               bytes);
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
    WITH_SIZE(fetch_cells, bytes, ripple->cells, stage->cells, values->data, ripple->buffers[slot],
              count);
}

QV_VECTORISED static void keep(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                               size_t slot, size_t count)
{
    const struct qv_ripple_values *values = stage->slots[slot].after;
    size_t bytes = values->piece * qv_type_size(values->tensor->type);
    if (values->piece == stage->cell)
        WITH_SIZE(keep_pieces, bytes, ripple, stage, *values, ripple->buffers[slot], count, 1);
    else
        keep_pieces(ripple, stage, *values, ripple->buffers[slot], count,
                    stage->cell / values->piece, bytes);
}

/* Runs the first step of a stage, which is not elementwise, on the listed cells. */
static void run_head(const struct qv_ripple *ripple, const struct qv_ripple_stage *stage,
                     size_t count)
{
    struct qv_step step = *stage->stage->steps;
    struct qv_chunk chunk = {stage->image ? stage->image : stage->source->data,
                             ripple->buffers[stage->operands[0][1]], 0, count * stage->cell};
    if (!stage->slide) {
        chunk.first = ripple->cells->row * stage->cell;
        step.kernel(&step, chunk);
        return;
    }
    size_t span = stage->cell / stage->slide->filters;
    for (size_t part = 0; part < span; part++)
        for (size_t k = 0; k < count; k++) {
            size_t cell = ripple->cells[k].row * stage->cells + ripple->cells[k].cell;
            ripple->places[k * span + part] = stage->slide->cell[cell * span + part];
        }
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
                ripple->cells[count++] = (struct qv_ripple_cell){
                    (uint32_t)row, (uint32_t)first + (uint32_t)__builtin_ctzll(bits)};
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
