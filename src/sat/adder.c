/* A sum in binary, from full adders on the bits of equal value (Een and Sorensson, Translating
 * Pseudo-Boolean Constraints into SAT, 2006, section 5.4). */
#include "sat/cnf.h"

enum { BITS = 31, CLAUSES_PER_ADDER = 14 };

static size_t bit_count(const struct qv_demands *demands)
{
    size_t count = 0;
    for (size_t k = 0; k < demands->leaf_count; k++)
        count += (size_t)demands->leaves[k].count *
                 (size_t)__builtin_popcount((unsigned)demands->leaves[k].weight);
    return count;
}

double qv_adder_clauses(const struct qv_demands *demands)
{
    return (double)(CLAUSES_PER_ADDER * (bit_count(demands) + BITS) + 2 * demands->count * BITS);
}

static int parity(struct qv_cnf *cnf, int a, int b, int c)
{
    int result = qv_cnf_variable(cnf);
    for (int row = 0; row < 8; row++)
        qv_cnf_clause(cnf, row & 1 ? -a : a, row & 2 ? -b : b, row & 4 ? -c : c,
                      __builtin_parity((unsigned)row) ? result : -result);
    return result;
}

static int majority(struct qv_cnf *cnf, int a, int b, int c)
{
    int result = qv_cnf_variable(cnf);
    for (int sign = -1; sign <= 1; sign += 2) {
        qv_cnf_clause(cnf, sign * a, sign * b, -sign * result, 0);
        qv_cnf_clause(cnf, sign * a, sign * c, -sign * result, 0);
        qv_cnf_clause(cnf, sign * b, sign * c, -sign * result, 0);
    }
    return result;
}

/* Adds the literals of one column, first in first out. Leaves their carries at the start of
 * `carries` and gives the column's digit. */
static int add_column(struct qv_cnf *cnf, int *column, size_t size, int *carries, size_t *carried)
{
    size_t next = 0;
    *carried = 0;
    while (size - next > 1) {
        int a = column[next++];
        int b = column[next++];
        int c = next < size ? column[next++] : -QV_CNF_TRUE;
        column[size++] = parity(cnf, a, b, c);
        carries[(*carried)++] = majority(cnf, a, b, c);
    }
    return next < size ? column[next] : -QV_CNF_TRUE;
}

/* From the top digit down, `level` implies that the digits left are at least those of the demand.
 */
static void compare(struct qv_cnf *cnf, const int *digits, struct qv_demand demand)
{
    int level = demand.guard;
    for (int bit = BITS; bit-- > 0;) {
        if (demand.least >> bit & 1) {
            qv_cnf_clause(cnf, -level, digits[bit], 0, 0);
        } else if (digits[bit] != -QV_CNF_TRUE) {
            int below = qv_cnf_variable(cnf);
            qv_cnf_clause(cnf, -level, digits[bit], below, 0);
            level = below;
        }
    }
}

void qv_adder_encode(struct qv_cnf *cnf, const struct qv_demands *demands, struct qv_arena *arena)
{
    size_t room = 2 * bit_count(demands) + 2;
    int *column = QV_NEW(arena, int, room);
    int *carries = QV_NEW(arena, int, room);
    if (!column || !carries)
        return;
    int digits[BITS];
    size_t carried = 0;
    for (int bit = 0; bit < BITS; bit++) {
        size_t size = 0;
        for (size_t k = 0; k < demands->leaf_count; k++) {
            const struct qv_leaf *leaf = &demands->leaves[k];
            for (int32_t i = 0; (leaf->weight >> bit & 1) && i < leaf->count; i++)
                column[size++] = leaf->literals[i];
        }
        for (size_t k = 0; k < carried; k++)
            column[size++] = carries[k];
        digits[bit] = add_column(cnf, column, size, carries, &carried);
    }
    for (size_t d = 0; d < demands->count; d++)
        compare(cnf, digits, demands->demands[d]);
}
