/* What holds of a network's sums for every input in the range in force. docs/audit.md defines it.
 */
#ifndef QV_AUDIT_AUDIT_H
#define QV_AUDIT_AUDIT_H

#include "verify/decide.h"

#include <jansson.h>

struct qv_audit_layer {
    const struct qv_graph *graph; /* of one runtime */
    const struct qv_ranges *ranges;
    qv_id node;
    size_t number; /* among those with trained weights, from 1; 0 for another sum */

    /* Both assume that no earlier sum overflows. Only integer sums have the second. */
    struct qv_range accumulator, partial;
    int bits;              /* that it is judged by; 0 for floats */
    struct qv_range limit; /* the values that those hold, less any headroom */

    /* Verified if overflow is impossible, and falsified if it is reachable. */
    struct qv_finding overflow;
    double *input; /* that reaches it, or NULL */
    size_t element;
    double reached;

    /* Of the table that reads the sum, if there is one: elements that never leave its lowest
     * level, its highest, or another. */
    size_t neurons, dead, saturated, constant;
    size_t channels, dead_channel_count;
    size_t *dead_channels;
};

struct qv_audit {
    struct qv_arena arena;
    const struct qv_plan *plan;
    size_t count;
    struct qv_audit_layer *layers; /* runtime by runtime, where those differ */
};

/* Bounds every sum by intervals. The caller releases the arena even on failure. */
bool qv_audit_init(struct qv_audit *audit, const struct qv_plan *plan, struct qv_error *error);

/* Where the bounds leave an overflow open, looks for an input that reaches it or a proof that none
 * does. The layer shares the time with the open ones that follow. */
void qv_audit_search(struct qv_audit *audit, struct qv_audit_layer *layer, double deadline);

/* The bits of the narrowest two's complement number that holds a range. */
int qv_audit_width(struct qv_range range);

/* The most that any layer with trained weights needs for its sums, or for their partial sums; 0 if
 * none has integers. */
int qv_audit_safe_bits(const struct qv_audit *audit, bool partial);

const char *qv_audit_overflow_name(const struct qv_audit_layer *layer);

/* These give NULL if memory runs out. `path` is that of the layer's input, or NULL. */
json_t *qv_audit_record(const struct qv_audit *audit, const struct qv_audit_layer *layer,
                        const char *path);
json_t *qv_audit_summary(const struct qv_audit *audit, double seconds);

#endif
