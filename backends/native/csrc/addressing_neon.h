/* As addressing.h, with loads that move their own pointers on, which GCC does not choose by itself. */
#pragma once
#include <stddef.h>

enum { RUNS_ADVANCE = 1, RUNS_AT_ONCE = 2 };

/* AddressSanitizer does not see into assembly, so it is shown the same bytes. */
INLINE void show_sanitizer(__attribute__((unused)) const real *from, __attribute__((unused)) int vectors) {
#ifdef __SANITIZE_ADDRESS__
    for (int v = 0; v < vectors; v++) __asm__ volatile("" : : "w"(vec_load(from + v * LANES)));
#endif
}

INLINE run run_next(const real **pixel, __attribute__((unused)) ptrdiff_t index) {
    const run values = run_load(*pixel);
    *pixel += RUN_LENGTH;
    __asm__("" : "+r"(*pixel));
    return values;
}

enum { RUN_REGISTERS = VECTOR_REGISTERS - (TILE_ROWS + 1) * TILE_VECTORS };

/* Or GCC saves these registers for the caller anew in each tile. */
INLINE void claim_registers(void) { __asm__ volatile("" : : : "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15"); }

/* These loads do not tell the compiler what they read, so a kernel starts with finish_stores(). */
INLINE void run_next_pair(const real **pixel, __attribute__((unused)) ptrdiff_t index, run *first, run *second) {
    show_sanitizer(*pixel, 2);
    __asm__ volatile("ldp %q0, %q1, [%2], #32" : "=w"(*first), "=w"(*second), "+r"(*pixel));
}

INLINE const real *vec_load_row(vec *row, const real *from, int vectors) {
    show_sanitizer(from, vectors);
    if (vectors == 4) {
        /* The four must be neighbours. A sanitizer's call would clobber them, so they are copied before any access. */
        register vec a __asm__("v28"), b __asm__("v29"), c __asm__("v30"), d __asm__("v31");
        __asm__ volatile("ld1 {v28.4s-v31.4s}, [%4], #64" : "=w"(a), "=w"(b), "=w"(c), "=w"(d), "+r"(from));
        const vec first = a, second = b, third = c, fourth = d;
        row[0] = first, row[1] = second, row[2] = third, row[3] = fourth;
        return from;
    }
    if (vectors >= 2) __asm__ volatile("ldp %q0, %q1, [%2], #32" : "=w"(row[0]), "=w"(row[1]), "+r"(from));
    if (vectors % 2) __asm__ volatile("ldr %q0, [%1], #16" : "=w"(row[vectors - 1]), "+r"(from));
    return from;
}

/* GCC would copy a register, and each copy takes a multiplier's turn. */
INLINE vec vec_load_again(const real *from) {
    vec v;
    show_sanitizer(from, 1);
    __asm__ volatile("ldr %q0, [%1]" : "=w"(v) : "r"(from));
    return v;
}

INLINE vec vec_load_and_step(const real **from, ptrdiff_t stride) {
    vec v;
    show_sanitizer(*from, 1);
    __asm__ volatile("ld1 {%0.4s}, [%1], %2" : "=w"(v), "+r"(*from) : "r"(stride * sizeof(real)));
    return v;
}

INLINE void vec_store_and_step(real **to, ptrdiff_t stride, vec v) {
    show_sanitizer(*to, 1);
    __asm__ volatile("st1 {%1.4s}, [%0], %2" : "+r"(*to) : "w"(v), "r"(stride * sizeof(real)) : "memory");
}

/* Not the intrinsic: with that, GCC moves sums between registers inside a loop. */
INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    if (LANES == 4)
        __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    else
        __asm__("fmla %0.8h, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

/* One instruction moves four neighbouring registers, so each row of the tile has its own four. */
#define EACH_TILE_ROW(move) \
    move(0, 0, 1, 2, 3) move(1, 4, 5, 6, 7) move(2, 16, 17, 18, 19) move(3, 20, 21, 22, 23) move(4, 24, 25, 26, 27)

#define LOAD_FOUR(row, A, B, C, D)                                                                          \
    if (r == row) {                                                                                         \
        register vec a __asm__("v" #A), b __asm__("v" #B), c __asm__("v" #C), d __asm__("v" #D);            \
        __asm__ volatile("ld1 {%0.4s-%3.4s}, [%4]" : "=w"(a), "=w"(b), "=w"(c), "=w"(d) : "r"(from));       \
        const vec first = a, second = b, third = c, fourth = d;                                             \
        sums[0] = first, sums[1] = second, sums[2] = third, sums[3] = fourth;                               \
    }

#define STORE_FOUR(row, A, B, C, D)                                                                         \
    if (r == row) {                                                                                         \
        const vec first = sums[0], second = sums[1], third = sums[2], fourth = sums[3];                     \
        register vec a __asm__("v" #A) = first, b __asm__("v" #B) = second;                                 \
        register vec c __asm__("v" #C) = third, d __asm__("v" #D) = fourth;                                 \
        __asm__ volatile("st1 {%1.4s-%4.4s}, [%0], %5"                                                      \
                         : "+r"(to) : "w"(a), "w"(b), "w"(c), "w"(d), "r"(bytes) : "memory");               \
    }

INLINE void sums_load(vec *sums, int r, const real *from, int vectors) {
    show_sanitizer(from, vectors);
    if (vectors == 4) {
        EACH_TILE_ROW(LOAD_FOUR)
        return;
    }
    if (vectors >= 2) __asm__ volatile("ldp %q0, %q1, [%2]" : "=w"(sums[0]), "=w"(sums[1]) : "r"(from));
    if (vectors % 2) sums[vectors - 1] = vec_load_again(from + (vectors - 1) * LANES);
}

INLINE real *sums_store(const vec *sums, int r, real *to, ptrdiff_t stride, int vectors) {
    if (vectors == 4) {
        const ptrdiff_t bytes = stride * sizeof(real);
        show_sanitizer(to, vectors);
        EACH_TILE_ROW(STORE_FOUR)
        return to;
    }
    UNROLL for (int v = 0; v < vectors; v++) vec_store(to + v * LANES, sums[v]);
    return to + stride;
}

INLINE void prefetch_at(const real *base, ptrdiff_t bytes) {
    __asm__ volatile("prfm pldl2keep, [%0, %1]" : : "r"(base), "r"(bytes));
}
