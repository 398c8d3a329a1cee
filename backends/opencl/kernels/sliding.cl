/* Depthwise convolution, or the maximum where it POOLS, for four channels of ROWS pixels side by side.
 * Weights are [tap][column_quads] of fours. Memory sets the pace, so halves are summed as floats.
 */

#include "quads.h"

/* Several pixels share their loads only in unrolled loops. One pixel takes a window of any size. */
#if ROWS > 1
#define ACROSS UNROLLED
#define DILATION_X 1
#else
#define ACROSS
#define KERNEL_WIDTH s.kernel_width
#define STRIDE_X s.stride_x
#define DILATION_X s.dilation_x
#endif

kernel void sliding(READS(real, input), READS(real, packed), RESULT_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int runs = (s.output_width + ROWS - 1) / ROWS, four = get_global_id(0), place = get_global_id(1);
    const int y = place / runs, x = (place - y * runs) * ROWS;
    if (four >= s.column_quads || y * s.output_width >= s.rows) return;
    const floats padding = POOLS ? (HALVES ? -65504.0f : -FLT_MAX) : 0.0f;

    floats sums[ROWS];
    UNROLLED for (int i = 0; i < ROWS; i++) sums[i] = padding;
    for (int tap_y = 0; tap_y < s.kernel_height; tap_y++) {
        const int input_y = y * s.stride_y - s.pad_top + tap_y * s.dilation_y;
        if ((uint)input_y >= (uint)s.input_height) continue;
        global const real *line = input + input_at + input_y * s.input_width * s.input_pitch + 4 * four;
        ACROSS for (int at = 0; at < (ROWS - 1) * STRIDE_X + KERNEL_WIDTH; at++) {
            const int input_x = x * STRIDE_X - s.pad_left + at * DILATION_X;
            floats value = padding;
            if ((uint)input_x < (uint)s.input_width)
                value = convert_float4(load_quad(line + input_x * s.input_pitch, s.columns - 4 * four, INPUT_ALIGNED));
            UNROLLED for (int i = 0; i < ROWS; i++) {
                const int tap_x = at - i * STRIDE_X, tap = tap_y * KERNEL_WIDTH + tap_x;
                if (tap_x < 0 || tap_x >= KERNEL_WIDTH) continue;
                if (POOLS) sums[i] = larger(sums[i], value);
                else sums[i] += value * convert_float4(QUADS_OF(reals, packed)[tap * s.column_quads + four]);
            }
        }
    }
    UNROLLED for (int i = 0; i < ROWS; i++)
        if (x + i < s.output_width) FINISH_QUAD(0, y * s.output_width + x + i, four, sums[i]);
}
