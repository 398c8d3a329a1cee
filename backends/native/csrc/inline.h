/* Kernels are templates: inlined with constant sizes and unrolled, their arrays become registers. */
#pragma once

/* A build for tests alone may leave inlining to the compiler, to be done sooner. */
#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif
#define UNROLL _Pragma("GCC unroll 16")
