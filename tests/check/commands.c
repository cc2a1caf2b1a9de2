/* --certificates, --trust checked and qverify-check, as a user meets them. */
#include "base/file.h"
#include "cli/models.h"
#include "proof/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

TestSuite(check_commands, .init = write_duels, .fini = scratch_leave);

#define FASHION_MODEL MODELS "/fashion.tflite"

static void write_bytes(const char *path, const uint8_t *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    cr_assert_eq(fwrite(data, 1, size, file), size);
    fclose(file);
}

static void expect_rejected(struct outcome outcome, const char *words)
{
    cr_expect_eq(outcome.status, 1, "%s%s", outcome.out, outcome.err);
    expect_holds(outcome.out, "rejected");
    expect_holds(outcome.out, words);
}

Test(check_commands, every_verdict_gets_a_certificate)
{
    struct outcome run = run_json(DUELS, "--eps", "2", "--certificates", "proofs");
    cr_assert_str_eq(verdicts_of(run), "vfmf");
    cr_expect_str_eq(text_of(query_at(run, 0), "trust"), "sound");
    cr_expect_str_eq(text_of(query_at(run, 0), "certificate"), "proofs/row0_eps2lsb.qvc");

    struct outcome proof = run_checker("int8.qnn", "proofs/row0_eps2lsb.qvc");
    cr_expect_eq(proof.status, 0, "%s", proof.out);
    expect_holds(proof.out, text_of(run.run, "model_sha256"));
    expect_holds(proof.out, "the file itself");
    expect_holds(proof.out, "within 2 of the centre");
    expect_holds(proof.out, "x[0] in 8:12, centre 10");
    expect_holds(proof.out, "class 0 has the highest of the outputs; a tie breaks it");
    expect_holds(proof.out, "verified");
    expect_holds(run_checker("int8.qnn", "proofs").out, "proofs/row3_eps2lsb.qvc: accepted");
    program_check_refusal(run_checker("int8.qnn", "."), "holds no .qvc");
    for (size_t row = 1; row < 4; row++) {
        struct outcome seen = run_checker("int8.qnn", text_of(query_at(run, row), "certificate"));
        cr_expect_eq(seen.status, 0, "%s", seen.out);
        expect_holds(seen.out, "falsified");
    }
}

Test(check_commands, trust_checked)
{
    struct outcome run = run_json(FASHION, "--eps", "2", "--select", "0:6", "--trust", "checked");
    cr_expect_str_eq(verdicts_of(run),
                     verdicts_of(run_json(FASHION, "--eps", "2", "--select", "0:6")));
    for (size_t row = 0; row < 6; row++) {
        cr_expect_str_eq(text_of(query_at(run, row), "trust"), "checked");
        cr_expect_str_eq(text_of(query_at(run, row), "certificate"), "");
    }
    struct outcome solved = run_json(DUELS, "--eps", "1", "--select", "0", "--engine", "mip",
                                     "--certificates", "proofs");
    cr_expect_str_eq(verdicts_of(solved), "v");
    cr_expect_str_eq(text_of(query_at(solved, 0), "certificate"), "");
}

/* Runs one query that must be verified, and gives what the checker prints of it. */
#define checked(model, ...) \
    check_first(model, run_json(model, __VA_ARGS__, "--certificates", "proofs"))

static const char *check_first(const char *model, struct outcome run)
{
    cr_assert_str_eq(verdicts_of(run), "v", "%s%s", run.out, run.err);
    struct outcome check = run_checker(model, text_of(query_at(run, 0), "certificate"));
    cr_assert_eq(check.status, 0, "%s%s", check.out, check.err);
    return check.out;
}

Test(check_commands, the_claim_names_the_network_and_the_question)
{
    expect_holds(checked("quantised.qnn", "--inputs", "real.npy", "--eps", "0.1"),
                 "closer than 0.1000000");
    expect_holds(checked("float.qnn", "--inputs", "real.npy", "--eps", "0.125", "--runtime", "real",
                         "--assert", "y[0] >= 0.5"),
                 "+1 y[0] -0.5 < 0");
    const char *samples = MODELS "/fashion.x.npy";
    expect_holds(
        checked(FASHION_MODEL, "--inputs", samples, "--select", "2", "--eps", "0", "--bits", "6"),
        "requantised by --bits 6; not the file itself");
    const char *any = checked(FASHION_MODEL, "--inputs", samples, "--select", "2", "--eps", "1",
                              "--runtime", "any");
    expect_holds(any, "tflite-reference");
    expect_holds(any, "cmsis-nn-single");
}

