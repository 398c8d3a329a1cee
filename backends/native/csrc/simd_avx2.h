/* Vector operations and tile sizes for AVX2 with FMA. simd_portable.h says what each one means. */
#pragma once
#include <immintrin.h>

#include "float32.h"
#include "inline.h"

#define KERNEL(name) name##_f32_avx2

/* 12 accumulators, 2 weights and a broadcast: 15 of 16 registers. */
enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2, RUN_LENGTH = 4, DEPTHWISE_PIXELS = 5 };
enum { VECTOR_REGISTERS = 16 };

typedef __m256 vec;
typedef int ints __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const float *from) { return _mm256_loadu_ps(from); }
INLINE vec vec_splat(float value) { return _mm256_set1_ps(value); }
INLINE void vec_store(float *to, vec v) { _mm256_storeu_ps(to, v); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec vec_fma(vec sum, vec a, vec b) { return _mm256_fmadd_ps(a, b, sum); }
INLINE vec vec_leaky(vec v, vec slope) { return _mm256_blendv_ps(v, v * slope, v); }

/* Piecewise, because a masked store is slow on AMD cores. */
INLINE void vec_store_first(float *to, vec v, int count) {
    __m128 part = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(v, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storel_pi((__m64 *)to, part);
        part = _mm_movehl_ps(part, part);
        to += 2;
    }
    if (count & 1) _mm_store_ss(to, part);
}

/* A broadcast from memory needs only a load port, so a run stays where it is. */
typedef const float *run;

INLINE run run_load(const float *from) { return from; }

/* Not the intrinsic: with that, GCC moves and spills accumulators inside the loop. */
INLINE vec vec_fma_lane(vec sum, vec a, run b, int lane) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(vec_splat(b[lane])));
    return sum;
}

INLINE ints ints_load(const int32_t *from) { return (ints)_mm256_loadu_si256((const __m256i *)from); }

INLINE vec vec_pick(vec kept, vec from, ints lanes) {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(from, (__m256i)lanes), kept, (vec)lanes);
}

INLINE void vec_zip(vec even, vec odd, vec *result) {
    const vec low = _mm256_unpacklo_ps(even, odd), high = _mm256_unpackhi_ps(even, odd);
    result[0] = _mm256_permute2f128_ps(low, high, 0x20), result[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

#include "addressing.h"
