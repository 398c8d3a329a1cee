/* Vector operations and tile sizes for any CPU. The compiler maps them to what the target has. */
#pragma once
#include <stdint.h>
#include <string.h>

#include "float32.h"
#include "inline.h"

#define KERNEL(name) name##_f32_portable

enum {
    LANES = 4,
    VECTOR_REGISTERS = 16,
    TILE_ROWS = 4,        /* pixels in the matrix kernel's register tile */
    TILE_VECTORS = 2,     /* vectors of output channels in it */
    RUN_LENGTH = 4,       /* input channels of one pixel that are loaded together */
    DEPTHWISE_PIXELS = 5, /* neighbours in a row that share their loads */
};

/* Every table's `vec` also takes the operators +, -, * and /, with a vec or a float, and `ints` too. */
typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const float *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vec vec_select(ints mask, vec a, vec b) { return (vec)((mask & (ints)a) | (~mask & (ints)b)); }
INLINE vec vec_splat(float value) { return (vec){value, value, value, value}; }
INLINE void vec_store(float *to, vec v) { memcpy(to, &v, sizeof v); }
/* Both give NaN where `b` is NaN. */
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
INLINE vec vec_fma(vec sum, vec a, vec b) { return sum + a * b; }
INLINE vec vec_leaky(vec v, vec slope) { return vec_select(v < vec_splat(0), v * slope, v); }

/* Stores fewer than LANES values. */
INLINE void vec_store_first(float *to, vec v, int count) {
    UNROLL for (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) to[lane] = v[lane];
}

/* RUN_LENGTH consecutive values, each of which multiplies a whole vector. */
typedef const float *run;

INLINE run run_load(const float *from) { return from; }
INLINE vec vec_fma_lane(vec sum, vec a, run b, int lane) { return vec_fma(sum, a, vec_splat(b[lane])); }

INLINE ints ints_load(const int32_t *from) { return (ints)vec_load((const float *)from); }

/* Lane i becomes lane lanes[i] of `from`, or stays where that is -1. */
INLINE vec vec_pick(vec kept, vec from, ints lanes) {
    UNROLL for (int i = 0; i < LANES; i++)
        if (lanes[i] >= 0) kept[i] = from[lanes[i]];
    return kept;
}

/* Takes lanes from the two in turn, which fills two vectors. */
INLINE void vec_zip(vec even, vec odd, vec *result) {
    result[0] = (vec){even[0], odd[0], even[1], odd[1]};
    result[1] = (vec){even[2], odd[2], even[3], odd[3]};
}

#include "addressing.h"
