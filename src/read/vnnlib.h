/* VNN-LIB properties. A file describes the counterexamples: inputs X_i and outputs Y_j, numbered in
 * row-major order, that meet all its assertions. The property holds if there is none. */
#ifndef QV_READ_VNNLIB_H
#define QV_READ_VNNLIB_H

#include "base/file.h"
#include "ir/property.h"

/* The counterexamples within one box of inputs. */
struct qv_vnnlib_part {
    /* The region to search and to prove, never empty. For an integer input, the whole numbers in
     * the file's box. For a float input, every value of its type that a real number of the box
     * rounds to, so an end may lie a rounding error outside the box. */
    struct qv_box region;

    /* Within `region`: the values that lie in the file's box itself, or for an input whose range
     * holds none, the same as `region`. Report a counterexample from here: move one that lies
     * outside to the nearest point and judge it again, or search this box. */
    struct qv_box witness;

    struct qv_property property; /* has at least one violation */
};

/* Falsified if any part is, verified if all are. There is at least one, and their boxes differ. */
struct qv_vnnlib {
    size_t part_count;
    struct qv_vnnlib_part *parts;
    struct qv_arena arena;
};

/* What a property must fit. */
struct qv_vnnlib_model {
    size_t input_count, output_count;
    enum qv_type input_type;     /* QV_FLOAT64 for ideal real numbers */
    struct qv_range input_range; /* regions are clipped to it; it stands in for missing bounds of
                                    an integer input, while a float input needs both of its own */
    double step, zero;           /* of an integer input's quantiser; the step is 0 without one */
};

/* Messages name the path and the line. On failure there is nothing to release. */
bool qv_vnnlib_read(const char *path, const struct qv_vnnlib_model *model, struct qv_vnnlib *vnnlib,
                    struct qv_error *error);

/* The same on text that a zero byte follows. */
bool qv_vnnlib_parse(struct qv_bytes text, const struct qv_vnnlib_model *model,
                     struct qv_vnnlib *vnnlib, struct qv_error *error);
void qv_vnnlib_release(struct qv_vnnlib *vnnlib);

#endif
