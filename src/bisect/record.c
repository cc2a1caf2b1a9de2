#include "bisect/record.h"

static const struct qv_bisect_unit *unit_of(const struct qv_bisect_bounder *bounder, size_t v)
{
    return &bounder->net->units[bounder->box->fold->variables[v].unit];
}

/* `turned`, if not NULL, has a lower slope for every `stride` floats. */
static void record_slopes(struct qv_bisect_bounder *bounder, struct qv_proof_block *block,
                          const float *turned, size_t stride)
{
    const struct qv_bisect_net *net = bounder->net;
    size_t count = 0;
    for (size_t p = net->inputs + 1; p < bounder->live_start[bounder->box->fold->stage_count - 1];
         p++) {
        size_t v = bounder->live[p];
        const struct qv_bisect_lines *lines = &bounder->lines[v];
        if (lines->bends)
            bounder->recorded[count++] = (struct qv_proof_slopes){
                qv_proof_element(net->query->proof, unit_of(bounder, v)->node,
                                 unit_of(bounder, v)->index),
                turned ? turned[v * stride] : lines->low_slope, lines->high_slope};
    }
    qv_proof_slopes(block, bounder->recorded, count);
}

void qv_bisect_record_ranges(struct qv_bisect_bounder *bounder)
{
    struct qv_proof_block *block = bounder->box->block;
    uint32_t *elements = bounder->listed;
    size_t count = 0;
    qv_id node = QV_NO_NODE;
    record_slopes(bounder, block, NULL, 0);
    for (size_t b = 0; b < bounder->batch_count; b++)
        for (size_t k = 0; k < bounder->batches[b].count; k++) {
            const struct qv_bisect_unit *unit = unit_of(bounder, bounder->batches[b].variables[k]);
            if (count && (unit->sum_node != node || unit->index <= elements[count - 1])) {
                qv_proof_narrow(block, node, elements, count, 0);
                count = 0;
            }
            node = unit->sum_node;
            elements[count++] = unit->index;
        }
    qv_proof_narrow(block, node, elements, count, 0);
    qv_proof_propagate(block);
}

static void record_meeting(struct qv_proof_block *block, const struct qv_bisect_aim *aim,
                           const float *mix)
{
    double both = aim->rows > 2 ? mix[2] : 0;
    qv_proof_meet(block, (float)(mix[0] + both * aim->scale[0]),
                  (float)(mix[1] + both * aim->scale[1]));
    qv_proof_bound(
        block, &(struct qv_proof_bound){.flags = QV_BOUND_LINES,
                                        .fact_count = 1,
                                        .facts = &(struct qv_proof_factor){QV_FACT_MEETING, 1}});
}

/* A row that was moved to the sum below its score is no fact. The checker has narrowed that sum by
 * it, so a multiplier on the sum's neuron does the same. */
static void record_mix(const struct qv_query *query, struct qv_proof_block *block,
                       const struct qv_bisect_aim *aim, const float *mix)
{
    struct qv_proof_factor facts[QV_BISECT_MOST_ROWS];
    struct qv_proof_factor multipliers[QV_BISECT_MOST_ROWS];
    struct qv_proof_bound bound = {
        .flags = QV_BOUND_LINES, .facts = facts, .multipliers = multipliers};
    if (aim->meeting) {
        record_meeting(block, aim, mix);
        return;
    }
    for (size_t r = 0; r < aim->goal->row_count; r++) {
        const struct qv_row *row = &aim->goal->rows[r];
        const struct qv_entry *lowered = aim->lowered[r].entries;
        if (!(mix[r] > 0))
            continue;
        if (row->count != 1 || lowered->node == row->entries->node) {
            double unit = row->count == 1 && row->entries->weight != 0
                              ? fabs(lowered->weight / row->entries->weight)
                              : 1;
            facts[bound.fact_count++] =
                (struct qv_proof_factor){QV_FACT_ROW(r), (float)(unit * mix[r])};
            continue;
        }
        qv_id neuron = row->entries->node;
        while (query->graph->nodes[neuron].map.source != lowered->node)
            neuron = query->graph->nodes[neuron].map.source;
        multipliers[bound.count++] =
            (struct qv_proof_factor){qv_proof_element(query->proof, neuron, lowered->index),
                                     (float)lowered->weight * mix[r]};
    }
    qv_proof_bound(block, &bound);
}

void qv_bisect_record_row(struct qv_bisect_bounder *bounder, size_t aim, size_t row)
{
    const struct qv_query *query = bounder->net->query;
    float mix[QV_BISECT_MOST_ROWS] = {0};
    mix[row] = 1;
    bounder->claims[aim] = (struct qv_bisect_claim){qv_proof_draft(query->proof), false};
    record_mix(query, bounder->claims[aim].block, &bounder->net->aims[aim], mix);
}

void qv_bisect_record_lane(struct qv_bisect_bounder *bounder, size_t aim, size_t lane, size_t lanes)
{
    const struct qv_query *query = bounder->net->query;
    float mix[QV_BISECT_MOST_ROWS] = {0};
    for (size_t r = 0; r < bounder->net->aims[aim].rows; r++)
        mix[r] = ((const float *)bounder->mixes)[r * lanes + lane];
    bounder->claims[aim] = (struct qv_bisect_claim){qv_proof_draft(query->proof), true};
    record_slopes(bounder, bounder->claims[aim].block, (const float *)bounder->slopes + lane,
                  lanes);
    record_mix(query, bounder->claims[aim].block, &bounder->net->aims[aim], mix);
}

static void place_claim(struct qv_bisect_bounder *bounder, struct qv_proof_block *block, size_t aim)
{
    if (bounder->turned && !bounder->claims[aim].turned)
        record_slopes(bounder, block, NULL, 0);
    bounder->turned |= bounder->claims[aim].turned;
    qv_proof_adopt(block, bounder->claims[aim].block);
}

/* Its aims, from `first` to before `end`, are rising ranges of the label's score. */
static void record_goal(struct qv_bisect_bounder *bounder, size_t first, size_t end)
{
    const struct qv_bisect_aim *aims = bounder->net->aims;
    const struct qv_query *query = bounder->net->query;
    struct qv_proof_block *block = qv_proof_draft(query->proof);
    for (size_t a = first; a + 1 < end; a++) {
        const struct qv_entry *label = aims[a].goal->rows->entries;
        uint32_t score = qv_proof_element(query->proof, label->node, label->index);
        place_claim(bounder, qv_proof_split(block, score, true, aims[a].ceiling), a);
    }
    place_claim(bounder, block, end - 1);
    qv_proof_goal(bounder->box->block, (size_t)(aims[first].goal - query->goals), block);
}

void qv_bisect_record_goals(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    bounder->turned = false;
    for (size_t first = 0, end = 0; first < net->aim_count; first = end) {
        bool open = false;
        for (; end < net->aim_count && net->aims[end].goal == net->aims[first].goal; end++)
            open |= bounder->box->open[end];
        if (!open && bounder->claims[first].block)
            record_goal(bounder, first, end);
        for (size_t a = first; a < end; a++) {
            if (open)
                qv_proof_discard(bounder->claims[a].block);
            bounder->box->open[a] = open;
            bounder->claims[a].block = NULL;
        }
    }
}
