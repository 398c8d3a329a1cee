/* int8 for AVX2. isa_portable_int8.c says what each operation means.
 *
 * Factors are widened to 16 bits, since the instruction that multiplies bytes saturates.
 */
#include <immintrin.h>
#include <stdint.h>

#define KERNEL(name) name##_int8_avx2

typedef uint8_t real;

enum { LANES = 32, LEVEL_OFFSET = 128, DOT_CHANNELS = 2, SPLITS_DOTS = 0, DOT_RATE = 11 };
/* 12 sums, a pixel's levels, their shuffle and a product: 15 of 16 registers. */
enum { TILE_ROWS = 6, WIDE_TILE_ROWS = 3, STAGED_PIXELS = 48, PAIRED_RUNS = 0 };

#include "simd_int8.h"

INLINE vec vec_max(vec a, vec b) { return (vec)_mm256_max_epu8((__m256i)a, (__m256i)b); }
INLINE void vec_store_first(real *to, vec v, int count) { store_piecewise(to, v, count); }
INLINE floats floats_max(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats floats_fma(floats sum, floats a, floats b) { return _mm256_fmadd_ps(a, b, sum); }

/* What is out of range converts to the lowest int, which is right for one sign only. */
INLINE ints nearest(floats x, bool ties_away) {
    x = _mm256_min_ps(x, floats_splat(PAST_ALL_LEVELS));
    return (ints)(ties_away ? _mm256_cvttps_epi32(with_half_added(x)) : _mm256_cvtps_epi32(x));
}

INLINE vec narrow(const ints *wide, int zero_point) {
    const __m256i zero = _mm256_set1_epi16(zero_point);
    const __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)wide[0], (__m256i)wide[1]), zero);
    const __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)wide[2], (__m256i)wide[3]), zero);
    return (vec)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), (__m256i)(ints){0, 4, 1, 5, 2, 6, 3, 7});
}

INLINE __m128i half_of(vec v, int half) {
    return half ? _mm256_extracti128_si256((__m256i)v, 1) : _mm256_castsi256_si128((__m256i)v);
}

INLINE void widen(ints *wide, vec levels) {
    UNROLL for (int half = 0; half < 2; half++) {
        wide[2 * half] = (ints)_mm256_cvtepu8_epi32(half_of(levels, half));
        wide[2 * half + 1] = (ints)_mm256_cvtepu8_epi32(_mm_srli_si128(half_of(levels, half), 8));
    }
}

enum { TABLE_ROWS = 8 };

/* A shuffle picks among 16 entries, or gives 0 for a negative index. So as an index counts down by 16, it meets
 * each row of its half of the table up to its own, and rows are kept as differences that then add up. */
typedef struct {
    __m256i differences[2][TABLE_ROWS];
} level_table;

INLINE level_table table_load(const real *from) {
    level_table t;
    UNROLL for (int half = 0; half < 2; half++) {
        __m256i last = _mm256_setzero_si256();
        UNROLL for (int i = 0; i < TABLE_ROWS; i++, from += sizeof(__m128i)) {
            const __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from));
            t.differences[half][i] = row ^ last, last = row;
        }
    }
    return t;
}

INLINE vec look_up(const level_table *t, vec levels) {
    vec index = levels & INT8_MAX;
    __m256i found[2] = {0};
    UNROLL for (int i = 0; i < TABLE_ROWS; i++, index -= (real)sizeof(__m128i))
        UNROLL for (int half = 0; half < 2; half++)
            found[half] ^= _mm256_shuffle_epi8(t->differences[half][i], (__m256i)index);
    return (vec)_mm256_blendv_epi8(found[0], found[1], (__m256i)levels);
}

INLINE vec dot(vec sums, vec levels, vec weights) {
    return (vec)_mm256_add_epi32((__m256i)sums, _mm256_madd_epi16((__m256i)levels, (__m256i)weights));
}

INLINE void store_interleaved(real *to, const vec *rows) {
    UNROLL for (int half = 0; half < 2; half++, to += 2 * LANES) {
        const __m128i upper = half_of(rows[0], half), lower = half_of(rows[1], half);
        vec_store(to, (vec)_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(upper, lower)));
        vec_store(to + LANES, (vec)_mm256_cvtepu8_epi16(_mm_unpackhi_epi8(upper, lower)));
    }
}

typedef const real *run;

INLINE run run_load(const real *from) { return from; }

enum { RUN_LENGTH = 4 * DOT_CHANNELS };

#include "addressing.h"

/* The weights stay in memory, since no register is left for them. */
INLINE const real *multiply_step(vec sums[][TILE_VECTORS], const real *weights, const run *runs, int step, int rows,
                                 int vectors) {
    UNROLL for (int r = 0; r < rows; r++) {
        int32_t word;
        memcpy(&word, runs[r] + step * DOT_CHANNELS, sizeof word);
        const __m256i levels = _mm256_shuffle_epi8(_mm256_set1_epi32(word), _mm256_set1_epi32((int)0xff01ff00));
        UNROLL for (int v = 0; v < vectors; v++) {
            vec products;
            __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                             : "+x"(sums[r][v]), "=&x"(products) : "x"(levels), "m"(((const vec *)weights)[v]));
        }
    }
    return weights + vectors * LANES;
}

#define FLOAT_TABLE avx2_table
#define TABLE avx2_int8_table
#include "int8_table.inc"
