/* A claim in words. All of it is derived from the fields that were checked. */
#ifndef QV_CHECK_DESCRIBE_H
#define QV_CHECK_DESCRIBE_H

#include "check/claim.h"

#include <stdio.h>

/* With `full`, lists the range of every input, however many there are. */
void qv_claim_describe(FILE *file, const struct qv_claim *claim, bool full);

#endif
