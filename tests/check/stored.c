/* Certificates that were written once must stay accepted, and no change to one may prove a
 * falsehood. Their model has few inputs, so enumeration knows the truth of any claim about it. */
#include "check/origin.h"
#include "ir/evaluate.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define FOLDER SOURCE_DIR "/tests/data/certificates/"

enum { INPUTS = 4, OUTPUTS = 3 };

static const char *const names[] = {"tree", "points", "knees", "clauses", "assertion", "broken"};

static struct qv_bytes read_file(const char *name, const char *suffix)
{
    char path[sizeof FOLDER + 32];
    struct qv_error error = {0};
    struct qv_bytes bytes;
    snprintf(path, sizeof path, FOLDER "%s%s", name, suffix);
    cr_assert(qv_file_read(path, 1 << 22, &bytes, &error), "%s", error.message);
    return bytes;
}

static bool is_true(const struct qv_graph *graph, const struct qv_claim_part *part,
                    struct qv_arena *arena)
{
    double **values = qv_values_new(graph, arena);
    double *input = memcpy(values[0], part->witness ? part->witness : part->region.lower,
                           INPUTS * sizeof *input);
    for (size_t i = 0; i < INPUTS;) {
        qv_evaluate(graph, values);
        if (qv_property_judge(&part->property, input, values[qv_graph_last(graph)], OUTPUTS).broken)
            return part->witness;
        for (i = 0; i < INPUTS && (part->witness || ++input[i] > part->region.upper[i]); i++)
            input[i] = part->region.lower[i];
    }
    return !part->witness;
}

/* Fails the test if a false claim is accepted. */
static bool accepts(struct qv_origin *origin, struct qv_bytes bytes)
{
    struct qv_error error = {0};
    struct qv_claim claim;
    bool accepted =
        qv_claim_parse(bytes, &claim, &error) && qv_origin_check(origin, &claim, &error);
    cr_assert_eq(error.fault, accepted ? QV_FAULT_NONE : QV_FAULT_INPUT, "%s", error.message);
    for (size_t r = 0; accepted && r < QV_RUNTIME_COUNT; r++)
        if (claim.parts->runtimes >> r & 1)
            cr_assert(is_true(origin->networks[r].graph, claim.parts, &claim.arena));
    qv_arena_release(&claim.arena);
    return accepted;
}

Test(check_stored, no_cut_or_flipped_bit_proves_a_falsehood)
{
    enum { CLAIM_BYTES = 104, HASH_START = 9, HASH_END = 73 };
    struct qv_origin origin = {.bytes = read_file("pooled", ".qnn")};
    size_t rejected = 0;
    for (size_t n = 0; n < QV_COUNT(names); n++) {
        struct qv_bytes bytes = read_file(names[n], ".qvc");
        uint8_t *data = (uint8_t *)bytes.data;
        cr_assert(accepts(&origin, bytes), "%s", names[n]);
        for (size_t size = 0; size < bytes.size; size += 1 + size / CLAIM_BYTES * 7)
            cr_assert_not(accepts(&origin, (struct qv_bytes){data, size}), "%s, cut", names[n]);
        for (size_t bit = 0; bit < 8 * (size_t)CLAIM_BYTES && bit < 8 * bytes.size; bit++) {
            bool hash = bit / 8 >= HASH_START && bit / 8 < HASH_END;
            if ((hash && bit % 61) || (n > 0 && !hash && bit % 8 > 1))
                continue;
            data[bit / 8] ^= 1 << bit % 8;
            bool accepted = accepts(&origin, bytes);
            cr_assert(!accepted || !hash, "%s, another hash", names[n]);
            rejected += !accepted;
            data[bit / 8] ^= 1 << bit % 8;
        }
        qv_file_release(&bytes);
    }
    cr_expect_gt(rejected, 400);
    qv_origin_release(&origin);
    qv_file_release(&origin.bytes);
}
