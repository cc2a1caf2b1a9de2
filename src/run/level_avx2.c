/* The kernels for AVX2. Its product of bytes saturates, so sums take halves. */
#include "run/step.h"

#ifdef __x86_64__
#define LANES 8
#define TARGET __attribute__((target("avx2")))
#include "run/level_vectors.h"

#include <immintrin.h>

#define LEVEL qv_kernels_avx2
#define WIDEST 2

HELPER words load_bytes(const char *from)
{
    return (words)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

HELPER void store_bytes(char *to, words vector)
{
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)vector),
                                     _mm256_extracti128_si256((__m256i)vector, 1));
    _mm_storeu_si64(to, _mm_packus_epi16(halves, halves));
}

HELPER words narrow(const words *vectors)
{
    __m256i mixed =
        _mm256_packus_epi16(_mm256_packs_epi32((__m256i)vectors[0], (__m256i)vectors[1]),
                            _mm256_packs_epi32((__m256i)vectors[2], (__m256i)vectors[3]));
    return (words)_mm256_permutevar8x32_epi32(mixed, (__m256i)(words){0, 4, 1, 5, 2, 6, 3, 7});
}

HELPER words clamp_bytes(words x, words low, words high)
{
    return (words)_mm256_min_epu8(_mm256_max_epu8((__m256i)x, (__m256i)low), (__m256i)high);
}

HELPER words dot_halves(words sum, words a, words b)
{
    return sum + (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

HELPER pairs multiply_low(pairs a, pairs b)
{
    return (pairs)_mm256_mul_epi32((__m256i)a, (__m256i)b);
}

HELPER words high_halves(pairs low, pairs high)
{
    return (words)_mm256_blend_epi32((__m256i)(low >> 32), (__m256i)high, 0xaa);
}

HELPER words if_above(words a, words b, words yes, words no)
{
    return (words)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)((integers)a > (integers)b));
}

HELPER unsigned nonzero_lanes(words x)
{
    return (unsigned)_mm256_movemask_ps((__m256)(x != 0));
}

HELPER words least(words a, words b)
{
    return (words)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

HELPER words greatest(words a, words b)
{
    return (words)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

HELPER words gather(const uint32_t *list, words index)
{
    return (words)_mm256_i32gather_epi32((const int *)list, (__m256i)index, 4);
}

HELPER words look_up_nibble(const uint32_t *list, words index)
{
    return (words)_mm256_blendv_ps(
        _mm256_permutevar8x32_ps((__m256)load(list), (__m256i)index),
        _mm256_permutevar8x32_ps((__m256)load(list + LANES), (__m256i)index),
        (__m256)(index << 28));
}

HELPER words look_up_byte(const uint32_t *list, words index)
{
    return gather(list, index);
}

#include "run/level_kernels.h"
#endif
