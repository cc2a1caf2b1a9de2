/* Finding, for each piece of each tensor of a plan, the cells that read it. */
#include "run/ripple.h"

enum { CHUNK = 4096 }; /* elements */

struct builder {
    struct qv_ripple *ripple;
    struct qv_run_plan *plan;
    struct qv_arena *arena;
    size_t *periods; /* per step: its constants repeat after so many elements */
    size_t count;
    struct qv_ripple_values *values; /* in the order of their stages */
};

const struct qv_window *qv_ripple_first_window(const struct qv_graph *graph)
{
    for (const struct qv_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++) {
            const struct qv_term *term = &node->affine.terms[k];
            if (!term->row_start && !qv_term_is_each(term) && qv_window_cells(&term->window) > 1)
                return &term->window;
        }
    return NULL;
}

static size_t common_divisor(size_t a, size_t b)
{
    return a * b / qv_common_multiple(a, b);
}

static size_t period_of(const struct qv_node *node)
{
    if (node->kind != QV_AFFINE)
        return node->kind == QV_MAP ? node->map.period : 1;
    size_t period = node->affine.period ? node->affine.period : 1;
    for (size_t k = 0; k < node->affine.term_count; k++)
        if (qv_term_is_each(&node->affine.terms[k]))
            period = qv_common_multiple(period, node->affine.terms[k].filters);
    return period;
}

/* A step that converts a node's source may have another size, and has no constants. */
static void find_periods(struct builder *builder)
{
    const struct qv_run_plan *plan = builder->plan;
    for (qv_id id = 1; id < plan->graph->count; id++) {
        const struct qv_node *node = &plan->graph->nodes[id];
        for (size_t s = plan->step_ends[id - 1]; s < plan->step_ends[id]; s++)
            builder->periods[s] = plan->steps[s].result->size == node->size ? period_of(node) : 1;
    }
}

static const struct qv_slide *slide_of(const struct qv_run_plan *plan, const struct qv_step *step)
{
    for (size_t k = 0; k < QV_OPERANDS_COUNT; k++)
        if (step->kernel == plan->kernels->sum[k])
            return &((const struct qv_sum *)step->constants)->slide;
    return step->kernel == plan->kernels->pool ? step->constants : NULL;
}

static struct qv_ripple_values *latest(const struct builder *builder,
                                       const struct qv_tensor *tensor)
{
    for (size_t k = builder->count; k-- > 0;)
        if (builder->values[k].tensor == tensor)
            return &builder->values[k];
    return NULL;
}

/* The latest values get the tensor's own memory, which the kernels' places were made for. */
static struct qv_ripple_values *add_values(struct builder *builder, const struct qv_tensor *tensor,
                                           size_t cell)
{
    struct qv_ripple_values *earlier = latest(builder, tensor);
    size_t bytes = builder->plan->rows * tensor->size * qv_type_size(tensor->type);
    if (earlier)
        earlier->data = QV_NEW(builder->arena, char, bytes + QV_SLACK_BYTES);
    builder->values[builder->count] = (struct qv_ripple_values){
        .tensor = tensor, .data = tensor->data, .cell = cell, .piece = cell};
    return &builder->values[builder->count++];
}

static size_t slot_for(const struct builder *builder, struct qv_ripple_stage *stage,
                       const struct qv_tensor *tensor)
{
    for (size_t k = 0; k < stage->slot_count; k++)
        if (stage->slots[k].tensor == tensor)
            return k;
    stage->slots[stage->slot_count] =
        (struct qv_ripple_slot){tensor, latest(builder, tensor), NULL};
    return stage->slot_count++;
}

/* A border is no stage here: its source is written to both places at once. */
static bool add_image(struct builder *builder, const struct qv_step *step)
{
    struct qv_ripple_values *values = latest(builder, step->source);
    struct qv_ripple_image image = {values->images, step, NULL};
    values->images = qv_arena_copy(builder->arena, &image, 1, sizeof image);
    return values->images != NULL;
}

static void find_source(const struct builder *builder, struct qv_ripple_stage *stage)
{
    const struct qv_step *head = stage->stage->steps;
    bool bordered = head > builder->plan->steps && head[-1].kernel == qv_plan_copy_inside;
    stage->source = latest(builder, bordered ? head[-1].source : head->source);
    stage->image = bordered ? head->source->data : NULL;
    stage->slide = slide_of(builder->plan, head);
    if (stage->slide)
        stage->source->piece = common_divisor(stage->source->piece, stage->slide->window->channels);
}

