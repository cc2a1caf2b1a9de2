/* The engines as optimize and compare call them. The context is the value of --engine. */
#ifndef TESTS_SUPPORT_AUTO_H
#define TESTS_SUPPORT_AUTO_H

#include "verify/engines.h"

#include <criterion/criterion.h>

static inline void decide_with(void *context, struct qv_query *query, double deadline)
{
    struct qv_lineup lineup;
    const char *engine;
    struct qv_range margin;
    struct qv_turns turns = {.query = query,
                             .deadline = deadline,
                             .trust = QV_TRUST_SOUND,
                             .engine = &engine,
                             .margin = &margin};
    cr_assert(qv_lineup_parse(context, &lineup, &(struct qv_error){0}));
    qv_lineup_run(&lineup, &turns);
}

#endif
