#include "verify/certify.h"

#include "base/file.h"
#include "check/claim.h"
#include "proof/buffer.h"
#include "verify/naming.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A certificate in the making. It is empty once memory has run out. */
struct sheet {
    struct qv_buffer bytes;
    bool failed;
};

struct qv_certifier {
    const struct qv_plan *plan;
    struct sheet whole;
    size_t part_count;
    struct sheet parts[]; /* each a certificate of its own */
};

struct qv_certifier *qv_certifier_new(const struct qv_plan *plan, size_t part_count)
{
    struct qv_certifier *certifier =
        calloc(1, sizeof *certifier + part_count * sizeof *certifier->parts);
    if (certifier) {
        certifier->plan = plan;
        certifier->part_count = part_count;
    }
    return certifier;
}

static void tear_up(struct sheet *sheet)
{
    free(sheet->bytes.data);
    *sheet = (struct sheet){0};
}

void qv_certifier_clear(struct qv_certifier *certifier)
{
    for (size_t p = 0; p < certifier->part_count; p++)
        tear_up(&certifier->parts[p]);
    tear_up(&certifier->whole);
}

void qv_certifier_free(struct qv_certifier *certifier)
{
    if (certifier)
        qv_certifier_clear(certifier);
    free(certifier);
}

static bool make_room(struct sheet *sheet, size_t count)
{
    struct qv_buffer *bytes = &sheet->bytes;
    if (sheet->failed || count <= bytes->capacity - bytes->size)
        return !sheet->failed;
    size_t capacity = 2 * bytes->size + count + 4096;
    uint8_t *data =
        bytes->size + count <= QV_MOST_CERTIFICATE_BYTES ? realloc(bytes->data, capacity) : NULL;
    if (data)
        *bytes = (struct qv_buffer){data, bytes->size, capacity};
    else
        tear_up(sheet);
    sheet->failed = !data;
    return data;
}

static void put_whole(struct sheet *sheet, uint64_t value)
{
    if (make_room(sheet, QV_LONGEST_WHOLE))
        qv_buffer_whole(&sheet->bytes, value);
}

static void put_bytes(struct sheet *sheet, const void *bytes, size_t count)
{
    if (make_room(sheet, count))
        qv_buffer_bytes(&sheet->bytes, bytes, count);
}

/* All that comes before the count of parts. */
static void put_header(struct sheet *sheet, const struct qv_plan *plan, enum qv_claim_kind kind)
{
    const struct qv_options *options = plan->options;
    const struct qv_iteration *iteration = &plan->subject.profiles[0].iteration;
    tear_up(sheet);
    put_bytes(sheet, QV_CERTIFICATE_MAGIC, strlen(QV_CERTIFICATE_MAGIC));
    put_whole(sheet, QV_CERTIFICATE_VERSION);
    put_bytes(sheet, qv_plan_model(plan)->sha256, 64);
    put_whole(sheet, kind);
    put_whole(sheet, options->integer_inputs.text != NULL);
    if (options->integer_inputs.text)
        put_bytes(sheet, &plan->subject.whole_range, sizeof plan->subject.whole_range);
    put_whole(sheet, iteration->count);
    if (iteration->count) {
        put_whole(sheet, iteration->splitting);
        put_bytes(sheet, &iteration->step, sizeof iteration->step);
    }
    bool requantised = false;
    for (size_t k = 0; k < plan->subject.count; k++)
        requantised |= plan->subject.profiles[k].requantised != NULL;
    size_t length = requantised ? strlen(options->bits.text) : 0;
    put_whole(sheet, length);
    put_bytes(sheet, options->bits.text, length);
}

static void put_network(struct sheet *sheet, const struct qv_plan *plan,
                        const struct qv_profile *profile)
{
    const struct qv_subject *subject = &plan->subject;
    unsigned runtimes = 1U << profile->graph->runtime;
    for (enum qv_runtime r = QV_TFLITE_MICRO; subject->any && r <= QV_CMSIS_NN_SINGLE; r++)
        runtimes |= (unsigned)(&subject->profiles[subject->profile_of[r]] == profile) << r;
    put_whole(sheet, runtimes);
    const struct qv_graph *graph = profile->unrolled ? profile->unrolled : profile->model.graph;
    size_t count = plan->options->calibrate.text && profile->requantised ? graph->count : 0;
    put_whole(sheet, count);
    for (size_t n = 0; n < count; n++)
        put_bytes(sheet, graph->nodes[n].calibrated ? &graph->nodes[n].seen : &QV_NOTHING,
                  sizeof(struct qv_range));
}

