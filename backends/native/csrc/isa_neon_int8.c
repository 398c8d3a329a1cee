/* Every AArch64 core, such as the Cortex-A53 and A72. Two products share 16 bits before they are widened. */
#define KERNEL(name) name##_int8_neon

/* 16 sums, 4 weights, 4 runs, 2 pairs of levels and 4 products: 30 of 32 registers. */
enum { TILE_ROWS = 4, WIDE_TILE_ROWS = 4, PAIRED_RUNS = 0, SPLITS_DOTS = 1, DOT_RATE = 7 };

#include "simd_neon_int8.h"

/* The lower half of `first` has each sum's first two levels, and the upper half of `second` its other two. */
INLINE void dot_halves(vec *sums, vec first, vec second, const vec *weights, int vectors) {
    vec products[TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++)
        __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products[v]) : "w"(first), "w"(weights[v]));
    UNROLL for (int v = 0; v < vectors; v++)
        __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(products[v]) : "w"(second), "w"(weights[v]));
    UNROLL for (int v = 0; v < vectors; v++) __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sums[v]) : "w"(products[v]));
}

INLINE vec dot(vec sums, vec levels, vec weights) {
    dot_halves(&sums, levels, levels, &weights, 1);
    return sums;
}

INLINE vec repeated_pair(run levels, int pair) { return (vec)vdupq_n_s16(((int16x8_t)levels)[pair]); }

INLINE const real *multiply_step(vec sums[][TILE_VECTORS], const real *weights, const run *runs, int step, int rows,
                                 int vectors) {
    vec row[TILE_VECTORS];
    weights = vec_load_row(row, weights, vectors);
    UNROLL for (int r = 0; r < rows; r++)
        dot_halves(sums[r], repeated_pair(runs[r], 2 * step), repeated_pair(runs[r], 2 * step + 1), row, vectors);
    return weights;
}

INLINE void store_interleaved(real *to, const vec *rows) {
    const int8x16x2_t upper = vzipq_s8(rows[0], rows[1]), lower = vzipq_s8(rows[2], rows[3]);
    UNROLL for (int i = 0; i < 2; i++, to += 2 * LANES) {
        vec_store(to, (vec)vzip1q_s64((int64x2_t)upper.val[i], (int64x2_t)lower.val[i]));
        vec_store(to + LANES, (vec)vzip2q_s64((int64x2_t)upper.val[i], (int64x2_t)lower.val[i]));
    }
}

#define FLOAT_TABLE neon_table
#define TABLE neon_int8_table
#include "int8_table.inc"
