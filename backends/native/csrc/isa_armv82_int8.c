/* Cores with int8 dot products, such as the Cortex-A55 and A76. */
#define KERNEL(name) name##_int8_armv82

/* 20 sums, 4 weights and 8 runs: all 32 registers. */
enum { TILE_ROWS = 5, WIDE_TILE_ROWS = 5, PAIRED_RUNS = 3, SPLITS_DOTS = 0, DOT_RATE = 16 };

#include "simd_neon_int8.h"

/* Not the intrinsics: with those, GCC moves sums between registers inside the loop. */
INLINE vec dot(vec sums, vec levels, vec weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(levels), "w"(weights));
    return sums;
}

#define SDOT_LANE(lane) \
    if (step == lane) __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums[r][v]) : "w"(row[v]), "w"(runs[r]))

INLINE const real *multiply_step(vec sums[][TILE_VECTORS], const real *weights, const run *runs, int step, int rows,
                                 int vectors) {
    vec row[TILE_VECTORS];
    weights = vec_load_row(row, weights, vectors);
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) {
            SDOT_LANE(0);
            SDOT_LANE(1);
            SDOT_LANE(2);
            SDOT_LANE(3);
        }
    return weights;
}

INLINE void store_interleaved(real *to, const vec *rows) {
    vst4q_s8(to, (int8x16x4_t){{rows[0], rows[1], rows[2], rows[3]}});
}

#define FLOAT_TABLE neon_table
#define TABLE armv82_int8_table
#include "int8_table.inc"
