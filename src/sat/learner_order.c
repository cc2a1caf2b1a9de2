/* Which variable the native search decides next: a heap by activity in recent conflicts. */
#include "sat/learner.h"

static float activity_at(const struct qv_learner *learner, uint32_t place)
{
    return learner->variables[learner->heap[place]].activity;
}

static void put(struct qv_learner *learner, uint32_t place, uint32_t variable)
{
    learner->heap[place] = variable;
    learner->variables[variable].heap_place = place;
}

static void sift_up(struct qv_learner *learner, uint32_t place, uint32_t variable)
{
    float activity = learner->variables[variable].activity;
    for (; place > 0 && activity_at(learner, (place - 1) / 2) < activity; place = (place - 1) / 2)
        put(learner, place, learner->heap[(place - 1) / 2]);
    put(learner, place, variable);
}

static void pop(struct qv_learner *learner)
{
    learner->variables[learner->heap[0]].heap_place = QV_NONE;
    uint32_t last = learner->heap[--learner->heap_size];
    uint32_t place = 0;
    for (uint32_t child = 1; child < learner->heap_size; place = child, child = 2 * child + 1) {
        child += child + 1 < learner->heap_size &&
                 activity_at(learner, child + 1) > activity_at(learner, child);
        if (activity_at(learner, child) <= learner->variables[last].activity)
            break;
        put(learner, place, learner->heap[child]);
    }
    if (learner->heap_size)
        put(learner, place, last);
}

void qv_learner_enqueue(struct qv_learner *learner, uint32_t variable)
{
    if (learner->variables[variable].heap_place == QV_NONE)
        sift_up(learner, learner->heap_size++, variable);
}

void qv_learner_bump(struct qv_learner *learner, uint32_t variable)
{
    if (learner->bump > 0x1p80F) {
        for (size_t v = 0; v < learner->circuit->variable_count; v++) {
            float *activity = &learner->variables[v].activity;
            *activity = *activity > 0x1p-30F ? *activity * 0x1p-80F : 0;
        }
        learner->bump *= 0x1p-80F;
    }
    /* A decision on a gate says far more than one on an input, unless those are few. */
    uint32_t inputs = learner->circuit->input_count;
    float weight = variable >= inputs ? 1 : inputs > 64 ? 0.4F : 8;
    learner->variables[variable].activity += learner->bump * weight;
    if (learner->variables[variable].heap_place != QV_NONE)
        sift_up(learner, learner->variables[variable].heap_place, variable);
}

uint32_t qv_learner_pick(struct qv_learner *learner)
{
    while (learner->heap_size && qv_learner_width(learner, learner->heap[0]) == 0)
        pop(learner);
    return learner->heap_size ? learner->heap[0] : QV_NONE;
}
