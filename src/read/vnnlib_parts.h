#ifndef QV_READ_VNNLIB_PARTS_H
#define QV_READ_VNNLIB_PARTS_H

#include "read/formula.h"
#include "read/vnnlib.h"

/* Sorts the cases of `assertions`, an "all", into parts by their boxes. */
bool qv_vnnlib_find_parts(struct qv_formula_builder *builder, struct qv_formula *assertions,
                          const struct qv_vnnlib_model *model, struct qv_vnnlib *vnnlib);

#endif
