/* Once a set holds the fixed point, so does its image under any solver's step, which leaves that
 * point where it is. The sets then shrink, and each is tried on the goals. */
#include "equilibrium/craft.h"

#include "ir/loop.h"

#include <string.h>

enum {
    ROOM = 8, /* generators per neuron, beyond the shared ones */
    MOST_ROUNDS = 30,
    MOST_STEPS = 200, /* in one round */
};

/* Another round follows one that took this share off the ranges. */
#define WORTHWHILE 1e-3

/* Some of the system's equations, as a map of z. */
static struct qv_zonotope_map map_of(const struct qv_system *system, size_t first,
                                     struct qv_zonotope *offset)
{
    size_t count = offset->generators.rows;
    for (size_t r = 0; r < count; r++) {
        memcpy(qv_matrix_row(&offset->generators, r), qv_matrix_row(&system->weights, first + r),
               system->z_at * sizeof(double));
        offset->centre[r] = system->constant[first + r];
        offset->box[r] = system->slop[first + r];
    }
    qv_zonotope_measure(offset);
    return (struct qv_zonotope_map){{count, system->neurons, system->weights.stride,
                                     qv_matrix_row(&system->weights, first) + system->z_at},
                                    0,
                                    offset};
}

bool qv_craft_init(struct qv_craft *craft, struct qv_system *system)
{
    struct qv_arena *arena = &system->arena;
    size_t size = system->neurons;
    *craft = (struct qv_craft){.system = system,
                               .state = qv_zonotope_new(arena, size, system->z_at, ROOM * size),
                               .sums = qv_zonotope_new(arena, size, system->z_at, ROOM * size),
                               .outer = qv_zonotope_new(arena, size, system->z_at, size),
                               .drive = qv_zonotope_new(arena, size, system->z_at, 0),
                               .known = QV_NEW(arena, struct qv_range, size)};
    craft->basis = qv_zonotope_basis_new(arena, &craft->state);
    if (qv_arena_failed(arena))
        return false;
    craft->step = map_of(system, 0, &craft->drive);
    for (size_t i = 0; i < size; i++)
        craft->known[i] = QV_EVERYTHING;
    return true;
}

static void narrow_known(struct qv_craft *craft)
{
    qv_zonotope_apply(&craft->step, &craft->state, &craft->sums);
    for (size_t i = 0; i < craft->system->neurons; i++)
        craft->known[i] = qv_range_meet(qv_zonotope_range(&craft->sums, i), craft->known[i]);
}

/* The oldest generators have shrunk most, so little is lost by consolidating them. */
static void make_room(struct qv_craft *craft)
{
    size_t size = craft->system->neurons;
    size_t own = qv_zonotope_own(&craft->state);
    if (own <= (ROOM - 2) * size)
        return;
    qv_zonotope_basis_fit(&craft->basis, &craft->state, own - size);
    qv_zonotope_consolidate(&craft->state, own - size, &craft->basis,
                            (struct qv_zonotope_growth){0, 0});
}

static double length_before(const struct qv_zonotope *zonotope, size_t end)
{
    double total = 0;
    for (size_t i = 0; i < zonotope->generators.rows; i++)
        total += qv_vector_length(qv_matrix_row(&zonotope->generators, i) + zonotope->shared,
                                  end - zonotope->shared);
    return total + qv_vector_length(zonotope->box, zonotope->generators.rows);
}

/* The share of a balanced step that is as long as the loop's own. */
static double damping(const struct qv_system *system)
{
    const struct qv_node *loop = &system->query->graph->nodes[system->loop];
    double least = 1;
    for (size_t i = 0; i < loop->size; i++)
        least = qv_min(loop->loop.step * qv_loop_operator(loop, i, i), least);
    return least;
}

/* Every step applies ReLU to the same v, that of the fixed point. While the lines stay, so does its
 * distance from them, and one generator per neuron serves all the steps. New ones for each step
 * could not cancel. */
void qv_craft_tighten(struct qv_craft *craft, double left)
{
    struct qv_zonotope *state = &craft->state;
    double share = damping(craft->system);
    make_room(craft);
    qv_zonotope_unbox(state);
    size_t first = state->generators.columns;
    double enough = left * length_before(state, first);
    qv_zonotope_resize(state, first + craft->system->neurons);
    narrow_known(craft);
    for (int step = 0; step < MOST_STEPS && !qv_query_expired(craft->system->query); step++) {
        if (step > 0)
            qv_zonotope_apply(&craft->step, state, &craft->sums);
        qv_zonotope_rectify_known(&craft->sums, craft->known, first);
        qv_zonotope_blend(state, &craft->sums, share);
        if (length_before(state, first) <= enough)
            break;
    }
    narrow_known(craft);
}

/* Room for the rows of one goal. */
struct rows {
    struct qv_zonotope offset, value;
};

static void bound_goals(const struct qv_craft *craft, struct rows *rows)
{
    struct qv_system *system = craft->system;
    struct qv_query *query = system->query;
    for (size_t g = 0; g < query->goal_count && !qv_query_expired(query); g++) {
        struct qv_goal *goal = &query->goals[g];
        if (goal->closed)
            continue;
        qv_system_aim(system, goal);
        struct qv_zonotope_map map = map_of(system, system->neurons, &rows->offset);
        qv_zonotope_apply(&map, &craft->state, &rows->value);
        for (size_t r = 0; r < goal->row_count && r < map.matrix.rows; r++)
            qv_query_raise(query, goal, qv_zonotope_range(&rows->value, r).lower);
    }
}

static void tighten(struct qv_craft *craft, struct rows *rows)
{
    struct qv_system *system = craft->system;
    struct qv_query *query = system->query;
    double before = INFINITY;
    for (int round = 0; round < MOST_ROUNDS && !qv_query_done(query) && !qv_query_expired(query);
         round++) {
        qv_craft_tighten(craft, ldexp(1, round < 6 ? -2 - round : -8));
        bound_goals(craft, rows);
        double width = qv_vector_length(craft->state.radius, system->neurons);
        if (!(width < before * (1 - WORTHWHILE)))
            break;
        before = width;
    }
    for (size_t i = 0; i < system->neurons; i++) {
        system->lower[i] = qv_max(craft->known[i].lower, system->lower[i]);
        system->upper[i] = qv_min(craft->known[i].upper, system->upper[i]);
    }
    qv_system_publish(system);
}

static void run_on(struct qv_system *system)
{
    struct qv_arena *arena = &system->arena;
    size_t count = system->size - system->neurons;
    struct rows rows = {qv_zonotope_new(arena, count, system->z_at, 0),
                        qv_zonotope_new(arena, count, system->z_at, ROOM * system->neurons)};
    struct qv_craft craft;
    if (qv_craft_init(&craft, system) && qv_craft_contain(&craft))
        tighten(&craft, &rows);
    else if (qv_arena_failed(arena))
        qv_query_give_up(system->query, "craft needs more than %zu MiB", arena->limit >> 20);
    else if (!qv_query_expired(system->query))
        qv_query_give_up(system->query, "no zonotope was found that the solver maps into itself");
}

void qv_craft_run(struct qv_query *query)
{
    qv_system_visit(query, run_on);
}
