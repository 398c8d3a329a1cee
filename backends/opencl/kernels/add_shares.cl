/* Finishes a split product. The order is fixed, so the result is the same each time. */

#include "quads.h"

kernel void add_shares(READS(float, shares), RESULT_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int four = get_global_id(0), pixel = get_global_id(1), batch = get_global_id(2);
    if (four >= s.column_quads || pixel >= s.rows) return;
    global const floats *from = QUADS_OF(floats, shares) + (batch * s.splits * s.rows + pixel) * s.column_quads + four;
    floats sum = 0;
    for (int share = 0; share < s.splits; share++) sum += from[share * s.rows * s.column_quads];
    FINISH_QUAD(batch, pixel, four, sum);
}
