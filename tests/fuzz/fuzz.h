/* What every fuzz target shares. tests/fuzz/run says how to write one. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input as qv_file_read would give it. Free it with qv_file_release. */
static inline struct qv_bytes fuzz_bytes(const uint8_t *data, size_t size)
{
    uint8_t *copy = calloc(size + 1, 1);
    if (!copy)
        abort();
    memcpy(copy, data, size);
    return (struct qv_bytes){copy, size};
}

static inline void fuzz_require(bool condition)
{
    if (!condition)
        abort();
}

/* A parser either succeeds, or blames its input and says why. */
static inline bool fuzz_outcome(bool parsed, const struct qv_error *error)
{
    fuzz_require(parsed ? error->fault == QV_FAULT_NONE
                        : error->fault == QV_FAULT_INPUT && error->message[0]);
    return parsed;
}

#endif
