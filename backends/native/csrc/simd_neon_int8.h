/* int8 on AArch64, but for the multiplications. isa_portable_int8.c says what each operation means. */
#pragma once
#include <arm_neon.h>

typedef int8_t real;

enum { LANES = 16, LEVEL_OFFSET = 0, DOT_CHANNELS = 4, VECTOR_REGISTERS = 32, STAGED_PIXELS = 120 };

#include "simd_int8.h"

INLINE vec vec_max(vec a, vec b) { return vmaxq_s8(a, b); }
INLINE void vec_store_first(real *to, vec v, int count) { store_piecewise(to, v, count); }
INLINE floats floats_max(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats floats_fma(floats sum, floats a, floats b) { return vfmaq_f32(sum, a, b); }
INLINE ints nearest(floats x, bool ties_away) { return ties_away ? vcvtaq_s32_f32(x) : vcvtnq_s32_f32(x); }

INLINE vec narrow(const ints *wide, int zero_point) {
    int16x8_t halves[2];
    UNROLL for (int i = 0; i < 2; i++) {
        halves[i] = vqmovn_high_s32(vqmovn_s32(wide[2 * i]), wide[2 * i + 1]);
        if (!__builtin_constant_p(zero_point) || zero_point) halves[i] = vqaddq_s16(halves[i], vdupq_n_s16(zero_point));
    }
    return vqmovn_high_s16(vqmovn_s16(halves[0]), halves[1]);
}

INLINE void widen(ints *wide, vec levels) {
    const int16x8_t halves[] = {vmovl_s8(vget_low_s8(levels)), vmovl_high_s8(levels)};
    UNROLL for (int i = 0; i < 2; i++)
        wide[2 * i] = vmovl_s16(vget_low_s16(halves[i])), wide[2 * i + 1] = vmovl_high_s16(halves[i]);
}

typedef struct {
    int8x16x4_t first, second, third, fourth;
} level_table;

INLINE level_table table_load(const real *from) {
    return (level_table){vld1q_s8_x4(from), vld1q_s8_x4(from + 64), vld1q_s8_x4(from + 128), vld1q_s8_x4(from + 192)};
}

INLINE vec look_up(const level_table *t, vec levels) {
    const uint8x16_t index = (uint8x16_t)levels;
    const int8x16_t low = vqtbx4q_s8(vqtbl4q_s8(t->first, index), t->second, index ^ 64);
    return vqtbx4q_s8(vqtbx4q_s8(low, t->third, index ^ 128), t->fourth, index ^ 192);
}

typedef vec run;

INLINE run run_load(const real *from) { return vec_load(from); }

enum { RUN_LENGTH = LANES };

#include "addressing_neon.h"
