#include "cli/models.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(output, .init = write_duels, .fini = scratch_leave);

Test(output, never_overwrites_an_input)
{
    cr_assert_eq(symlink("x.npy", "alias"), 0);
    assert_refused("overwrite the model", DUELS, "--eps", "1", "--json", "./int8.qnn");
    assert_refused("overwrite what --inputs", DUELS, "--eps", "1", "--json", "alias");
    assert_refused("overwrite what --labels", "run", DUELS, "--output", "labels.npy");
    assert_refused("overwrite the model", "convert", "int8.qnn", "int8.qnn");
    cr_assert(mkdir("set", 0700) == 0 && link("x.npy", "set/x.npy") == 0);
    assert_refused("overwrite what --inputs", "int8.qnn", "--inputs", "set", "--eps", "9",
                   "--counterexamples", "set");
    expect_verdicts("vvmv", DUELS, "--eps", "0");
}

Test(output, a_failure_leaves_an_existing_file_alone)
{
    scratch_text("kept", "precious");
    assert_refused("negative", DUELS, "--eps", "-1", "--json", "kept");
    assert_refused("--scale", "run", "int8.qnn", "--inputs", "pixels.npy", "--output", "kept");
    /* No file may grow beyond this, as on a full disk. */
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){200, before.rlim_max});
    assert_refused("kept: File too large", "run", FASHION, "--output", "kept");
    assert_refused("kept: ", "convert", MODELS "/fashion.tflite", "kept");
    assert_refused("kept: File too large", DUELS, "--eps", "1", "--json", "kept");
    setrlimit(RLIMIT_FSIZE, &before);
    cr_expect_str_eq(scratch_read("kept"), "precious");
    cr_expect_eq(run_program(DUELS, "--eps", "1", "--json", "kept").status, 1);
    expect_holds(scratch_read("kept"), "\"type\":\"summary\"");
}

Test(output, lost_writes_are_errors)
{
    assert_refused("No space left", DUELS, "--eps", "1", "--json", "/dev/full");
    assert_refused("No such file", DUELS, "--eps", "1", "--json", "nowhere/results.jsonl");
    assert_refused("not a folder", DUELS, "--eps", "1", "--counterexamples", "real.npy");
    cr_assert(unlink("stdout") == 0 && symlink("/dev/full", "stdout") == 0);
    assert_refused("standard output", DUELS, "--eps", "1");
    assert_refused("standard output", "--version");
}

static void write_many_rows(void)
{
    enum { ROWS = 20000 };
    static double values[2 * ROWS];
    for (size_t r = 0; r < ROWS; r++)
        values[2 * r] = 9;
    write_rows("many.npy", QV_INT8, ROWS, values);
}

/* The program stalls on the full pipe, so it is still at work when this returns. */
static int start_stalled(pid_t *pid)
{
    write_many_rows();
    cr_assert_eq(mkfifo("pipe", 0600), 0);
    *pid = program_start((const char *[]){"int8.qnn", "--inputs", "many.npy", "--eps", "1",
                                          "--jobs", "2", "--json", "pipe", NULL});
    int reader = open("pipe", O_RDONLY);
    char byte;
    for (int lines = 0; lines < 2; lines += byte == '\n')
        cr_assert_eq(read(reader, &byte, 1), 1);
    return reader;
}

Test(output, a_closed_pipe_is_an_error)
{
    pid_t pid;
    close(start_stalled(&pid));
    program_check_refusal(program_wait(pid), "Broken pipe");
}

Test(output, an_interrupt_leaves_whole_lines_and_no_summary)
{
    pid_t pid;
    FILE *reader = fdopen(start_stalled(&pid), "r");
    kill(pid, SIGINT);
    for (char line[1024]; fgets(line, sizeof line, reader);)
        cr_assert(strstr(line, "{\"type\":\"query\"") == line && strstr(line, "}\n"), "%s", line);
    fclose(reader);
    struct outcome outcome = program_wait(pid);
    cr_expect_eq(outcome.status, 128 + SIGINT);
    expect_holds(outcome.out, "Stopped after");
}

Test(output, text_from_users_stays_text)
{
    const char *name = "a\"\x1b[31m\xff\n.qnn";
    scratch_text(name, DUEL_INT8 "end\n");
    struct outcome outcome = run_json(name, "--inputs", "x.npy", "--eps", "0");
    cr_expect_str_eq(text_of(outcome.run, "model"), "a\"\x1b[31m\xef\xbf\xbd\n.qnn");
    expect_holds(outcome.err, "a\"\\x1b[31m\\xff\\x0a.qnn");
    cr_expect_not(strchr(run_program(name).err, '\x1b'));
}
