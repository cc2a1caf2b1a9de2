/* Everything that a user can ask for, by name. One row declares each option; the parser, --help and
 * the run record all walk the rows. The rows of base/settings.h follow these. */
#ifndef QV_VERIFY_OPTIONS_H
#define QV_VERIFY_OPTIONS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/settings.h"

/* A command takes some groups of options and refuses the others. */
enum qv_group {
    QV_GROUP_MODEL = 1 << 0,
    QV_GROUP_SAMPLES = 1 << 1,
    QV_GROUP_QUESTION = 1 << 2,
    QV_GROUP_VNNLIB = 1 << 3,
    QV_GROUP_SEARCH = 1 << 4,
    QV_GROUP_JOBS = 1 << 5,
    QV_GROUP_JSON = 1 << 6,
    QV_GROUP_EVIDENCE = 1 << 7,
    QV_GROUP_OUTPUT = 1 << 8,
    QV_GROUP_ABLATION = 1 << 9,
    QV_GROUP_PATTERN = 1 << 14,
    QV_GROUP_ESTIMATE = 1 << 15,
    QV_GROUP_AUDIT = 1 << 16,
    QV_GROUP_OPTIMIZE = 1 << 20,
    QV_GROUP_COMPARE = 1 << 21,
    QV_GROUP_SHARD = 1 << 25,
    QV_GROUP_RESUME = 1 << 26,
    QV_GROUP_LAYERS = 1 << 27,
    QV_GROUP_GATE = 1 << 28,
    QV_GROUP_ROOT = 1 << 29,
};

enum qv_option_kind {
    QV_OPTION_FLAG,
    QV_OPTION_TEXT,     /* understood once the model is known */
    QV_OPTION_FILE,     /* a path that is read */
    QV_OPTION_REPEATED, /* each use adds a text */
    QV_OPTION_CHOICE,   /* one of the words of `argument` */
    QV_OPTION_WHOLE,
    QV_OPTION_SECONDS,
};

/* X(name, group, kind, argument, initial, help) */
#define QV_OPTIONS(X)                                                                              \
    X(runtime, MODEL, CHOICE,                                                                      \
      "tflite-micro|tflite-reference|tflite-micro-f64|cmsis-nn|cmsis-nn-single|onnxruntime|real|"  \
      "any",                                                                                       \
      NULL, "whose arithmetic; the default depends on the model's format")                         \
    X(bits, MODEL, TEXT, "N[,N...]", NULL, "the network as deployed at N bits; f keeps a layer")   \
    X(calibrate, MODEL, FILE, "F", NULL, "samples that give float layers their ranges for --bits") \
    X(iterations, MODEL, WHOLE, "N", NULL, "an equilibrium model as deployed: N solver steps")     \
    X(splitting, MODEL, CHOICE, "forward-backward|peaceman-rachford", NULL,                        \
      "the solver of --iterations; forward-backward by default")                                   \
    X(step_size, MODEL, TEXT, "A", NULL, "that solver's step; inspect shows the default")          \
    X(inputs, SAMPLES, FILE, "F", NULL, "samples: .npy, .npz, IDX, CSV, PNG or a folder")          \
    X(labels, SAMPLES, FILE, "F", NULL, "true classes; otherwise the model's own predictions")     \
    X(select, SAMPLES, TEXT, "S", NULL, "rows, such as 0:100 (end excluded) or 3,7,20:30")         \
    X(layout, SAMPLES, CHOICE, "hwc|chw", NULL, "the axis order of image samples")                 \
    X(scale, SAMPLES, TEXT, "S", NULL, "real input = (sample * S - M) / D")                        \
    X(mean, SAMPLES, TEXT, "M[,M...]", NULL, "M, or one for each channel")                         \
    X(std, SAMPLES, TEXT, "D[,D...]", NULL, "D, or one for each channel")                          \
    X(range, SAMPLES, TEXT, "LO:HI", NULL, "valid inputs, in the units of --eps")                  \
    X(integer_inputs, SAMPLES, FLAG, NULL, NULL, "a float input takes whole numbers only")         \
    X(scores, SAMPLES, CHOICE, "output|logits", "output", "read after or before a final softmax")  \
    X(eps, QUESTION, TEXT, "E[,E...]", NULL, "L-infinity radius, such as 2lsb or 2/255real")       \
    X(patch, PATTERN, WHOLE, "K", NULL, "any one K x K window changes, by --eps or else freely")   \
    X(pixels, PATTERN, WHOLE, "K", NULL, "any K positions change, by --eps or else freely")        \
    X(brightness, PATTERN, TEXT, "E[,E...]", NULL, "one offset up to E is added to every input")   \
    X(grid, PATTERN, TEXT, "HxW[xC]", NULL, "the input's positions, for --patch and --pixels")     \
    X(assert, QUESTION, REPEATED, "EXPR", NULL, "in place of the class, such as 'y[2] >= 200'")    \
    X(ties, QUESTION, CHOICE, "violate|first", "violate",                                          \
      "a tie breaks the property, or the lowest index wins")                                       \
    X(vnnlib, VNNLIB, FILE, "F", NULL, "a VNN-LIB property in place of samples")                   \
    X(maximize, OPTIMIZE, TEXT, "EXPR", NULL, "linear in x[i] and y[j], or the word margin")       \
    X(minimize, OPTIMIZE, TEXT, "EXPR", NULL, "the same; margin if neither is given")              \
    X(subject_to, OPTIMIZE, REPEATED, "EXPR", NULL,                                                \
      "a side constraint, such as 'x[0] + x[1] <= 1'")                                             \
    X(fix, OPTIMIZE, REPEATED, "S[=V,...]", NULL,                                                  \
      "inputs that keep a value, or else the sample's")                                            \
    X(one_hot, OPTIMIZE, REPEATED, "[S/]N", NULL, "inputs in groups of N, of which one is 1")      \
    X(integers, OPTIMIZE, TEXT, "S", NULL, "the inputs that take whole numbers only")              \
    X(best, OPTIMIZE, WHOLE, "K", NULL, "return the K best points")                                \
    X(gap, OPTIMIZE, TEXT, "G", NULL, "how near to the bound a real value counts as optimal")      \
    X(other, COMPARE, FILE, "F", NULL, "the second model; the first again by default")             \
    X(other_runtime, COMPARE, TEXT, "R", NULL, "its arithmetic; that of --runtime by default")     \
    X(other_bits, COMPARE, TEXT, "N[,N...]", NULL, "as --bits, for the second model")              \
    X(tolerance, COMPARE, TEXT, "D", NULL, "in place of equal classes: no output differs by more") \
    X(engine, SEARCH, TEXT, "E[,E...]", "auto", "engines to run alone, in this order")             \
    X(trust, SEARCH, CHOICE, "solver|sound|checked", NULL,                                         \
      "the least trust that counts as verified; sound, or solver with --engine mip")               \
    X(timeout, SEARCH, SECONDS, "S", "60", "seconds for each query")                               \
    X(seed, SEARCH, WHOLE, "N", "0", "the same seed gives the same verdicts, time-outs aside")     \
    X(estimate, ESTIMATE, WHOLE, "N", NULL,                                                        \
      "for an unknown, bound the share of bad inputs from N random ones")                          \
    X(confidence, ESTIMATE, TEXT, "C", NULL, "of that bound; 0.99 by default")                     \
    X(accumulator_bits, AUDIT, WHOLE, "N", NULL,                                                   \
      "the width of the layers' sums; by default the runtime's")                                   \
    X(bit_flips, AUDIT, FLAG, NULL, NULL, "list the weight bits that change a sample's class")     \
    X(vary, ABLATION, REPEATED, "NAME=A/B/C", NULL,                                                \
      "an option's values to compare; cuts=none/root/tree if none is given")                       \
    X(csv, ABLATION, TEXT, "F", NULL, "write a row for each setting")                              \
    X(svg, ABLATION, TEXT, "F", NULL, "write a cactus plot")                                       \
    X(jobs, JOBS, WHOLE, "N", NULL, "cores to use; all by default")                                \
    X(shard, SHARD, TEXT, "I/N", NULL, "only part I of N of the queries; merge joins the parts")   \
    X(resume, RESUME, FLAG, NULL, NULL, "go on from the results that are there")                   \
    X(dump, LAYERS, TEXT, "DIR", NULL, "write every layer's values, a .npy for each")              \
    X(against, LAYERS, FILE, "DIR", NULL, "a device's dump; name the first layer that diverges")   \
    X(baseline, GATE, FILE, "F", NULL, "the last release's results, in place of the spec's")       \
    X(junit, GATE, TEXT, "F", NULL, "write the JUnit XML here")                                    \
    X(root, ROOT, TEXT, "DIR", NULL, "the folder that the paths in the results start from")        \
    X(json, JSON, TEXT, "F", NULL, "write JSON Lines; - for standard output")                      \
    X(counterexamples, EVIDENCE, TEXT, "DIR", NULL, "write each as .npy, and images as PNG too")   \
    X(certificates, EVIDENCE, TEXT, "DIR", NULL, "write each proof and counterexample to check")   \
    X(output, OUTPUT, TEXT, "F", NULL, "the file to write")

