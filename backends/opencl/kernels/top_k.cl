/* Each work-item counts the values that come before its own, whose index the table holds, and writes that index at
 * this rank. Most stop early, when COUNT values are ahead of theirs.
 */

#include "nest.h"

kernel void top_k(NEST_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    MOVE_TO_PLACE;
    const int index = *table;
    const float own = first[index * s.along[1]];
    int rank = 0;
    for (int at = 0; at < s.depth && rank < COUNT; at++) {
        const float other = first[at * s.along[1]];
        rank += isnan(own) ? !isnan(other) || at < index : other > own || (other == own && at < index);
    }
    if (rank < COUNT) output[rank * s.along[0]] = index;
}
