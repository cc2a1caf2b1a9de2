/* The engine `craft`: a loop's solver, run on M-zonotopes (Mueller et al., PLDI 2023).
 *
 * The generators of the inputs are shared, so each set here is really one set per input, and all
 * that follows holds for each of them. */
#ifndef QV_EQUILIBRIUM_CRAFT_H
#define QV_EQUILIBRIUM_CRAFT_H

#include "equilibrium/system.h"
#include "zonotope/basis.h"

struct qv_craft {
    struct qv_system *system;
    struct qv_zonotope state; /* after qv_craft_contain, it holds the fixed point */
    struct qv_zonotope sums, outer;
    struct qv_zonotope drive;    /* P x + p */
    struct qv_zonotope_map step; /* V z + the drive */
    struct qv_zonotope_basis basis;
    struct qv_range *known; /* of each v, from all the sets so far */
};

/* In the system's arena. False if that runs out. */
bool qv_craft_init(struct qv_craft *craft, struct qv_system *system);

/* Takes Peaceman-Rachford steps until a set comes to lie in an earlier one. False if none does. */
bool qv_craft_contain(struct qv_craft *craft);

/* Takes forward-backward steps with one set of lines, until what came from earlier ones has shrunk
 * to the share `left`. Then narrows `known`. */
void qv_craft_tighten(struct qv_craft *craft, double left);

void qv_craft_run(struct qv_query *query);

#endif
