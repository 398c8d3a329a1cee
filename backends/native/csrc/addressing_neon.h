/* As addressing.h, with loads that move their own pointers on, which GCC does not choose by itself. */
#pragma once
#include <stddef.h>

enum { RUNS_ADVANCE = 1 };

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

/* These loads do not tell the compiler what they read, so a kernel starts with finish_stores(). */
INLINE const real *vec_load_row(vec *row, const real *from, int vectors) {
    show_sanitizer(from, vectors);
    if (vectors == 4) {
        /* The four must be neighbours. */
        register vec a __asm__("v28"), b __asm__("v29"), c __asm__("v30"), d __asm__("v31");
        __asm__ volatile("ld1 {v28.4s-v31.4s}, [%4], #64" : "=w"(a), "=w"(b), "=w"(c), "=w"(d), "+r"(from));
        row[0] = a, row[1] = b, row[2] = c, row[3] = d;
        return from;
    }
    if (vectors >= 2) __asm__ volatile("ldp %q0, %q1, [%2], #32" : "=w"(row[0]), "=w"(row[1]), "+r"(from));
    if (vectors % 2) __asm__ volatile("ldr %q0, [%1], #16" : "=w"(row[vectors - 1]), "+r"(from));
    return from;
}

/* GCC would copy the registers, and each copy takes a multiplier's turn. */
INLINE void vec_load_again(vec *row, const real *from, int vectors) {
    UNROLL for (int v = 0; v + 1 < vectors; v += 2)
        __asm__ volatile("ldp %q0, %q1, [%2]" : "=w"(row[v]), "=w"(row[v + 1]) : "r"(from + v * LANES));
    if (vectors % 2) row[vectors - 1] = vec_load(from + (vectors - 1) * LANES);
    show_sanitizer(from, vectors);
}

INLINE void prefetch_at(const real *base, ptrdiff_t bytes) {
    __asm__ volatile("prfm pldl2keep, [%0, %1]" : : "r"(base), "r"(bytes));
}
