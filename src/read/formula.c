#include "read/formula.h"

enum { MOST_FORMULAS = 1 << 20, MOST_VISITS = 1 << 24, MOST_COMPARISONS = 1 << 21 };

static struct qv_formula *make(struct qv_formula_builder *builder, enum qv_formula_kind kind)
{
    if (++builder->count > MOST_FORMULAS) {
        qv_error_set(builder->error, QV_FAULT_INPUT,
                     "the property has more than %d comparisons and connectives", MOST_FORMULAS);
        return NULL;
    }
    struct qv_formula *formula = QV_NEW(&builder->scratch, struct qv_formula, 1);
    if (formula)
        formula->kind = kind;
    else
        (void)qv_fail_memory(builder->error);
    return formula;
}

struct qv_formula *qv_formula_group(struct qv_formula_builder *builder, bool all)
{
    return make(builder, all ? QV_FORMULA_ALL : QV_FORMULA_ANY);
}

static bool is_group(const struct qv_formula *formula)
{
    return formula->kind == QV_FORMULA_ALL || formula->kind == QV_FORMULA_ANY;
}

static bool is_false(const struct qv_formula *formula)
{
    if (formula->kind == QV_FORMULA_ALL)
        return formula->first && is_false(formula->first);
    return formula->kind == QV_FORMULA_ANY && !formula->first;
}

/* Groups of one member, and groups within their own kind, are dissolved. A false member is left out
 * of "any" and is alone in "all", so whatever "any" chooses has a case. */
bool qv_formula_add(struct qv_formula *group, struct qv_formula *member)
{
    if (!member)
        return false;
    if (is_group(member) && member->first && member->first == member->last)
        member = member->first;
    if (group->kind == QV_FORMULA_ALL && is_false(group))
        return true;
    if (group->kind == QV_FORMULA_ALL && is_false(member))
        group->first = NULL;
    bool dissolve = member->kind == group->kind;
    if (dissolve && !member->first)
        return true;
    *(group->first ? &group->last->next : &group->first) = dissolve ? member->first : member;
    group->last = dissolve ? member->last : member;
    return true;
}

/* With a constant that is no double, sum + constant <= 0 and sum + constant < 0 both become
 * sum + down < 0. That is the same for every sum that is a double, and misses no real one. */
static bool fill_comparison(struct qv_formula_builder *builder, size_t from,
                            struct qv_edge constant, bool strict, struct qv_comparison *comparison)
{
    size_t count = builder->linear.count - from;
    struct qv_summand *summands = QV_NEW(builder->kept, struct qv_summand, count);
    if (!summands)
        return qv_fail_memory(builder->error);
    for (size_t k = 0; k < count; k++)
        summands[k] = qv_linear_summand(&builder->linear, from + k);
    *comparison =
        (struct qv_comparison){count, summands, constant.down, strict || constant.rest != 0};
    return true;
}

static struct qv_formula *make_leaf(struct qv_formula_builder *builder, size_t from,
                                    struct qv_edge constant, bool strict)
{
    size_t count = builder->linear.count - from;
    if (count == 0)
        return qv_formula_group(builder, constant.down < 0 ||
                                             (!strict && constant.down == 0 && constant.rest == 0));
    struct qv_summand first = qv_linear_summand(&builder->linear, from);
    bool bound = builder->bounds && count == 1 && first.input;
    struct qv_formula *leaf = make(builder, bound ? QV_FORMULA_BOUND : QV_FORMULA_COMPARISON);
    if (leaf && bound)
        leaf->bound = (struct qv_input_bound){first.index, first.weight > 0, strict, constant};
    else if (leaf && !fill_comparison(builder, from, constant, strict, &leaf->comparison))
        return NULL;
    return leaf;
}

static struct qv_formula *order(struct qv_formula_builder *builder, struct qv_run smaller,
                                struct qv_run larger, bool strict)
{
    size_t from = builder->linear.count;
    struct qv_edge constant;
    if (!qv_linear_difference(&builder->linear, smaller, larger, &constant, builder->error))
        return NULL;
    struct qv_formula *leaf = make_leaf(builder, from, constant, strict);
    builder->linear.count = from;
    return leaf;
}

