/* The graph over its present ranges as threshold gates, for the step CLAUSES.
 *
 * A variable is a whole number from 0 to `most`: one that is always 0, then the inputs, counted
 * from the lower end of their range, then the gates. A gate is 1 exactly if some value reaches some
 * threshold, so every input of the region gives all variables their values. The gate's sum only
 * encloses that value, which leaves two rules that those values obey: where the gate is 1 the sum
 * lies at most room[0] below its greatest, and where it is 0 at most room[1] above its least. */
#ifndef QV_CHECK_GATES_H
#define QV_CHECK_GATES_H

#include "check/checker.h"

/* Side 2v is variable v and side 2v + 1 is most - v. A literal says that a side is at least so
 * much.
 */
struct qv_gate_literal {
    uint32_t side;
    int32_t least;
};

struct qv_gate_addend {
    uint32_t variable;
    int32_t weight;
};

/* The weights times the variables' ranges add up to less than 2^30, and no variable occurs twice.
 */
struct qv_gate_variable {
    int32_t most;
    uint32_t count;
    const struct qv_gate_addend *addends;
    int32_t room[2];
};

struct qv_gates {
    struct qv_arena arena; /* if it has failed, the gates are void */
    struct qv_checker *checker;
    uint32_t first_gate, count;
    struct qv_gate_variable *variables;
    struct qv_gate_element **elements; /* per node */
    uint32_t *place; /* per variable: 1 + its position in the form that is being added up, or 0 */
};

/* False if the graph is too deep or memory runs out. The caller releases the arena either way. */
bool qv_gates_init(struct qv_gates *gates, struct qv_checker *checker);

/* These literals hold exactly if an element reaches a threshold, and if a row is at most 0. They
 * add the gates that they need. */
struct qv_gate_literal qv_gates_reach(struct qv_gates *gates, qv_id id, size_t index,
                                      double threshold);
struct qv_gate_literal qv_gates_row(struct qv_gates *gates, const struct qv_fact *row);

/* The variable of an input, or 0 if it has none. */
uint32_t qv_gates_input(const struct qv_gates *gates, size_t index);

static inline struct qv_gate_literal qv_gates_not(const struct qv_gates *gates,
                                                  struct qv_gate_literal literal)
{
    return (struct qv_gate_literal){literal.side ^ 1,
                                    gates->variables[literal.side / 2].most - literal.least + 1};
}

#endif
