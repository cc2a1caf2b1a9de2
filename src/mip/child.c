#include "mip/child.h"

#include "base/clock.h"
#include "base/range.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WATCH_MILLISECONDS = 25 };

/* The exit status is no use to a host that ignores SIGCHLD, so the child says here that it is done.
 */
struct mailbox {
    bool returned;
    max_align_t shared[];
};

void qv_child_return(void *shared)
{
    ((struct mailbox *)((char *)shared - offsetof(struct mailbox, shared)))->returned = true;
    _exit(0);
}

/* The host's handlers are not meant for this process, and CBC's assertions would print. */
static void detach(pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(1);
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_IGN)
            signal(number, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

static size_t resident_bytes(pid_t pid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/statm", (int)pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    const char *second = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    return second ? strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

/* The pipe closes when the child ends, which wakes this at once; but another thread's child may
 * hold it open too, so the process itself is asked. */
static enum qv_ending watch(const struct qv_child *child, pid_t pid, int pipe_end)
{
    enum qv_ending ending = QV_CHILD_CRASHED;
    for (bool closed = false; !closed && ending == QV_CHILD_CRASHED;) {
        double left = qv_clamp(1000 * (child->deadline - qv_now()), 0, WATCH_MILLISECONDS);
        closed = poll(&(struct pollfd){.fd = pipe_end, .events = POLLIN}, 1, (int)ceil(left)) > 0;
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return ending;
        if (!closed && qv_now() >= child->deadline)
            ending = QV_CHILD_LATE;
        else if (!closed && resident_bytes(pid) > child->most_bytes)
            ending = QV_CHILD_TOO_LARGE;
    }
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return ending;
}

static enum qv_ending run_with(const struct qv_child *child, struct mailbox *mailbox)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return QV_CHILD_NOT_STARTED;
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        fcntl(ends[1], F_DUPFD, STDERR_FILENO + 1); /* in case it has a standard stream's number */
        detach(parent);
        child->work(child->context, mailbox->shared);
        qv_child_return(mailbox->shared);
    }
    close(ends[1]);
    enum qv_ending ending = pid < 0 ? QV_CHILD_NOT_STARTED : watch(child, pid, ends[0]);
    close(ends[0]);
    return mailbox->returned ? QV_CHILD_RETURNED : ending;
}

enum qv_ending qv_child_run(const struct qv_child *child)
{
    size_t size = sizeof(struct mailbox) + child->size;
    struct mailbox *mailbox =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mailbox == MAP_FAILED)
        return QV_CHILD_NOT_STARTED;
    memcpy(mailbox->shared, child->shared, child->size);
    enum qv_ending ending = run_with(child, mailbox);
    memcpy(child->shared, mailbox->shared, child->size);
    munmap(mailbox, size);
    return ending;
}
