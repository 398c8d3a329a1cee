/* How the matrix kernel walks through its operands, where an address may hold an index for free. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Whether run_next() moves the pointer on, and so has no use for the index. */
enum { RUNS_ADVANCE = 0 };

INLINE run run_next(const real **pixel, ptrdiff_t index) { return run_load(*pixel + index); }

/* How many runs of each pixel one turn of the loop takes, and how many registers a tile has for them. */
enum { RUNS_AT_ONCE = 1, RUN_REGISTERS = 0 };

/* Says that a kernel will use every vector register. */
INLINE void claim_registers(void) {}

INLINE void run_next_pair(const real **pixel, ptrdiff_t index, run *first, run *second) {
    *first = run_next(pixel, index), *second = run_next(pixel, index + RUN_LENGTH);
}

/* Returns the place after the vectors. */
INLINE const real *vec_load_row(vec *row, const real *from, int vectors) {
    UNROLL for (int v = 0; v < vectors; v++) row[v] = vec_load(from + v * LANES);
    return from + vectors * LANES;
}

/* Loads a vector that was loaded a moment ago. */
INLINE vec vec_load_again(const real *from) { return vec_load(from); }

INLINE vec vec_load_and_step(const real **from, ptrdiff_t stride) { return vec_load((*from += stride) - stride); }
INLINE void vec_store_and_step(real **to, ptrdiff_t stride, vec v) { vec_store((*to += stride) - stride, v); }

/* For a sum that stays in its register. */
#define vec_accumulate(sum, a, b) vec_fma(sum, a, b)

/* These two move the sums of row `r` of the register tile. */
INLINE void sums_load(vec *sums, __attribute__((unused)) int r, const real *from, int vectors) {
    vec_load_row(sums, from, vectors);
}

/* Returns the place `stride` values on. */
INLINE real *sums_store(const vec *sums, __attribute__((unused)) int r, real *to, ptrdiff_t stride, int vectors) {
    UNROLL for (int v = 0; v < vectors; v++) vec_store(to + v * LANES, sums[v]);
    return to + stride;
}

/* Into the second-level cache. The place need not exist. */
INLINE void prefetch_at(const real *base, ptrdiff_t bytes) {
    __builtin_prefetch((void *)((uintptr_t)base + bytes), 0, 2);
}
