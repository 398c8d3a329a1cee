/* The vectors of the int8 tables. The including file has set `real`, the type of a stored level, and LANES.
 *
 * A `vec` holds LANES levels. It also serves as a plain register, to load and store sums, floats and weights.
 */
#pragma once
#include <stdbool.h>
#include <string.h>

#include "inline.h"

/* Four vectors of sums make one of levels, so a panel of weights is LANES output channels wide. */
enum { TILE_VECTORS = 4, SUM_LANES = LANES / TILE_VECTORS, DEPTHWISE_PIXELS = 5 };

typedef real vec __attribute__((vector_size(LANES)));
typedef int32_t ints __attribute__((vector_size(LANES)));
/* A sum may wrap around on its way to a result that fits. */
typedef uint32_t wrapping __attribute__((vector_size(LANES)));
typedef float floats __attribute__((vector_size(LANES)));

INLINE vec vec_load(const real *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vec_store(real *to, vec v) { memcpy(to, &v, sizeof v); }
INLINE vec vec_splat(real value) { return (vec){0} + value; }
INLINE floats floats_splat(float value) { return value - (floats){0}; }

/* Stores fewer than LANES values, where no one instruction does. */
INLINE void store_piecewise(real *to, vec v, int count) {
    real values[LANES];
    vec_store(values, v);
    const real *from = values;
    UNROLL for (int bit = 0; bit < __builtin_ctz(LANES); bit++) {
        const int size = LANES / 2 >> bit;
        if (count & size) memcpy(to, from, size), to += size, from += size;
    }
}

/* Truncating this rounds halves away from zero. Adding a full half would also round up the last float below it. */
INLINE floats with_half_added(floats x) {
    return x + (floats)(((ints)x & INT32_MIN) | (ints)floats_splat(0x1.fffffep-2f));
}

/* Beyond this, a value saturates whatever the zero point. */
enum { PAST_ALL_LEVELS = 512 };