static void measure_cells(const struct builder *builder, struct qv_ripple_stage *stage)
{
    const struct qv_step *steps = stage->stage->steps;
    size_t size = steps->result->size;
    stage->cell = steps->elementwise ? latest(builder, steps->source)->cell
                  : stage->slide     ? stage->slide->filters
                                     : size;
    for (size_t s = 0; s < stage->stage->count; s++)
        stage->cell =
            qv_common_multiple(stage->cell, builder->periods[steps + s - builder->plan->steps]);
    stage->cells = size / stage->cell;
    size_t groups = CHUNK / (stage->cell * QV_CELL_GRAIN);
    size_t all = builder->plan->rows * stage->cells;
    stage->most = stage->source && !stage->slide ? 1 : (groups ? groups : 1) * QV_CELL_GRAIN;
    stage->most = stage->most < all ? stage->most : all;
}

static bool add_stage(struct builder *builder, const struct qv_stage *planned)
{
    struct qv_ripple *ripple = builder->ripple;
    const struct qv_step *steps = planned->steps;
    if (steps->kernel == qv_plan_copy_inside)
        return add_image(builder, steps);
    struct qv_ripple_stage *stage = &ripple->stages[ripple->stage_count++];
    *stage = (struct qv_ripple_stage){
        .stage = planned,
        .first_word = ripple->words,
        .slots = QV_NEW(builder->arena, struct qv_ripple_slot, 2 * planned->count),
        .operands = qv_arena_take(builder->arena, planned->count, sizeof *stage->operands)};
    /* A step that is its own source is left to the exact evaluator, and may read anything. */
    if (!stage->slots || !stage->operands ||
        (!steps->elementwise && steps->source == steps->result))
        return false;
    if (!steps->elementwise)
        find_source(builder, stage);
    measure_cells(builder, stage);
    ripple->words += (stage->cells + 63) / 64;
    for (size_t s = 0; s < planned->count; s++) {
        stage->operands[s][0] =
            steps[s].elementwise ? slot_for(builder, stage, steps[s].source) : 0;
        stage->operands[s][1] = slot_for(builder, stage, steps[s].result);
    }
    for (size_t s = 0; s < planned->count; s++) {
        struct qv_ripple_slot *slot = &stage->slots[stage->operands[s][1]];
        if (slot->tensor->whole && !slot->after)
            slot->after = add_values(builder, slot->tensor, stage->cell);
    }
    for (struct qv_ripple_slot *slot = stage->slots; slot < stage->slots + stage->slot_count;
         slot++)
        if (slot->before)
            slot->before->piece = common_divisor(slot->before->piece, stage->cell);
    return true;
}

/* Links are made twice: to count them, and then to write them. Readers come in rising order, so
 * those in one word follow each other. */
struct linker {
    struct qv_ripple_values *values;
    uint32_t *count;   /* per piece */
    size_t *last_word; /* the same, from 1 */
};

static void link_pieces(const struct linker *linker, size_t first, size_t count,
                        const struct qv_ripple_stage *stage, size_t cell)
{
    const struct qv_ripple_values *values = linker->values;
    size_t word = stage->first_word + cell / 64;
    for (size_t piece = first; piece < first + count; piece++) {
        linker->count[piece] += linker->last_word[piece] != word + 1;
        linker->last_word[piece] = word + 1;
        if (!values->links)
            continue;
        struct qv_ripple_link *link =
            &values->links[values->first_link[piece] + linker->count[piece] - 1];
        *link = (struct qv_ripple_link){word, link->cells | 1ULL << cell % 64};
    }
}

static void link_window(const struct linker *linker, const struct qv_ripple_stage *stage,
                        size_t cell)
{
    const struct qv_window *window = stage->slide->window;
    uint32_t piece = (uint32_t)linker->values->piece;
    size_t span = qv_window_cells(window) / stage->cells;
    size_t count = window->channels / piece;
    for (size_t at = cell * span; at < (cell + 1) * span; at++)
        for (struct qv_tap tap = qv_tap_first(window, at); tap.valid; qv_tap_next(window, &tap))
            link_pieces(linker, (uint32_t)tap.source / piece, count, stage, cell);
}

static void link_stage(const struct linker *linker, const struct qv_ripple_stage *stage)
{
    const struct qv_ripple_values *values = linker->values;
    bool fetched = false;
    for (size_t k = 0; k < stage->slot_count; k++)
        fetched |= stage->slots[k].before == values;
    size_t pieces = stage->cell / values->piece;
    for (size_t cell = 0; (fetched || stage->source == values) && cell < stage->cells; cell++) {
        if (fetched)
            link_pieces(linker, cell * pieces, pieces, stage, cell);
        if (stage->source == values && stage->slide)
            link_window(linker, stage, cell);
        else if (stage->source == values)
            link_pieces(linker, 0, values->tensor->size / values->piece, stage, cell);
    }
}

