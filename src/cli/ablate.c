/* qverify ablate. */
#include "cli/cactus.h"
#include "cli/output.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/scores.h"
#include "verify/record.h"

#include <string.h>

struct study {
    const struct qv_invocation *call;
    struct qv_error *error;
    struct qv_ablation ablation;
    struct qv_output json, csv, svg;
    FILE *people;
    struct qv_progress progress;
    struct qv_tally tally; /* over all variants */

    size_t variant; /* that runs */
    const struct qv_plan *plan;
    struct qv_tally batch;
};

static struct qv_plan *plan_variant(const struct study *study, size_t variant)
{
    const struct qv_invocation *call = study->call;
    struct qv_options *options =
        qv_ablation_options(&study->ablation, variant, call->options, study->error);
    struct qv_plan *plan =
        options ? qv_plan_new(&call->source, options, NULL, QV_PURPOSE_VERIFY, study->error) : NULL;
    qv_options_free(options);
    return plan;
}

/* A slip in the last setting should not wait for the others to run. */
static bool check_variants(const struct study *study)
{
    for (size_t v = 1; v < study->ablation.count && study->error->fault == QV_FAULT_NONE; v++)
        qv_plan_free(plan_variant(study, v));
    return study->error->fault == QV_FAULT_NONE;
}

static bool take_result(void *context, const struct qv_result *result, const double *counterexample)
{
    struct study *study = context;
    (void)counterexample;
    study->ablation.variants[study->variant].results[result->number] = *result;
    study->tally.outcomes[result->outcome]++;
    study->tally.total++;
    json_t *record = qv_scores_label(&study->ablation, study->variant,
                                     qv_record_query(study->plan, result, NULL));
    double cpu_seconds = round(qv_effort_of(result).cpu_seconds * 1e6) / 1e6;
    return qv_output_record(
        &study->json, qv_record_with(record, "cpu_seconds", json_real(cpu_seconds)), study->error);
}

static bool take_pause(void *context)
{
    struct study *study = context;
    struct qv_tally tally = study->tally;
    tally.seconds += study->batch.seconds;
    qv_progress_draw(&study->progress, &tally);
    return !qv_interrupted();
}

static bool run_variants(struct study *study)
{
    struct qv_observer observer = {study, take_result, take_pause};
    bool ran = true;
    study->progress = qv_progress_start(study->ablation.count * study->ablation.query_count);
    for (study->variant = 0; ran && study->variant < study->ablation.count; study->variant++) {
        struct qv_plan *plan = plan_variant(study, study->variant);
        study->plan = plan;
        ran = plan && qv_batch_run(plan, &observer, &study->batch, study->error) &&
              study->error->fault == QV_FAULT_NONE && !qv_interrupted();
        study->tally.seconds += study->batch.seconds;
        qv_plan_free(plan);
    }
    qv_progress_hide(&study->progress);
    return ran || qv_fail(study->error, "interrupted");
}

static bool report(struct study *study)
{
    struct qv_ablation *ablation = &study->ablation;
    struct qv_score *scores = QV_NEW(&ablation->arena, struct qv_score, ablation->count);
    for (size_t v = 0; v < ablation->count; v++) {
        if (!scores || !qv_ablation_score(ablation, v, &scores[v]))
            return qv_fail_memory(study->error);
        if (!qv_output_record(&study->json, qv_scores_record(ablation, scores, v), study->error))
            return false;
    }
    qv_scores_print(ablation, scores, study->people);
    if (study->csv.stream)
        qv_scores_write_csv(ablation, scores, study->csv.stream);
    const char *model = strrchr(study->call->source.path, '/');
    if (study->svg.stream &&
        !qv_cactus_write(ablation, model ? model + 1 : study->call->source.path, study->svg.stream))
        return qv_fail_memory(study->error);
    return qv_ablation_check(ablation, study->error) &&
           qv_output_record(&study->json, qv_record_summary(&study->tally), study->error);
}

static bool open_outputs(struct study *study, const struct qv_plan *plan)
{
    const struct qv_invocation *call = study->call;
    const char *paths[] = {call->options->csv.text, call->options->svg.text,
                           call->options->json.text};
    study->people = stdout;
    for (size_t k = 0; k < QV_COUNT(paths); k++) {
        bool standard = paths[k] && qv_output_is_standard(paths[k]);
        for (size_t j = 0; paths[k] && j < k; j++)
            if (paths[j] &&
                (strcmp(paths[j], paths[k]) == 0 || (standard && study->people == stderr)))
                return qv_fail(study->error, "%s: --csv, --svg and --json each need their own file",
                               paths[k]);
        study->people = standard ? stderr : study->people;
    }
    return (!paths[0] || qv_output_open(&study->csv, call, paths[0], study->error)) &&
           (!paths[1] || qv_output_open(&study->svg, call, paths[1], study->error)) &&
           qv_output_open_json(&study->json, call,
                               qv_record_run(plan, call->command->name, &(struct qv_accuracy){0}),
                               study->error);
}

static bool begin(struct study *study)
{
    static const char *const usual[] = {"cuts=none/root/tree"};
    const struct qv_option *vary = &study->call->options->vary;
    if (!qv_ablation_init(&study->ablation, vary->count ? vary->texts : usual,
                          vary->count ? vary->count : QV_COUNT(usual), study->error))
        return false;
    struct qv_plan *plan = plan_variant(study, 0);
    bool ready =
        plan && check_variants(study) &&
        (qv_ablation_expect(&study->ablation, qv_plan_count(plan)) || qv_fail_memory(study->error));
    qv_interrupts_defer();
    ready = ready && open_outputs(study, plan);
    if (ready) {
        qv_print_plan(study->people, plan, &(struct qv_accuracy){0});
        qv_print_label(study->people, "settings");
        fprintf(study->people, "%zu; the lines above describe the first\n", study->ablation.count);
        fflush(study->people);
    }
    qv_plan_free(plan);
    return ready;
}

enum qv_exit qv_command_ablate(const struct qv_invocation *call, struct qv_error *error)
{
    struct study study = {.call = call, .error = error};
    if (begin(&study) && run_variants(&study))
        report(&study);
    qv_output_close(&study.csv, error);
    qv_output_close(&study.svg, error);
    qv_output_close(&study.json, error);
    qv_arena_release(&study.ablation.arena);
    return QV_EXIT_SUCCESS;
}
