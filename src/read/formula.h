/* Comparisons joined by "all" and "any", and the cases of their disjunctive normal form.
 *
 * There is no negation: parsers push it down to the comparisons. The cases are stepped through like
 * an odometer, so they are never all held at once. */
#ifndef QV_READ_FORMULA_H
#define QV_READ_FORMULA_H

#include "read/linear.h"

enum { QV_MOST_NESTING = 200, QV_MOST_DISJUNCTS = 1 << 18 };

enum qv_relation { QV_AT_MOST, QV_LESS, QV_AT_LEAST, QV_GREATER, QV_EQUAL, QV_UNEQUAL };

/* sign * x[index] + constant is at most 0; or below 0, if strict. */
struct qv_input_bound {
    uint32_t index;
    bool upper; /* the sign is 1 */
    bool strict;
    struct qv_edge constant;
};

enum qv_formula_kind { QV_FORMULA_ALL, QV_FORMULA_ANY, QV_FORMULA_COMPARISON, QV_FORMULA_BOUND };

struct qv_formula {
    enum qv_formula_kind kind;
    struct qv_formula *next; /* among its siblings */
    union {
        struct {
            struct qv_formula *first, *last;
            struct qv_formula *chosen; /* of "any", in the current case */
        };
        struct qv_comparison comparison;
        struct qv_input_bound bound;
    };
};

/* Give it its first three fields and zero the rest. */
struct qv_formula_builder {
    struct qv_arena *kept; /* for the summands and comparisons that outlive it */
    bool bounds;           /* make a comparison on one input a bound */
    struct qv_error *error;

    struct qv_linear linear;
    struct qv_arena scratch;
    size_t count;
};

/* These give NULL on failure. An empty "all" is true, and an empty "any" false. */
struct qv_formula *qv_formula_group(struct qv_formula_builder *builder, bool all);
struct qv_formula *qv_formula_compare(struct qv_formula_builder *builder, struct qv_run left,
                                      enum qv_relation relation, struct qv_run right, bool negated);

/* The member must be complete. False if it is NULL. */
bool qv_formula_add(struct qv_formula *group, struct qv_formula *member);

/* Counts the cases, which may be 0, and fails if they are too many or too large. Call it once the
 * formula is complete; the first case is then current. */
bool qv_formula_count_cases(struct qv_formula *formula, size_t *count, struct qv_error *error);
void qv_formula_next_case(struct qv_formula *formula);

/* Calls `visit` on each comparison and bound of the current case. */
void qv_formula_visit(const struct qv_formula *formula,
                      void (*visit)(const struct qv_formula *leaf, void *context), void *context);

/* The comparisons of the current case, without its bounds, in builder->kept. */
bool qv_formula_violation(struct qv_formula_builder *builder, const struct qv_formula *formula,
                          struct qv_violation *violation);

void qv_formula_release(struct qv_formula_builder *builder);

#endif
