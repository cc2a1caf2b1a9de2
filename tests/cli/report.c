/* What a browser makes of the page is checked by scripts/check-report. */
#include "cli/shell.h"

TestSuite(report, .init = write_duels, .fini = scratch_leave);

static const char *page_of(const char *results)
{
    struct outcome outcome = run_program("report", results, "--output", "r.html");
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    return scratch_read("r.html");
}

Test(report, opens_results_of_format_1)
{
    const char *page = page_of(FORMAT_1 "rows0to5.jsonl");
    expect_holds(page, "d5d35885d8e0a170dde467f05a8f805a4651faabf60e9a9ad0cba2d804f64350");
    expect_holds(page, "<td>2 lsb<td><b>83.3%");
    expect_holds(page, "<td>8 lsb<td><b>66.7%");
    cr_expect_eq(count_of(page, "alt='original'"), 2);
    expect_holds(page_of(FORMAT_1 "radius.jsonl"), "<td>6 lsb<td><b>66.7%");
}

Test(report, shows_few_inputs_as_numbers_and_says_what_is_missing)
{
    run_program(DUELS, "--eps", "2", "--select", "1", "--json", "r.jsonl");
    expect_holds(page_of("r.jsonl"), "the run had no --counterexamples");
    run_program(DUELS, "--eps", "2", "--select", "1", "--json", "r.jsonl", "--counterexamples",
                "c");
    expect_holds(page_of("r.jsonl"), "x[0]<td>0<td><b>2</b><tr><td>x[1]<td>4<td><b>2</b>");
    assert_refused("overwrite the run's --inputs", "report", "r.jsonl", "--output", "x.npy");
    write_rows("x.npy", QV_INT8, 4, (double[]){10, 0, 0, 5, 0, 3, 127, 126});
    expect_holds(page_of("r.jsonl"), "no longer the sample that was checked");
    scratch_text("int8.qnn", DUEL_INT8 "\nend\n");
    expect_holds(page_of("r.jsonl"), "no longer the model that was checked");
}

Test(report, passes_over_what_it_does_not_know_but_not_over_gaps)
{
    run_program(DUELS, "--eps", "1", "--jobs", "1", "--json", "r.jsonl");
    assert_shell(
        "sed -e 's/^{/{\"new\":[1],/' -e '2a{\"type\":\"novel\",\"a\":\"<i>\"}' r.jsonl >new\n"
        "head -3 r.jsonl >short; sed '1s/\"format\":1/\"format\":2/' r.jsonl >future");
    const char *page = page_of("new");
    expect_holds(page, "<b>50.0%");
    expect_holds(page, "<td>&#60;i&#62;");
    cr_expect_not(strstr(page, "Not finished"));
    expect_holds(page_of("short"), "Not finished.</b> It has 2 of 4");
    assert_refused("format 2", "report", "future", "--output", "r.html");
    assert_refused("not a results file", "report", "x.npy", "--output", "r.html");
    assert_refused("needs --output", "report", "r.jsonl");
}

Test(report, stays_small_for_ten_thousand_queries)
{
    assert_shell(
        "for i in $(seq 5000); do echo $((i % 100)),$((i % 7)); done >many.csv\n"
        "qverify int8.qnn --inputs many.csv --eps 1,2 --json r.jsonl >/dev/null || test $? = 1");
    const char *page = page_of("r.jsonl");
    expect_holds(page, "10000 queries");
    cr_expect_lt(strlen(page), 20000);
}

#define COMPILE "cc -std=c99 -pedantic -Wall -Wextra -Werror main.c -o main && ./main"

Test(report, vectors_compile_and_hold_the_inputs_and_outputs)
{
    assert_shell("mkdir set\n"
                 "printf '0,4' >'set/\"\\?\?-\n%s\xff.csv'");
    run_program("int8.qnn", "--inputs", "set", "--eps", "2", "--json", "r.jsonl",
                "--counterexamples", "c");
    cr_assert_eq(run_program("vectors", "r.jsonl", "--output", "4-duel.h").status, 0);
    run_program("float.qnn", "--inputs", "real.npy", "--eps", "0.3", "--json", "f.jsonl",
                "--counterexamples", "c");
    cr_assert_eq(run_program("vectors", "f.jsonl", "--output", "real.h").status, 0);
    scratch_text("main.c",
                 "#include \"4-duel.h\"\n#include \"real.h\"\n#include <stdio.h>\n"
                 "int main(void) {\n"
                 "  const struct vectors_4_duel_case *a = vectors_4_duel_cases;\n"
                 "  printf(\"%s|%d %d|%d %d|%d|%d|%a %a\", a->name, a->input[0], a->input[1],\n"
                 "    a->output[0], a->output[1], (int)a->label, VECTORS_4_DUEL_COUNT,\n"
                 "    real_cases->input[0], real_cases->output[1]);\n  return 0;\n}\n");
    assert_shell(COMPILE);
    const double *real = scratch_values("c/row0_eps0.3real.npy", NULL);
    char wanted[256];
    snprintf(wanted, sizeof wanted,
             "row0_eps2lsb.npy of \"\\?\?-\n%%s\xef\xbf\xbd.csv|2 2|2 2|1|1|%a %a", real[0],
             real[1]);
    cr_expect_str_eq(scratch_read("shell.log"), wanted);
    assert_refused("more than one network", "vectors", "r.jsonl", "f.jsonl");
    run_program(DUELS, "--eps", "2", "--json", "r.jsonl");
    assert_refused("--counterexamples DIR", "vectors", "r.jsonl");
}
