/* The totalizer of Bailleux and Boufkhad (CP 2003), one way only and cut to a window.
 *
 * Each node of a tree over the leaves has a literal per count k that implies "at least k below
 * here". Counts above the largest demand tell nothing more. Counts that stay short of the least
 * demand even with all other leaves at their largest are never asked for. So a node has as many
 * literals as the demand is away from the nearer end of the sum's range. */
#include "sat/cnf.h"

#include <stdlib.h>

/* Literals for the counts first, first + 1, ... last, in units of `unit`. */
struct counter {
    int32_t unit, most;
    int32_t first, last;
    const int *literals;
};

struct totalizer {
    struct qv_cnf *cnf; /* NULL to count clauses only */
    struct qv_arena *arena;
    int32_t least, most; /* of the demands */
    int32_t total;
    double clauses, limit;
};

static int32_t divide_up(int32_t a, int32_t b)
{
    return a > 0 ? (a + b - 1) / b : 0;
}

static int32_t common_divisor(int32_t a, int32_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* A literal that implies a value of at least `value`, which must not lie above the window. Below
 * the window no demand can be met, so there it may as well ask for the window's start. */
static int reaches(const struct counter *counter, int32_t value)
{
    int32_t count = divide_up(value, counter->unit);
    if (count == 0)
        return QV_CNF_TRUE;
    if (count > counter->most)
        return -QV_CNF_TRUE;
    return counter->literals[count > counter->first ? count - counter->first : 0];
}

/* a + b >= value fails exactly if, for some i, a <= i and b < value - i. */
static void imply_sum(struct totalizer *totalizer, int guard, const struct counter *a,
                      const struct counter *b, int32_t value)
{
    int32_t first = divide_up(value - b->most * b->unit, a->unit);
    int32_t last = divide_up(value, a->unit) - 1;
    first = first > 0 ? first - 1 : 0;
    last = last < a->most ? last : a->most;
    totalizer->clauses += last - first + 1;
    for (int32_t i = first; totalizer->cnf && i <= last; i++)
        qv_cnf_clause(totalizer->cnf, -guard, reaches(a, (i + 1) * a->unit),
                      reaches(b, value - i * a->unit), 0);
}

static struct counter count(struct totalizer *totalizer, const struct qv_leaf *leaves, size_t size)
{
    if (size == 0)
        return (struct counter){.unit = 1};
    if (size == 1)
        return (struct counter){leaves->weight, leaves->count, 1, leaves->count, leaves->literals};
    struct counter a = count(totalizer, leaves, size / 2);
    struct counter b = count(totalizer, leaves + size / 2, size - size / 2);
    int32_t unit = common_divisor(a.unit, b.unit);
    int32_t largest = a.most * a.unit + b.most * b.unit;
    int32_t first = divide_up(totalizer->least - (totalizer->total - largest), unit);
    int32_t last = divide_up(totalizer->most < largest ? totalizer->most : largest, unit);
    struct counter sum = {unit, largest / unit, first > 1 ? first : 1, last, NULL};
    int *literals = NULL;
    if (totalizer->cnf)
        literals = QV_NEW(totalizer->arena, int, (size_t)(last - sum.first + 1));
    if (!literals)
        totalizer->cnf = NULL;
    for (int32_t k = sum.first; k <= last && totalizer->clauses <= totalizer->limit; k++) {
        int literal = 0;
        if (literals)
            literal = literals[k - sum.first] = qv_cnf_variable(totalizer->cnf);
        if (literals && k > sum.first)
            qv_cnf_clause(totalizer->cnf, -literal, literal - 1, 0, 0);
        imply_sum(totalizer, literal, &a, &b, k * unit);
    }
    sum.literals = literals;
    return sum;
}

static int by_weight(const void *a, const void *b)
{
    const struct qv_leaf *p = a;
    const struct qv_leaf *q = b;
    if (p->weight != q->weight)
        return p->weight < q->weight ? -1 : 1;
    return (abs(*p->literals) > abs(*q->literals)) - (abs(*p->literals) < abs(*q->literals));
}

static double run(struct qv_cnf *cnf, const struct qv_demands *demands, struct qv_arena *arena,
                  double limit)
{
    struct totalizer totalizer = {cnf, arena, INT32_MAX, 0, demands->total, 0, limit};
    for (size_t d = 0; d < demands->count; d++) {
        int32_t least = demands->demands[d].least;
        totalizer.least = least < totalizer.least ? least : totalizer.least;
        totalizer.most = least > totalizer.most ? least : totalizer.most;
    }
    /* Equal weights side by side count in a larger unit. */
    qsort(demands->leaves, demands->leaf_count, sizeof *demands->leaves, by_weight);
    size_t half = demands->leaf_count / 2;
    struct counter a = count(&totalizer, demands->leaves, half);
    struct counter b = count(&totalizer, demands->leaves + half, demands->leaf_count - half);
    for (size_t d = 0; d < demands->count; d++)
        imply_sum(&totalizer, demands->demands[d].guard, &a, &b, demands->demands[d].least);
    return totalizer.clauses;
}

double qv_totalizer_clauses(const struct qv_demands *demands, double limit)
{
    return run(NULL, demands, NULL, limit);
}

void qv_totalizer_encode(struct qv_cnf *cnf, const struct qv_demands *demands,
                         struct qv_arena *arena)
{
    run(cnf, demands, arena, INFINITY);
}
