#include "ir/hoist.h"
#include "ir/evaluate.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

Test(hoist, keeps_every_output)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct instance instance = instance_new(FAMILY_CONV, seed);
        struct qv_error error = {0};
        struct qv_graph *hoisted;
        cr_assert(qv_hoist_pools(instance.graph, &hoisted, &error));
        cr_assert_not_null(hoisted);
        cr_assert_lt(hoisted->elements, instance.graph->elements);
        double **before = qv_values_new(instance.graph, &hoisted->arena);
        double **after = qv_values_new(hoisted, &hoisted->arena);
        after[0] = memcpy(before[0], instance.lower, 9 * sizeof(double));
        qv_id last = qv_graph_last(hoisted);
        bool same = true;
        do {
            qv_evaluate(instance.graph, before);
            qv_evaluate(hoisted, after);
            for (size_t j = 0; j < hoisted->nodes[last].size; j++)
                same &= before[last][j] == after[last][j];
        } while (instance_next(&instance, before[0]));
        cr_assert(same, "seed %d", (int)seed);
        qv_graph_free(hoisted);
        instance_free(&instance);
    }
}