struct qv_formula *qv_formula_compare(struct qv_formula_builder *builder, struct qv_run left,
                                      enum qv_relation relation, struct qv_run right, bool negated)
{
    if (relation == QV_EQUAL || relation == QV_UNEQUAL) {
        bool equal = (relation == QV_EQUAL) != negated;
        struct qv_formula *both = qv_formula_group(builder, equal);
        bool made = both && qv_formula_add(both, order(builder, left, right, !equal)) &&
                    qv_formula_add(both, order(builder, right, left, !equal));
        return made ? both : NULL;
    }
    bool strict = (relation == QV_LESS || relation == QV_GREATER) != negated;
    bool rising = (relation == QV_AT_MOST || relation == QV_LESS) != negated;
    return rising ? order(builder, left, right, strict) : order(builder, right, left, strict);
}

/* Sums over all cases. */
struct extent {
    double cases, visits, comparisons;
};

static struct extent measure(struct qv_formula *formula)
{
    if (!is_group(formula))
        return (struct extent){1, 1, formula->kind == QV_FORMULA_COMPARISON};
    bool all = formula->kind == QV_FORMULA_ALL;
    struct extent total = {all, 0, 0};
    formula->chosen = formula->first;
    for (struct qv_formula *member = formula->first; member; member = member->next) {
        struct extent own = measure(member);
        double ours = all ? own.cases : 1;
        double theirs = all ? total.cases : 1;
        total.visits = total.visits * ours + own.visits * theirs;
        total.comparisons = total.comparisons * ours + own.comparisons * theirs;
        total.cases = all ? total.cases * own.cases : total.cases + own.cases;
        if (total.cases > QV_MOST_DISJUNCTS)
            break;
    }
    total.visits += total.cases;
    return total;
}

bool qv_formula_count_cases(struct qv_formula *formula, size_t *count, struct qv_error *error)
{
    struct extent extent = measure(formula);
    if (extent.cases > QV_MOST_DISJUNCTS)
        return qv_fail(error, "multiplied out, the property has more than %d cases; split it up",
                       QV_MOST_DISJUNCTS);
    if (extent.visits > MOST_VISITS || extent.comparisons > MOST_COMPARISONS)
        return qv_fail(error,
                       "multiplied out, the property has more than %d comparisons; split it up",
                       MOST_COMPARISONS);
    *count = (size_t)extent.cases;
    return true;
}

/* False when it wraps round to its first case. */
static bool advance(struct qv_formula *formula)
{
    if (formula->kind == QV_FORMULA_ALL) {
        for (struct qv_formula *member = formula->first; member; member = member->next)
            if (advance(member))
                return true;
    } else if (formula->kind == QV_FORMULA_ANY) {
        if (advance(formula->chosen))
            return true;
        formula->chosen = formula->chosen->next ? formula->chosen->next : formula->first;
        return formula->chosen != formula->first;
    }
    return false;
}

void qv_formula_next_case(struct qv_formula *formula)
{
    advance(formula);
}

void qv_formula_visit(const struct qv_formula *formula,
                      void (*visit)(const struct qv_formula *leaf, void *context), void *context)
{
    if (formula->kind == QV_FORMULA_ANY)
        qv_formula_visit(formula->chosen, visit, context);
    else if (formula->kind == QV_FORMULA_ALL)
        for (const struct qv_formula *member = formula->first; member; member = member->next)
            qv_formula_visit(member, visit, context);
    else
        visit(formula, context);
}

struct gathering {
    size_t count;
    struct qv_comparison *comparisons; /* NULL to count them */
};

static void gather(const struct qv_formula *leaf, void *context)
{
    struct gathering *gathering = context;
    if (leaf->kind != QV_FORMULA_COMPARISON)
        return;
    if (gathering->comparisons)
        gathering->comparisons[gathering->count] = leaf->comparison;
    gathering->count++;
}

bool qv_formula_violation(struct qv_formula_builder *builder, const struct qv_formula *formula,
                          struct qv_violation *violation)
{
    struct gathering counted = {0};
    qv_formula_visit(formula, gather, &counted);
    struct gathering found = {0, QV_NEW(builder->kept, struct qv_comparison, counted.count)};
    if (!found.comparisons)
        return qv_fail_memory(builder->error);
    qv_formula_visit(formula, gather, &found);
    *violation = (struct qv_violation){found.count, found.comparisons};
    return true;
}

void qv_formula_release(struct qv_formula_builder *builder)
{
    qv_linear_release(&builder->linear);
    qv_arena_release(&builder->scratch);
}
