/* Fusing steps into stages, and running them. */
#include "run/plan.h"

enum { CHUNK = 6144, MOST_FUSED_GRAIN = 1 << 14 }; /* elements */

static bool joins(const struct qv_stage *stage, const struct qv_step *step)
{
    return step->elementwise && step->result->size == stage->steps->result->size &&
           (stage->chunk % step->grain == 0 ||
            qv_common_multiple(stage->chunk, step->grain) <= MOST_FUSED_GRAIN);
}

static void note_use(struct qv_tensor *tensor, size_t stage)
{
    tensor->whole |= tensor->stage && tensor->stage != stage;
    tensor->stage = tensor->stage ? tensor->stage : stage;
}

static void form_stages(struct qv_run_plan *plan)
{
    struct qv_stage *stage = NULL;
    for (size_t s = 0; s < plan->step_count; s++) {
        const struct qv_step *step = &plan->steps[s];
        if (!stage || !joins(stage, step)) {
            stage = &plan->stages[plan->stage_count++];
            *stage = (struct qv_stage){step, 0, 1};
        }
        stage->count++;
        stage->chunk = qv_common_multiple(stage->chunk, step->grain);
        note_use(step->source, plan->stage_count);
        note_use(step->result, plan->stage_count);
    }
    for (size_t s = 0; s < plan->stage_count; s++)
        if (plan->stages[s].chunk < CHUNK)
            plan->stages[s].chunk *= CHUNK / plan->stages[s].chunk;
}

static void allocate(struct qv_run_plan *plan, struct qv_tensor *tensor)
{
    if (tensor->data)
        return;
    size_t count = plan->rows * tensor->size;
    if (!tensor->whole && plan->stages[tensor->stage - 1].chunk < count)
        count = plan->stages[tensor->stage - 1].chunk;
    tensor->data = QV_NEW(&plan->arena, char,
                          (count + tensor->slack) * qv_type_size(tensor->type) + QV_SLACK_BYTES);
}

bool qv_plan_schedule(struct qv_run_plan *plan)
{
    plan->stages = QV_NEW(&plan->arena, struct qv_stage, plan->step_count);
    if (!plan->stages)
        return false;
    plan->tensors[0]->whole = plan->tensors[qv_graph_last(plan->graph)]->whole = true;
    form_stages(plan);
    allocate(plan, plan->tensors[0]);
    for (size_t s = 0; s < plan->step_count; s++)
        allocate(plan, plan->steps[s].result);
    return !qv_arena_failed(&plan->arena);
}

static char *place(const struct qv_tensor *tensor, size_t first)
{
    return tensor->data + (tensor->whole && first ? first * qv_type_size(tensor->type) : 0);
}

static bool run_stage(const struct qv_stage *stage, size_t rows)
{
    size_t total = rows * stage->steps->result->size;
    for (size_t first = 0; first < total; first += stage->chunk) {
        size_t count = total - first < stage->chunk ? total - first : stage->chunk;
        for (const struct qv_step *step = stage->steps; step < stage->steps + stage->count; step++)
            if (!step->kernel(step,
                              (struct qv_chunk){place(step->source, step->elementwise ? first : 0),
                                                place(step->result, first), first, count}))
                return false;
    }
    return true;
}

bool qv_plan_run(const struct qv_run_plan *plan, size_t rows)
{
    for (size_t s = 0; s < plan->stage_count; s++)
        if (!run_stage(&plan->stages[s], rows))
            return false;
    return true;
}
