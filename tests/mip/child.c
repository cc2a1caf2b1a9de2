#include "mip/child.h"

#include "base/clock.h"

#include <criterion/criterion.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

enum deed { RETURN, ABORT, HANG, GROW };

static void misbehave(void *context, void *shared)
{
    enum deed deed = *(enum deed *)context;
    *(int *)shared += 1;
    if (deed == ABORT)
        abort();
    if (deed == GROW && mmap(NULL, (size_t)300 * MIB, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
        abort();
    if (deed != RETURN)
        pause();
}

static enum qv_ending ending_of(enum deed deed, double seconds)
{
    int count = 41;
    enum qv_ending ending = qv_child_run(&(struct qv_child){misbehave, &deed, &count, sizeof count,
                                                            qv_now() + seconds, (size_t)200 * MIB});
    cr_assert(count == 42 || deed == HANG);
    cr_assert_eq(waitpid(-1, NULL, WNOHANG), -1, "a process is left");
    return ending;
}

Test(child, tells_how_the_work_ended_and_keeps_what_it_wrote, .timeout = 120)
{
    cr_assert_eq(ending_of(RETURN, INFINITY), QV_CHILD_RETURNED);
    cr_assert_eq(ending_of(ABORT, INFINITY), QV_CHILD_CRASHED);
    cr_assert_eq(ending_of(HANG, 0.05), QV_CHILD_LATE);
    cr_assert_eq(ending_of(GROW, INFINITY), QV_CHILD_TOO_LARGE);
    signal(SIGCHLD, SIG_IGN);
    cr_assert_eq(ending_of(RETURN, INFINITY), QV_CHILD_RETURNED);
    cr_assert_eq(ending_of(ABORT, INFINITY), QV_CHILD_CRASHED);
}

static void announce_and_hang(void *context, void *shared)
{
    (void)shared;
    if (write(*(int *)context, "!", 1) == 1)
        pause();
}

/* The pipe reads as ended only once the worker, which holds it too, is gone. */
Test(child, dies_with_its_parent, .timeout = 120)
{
    int ends[2];
    char byte = 0;
    cr_assert_eq(pipe(ends), 0);
    pid_t parent = fork();
    if (parent == 0) {
        qv_child_run(&(struct qv_child){announce_and_hang, &ends[1], &byte, 1, INFINITY, SIZE_MAX});
        _exit(0);
    }
    close(ends[1]);
    cr_assert_eq(read(ends[0], &byte, 1), 1);
    kill(parent, SIGKILL);
    cr_assert_eq(read(ends[0], &byte, 1), 0);
    waitpid(parent, NULL, 0);
    close(ends[0]);
}
