/* The nodes, and the parts of a node, in a .qnn. What they point to lives in the scanner's arena.
 */
#ifndef QV_READ_QNN_PARTS_H
#define QV_READ_QNN_PARTS_H

#include "read/model.h"
#include "read/qnn_words.h"

struct qv_qnn_reader {
    struct qv_scanner scanner;
    struct qv_graph *graph;
    struct qv_qnn_labels labels;
    int64_t version;
};

/* Whole statements. The first word of an input or an output has been taken. */
void qv_qnn_input(struct qv_qnn_reader *reader, const struct qv_read_options *options);
void qv_qnn_node(struct qv_qnn_reader *reader);
void qv_qnn_output(struct qv_qnn_reader *reader);

/* Reads the label of an earlier node. Gives the input after a failure. */
qv_id qv_qnn_source(struct qv_qnn_reader *reader);

/* Reads from `image` to the window's last attribute. */
struct qv_window qv_qnn_window(struct qv_scanner *scanner);

/* Reads a row to a line, and gives the columns. */
const double *qv_qnn_matrix(struct qv_scanner *scanner, size_t rows, double columns);

/* These are false if the next word does not start one. `size` is that of the sum. */
bool qv_qnn_term(struct qv_qnn_reader *reader, size_t size, struct qv_term *term);
bool qv_qnn_table(struct qv_scanner *scanner, bool integer_source, struct qv_table *table);

#endif
