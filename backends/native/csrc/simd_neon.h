/* Vector operations and tile sizes for floats on AArch64. simd_portable.h says what each one means. */
#pragma once
#include <arm_neon.h>

#include "float32.h"
#include "inline.h"

#define KERNEL(name) name##_f32_neon

/* 20 accumulators, 5 runs and 4 weights: 29 of 32 registers. */
enum { LANES = 4, TILE_ROWS = 5, TILE_VECTORS = 4, RUN_LENGTH = 4, DEPTHWISE_PIXELS = 5 };
enum { VECTOR_REGISTERS = 32 };

typedef float32x4_t vec;
typedef int32x4_t ints;

INLINE vec vec_load(const float *from) { return vld1q_f32(from); }
INLINE vec vec_splat(float value) { return vdupq_n_f32(value); }
INLINE void vec_store(float *to, vec v) { vst1q_f32(to, v); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vec_min(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec vec_fma(vec sum, vec a, vec b) { return vfmaq_f32(sum, a, b); }
INLINE vec vec_leaky(vec v, vec slope) { return vbslq_f32(vcltzq_f32(v), v * slope, v); }

INLINE void vec_store_first(float *to, vec v, int count) {
    float32x2_t part = vget_low_f32(v);
    if (count & 2) {
        vst1_f32(to, part);
        part = vget_high_f32(v);
        to += 2;
    }
    if (count & 1) vst1_lane_f32(to, part, 0);
}

typedef float32x4_t run;

INLINE run run_load(const float *from) { return vld1q_f32(from); }

/* Not the intrinsic: with that, GCC moves accumulators between registers inside the loop. */
#define FMLA_LANE(lane) __asm__("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(a), "w"(b))

INLINE vec vec_fma_lane(vec sum, vec a, run b, int lane) {
    switch (lane) {
    case 0: FMLA_LANE(0); break;
    case 1: FMLA_LANE(1); break;
    case 2: FMLA_LANE(2); break;
    default: FMLA_LANE(3);
    }
    return sum;
}

INLINE ints ints_load(const int32_t *from) { return vld1q_s32(from); }

/* The bytes of a lane of -1 lie outside the table, so they are kept. */
INLINE vec vec_pick(vec kept, vec from, ints lanes) {
    const uint32x4_t bytes = vandq_u32((uint32x4_t)lanes, vdupq_n_u32(7)) * 0x04040404 + 0x03020100;
    return (vec)vqtbx1q_u8((uint8x16_t)kept, (uint8x16_t)from, (uint8x16_t)bytes);
}

INLINE void vec_zip(vec even, vec odd, vec *result) {
    result[0] = vzip1q_f32(even, odd), result[1] = vzip2q_f32(even, odd);
}

#include "addressing_neon.h"
