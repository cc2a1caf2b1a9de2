#include "branch/trace.h"

static struct qv_proof *proof_of(const struct qv_search *search)
{
    return search->slice->query->proof;
}

static uint32_t variable_of(const struct qv_proof *proof, const struct qv_entry *entry)
{
    return qv_proof_element(proof, entry->node, entry->index);
}

uint32_t qv_trace_neuron(const struct qv_slice *slice, size_t v)
{
    const struct qv_variable *variable = &slice->variables[v];
    return variable->link ? qv_proof_helper(slice->query->proof, variable->node, variable->index,
                                            2 * (size_t)variable->link - 1)
                          : qv_proof_element(slice->query->proof, variable->node, variable->index);
}

uint32_t qv_trace_sum(const struct qv_slice *slice, size_t v)
{
    const struct qv_variable *variable = &slice->variables[v];
    if (!variable->table || variable->link)
        return qv_trace_neuron(slice, v) - (variable->link > 0);
    return qv_proof_element(slice->query->proof,
                            slice->query->graph->nodes[variable->node].map.source, variable->index);
}

/* Levels are values of the label's score. This parts them before `level`. */
static struct qv_proof_block *split_levels(const struct qv_proof *proof,
                                           struct qv_proof_block *block,
                                           const struct qv_target *target, size_t level, bool below)
{
    return qv_proof_split(block, variable_of(proof, target->goal->rows->entries), below,
                          target->meets_at[level - 1] + 1);
}

struct qv_proof_block *qv_trace_target(const struct qv_slice *slice, const struct qv_target *target,
                                       struct qv_proof_block *cases[QV_MOST_CASES])
{
    struct qv_proof *proof = slice->query->proof;
    struct qv_proof_block *draft = cases[0] = qv_proof_draft(proof);
    for (size_t k = 0; draft && target->case_count && k < slice->chain_count; k++) {
        const struct qv_chain *chain = &slice->chains[k];
        qv_proof_chain(draft, chain->node, chain->index, chain->members, chain->count);
    }
    if (target->meets_at && !target->case_count)
        qv_proof_meet(draft, 1, 1);
    for (size_t c = 1; target->meets_at && c < target->case_count; c++) {
        size_t level = target->cases[c].first;
        cases[c] = draft ? split_levels(proof, draft, target, level ? level : 1, level == 0) : NULL;
    }
    return draft;
}

/* A row that has moved to an accumulator is a multiplier of the neuron that reads it. */
static void add_row(const struct qv_slice *slice, const struct qv_target *target, size_t r,
                    double weight, struct qv_proof_bound *bound, struct qv_proof_factor *facts,
                    struct qv_proof_factor *multipliers)
{
    if (r >= target->goal->row_count || weight == 0)
        return;
    const struct qv_row *row = &target->goal->rows[r];
    const struct qv_entry *moved = target->lowered[r].entries;
    if (row->count == 1 && moved->node != row->entries->node) {
        struct qv_entry reader = *row->entries;
        const struct qv_node *nodes = slice->query->graph->nodes;
        while (nodes[reader.node].map.source != moved->node)
            reader.node = nodes[reader.node].map.source;
        multipliers[bound->count++] = (struct qv_proof_factor){
            variable_of(slice->query->proof, &reader), (float)(weight * moved->weight)};
        return;
    }
    if (moved != row->entries)
        weight *= qv_max(moved->weight / row->entries->weight, 0);
    facts[bound->fact_count++] = (struct qv_proof_factor){QV_FACT_ROW(r), (float)weight};
}

void qv_trace_weigh(const struct qv_slice *slice, const struct qv_target *target,
                    const float *weights, struct qv_proof_block *block,
                    struct qv_proof_bound *bound, struct qv_proof_factor *facts,
                    struct qv_proof_factor *multipliers)
{
    if (target->meets_at) {
        qv_proof_meet(block, (float)((weights ? weights[0] : 1) * target->scale[0]),
                      (float)((weights ? weights[1] : 1) * target->scale[1]));
        facts[bound->fact_count++] = (struct qv_proof_factor){QV_FACT_MEETING, 1};
    }
    for (size_t r = 0; !target->meets_at && r < target->rows; r++)
        add_row(slice, target, r, (weights ? weights[r] : 1) * target->scale[r], bound, facts,
                multipliers);
}

