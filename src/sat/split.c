/* Each gate has two slacks: how much its sum's upper end can fall before the gate must be 0, and
 * how much the lower end can rise before it must be 1. They lie side by side, layer after layer.
 * When a bound on a variable moves, a dense row of losses is taken from them, and a slack that
 * turns negative fixes its gate, whose own row follows. */
#include "sat/split.h"

#include "base/vector.h"
#include "sat/record.h"

#include <stdlib.h>

enum {
    BLOCK = 32,          /* slacks in a vector */
    SETTLED = INT16_MAX, /* a slack that no further loss makes negative */
    MOST_BITS = 64,      /* of all inputs */
    MOST_LOSSES = 1 << 23,
};

typedef int16_t block __attribute__((vector_size(BLOCK * sizeof(int16_t))));

/* What the slacks lose, from block `first` on, when a bound moves by 1. */
struct row {
    uint32_t first, end;
    block *losses;
};

/* A node of the search, which has halved `input` and may have the upper half still to do. */
struct frame {
    block *slack;
    uint32_t alive; /* goal gates that may still be 1 */
    uint32_t input;
    int32_t lower, upper; /* of that input, before */
    int halves_done;
};

struct qv_splitter {
    struct qv_circuit *circuit;
    uint32_t blocks;
    uint32_t *slot;   /* per gate: the place of its first slack */
    uint32_t *gate;   /* per pair of slacks */
    bool *is_goal;    /* per variable */
    struct row *rows; /* per variable: for a fall of its upper bound, then a rise of its lower */
    int32_t lower[MOST_BITS], upper[MOST_BITS]; /* per input */
    int64_t mass[MOST_BITS];                    /* of its weights */
    struct frame frames[MOST_BITS + 2];
    size_t depth; /* frames in use */
    uint64_t work;
};

/* Layers start at whole blocks, so one pass over the blocks settles all that can be. */
static bool place_gates(struct qv_splitter *splitter)
{
    struct qv_circuit *circuit = splitter->circuit;
    uint32_t *layer = QV_NEW(&circuit->arena, uint32_t, circuit->variable_count);
    uint32_t *start = QV_NEW(&circuit->arena, uint32_t, circuit->variable_count + 2);
    if (!layer || !start)
        return false;
    for (uint32_t g = circuit->input_count; g < circuit->variable_count; g++) {
        const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, g);
        if (sum->upper - sum->lower >= SETTLED)
            return false;
        for (uint32_t k = 0; k < sum->count; k++)
            if (layer[sum->addends[k].variable] > layer[g])
                layer[g] = layer[sum->addends[k].variable];
        start[++layer[g]] += 2;
    }
    for (uint32_t k = 1; start[k]; k++) {
        uint32_t size = start[k];
        start[k] = splitter->blocks * BLOCK;
        splitter->blocks += (size + BLOCK - 1) / BLOCK;
    }
    splitter->gate = QV_NEW(&circuit->arena, uint32_t, (size_t)splitter->blocks * BLOCK / 2);
    for (uint32_t g = circuit->input_count; splitter->gate && g < circuit->variable_count; g++) {
        splitter->slot[g] = start[layer[g]];
        splitter->gate[splitter->slot[g] / 2] = g;
        start[layer[g]] += 2;
    }
    return splitter->gate != NULL;
}

static bool take_rows(struct qv_splitter *splitter)
{
    struct qv_circuit *circuit = splitter->circuit;
    for (uint32_t g = circuit->input_count; g < circuit->variable_count; g++) {
        const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, g);
        uint32_t at = splitter->slot[g] / BLOCK;
        for (uint32_t k = 0; k < sum->count; k++) {
            struct row *row = &splitter->rows[2 * (size_t)sum->addends[k].variable];
            row->first = !row->end || at < row->first ? at : row->first;
            row->end = at >= row->end ? at + 1 : row->end;
        }
    }
    size_t total = 0;
    for (size_t v = 0; v < circuit->variable_count; v++)
        total += 2 * (size_t)(splitter->rows[2 * v].end - splitter->rows[2 * v].first);
    block *losses = total * BLOCK <= MOST_LOSSES ? QV_NEW(&circuit->arena, block, total) : NULL;
    for (size_t r = 0; losses && r < 2 * (size_t)circuit->variable_count; r++) {
        struct row even = splitter->rows[r - r % 2];
        splitter->rows[r] = (struct row){even.first, even.end, losses};
        losses += even.end - even.first;
    }
    return losses != NULL;
}

