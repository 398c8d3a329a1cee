/* Cores with int8 dot products, such as the Cortex-A55 and A76. */
#include "simd_neon.h"

#define KERNEL(name) name##_f32_armv82

enum { WORD_VALUES = 4, SPLITS_WEIGHT_WORDS = 0 };

INLINE vec vec_words(ints values) {
    const int16x8_t halves = vcombine_s16(vmovn_s32(values), vdup_n_s16(0));
    return (vec)vcombine_s8(vmovn_s16(halves), vdup_n_s8(0));
}

#define SDOT_LANE(lane) __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(a), "w"(b))

INLINE vec vec_dot_lane(vec sum, vec a, run b, int lane) {
    switch (lane) {
    case 0: SDOT_LANE(0); break;
    case 1: SDOT_LANE(1); break;
    case 2: SDOT_LANE(2); break;
    default: SDOT_LANE(3);
    }
    return sum;
}

#define TABLE armv82_table
#include "table.inc"
