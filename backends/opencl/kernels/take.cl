/* Picks along one axis by the table's indices. Those from `depth` on count in the second operand. */

#include "nest.h"

kernel void take(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    const int index = *table;
    store_lanes(output, load_lanes(index < s.depth ? first + index * s.along[1] : second + (index - s.depth) * s.along[2]));
}
