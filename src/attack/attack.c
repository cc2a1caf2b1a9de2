#include "attack/attack.h"

#include "attack/gradient.h"

void qv_attack_run(struct qv_query *query)
{
    static const struct qv_gradient_effort efforts[] = {{4, 3, 0}, {24, 9, 0}, {80, 3, 2}};
    for (size_t k = 0; k < QV_COUNT(efforts) && !qv_query_done(query); k++)
        qv_gradient_attack(query, efforts[k]);
}
