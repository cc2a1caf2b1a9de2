#include "verify/workers.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TASKS = 3000, PAYLOAD = 40000, CRASHES = 7, EXITS = 11, HANGS = 13 };

struct seen {
    size_t count, stop_after;
    size_t times[MOST_TASKS];
    struct qv_result results[MOST_TASKS];
};

static bool note(void *context, const struct qv_result *result, const double *counterexample)
{
    struct seen *seen = context;
    seen->times[result->number]++;
    seen->results[result->number] = *result;
    for (size_t i = 0; counterexample && i < PAYLOAD; i += 997)
        cr_assert_eq(counterexample[i], (double)(result->number + i));
    return ++seen->count != seen->stop_after;
}

static struct seen *run(struct qv_work work, size_t stop_after)
{
    static struct seen seen;
    struct qv_error error = {0};
    seen = (struct seen){.stop_after = stop_after};
    work.input_size = PAYLOAD;
    cr_assert(qv_workers_run(&work, &(struct qv_observer){&seen, note, NULL}, &error), "%s",
              error.message);
    cr_assert_eq(waitpid(-1, NULL, WNOHANG), -1, "a worker is left");
    return &seen;
}

static void answer(void *context, size_t task, double deadline, struct qv_desk *desk)
{
    (void)context;
    (void)deadline;
    desk->result.counterexample = task % 100 == 0;
    for (size_t i = 0; desk->result.counterexample && i < PAYLOAD; i++)
        desk->counterexample[i] = (double)(task + i);
}

static void misbehave(void *context, size_t task, double deadline, struct qv_desk *desk)
{
    desk->result.margin = (struct qv_range){-3, (double)task};
    if (task == CRASHES)
        raise(SIGKILL);
    if (task == EXITS)
        _exit(0);
    if (task == HANGS)
        pause();
    answer(context, task, deadline, desk);
}

Test(workers, report_every_task_once_with_its_payload)
{
    struct seen *seen = run((struct qv_work){MOST_TASKS, 3, 60, .run = answer}, 0);
    for (size_t task = 0; task < MOST_TASKS; task++)
        cr_assert_eq(seen->times[task], 1);
}

Test(workers, a_crash_or_an_overrun_costs_one_task)
{
    struct seen *seen = run((struct qv_work){30, 1, 0.05, .run = misbehave}, 0);
    for (size_t task = 0; task < 30; task++) {
        const struct qv_result *result = &seen->results[task];
        bool lost = task == CRASHES || task == EXITS || task == HANGS;
        cr_expect_eq(seen->times[task], 1);
        cr_expect_eq(result->outcome, lost ? QV_OUTCOME_UNKNOWN : QV_OUTCOME_VERIFIED);
        cr_expect_eq(result->margin.upper, (double)task);
    }
    cr_expect(strstr(seen->results[CRASHES].reason, "crash: the worker got signal 9"));
    cr_expect(strstr(seen->results[EXITS].reason, "crash"));
    cr_expect_str_eq(seen->results[HANGS].reason, "timeout");
}

Test(workers, stop_when_the_observer_says_so)
{
    cr_expect_eq(run((struct qv_work){MOST_TASKS, 2, 60, .run = answer}, 5)->count, 5);
}

static void wait_for_cores(void *context, size_t task, double deadline, struct qv_desk *desk)
{
    (void)context;
    (void)deadline;
    while (task == 0 && __atomic_load_n(&desk->threads, __ATOMIC_RELAXED) < 3)
        usleep(1000);
    desk->result.counters.nodes = desk->threads;
}

Test(workers, the_last_task_gets_every_core)
{
    cr_expect_eq(
        run((struct qv_work){9, 3, 60, .run = wait_for_cores}, 0)->results[0].counters.nodes, 3);
    cr_expect_eq(
        run((struct qv_work){1, 5, 60, .run = wait_for_cores}, 0)->results[0].counters.nodes, 5);
}

/* The worker and its child both hold the pipe open for as long as they live. */
static void fork_and_hang(void *context, size_t task, double deadline, struct qv_desk *desk)
{
    (void)task;
    (void)deadline;
    (void)desk;
    if (fork() == 0 && write(*(int *)context, "", 1) != 1)
        _exit(1);
    for (;;)
        pause();
}

Test(workers, die_with_their_parent_and_so_do_their_children, .timeout = 60)
{
    int ends[2];
    char byte;
    cr_assert_eq(pipe(ends), 0);
    pid_t parent = fork();
    if (parent == 0) {
        struct qv_work work = {1, 1, 600, .run = fork_and_hang, .context = &ends[1]};
        _exit(qv_workers_run(&work, &(struct qv_observer){0}, &(struct qv_error){0}));
    }
    close(ends[1]);
    cr_assert_eq(read(ends[0], &byte, 1), 1);
    kill(parent, SIGKILL);
    waitpid(parent, NULL, 0);
    cr_expect_eq(read(ends[0], &byte, 1), 0);
}
