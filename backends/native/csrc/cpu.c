/* Offers the tables that this CPU can run. Built with no special flags, so it runs anywhere. */
#include <sys/auxv.h>

#include "kernels.h"

extern const struct kernel_table avx2_table, avx512_table, neon_table, armv82_half_table, portable_table;
extern const struct kernel_table avx2_int8_table, avx512_int8_table, neon_int8_table, armv82_int8_table;
extern const struct kernel_table portable_int8_table;

const struct kernel_table *sightd_avx2_kernels(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &avx2_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_avx512_kernels(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni")) return &avx512_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_neon_kernels(void) {
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMD) return &neon_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_neon_half_kernels(void) {
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) return &armv82_half_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_portable_kernels(void) { return &portable_table; }

const struct kernel_table *sightd_avx2_int8_kernels(void) {
#if defined(__x86_64__)
    if (sightd_avx2_kernels()) return &avx2_int8_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_avx512_int8_kernels(void) {
#if defined(__x86_64__)
    if (sightd_avx512_kernels() && __builtin_cpu_supports("avx512vbmi")) return &avx512_int8_table;
#endif
    return sightd_avx2_int8_kernels();
}

const struct kernel_table *sightd_neon_int8_kernels(void) {
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return &armv82_int8_table;
    if (sightd_neon_kernels()) return &neon_int8_table;
#endif
    return NULL;
}

const struct kernel_table *sightd_portable_int8_kernels(void) { return &portable_int8_table; }

uint32_t sightd_source_checksum(void) { return SOURCE_CHECKSUM; }
