/* How the matrix kernel walks through its operands, where an address may hold an index for free. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Whether run_next() moves the pointer on, and so has no use for the index. */
enum { RUNS_ADVANCE = 0 };

INLINE run run_next(const real **pixel, ptrdiff_t index) { return run_load(*pixel + index); }

/* Returns the place after the vectors. */
INLINE const real *vec_load_row(vec *row, const real *from, int vectors) {
    UNROLL for (int v = 0; v < vectors; v++) row[v] = vec_load(from + v * LANES);
    return from + vectors * LANES;
}

/* Loads vectors that other registers hold already. */
INLINE void vec_load_again(vec *row, const real *from, int vectors) { vec_load_row(row, from, vectors); }

/* Into the second-level cache. The place need not exist. */
INLINE void prefetch_at(const real *base, ptrdiff_t bytes) {
    __builtin_prefetch((void *)((uintptr_t)base + bytes), 0, 2);
}