/* The positions of the words of choices. Runtimes and trust follow their own enums. */
enum { QV_CHOICE_HWC, QV_CHOICE_CHW };
enum { QV_SCORES_OUTPUT, QV_SCORES_LOGITS };
enum { QV_TIES_VIOLATE, QV_TIES_FIRST };

struct qv_option {
    const char *text; /* as given, else the initial one, else NULL; NULL for a flag that is off */
    bool given;
    bool carried; /* given by the model's file */

    uint64_t whole; /* a whole number, or the position of a choice */
    double seconds;
    size_t count; /* of a repeated option */
    const char **texts;
};

struct qv_options {
    struct qv_arena arena;
#define X(name, ...) struct qv_option name;
    QV_OPTIONS(X)
    QV_SETTINGS(X)
#undef X
};

struct qv_option_row {
    char name[32]; /* as on the command line, without the dashes */
    enum qv_group group;
    enum qv_option_kind kind;
    const char *argument, *initial, *help;
    size_t offset;
    bool setting; /* a row of base/settings.h, whose values lie from `least` to `most` */
    int preset, least, most;
};

size_t qv_option_count(void);
struct qv_option_row qv_option_row(size_t position);

/* Fails with the nearest name if there is no such option. */
bool qv_option_find(const char *name, struct qv_option_row *row, struct qv_error *error);

static inline const struct qv_option *qv_option_of(const struct qv_options *options,
                                                   const struct qv_option_row *row)
{
    return (const struct qv_option *)((const char *)options + row->offset);
}

/* These give NULL if memory runs out. */
struct qv_options *qv_options_new(void);
struct qv_options *qv_options_copy(const struct qv_options *options);
void qv_options_free(struct qv_options *options);

/* Replaces a value, or adds one to a repeated option. A flag takes "true" or "false". NULL brings
 * back the initial value. */
bool qv_options_set(struct qv_options *options, const char *name, const char *value,
                    struct qv_error *error);

/* The same for an option in a model's file, which yields to one that the user gave. */
bool qv_options_carry(struct qv_options *options, const char *name, const char *value,
                      struct qv_error *error);

struct qv_settings qv_options_settings(const struct qv_options *options);

/* --jobs, or else the cores that this process may use. */
unsigned qv_options_jobs(const struct qv_options *options);

#endif
