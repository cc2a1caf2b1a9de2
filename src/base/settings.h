/* What steers the engines, and what they count. One row declares each. */
#ifndef QV_BASE_SETTINGS_H
#define QV_BASE_SETTINGS_H

#include <stddef.h>
#include <stdint.h>

/* X(name, initial, least, most, choices, help). With `choices`, words joined by '|', the value is
 * the position of a word. Each row is also the option --name, with '-' for '_'. */
#define QV_SETTINGS(X)                                                                             \
    X(bounds, QV_BOUNDS_AUTO, 0, 5, "interval|deeppoly|fastc2v|lp|optc2v|auto",                    \
      "where neuron bounds come from; auto is deeppoly for mip and sat, and their own for lp and " \
      "optc2v")                                                                                    \
    X(lp_steps, 40, 1, 100000, NULL, "steps that lp and optc2v spend on each bound")               \
    X(branching, QV_BRANCHING_AUTO, 0, 2, "auto|neurons|inputs", "what branch splits first")       \
    X(vectors, 0, 0, 2, "avx512|avx2|portable", "the widest vector instructions in kernels")       \
    X(incremental, 1, 0, 1, "off|on", "whether enumeration recomputes only the cells that change") \
    X(formulation, QV_FORMULATION_BIGM, 0, 2, "bigm|ideal|extended", "how mip encodes a neuron")   \
    X(cuts, QV_CUTS_AUTO, 0, 3, "none|root|tree|auto",                                             \
      "where mip separates cuts; auto is root for ideal and none otherwise")                       \
    X(cut_family, QV_FAMILY_ALL, 0, 4, "all|step|relu|max|simplex", "which cuts mip separates")    \
    X(root_rounds, 20, 0, 1000, NULL, "most rounds of cuts at mip's root")                         \
    X(tree_rounds, 1, 0, 1000, NULL, "most rounds of cuts at each of mip's other nodes")           \
    X(round_cuts, 200, 1, 100000, NULL, "most cuts in one round")                                  \
    X(step_binaries, 16, 2, 65536, NULL,                                                           \
      "most steps that get a binary each in the ideal and extended formulations")                  \
    X(tighten, QV_CUTS_TREE, 0, 2, "none|root|tree",                                               \
      "where mip narrows neurons from the dual gap")                                               \
    X(strong_branching, 0, 0, 100, NULL, "candidates that mip tries before it branches")           \
    X(warm_start, 1, 0, 1, "off|on", "whether mip starts with the attack")                         \
    X(root_bound, QV_SWITCH_AUTO, 0, 2, "off|on|auto",                                             \
      "whether mip measures its root relaxation; auto skips a large one unless cuts are asked "    \
      "for")

enum { QV_SWITCH_OFF, QV_SWITCH_ON, QV_SWITCH_AUTO };
enum { QV_FORMULATION_BIGM, QV_FORMULATION_IDEAL, QV_FORMULATION_EXTENDED };
enum { QV_CUTS_NONE, QV_CUTS_ROOT, QV_CUTS_TREE, QV_CUTS_AUTO };
enum { QV_FAMILY_ALL, QV_FAMILY_STEP, QV_FAMILY_RELU, QV_FAMILY_MAX, QV_FAMILY_SIMPLEX };
enum { QV_BRANCHING_AUTO, QV_BRANCHING_NEURONS, QV_BRANCHING_INPUTS };
enum qv_bounds {
    QV_BOUNDS_INTERVAL,
    QV_BOUNDS_DEEPPOLY,
    QV_BOUNDS_FASTC2V,
    QV_BOUNDS_LP,
    QV_BOUNDS_OPTC2V,
    QV_BOUNDS_AUTO
};

struct qv_settings {
#define X(name, initial, least, most, choices, help) int name;
    QV_SETTINGS(X)
#undef X
};

static inline struct qv_settings qv_settings_initial(void)
{
#define X(name, initial, least, most, choices, help) .name = (initial),
    return (struct qv_settings){QV_SETTINGS(X)};
#undef X
}

/* X(name, help) */
#define QV_COUNTERS(X)                                           \
    X(nodes, "search nodes")                                     \
    X(lp_iterations, "simplex pivots")                           \
    X(root_cuts, "cuts added at a root")                         \
    X(tree_cuts, "cuts added below a root")                      \
    X(separation_microseconds, "CPU time spent on finding cuts") \
    X(solver_reuses, "searches of sat on a kept solver")         \
    X(evaluations, "inputs evaluated exactly")

struct qv_counters {
#define X(name, help) uint64_t name;
    QV_COUNTERS(X)
#undef X
};

#endif
