/* Reductions and matrix products: FUNCTION joins x, the result so far, and y, the next value or product. */

#include "nest.h"

static floats term(const Sizes *s, global const real *first, global const real *second, int at) {
    const floats value = load_operand(first + at * s->along[1], s->first[0]);
    return INPUTS > 1 ? value * load_operand(second + at * s->along[2], s->second[0]) : value;
}

kernel void fold(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    floats x = term(&s, first, second, 0);
    for (int at = 1; at < s.depth; at++) {
        const floats y = term(&s, first, second, at);
        x = FUNCTION;
    }
    store_lanes(output, x);
}
