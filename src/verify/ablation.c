#include "verify/ablation.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct axis {
    bool search; /* leaves the question as it is */
    size_t count;
    const char **values;
};

/* The others would change which queries there are, or where their answers go. */
static bool may_vary(const struct qv_option_row *row)
{
    return row->group & (QV_GROUP_SEARCH | QV_GROUP_MODEL)
               ? row->kind != QV_OPTION_FILE
               : strcmp(row->name, "ties") == 0 || strcmp(row->name, "scores") == 0;
}

static bool read_values(struct axis *axis, char *list, struct qv_arena *arena,
                        struct qv_error *error)
{
    for (char *value; (value = strsep(&list, "/"));) {
        for (size_t k = 0; k < axis->count; k++)
            if (strcmp(axis->values[k], value) == 0)
                return qv_fail(error, "'%s' is given twice", value);
        if (axis->count == QV_MOST_VARIANTS)
            return qv_fail(error, "more than the limit of %d settings", QV_MOST_VARIANTS);
        axis->values = qv_arena_grow(arena, axis->values, axis->count, sizeof *axis->values);
        if (!axis->values)
            return qv_fail_memory(error);
        axis->values[axis->count++] = value;
    }
    return true;
}

static bool read_axis(struct qv_ablation *ablation, const char *text, struct axis *axis,
                      struct qv_error *error)
{
    char *list = qv_arena_text(&ablation->arena, text, strlen(text));
    if (!list)
        return qv_fail_memory(error);
    const char *name = strsep(&list, "=");
    struct qv_option_row row;
    if (!list)
        return qv_fail(error, "give an option and its values, such as cuts=none/root/tree");
    if (!qv_option_find(name, &row, error))
        return false;
    if (!may_vary(&row))
        return qv_fail(
            error, "only the options of the search can vary, and bits, runtime, ties and scores");
    for (size_t k = 0; k < ablation->option_count; k++)
        if (strcmp(ablation->options[k], name) == 0)
            return qv_fail(error, "%s varies twice; join the values with /", name);
    ablation->options[ablation->option_count++] = name;
    axis->search = row.group == QV_GROUP_SEARCH;
    return read_values(axis, list, &ablation->arena, error);
}

/* The last option varies fastest. */
static void describe_variant(struct qv_ablation *ablation, const struct axis *axes, size_t number)
{
    struct qv_variant *variant = &ablation->variants[number];
    size_t room = 1;
    for (size_t k = ablation->option_count; k-- > 0; number /= axes[k].count) {
        assert(axes[k].count > 0);
        variant->values[k] = axes[k].values[number % axes[k].count];
        if (!axes[k].search)
            variant->question = variant->question * axes[k].count + number % axes[k].count;
        room += strlen(ablation->options[k]) + strlen(variant->values[k]) + 2;
    }
    char *name = QV_NEW(&ablation->arena, char, room);
    for (size_t k = 0; name && k < ablation->option_count; k++)
        snprintf(name + strlen(name), room - strlen(name), "%s%s=%s", k ? " " : "",
                 ablation->options[k], variant->values[k]);
    variant->name = name;
}

bool qv_ablation_init(struct qv_ablation *ablation, const char *const *texts, size_t count,
                      struct qv_error *error)
{
    struct axis axes[QV_MOST_VARIED] = {0};
    *ablation = (struct qv_ablation){.count = 1};
    if (count > QV_MOST_VARIED)
        return qv_fail(error, "--vary: more than the limit of %d options", QV_MOST_VARIED);
    for (size_t k = 0; k < count; k++) {
        if (!read_axis(ablation, texts[k], &axes[k], error))
            return qv_fail_in(error, "--vary %.200s", texts[k]);
        ablation->count *= axes[k].count;
        if (ablation->count > QV_MOST_VARIANTS)
            return qv_fail(error, "--vary: more than the limit of %d settings", QV_MOST_VARIANTS);
    }
    ablation->variants = QV_NEW(&ablation->arena, struct qv_variant, ablation->count);
    for (size_t v = 0; ablation->variants && v < ablation->count; v++)
        describe_variant(ablation, axes, v);
    return !qv_arena_failed(&ablation->arena) || qv_fail_memory(error);
}

struct qv_options *qv_ablation_options(const struct qv_ablation *ablation, size_t variant,
                                       const struct qv_options *options, struct qv_error *error)
{
    struct qv_options *copy = qv_options_copy(options);
    bool set = copy || qv_fail_memory(error);
    if (set && !options->engine.given)
        set = qv_options_set(copy, "engine", "mip", error);
    for (size_t k = 0; set && k < ablation->option_count; k++)
        set = qv_options_set(copy, ablation->options[k], ablation->variants[variant].values[k],
                             error);
    if (set)
        return copy;
    qv_options_free(copy);
    return NULL;
}

