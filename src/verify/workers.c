#include "verify/workers.h"

#include "base/clock.h"
#include "base/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a task may run past its limit before its worker is killed. */
#define GRACE_SECONDS 0.5

enum { PAUSE_MILLISECONDS = 100, PIPE_BYTES = 1 << 18, MANY_TASKS = 64 };

#define NO_TASK SIZE_MAX

/* What one worker shares with the parent. */
struct slot {
    _Alignas(QV_ALIGNMENT) _Atomic size_t task; /* the last that it took */
    /* The same until it is done. Whoever takes the task out of here owns its fate: the worker then
     * reports it, or the parent kills the worker, so a kill never hits the next task. */
    _Atomic size_t running;
    _Atomic double started;
    struct qv_desk desk;
};

struct board {
    _Atomic size_t next;
    struct slot slots[];
};

struct worker {
    pid_t pid; /* 0 if there is none */
    bool killed;
    size_t reported; /* its last task that has a result */
    char *buffer;
    size_t filled;
};

struct pool {
    const struct qv_work *work;
    const struct qv_observer *observer;
    struct qv_error *error;
    struct qv_arena arena;

    struct board *board;
    size_t board_bytes, buffer_bytes;
    size_t size, alive;
    struct worker *workers;
    struct pollfd *pipes;

    size_t expected, reported;
    bool stopped;
};

static void die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void become_worker(const struct pool *pool, pid_t parent)
{
    die_with_parent();
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    pthread_atfork(NULL, NULL, die_with_parent);
    /* Ctrl-C reaches the whole group, and the parent decides what comes of it. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    for (size_t w = 0; w < pool->size; w++)
        if (pool->pipes[w].fd >= 0)
            close(pool->pipes[w].fd);
    /* A solver's chatter must not get among the results. */
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0)
        dup2(nowhere, STDOUT_FILENO);
    qv_heap_tune();
}

static size_t message_bytes(const struct qv_work *work, const struct qv_result *result)
{
    return sizeof *result + (result->counterexample ? work->input_size * sizeof(double) : 0);
}

/* The desk's counterexample follows the result in the worker's copy of its buffer. */
static bool send_result(const struct qv_work *work, const struct qv_result *result, char *message,
                        int pipe)
{
    memcpy(message, result, sizeof *result);
    for (size_t sent = 0, bytes = message_bytes(work, result); sent < bytes;) {
        ssize_t written = write(pipe, message + sent, bytes - sent);
        if (written < 0 && errno != EINTR)
            return false;
        sent += written > 0 ? (size_t)written : 0;
    }
    return true;
}

