/* Vector instructions for plain loops, chosen when the program starts. */
#ifndef QV_BASE_VECTOR_H
#define QV_BASE_VECTOR_H

#include <stdbool.h>

/* Compiles a static function once per instruction set. Helpers that it calls in its loops must be
 * QV_INLINE to share that set. */
#if defined(__x86_64__) && !defined(__clang__)
#define QV_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
/* Lets a function fuse multiplies and adds. Not for results that must match a runtime. */
#define QV_FUSED __attribute__((optimize("fp-contract=fast")))
#else
#define QV_VECTORISED
#define QV_FUSED
#endif

#define QV_INLINE static inline __attribute__((always_inline))

/* The instruction sets that the kernels of base/simd.h are compiled for, from the widest down. */
enum qv_simd { QV_SIMD_AVX512, QV_SIMD_AVX2, QV_SIMD_PORTABLE };

/* The widest that the processor has, and that is no wider than `widest`. */
static inline enum qv_simd qv_simd_choose(enum qv_simd widest)
{
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (widest == QV_SIMD_AVX512 && avx2 && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        return QV_SIMD_AVX512;
    if (widest <= QV_SIMD_AVX2 && avx2)
        return QV_SIMD_AVX2;
#endif
    (void)widest;
    return QV_SIMD_PORTABLE;
}

/* Declares a kernel at every level, and picks one to call. */
#define QV_DECLARE_KERNEL(result, name, ...) \
    result name##_avx512(__VA_ARGS__);       \
    result name##_avx2(__VA_ARGS__);         \
    result name##_portable(__VA_ARGS__)
#ifdef __x86_64__
#define QV_KERNEL_FOR(simd, name)             \
    ((simd) == QV_SIMD_AVX512 ? name##_avx512 \
     : (simd) == QV_SIMD_AVX2 ? name##_avx2   \
                              : name##_portable)
#else
#define QV_KERNEL_FOR(simd, name) ((void)(simd), name##_portable)
#endif

#endif
