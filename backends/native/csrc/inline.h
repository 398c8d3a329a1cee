/* Kernels are templates: inlined with constant sizes and unrolled, their arrays become registers. */
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
