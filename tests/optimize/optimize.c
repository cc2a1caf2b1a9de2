#include "optimize/optimize.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "optimize/deviation.h"
#include "optimize/quest.h"
#include "support/auto.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <string.h>

enum { WANTED = 3, GROUP = 3, MOST_SCORES = 64 };

struct puzzle {
    struct instance instance;
    struct qv_problem problem;
    bool whole[MOST_INPUTS];
    size_t group_of[MOST_INPUTS], members[MOST_INPUTS];
    struct qv_one_hot groups[MOST_INPUTS];
    struct qv_summand summands[5];
    struct qv_comparison form, constraint;
    struct qv_violation only_case;
};

static void make_groups(struct puzzle *puzzle)
{
    struct qv_space *space = &puzzle->problem.space;
    if (!qv_range_inside((struct qv_range){0, 1}, puzzle->instance.graph->nodes[0].range))
        return;
    space->group_count = space->size / GROUP;
    for (size_t i = 0; i < space->size; i++) {
        puzzle->members[i] = i;
        puzzle->group_of[i] = i / GROUP < space->group_count ? i / GROUP : QV_NO_GROUP;
        puzzle->groups[i / GROUP] = (struct qv_one_hot){GROUP, puzzle->members + i - i % GROUP};
        puzzle->instance.lower[i] = 0;
        puzzle->instance.upper[i] = 1;
    }
}

static void make_puzzle(struct puzzle *puzzle, enum family family, uint64_t seed)
{
    *puzzle = (struct puzzle){.instance = instance_new(family, seed)};
    const struct instance *instance = &puzzle->instance;
    struct qv_box box = {instance->lower, instance->upper};
    size_t size = instance->graph->nodes[0].size;
    memset(puzzle->whole, true, sizeof puzzle->whole);
    puzzle->problem = (struct qv_problem){
        .graph = instance->graph,
        .logits = seed % 8 != 6,
        .space = {size, box, false, puzzle->whole, 0, puzzle->groups, puzzle->group_of},
        .witness = box,
        .form_count = 1,
        .forms = &puzzle->form,
        .case_count = 1,
        .cases = &puzzle->only_case,
        .wanted = seed % 3 ? WANTED : 1,
        .unit = 1};
    if (seed % 2)
        make_groups(puzzle);
    uint32_t last = (uint32_t)size - 1;
    const struct qv_summand summands[] = {
        {false, 0, 2}, {false, 1, -1}, {true, 0, 1}, {true, 0, 1}, {true, last, -1}};
    memcpy(puzzle->summands, summands, sizeof summands);
    puzzle->form = (struct qv_comparison){2 + seed % 2, puzzle->summands, 0, false};
    puzzle->constraint = (struct qv_comparison){
        2, puzzle->summands + 3, instance->lower[last] - instance->lower[0], seed % 5 == 0};
    puzzle->problem.gap_given = !qv_problem_whole(&puzzle->problem);
    puzzle->problem.gap = puzzle->problem.gap_given ? 1e-4 : 0;
    puzzle->only_case = (struct qv_violation){seed % 4 > 0, &puzzle->constraint};
}

/* Infinite for an input that is not feasible. */
static double value_at(const struct puzzle *puzzle, const double *x, double **values)
{
    const struct qv_graph *graph = puzzle->instance.graph;
    size_t size = graph->nodes[0].size;
    double excess = x[0] - x[size - 1] + puzzle->constraint.constant;
    if (puzzle->only_case.count && excess + puzzle->constraint.strict > 0)
        return INFINITY;
    for (size_t g = 0; g < puzzle->problem.space.group_count; g++)
        if (x[GROUP * g] + x[GROUP * g + 1] + x[GROUP * g + 2] != 1)
            return INFINITY;
    double scores[MOST_SCORES];
    const double *y = values[qv_graph_last(graph)];
    memcpy(values[0], x, size * sizeof *x);
    cr_assert_eq(qv_evaluate(graph, values), QV_NO_NODE);
    if (!puzzle->problem.logits) {
        qv_head_apply(&graph->head, y, qv_problem_outputs(&puzzle->problem), scores);
        y = scores;
    }
    return 2 * y[0] - y[1] + (puzzle->form.count > 2 ? x[0] : 0);
}

static void ignore(void *context, const struct qv_optimum *optimum)
{
    (void)context;
    (void)optimum;
}

