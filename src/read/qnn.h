/* The .qnn format: a model as text. docs/qnn.md defines it. */
#ifndef QV_READ_QNN_H
#define QV_READ_QNN_H

#include "read/model.h"

#include <stdio.h>

/* A file is written with the earliest version that can hold it. */
enum { QV_QNN_LOOP_VERSION = 2, QV_QNN_VERSION = 2 };

/* Whether the first word, after any comments, is "qnn". */
bool qv_qnn_recognise(struct qv_bytes bytes);

/* A file's rounding rules are those of the runtime that it names, so asking for another is an
 * error, except for QV_REAL. Messages start with the line. */
qv_model_reader qv_qnn_read;

/* Writes the graph, notes, samples, labels and options so that reading gives them back exactly.
 * The parts need not live in model->graph->arena. The caller checks that the stream closes. */
bool qv_qnn_write(const struct qv_model *model, FILE *stream, struct qv_error *error);

#endif
