/* Commands as a user types them, with the built program first on the path. */
#ifndef TESTS_CLI_SHELL_H
#define TESTS_CLI_SHELL_H

#include "cli/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Gives the exit status. All output goes to the file "shell.log". */
static inline int shell(const char *commands)
{
    char *script;
    cr_assert_geq(
        asprintf(&script, "exec >shell.log 2>&1; PATH='%s':$PATH; set -e\n%s", BUILD_DIR, commands),
        0);
    pid_t pid = fork();
    if (pid == 0) {
        execlp("bash", "bash", "-c", script, NULL);
        _exit(127);
    }
    free(script);
    int status;
    cr_assert_eq(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

#define assert_shell(commands) cr_assert_eq(shell(commands), 0, "%s", scratch_read("shell.log"))

static inline size_t count_of(const char *text, const char *words)
{
    size_t count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

/* The records of a file, as if the program had printed them. */
static inline struct outcome records_in(const char *path)
{
    const char *text = scratch_read(path);
    scratch_text("stdout", text);
    scratch_text("stderr", "");
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    return program_wait(pid);
}

/* These were written by version 0.1.0, from the root of the checkout. */
#define FORMAT_1 SOURCE_DIR "/tests/data/results/format1_"

#endif
