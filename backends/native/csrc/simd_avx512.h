/* Vector operations and tile sizes for AVX-512 with VNNI. simd_portable.h says what each one means. */
#pragma once
#include <immintrin.h>

#include "float32.h"
#include "inline.h"

#define KERNEL(name) name##_f32_avx512

/* Rows are bounded by the general registers, each of which points at one pixel. */
enum { LANES = 16, TILE_ROWS = 8, TILE_VECTORS = 2, RUN_LENGTH = 4, DEPTHWISE_PIXELS = 5 };
enum { VECTOR_REGISTERS = 32 };

typedef __m512 vec;
typedef int ints __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const float *from) { return _mm512_loadu_ps(from); }
INLINE vec vec_splat(float value) { return _mm512_set1_ps(value); }
INLINE void vec_store(float *to, vec v) { _mm512_storeu_ps(to, v); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec vec_fma(vec sum, vec a, vec b) { return _mm512_fmadd_ps(a, b, sum); }
INLINE vec vec_leaky(vec v, vec slope) { return _mm512_mask_mul_ps(v, _mm512_movepi32_mask((__m512i)v), v, slope); }
INLINE void vec_store_first(float *to, vec v, int count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, v); }

typedef const float *run;

INLINE run run_load(const float *from) { return from; }

/* Not the intrinsic: with that, GCC moves accumulators between registers inside the loop. Tests on other CPUs
 * build this file against emulated intrinsics, and do use it. */
#ifdef __AVX512F__
#define ACCUMULATE(instruction, intrinsic) __asm__(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(value))
#else
#define ACCUMULATE(instruction, intrinsic) sum = (vec)intrinsic
#endif

INLINE vec vec_fma_lane(vec sum, vec a, run b, int lane) {
    const vec value = vec_splat(b[lane]);
    ACCUMULATE("vfmadd231ps", _mm512_fmadd_ps(a, value, sum));
    return sum;
}

INLINE ints ints_load(const int32_t *from) { return (ints)_mm512_loadu_si512(from); }

INLINE vec vec_pick(vec kept, vec from, ints lanes) {
    return _mm512_mask_permutexvar_ps(kept, ~_mm512_movepi32_mask((__m512i)lanes), (__m512i)lanes, from);
}

INLINE void vec_zip(vec even, vec odd, vec *result) {
    const ints lanes = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    result[0] = _mm512_permutex2var_ps(even, (__m512i)lanes, odd);
    result[1] = _mm512_permutex2var_ps(even, (__m512i)(lanes + LANES / 2), odd);
}

#include "addressing.h"