bool qv_ablation_expect(struct qv_ablation *ablation, size_t query_count)
{
    ablation->query_count = query_count;
    for (size_t v = 0; v < ablation->count; v++)
        ablation->variants[v].results = QV_NEW(&ablation->arena, struct qv_result, query_count);
    return !qv_arena_failed(&ablation->arena);
}

struct qv_effort qv_effort_of(const struct qv_result *result)
{
    const struct qv_counters *counters = &result->counters;
    return (struct qv_effort){
        .seconds = qv_max(result->seconds - result->root.seconds, 0),
        .cpu_seconds = qv_max(result->cpu_seconds - result->root.cpu_seconds, 0),
        .nodes = (double)counters->nodes,
        .lp_iterations = (double)counters->lp_iterations,
        .root_cuts = (double)counters->root_cuts,
        .tree_cuts = (double)counters->tree_cuts,
        .separation_seconds = 1e-6 * (double)counters->separation_microseconds};
}

static void add_effort(struct qv_effort *sum, struct qv_effort more)
{
#define X(name, heading) sum->name += more.name;
    QV_EFFORTS(X)
#undef X
}

/* What the variants of one question have to say of a query together. */
struct consensus {
    bool decided;
    struct qv_range gap;
};

static struct consensus consensus_on(const struct qv_ablation *ablation, size_t question,
                                     size_t query)
{
    struct consensus consensus = {true, {INFINITY, INFINITY}};
    for (size_t v = 0; v < ablation->count; v++) {
        const struct qv_result *result = &ablation->variants[v].results[query];
        if (ablation->variants[v].question != question)
            continue;
        consensus.decided &= qv_result_decided(result);
        if (result->root.solved && isfinite(result->root.uncut))
            consensus.gap = (struct qv_range){qv_min(consensus.gap.lower, result->root.uncut),
                                              qv_min(consensus.gap.upper, result->root.reached)};
    }
    return consensus;
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, qv_compare_doubles);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

bool qv_ablation_score(const struct qv_ablation *ablation, size_t variant, struct qv_score *score)
{
    double *bounds = malloc((2 * ablation->query_count + 1) * sizeof *bounds);
    if (!bounds)
        return false;
    double *shares = bounds + ablation->query_count;
    size_t bound_count = 0;
    size_t share_count = 0;
    *score = (struct qv_score){0};
    for (size_t q = 0; q < ablation->query_count; q++) {
        const struct qv_result *result = &ablation->variants[variant].results[q];
        struct consensus consensus =
            consensus_on(ablation, ablation->variants[variant].question, q);
        score->decided += qv_result_decided(result);
        score->verified += result->outcome == QV_OUTCOME_VERIFIED;
        score->falsified += result->outcome == QV_OUTCOME_FALSIFIED;
        score->misclassified += result->outcome == QV_OUTCOME_MISCLASSIFIED;
        score->unknown += result->outcome == QV_OUTCOME_UNKNOWN;
        score->common_count += consensus.decided;
        add_effort(&score->all, qv_effort_of(result));
        if (consensus.decided)
            add_effort(&score->common, qv_effort_of(result));
        if (!result->root.solved || !isfinite(result->root.uncut))
            continue;
        bounds[bound_count++] = result->root.cut;
        double width = consensus.gap.upper - consensus.gap.lower;
        if (width > 1e-6 * qv_range_magnitude(consensus.gap))
            shares[share_count++] = qv_min((result->root.cut - consensus.gap.lower) / width, 1);
    }
    score->root_bound = median(bounds, bound_count);
    score->gap_closed = median(shares, share_count);
    free(bounds);
    return true;
}

/* Whether `a` claims more of the margin than `b` found. */
static bool contradicts(const struct qv_result *a, const struct qv_result *b)
{
    bool broken = b->outcome == QV_OUTCOME_FALSIFIED || b->outcome == QV_OUTCOME_MISCLASSIFIED;
    return (a->outcome == QV_OUTCOME_VERIFIED && broken) || a->margin.lower > b->margin.upper;
}

bool qv_ablation_check(const struct qv_ablation *ablation, struct qv_error *error)
{
    const struct qv_variant *end = ablation->variants + ablation->count;
    for (const struct qv_variant *a = ablation->variants; a < end; a++)
        for (const struct qv_variant *b = ablation->variants; b < end; b++)
            for (size_t q = 0; a->question == b->question && q < ablation->query_count; q++)
                if (contradicts(&a->results[q], &b->results[q]))
                    return qv_fail_internal(
                        error,
                        "the settings disagree on row %zu at eps %g: %s says %s with a margin of "
                        "at least %g, and %s says %s with one of at most %g",
                        a->results[q].row, a->results[q].radius.value, a->name,
                        qv_outcome_name(a->results[q].outcome), a->results[q].margin.lower, b->name,
                        qv_outcome_name(b->results[q].outcome), b->results[q].margin.upper);
    return true;
}