/* The lead is at least 0.25, where log p is -0.576. */
Test(check_commands, an_assertion_on_a_log_softmax)
{
    scratch_text("log.qnn", "qnn 2\ninput x float32 shape 2\nsum y real 2 dense x\n1 0\n0 1\n"
                            "output y float32 softmax float 1 log\nend\n");
    checked("log.qnn", "--inputs", "real.npy", "--eps", "0.125", "--assert", "y[0] >= -0.58");
    expect_verdicts("f", "log.qnn", "--inputs", "real.npy", "--eps", "0.125", "--assert",
                    "y[0] >= -0.57", "--trust", "checked");
}

Test(check_commands, a_radius_keeps_its_largest_proof)
{
    struct outcome run = run_json("radius", DUELS, "--select", "0", "--certificates", "proofs");
    cr_assert_eq(number_of(query_at(run, 0), "proved_eps"), 4);
    expect_holds(run_checker("int8.qnn", text_of(query_at(run, 0), "certificate")).out,
                 "within 4 of the centre");
}

Test(check_commands, forgeries_are_rejected)
{
    struct outcome run = run_json(DUELS, "--eps", "4", "--select", "0", "--certificates", "proofs");
    const char *path = text_of(query_at(run, 0), "certificate");
    struct qv_error error = {0};
    struct qv_bytes bytes;
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error));
    uint8_t *data = (uint8_t *)bytes.data;
    expect_rejected(run_checker("float.qnn", path), "another model");

    /* The lower ends, the upper ends, the centre, and then the property. */
    uint8_t *box = memmem(data, bytes.size, (int8_t[]){6, -4, 14, 4, 1, 10, 0, 0, 0, 0}, 10);
    cr_assert(box);
    box[9] = 1;
    write_bytes("label.qvc", data, bytes.size);
    expect_rejected(run_checker("int8.qnn", "label.qvc"), "stays open");
    box[9] = 0;
    memcpy(box, (int8_t[]){5, -5, 15, 5}, 4);
    write_bytes("wider.qvc", data, bytes.size);
    expect_rejected(run_checker("int8.qnn", "wider.qvc"), "stays open");

    write_bytes("short.qvc", data, bytes.size - 1);
    expect_rejected(run_checker("int8.qnn", "short.qvc", path), "cut short");
    data[strlen(QV_CERTIFICATE_MAGIC)]++;
    write_bytes("newer.qvc", data, bytes.size);
    program_check_refusal(run_checker("int8.qnn", "newer.qvc"), "version 2");
    program_check_refusal(run_checker("int8.qnn", "x.npy"), "no certificate");
    program_check_refusal(run_checker("int8.qnn", "missing.qvc"), "missing.qvc");
    program_check_refusal(run_checker("x.npy", path), "x.npy");
    program_check_refusal(run_checker("int8.qnn"), "usage");
    qv_file_release(&bytes);
}

Test(check_commands, a_failed_write_stops_the_run)
{
    cr_assert_eq(mkdir("proofs", 0700), 0);
    cr_assert_eq(mkdir("proofs/row0_eps1lsb.qvc", 0700), 0);
    assert_refused("cannot write a certificate in proofs", DUELS, "--eps", "1", "--certificates",
                   "proofs");
}

/* y is 0.3 x[0] + 0.7 x[1], so at least 0.3. On the grid of the first neuron's weights, those of
 * the second would be off by a thousandth. */
Test(check_commands, a_faint_neuron_keeps_its_precision)
{
    scratch_text("faint.qnn", "qnn 1\ninput x float32 shape 2\nsum a real 2 dense x\n1 1\n"
                              "0.000003 0.000007\nmap h a relu\nsum y real 1 dense h\n0 100000\n"
                              "output y float32\nend\n");
    scratch_text("faint.csv", "1.5,0.5\n");
    expect_verdicts("v", "faint.qnn", "--inputs", "faint.csv", "--eps", "0.5", "--assert",
                    "y[0] > 0.2999", "--trust", "checked");
}
