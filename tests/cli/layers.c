/* The dumps in tests/data/layers come from the TFLite interpreter, by tflite_layers.py. */
#include "cli/shell.h"

TestSuite(layers, .init = write_duels, .fini = scratch_leave);

#define DUMPS SOURCE_DIR "/tests/data/layers/"
#define REFERENCE "run", FASHION, "--runtime", "tflite-reference", "--select", "0:3"

Test(layers, agree_with_the_interpreter)
{
    struct outcome outcome =
        run_program("run", SOURCE_DIR "/tests/data/tflite/keras_signal_int8.tflite", "--runtime",
                    "tflite-reference", "--inputs", DUMPS "keras_signal_int8/0.npy", "--against",
                    DUMPS "keras_signal_int8");
    cr_expect_eq(outcome.status, 0, "%s", outcome.err);
    expect_holds(outcome.out, "agrees on all layers that it dumped, 20 of");
}

Test(layers, a_dump_holds_the_interpreters_values)
{
    cr_assert_eq(run_program(REFERENCE, "--dump", "ours").status, 0);
    assert_shell("test $(ls ours | wc -l) = 5; for file in '" DUMPS "'fashion/*; do\n"
                 "cmp -i 128 \"$file\" ours/$(printf %03d $(basename \"$file\" .npy))_*; done");
    struct qv_array form;
    assert_shell("mv ours/009_* nine.npy");
    scratch_values("nine.npy", &form);
    cr_expect(form.type == QV_INT8 && form.shape.axis[0] == 3 && form.shape.axis[1] == 32);
}

Test(layers, the_first_divergence_is_named)
{
    /* Raw bytes as a device prints them, with element 5 of row 1 of two layers set to 77. */
    assert_shell("mkdir device; cd device; cp '" DUMPS "fashion/0.npy' .; echo weights >3.npy\n"
                 "for k in 9 10 11; do tail -c +129 '" DUMPS "'fashion/$k.npy >$k.bin; done\n"
                 "printf M | dd of=10.bin bs=1 seek=29 conv=notrunc\n"
                 "printf M | dd of=11.bin bs=1 seek=5 conv=notrunc");
    struct outcome outcome = run_json(REFERENCE, "--against", "device");
    cr_expect_eq(outcome.status, 1, "%s", outcome.err);
    expect_holds(outcome.err, "first layer that diverges is tensor 10, FULLY_CONNECTED");
    expect_holds(outcome.err, "In row 1, element 5, the device has 77");
    cr_expect_eq(count_of(outcome.out, "\"first_divergence\":true"), 1);
}

Test(layers, text_is_read_however_a_device_prints_it)
{
    static const char *const printers[] = {
        "od -An -v -td1 -w1",
        "od -An -v -td1 -w8",
        "od -An -v -td1 -w30 | sed 's/$/\r/'",
        "od -An -v -td1 -w10 | sed -E 's/([0-9]) /\\1, /g; s/.*/[&]/'",
        "od -An -v -tx1 | sed 's/ / 0x/g'",
        "(echo logits; od -An -v -td1 -w10)"};
    assert_shell("mkdir device; tail -c +129 '" DUMPS "fashion/11.npy' >bytes");
    for (size_t k = 0; k < sizeof printers / sizeof *printers; k++) {
        char command[200];
        snprintf(command, sizeof command, "cat bytes | %s >device/11.TXT", printers[k]);
        assert_shell(command);
        struct outcome outcome = run_program(REFERENCE, "--against", "device");
        cr_expect_eq(outcome.status, 0, "%s: %s", printers[k], outcome.err);
    }
    assert_shell("od -An -v -tu1 bytes >device/11.TXT");
    expect_holds(run_program(REFERENCE, "--against", "device").out, "That is no int8");
    assert_shell("od -An -v -td1 -w10 bytes | sed 's/^/3 /' >device/11.TXT");
    assert_refused("a column more", REFERENCE, "--against", "device");
}

Test(layers, nothing_agrees_vacuously)
{
    assert_shell("mkdir empty short; head -c 40 /dev/zero >short/9.bin");
    assert_refused("has no file for any layer", REFERENCE, "--against", "empty");
    assert_refused("has 40 bytes", REFERENCE, "--against", "short");
    assert_refused("holds 3 samples, but 50", "run", FASHION, "--against", DUMPS "fashion");
    assert_refused("overwrite what --against", REFERENCE, "--against", "short", "--dump", "short");
}

Test(layers, other_formats_dump_their_nodes_and_floats_may_round)
{
    cr_assert_eq(run_program("run", "float.qnn", "--inputs", "real.npy", "--dump", "ours").status,
                 0);
    cr_expect_eq(scratch_values("ours/001_y.npy", NULL)[1], 0.25);
    assert_shell("mkdir near far; echo 0.750001,0.25 >near/y.csv; echo 0.751,0.25 >far/y.csv");
    cr_expect_eq(
        run_program("run", "float.qnn", "--inputs", "real.npy", "--against", "near").status, 0);
    cr_expect_eq(run_program("run", "float.qnn", "--inputs", "real.npy", "--against", "far").status,
                 1);
}