static void put_property(struct sheet *sheet, const struct qv_property *property)
{
    put_whole(sheet, property->logits);
    put_whole(sheet, property->violation_count);
    for (size_t v = 0; v < property->violation_count; v++) {
        put_whole(sheet, property->violations[v].count);
        for (size_t c = 0; c < property->violations[v].count; c++) {
            const struct qv_comparison *comparison = &property->violations[v].comparisons[c];
            put_whole(sheet, comparison->strict);
            put_bytes(sheet, &comparison->constant, sizeof comparison->constant);
            put_whole(sheet, comparison->count);
            for (size_t k = 0; k < comparison->count; k++) {
                put_whole(sheet, comparison->summands[k].input);
                put_whole(sheet, comparison->summands[k].index);
                put_bytes(sheet, &comparison->summands[k].weight, sizeof(double));
            }
        }
    }
    if (!property->violation_count) {
        put_whole(sheet, property->label);
        put_whole(sheet, property->ties_first);
    }
}

/* Ideal real numbers need not be values of the port's type. */
static enum qv_type type_of_inputs(const struct qv_graph *graph)
{
    return graph->input.type == QV_FLOAT32 && !qv_graph_float32(graph) ? QV_FLOAT64
                                                                       : graph->input.type;
}

static void put_input(struct sheet *sheet, const struct qv_graph *graph, const double *values)
{
    size_t bytes = graph->nodes[0].size * qv_type_size(type_of_inputs(graph));
    if (!make_room(sheet, bytes))
        return;
    qv_type_store(type_of_inputs(graph), values, graph->nodes[0].size,
                  sheet->bytes.data + sheet->bytes.size);
    sheet->bytes.size += bytes;
}

static void put_claim(struct sheet *sheet, const struct qv_plan *plan,
                      const struct qv_query_part *part, enum qv_claim_kind kind)
{
    const struct qv_graph *graph = part->profile->graph;
    put_header(sheet, plan, kind);
    put_whole(sheet, 1);
    put_network(sheet, plan, part->profile);
    put_whole(sheet, graph->nodes[0].size);
    put_whole(sheet, type_of_inputs(graph));
    put_input(sheet, graph, part->question->region.lower);
    put_input(sheet, graph, part->question->region.upper);
    put_whole(sheet, part->sample != NULL);
    if (part->sample)
        put_input(sheet, graph, part->sample);
    put_property(sheet, &part->question->property);
}

/* A maximum has moved if a table has taken its place, or if the next maximum in a row has. */
static bool was_hoisted(const struct qv_profile *profile, qv_id id)
{
    while (profile->hoisted && id != QV_NO_NODE && profile->graph->nodes[id].kind == QV_MAX) {
        if (profile->hoisted->nodes[id].kind == QV_MAP)
            return true;
        id = qv_graph_sole_reader(profile->graph, id);
    }
    return false;
}

static void put_view(struct sheet *sheet, const struct qv_query_part *part)
{
    const struct qv_graph *graph = part->profile->graph;
    put_whole(sheet, !part->front                               ? QV_FRONT_NONE
                     : part->front->graph->count < graph->count ? QV_FRONT_LEVELS
                                                                : QV_FRONT_PIECES);
    size_t count = 0;
    for (qv_id id = 0; id < graph->count; id++)
        count += was_hoisted(part->profile, id);
    put_whole(sheet, count);
    for (qv_id id = 0; id < graph->count; id++)
        if (was_hoisted(part->profile, id))
            put_whole(sheet, id);
}

