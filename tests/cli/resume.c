#include "cli/shell.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

TestSuite(resume, .init = write_duels, .fini = scratch_leave);

enum { ROWS = 1500 };

#define MANY "int8.qnn", "--inputs", "many.npy", "--eps", "2", "--jobs", "2", "--json", "r.jsonl"
#define EVIDENCE "--counterexamples", "found", "--certificates", "proofs"

/* Row r leads by 4 if 16 divides r, and otherwise by 9; radius 2 takes 4 away. */
static const char *write_many(void)
{
    static double values[2 * ROWS];
    static char verdicts[ROWS + 1];
    for (size_t r = 0; r < ROWS; r++) {
        values[2 * r] = r % 16 ? 9 : 4;
        verdicts[r] = r % 16 ? 'v' : 'f';
    }
    write_rows("many.npy", QV_INT8, ROWS, values);
    return verdicts;
}

/* Every line must be whole, and every file that it names. */
static size_t check_what_is_kept(void)
{
    struct outcome kept = records_in("r.jsonl");
    for (size_t k = 0; k < json_array_size(kept.queries); k++) {
        const char *path = text_of(query_at(kept, k), "counterexample");
        const double *input = *path ? scratch_values(path, NULL) : NULL;
        cr_assert(!input || input[0] <= input[1]);
        path = text_of(query_at(kept, k), "certificate");
        cr_assert(!*path || access(path, R_OK) == 0);
    }
    return json_array_size(kept.queries);
}

static void finish_many(const char *verdicts)
{
    cr_assert_eq(run_program(MANY, EVIDENCE, "--resume").status, 1);
    struct outcome all = records_in("r.jsonl");
    cr_expect_str_eq(verdicts_of(all), verdicts);
    cr_expect_eq(number_of(all.summary, "falsified"), ceil(ROWS / 16.0));
    cr_expect_eq(check_what_is_kept(), ROWS);
    assert_shell("test $(qverify-check int8.qnn proofs | grep -c accepted) = 1500\n"
                 "! ls . found proofs | grep part");
}

static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

Test(resume, no_signal_loses_a_result)
{
    static const int signals[] = {SIGKILL, SIGINT, SIGTERM, SIGKILL};
    const char *verdicts = write_many();
    size_t kept = 0;
    for (size_t k = 0; k < sizeof signals / sizeof *signals; k++) {
        off_t before = size_of("r.jsonl");
        pid_t pid = program_start((const char *[]){MANY, EVIDENCE, "--resume", NULL});
        siginfo_t ended = {0};
        while (size_of("r.jsonl") < before + 3000 && !ended.si_pid)
            waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT);
        kill(pid, signals[k]);
        size_t shown = count_of(program_wait(pid).out, " .. ");
        size_t now = check_what_is_kept();
        cr_assert_geq(now, kept + shown);
        kept = now;
    }
    finish_many(verdicts);
}

Test(resume, a_full_disk_loses_no_result)
{
    const char *verdicts = write_many();
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max});
    assert_refused("r.jsonl: File too large", MANY, EVIDENCE);
    size_t kept = check_what_is_kept();
    cr_expect_gt(kept, 50);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, before.rlim_max});
    assert_refused("r.jsonl: File too large", MANY, EVIDENCE, "--resume");
    setrlimit(RLIMIT_FSIZE, &before);
    cr_expect_eq(check_what_is_kept(), kept);
    finish_many(verdicts);
}

Test(resume, a_certificate_that_cannot_be_written_is_not_named)
{
    const char *verdicts = write_many();
    assert_shell(
        "mkdir -p proofs/row700_eps2lsb.qvc; echo cut >proofs/row9_eps2lsb.qvc.qverify-part");
    assert_refused("cannot write a certificate in proofs", MANY, EVIDENCE);
    cr_expect_gt(check_what_is_kept(), 50);
    assert_shell("rmdir proofs/row700_eps2lsb.qvc; ! grep row700_ r.jsonl");
    finish_many(verdicts);
}

#define FOUR DUELS, "--eps", "2", "--jobs", "1", "--json", "r.jsonl"

Test(resume, repeats_only_what_is_missing_or_was_lost)
{
    run_program(FOUR, "--counterexamples", "found");
    /* Row 0 gets a mark, row 1 loses its file, row 2 its worker, and row 3 half its line. */
    assert_shell(
        "rm found/row1_*; sed -i -e '2s/{/{\"mark\":1,/' -e '2a{\"type\":\"novel\"}' "
        "-e '4s/\"misclassified\"/\"unknown\",\"reason\":\"crash: signal 15\"/' -e 6d r.jsonl\n"
        "truncate -s -40 r.jsonl");
    expect_holds(run_program(FOUR, "--counterexamples", "found", "--resume").out, "1 of 4 results");
    struct outcome all = records_in("r.jsonl");
    cr_expect_str_eq(verdicts_of(all), "vfmf");
    cr_expect_eq(number_of(query_at(all, 0), "mark"), 1);
    expect_holds(all.out, "novel");
    cr_expect_eq(check_what_is_kept(), 4);
    struct outcome again = run_program(FOUR, "--counterexamples", "found", "--resume");
    cr_expect_eq(again.status, 1);
    expect_holds(again.out, "1 verified, 2 falsified, 1 misclassified");
}