static bool check_puzzle(enum family family, uint64_t seed, enum qv_sweeping sweeping,
                         const char *engines)
{
    struct puzzle puzzle;
    make_puzzle(&puzzle, family, seed);
    struct qv_arena arena = {0};
    double **values = qv_values_new(puzzle.instance.graph, &arena);
    double best[WANTED + 1] = {INFINITY, INFINITY, INFINITY};
    double x[MOST_INPUTS];
    memcpy(x, puzzle.instance.lower, sizeof x);
    do {
        best[WANTED] = value_at(&puzzle, x, values);
        qsort(best, WANTED + 1, sizeof *best, qv_compare_doubles);
    } while (instance_next(&puzzle.instance, x));

    struct qv_optimum optimum = {.values = (double[WANTED]){0},
                                 .points = (double[WANTED * MOST_INPUTS]){0}};
    struct qv_optimizer optimizer = {.settings = qv_settings_initial(),
                                     .random = {seed},
                                     .deadline = qv_now() + 0.5,
                                     .sweeping = sweeping,
                                     .context = (void *)engines,
                                     .decide = decide_with,
                                     .publish = ignore};
    qv_optimize(&puzzle.problem, &optimizer, &optimum);
    cr_assert_leq(optimum.bound, best[0], "family %d, seed %ju", family, (uintmax_t)seed);
    for (size_t k = 0; k < puzzle.problem.wanted; k++) {
        double value = k < optimum.count ? optimum.values[k] : INFINITY;
        double gap = puzzle.problem.gap * qv_max(1, isfinite(value) ? fabs(value) : 0);
        if (k < optimum.count)
            cr_assert_eq(value,
                         value_at(&puzzle, optimum.points + k * puzzle.problem.space.size, values));
        cr_assert(value >= best[k] && (!optimum.settled || value <= best[k] + gap),
                  "family %d, seed %ju: point %zu has %g, not %g", family, (uintmax_t)seed, k,
                  value, best[k]);
    }
    qv_arena_release(&arena);
    instance_free(&puzzle.instance);
    return optimum.settled;
}

static void check_families(enum qv_sweeping sweeping, const char *engines, size_t least)
{
    enum { SEEDS = 12 };
    size_t settled = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            settled += check_puzzle(family, seed, sweeping, engines);
    cr_expect_geq(settled, least, "%zu were settled", settled);
}

Test(optimize, sweeps_agree_with_enumeration)
{
    check_families(QV_SWEEP_ALWAYS, "interval", 76);
}

Test(optimize, decisions_agree_with_enumeration)
{
    check_families(QV_SWEEP_NEVER, "branch", 66);
}

Test(optimize, a_known_point_does_not_rule_out_the_reals_around_it)
{
    struct qv_model model = model_from_text("qnn 1\ninput x float32 shape 1 range 0 1\n"
                                            "output x float32\nend\n");
    struct qv_box box = {(double[]){0}, (double[]){1}};
    struct qv_problem problem = {
        .graph = model.graph,
        .space = {.size = 1, .box = box, .float32 = true, .whole = (bool[]){false}},
        .witness = box,
        .form_count = 1,
        .forms = &(struct qv_comparison){1, &(struct qv_summand){false, 0, 1}, 0, false},
        .case_count = 1,
        .cases = &(struct qv_violation){0},
        .wanted = 1};
    struct qv_optimizer optimizer = {.settings = qv_settings_initial(),
                                     .context = "branch",
                                     .decide = decide_with,
                                     .publish = ignore};
    struct qv_optimum optimum = {.values = (double[1]){0}, .points = (double[1]){0}};
    struct qv_quest quest = {.problem = &problem, .optimizer = &optimizer, .optimum = &optimum};
    cr_assert(qv_quest_init(&quest));
    cr_assert_eq(qv_quest_admit(&quest, (double[]){0.5}), 0.5);
    cr_expect_eq(qv_decision_ask(&quest, 0.75, INFINITY), QV_REPLY_FOUND);
    cr_expect_eq(qv_decision_ask(&quest, -0.25, INFINITY), QV_REPLY_NONE);
    qv_quest_release(&quest);
    qv_model_release(&model);
}

/* Logit 0 may be off by 1 either way, which moves its log-probability of about -20 as far. */
Test(optimize, log_probabilities_deviate_as_far_as_their_logits)
{
    struct qv_model model = model_from_text("qnn 2\ninput x float32 shape 2 range 0 1\n"
                                            "sum y real 2 each x 2 bias -20 0 band 1\n"
                                            "output y float32 softmax float 1 log\nend\n");
    struct qv_arena arena = {0};
    struct qv_ranges ranges;
    cr_assert(qv_ranges_init(&ranges, model.graph, &arena));
    qv_ranges_propagate(&ranges, model.graph, 1);
    const double *deviation = qv_deviation_of_scores(model.graph, &ranges, false, &arena);
    cr_expect(!deviation || deviation[0] >= 2);
    qv_arena_release(&arena);
    qv_model_release(&model);
}
