/* A convolution of any window in integers. A work-item takes ROWS pixels and one quad of a group's outputs.
 * The weights are [group][tap][quad of inputs][quad of outputs][output][input].
 */

#include "int8_window.h"

#if defined(HAS_DOT_ACC)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define ADD_DOT(sum, a, b) arm_dot_acc(a, b, sum)
#elif defined(HAS_DOT)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define ADD_DOT(sum, a, b) (sum + arm_dot(a, b))
#else
#define ADD_DOT(sum, a, b) (sum + (a).s0 * (b).s0 + (a).s1 * (b).s1 + (a).s2 * (b).s2 + (a).s3 * (b).s3)
#endif

kernel void int8_conv(WINDOW_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int quad = get_global_id(0), first = get_global_id(1) * ROWS, group = get_global_id(2);
    if (quad >= s.column_quads || first >= s.rows) return;
    const int channel_quads = (s.channels + 3) / 4;
    global const int4 *numbers = (global const int4 *)(columns + columns_at);
    numbers += (group * s.column_quads + quad) * COLUMN_VECTORS;
    global const char16 *weights = (global const char16 *)(packed + packed_at) + quad;
    weights += group * s.kernel_height * s.kernel_width * channel_quads * s.column_quads;
    input += input_at + group * s.channels;

    int2 pixels[ROWS];
    int4 sums[ROWS];
    int totals[ROWS];
    UNROLLED for (int i = 0; i < ROWS; i++) {
        const int pixel = min(first + i, s.rows - 1);
        pixels[i] = (int2)(pixel % s.output_width, pixel / s.output_width);
        sums[i] = numbers[FIRST_SUMS];
        totals[i] = 0;
    }
    for (int tap_y = 0; tap_y < s.kernel_height; tap_y++)
        for (int tap_x = 0; tap_x < s.kernel_width; tap_x++) {
            int places[ROWS];
            UNROLLED for (int i = 0; i < ROWS; i++) places[i] = place_of(&s, pixels[i], tap_y, tap_x);
            for (int c = 0; c < s.channels; c += 4, weights += s.column_quads) {
                const char16 factors = *weights;
                const char4 exists = (char4)(1, c + 1 < s.channels, c + 2 < s.channels, c + 3 < s.channels);
                UNROLLED for (int i = 0; i < ROWS; i++) {
                    char4 levels = (char)s.padding;
                    if (places[i] >= 0) levels = load_levels(input + places[i] + c, s.channels - c);
                    sums[i].s0 = ADD_DOT(sums[i].s0, levels, factors.s0123);
                    sums[i].s1 = ADD_DOT(sums[i].s1, levels, factors.s4567);
                    sums[i].s2 = ADD_DOT(sums[i].s2, levels, factors.s89ab);
                    sums[i].s3 = ADD_DOT(sums[i].s3, levels, factors.scdef);
                    if (HAS_ZERO_POINTS) totals[i] = ADD_DOT(totals[i], levels, exists);
                }
            }
        }
    output += output_at + group * s.columns + 4 * quad;
    UNROLLED for (int i = 0; i < ROWS; i++) {
        if (HAS_ZERO_POINTS) sums[i] -= numbers[ZERO_POINTS] * totals[i];
        const floats result = finished(sums[i], numbers, table + table_at);
        if (first + i < s.rows) store_quad(output + (first + i) * s.output_pitch, result, s.columns - 4 * quad);
    }
}
