/* The search of the solver itself, on a program that is no network. */
#include "mip/solver.h"

#include "base/random.h"

#include <criterion/criterion.h>

enum { ITEMS = 10 };

struct local_adviser {
    struct qv_advice advice;
    double lower[ITEMS], upper[ITEMS], urgency[ITEMS];
    int cuts;
};

/* Says that the items which a node has fixed stay as they are, which is false everywhere else. */
static const struct qv_advice *repeat_branches(void *context, const struct qv_relaxation *node)
{
    struct local_adviser *adviser = context;
    struct qv_rows *cuts = &adviser->advice.cuts;
    double taken = 0;
    int fixed = 0;
    qv_rows_keep(cuts, 0);
    for (int c = 0; c < ITEMS; c++) {
        adviser->lower[c] = node->lower[c];
        adviser->upper[c] = node->upper[c];
        if (node->lower[c] < node->upper[c] || !node->in_tree || node->round > 0)
            continue;
        qv_rows_add(cuts, c, node->lower[c] > 0 ? 1 : -1);
        taken += node->lower[c];
        fixed++;
    }
    if (fixed > 0)
        qv_rows_end(cuts, qv_at_least(taken));
    adviser->cuts += fixed > 0;
    return &adviser->advice;
}

/* Some subset of the weights has the sum that is asked for. */
static struct qv_program subset_sum(struct qv_random *random)
{
    struct qv_program program = {0};
    double sum = 0;
    for (int c = 0; c < ITEMS; c++)
        qv_program_column(&program, (struct qv_range){0, 1}, QV_INTEGER);
    for (int c = 0; c < ITEMS; c++) {
        double weight = qv_random_between(random, 1000, 3000);
        qv_rows_add(&program.rows, c, weight);
        sum += weight * qv_random_below(random, 2);
    }
    qv_program_require(&program, qv_exactly(sum));
    return program;
}

Test(solver, a_cut_stays_below_the_node_that_it_was_made_for)
{
    struct qv_random random = {0};
    struct local_adviser adviser = {0};
    adviser.advice = (struct qv_advice){
        .lower = adviser.lower, .upper = adviser.upper, .urgency = adviser.urgency};
    double start[ITEMS] = {0};
    for (int round = 0; round < 6; round++) {
        struct qv_program program = subset_sum(&random);
        struct qv_counters counters = {0};
        struct qv_solver *solver = qv_solver_new(&program, &counters);
        struct qv_solver_task search = {
            .cutoff = 1, .start = start, .advise = repeat_branches, .context = &adviser};
        double solution[ITEMS];
        cr_assert_eq(qv_solver_search(solver, &search, solution), QV_ANSWER_FOUND, "round %d",
                     round);
        qv_solver_free(solver);
        qv_program_release(&program);
    }
    qv_rows_release(&adviser.advice.cuts);
    cr_assert_gt(adviser.cuts, 20);
}
