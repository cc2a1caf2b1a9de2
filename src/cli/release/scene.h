/* The model and the samples of a recorded run, read again to replay its counterexamples. */
#ifndef QV_CLI_RELEASE_SCENE_H
#define QV_CLI_RELEASE_SCENE_H

#include "cli/command.h"
#include "cli/release/archive.h"

/* Set the first two fields and zero the rest. */
struct qv_scene {
    const struct qv_past_run *run;
    const struct qv_invocation *call; /* for --root */

    struct qv_arena arena;
    struct qv_source source;
    struct qv_plan *plan;
    char runtime[32];
    double **values;

    /* The counterexample that is loaded. */
    json_t *record;
    double *input, *outputs;

    /* Its sample. `missing` says why there is none, unless the run had no samples. */
    bool has_original;
    struct qv_sample original;
    double *original_outputs;
    struct qv_error missing;
};

/* For an entry that has a counterexample. Outputs are those of the model's own tensor. */
bool qv_scene_load(struct qv_scene *scene, const struct qv_answer *entry, struct qv_error *error);
void qv_scene_release(struct qv_scene *scene);

/* Fails if a file to be written is one that the runs read. */
bool qv_scene_check_output(const struct qv_archive *archive, const struct qv_invocation *call,
                           const char *name, struct qv_error *error);

#endif
