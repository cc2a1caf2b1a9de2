/* qverify vectors: counterexamples as a C header, with the outputs that the device should give. */
#include "cli/output.h"
#include "cli/release/scene.h"

#include <ctype.h>
#include <string.h>

enum { MOST_PREFIX = 40, LINE_WIDTH = 96 };

struct header {
    FILE *stream;
    char lower[MOST_PREFIX + 1], upper[MOST_PREFIX + 1]; /* start every name */
    size_t count, written;
};

/* From the file's name, so that one program can include the vectors of several models. */
static void choose_prefix(struct header *header, const char *path)
{
    const char *name = qv_output_is_standard(path) ? "vectors" : basename(path);
    snprintf(header->lower, sizeof header->lower, "%s%.*s",
             isalpha((unsigned char)*name) ? "" : "vectors_", (int)strcspn(name, "."), name);
    for (size_t k = 0; header->lower[k]; k++) {
        unsigned char letter = (unsigned char)header->lower[k];
        header->lower[k] = isalnum(letter) ? (char)tolower(letter) : '_';
        header->upper[k] = (char)toupper((unsigned char)header->lower[k]);
    }
}

/* Octal escapes have a fixed length, and leave no quote, trigraph or line end. */
static void write_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (isalnum(*at) || strchr(" +,-./:=_", *at))
            fputc(*at, stream);
        else
            fprintf(stream, "\\%03o", *at);
    fputc('"', stream);
}

static void write_values(FILE *stream, enum qv_type type, const double *values, size_t count)
{
    int used = fprintf(stream, "\n     {");
    for (size_t i = 0; i < count; i++) {
        if (i)
            used =
                used > LINE_WIDTH - 6 ? fprintf(stream, ",\n      ") : used + fprintf(stream, ", ");
        if (qv_type_integer(type))
            used += fprintf(stream, "%lld", (long long)values[i]);
        else if (!isfinite(values[i]))
            used += fprintf(stream, isnan(values[i]) ? "NAN"
                                    : values[i] < 0  ? "-INFINITY"
                                                     : "INFINITY");
        else if (type == QV_FLOAT32)
            used += fprintf(stream, "%.*ef", FLT_DECIMAL_DIG - 1, (float)values[i]);
        else
            used += fprintf(stream, "%.*e", DBL_DECIMAL_DIG - 1, values[i]);
    }
    fputc('}', stream);
}

static void write_typedef(const struct header *header, enum qv_type type, const char *name)
{
    fprintf(header->stream, "typedef %s%s %s_%s;\n",
            type == QV_FLOAT32   ? "float"
            : type == QV_FLOAT64 ? "double"
                                 : qv_type_name(type),
            qv_type_integer(type) ? "_t" : "", header->lower, name);
}

static void write_opening(const struct header *header, const struct qv_plan *plan)
{
    FILE *stream = header->stream;
    const char *lower = header->lower;
    const char *upper = header->upper;
    const struct qv_graph *graph = qv_plan_graph(plan);
    fprintf(
        stream,
        "/* Counterexamples that qverify found, with the outputs that the named runtime gives. */\n"
        "#ifndef %s_INCLUDED\n#define %s_INCLUDED\n\n%s#include <stdint.h>\n\n",
        upper, upper, qv_type_integer(graph->output.type) ? "" : "#include <math.h>\n");
    fprintf(stream, "#define %s_FORMAT 1\n#define %s_MODEL ", upper, upper);
    write_string(stream, basename(plan->source->path));
    fprintf(stream, "\n#define %s_MODEL_SHA256 \"%s\"\n#define %s_BITS ", upper,
            qv_plan_model(plan)->sha256, upper);
    write_string(stream, plan->subject.profiles[0].requantised ? plan->options->bits.text : "");
    fprintf(stream,
            " /* empty for the file itself */\n#define %s_COUNT %zu\n#define %s_INPUT_SIZE %zu\n"
            "#define %s_OUTPUT_SIZE %zu\n\n",
            upper, header->count, upper, plan->units.size, upper, qv_plan_output_size(plan));
    write_typedef(header, graph->input.type, "input");
    write_typedef(header, graph->output.type, "output");
    fprintf(stream,
            "\nstruct %s_case {\n    const char *name;\n    const char *runtime;\n"
            "    uint32_t row;  /* of the sample */\n"
            "    int32_t label; /* the class that should have stayed, or -1 */\n"
            "    %s_input input[%s_INPUT_SIZE];\n    %s_output output[%s_OUTPUT_SIZE];\n};\n\n"
            "static const struct %s_case %s_cases[%s_COUNT] = {\n",
            lower, lower, upper, lower, upper, lower, lower, upper);
}

