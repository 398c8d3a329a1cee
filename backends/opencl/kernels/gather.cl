/* Picks along one axis, of `depth` places, by the index that the second operand holds. */

#include "nest.h"

kernel void gather(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    const float index = *second < 0 ? *second + s.depth : *second;
    *output = first[(index >= 0 && index < s.depth ? (int)index : 0) * s.along[1]];
}
