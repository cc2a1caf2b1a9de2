/* TensorFlow Lite models. docs/tflite.md lists the operators and limits. */
#ifndef QV_READ_TFLITE_H
#define QV_READ_TFLITE_H

#include "read/model.h"

bool qv_tflite_matches(struct qv_bytes bytes);
qv_model_reader qv_tflite_read;

#endif
