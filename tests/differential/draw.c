#include "differential/draw.h"

#include "differential/maker.h"
#include "verify/options.h"

#include <stdlib.h>
#include <string.h>

static void write_choice(struct maker *maker, const struct qv_option_row *row, FILE *stream)
{
    const char *word = row->argument;
    for (int skipped = maker_between(maker, row->least, row->most); skipped > 0; skipped--)
        word = strchr(word, '|') + 1;
    fprintf(stream, "%s %.*s\n", row->name, (int)strcspn(word, "|"), word);
}

/* Walks the table of settings, so a new one is tested as soon as it is declared. */
static void write_options(struct maker *maker, FILE *stream)
{
    bool plain = maker_one_in(maker, 4);
    for (size_t k = 0; !plain && k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        if (!row.setting || maker_one_in(maker, 2))
            continue;
        int most =
            (int)qv_min(maker_one_in(maker, 2) ? row.least + 3 : 2 * row.preset + 3, row.most);
        if (row.kind == QV_OPTION_CHOICE)
            write_choice(maker, &row, stream);
        else
            fprintf(stream, "%s %d\n", row.name, maker_between(maker, row.least, most));
    }
    static const char *const trusts[] = {"solver", "solver", "sound", "checked"};
    fprintf(stream, "trust %s\n", trusts[qv_random_below(&maker->random, QV_COUNT(trusts))]);
    fprintf(stream, "jobs %d\n", maker_one_in(maker, 40) ? 3 : 1);
    fprintf(stream, "seed %d\n", maker_between(maker, 0, 999));
}

/* A region that is too large to enumerate has its worst known input planted in a comment. */
static void write_plant(const struct maker *maker, FILE *stream)
{
    if (maker->truth.complete)
        return;
    fputs(TRIAL_PLANT, stream);
    for (size_t i = 0; i < maker_node(maker, 0)->size; i++)
        fprintf(stream, " %.17g", maker->truth.worst[i]);
    fputc('\n', stream);
}

static bool write_trial(struct maker *maker, struct trial *trial)
{
    size_t sizes[3];
    FILE *model = open_memstream(&trial->model, &sizes[0]);
    FILE *vnnlib = open_memstream(&trial->vnnlib, &sizes[1]);
    FILE *options = open_memstream(&trial->options, &sizes[2]);
    bool written = maker_write(maker, model, vnnlib);
    write_plant(maker, model);
    write_options(maker, options);
    fclose(model);
    fclose(vnnlib);
    fclose(options);
    if (!written)
        trial_free(trial);
    return written;
}

int draw_trials(uint64_t seed, struct trial trials[TRIALS_OF_A_SEED])
{
    struct qv_random scrambler = {seed};
    struct maker maker = {.random = {qv_random_bits(&scrambler)}};
    int count = 0;
    if (maker_network(&maker) && maker_question(&maker))
        for (int k = 0; k < TRIALS_OF_A_SEED; k++) {
            maker_place(&maker, k > 0);
            count += write_trial(&maker, &trials[count]);
        }
    qv_graph_free(maker.graph);
    return count;
}
