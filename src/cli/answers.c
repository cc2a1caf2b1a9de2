#include "cli/answers.h"

#include "cli/print.h"
#include "verify/inquiry/aim.h"
#include "verify/inquiry/rivalry.h"

enum { MOST_SHOWN = 64 };

static void print_aim(FILE *stream, const struct qv_plan *plan)
{
    const struct qv_option *constraints = &plan->options->subject_to;
    qv_print_label(stream, plan->aim->maximize ? "maximise" : "minimise");
    qv_print_text(stream, plan->aim->text);
    fputs(plan->property.logits ? ", on the logits\n" : "\n", stream);
    for (size_t k = 0; k < constraints->count; k++) {
        qv_print_label(stream, k ? "" : "given");
        qv_print_text(stream, constraints->texts[k]);
        fputc('\n', stream);
    }
    if (plan->row_count && !plan->units.radius_count && !plan->options->fix.count) {
        qv_print_label(stream, "note");
        fputs("without --eps the region is the whole range, not the samples' surroundings\n",
              stream);
    }
    if (plan->property.logits || qv_plan_graph(plan)->head.softmax == QV_SOFTMAX_NONE)
        return;
    qv_print_label(stream, "note");
    fputs("bounds behind a softmax are weaker; --scores logits optimises before it\n", stream);
}

static void print_rivalry(FILE *stream, const struct qv_plan *plan)
{
    const struct qv_rivalry *rivalry = plan->rivalry;
    const struct qv_plan *other = rivalry->others[0];
    qv_print_label(stream, "other");
    qv_print_text(stream, rivalry->source.path);
    fprintf(stream, " (%s, sha256 %.12s) under %s", qv_plan_model(other)->format,
            qv_plan_model(other)->sha256, qv_rivalry_runtime(rivalry));
    if (other->subject.profiles[0].requantised)
        fprintf(stream, ", requantised to %s bits", plan->options->other_bits.text);
    fputc('\n', stream);
    qv_print_label(stream, "input");
    fprintf(stream, "the first model's %s%s\n", qv_type_name(plan->units.port.type),
            rivalry->matches[0].adapter->count > 1
                ? "; the other gets the same real values in its own type and order"
                : ", for both");
    qv_print_label(stream, "property");
    if (plan->options->tolerance.text)
        fprintf(stream, "no output differs by more than %s", plan->options->tolerance.text);
    else
        fputs("equal classes (the lowest index wins a tie)", stream);
    fputs(plan->property.logits ? ", on the logits\n" : "\n", stream);
}

void qv_answers_question(FILE *stream, const struct qv_plan *plan)
{
    (plan->aim ? print_aim : print_rivalry)(stream, plan);
}

void qv_answers_heading(FILE *stream, const struct qv_plan *plan)
{
    if (plan->aim)
        fprintf(stream, "\n%6s %5s %9s  %-10s %13s %13s %8s\n", "row", "label", "eps", "status",
                "value", "bound", "seconds");
    else
        fprintf(stream, "\n%6s %5s %9s  %-10s %-9s %-20s %8s\n", "row", "class", "eps", "verdict",
                "engine", plan->options->tolerance.text ? "difference" : "other class", "seconds");
}

void qv_answers_cells(FILE *stream, const struct qv_plan *plan, const struct qv_result *result)
{
    char cell[2 * sizeof(struct qv_numeral) + 4] = "-";
    fprintf(stream, "%9s  ",
            isinf(result->radius.value) ? "free" : qv_numeral(result->radius.value, 4).text);
    if (plan->aim) {
        fprintf(stream, "%-10s %13s %13s", qv_aim_status(result->outcome),
                qv_numeral(result->value, 7).text, qv_numeral(result->bound, 7).text);
        return;
    }
    if (plan->options->tolerance.text)
        snprintf(cell, sizeof cell, "%s .. %s", qv_numeral(result->difference.lower, 4).text,
                 qv_numeral(result->difference.upper, 4).text);
    else if (result->rival != QV_NO_LABEL)
        snprintf(cell, sizeof cell, "%zu", result->rival);
    fprintf(stream, "%-10s %-9s %-20s", qv_outcome_name(result->outcome),
            result->engine ? result->engine : "-", cell);
}

static void print_point(FILE *stream, const struct qv_plan *plan, const double *point)
{
    const struct qv_aim *aim = plan->aim;
    size_t shown = 0;
    for (size_t i = 0; i < plan->units.size; i++)
        shown += aim->fixing[i] == QV_FIX_NONE && aim->group_of[i] == QV_NO_GROUP;
    for (size_t i = 0; shown <= MOST_SHOWN && i < plan->units.size; i++)
        if (aim->fixing[i] == QV_FIX_NONE && aim->group_of[i] == QV_NO_GROUP)
            fprintf(stream, " x[%zu]=%s", i, qv_numeral(point[i], 7).text);
    for (size_t g = 0; aim->group_count <= MOST_SHOWN && g < aim->group_count; g++)
        for (size_t k = 0; k < aim->groups[g].count; k++)
            if (point[aim->groups[g].members[k]] == aim->hot)
                fprintf(stream, "%s %zu", g ? "" : " choices", k);
}

void qv_answers_points(FILE *stream, const struct qv_plan *plan, const struct qv_result *result,
                       const double *payload)
{
    const struct qv_aim *aim = plan->aim;
    if (aim->wanted == 1 && plan->units.size > MOST_SHOWN && !aim->group_count &&
        !plan->options->fix.count)
        return;
    for (size_t k = 0; k < result->points; k++) {
        fprintf(stream, "%33zu. %13s ", k + 1, qv_numeral(payload[k], 7).text);
        print_point(stream, plan, payload + aim->wanted + k * plan->units.size);
        fputc('\n', stream);
    }
}
