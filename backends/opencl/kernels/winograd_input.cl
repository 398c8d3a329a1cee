#include "winograd.h"

kernel void winograd_input(READS(real, input), WRITES(real, output), Sizes given) {
    const Sizes s = SIZES(given);
    DECLARE_PATCH;

    floats v[SPAN * SPAN];
    EACH(row, SPAN) EACH(column, SPAN) {
        const int y = top + row - s.pad_top, x = left + column - s.pad_left;
        v[row * SPAN + column] = 0;
        if ((uint)y < (uint)s.height && (uint)x < (uint)s.width)
            v[row * SPAN + column] = load_lanes(input + input_at + (y * s.width + x) * s.input_pitch + channel);
    }
    EACH(row, SPAN) transform_input(v + row * SPAN, 1);
    EACH(column, SPAN) transform_input(v + column, SPAN);
    output += output_at + patch * s.channels + channel;
    EACH(position, SPAN * SPAN) store_lanes(output + position * s.patches * s.channels, v[position]);
}
