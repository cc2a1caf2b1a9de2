#include "sat/encode.h"

#include <stdlib.h>
#include <string.h>

static bool refuse_memory(const struct qv_encoder *encoder)
{
    qv_query_give_up(encoder->circuit->query, "too large for a SAT encoding: out of memory");
    return false;
}

/* The leaves and demands for the gates of one sum that must rise, or fall. A gate that is 0 needs
 * the sum to stay below `sure`, which is the negated sum reaching a demand. */
static struct qv_demands gather(const struct qv_encoder *encoder, const struct qv_circuit_sum *sum,
                                uint8_t direction, struct qv_arena *arena)
{
    const struct qv_circuit *circuit = encoder->circuit;
    bool rise = direction == QV_RISE;
    struct qv_demand *demands = NULL;
    size_t count = 0;
    for (uint32_t g = sum->first_gate; g != QV_NO_GATE; g = circuit->variables[g].next_gate) {
        const struct qv_circuit_variable *gate = &circuit->variables[g];
        int32_t least = rise ? gate->least - sum->lower : sum->upper - gate->sure + 1;
        if (!(encoder->wanted[g] & ~encoder->encoded[g] & direction) || least <= 0)
            continue;
        demands = qv_arena_grow(arena, demands, count, sizeof *demands);
        if (!demands)
            return (struct qv_demands){0};
        demands[count++] = (struct qv_demand){*(rise ? encoder->above : encoder->below)[g], least};
    }
    struct qv_leaf *leaves = count ? QV_NEW(arena, struct qv_leaf, sum->count) : NULL;
    if (!leaves)
        return (struct qv_demands){0};
    for (uint32_t k = 0; k < sum->count; k++) {
        struct qv_addend addend = sum->addends[k];
        int **side = (addend.weight > 0) == rise ? encoder->above : encoder->below;
        int32_t most = circuit->variables[addend.variable].most;
        leaves[k] = (struct qv_leaf){side[addend.variable], encoder->corners ? 1 : most,
                                     abs(addend.weight) * (encoder->corners ? most : 1)};
    }
    return (struct qv_demands){leaves, sum->count, demands, count, sum->upper - sum->lower};
}

static void mark_encoded(struct qv_encoder *encoder, const struct qv_circuit_sum *sum,
                         uint8_t direction)
{
    const struct qv_circuit_variable *variables = encoder->circuit->variables;
    for (uint32_t g = sum->first_gate; g != QV_NO_GATE; g = variables[g].next_gate)
        encoder->encoded[g] |= encoder->wanted[g] & direction;
}

/* Counts the clauses that the wanted gates still need, and with `emit` writes them. Infinite if
 * time or memory runs out. */
static double encode_sums(struct qv_encoder *encoder, bool emit)
{
    const struct qv_circuit *circuit = encoder->circuit;
    double clauses = 0;
    for (size_t half = 0; half < 2 * (size_t)circuit->sum_count; half++) {
        struct qv_arena arena = {0};
        uint8_t direction = half % 2 ? QV_FALL : QV_RISE;
        struct qv_demands demands = gather(encoder, &circuit->sums[half / 2], direction, &arena);
        if (demands.count) {
            double binary = qv_adder_clauses(&demands);
            double limit = qv_max(binary, encoder->unary_limit);
            double unary = qv_totalizer_clauses(&demands, limit);
            bool small = unary <= limit;
            clauses += small ? unary : binary;
            if (emit)
                (small ? qv_totalizer_encode : qv_adder_encode)(&encoder->cnf, &demands, &arena);
        }
        bool failed = qv_arena_failed(&arena) && !refuse_memory(encoder);
        qv_arena_release(&arena);
        if (emit && !failed)
            mark_encoded(encoder, &circuit->sums[half / 2], direction);
        if (failed || (demands.count && qv_query_expired(circuit->query)))
            return INFINITY;
    }
    return clauses;
}

/* Uses totalizers wherever all open goals together stay within the limit. */
static bool choose_encoding(struct qv_encoder *encoder)
{
    const struct qv_circuit *circuit = encoder->circuit;
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        if (qv_circuit_open(circuit, g))
            qv_circuit_direct(circuit, g, encoder->wanted);
    double clauses = 0;
    for (int bits = 18; bits >= 0; bits -= 3) {
        encoder->unary_limit = 1 << bits;
        clauses = encode_sums(encoder, false);
        if (clauses <= QV_CNF_MOST_CLAUSES || isinf(clauses))
            break;
    }
    memset(encoder->wanted, 0, circuit->variable_count);
    if (clauses > QV_CNF_MOST_CLAUSES && isfinite(clauses))
        qv_query_give_up(circuit->query, "too large for a SAT encoding: %.3g clauses, over %d",
                         clauses, QV_CNF_MOST_CLAUSES);
    return clauses <= QV_CNF_MOST_CLAUSES;
}

static void name_variable(struct qv_encoder *encoder, uint32_t v, int32_t start)
{
    int32_t most = encoder->circuit->variables[v].most;
    int *above = encoder->above[v] = QV_NEW(&encoder->circuit->arena, int, 2 * (size_t)most);
    if (!above)
        return;
    encoder->below[v] = above + most;
    for (int32_t k = 0; k < most; k++) {
        bool tied = k > 0 && encoder->corners;
        above[k] = tied ? above[0] : (start > k ? 1 : -1) * qv_cnf_variable(&encoder->cnf);
        encoder->below[v][most - 1 - k] = -above[k];
        if (k > 0 && !tied)
            qv_cnf_clause(&encoder->cnf, -above[k], above[k - 1], 0, 0);
    }
}

bool qv_encoder_init(struct qv_encoder *encoder, const int32_t *start)
{
    struct qv_circuit *circuit = encoder->circuit;
    struct qv_arena *arena = &circuit->arena;
    struct qv_cnf *cnf = &encoder->cnf;
    cnf->sink(cnf->context, qv_cnf_variable(cnf));
    cnf->sink(cnf->context, 0);
    cnf->clause_count++;
    encoder->above = QV_NEW(arena, int *, circuit->variable_count);
    encoder->below = QV_NEW(arena, int *, circuit->variable_count);
    encoder->wanted = QV_NEW(arena, uint8_t, circuit->variable_count);
    encoder->encoded = QV_NEW(arena, uint8_t, circuit->variable_count);
    for (uint32_t v = 0; v < circuit->variable_count && !qv_arena_failed(arena); v++)
        name_variable(encoder, v, start[v]);
    return qv_arena_failed(arena) ? refuse_memory(encoder) : choose_encoding(encoder);
}

bool qv_encoder_add_goal(struct qv_encoder *encoder, size_t goal)
{
    qv_circuit_direct(encoder->circuit, goal, encoder->wanted);
    return isfinite(encode_sums(encoder, true));
}
