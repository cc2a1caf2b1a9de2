#include "differential/forgery.h"

#include "support/proofs.h"

static void move_goal(struct qv_query *query, struct qv_goal *goal, double least)
{
    struct qv_row *rows = qv_arena_copy(&query->arena, goal->rows, goal->row_count, sizeof *rows);
    int finer = qv_random_between(&query->random, 4, 20);
    for (struct qv_row *row = rows; row < rows + goal->row_count; row++) {
        double size = fabs(row->constant);
        for (const struct qv_entry *entry = row->entries; entry < row->entries + row->count;
             entry++)
            size += qv_range_magnitude(qv_ranges_at(&query->ranges, entry->node, entry->index));
        row->constant += row->integer ? ceil(-least) + 1 : ldexp(size, -finer) - least;
    }
    goal->rows = rows;
}

bool forgery_fails(const struct plants *plants, struct qv_query *query,
                   const struct qv_engine *engine, uint64_t *forged, struct qv_error *fault)
{
    static const struct qv_comparison never = {.constant = 1};
    static const struct qv_violation impossible = {1, &never};
    const struct qv_query *whole = plants->query;
    struct qv_proof *proof = qv_proof_new(query);
    for (size_t g = 0; g < query->goal_count; g++)
        if (plants->goals[g].least <= 0 && query->goals[g].row_count > 0)
            move_goal(query, &query->goals[g], plants->goals[g].least);
    query->property = (struct qv_property){.violation_count = 1, .violations = &impossible};
    const char *name;
    struct qv_range margin;
    struct qv_turns turns = {.query = query,
                             .deadline = query->deadline,
                             .trust = QV_TRUST_CHECKED,
                             .engine = &name,
                             .margin = &margin};
    qv_turns_take(&turns, engine, query->deadline);
    struct qv_error rejection = {0};
    bool written = qv_query_done(query);
    bool accepted =
        written && proof_shows(proof, whole->graph,
                               (struct qv_box){whole->ranges.lower[0], whole->ranges.upper[0]},
                               &whole->property, &rejection);
    *forged += written;
    qv_proof_free(proof);
    query->proof = NULL;
    return !accepted ||
           qv_fail(fault, "forgery: the checker accepts a false proof by %s", engine->name);
}
