/* The names of the files that belong to one query. */
#ifndef QV_VERIFY_NAMING_H
#define QV_VERIFY_NAMING_H

#include "verify/plan.h"
#include "verify/result.h"

/* Such as FOLDER/row3_eps2lsb.npy. The caller frees it. NULL if memory runs out. */
char *qv_naming_path(const char *folder, const struct qv_plan *plan, const struct qv_result *result,
                     double radius, const char *suffix);

#endif
