#include "cli/listing.h"

#include "cli/answers.h"
#include "cli/print.h"

enum { WINDOW = 1 << 12 };

static bool searches_radii(const struct qv_listing *listing)
{
    return listing->plan->purpose == QV_PURPOSE_RADIUS;
}

bool qv_listing_init(struct qv_listing *listing, const struct qv_plan *plan)
{
    size_t count = qv_plan_count(plan);
    *listing = (struct qv_listing){.plan = plan, .window = count < WINDOW ? count : WINDOW};
    listing->waiting = QV_NEW(&listing->arena, struct qv_result, listing->window);
    listing->present = QV_NEW(&listing->arena, bool, listing->window);
    listing->by_radius =
        qv_arena_take(&listing->arena, plan->units.radius_count, sizeof *listing->by_radius);
    return !qv_arena_failed(&listing->arena);
}

void qv_listing_start(struct qv_listing *listing, FILE *stream)
{
    listing->stream = stream;
    if (stream && listing->plan->purpose >= QV_PURPOSE_OPTIMIZE)
        qv_answers_heading(stream, listing->plan);
    else if (stream && searches_radii(listing))
        fprintf(stream, "\n%6s %5s %11s %11s  %-13s %8s\n", "row", "label", "proved", "broken",
                "radius", "seconds");
    else if (stream)
        fprintf(stream, "\n%6s %5s %9s  %-13s %-9s %-20s %8s\n", "row", "label", "eps", "verdict",
                "engine", "margin", "seconds");
}

/* To three digits. */
static double round_up(double positive)
{
    double unit = pow(10, floor(log10(positive)) - 2);
    return ceil(positive / unit) * unit;
}

static void print_remark(const struct qv_listing *listing, const struct qv_result *result)
{
    const char **names = listing->plan->inputs.samples.names;
    const char *remarks[] = {
        names ? names[result->row] : NULL,
        result->outcome == QV_OUTCOME_UNKNOWN ? result->reason : NULL,
        result->outcome == QV_OUTCOME_VERIFIED && result->trust == QV_TRUST_SOLVER
            ? "on a solver's word"
            : NULL,
        listing->plan->subject.any && result->runtime != qv_subject_runtime(&listing->plan->subject)
            ? result->runtime
            : NULL};
    for (size_t k = 0; k < QV_COUNT(remarks); k++)
        if (remarks[k]) {
            fputs("  ", listing->stream);
            qv_print_text(listing->stream, remarks[k]);
        }
    if (result->estimate.draws)
        fprintf(listing->stream,
                "  (no proof: at most %.3g%% of inputs are bad, with %.10g%% confidence, from %ju "
                "draws)",
                round_up(100 * result->estimate.share), 100 * listing->plan->confidence,
                (uintmax_t)result->estimate.draws);
    fputc('\n', listing->stream);
}

static void print_row(const struct qv_listing *listing, const struct qv_result *result)
{
    FILE *stream = listing->stream;
    const char *verdict = qv_outcome_name(result->outcome);
    fprintf(stream, "%6zu %5s ", result->row,
            qv_numeral(result->label == QV_NO_LABEL ? NAN : (double)result->label, 0).text);
    if (listing->plan->purpose >= QV_PURPOSE_OPTIMIZE) {
        qv_answers_cells(stream, listing->plan, result);
    } else if (searches_radii(listing)) {
        verdict = result->outcome == QV_OUTCOME_VERIFIED  ? "found"
                  : result->outcome == QV_OUTCOME_UNKNOWN ? "bounded"
                                                          : verdict;
        fprintf(stream, "%11s %11s  %-13s", qv_numeral(result->proved, 5).text,
                qv_numeral(result->broken, 5).text, verdict);
    } else {
        char margin[2 * sizeof(struct qv_numeral) + 4];
        snprintf(margin, sizeof margin, "%s .. %s", qv_numeral(result->margin.lower, 4).text,
                 qv_numeral(result->margin.upper, 4).text);
        fprintf(stream, "%9s  %-13s %-9s %-20s",
                isinf(result->radius.value) ? "free" : qv_numeral(result->radius.value, 4).text,
                verdict, result->engine ? result->engine : "-", margin);
    }
    fprintf(stream, " %8.4f", result->seconds);
    print_remark(listing, result);
}

static bool is_passed_over(const struct qv_listing *listing)
{
    return listing->next < qv_plan_count(listing->plan) &&
           !qv_plan_pending(listing->plan, listing->next);
}

/* Prints the rows before `end` that have come, and then those that follow without a gap. */
static void advance(struct qv_listing *listing, size_t end)
{
    for (size_t at; at = listing->next % listing->window,
                    listing->next < end || listing->present[at] || is_passed_over(listing);
         listing->next++) {
        if (listing->present[at])
            print_row(listing, &listing->waiting[at]);
        listing->present[at] = false;
    }
}

void qv_listing_count(struct qv_listing *listing, size_t number, enum qv_outcome outcome)
{
    size_t radii = listing->plan->units.radius_count;
    if (radii)
        listing->by_radius[number % radii][outcome]++;
}

void qv_listing_add(struct qv_listing *listing, const struct qv_result *result)
{
    qv_listing_count(listing, result->number, result->outcome);
    if (!listing->stream)
        return;
    /* The points of optimize follow their row, so that cannot wait for its turn. */
    if (result->number < listing->next || listing->plan->aim) {
        print_row(listing, result);
        return;
    }
    if (result->number >= listing->window)
        advance(listing, result->number + 1 - listing->window);
    listing->waiting[result->number % listing->window] = *result;
    listing->present[result->number % listing->window] = true;
    advance(listing, 0);
}

void qv_listing_finish(struct qv_listing *listing, const struct qv_tally *tally, FILE *people)
{
    const struct qv_units *units = &listing->plan->units;
    if (listing->stream)
        advance(listing, listing->next + listing->window);
    fputc('\n', people);
    for (size_t k = 0; units->radius_count > 1 && !listing->plan->aim && k < units->radius_count;
         k++) {
        fprintf(people, "eps %s %s: ", qv_numeral(units->radii[k].value, 6).text,
                qv_unit_name(units->radii[k].unit));
        qv_print_outcomes(people, listing->by_radius[k]);
        fputc('\n', people);
    }
    if (tally->total < qv_plan_shard_size(listing->plan))
        fprintf(people, "Stopped after %zu of %zu queries: ", tally->total,
                qv_plan_shard_size(listing->plan));
    if (searches_radii(listing))
        fprintf(people, "%zu found, %zu only bounded, %zu misclassified",
                tally->outcomes[QV_OUTCOME_VERIFIED], tally->outcomes[QV_OUTCOME_UNKNOWN],
                tally->outcomes[QV_OUTCOME_MISCLASSIFIED]);
    else if (listing->plan->aim)
        fprintf(people, "%zu optimal, %zu only bounded, %zu infeasible",
                tally->outcomes[QV_OUTCOME_VERIFIED], tally->outcomes[QV_OUTCOME_UNKNOWN],
                tally->outcomes[QV_OUTCOME_FALSIFIED]);
    else
        qv_print_outcomes(people, tally->outcomes);
    fprintf(people, " in %.*f s\n", tally->seconds < 1 ? 3 : 1, tally->seconds);
}
