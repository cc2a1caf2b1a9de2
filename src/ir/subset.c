#include "ir/subset.h"

size_t qv_subset_picks(const struct qv_subset *subset)
{
    size_t picks = 0;
    for (size_t s = 0; s < subset->span_count; s++)
        picks += subset->spans[s].picks;
    return picks;
}

double qv_subset_boxes(const struct qv_subset *subset)
{
    double boxes = 1;
    for (size_t s = 0; s < subset->span_count; s++) {
        struct qv_span span = subset->spans[s];
        uint32_t length = span.end - span.first;
        for (uint32_t k = 0; k < span.picks && k < length - span.picks; k++)
            boxes = boxes * (length - k) / (k + 1);
    }
    return boxes;
}

void qv_subset_first(const struct qv_subset *subset, uint32_t *choice)
{
    for (size_t s = 0; s < subset->span_count; s++)
        for (uint32_t k = 0; k < subset->spans[s].picks; k++)
            *choice++ = subset->spans[s].first + k;
}

/* After the last combination it goes back to the first, and gives false. */
static bool next_combination(struct qv_span span, uint32_t *numbers)
{
    uint32_t kept = span.picks;
    while (kept && numbers[kept - 1] == span.end - 1 - (span.picks - kept))
        kept--;
    if (kept)
        numbers[kept - 1]++;
    for (uint32_t k = kept; k < span.picks; k++)
        numbers[k] = k ? numbers[k - 1] + 1 : span.first;
    return kept > 0;
}

bool qv_subset_next(const struct qv_subset *subset, uint32_t *choice)
{
    choice += qv_subset_picks(subset);
    for (size_t s = subset->span_count; s-- > 0;) {
        choice -= subset->spans[s].picks;
        if (next_combination(subset->spans[s], choice))
            return true;
    }
    return false;
}

/* Floyd's algorithm (Bentley, Programming Pearls: A Sample of Brilliance, 1987). */
void qv_subset_draw(const struct qv_subset *subset, struct qv_random *random, uint32_t *choice)
{
    for (size_t s = 0; s < subset->span_count; choice += subset->spans[s++].picks) {
        struct qv_span span = subset->spans[s];
        for (uint32_t k = 0, top = span.end - span.picks; k < span.picks; k++, top++) {
            choice[k] = span.first + (uint32_t)(qv_random_bits(random) % (top + 1 - span.first));
            for (uint32_t before = 0; before < k; before++)
                choice[k] = choice[before] == choice[k] ? top : choice[k];
        }
    }
}

size_t qv_subset_freed(const struct qv_subset *subset)
{
    return subset->tall ? subset->tall * subset->wide : qv_subset_picks(subset);
}

static uint32_t *list_run(const struct qv_grid *grid, size_t first, size_t end, uint32_t *inputs)
{
    for (size_t position = first; position < end; position++)
        for (size_t channel = 0; channel < grid->channels; channel++)
            *inputs++ = (uint32_t)qv_grid_input(grid, position, channel);
    return inputs;
}

size_t qv_subset_inputs(const struct qv_subset *subset, const uint32_t *choice, uint32_t *inputs)
{
    const struct qv_grid *grid = &subset->grid;
    const struct qv_span *spans = subset->spans;
    uint32_t *next = inputs;
    if (subset->tall) {
        size_t bottom = (choice ? choice[0] : spans[0].end - 1) + subset->tall;
        size_t left = choice ? choice[1] : spans[1].first;
        size_t right = (choice ? choice[1] : spans[1].end - 1) + subset->wide;
        for (size_t y = choice ? choice[0] : spans[0].first; y < bottom; y++)
            next = list_run(grid, y * grid->width + left, y * grid->width + right, next);
    } else if (choice) {
        for (size_t k = 0, picks = qv_subset_picks(subset); k < picks; k++)
            next = list_run(grid, choice[k], choice[k] + 1, next);
    } else {
        for (size_t s = 0; s < subset->span_count; s++)
            if (spans[s].picks)
                next = list_run(grid, spans[s].first, spans[s].end, next);
    }
    return (size_t)(next - inputs);
}
