/* Vector operations and tile sizes for any CPU. The compiler maps them to what the target has. */
#pragma once
#include <stdint.h>
#include <string.h>

#include "inline.h"

#define KERNEL(name) name##_f32_portable

enum {
    LANES = 4,
    TILE_ROWS = 4,        /* pixels in the matrix kernel's register tile */
    TILE_VECTORS = 2,     /* vectors of output channels in it */
    RUN_LENGTH = 4,       /* input channels of one pixel that are loaded together */
    DEPTHWISE_PIXELS = 5, /* neighbours in a row that share their loads */
};

/* Every table's `vec` also takes the operators +, - and *, with a vec or a float. */
typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t vec_mask __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const float *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vec vec_select(vec_mask mask, vec a, vec b) { return (vec)((mask & (vec_mask)a) | (~mask & (vec_mask)b)); }
INLINE vec vec_splat(float value) { return (vec){value, value, value, value}; }
INLINE void vec_store(float *to, vec v) { memcpy(to, &v, sizeof v); }
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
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
