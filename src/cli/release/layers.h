/* run --dump and run --against: the values of every layer, to find where a device departs. */
#ifndef QV_CLI_RELEASE_LAYERS_H
#define QV_CLI_RELEASE_LAYERS_H

#include "cli/output.h"

/* Does what the two options ask for, and sets `diverges` if the device's dump differs. */
bool qv_layers_run(const struct qv_invocation *call, const struct qv_plan *plan,
                   struct qv_output *json, FILE *people, bool *diverges, struct qv_error *error);

#endif
