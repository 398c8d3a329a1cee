/* Offers the tables that this CPU can run. Built with no special flags, so it runs anywhere. */
#include <sys/auxv.h>

#include "kernels.h"

extern const struct kernel_table avx2_table, avx512_table, neon_table, armv82_table, armv82_half_table, portable_table;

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
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return &armv82_table;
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

uint32_t sightd_source_checksum(void) { return SOURCE_CHECKSUM; }