static void fill(struct qv_splitter *splitter, block *slack)
{
    const struct qv_circuit *circuit = splitter->circuit;
    for (uint32_t g = circuit->input_count; g < circuit->variable_count; g++) {
        const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, g);
        uint32_t at = splitter->slot[g] / BLOCK;
        uint32_t lane = splitter->slot[g] % BLOCK;
        slack[at][lane] = (int16_t)(sum->upper - circuit->variables[g].least);
        slack[at][lane + 1] = (int16_t)(circuit->variables[g].sure - 1 - sum->lower);
        for (uint32_t k = 0; k < sum->count; k++) {
            struct qv_addend addend = sum->addends[k];
            for (uint32_t rises = 0; rises < 2; rises++) {
                const struct row *row = &splitter->rows[2 * addend.variable + rises];
                row->losses[at - row->first][lane + (rises ^ (addend.weight < 0))] =
                    (int16_t)abs(addend.weight);
            }
        }
    }
}

/* Fixes the gates whose slack is negative, and those that follow. */
QV_INLINE void settle(struct qv_splitter *splitter, struct frame *frame)
{
    block *slack = frame->slack;
    for (uint32_t b = 0; b < splitter->blocks; b++) {
        block here = slack[b];
        uint32_t negative = 0;
#pragma omp simd reduction(| : negative)
        for (uint32_t lane = 0; lane < BLOCK; lane++)
            negative |= (uint32_t)(here[lane] < 0) << lane;
        if (!negative)
            continue;
        block sign = here >> 15;
        slack[b] = (here & ~sign) | (sign & SETTLED);
        for (; negative; negative &= negative - 1) {
            uint32_t at = b * BLOCK + (uint32_t)__builtin_ctz(negative);
            uint32_t gate = splitter->gate[at / 2];
            const struct row row = splitter->rows[2 * gate + at % 2];
            for (uint32_t k = row.first; k < row.end; k++)
                slack[k] -= row.losses[k - row.first];
            frame->alive -= splitter->is_goal[gate] && at % 2 == 0;
            splitter->work += row.end - row.first + 2;
        }
    }
    splitter->work += 2 * (uint64_t)splitter->blocks + 16;
}

/* The input that can still move the sums most, or QV_NO_GATE if none can. */
static uint32_t widest_input(const struct qv_splitter *splitter)
{
    uint32_t widest = QV_NO_GATE;
    int64_t most = 0;
    for (uint32_t v = 0; v < splitter->circuit->input_count; v++) {
        int64_t reach = splitter->mass[v] * (splitter->upper[v] - splitter->lower[v]);
        widest = reach > most ? v : widest;
        most = reach > most ? reach : most;
    }
    return widest;
}

/* Enters the next half of the deepest frame's input. Gives the new frame. */
QV_INLINE struct frame *descend(struct qv_splitter *splitter, struct frame *frame)
{
    uint32_t v = frame->input;
    uint32_t rises = (uint32_t)frame->halves_done++;
    int32_t middle = (frame->lower + frame->upper) / 2;
    splitter->lower[v] = rises ? middle + 1 : frame->lower;
    splitter->upper[v] = rises ? frame->upper : middle;
    int16_t move = (int16_t)(rises ? middle + 1 - frame->lower : frame->upper - middle);
    const struct row row = splitter->rows[2 * v + rises];
    struct frame *child = frame + 1;
    for (uint32_t k = 0; k < splitter->blocks; k++)
        child->slack[k] = frame->slack[k];
    for (uint32_t k = row.first; k < row.end; k++)
        child->slack[k] -= row.losses[k - row.first] * move;
    child->alive = frame->alive;
    return child;
}

