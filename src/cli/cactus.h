/* A cactus plot in SVG: for each variant, how many queries it decided within each CPU time. */
#ifndef QV_CLI_CACTUS_H
#define QV_CLI_CACTUS_H

#include "verify/ablation.h"

#include <stdio.h>

/* False if memory runs out. The caller checks the stream. */
bool qv_cactus_write(const struct qv_ablation *ablation, const char *title, FILE *stream);

#endif
