#include "nest.h"

#define VALUE(at) load_lanes(first + (at) * s.along[1])

kernel void softmax(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    floats largest = VALUE(0), total = 0;
    for (int at = 1; at < s.depth; at++) largest = larger(largest, VALUE(at));
    for (int at = 0; at < s.depth; at++) total += exp(VALUE(at) - largest);
    for (int at = 0; at < s.depth; at++) store_lanes(output + at * s.along[0], exp(VALUE(at) - largest) / total);
}
