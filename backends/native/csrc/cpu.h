/* The few things outside the kernels that differ between processors. */
#pragma once
#include <stdint.h>

/* flush_denormals() returns the mode to restore. Denormals cost some cores a hundred cycles each. */
#if defined(__x86_64__)
#include <xmmintrin.h>

static inline void spin_pause(void) { _mm_pause(); }
static inline void restore_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

static inline uint64_t flush_denormals(void) {
    const unsigned mode = _mm_getcsr(), flush_results = 1u << 15, flush_operands = 1u << 6;
    _mm_setcsr(mode | flush_results | flush_operands);
    return mode;
}

#elif defined(__aarch64__)

static inline void spin_pause(void) { __asm__ volatile("yield"); }
static inline void restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

static inline uint64_t flush_denormals(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(mode | 1u << 24);
    return mode;
}

#else

static inline void spin_pause(void) {}
static inline void restore_float_mode(uint64_t mode) { (void)mode; }
static inline uint64_t flush_denormals(void) { return 0; }

#endif
