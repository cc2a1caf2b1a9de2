/* SplitMix64 (Steele, Lea and Flood, 2014). Any state is a good seed. */
#ifndef QV_BASE_RANDOM_H
#define QV_BASE_RANDOM_H

#include <stdint.h>

struct qv_random {
    uint64_t state;
};

static inline uint64_t qv_random_bits(struct qv_random *random)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* In [0, count), for a count below 2^32. */
static inline uint32_t qv_random_below(struct qv_random *random, uint64_t count)
{
    return (uint32_t)(((qv_random_bits(random) >> 32) * count) >> 32);
}

/* In [least, most]. */
static inline int qv_random_between(struct qv_random *random, int least, int most)
{
    return least + (int)qv_random_below(random, (uint64_t)((int64_t)most - least + 1));
}

/* In [0, 1). */
static inline double qv_random_unit(struct qv_random *random)
{
    return (double)(qv_random_bits(random) >> 11) * 0x1p-53;
}

#endif
