/* Running the commands that a page of the manual prints. */
#ifndef TESTS_SUPPORT_MANUAL_H
#define TESTS_SUPPORT_MANUAL_H

#include "support/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Runs the page's block of shell commands at a position, from 0, and gives what it printed. */
static inline const char *run_manual_block(const char *page, int position)
{
    const char *start = scratch_read(page);
    for (int k = 0; k <= position; k++) {
        start = strstr(start, "```sh\n");
        cr_assert(start, "%s has too few blocks", page);
        start += strlen("```sh\n");
    }
    char *script;
    cr_assert(asprintf(&script, "PATH='%s':$PATH\nexec >printed 2>&1\n%.*s", BUILD_DIR,
                       (int)(strstr(start, "```") - start), start) > 0);
    cr_assert(access("models", F_OK) == 0 || symlink(MODELS, "models") == 0);
    int status = system(script); /* NOLINT(cert-env33-c): the block is a shell script */
    free(script);
    cr_assert(status >= 0);
    return scratch_read("printed");
}

#endif
