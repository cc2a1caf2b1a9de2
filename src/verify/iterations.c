#include "verify/iterations.h"

#include "verify/numbers.h"

static bool keep_fixed_point(const struct qv_graph *graph, const struct qv_options *options,
                             struct qv_error *error)
{
    if (options->splitting.text || options->step_size.text)
        return qv_fail(error, "--%s describes the solver of --iterations, which is not given",
                       options->splitting.text ? "splitting" : "step-size");
    return !graph->loops || !qv_graph_float32(graph) ||
           qv_fail(error,
                   "a fixed point has no meaning in the float32 of %s. Give --runtime real, or the "
                   "steps that the device takes with --iterations N",
                   qv_runtime_name(graph->runtime));
}

static bool read_iteration(const struct qv_options *options, struct qv_iteration *iteration,
                           struct qv_error *error)
{
    *iteration = (struct qv_iteration){options->iterations.whole,
                                       (enum qv_splitting)options->splitting.whole, 0};
    if (iteration->count < 1 || iteration->count > QV_MOST_ITERATIONS)
        return qv_fail(error, "--iterations takes 1 to %d steps, not %s", QV_MOST_ITERATIONS,
                       options->iterations.text);
    const char *text = options->step_size.text;
    const char *rest = text ? qv_number_scan(text, &iteration->step) : NULL;
    return !text || (rest && !*rest && iteration->step > 0) ||
           qv_fail(error, "--step-size takes a positive number, such as 0.05; not '%.60s'", text);
}

bool qv_iterations_apply(struct qv_profile *profile, const struct qv_options *options,
                         struct qv_unrolled *unrolled, struct qv_error *error)
{
    struct qv_iteration iteration;
    if (!options->iterations.text)
        return keep_fixed_point(profile->graph, options, error);
    if (!profile->graph->loops)
        return qv_fail(error, "--iterations applies to equilibrium models, and this has no loop");
    if (!read_iteration(options, &iteration, error))
        return false;
    bool made = qv_loop_unroll(profile->graph, iteration, unrolled, error);
    profile->unrolled = unrolled->graph;
    profile->iteration = iteration;
    if (made)
        profile->graph = profile->unrolled;
    return made || qv_fail_in(error, "--iterations");
}
