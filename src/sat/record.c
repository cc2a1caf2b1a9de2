#include "sat/record.h"

#include "proof/proof.h"

struct goal_record {
    struct qv_proof_block *lemmas;
    bool wanted; /* it was open at the start */
    bool halved;
};

struct qv_sat_record {
    struct qv_arena arena;
    const struct qv_circuit *circuit;
    struct qv_query *query;
    struct goal_record *goals;
    struct qv_proof_block *atoms, *masses;
    uint32_t atom_count;

    /* Entry first[v] + k is 1 more than the atom "variable v is above k", or 0 until it is used. */
    uint32_t *first, *atom;
};

struct qv_sat_record *qv_sat_record_new(const struct qv_circuit *circuit, struct qv_query *query)
{
    if (!query->proof)
        return NULL;
    struct qv_arena arena = {0};
    struct qv_sat_record *record = QV_NEW(&arena, struct qv_sat_record, 1);
    struct goal_record *goals = QV_NEW(&arena, struct goal_record, query->goal_count);
    if (!record || !goals) {
        qv_arena_release(&arena);
        qv_proof_spoil(query->proof);
        return NULL;
    }
    for (size_t g = 0; g < query->goal_count; g++)
        goals[g].wanted = !query->goals[g].closed;
    *record =
        (struct qv_sat_record){.arena = arena, .circuit = circuit, .query = query, .goals = goals};
    return record;
}

static bool number_atoms(struct qv_sat_record *record)
{
    const struct qv_circuit *circuit = record->circuit;
    uint32_t *first = record->first = QV_NEW(&record->arena, uint32_t, circuit->variable_count + 1);
    for (uint32_t v = 0; first && v < circuit->variable_count; v++)
        first[v + 1] = first[v] + (uint32_t)circuit->variables[v].most;
    record->atom = first ? QV_NEW(&record->arena, uint32_t, first[circuit->variable_count]) : NULL;
    if (record->atom)
        record->atoms = qv_proof_draft(record->query->proof);
    else
        qv_proof_spoil(record->query->proof);
    return record->atom != NULL;
}

static uint32_t atom_of(struct qv_sat_record *record, uint32_t v, uint32_t above)
{
    uint32_t *atom = &record->atom[record->first[v] + above];
    if (*atom)
        return *atom - 1;
    const struct qv_circuit *circuit = record->circuit;
    const struct qv_circuit_variable *variable = &circuit->variables[v];
    const struct qv_proof *proof = record->query->proof;
    if (v < circuit->input_count) {
        qv_proof_put_whole(record->atoms, qv_proof_element(proof, 0, variable->source));
        qv_proof_put_double(record->atoms,
                            record->query->ranges.lower[0][variable->source] + above + 1);
    } else {
        const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, v);
        qv_proof_put_whole(record->atoms, qv_proof_element(proof, sum->node, sum->index));
        qv_proof_put_double(record->atoms, variable->threshold);
    }
    *atom = ++record->atom_count;
    return *atom - 1;
}

/* The gates of a goal's rows have no element, but they are 1 from the start and so in no clause. */
void qv_sat_record_clause(const struct qv_learner *learner, uint32_t size)
{
    struct qv_sat_record *record = learner->circuit->record;
    if (!record || (!record->atom && !number_atoms(record)))
        return;
    struct qv_proof_block **lemmas = &record->goals[learner->goal].lemmas;
    if (!*lemmas)
        *lemmas = qv_proof_draft(record->query->proof);
    qv_proof_put_whole(*lemmas, QV_LEMMA_CLAUSE + size);
    for (uint32_t k = 0; k < size; k++) {
        qv_literal literal = learner->learned[k];
        uint32_t v = learner->bounds[literal].side / 2;
        uint32_t above = (literal - learner->variables[v].first) / 2;
        qv_proof_put_whole(*lemmas, 2 * (uint64_t)atom_of(record, v, above) + literal % 2);
    }
}

static struct qv_proof_block *lemmas_of(const struct qv_learner *learner)
{
    const struct qv_sat_record *record = learner->circuit->record;
    return record ? record->goals[learner->goal].lemmas : NULL;
}

void qv_sat_record_reduction(const struct qv_learner *learner)
{
    qv_proof_put_whole(lemmas_of(learner), QV_LEMMA_REDUCE);
}

void qv_sat_record_fate(const struct qv_learner *learner, bool kept)
{
    qv_proof_put_whole(lemmas_of(learner), kept);
}

void qv_sat_record_halving(struct qv_sat_record *record, const int64_t *mass)
{
    if (!record)
        return;
    const struct qv_circuit *circuit = record->circuit;
    struct qv_proof *proof = record->query->proof;
    for (size_t g = 0; g < record->query->goal_count; g++)
        record->goals[g].halved = qv_circuit_open(circuit, g);
    record->masses = qv_proof_draft(proof);
    qv_proof_put_whole(record->masses, circuit->input_count);
    for (uint32_t v = 0; v < circuit->input_count; v++) {
        qv_proof_put_whole(record->masses,
                           qv_proof_element(proof, 0, circuit->variables[v].source));
        qv_proof_put_whole(record->masses, (uint64_t)mass[v]);
    }
}

static bool refuted(const struct qv_sat_record *record, size_t goal)
{
    return record->goals[goal].wanted && record->query->goals[goal].closed;
}

/* Hands a draft over to the root. */
static void append(struct qv_proof_block *root, struct qv_proof_block **draft)
{
    qv_proof_adopt(root, *draft);
    *draft = NULL;
}

static void write_step(struct qv_sat_record *record, size_t count)
{
    struct qv_proof_block *root = qv_proof_root(record->query->proof);
    qv_proof_put_whole(root, QV_PROOF_CLAUSES);
    qv_proof_put_whole(root, count);
    for (size_t g = 0; g < record->query->goal_count; g++)
        if (refuted(record, g))
            qv_proof_put_whole(root, 2 * g + record->goals[g].halved);
    qv_proof_put_whole(root, record->atom_count);
    append(root, &record->atoms);
    for (size_t g = 0; g < record->query->goal_count; g++)
        if (refuted(record, g) && !record->goals[g].halved) {
            append(root, &record->goals[g].lemmas);
            qv_proof_put_whole(root, QV_LEMMA_END);
        }
    if (!record->masses)
        qv_proof_put_whole(root, 0);
    append(root, &record->masses);
}

void qv_sat_record_finish(struct qv_sat_record *record)
{
    if (!record)
        return;
    size_t count = 0;
    for (size_t g = 0; g < record->query->goal_count; g++)
        count += refuted(record, g);
    if (count > 0 && !record->query->falsified)
        write_step(record, count);
    for (size_t g = 0; g < record->query->goal_count; g++)
        qv_proof_discard(record->goals[g].lemmas);
    qv_proof_discard(record->atoms);
    qv_proof_discard(record->masses);
    struct qv_arena arena = record->arena;
    qv_arena_release(&arena);
}