void qv_trace_bound(struct qv_search *search)
{
    if (!search->recording || search->bound_recorded)
        return;
    search->bound_recorded = true;
    search->passing_stages = 1;
    const struct qv_slice *slice = search->slice;
    const struct qv_target *target = search->state->target;
    struct qv_proof_factor *facts = search->factors;
    struct qv_proof_factor *multipliers = facts + target->rows;
    struct qv_proof_bound bound = {.facts = facts, .multipliers = multipliers};
    qv_trace_weigh(slice, target, search->row_multiplier, search->state->block, &bound, facts,
                   multipliers);
    for (size_t v = slice->inputs; v < slice->count; v++)
        if (search->multiplier[v] != 0 && slice->variables[v].table)
            multipliers[bound.count++] =
                (struct qv_proof_factor){search->neuron_numbers[v], search->multiplier[v]};
    qv_proof_bound(search->state->block, &bound);
}

/* With no multipliers a bound passes through sums alone, as the slice's weights do. */
static void bound_by_intervals(struct qv_search *search, uint32_t variable, unsigned side)
{
    qv_proof_bound(search->state->block,
                   &(struct qv_proof_bound){.flags = side, .target = variable});
}

void qv_trace_interval(struct qv_search *search, size_t v, struct qv_range before)
{
    if (search->range[v].lower > before.lower)
        bound_by_intervals(search, qv_trace_sum(search->slice, v), QV_BOUND_LEAST);
    if (search->range[v].upper < before.upper)
        bound_by_intervals(search, qv_trace_sum(search->slice, v), QV_BOUND_MOST);
}

/* A deep sum is tightened through the neurons of all earlier stages. */
static void trace_passes(struct qv_search *search, size_t sum)
{
    const size_t *start = search->slice->stage_start;
    size_t count = 0;
    if (start[search->passing_stages + 1] > sum)
        return;
    for (size_t *stage = &search->passing_stages; start[*stage + 1] <= sum; ++*stage)
        for (size_t v = start[*stage]; v < start[*stage + 1]; v++) {
            const struct qv_priced *neuron = &search->tighten.neurons[v];
            search->passes[count] = (struct qv_proof_pass){
                search->neuron_numbers[v], neuron->middle[0], neuron->middle[1], neuron->slope};
            count += search->slice->variables[v].table &&
                     (neuron->middle[0] != 0 || neuron->middle[1] != 0 || neuron->slope != 0);
        }
    qv_proof_passes(search->state->block, search->passes, count);
}

void qv_trace_price(struct qv_search *search, size_t v, bool lower, float price)
{
    qv_trace_bound(search);
    trace_passes(search, v);
    qv_proof_tighten(search->state->block, search->neuron_numbers[v], lower, price);
}

void qv_trace_rows(struct qv_search *search)
{
    const struct qv_target *target = search->state->target;
    for (size_t r = 0; search->recording && r < target->rows; r++) {
        struct qv_proof_factor factor;
        struct qv_proof_bound bound = {.facts = &factor, .multipliers = &factor};
        if (target->meets_at) {
            bound.flags = r ? QV_BOUND_MOST : QV_BOUND_LEAST;
            bound.target = variable_of(proof_of(search), target->lowered[r].entries);
        } else {
            add_row(search->slice, target, r, 1, &bound, &factor, &factor);
        }
        qv_proof_bound(search->state->block, &bound);
    }
    if (search->recording && target->meets_at)
        qv_proof_meet(search->state->block, 1, 1);
}

struct qv_proof_block *qv_trace_split(const struct qv_search *search, const struct qv_split *split)
{
    const struct qv_state *state = search->state;
    if (!search->recording)
        return NULL;
    if (split->variable == QV_LEVEL_SPLIT)
        return split_levels(proof_of(search), state->block, state->target, (size_t)split->threshold,
                            !split->right_first);
    return qv_proof_split(state->block, qv_trace_sum(search->slice, split->variable),
                          !split->right_first, split->threshold);
}

void qv_trace_section(struct qv_search *search)
{
    struct qv_proof_block *section = search->state->block ? qv_proof_draft(proof_of(search)) : NULL;
    qv_proof_adopt(search->state->block, section);
    search->state->block = section;
}

bool qv_trace_prepare(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    if (!proof_of(search))
        return true;
    search->factors =
        QV_NEW(&search->arena, struct qv_proof_factor, slice->count + 2 * slice->most_rows);
    search->passes = QV_NEW(&search->arena, struct qv_proof_pass, slice->count);
    search->neuron_numbers = QV_NEW(&search->arena, uint32_t, slice->count);
    for (size_t v = 0; search->neuron_numbers && v < slice->count; v++)
        search->neuron_numbers[v] =
            slice->variables[v].table ? qv_trace_neuron(search->slice, v) : 0;
    return !qv_arena_failed(&search->arena);
}