static bool link_values(const struct builder *builder, struct qv_ripple_values *values)
{
    size_t pieces = values->tensor->size / values->piece;
    values->first_link = QV_NEW(builder->arena, uint32_t, pieces + 1);
    for (int pass = 0; pass < 2; pass++) {
        struct linker linker = {values, QV_NEW(builder->arena, uint32_t, pieces),
                                QV_NEW(builder->arena, size_t, pieces)};
        if (pass && values->first_link)
            values->links =
                QV_NEW(builder->arena, struct qv_ripple_link, values->first_link[pieces]);
        if (!values->first_link || qv_arena_failed(builder->arena))
            return false;
        for (size_t s = 0; s < builder->ripple->stage_count; s++)
            link_stage(&linker, &builder->ripple->stages[s]);
        for (size_t piece = 0; piece < pieces; piece++)
            values->first_link[piece + 1] = values->first_link[piece] + linker.count[piece];
    }
    return true;
}

static void place_images(const struct builder *builder, const struct qv_ripple_values *values)
{
    size_t pieces = values->tensor->size / values->piece;
    size_t bytes = values->piece * qv_type_size(values->tensor->type);
    for (struct qv_ripple_image *image = values->images; image; image = image->next) {
        const struct qv_border *border = image->step->constants;
        image->place = QV_NEW(builder->arena, uint32_t, pieces);
        for (size_t piece = 0, at = 0; image->place && piece < pieces; piece++, at += bytes)
            image->place[piece] =
                (uint32_t)(border->corner + at / border->line * border->pitch + at % border->line);
    }
}

static void take_scratch(const struct builder *builder)
{
    struct qv_ripple *ripple = builder->ripple;
    size_t slots = 0;
    size_t elements = 0;
    for (size_t s = 0; s < ripple->stage_count; s++) {
        const struct qv_ripple_stage *stage = &ripple->stages[s];
        size_t needed = (stage->most + QV_MOST_CELLS) * stage->cell;
        slots = stage->slot_count > slots ? stage->slot_count : slots;
        elements = needed > elements ? needed : elements;
    }
    ripple->buffers = QV_NEW(builder->arena, char *, slots);
    for (size_t k = 0; ripple->buffers && k < slots; k++)
        ripple->buffers[k] =
            QV_NEW(builder->arena, char, elements * sizeof(double) + QV_SLACK_BYTES);
    ripple->cells = QV_NEW(builder->arena, struct qv_ripple_cell, elements);
    ripple->places = QV_NEW(builder->arena, uint32_t, elements);
    ripple->changes = QV_NEW(builder->arena, struct qv_ripple_change, elements);
    ripple->pending = QV_NEW(builder->arena, uint64_t, builder->plan->rows * ripple->words);
}

bool qv_ripple_build(struct qv_ripple *ripple, const struct qv_graph *graph,
                     const struct qv_kernels *kernels, size_t rows)
{
    *ripple = (struct qv_ripple){.stale = true};
    struct qv_run_plan *plan = &ripple->plan;
    if (!qv_plan_build(plan, graph, kernels, rows))
        return false;
    struct builder builder = {ripple,
                              plan,
                              &plan->arena,
                              QV_NEW(&plan->arena, size_t, plan->step_count),
                              0,
                              QV_NEW(&plan->arena, struct qv_ripple_values, plan->step_count + 1)};
    ripple->stages = QV_NEW(&plan->arena, struct qv_ripple_stage, plan->stage_count);
    if (!builder.periods || !builder.values || !ripple->stages)
        return false;
    find_periods(&builder);
    const struct qv_window *window = qv_ripple_first_window(graph);
    size_t cell = window ? common_divisor(window->channels, graph->nodes[0].size) : 1;
    ripple->input = add_values(&builder, plan->tensors[0], cell);
    for (size_t s = 0; s < plan->stage_count; s++)
        if (!add_stage(&builder, &plan->stages[s]))
            return false;
    ripple->output = latest(&builder, plan->tensors[qv_graph_last(graph)]);
    for (size_t k = 0; k < builder.count && link_values(&builder, &builder.values[k]); k++)
        place_images(&builder, &builder.values[k]);
    take_scratch(&builder);
    return !qv_arena_failed(&plan->arena);
}
