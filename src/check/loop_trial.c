/* Ranges of a loop that prove themselves.
 *
 * Take one input p and any other x, and let the source move along the line from that of p to that
 * of x. The fixed point moves continuously. A bound without facts holds all the way: its part on
 * the source is linear and holds at both ends, and so do the first ranges, which hold on the
 * source's whole box. So if the fixed point starts within the assumed ranges, and lies strictly
 * inside them whenever it lies within them, it never reaches their edge. */
#include "check/loop.h"

enum { BEFORE, ASSUMED };

/* The ranges of the inputs were rounded outward by less than a unit. No step has assumed anything
 * yet, as that lays out every node, so p is within all other ranges too. */
static void fix_inputs_at_middle(struct qv_checker *checker)
{
    for (uint32_t v = 0; v < checker->inputs; v++) {
        int64_t middle = (checker->lower[v] + checker->upper[v]) >> 1;
        if (checker->variables[v].integer)
            middle &= -((int64_t)1 << checker->variables[v].scale);
        if (checker->variables[v].integer || checker->upper[v] - checker->lower[v] > 2)
            qv_check_narrow(checker, v, middle, middle);
    }
}

static void read_ends(const struct qv_checker *checker, qv_id id, int which)
{
    for (size_t i = 0; i < checker->graph->nodes[id].size; i++) {
        checker->nodes[id].loop->ends[i][which][0] = checker->lower[checker->nodes[id].first + i];
        checker->nodes[id].loop->ends[i][which][1] = checker->upper[checker->nodes[id].first + i];
    }
}

/* The assumed ranges are widened to take in the fixed point of p. */
size_t qv_check_begin_trial(struct qv_checker *checker, qv_id id, struct qv_box trial)
{
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    read_ends(checker, id, BEFORE);
    size_t mark = qv_check_open(checker);
    fix_inputs_at_middle(checker);
    if (!qv_check_propagate(checker, id))
        qv_reject(checker, "the middle of the region cannot be enclosed");
    read_ends(checker, id, ASSUMED);
    qv_check_undo(checker, mark);

    mark = qv_check_open(checker);
    for (size_t i = 0; i < checker->graph->nodes[id].size; i++) {
        uint32_t v = checker->nodes[id].first + (uint32_t)i;
        int scale = checker->variables[v].scale;
        const int64_t *middle = loop->ends[i][ASSUMED];
        qv_check_narrow(checker, v,
                        qv_wide_min(qv_times_floor(trial.lower[i], 1, scale), middle[0]),
                        qv_wide_max(qv_times_ceiling(trial.upper[i], 1, scale), middle[1]));
        qv_check_step(checker, qv_check_element(checker, id, i));
    }
    read_ends(checker, id, ASSUMED);
    return mark;
}

bool qv_check_end_trial(struct qv_checker *checker, qv_id id, size_t mark)
{
    const struct qv_check_loop *loop = checker->nodes[id].loop;
    size_t size = checker->graph->nodes[id].size;
    bool inside = !checker->refuted;
    for (size_t i = 0; i < size; i++) {
        const int64_t *assumed = loop->ends[i][ASSUMED];
        const int64_t *before = loop->ends[i][BEFORE];
        inside &=
            checker->lower[checker->nodes[id].first + i] > assumed[0] || assumed[0] == before[0];
        inside &=
            checker->upper[checker->nodes[id].first + i] < assumed[1] || assumed[1] == before[1];
    }
    read_ends(checker, id, ASSUMED);
    qv_check_undo(checker, mark);
    for (size_t i = 0; inside && i < size; i++) {
        qv_check_narrow(checker, checker->nodes[id].first + (uint32_t)i, loop->ends[i][ASSUMED][0],
                        loop->ends[i][ASSUMED][1]);
        qv_check_step(checker, qv_check_element(checker, id, i));
    }
    return inside ||
           qv_reject(checker, "the trial ranges of node %u do not map into themselves", id);
}
