/* int8 for any CPU. This file says what each operation means. */
#include <stddef.h>
#include <stdint.h>

#define KERNEL(name) name##_int8_portable

typedef uint8_t real;

enum {
    LANES = 16,
    LEVEL_OFFSET = 128, /* what is added to a level, from -128 to 127, to store it */
    DOT_CHANNELS = 2,   /* input channels that one step multiplies; a weight takes 4 / DOT_CHANNELS bytes */
    SPLITS_DOTS = 0,    /* see `struct kernel_table` */
    DOT_RATE = 3,       /* products in the time of one multiplication of vectors of floats */
    TILE_ROWS = 2,      /* pixels in the register tile, where the panel is one or two vectors wide */
    WIDE_TILE_ROWS = 2, /* and where it is wider */
    STAGED_PIXELS = 32, /* a multiple of both */
    PAIRED_RUNS = 0,    /* the pixels for which the tile has room to load two runs at once */
};

#include "simd_int8.h"

typedef uint16_t shorts __attribute__((vector_size(LANES)));

INLINE ints ints_select(ints mask, ints a, ints b) { return (mask & a) | (~mask & b); }
INLINE vec vec_max(vec a, vec b) { return (vec)ints_select((ints)(a > b), (ints)a, (ints)b); }
INLINE void vec_store_first(real *to, vec v, int count) { store_piecewise(to, v, count); }
INLINE floats floats_max(floats a, floats b) { return (floats)ints_select(a > b, (ints)a, (ints)b); }

/* With one rounding, as a fused multiply-add. */
INLINE floats floats_fma(floats sum, floats a, floats b) {
    UNROLL for (int i = 0; i < SUM_LANES; i++) sum[i] = (float)((double)a[i] * b[i] + sum[i]);
    return sum;
}

/* The nearest whole numbers. One that is PAST_ALL_LEVELS need only keep its sign and stay so. */
INLINE ints nearest(floats x, bool ties_away) {
    const floats limit = floats_splat(PAST_ALL_LEVELS), rounder = floats_splat(3 << 22);
    x = -floats_max(-floats_max(x, -limit), -limit);
    return ties_away ? __builtin_convertvector(with_half_added(x), ints) : (ints)(x + rounder) - (ints)rounder;
}

/* Adds the stored zero point to four vectors, and saturates them into one. */
INLINE vec narrow(const ints *wide, int zero_point) {
    real levels[LANES];
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        const ints x = wide[v] + zero_point, clipped = (x | (x > UINT8_MAX)) & (x > 0);
        UNROLL for (int i = 0; i < SUM_LANES; i++) levels[v * SUM_LANES + i] = (real)clipped[i];
    }
    return vec_load(levels);
}

INLINE void widen(ints *wide, vec levels) {
    int32_t values[LANES];
    UNROLL for (int i = 0; i < LANES; i++) values[i] = levels[i];
    memcpy(wide, values, sizeof values);
}

/* 256 levels, indexed by a level's bits. */
typedef const real *level_table;

INLINE level_table table_load(const real *from) { return from; }

INLINE vec look_up(const level_table *t, vec levels) {
    real found[LANES];
    vec_store(found, levels);
    UNROLL for (int i = 0; i < LANES; i++) found[i] = (*t)[found[i]];
    return vec_load(found);
}

/* Adds to each sum the products of its DOT_CHANNELS levels and weights. */
INLINE vec dot(vec sums, vec levels, vec weights) {
    const wrapping products = (wrapping)((shorts)levels * (shorts)weights);
    return (vec)((wrapping)sums + (wrapping)((ints)(products << 16) >> 16) + (wrapping)((ints)products >> 16));
}

/* Stores four vectors for dot(), in which each sum gets the same lane of DOT_CHANNELS rows. */
INLINE void store_interleaved(real *to, const vec *rows) {
    int16_t pairs[LANES][DOT_CHANNELS];
    UNROLL for (int i = 0; i < LANES; i++) pairs[i][0] = rows[0][i], pairs[i][1] = rows[1][i];
    memcpy(to, pairs, sizeof pairs);
}

/* The channels of one pixel for four steps. */
typedef const real *run;

INLINE run run_load(const real *from) { return from; }

enum { RUN_LENGTH = 4 * DOT_CHANNELS };

#include "addressing.h"

/* Multiplies one step of each pixel's run with one row of weights, and returns the place of the next row. */
INLINE const real *multiply_step(vec sums[][TILE_VECTORS], const real *weights, const run *runs, int step, int rows,
                                 int vectors) {
    UNROLL for (int r = 0; r < rows; r++) {
        const vec levels = (vec)((ints){0} + (runs[r][2 * step] | runs[r][2 * step + 1] << 16));
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = dot(sums[r][v], levels, vec_load(weights + v * LANES));
    }
    return weights + vectors * LANES;
}

#define FLOAT_TABLE portable_table
#define TABLE portable_int8_table
#include "int8_table.inc"
