/* Vector operations and tile sizes for fp16 arithmetic on AArch64. simd_portable.h says what each one means. */
#pragma once
#include <arm_neon.h>

#include "inline.h"

#define KERNEL(name) name##_f16_armv82

typedef float16_t real;

enum { MANTISSA_BITS = 10, EXPONENT_BIAS = 15 };
/* 20 accumulators, 5 runs and 4 weights: 29 of 32 registers. */
enum { LANES = 8, TILE_ROWS = 5, TILE_VECTORS = 4, RUN_LENGTH = 8, DEPTHWISE_PIXELS = 5 };
enum { VECTOR_REGISTERS = 32 };

typedef float16x8_t vec;
typedef int16x8_t ints;

INLINE vec vec_load(const real *from) { return vld1q_f16(from); }
INLINE vec vec_splat(float value) { return vdupq_n_f16((real)value); }
INLINE void vec_store(real *to, vec v) { vst1q_f16(to, v); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f16(a, b); }
INLINE vec vec_min(vec a, vec b) { return vminq_f16(a, b); }
INLINE vec vec_fma(vec sum, vec a, vec b) { return vfmaq_f16(sum, a, b); }
INLINE vec vec_leaky(vec v, vec slope) { return vbslq_f16(vcltzq_f16(v), v * slope, v); }

INLINE void vec_store_first(real *to, vec v, int count) {
    float16x4_t part = vget_low_f16(v);
    if (count & 4) {
        vst1_f16(to, part);
        part = vget_high_f16(v);
        to += 4;
    }
    if (count & 2) {
        vst1_lane_f16(to++, part, 0);
        vst1_lane_f16(to++, part, 1);
        part = vext_f16(part, part, 2);
    }
    if (count & 1) vst1_lane_f16(to, part, 0);
}

INLINE vec vec_load_floats(const float *from) {
    return vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(from)), vld1q_f32(from + 4));
}

INLINE void vec_store_floats(float *to, vec v) {
    vst1q_f32(to, vcvt_f32_f16(vget_low_f16(v)));
    vst1q_f32(to + 4, vcvt_high_f32_f16(v));
}

typedef float16x8_t run;

INLINE run run_load(const real *from) { return vld1q_f16(from); }

/* A lane of halves can be named only in the first sixteen registers, which is what "x" asks for. */
#define FMLA_LANE(lane) \
    case lane: __asm__("fmla %0.8h, %1.8h, %2.h[" #lane "]" : "+w"(sum) : "w"(a), "x"(b)); break

INLINE vec vec_fma_lane(vec sum, vec a, run b, int lane) {
    switch (lane) {
        FMLA_LANE(0);
        FMLA_LANE(1);
        FMLA_LANE(2);
        FMLA_LANE(3);
        FMLA_LANE(4);
        FMLA_LANE(5);
        FMLA_LANE(6);
        FMLA_LANE(7);
    }
    return sum;
}

INLINE ints ints_load(const int32_t *from) { return vmovn_high_s32(vmovn_s32(vld1q_s32(from)), vld1q_s32(from + 4)); }

/* The bytes of a lane of -1 lie outside the table, so they are kept. */
INLINE vec vec_pick(vec kept, vec from, ints lanes) {
    const uint16x8_t bytes = vandq_u16((uint16x8_t)lanes, vdupq_n_u16(15)) * 0x0202 + 0x0100;
    return (vec)vqtbx1q_u8((uint8x16_t)kept, (uint8x16_t)from, (uint8x16_t)bytes);
}

INLINE void vec_zip(vec even, vec odd, vec *result) {
    result[0] = vzip1q_f16(even, odd), result[1] = vzip2q_f16(even, odd);
}

#include "addressing_neon.h"