static void write_case(const struct header *header, const struct qv_scene *scene,
                       const struct qv_answer *entry)
{
    FILE *stream = header->stream;
    const struct qv_graph *graph = qv_plan_graph(scene->plan);
    const char *sample = qv_field_text(scene->record, "sample");
    const char *file = basename(qv_field_text(scene->record, "counterexample"));
    const char *check = qv_field_text(scene->run->header, "check");
    char name[512];
    snprintf(name, sizeof name, "%s%s%s%s%s", check, *check ? ": " : "", file,
             *sample ? " of " : "", sample);
    fputs("    {", stream);
    write_string(stream, name);
    fprintf(stream, ", \"%s\", %u, %d,", qv_runtime_name(graph->runtime), (unsigned)entry->index,
            entry->label <= INT32_MAX ? (int)entry->label : -1);
    write_values(stream, graph->input.type, scene->input, scene->plan->units.size);
    fputc(',', stream);
    write_values(stream, graph->output.type, scene->outputs, qv_plan_output_size(scene->plan));
    fputs("},\n", stream);
}

static bool write_run(struct header *header, const struct qv_invocation *call,
                      const struct qv_past_run *run, struct qv_error *error)
{
    struct qv_scene scene = {.run = run, .call = call};
    for (const struct qv_answer *entry = run->entries; entry && entry < run->entries + run->count;
         entry++) {
        if (!entry->counterexample)
            continue;
        if (!qv_scene_load(&scene, entry, error))
            break;
        if (!header->written++)
            write_opening(header, scene.plan);
        write_case(header, &scene, entry);
    }
    qv_scene_release(&scene);
    return error->fault == QV_FAULT_NONE;
}

static bool same_network(const json_t *a, const json_t *b)
{
    return qv_field_is(a, "model_sha256", qv_field_text(b, "model_sha256")) &&
           qv_field_is(json_object_get(a, "options"), "bits",
                       qv_field_text(json_object_get(b, "options"), "bits"));
}

static bool count_cases(const struct qv_archive *archive, size_t *count, struct qv_error *error)
{
    const struct qv_past_run *first = NULL;
    size_t falsified = 0;
    for (const struct qv_past_run *run = archive->runs; run < archive->runs + archive->count; run++)
        for (size_t k = 0; k < run->count; k++) {
            falsified += run->entries[k].outcome == QV_OUTCOME_FALSIFIED;
            if (!run->entries[k].counterexample)
                continue;
            ++*count;
            first = first ? first : run;
            if (!same_network(first->header, run->header))
                return qv_fail(error,
                               "%s: the counterexamples are of more than one network; give "
                               "the results of one",
                               run->path);
        }
    return *count || qv_fail(error, "%s: %s", archive->runs->path,
                             falsified ? "its counterexamples were not kept; run again with "
                                         "--counterexamples DIR"
                                       : "there are no counterexamples");
}

enum qv_exit qv_command_vectors(const struct qv_invocation *call, struct qv_error *error)
{
    const char *name = call->options->output.text ? call->options->output.text : "-";
    struct qv_archive archive = {0};
    struct qv_output output = {0};
    struct header header = {0};
    if (qv_archive_read_all(&archive, call->operands, call->operand_count, error) &&
        count_cases(&archive, &header.count, error) &&
        qv_scene_check_output(&archive, call, name, error) &&
        qv_output_open(&output, call, name, error)) {
        header.stream = output.stream;
        choose_prefix(&header, name);
        for (size_t k = 0; k < archive.count && write_run(&header, call, &archive.runs[k], error);)
            k++;
        if (error->fault == QV_FAULT_NONE)
            fputs("};\n\n#endif\n", output.stream);
    }
    FILE *people = qv_output_people(&output);
    if (qv_output_close(&output, error))
        fprintf(people, "%zu test vectors in %s_cases\n", header.count, header.lower);
    qv_archive_release(&archive);
    return QV_EXIT_SUCCESS;
}
