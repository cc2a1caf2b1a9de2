/* Vector instructions for plain loops, chosen when the program starts. */
#ifndef QV_BASE_VECTOR_H
#define QV_BASE_VECTOR_H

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

#endif
