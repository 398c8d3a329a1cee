/* Depthwise convolution or max pooling of an int8 tensor, a quad for each work-item. The weights are [tap][channel]. */

#include "int8_window.h"

kernel void int8_sliding(WINDOW_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int quad = get_global_id(0), row = get_global_id(1), count = s.channels - 4 * quad;
    if (quad >= s.column_quads || row >= s.rows) return;
    const int2 pixel = (int2)(row % s.output_width, row / s.output_width);
#if POOLS
    int4 result = s.padding;
#else
    global const int4 *numbers = (global const int4 *)(columns + columns_at) + quad * COLUMN_VECTORS;
    global const char4 *weights = (global const char4 *)(packed + packed_at) + quad;
    int4 result = numbers[FIRST_SUMS];
#endif
    for (int tap_y = 0; tap_y < s.kernel_height; tap_y++)
        for (int tap_x = 0; tap_x < s.kernel_width; tap_x++) {
            const int place = place_of(&s, pixel, tap_y, tap_x);
            int4 levels = s.padding;
            if (place >= 0) levels = convert_int4(load_levels(input + input_at + place + 4 * quad, count));
#if POOLS
            result = max(result, levels);
#else
            result += levels * convert_int4(weights[(tap_y * s.kernel_width + tap_x) * s.column_quads]);
#endif
        }
    output += output_at + row * s.output_pitch + 4 * quad;
#if POOLS
    store_quad(output, convert_float4(result), count);
#else
    store_quad(output, finished(result, numbers, table + table_at), count);
#endif
}
