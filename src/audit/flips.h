/* The single bits of a file's stored weights whose flip changes a sample's class.
 *
 * A flip moves the sums of one channel by a multiple of the activations that the weight meets. So
 * only that channel is requantised, and the rest of the network runs only if a level changes. */
#ifndef QV_AUDIT_FLIPS_H
#define QV_AUDIT_FLIPS_H

#include "verify/plan.h"
#include "verify/result.h"

#include <jansson.h>

enum { QV_MOST_WEIGHT_BITS = 8 };

struct qv_flip {
    size_t layer; /* from 1 */
    const struct qv_stored_weights *tensor;
    size_t weight; /* row-major in the tensor */
    int bit;       /* from 0, the lowest */
    size_t offset; /* of the byte in the file */
    unsigned mask; /* the bit in that byte */
    int before, after;
    size_t label; /* the class that results; QV_NO_LABEL if a sum then overflows */
};

/* Of one sample. */
struct qv_flips {
    size_t row, label;
    uint64_t tried, evaluated, changed, overflowed;
    uint64_t by_bit[QV_MOST_WEIGHT_BITS]; /* of those that change the class */
    size_t skipped;                       /* layers whose weights are not covered */
};

/* Receives each flip that changes the class or overflows, in the calling thread. False stops the
 * work. */
typedef bool qv_flip_observer(void *context, const struct qv_flips *sample,
                              const struct qv_flip *flip);

/* Fails, with what would work, unless the plan has samples and stored weights. */
bool qv_flips_check(const struct qv_plan *plan, struct qv_error *error);

/* False on failure, or if the observer stopped it. */
bool qv_flips_run(const struct qv_plan *plan, size_t row, qv_flip_observer *observer, void *context,
                  struct qv_flips *flips, struct qv_error *error);

/* These give NULL if memory runs out. */
json_t *qv_flip_record(const struct qv_flips *sample, const struct qv_flip *flip);
json_t *qv_flips_record(const struct qv_flips *flips);

#endif
