/* ONNX models: float, QDQ, QOperator and QONNX. docs/onnx.md says what is read and how. */
#ifndef QV_READ_ONNX_H
#define QV_READ_ONNX_H

#include "read/model.h"

/* ONNX has no magic number, so this only says that the bytes start as a model does. */
bool qv_onnx_recognise(struct qv_bytes bytes);

qv_model_reader qv_onnx_read;

#endif
