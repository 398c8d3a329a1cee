/* Index arithmetic that all kernels share. */
#include <stdbool.h>
#include <string.h>

enum { LINE_VALUES = 64 / sizeof(real) };

struct range {
    int begin, end;
};

INLINE int min_int(int a, int b) { return a < b ? a : b; }
INLINE int max_int(int a, int b) { return a > b ? a : b; }
INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
INLINE int round_up(int a, int multiple) { return divide_up(a, multiple) * multiple; }

/* One of `parts` ranges of near-equal length that cover `total`. */
INLINE struct range part_of(int total, int parts, int index) {
    return (struct range){(int)((int64_t)total * index / parts), (int)((int64_t)total * (index + 1) / parts)};
}

INLINE real *pixel_at(const struct tensor *t, int y, int x) {
    return t->data + ((ptrdiff_t)y * t->width + x) * t->pixel_stride;
}

INLINE void finish_stores(void) { __asm__ volatile("" : : : "memory"); }

INLINE bool is_inside(int position, int length) { return (unsigned)position < (unsigned)length; }

INLINE void store_up_to(real *to, vec v, int count) {
    if (__builtin_expect(count >= LANES, 1))
        vec_store(to, v);
    else
        vec_store_first(to, v, count);
}

/* Runs `call` with `constant` known at compile time, as whichever of 0 to count - 1 equals `value`. */
#define SPECIALISE(constant, value, count, call)                      \
    UNROLL for (int constant = 0; constant < (count); constant++) \
        if (constant == (int)(value)) call