/* Settles a new frame, and keeps it if it needs halving. False at an input that reaches a goal. */
QV_INLINE bool enter(struct qv_splitter *splitter, struct frame *frame)
{
    splitter->circuit->query->counters.nodes++;
    settle(splitter, frame);
    if (!frame->alive)
        return true;
    frame->input = widest_input(splitter);
    if (frame->input == QV_NO_GATE)
        return false;
    frame->lower = splitter->lower[frame->input];
    frame->upper = splitter->upper[frame->input];
    frame->halves_done = 0;
    splitter->depth++;
    return true;
}

QV_VECTORISED static bool explore(struct qv_splitter *splitter, uint64_t end)
{
    if (!splitter->work && !enter(splitter, splitter->frames))
        return false;
    while (splitter->depth && splitter->work < end) {
        struct frame *frame = &splitter->frames[splitter->depth - 1];
        if (frame->halves_done == 2) {
            splitter->lower[frame->input] = frame->lower;
            splitter->upper[frame->input] = frame->upper;
            splitter->depth--;
        } else if (!enter(splitter, descend(splitter, frame))) {
            return false;
        }
    }
    return true;
}

bool qv_splitter_search(struct qv_splitter *splitter, uint64_t work)
{
    enum { LOOK_AT_CLOCK = 1 << 19 };
    const struct qv_circuit *circuit = splitter->circuit;
    struct qv_query *query = circuit->query;
    for (uint64_t end = splitter->work + work; splitter->work < end && !qv_query_expired(query);) {
        uint64_t pause = splitter->work + LOOK_AT_CLOCK;
        if (!explore(splitter, pause < end ? pause : end)) {
            qv_circuit_offer_solution(circuit, splitter->lower);
            return false;
        }
        if (!splitter->depth) {
            qv_sat_record_halving(circuit->record, splitter->mass);
            for (size_t g = 0; g < query->goal_count; g++)
                qv_query_close(query, &query->goals[g], QV_TRUST_SOUND);
            return false;
        }
    }
    return true;
}

static bool few_inputs(const struct qv_circuit *circuit)
{
    int bits = 0;
    for (uint32_t v = 0; v < circuit->input_count && bits <= MOST_BITS; v++)
        bits += 32 - __builtin_clz((uint32_t)circuit->variables[v].most);
    return bits <= MOST_BITS;
}

static void start(struct qv_splitter *splitter)
{
    const struct qv_circuit *circuit = splitter->circuit;
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        if (qv_circuit_open(circuit, g) && !splitter->is_goal[circuit->goal_gate[g]]) {
            splitter->is_goal[circuit->goal_gate[g]] = true;
            splitter->frames[0].alive++;
        }
    for (uint32_t v = 0; v < circuit->input_count; v++) {
        const struct row *row = &splitter->rows[2 * (size_t)v];
        splitter->upper[v] = circuit->variables[v].most;
        for (uint32_t k = 0; k < (row->end - row->first) * BLOCK; k++)
            splitter->mass[v] += row->losses[k / BLOCK][k % BLOCK];
    }
}

struct qv_splitter *qv_splitter_new(struct qv_circuit *circuit)
{
    struct qv_arena *arena = &circuit->arena;
    struct qv_splitter *splitter =
        few_inputs(circuit) ? QV_NEW(arena, struct qv_splitter, 1) : NULL;
    if (!splitter)
        return NULL;
    splitter->circuit = circuit;
    splitter->slot = QV_NEW(arena, uint32_t, circuit->variable_count);
    splitter->is_goal = QV_NEW(arena, bool, circuit->variable_count);
    splitter->rows = QV_NEW(arena, struct row, 2 * (size_t)circuit->variable_count);
    if (qv_arena_failed(arena) || !place_gates(splitter) || !take_rows(splitter))
        return NULL;
    for (size_t k = 0; k < QV_COUNT(splitter->frames); k++)
        splitter->frames[k].slack = QV_NEW(arena, block, splitter->blocks);
    if (qv_arena_failed(arena))
        return NULL;
    fill(splitter, splitter->frames[0].slack);
    start(splitter);
    return splitter;
}