Test(resume, refuses_another_question_and_leaves_the_file)
{
    run_program(FOUR);
    const char *before = scratch_read("r.jsonl");
    assert_refused("another --ties (violate, not first)", FOUR, "--resume", "--ties", "first");
    assert_refused("another --timeout", FOUR, "--resume", "--timeout", "5");
    assert_refused("another --shard", FOUR, "--resume", "--shard", "1/2");
    assert_refused("another command", "radius", FOUR, "--resume");
    assert_refused("needs --json", DUELS, "--eps", "2", "--resume");
    scratch_npy("labels.npy", QV_INT64, (struct qv_shape){1, {4}}, (double[]){0, 1, 1, 0});
    assert_refused("other labels", FOUR, "--resume");
    write_rows("x.npy", QV_INT8, 4, (double[]){10, 0, 0, 4, 0, 3, 127, 125});
    assert_refused("other samples", FOUR, "--resume");
    scratch_text("int8.qnn", DUEL_INT8 "\nend\n");
    assert_refused("another model", FOUR, "--resume");
    cr_expect_str_eq(scratch_read("r.jsonl"), before);
    scratch_text("r.jsonl", "precious");
    assert_refused("not a results file", FOUR, "--resume");
    cr_expect_str_eq(scratch_read("r.jsonl"), "precious");
}

#define EXTERNAL "external.onnx", "--inputs", "float_cnn.x.npy", "--eps", "0", "--json", "r.jsonl"

Test(resume, refuses_other_weights_beside_the_same_model)
{
    assert_shell("cp '" SOURCE_DIR "'/tests/data/onnx/{external.*,float_cnn.x.npy} .");
    cr_assert_eq(run_program(EXTERNAL).status, 0);
    cr_expect_eq(run_program(EXTERNAL, "--resume").status, 0);
    assert_shell("printf abcd | dd of=external.data bs=1 seek=100 conv=notrunc");
    assert_refused("another file of weights", EXTERNAL, "--resume");
}

Test(resume, refuses_other_weights_beside_the_second_model)
{
    assert_shell("cp '" SOURCE_DIR "'/tests/data/onnx/{external.*,float_cnn.x.npy} .\n"
                 "mkdir other; cp external.* other");
    cr_assert_eq(run_program("compare", EXTERNAL, "--other", "other/external.onnx").status, 0);
    assert_shell("printf abcd | dd of=other/external.data bs=1 seek=100 conv=notrunc");
    assert_refused("another file of weights for the second model", "compare", EXTERNAL, "--other",
                   "other/external.onnx", "--resume");
}

Test(resume, refuses_samples_whose_shape_makes_other_pixels)
{
#define FLAT                                                                                \
    "flat.qnn", "--inputs", "z.npy", "--pixels", "1", "--eps", "1", "--assert", "y[0] < 2", \
        "--json", "r.jsonl"
    scratch_text("flat.qnn", "qnn 1\ninput x int8 shape 8\nsum y integer 1 sparse x\n0:1 1:1\n"
                             "output y int16\nend\n");
    scratch_npy("z.npy", QV_INT8, (struct qv_shape){2, {1, 8}}, (double[8]){0});
    cr_assert_eq(run_program(FLAT).status, 0);
    scratch_npy("z.npy", QV_INT8, (struct qv_shape){4, {1, 2, 2, 2}}, (double[8]){0});
    assert_refused("other samples", FLAT, "--resume");
    cr_expect_eq(run_program(FLAT).status, 1);
}

Test(resume, takes_the_same_files_under_other_names)
{
    run_program("radius", DUELS, "--json", "r.jsonl");
    assert_shell("sed -i '4,$d' r.jsonl; mv x.npy moved.npy");
    struct outcome outcome = run_program("radius", "./int8.qnn", "--inputs", "moved.npy",
                                         "--labels", "labels.npy", "--json", "r.jsonl", "--resume");
    expect_holds(outcome.out, "2 of 4 results");
    cr_expect_eq(number_of(query_at(records_in("r.jsonl"), 0), "proved_eps"), 4);
}

/* The first run stalls on a table that nobody reads. */
Test(resume, two_runs_cannot_share_a_file)
{
    write_many();
    assert_shell(
        "mkfifo table; qverify int8.qnn --inputs many.npy --eps 0,1,2,3 --json r.jsonl >table &\n"
        "exec 3<table; read -r <&3\n"
        "qverify int8.qnn --inputs x.npy --eps 1 --json r.jsonl 2>&1 | grep 'another run'\n"
        "cat <&3 >/dev/null; wait; test $(wc -l <r.jsonl) = 6002");
}