static bool is_accepted(const struct sheet *sheet, const struct qv_graph *graph,
                        struct qv_error *error)
{
    struct qv_claim claim;
    bool accepted =
        qv_claim_parse((struct qv_bytes){sheet->bytes.data, sheet->bytes.size}, &claim, error) &&
        qv_claim_check_part(graph, claim.parts, error);
    qv_arena_release(&claim.arena);
    return accepted || qv_fail_in(error, "the checker rejected the proof");
}

bool qv_certifier_keep_proof(struct qv_certifier *certifier, const struct qv_query_part *part,
                             const struct qv_proof *proof, struct qv_error *error)
{
    struct sheet *sheet = &certifier->parts[part->number];
    size_t size = proof ? qv_proof_size(proof) : 0;
    put_claim(sheet, certifier->plan, part, QV_CLAIM_HOLDS);
    put_view(sheet, part);
    put_whole(sheet, size);
    bool kept = size && make_room(sheet, size);
    if (kept) {
        qv_proof_copy(proof, sheet->bytes.data + sheet->bytes.size);
        sheet->bytes.size += size;
    }
    kept = (kept || qv_fail(error, proof ? "the proof is too large for a certificate"
                                         : "the proof has no certificate")) &&
           (certifier->plan->trust != QV_TRUST_CHECKED ||
            is_accepted(sheet, part->profile->graph, error));
    if (!kept)
        tear_up(sheet);
    return kept;
}

void qv_certifier_join(struct qv_certifier *certifier)
{
    struct sheet *whole = &certifier->whole;
    if (certifier->part_count == 1) {
        tear_up(whole);
        *whole = certifier->parts[0];
        certifier->parts[0] = (struct sheet){0};
        return;
    }
    put_header(whole, certifier->plan, QV_CLAIM_HOLDS);
    size_t start = whole->bytes.size + 1;
    put_whole(whole, certifier->part_count);
    for (size_t p = 0; p < certifier->part_count && whole->bytes.size; p++) {
        const struct qv_buffer *part = &certifier->parts[p].bytes;
        if (part->size)
            put_bytes(whole, part->data + start, part->size - start);
        else
            tear_up(whole);
        tear_up(&certifier->parts[p]);
    }
}

void qv_certifier_refute(struct qv_certifier *certifier, const struct qv_query_part *part,
                         const double *input)
{
    if (certifier->plan->purpose == QV_PURPOSE_RADIUS)
        return;
    put_claim(&certifier->whole, certifier->plan, part, QV_CLAIM_BROKEN);
    put_input(&certifier->whole, part->profile->graph, input);
}

struct qv_bytes qv_certifier_bytes(const struct qv_certifier *certifier)
{
    return (struct qv_bytes){certifier->whole.bytes.data, certifier->whole.bytes.size};
}

char *qv_certificate_path(const struct qv_plan *plan, const struct qv_result *result)
{
    return qv_naming_path(
        plan->options->certificates.text, plan, result,
        plan->purpose == QV_PURPOSE_RADIUS ? result->proved : result->radius.value, ".qvc");
}

/* The file appears whole or not at all. Gives 0, or the number of the error. */
static int write_file(const char *path, struct qv_bytes bytes)
{
    char *partial;
    int file = qv_file_create_part(path, 0666, &partial);
    int fault = file < 0 ? errno : 0;
    for (size_t done = 0; !fault && done < bytes.size;) {
        ssize_t count = write(file, bytes.data + done, bytes.size - done);
        fault = count < 0 && errno != EINTR ? errno : 0;
        done += count > 0 ? (size_t)count : 0;
    }
    if (file >= 0 && close(file) != 0 && !fault)
        fault = errno;
    if (!fault && rename(partial, path) != 0)
        fault = errno;
    if (fault && file >= 0)
        unlink(partial);
    free(partial);
    return fault;
}

void qv_certifier_write(const struct qv_certifier *certifier, struct qv_result *result)
{
    if (!certifier->plan->options->certificates.text || !certifier->whole.bytes.size)
        return;
    char *path = qv_certificate_path(certifier->plan, result);
    result->unwritten = path ? write_file(path, qv_certifier_bytes(certifier)) : ENOMEM;
    result->certificate = !result->unwritten;
    free(path);
}
