#include "sat/cnf.h"

int qv_cnf_variable(struct qv_cnf *cnf)
{
    return ++cnf->variable_count;
}

void qv_cnf_clause(struct qv_cnf *cnf, int a, int b, int c, int d)
{
    const int literals[] = {a, b, c, d};
    for (size_t k = 0; k < QV_COUNT(literals); k++)
        if (literals[k] == QV_CNF_TRUE)
            return;
    for (size_t k = 0; k < QV_COUNT(literals); k++)
        if (literals[k] && literals[k] != -QV_CNF_TRUE)
            cnf->sink(cnf->context, literals[k]);
    cnf->sink(cnf->context, 0);
    cnf->clause_count++;
}
