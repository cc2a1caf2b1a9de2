/* Words that the reader and the writer of .qnn share, and the labels of nodes. */
#ifndef QV_READ_QNN_WORDS_H
#define QV_READ_QNN_WORDS_H

#include "ir/graph.h"
#include "read/qnn_scan.h"

/* Files depend on these spellings, so they never change. */
static const char *const qv_qnn_roundings[] = {
    [QV_ROUND_DOUBLE] = "rescale-double",
    [QV_ROUND_SINGLE] = "rescale-single",
    [QV_ROUND_DIVIDE] = "divide",
    [QV_ROUND_FLOAT] = "rescale-float",
    [QV_ROUND_QUANT_AWAY] = "quantise-away",
    [QV_ROUND_QUANT_EVEN] = "quantise-even",
};
static const char *const qv_qnn_softmaxes[] = {[QV_SOFTMAX_FLOAT] = "float",
                                               [QV_SOFTMAX_INT8] = "int8",
                                               [QV_SOFTMAX_INT16] = "int16",
                                               [QV_SOFTMAX_INT16_F64] = "int16-f64"};
static const char *const qv_qnn_layouts[] = {[QV_LAYOUT_HWC] = "hwc", [QV_LAYOUT_CHW] = "chw"};

/* Each node's label, and a hash table over them. A zeroed struct is empty. */
struct qv_qnn_labels {
    struct qv_word of[QV_MOST_NODES];
    uint16_t slot[2 * QV_MOST_NODES]; /* id + 1 */
};

/* A letter, '_' or '%', then letters, digits and "_./-". A label with '%' gives no name. */
bool qv_qnn_label_valid(struct qv_word label);

/* Letter case aside. QV_NO_NODE if there is none. */
qv_id qv_qnn_labels_find(const struct qv_qnn_labels *labels, struct qv_word label);

/* The label must be new, and its text must outlive the table. */
void qv_qnn_labels_add(struct qv_qnn_labels *labels, struct qv_word label, qv_id id);

#endif
