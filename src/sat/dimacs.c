#include "bound/methods.h"
#include "sat/encode.h"
#include "sat/sat.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The header counts the clauses, so they wait in memory. */
struct buffer {
    struct qv_arena *arena;
    int *literals;
    size_t count;
};

static void keep_literal(void *context, int literal)
{
    struct buffer *buffer = context;
    int *literals = qv_arena_grow(buffer->arena, buffer->literals, buffer->count, sizeof literal);
    if (literals) {
        buffer->literals = literals;
        literals[buffer->count++] = literal;
    }
}

/* Adds every open goal, and the clause that one of them is reached. */
static bool encode_goals(struct qv_encoder *encoder)
{
    const struct qv_circuit *circuit = encoder->circuit;
    struct qv_cnf *cnf = &encoder->cnf;
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        if (qv_circuit_open(circuit, g) && !qv_encoder_add_goal(encoder, g))
            return false;
    cnf->sink(cnf->context, -QV_CNF_TRUE);
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        if (qv_circuit_open(circuit, g))
            cnf->sink(cnf->context, encoder->above[circuit->goal_gate[g]][0]);
    cnf->sink(cnf->context, 0);
    cnf->clause_count++;
    return true;
}

static void write_map(const struct qv_encoder *encoder, FILE *file)
{
    const struct qv_circuit *circuit = encoder->circuit;
    fprintf(file, "c qverify cnf 1\nc unsatisfiable: the property holds\nc satisfiable: %s\n",
            qv_circuit_exact(circuit)
                ? "the solution is a counterexample"
                : "the solution is a counterexample or within rounding of one");
    fputs("c input I V L...: input I is V plus the number of true literals L\n", file);
    for (uint32_t i = 0, v = 0; i < circuit->query->graph->nodes[0].size; i++) {
        fprintf(file, "c input %u %.17g", i, circuit->query->ranges.lower[0][i]);
        if (v < circuit->input_count && circuit->variables[v].source == i) {
            for (int32_t k = 0; k < circuit->variables[v].most; k++)
                fprintf(file, " %d", encoder->above[v][k]);
            v++;
        }
        fputc('\n', file);
    }
}

static bool write_circuit(struct qv_circuit *circuit, FILE *file, struct qv_error *error)
{
    struct buffer buffer = {&circuit->arena, NULL, 0};
    struct qv_encoder encoder = {.circuit = circuit,
                                 .cnf = {.sink = keep_literal, .context = &buffer}};
    int32_t *start = QV_NEW(&circuit->arena, int32_t, circuit->variable_count);
    if (!start)
        return qv_fail_memory(error);
    qv_circuit_evaluate_best(circuit, start);
    if (!qv_encoder_init(&encoder, start) || !encode_goals(&encoder))
        return qv_fail(error, "%s",
                       *circuit->query->reason ? circuit->query->reason : "time ran out");
    if (qv_arena_failed(&circuit->arena))
        return qv_fail(error, "too large for a SAT encoding: out of memory");
    write_map(&encoder, file);
    fprintf(file, "p cnf %d %zu\n", encoder.cnf.variable_count, encoder.cnf.clause_count);
    for (size_t k = 0; k < buffer.count; k++)
        fprintf(file, "%d%c", buffer.literals[k], buffer.literals[k] ? ' ' : '\n');
    return !ferror(file) || qv_fail(error, "cannot write: %s", strerror(errno));
}

bool qv_sat_export(struct qv_query *query, FILE *file, struct qv_error *error)
{
    qv_bounds_narrow(query);
    struct qv_circuit circuit;
    bool written = qv_circuit_build(&circuit, query) ? write_circuit(&circuit, file, error)
                                                     : qv_fail(error, "%s", query->reason);
    qv_circuit_release(&circuit);
    return written;
}
