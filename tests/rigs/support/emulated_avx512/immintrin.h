/* Stands in for the compiler's header: AVX-512's intrinsics in plain C, from SIMDe, and those that it lacks. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

static inline void _mm512_mask_storeu_ps(float *to, uint16_t mask, __m512 values) {
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) to[lane] = values[lane];
}

static inline void _mm512_mask_storeu_epi8(void *to, uint64_t mask, __m512i values) {
    for (int lane = 0; lane < 64; lane++)
        if (mask >> lane & 1) ((char *)to)[lane] = ((const char *)&values)[lane];
}

static inline __m512i _mm512_cvttps_epi32(__m512 values) {
    int32_t whole[16];
    for (int lane = 0; lane < 16; lane++) whole[lane] = fabsf(values[lane]) < 0x1p31f ? (int32_t)values[lane] : INT32_MIN;
    return _mm512_loadu_si512(whole);
}

static inline __m512i _mm512_cvtps_epi32(__m512 values) {
    for (int lane = 0; lane < 16; lane++) values[lane] = nearbyintf(values[lane]);
    return _mm512_cvttps_epi32(values);
}

/* SIMDe rounds the product, which the exact results of the int8 kernels would show. This form is slower. */
#ifdef ROUNDS_ONCE
#undef _mm512_fmadd_ps
static inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 sum) {
    for (int lane = 0; lane < 16; lane++) sum[lane] = fmaf(a[lane], b[lane], sum[lane]);
    return sum;
}
#endif