/* Of this process and the children that it has waited for. */
static double cpu_seconds(void)
{
    struct rusage children;
    struct timespec own;
    getrusage(RUSAGE_CHILDREN, &children);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    return (double)(own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
           1e-9 * (double)own.tv_nsec +
           1e-6 * (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec);
}

static bool is_wanted(const struct qv_work *work, size_t task)
{
    return !work->wanted || work->wanted(work->context, task);
}

static _Noreturn void serve(const struct pool *pool, size_t w, int pipe)
{
    const struct qv_work *work = pool->work;
    struct slot *slot = &pool->board->slots[w];
    struct qv_desk *desk = &slot->desk;
    char *message = pool->workers[w].buffer;
    desk->counterexample = (double *)(message + sizeof desk->result);
    for (size_t task; (task = atomic_fetch_add(&pool->board->next, 1)) < work->count;) {
        if (!is_wanted(work, task))
            continue;
        double started = qv_now();
        double ran = cpu_seconds();
        desk->result = (struct qv_result){.number = task, .margin = QV_EVERYTHING};
        slot->started = started;
        slot->task = task;
        slot->running = task;
        work->run(work->context, task, started + work->timeout, desk);
        desk->result.seconds = qv_now() - started;
        desk->result.cpu_seconds = cpu_seconds() - ran;
        if (atomic_exchange(&slot->running, NO_TASK) != task ||
            !send_result(work, &desk->result, message, pipe))
            _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static bool start_worker(struct pool *pool, size_t w)
{
    struct worker *worker = &pool->workers[w];
    struct slot *slot = &pool->board->slots[w];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return qv_fail_internal(pool->error, "cannot start a worker: %s", strerror(errno));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    pool->pipes[w] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    slot->task = slot->running = NO_TASK;
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        become_worker(pool, parent);
        serve(pool, w, ends[1]);
    }
    int cause = errno;
    close(ends[1]);
    if (pid < 0)
        return qv_fail_internal(pool->error, "cannot start a worker: %s", strerror(cause));
    *worker = (struct worker){.pid = pid, .reported = NO_TASK, .buffer = worker->buffer};
    pool->alive++;
    return true;
}

/* Shares the cores among the workers that there are. */
static void share_cores(const struct pool *pool, size_t among)
{
    unsigned cores = pool->work->cores;
    for (size_t w = 0, rank = 0; w < pool->size && rank < among; w++)
        if (pool->workers[w].pid || among == pool->size) {
            unsigned threads = (unsigned)(cores / among + (rank++ < cores % among));
            __atomic_store_n(&pool->board->slots[w].desk.threads, threads, __ATOMIC_RELAXED);
        }
}

static void report(struct pool *pool, const struct qv_result *result)
{
    const double *counterexample = result->counterexample ? (const double *)(result + 1) : NULL;
    pool->reported++;
    pool->stopped =
        pool->stopped || !pool->observer->result(pool->observer->context, result, counterexample);
}

/* Reports the whole messages that have come. False once the pipe is closed. */
static bool receive(struct pool *pool, size_t w)
{
    struct worker *worker = &pool->workers[w];
    ssize_t got = read(pool->pipes[w].fd, worker->buffer + worker->filled,
                       pool->buffer_bytes - worker->filled);
    if (got <= 0)
        return got < 0 && (errno == EINTR || errno == EAGAIN);
    worker->filled += (size_t)got;
    size_t used = 0;
    while (worker->filled - used >= sizeof(struct qv_result)) {
        const struct qv_result *result = (const struct qv_result *)(worker->buffer + used);
        size_t bytes = message_bytes(pool->work, result);
        if (worker->filled - used < bytes)
            break;
        worker->reported = result->number;
        report(pool, result);
        used += bytes;
    }
    worker->filled -= used;
    memmove(worker->buffer, worker->buffer + used, worker->filled);
    return true;
}

/* Ends a worker, if it has not ended itself, and gives its status. */
static int reap(struct pool *pool, size_t w, bool force)
{
    struct worker *worker = &pool->workers[w];
    int status = 0;
    if (worker->pid && force)
        kill(worker->pid, SIGKILL);
    while (worker->pid && waitpid(worker->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (pool->pipes[w].fd >= 0)
        close(pool->pipes[w].fd);
    pool->alive -= worker->pid != 0;
    pool->pipes[w].fd = -1;
    worker->pid = 0;
    return status;
}

static void report_loss(struct pool *pool, size_t w, int status)
{
    const struct slot *slot = &pool->board->slots[w];
    struct qv_result result = slot->desk.result;
    result.outcome = QV_OUTCOME_UNKNOWN;
    result.counterexample = false;
    result.seconds = qv_now() - slot->started;
    result.timed_out = pool->workers[w].killed;
    if (result.timed_out)
        snprintf(result.reason, sizeof result.reason, "timeout");
    else if (WIFSIGNALED(status))
        snprintf(result.reason, sizeof result.reason, "crash: the worker got signal %d (%s)",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        snprintf(result.reason, sizeof result.reason, "crash: the worker ended with status %d",
                 WEXITSTATUS(status));
    report(pool, &result);
}

static bool retire(struct pool *pool, size_t w)
{
    int status = reap(pool, w, false);
    size_t task = pool->board->slots[w].task;
    bool lost = task != pool->workers[w].reported;
    if (lost)
        report_loss(pool, w, status);
    if (pool->board->next >= pool->work->count) {
        share_cores(pool, pool->alive);
        return true;
    }
    return task != NO_TASK ? start_worker(pool, w)
                           : qv_fail_internal(pool->error, "a worker ended before its first query");
}

static void kill_overruns(struct pool *pool)
{
    double limit = qv_now() - pool->work->timeout - GRACE_SECONDS;
    for (size_t w = 0; w < pool->size; w++) {
        struct slot *slot = &pool->board->slots[w];
        size_t task = slot->running;
        if (pool->workers[w].pid && task != NO_TASK && slot->started < limit &&
            atomic_compare_exchange_strong(&slot->running, &task, NO_TASK)) {
            pool->workers[w].killed = true;
            kill(pool->workers[w].pid, SIGKILL);
        }
    }
}

/* Stops the workers, and takes the results that they had sent. */
static void drain(struct pool *pool)
{
    for (size_t w = 0; w < pool->size; w++)
        if (pool->workers[w].pid)
            kill(pool->workers[w].pid, SIGKILL);
    for (size_t w = 0; w < pool->size; w++)
        while (pool->workers[w].pid && !pool->stopped && poll(&pool->pipes[w], 1, 0) > 0 &&
               receive(pool, w))
            continue;
    pool->stopped = true;
}

/* True if the work is stopped. */
static bool heed_pause(struct pool *pool)
{
    if (!pool->stopped && pool->observer->pause && !pool->observer->pause(pool->observer->context))
        drain(pool);
    return pool->stopped;
}

static bool supervise(struct pool *pool)
{
    while (pool->alive && !pool->stopped && !heed_pause(pool)) {
        /* Waking for each of many quick results would take a core from the workers. */
        if (pool->reported + MANY_TASKS < pool->expected)
            poll(NULL, 0, 1);
        if (poll(pool->pipes, pool->size, PAUSE_MILLISECONDS) < 0 && errno != EINTR)
            return qv_fail_internal(pool->error, "cannot wait for workers: %s", strerror(errno));
        /* A signal to the whole group ends the workers too, which is no crash of theirs. */
        for (size_t w = 0; w < pool->size; w++)
            if (pool->workers[w].pid && pool->pipes[w].revents && !receive(pool, w) &&
                !heed_pause(pool) && !retire(pool, w))
                return false;
        kill_overruns(pool);
    }
    return pool->stopped || pool->reported == pool->expected ||
           qv_fail_internal(pool->error, "a worker was lost between two queries");
}

static bool start_pool(struct pool *pool)
{
    for (size_t w = 0; w < pool->size; w++) {
        pool->pipes[w].fd = -1;
        pool->workers[w].buffer = qv_arena_take(&pool->arena, pool->buffer_bytes, 1);
    }
    if (qv_arena_failed(&pool->arena))
        return qv_fail_memory(pool->error);
    share_cores(pool, pool->size);
    for (size_t w = 0; w < pool->size; w++)
        if (!start_worker(pool, w))
            return false;
    return true;
}

bool qv_workers_run(const struct qv_work *work, const struct qv_observer *observer,
                    struct qv_error *error)
{
    struct pool pool = {.work = work, .observer = observer, .error = error};
    for (size_t task = 0; task < work->count; task++)
        pool.expected += is_wanted(work, task);
    pool.size = work->cores < pool.expected ? work->cores : pool.expected;
    pool.buffer_bytes = PIPE_BYTES + work->input_size * sizeof(double);
    pool.board_bytes = sizeof(struct board) + pool.size * sizeof(struct slot);
    pool.board =
        mmap(NULL, pool.board_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pool.board == MAP_FAILED)
        return qv_fail_memory(error);
    pool.workers = QV_NEW(&pool.arena, struct worker, pool.size);
    pool.pipes = QV_NEW(&pool.arena, struct pollfd, pool.size);
    bool ready = pool.workers && pool.pipes;
    bool done = ready ? start_pool(&pool) && supervise(&pool) : qv_fail_memory(error);
    for (size_t w = 0; ready && w < pool.size; w++)
        reap(&pool, w, true);
    munmap(pool.board, pool.board_bytes);
    qv_arena_release(&pool.arena);
    return done;
}
