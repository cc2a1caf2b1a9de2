/* qverify-check: confirms verdicts from the model's file and their certificates alone. */
#include "check/describe.h"
#include "check/origin.h"

#include "config.h"

#include <dirent.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { ACCEPTED = 0, REJECTED = 1, BAD_INPUT = 3, INTERNAL = 4 };

static const char usage[] =
    "usage: qverify-check [--full] [--quiet] MODEL CERTIFICATE...\n"
    "\n"
    "Checks certificates from 'qverify --certificates DIR' against the model's own file, and\n"
    "prints what each one proves. A folder stands for the .qvc files in it.\n"
    "\n"
    "  --full     list the range of every input\n"
    "  --quiet    print only what is not accepted\n"
    "  --version  print the version\n"
    "\n"
    "Exit status: 0 all accepted, 1 one was rejected, 3 bad input or usage, 4 internal error.\n";

struct manner {
    bool full, quiet;
};

static int complain(const struct qv_error *error)
{
    fprintf(stderr, "qverify-check: %s\n", error->message);
    return error->fault == QV_FAULT_INTERNAL ? INTERNAL : BAD_INPUT;
}

static int check_file(struct qv_origin *origin, const char *path, struct manner manner)
{
    struct qv_error error = {0};
    struct qv_bytes bytes;
    if (!qv_file_read(path, 2 * QV_MOST_CERTIFICATE_BYTES - 1, &bytes, &error))
        return complain(&error);
    struct qv_claim claim = {0};
    int status = ACCEPTED;
    bool known = qv_claim_recognise(bytes, &error);
    if (known && qv_claim_parse(bytes, &claim, &error) && qv_origin_check(origin, &claim, &error)) {
        if (!manner.quiet) {
            printf("%s: accepted\n", path);
            qv_claim_describe(stdout, &claim, manner.full);
        }
    } else if (!known || error.fault == QV_FAULT_INTERNAL) {
        qv_error_locate(&error, "%s", path);
        status = complain(&error);
    } else {
        printf("%s: rejected: %s\n", path, error.message);
        status = REJECTED;
    }
    qv_arena_release(&claim.arena);
    qv_file_release(&bytes);
    return status;
}

static int is_certificate(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcmp(suffix, ".qvc") == 0;
}

/* A file, or each certificate in a folder. */
static int check_path(struct qv_origin *origin, const char *path, struct manner manner)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_certificate, versionsort);
    if (count < 0)
        return check_file(origin, path, manner);
    int worst = count ? ACCEPTED : BAD_INPUT;
    if (!count)
        fprintf(stderr, "qverify-check: %s: the folder holds no .qvc file\n", path);
    for (int k = 0; k < count; k++) {
        char name[PATH_MAX + NAME_MAX + 2];
        snprintf(name, sizeof name, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                 entries[k]->d_name);
        int status = check_file(origin, name, manner);
        worst = status > worst ? status : worst;
        free(entries[k]);
    }
    free(entries);
    return worst;
}

/* A file that is no model at all is bad input, and no fault of a certificate. */
static bool is_model(const struct qv_origin *origin, struct qv_error *error)
{
    for (size_t r = 0; r < QV_RUNTIME_COUNT; r++)
        if (origin->networks[r].graph)
            return true;
    struct qv_model model = {0};
    struct qv_read_options how = {.input_range = QV_EVERYTHING, .path = origin->path};
    bool read = qv_model_parse(origin->bytes, &how, &model, error);
    qv_model_release(&model);
    return read || qv_fail_in(error, "%s", origin->path);
}

static int check_files(char **paths, int count, struct manner manner)
{
    struct qv_error error = {0};
    struct qv_origin origin = {.path = paths[0]};
    if (!qv_file_read(origin.path, QV_MOST_MODEL_BYTES, &origin.bytes, &error))
        return complain(&error);
    int worst = ACCEPTED;
    for (int k = 1; k < count; k++) {
        int status = check_path(&origin, paths[k], manner);
        worst = status > worst ? status : worst;
    }
    if (worst == REJECTED && !is_model(&origin, &error))
        worst = complain(&error);
    qv_origin_release(&origin);
    qv_file_release(&origin.bytes);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return worst;
    perror("qverify-check: standard output");
    return BAD_INPUT;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"full", no_argument, NULL, 'f'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {NULL, 0, NULL, 0}};
    struct manner manner = {false, false};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        manner.full |= option == 'f';
        manner.quiet |= option == 'q';
        if (option == 'f' || option == 'q')
            continue;
        fputs(option == 'v' ? "qverify-check " PACKAGE_VERSION "\n" : usage,
              option == '?' ? stderr : stdout);
        return option == '?' ? BAD_INPUT : ACCEPTED;
    }
    if (argc - optind >= 2)
        return check_files(argv + optind, argc - optind, manner);
    fputs(usage, stderr);
    return BAD_INPUT;
}
