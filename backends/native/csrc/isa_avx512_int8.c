/* int8 for AVX-512 with VNNI and VBMI. isa_portable_int8.c says what each operation means. */
#include <immintrin.h>
#include <stdint.h>

#define KERNEL(name) name##_int8_avx512

/* vpdpbusd multiplies unsigned levels with signed weights. */
typedef uint8_t real;

enum { LANES = 64, LEVEL_OFFSET = 128, DOT_CHANNELS = 4, SPLITS_DOTS = 0, DOT_RATE = 64 };
/* Rows are bounded by the general registers, each of which points at one pixel. */
enum { TILE_ROWS = 8, WIDE_TILE_ROWS = 6, STAGED_PIXELS = 48, PAIRED_RUNS = 0 };

#include "simd_int8.h"

INLINE vec vec_max(vec a, vec b) { return (vec)_mm512_max_epu8((__m512i)a, (__m512i)b); }
INLINE floats floats_max(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats floats_fma(floats sum, floats a, floats b) { return _mm512_fmadd_ps(a, b, sum); }

INLINE void vec_store_first(real *to, vec v, int count) {
    _mm512_mask_storeu_epi8(to, (1ull << count) - 1, (__m512i)v);
}

/* What is out of range converts to the lowest int, which is right for one sign only. */
INLINE ints nearest(floats x, bool ties_away) {
    x = _mm512_min_ps(x, floats_splat(PAST_ALL_LEVELS));
    return (ints)(ties_away ? _mm512_cvttps_epi32(with_half_added(x)) : _mm512_cvtps_epi32(x));
}

/* Packing and unpacking keep to each quarter of a vector. This undoes what that does to the order. */
INLINE __m512i transpose_words(__m512i v) {
    const ints words = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((__m512i)words, v);
}

INLINE vec narrow(const ints *wide, int zero_point) {
    const __m512i zero = _mm512_set1_epi16(zero_point);
    const __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)wide[0], (__m512i)wide[1]), zero);
    const __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)wide[2], (__m512i)wide[3]), zero);
    return (vec)transpose_words(_mm512_packus_epi16(low, high));
}

INLINE void widen(ints *wide, vec levels) {
    const ints first = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint64_t low_bytes = 0x1111111111111111;
    UNROLL for (int v = 0; v < TILE_VECTORS; v++)
        wide[v] = (ints)_mm512_maskz_permutexvar_epi8(low_bytes, (__m512i)(first + v * SUM_LANES), (__m512i)levels);
}

typedef struct {
    __m512i quarters[4];
} level_table;

INLINE level_table table_load(const real *from) {
    level_table t;
    UNROLL for (int i = 0; i < 4; i++) t.quarters[i] = (__m512i)vec_load(from + i * LANES);
    return t;
}

INLINE vec look_up(const level_table *t, vec levels) {
    const __m512i index = (__m512i)levels, low = _mm512_permutex2var_epi8(t->quarters[0], index, t->quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(t->quarters[2], index, t->quarters[3]);
    return (vec)_mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high);
}

/* Not the intrinsic, for the reason that simd_avx512.h gives. */
INLINE vec dot(vec sums, vec levels, vec weights) {
#ifdef __AVX512F__
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(levels), "v"(weights));
    return sums;
#else
    return (vec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)levels, (__m512i)weights);
#endif
}

INLINE void store_interleaved(real *to, const vec *rows) {
    __m512i in[4];
    UNROLL for (int i = 0; i < 4; i++) in[i] = transpose_words((__m512i)rows[i]);
    const __m512i upper[] = {_mm512_unpacklo_epi8(in[0], in[1]), _mm512_unpackhi_epi8(in[0], in[1])};
    const __m512i lower[] = {_mm512_unpacklo_epi8(in[2], in[3]), _mm512_unpackhi_epi8(in[2], in[3])};
    UNROLL for (int i = 0; i < 2; i++) {
        vec_store(to + 2 * i * LANES, (vec)_mm512_unpacklo_epi16(upper[i], lower[i]));
        vec_store(to + (2 * i + 1) * LANES, (vec)_mm512_unpackhi_epi16(upper[i], lower[i]));
    }
}

typedef const real *run;

INLINE run run_load(const real *from) { return from; }

enum { RUN_LENGTH = 4 * DOT_CHANNELS };

#include "addressing.h"

INLINE const real *multiply_step(vec sums[][TILE_VECTORS], const real *weights, const run *runs, int step, int rows,
                                 int vectors) {
    vec row[TILE_VECTORS];
    weights = vec_load_row(row, weights, vectors);
    UNROLL for (int r = 0; r < rows; r++) {
        int32_t word;
        memcpy(&word, runs[r] + step * DOT_CHANNELS, sizeof word);
        const vec levels = (vec)_mm512_set1_epi32(word);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = dot(sums[r][v], levels, row[v]);
    }
    return weights;
}

#define FLOAT_TABLE avx512_table
#define TABLE avx512_int8_table
#include "int8_table.inc"
