/* The long-running differential tester; docs/testing.md describes it.
 *
 * Seeds are worked through in a child process, so that a crash or a hang is a finding like any
 * other. The parent shrinks each finding, writes it out and starts a child at the next seed. */
#include "base/clock.h"
#include "differential/bench.h"
#include "differential/draw.h"
#include "differential/shrink.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: differ [OPTIONS]         run random queries against enumeration\n"
    "       differ FILE.qnn...       replay findings\n"
    "  --queries N    stop once N queries on enumerated regions are decided (10000)\n"
    "  --seconds S    or after this much CPU time\n"
    "  --from SEED    the first seed (0)\n"
    "  --engine E,... only these engines, auto or pairs\n"
    "  --timeout S    for each query (0.01)\n"
    "  --strict       a proof that the checker rejects is a finding too\n"
    "  --findings N   stop after so many (5)\n"
    "  --output DIR   where findings are written (.)\n";

enum { MOST_CONTESTANTS = 64, HANG_SECONDS = 30, SHRINK_SECONDS = 20 };

struct request {
    double queries, seconds, timeout, findings;
    uint64_t from;
    const char *engines, *output;
    bool strict;
};

struct score {
    uint64_t outcomes[QV_OUTCOME_COUNT];
    uint64_t checked, rejected; /* proofs */
    uint64_t planted;           /* of those, on regions too large to enumerate */
    double seconds;
};

/* Shared with the child. */
struct campaign {
    struct score scores[MOST_CONTESTANTS];
    uint64_t queries, trials, holding, refused, findings, trapped, forged;
    double seconds, preparation_seconds, trap_seconds, forgery_seconds;

    /* What is being asked. */
    uint64_t seed;
    int trial;
    char engines[ENGINES_BYTES];
    struct qv_error fault;
};

