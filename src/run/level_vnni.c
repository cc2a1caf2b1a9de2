/* The kernels for AVX-512 with VNNI. */
#include "run/step.h"

#ifdef __x86_64__
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,bmi")))
#include "run/level_vectors.h"

#include <immintrin.h>

#define LEVEL qv_kernels_vnni
#define WIDEST 4
#define HAS_DOT_BYTES

HELPER words load_bytes(const char *from)
{
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

HELPER void store_bytes(char *to, words vector)
{
    _mm_storeu_si128((__m128i_u *)to, _mm512_cvtepi32_epi8((__m512i)vector));
}

HELPER words narrow(const words *vectors)
{
    __m512i mixed =
        _mm512_packus_epi16(_mm512_packs_epi32((__m512i)vectors[0], (__m512i)vectors[1]),
                            _mm512_packs_epi32((__m512i)vectors[2], (__m512i)vectors[3]));
    words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (words)_mm512_permutexvar_epi32((__m512i)order, mixed);
}

HELPER words clamp_bytes(words x, words low, words high)
{
    return (words)_mm512_min_epu8(_mm512_max_epu8((__m512i)x, (__m512i)low), (__m512i)high);
}

/* With the intrinsics for these two, GCC copies every sum from register to register. */
HELPER words dot_bytes(words sum, words unsigned_bytes, words signed_bytes)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

HELPER words dot_halves(words sum, words a, words b)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

/* The lanes of the low or the high halves of two vectors, in turn. */
HELPER words interleave(words a, words b, bool high)
{
    words order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return (words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(high ? order + 8 : order),
                                            (__m512i)b);
}

HELPER pairs multiply_low(pairs a, pairs b)
{
    return (pairs)_mm512_mul_epi32((__m512i)a, (__m512i)b);
}

HELPER words high_halves(pairs low, pairs high)
{
    return (words)_mm512_mask_shuffle_epi32((__m512i)high, 0x5555, (__m512i)low, _MM_PERM_DDBB);
}

HELPER words if_above(words a, words b, words yes, words no)
{
    return (words)_mm512_mask_blend_epi32(_mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b),
                                          (__m512i)no, (__m512i)yes);
}

HELPER unsigned nonzero_lanes(words x)
{
    return _mm512_test_epi32_mask((__m512i)x, (__m512i)x);
}

HELPER words least(words a, words b)
{
    return (words)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

HELPER words greatest(words a, words b)
{
    return (words)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

HELPER words gather(const uint32_t *list, words index)
{
    return (words)_mm512_i32gather_epi32((__m512i)index, list, 4);
}

HELPER words look_up_nibble(const uint32_t *list, words index)
{
    return (words)_mm512_permutexvar_epi32((__m512i)index, (__m512i)load(list));
}

/* Eight permutations of 32 entries and a tree of choices are several times faster than a gather. */
HELPER words look_up_byte(const uint32_t *list, words index)
{
    __m512i part[8];
    UNROLLED
    for (size_t k = 0; k < 8; k++)
        part[k] = _mm512_permutex2var_epi32((__m512i)load(list + 32 * k), (__m512i)index,
                                            (__m512i)load(list + 32 * k + LANES));
    UNROLLED
    for (int step = 1; step < 8; step *= 2) {
        __mmask16 upper = _mm512_test_epi32_mask((__m512i)index, _mm512_set1_epi32(32 * step));
        UNROLLED
        for (int k = 0; k < 8; k += 2 * step)
            part[k] = _mm512_mask_blend_epi32(upper, part[k], part[k + step]);
    }
    return (words)part[0];
}

#include "run/level_kernels.h"
#endif
