/* Copies, activations and arithmetic: FUNCTION is an expression in x, and in y where there is a second operand. */

#include "levels.h"
#include "nest.h"

static floats logaddexp(floats x, floats y) {
    return x == y ? x + M_LN2_F : larger(x, y) + log1p(exp(-fabs(x - y)));
}

kernel void map(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    const floats x = load_operand(first, s.first[0]);
#if INPUTS > 1
    const floats y = load_operand(second, s.second[0]);
#endif
    store_lanes(output, FUNCTION);
}
