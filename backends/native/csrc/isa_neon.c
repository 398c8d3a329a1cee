/* Every AArch64 core, such as the Cortex-A53 and A72. Whole numbers are multiplied in 16 bits. */
#include "simd_neon.h"

#define KERNEL(name) name##_f32_neon

enum { WORD_VALUES = 2, SPLITS_WEIGHT_WORDS = 1 };

INLINE vec vec_words(ints values) { return (vec)vcombine_s16(vmovn_s32(values), vdup_n_s16(0)); }

/* The weights hold the first halves of their words, then the second halves. */
#define SMLAL_LANE(low, high)                                                              \
    __asm__("smlal %0.4s, %1.4h, %2.h[" #low "]\n\tsmlal2 %0.4s, %1.8h, %2.h[" #high "]" \
            : "+&w"(sum) : "w"(a), "x"(b))

INLINE vec vec_dot_lane(vec sum, vec a, run b, int lane) {
    switch (lane) {
    case 0: SMLAL_LANE(0, 1); break;
    case 1: SMLAL_LANE(2, 3); break;
    case 2: SMLAL_LANE(4, 5); break;
    default: SMLAL_LANE(6, 7);
    }
    return sum;
}

#define TABLE neon_table
#include "table.inc"
