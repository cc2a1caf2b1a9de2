/* What the targets for sample files check. */
#ifndef TESTS_FUZZ_SAMPLES_H
#define TESTS_FUZZ_SAMPLES_H

#include "fuzz.h"
#include "read/samples.h"

static inline void fuzz_samples(const uint8_t *data, size_t size, const char *choice,
                                size_t sample_size)
{
    struct qv_bytes bytes = fuzz_bytes(data, size);
    struct qv_error error = {0};
    struct qv_samples samples;
    if (!fuzz_outcome(qv_samples_decode(&bytes, choice, sample_size, &samples, &error), &error))
        return;
    size_t count = samples.values.shape.axis[0];
    fuzz_require(count > 0 && samples.values.shape.rank > 1);
    fuzz_require(qv_shape_size(&samples.values.shape) == count * sample_size);
    fuzz_require(!samples.labels.classes || samples.labels.count == count);
    qv_array_at(&samples.values, count * sample_size - 1);
    qv_samples_release(&samples);
}

#endif
