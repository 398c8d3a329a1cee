/* Stands in for the compiler's header: AVX-512's intrinsics in plain C, from SIMDe, and two that it lacks. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

static inline void _mm512_mask_storeu_ps(float *to, uint16_t mask, __m512 values) {
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) to[lane] = values[lane];
}

static inline __m256i _mm512_cvtepi32_epi16(__m512i values) {
    typedef int32_t wide __attribute__((vector_size(64)));
    typedef int16_t narrow __attribute__((vector_size(32)));
    return (__m256i) __builtin_convertvector((wide)values, narrow);
}
