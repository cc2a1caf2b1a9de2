#include "optimize/problem.h"

static bool scores_whole(const struct qv_problem *problem)
{
    const struct qv_graph *graph = problem->graph;
    if (!qv_problem_softmax(problem))
        return graph->nodes[qv_graph_last(graph)].integer;
    return graph->head.after ? graph->head.after->integer : graph->head.softmax != QV_SOFTMAX_FLOAT;
}

bool qv_problem_whole(const struct qv_problem *problem)
{
    const struct qv_graph *graph = problem->graph;
    double largest = qv_max(qv_range_magnitude(graph->nodes[qv_graph_last(graph)].range), 0x1p16);
    for (size_t f = 0; f < problem->form_count; f++) {
        const struct qv_comparison *form = &problem->forms[f];
        double mass = 0;
        for (const struct qv_summand *s = form->summands; s < form->summands + form->count; s++) {
            if (s->weight != floor(s->weight) ||
                !(s->input ? graph->nodes[0].integer : scores_whole(problem)))
                return false;
            mass +=
                fabs(s->weight) *
                (s->input ? qv_range_magnitude(qv_box_at(problem->space.box, s->index)) : largest);
        }
        if (mass >= 0x1p52)
            return false;
    }
    return true;
}

double qv_problem_value(const struct qv_problem *problem, const double *input, const double *scores)
{
    double value = qv_form_value(problem->forms, input, scores);
    for (size_t f = 1; f < problem->form_count; f++) {
        double next = qv_form_value(&problem->forms[f], input, scores);
        value = problem->greatest ? qv_max(value, next) : qv_min(value, next);
    }
    return value;
}

double qv_problem_excess(const struct qv_problem *problem, const double *input,
                         const double *scores)
{
    double least = INFINITY;
    for (size_t k = 0; k < problem->case_count; k++) {
        double sum = 0;
        for (size_t c = 0; c < problem->cases[k].count; c++) {
            const struct qv_comparison *comparison = &problem->cases[k].comparisons[c];
            double value = qv_form_value(comparison, input, scores);
            sum += value == 0 && comparison->strict ? DBL_MIN : qv_max(value, 0);
        }
        least = qv_min(least, sum);
    }
    return least;
}

enum qv_truth qv_problem_feasible(const struct qv_problem *problem, struct qv_box input,
                                  struct qv_box scores)
{
    struct qv_property cases = {.violation_count = problem->case_count,
                                .violations = problem->cases};
    return qv_property_broken(&cases, input, scores, qv_problem_outputs(problem));
}

static double form_least(const struct qv_comparison *form, struct qv_box input,
                         struct qv_box scores)
{
    double least = 0;
    double mass = 0;
    bool whole = true;
    for (const struct qv_summand *s = form->summands; s < form->summands + form->count; s++) {
        struct qv_box box = s->input ? input : scores;
        double end = (s->weight > 0 ? box.lower : box.upper)[s->index];
        least += s->weight * end;
        mass += fabs(s->weight * end);
        whole &= s->weight == floor(s->weight) && end == floor(end);
    }
    if (!whole || mass >= 0x1p53)
        least -= mass * (double)(form->count + 2) * 0x1p-52;
    return isnan(least) ? -INFINITY : least;
}

double qv_problem_least(const struct qv_problem *problem, struct qv_box input, struct qv_box scores)
{
    double least = form_least(problem->forms, input, scores);
    for (size_t f = 1; f < problem->form_count; f++) {
        double next = form_least(&problem->forms[f], input, scores);
        least = problem->greatest ? qv_max(least, next) : qv_min(least, next);
    }
    return least;
}

struct qv_box qv_problem_scores(const struct qv_problem *problem, const struct qv_ranges *ranges,
                                double *room)
{
    qv_id last = qv_graph_last(problem->graph);
    size_t size = qv_problem_outputs(problem);
    struct qv_box logits = {ranges->lower[last], ranges->upper[last]};
    if (!qv_problem_softmax(problem))
        return logits;
    qv_head_enclose(&problem->graph->head, logits.lower, logits.upper, size, room, room + size);
    return (struct qv_box){room, room + size};
}
