#include "cli/shell.h"

TestSuite(merge, .init = write_duels, .fini = scratch_leave);

static void write_shards(void)
{
    assert_shell("for i in 1 2 3; do qverify int8.qnn --inputs x.npy --labels labels.npy --eps 1,2 "
                 "--shard $i/3 --json $i.jsonl || test $? = 1; done");
}

Test(merge, shards_equal_a_single_run)
{
    static const char *const commands[] = {"verify", "radius"};
    for (size_t c = 0; c < 2; c++) {
        const char *eps = c ? "5" : "1,2,4";
        struct outcome single = run_json(commands[c], FASHION, "--eps", eps, "--select", "0:3,5:8");
        run_program(commands[c], FASHION, "--eps", eps, "--select", "0:3,5:8", "--shard", "1/2",
                    "--json", "a");
        run_program(commands[c], FASHION, "--eps", eps, "--select", "0:3,5:8", "--shard", "2/2",
                    "--json", "b");
        struct outcome merged = run_program("merge", "b", "a");
        cr_expect_eq(merged.status, single.status, "%s", merged.err);
        cr_assert_str_eq(verdicts_of(merged), verdicts_of(single));
        for (size_t k = 0; c && k < json_array_size(single.queries); k++)
            cr_expect_eq(number_of(query_at(merged, k), "proved_eps"),
                         number_of(query_at(single, k), "proved_eps"));
        json_object_del(json_object_get(single.run, "options"), "json");
        cr_expect(json_equal(merged.run, single.run));
        cr_expect_eq(number_of(merged.summary, "verified"), number_of(single.summary, "verified"));
    }
}

Test(merge, names_what_is_missing_repeated_or_foreign)
{
    write_shards();
    cr_expect_str_eq(verdicts_of(run_program("merge", "3.jsonl", "1.jsonl", "2.jsonl")),
                     "vvvfmmff");
    scratch_text("all", "precious");
    assert_refused("shard 2/3 is missing", "merge", "1.jsonl", "3.jsonl", "--json", "all");
    assert_refused("2 of 3 shards are missing: 1, 3", "merge", "2.jsonl");
    assert_refused("shard 2/3 is given twice", "merge", "1.jsonl", "2.jsonl", "3.jsonl",
                   "./2.jsonl");
    assert_refused("overwrite", "merge", "1.jsonl", "2.jsonl", "3.jsonl", "--output", "2.jsonl");
    assert_shell("sed 2d 2.jsonl >short; sed '2s/^/x/' 2.jsonl >damaged");
    assert_refused("shard 2/3: short is not finished", "merge", "1.jsonl", "short", "3.jsonl");
    assert_refused("damaged: line 2", "merge", "1.jsonl", "damaged", "3.jsonl");
    run_program(DUELS, "--eps", "1,3", "--shard", "2/3", "--json", "other");
    assert_refused("another --eps", "merge", "1.jsonl", "other", "3.jsonl");
    run_program(DUELS, "--eps", "1,2", "--shard", "2/4", "--json", "other");
    assert_refused("another number of shards", "merge", "1.jsonl", "other", "3.jsonl");
    cr_expect_str_eq(scratch_read("all"), "precious");
}

Test(merge, a_shard_is_well_formed_and_not_empty)
{
    assert_refused("I from 1 to N", DUELS, "--eps", "1", "--shard", "0/2");
    assert_refused("I from 1 to N", DUELS, "--eps", "1", "--shard", "3/2");
    assert_refused("I from 1 to N", DUELS, "--eps", "1", "--shard", "2");
    assert_refused("only 4 queries", DUELS, "--eps", "1", "--shard", "1/5");
}

Test(merge, selections_must_share_their_calibration)
{
#define CALIBRATED \
    "float.qnn", "--inputs", "two.npy", "--eps", "0.1", "--bits", "4", "--calibrate", "seen.npy"
    write_rows("two.npy", QV_FLOAT32, 2, (double[]){0.75, 0.25, 0.25, 0.75});
    write_rows("seen.npy", QV_FLOAT32, 1, (double[]){0, 1});
    run_program(CALIBRATED, "--select", "0", "--json", "a.jsonl");
    run_program(CALIBRATED, "--select", "1", "--json", "b.jsonl");
    cr_expect_str_eq(verdicts_of(run_program("merge", "a.jsonl", "b.jsonl")), "vv");
    write_rows("seen.npy", QV_FLOAT32, 1, (double[]){0, 2});
    run_program(CALIBRATED, "--select", "1", "--json", "b.jsonl");
    assert_refused("another --calibrate", "merge", "a.jsonl", "b.jsonl");
}

Test(merge, joins_selections_of_format_1)
{
    struct outcome merged =
        run_program("merge", FORMAT_1 "rows6to7.jsonl", FORMAT_1 "rows0to5.jsonl");
    cr_expect_str_eq(verdicts_of(merged), "vfvvvvvvffvvvvvv", "%s", merged.err);
    cr_expect_str_eq(text_of(merged.run, "options.select"), "6:8,0:6");
    assert_refused("row 6 is answered twice", "merge", FORMAT_1 "rows6to7.jsonl",
                   FORMAT_1 "rows6to7.jsonl");
}
