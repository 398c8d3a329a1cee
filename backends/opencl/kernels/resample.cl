/* A weighted sum along one axis. For each output place, the table has `depth` pairs of an index and a weight. */

#include "nest.h"

kernel void resample(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    floats sum = 0;
    for (int at = 0; at < s.depth; at++)
        sum += as_float(table[2 * at + 1]) * load_lanes(first + table[2 * at] * s.along[1]);
    store_lanes(output, sum);
}