/* With that of finished children, as mip solves in one. */
static double cpu_seconds(void)
{
    struct timespec own;
    struct rusage children;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (double)(own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
           1e-9 * (double)own.tv_nsec +
           1e-6 * (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec);
}

static bool entered(const struct request *request, size_t contestant)
{
    const char *name = contestant_name(contestant);
    for (const char *at = request->engines; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (strcspn(at, ",") == strlen(name) && strncmp(at, name, strlen(name)) == 0)
            return true;
    }
    return !request->engines;
}

/* Books the CPU time since the last call. */
static void book(struct campaign *campaign, double *account, double *last)
{
    double now = cpu_seconds();
    *account += now - *last;
    campaign->seconds += now - *last;
    *last = now;
}

/* A rejected proof leaves its query unknown, which is not wrong. */
static bool acceptable(const struct bench *bench, const struct request *request,
                       struct qv_error *fault)
{
    const char *rejection = request->strict ? bench_rejection(bench) : NULL;
    return !rejection || qv_fail(fault, "rejected: %s", rejection);
}

/* Nothing gets more than a share of the time that goes into making the trials, so what is slow sits
 * most of them out. */
static bool has_time(const struct campaign *campaign, double spent)
{
    return spent <= 0.7 * campaign->preparation_seconds;
}

static bool run_trial(struct campaign *campaign, const struct request *request,
                      const struct trial *trial, double *clock)
{
    struct qv_error refusal = {0};
    struct bench *bench = bench_new(trial, &refusal);
    book(campaign, &campaign->preparation_seconds, clock);
    campaign->refused += !bench;
    if (!bench)
        return true;
    const struct truth *truth = bench_truth(bench);
    campaign->trials++;
    campaign->holding += !truth->broken;
    bool right = true;
    if (has_time(campaign, campaign->trap_seconds)) {
        right = bench_trap(bench, request->timeout, &campaign->trapped, &campaign->fault);
        book(campaign, &campaign->trap_seconds, clock);
    }
    if (right && has_time(campaign, campaign->forgery_seconds)) {
        right = bench_forge(bench, request->timeout, &campaign->forged, &campaign->fault);
        book(campaign, &campaign->forgery_seconds, clock);
    }
    enum qv_outcome outcome = QV_OUTCOME_UNKNOWN;
    for (size_t c = 0; right && c < contestant_count(); c++) {
        struct score *score = &campaign->scores[c];
        if (!entered(request, c) || (!request->engines && !has_time(campaign, score->seconds)))
            continue;
        contestant_engines(c, campaign->seed, campaign->engines);
        right = bench_ask(bench, campaign->engines, request->timeout, &outcome, &campaign->fault);
        book(campaign, &score->seconds, clock);
        if (outcome == QV_OUTCOME_MISCLASSIFIED)
            break; /* no engine ran */
        score->outcomes[outcome]++;
        score->checked += outcome == QV_OUTCOME_VERIFIED && strstr(trial->options, "trust checked");
        score->rejected += bench_rejection(bench) != NULL;
        right = right && acceptable(bench, request, &campaign->fault);
        score->planted += !truth->complete;
        campaign->queries += truth->complete && outcome != QV_OUTCOME_UNKNOWN;
    }
    bench_free(bench);
    return right;
}

static bool finished(const struct campaign *campaign, const struct request *request)
{
    return (double)campaign->queries >= request->queries || campaign->seconds >= request->seconds ||
           (double)campaign->findings >= request->findings;
}

/* False at a finding. */
static bool run_seeds(struct campaign *campaign, const struct request *request)
{
    double clock = cpu_seconds();
    for (; !finished(campaign, request); campaign->seed++) {
        struct trial trials[TRIALS_OF_A_SEED];
        alarm(HANG_SECONDS + (unsigned)(request->timeout * MOST_CONTESTANTS));
        campaign->trial = -1;
        int count = draw_trials(campaign->seed, trials);
        for (int k = 0; k < count; k++) {
            campaign->trial = k;
            strcpy(campaign->engines, "interval");
            if (!run_trial(campaign, request, &trials[k], &clock))
                return false;
            trial_free(&trials[k]);
        }
    }
    return true;
}

static pid_t start_child(struct qv_error *fault)
{
    *fault = (struct qv_error){0};
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        abort();
    return child;
}

/* Whether the child ended well. If not, the fault says how. */
static bool await_child(pid_t child, struct qv_error *fault)
{
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        return qv_fail(fault, "%s: %s", WTERMSIG(status) == SIGALRM ? "hang" : "crash",
                       strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 || qv_fail(fault, "crash: status %d", WEXITSTATUS(status));
}

struct hunt {
    struct qv_error *fault; /* shared with children */
    char kind[32];          /* the start of its message */
    const struct request *request;
};

static bool fails_alike(const struct trial *trial, void *context)
{
    struct hunt *hunt = context;
    struct qv_error before = *hunt->fault;
    pid_t child = start_child(hunt->fault);
    if (child == 0) {
        struct qv_error refusal = {0};
        enum qv_outcome outcome;
        close(STDERR_FILENO);
        alarm(HANG_SECONDS);
        struct bench *bench = bench_new(trial, &refusal);
        _exit(bench && !(bench_repeat(bench, 4 * hunt->request->timeout, &outcome, hunt->fault) &&
                         acceptable(bench, hunt->request, hunt->fault)));
    }
    bool alike = !await_child(child, hunt->fault) &&
                 strncmp(hunt->fault->message, hunt->kind, strlen(hunt->kind)) == 0;
    if (!alike)
        *hunt->fault = before;
    return alike;
}

static void report_finding(struct campaign *campaign, const struct request *request)
{
    printf("seed %" PRIu64 ", --engine %s: %s\n", campaign->seed, campaign->engines,
           campaign->fault.message);
    struct trial trials[TRIALS_OF_A_SEED];
    int count = campaign->trial < 0 ? 0 : draw_trials(campaign->seed, trials);
    if (!count)
        return;
    struct trial *trial = &trials[campaign->trial];
    char *options = text_new("engine %s\n%s", campaign->engines, trial->options);
    free(trial->options);
    trial->options = options;
    struct hunt hunt = {.fault = &campaign->fault, .request = request};
    snprintf(hunt.kind, sizeof hunt.kind, "%.*s", (int)strcspn(campaign->fault.message, ":"),
             campaign->fault.message);
    trial_shrink(trial, fails_alike, &hunt, qv_now() + SHRINK_SECONDS);
    char *stem = text_new("%s/seed-%" PRIu64, request->output, campaign->seed);
    struct qv_error error = {0};
    if (trial_write(trial, stem, campaign->fault.message, &error))
        printf("  shrunk to %s.qnn\n", stem);
    else
        fprintf(stderr, "differ: %s\n", error.message);
    free(stem);
    while (count > 0)
        trial_free(&trials[--count]);
}

static void print_scores(const struct campaign *campaign, const struct request *request)
{
    puts("| Engine | Verified | Falsified | Unknown | Planted | Proofs checked | Rejected | CPU s "
         "|\n"
         "|---|---:|---:|---:|---:|---:|---:|---:|");
    for (size_t c = 0; c < contestant_count(); c++) {
        const struct score *score = &campaign->scores[c];
        if (entered(request, c))
            printf("| `%s` | %" PRIu64 " | %" PRIu64 " | %" PRIu64 " | %" PRIu64 " | %" PRIu64
                   " | %" PRIu64 " | %.1f |\n",
                   contestant_name(c), score->outcomes[QV_OUTCOME_VERIFIED],
                   score->outcomes[QV_OUTCOME_FALSIFIED], score->outcomes[QV_OUTCOME_UNKNOWN],
                   score->planted, score->checked, score->rejected, score->seconds);
    }
    printf("\n%" PRIu64 " verdicts against enumeration, %" PRIu64 " findings, %.1f CPU seconds.\n"
           "Seeds %" PRIu64 ":%" PRIu64 " gave %" PRIu64 " properties, of which %" PRIu64
           " hold; the front end refused %" PRIu64 " more.\n",
           campaign->queries, campaign->findings, campaign->seconds, request->from, campaign->seed,
           campaign->trials, campaign->holding, campaign->refused);
    printf("%" PRIu64 " bounds, rows and cuts were tried on planted inputs, and %" PRIu64
           " forged proofs on the checker.\n",
           campaign->trapped, campaign->forged);
}

static int run_campaign(const struct request *request)
{
    struct campaign *campaign =
        mmap(NULL, sizeof *campaign, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (campaign == MAP_FAILED || contestant_count() > MOST_CONTESTANTS)
        abort();
    for (campaign->seed = request->from; !finished(campaign, request);) {
        pid_t child = start_child(&campaign->fault);
        if (child == 0)
            _exit(!run_seeds(campaign, request));
        if (await_child(child, &campaign->fault))
            break;
        report_finding(campaign, request);
        campaign->findings++;
        campaign->seed++;
    }
    print_scores(campaign, request);
    return campaign->findings > 0;
}

static bool replay(const char *path, double timeout)
{
    struct qv_error fault = {0};
    enum qv_outcome outcome;
    bool right = bench_replay(path, timeout, &outcome, &fault);
    printf("%s: %s\n", path, right ? qv_outcome_name(outcome) : fault.message);
    return right;
}

static bool read_option(struct request *request, int letter, const char *text)
{
    if (letter == 'r') {
        request->strict = true;
        return true;
    }
    if (letter == 'e' || letter == 'o') {
        *(letter == 'e' ? &request->engines : &request->output) = text;
        return true;
    }
    char *end = NULL;
    double value = text ? strtod(text, &end) : -1;
    if (letter == 'f')
        request->from = (uint64_t)qv_clamp(value, 0, 0x1p53);
    else
        *(letter == 'q'   ? &request->queries
          : letter == 's' ? &request->seconds
          : letter == 't' ? &request->timeout
                          : &request->findings) = value;
    return value >= 0 && value <= 0x1p53 && end != text && !*end;
}

int main(int count, char **arguments)
{
    static const struct option options[] = {
        {"queries", 1, NULL, 'q'}, {"seconds", 1, NULL, 's'}, {"from", 1, NULL, 'f'},
        {"engine", 1, NULL, 'e'},  {"timeout", 1, NULL, 't'}, {"findings", 1, NULL, 'n'},
        {"output", 1, NULL, 'o'},  {"strict", 0, NULL, 'r'},  {NULL, 0, NULL, 0}};
    struct request request = {INFINITY, INFINITY, .timeout = 0.01, .findings = 5, .output = "."};
    bool valid = true;
    for (int letter; valid && (letter = getopt_long(count, arguments, "", options, NULL)) != -1;)
        valid = read_option(&request, letter, optarg);
    size_t entries = 0;
    for (size_t c = 0; c < contestant_count(); c++)
        entries += entered(&request, c);
    if (!valid || !entries) {
        fputs(usage, stderr);
        return 2;
    }
    if (isinf(request.queries) && isinf(request.seconds))
        request.queries = 10000;
    mkdir(request.output, 0777); /* if that fails, so does the writing of a finding */
    if (optind == count)
        return run_campaign(&request);
    for (int k = optind; k < count; k++)
        valid &= replay(arguments[k], qv_max(request.timeout, 5));
    return !valid;
}
