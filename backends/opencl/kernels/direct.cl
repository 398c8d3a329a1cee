/* A convolution of ROWS pixels side by side, whose windows overlap, so that each input is loaded once for them all.
 * Its weights are laid out as in matrix.h.
 */

#include "tile.h"

#define SPAN ((ROWS - 1) * STRIDE_X + KERNEL_WIDTH)
#define PIXEL(i) pixels[i * STRIDE_X + tap_x]
#define WEIGHT(k, j) from[tap_x * tap_pitch + k * s.column_quads + columns[j]]

kernel void direct(READS(real, input), READS(real, packed), RESULT_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int across = (s.column_quads + QUADS - 1) / QUADS, runs = (s.output_width + ROWS - 1) / ROWS;
    const int first_column = get_global_id(0), place = get_global_id(1);
    const int y = place / runs, x = (place - y * runs) * ROWS;
    if (first_column >= across || y * s.output_width >= s.rows) return;
    const int left = x * STRIDE_X - s.pad_left, tap_pitch = 4 * s.share_quads * s.column_quads;

    int columns[QUADS];
    EACH_QUAD(j) columns[j] = min(first_column + j * across, s.column_quads - 1);
    DECLARE_SUMS;

    for (int tap_y = 0; tap_y < s.kernel_height; tap_y++) {
        const int input_y = y * s.stride_y - s.pad_top + tap_y * s.dilation_y;
        if ((uint)input_y >= (uint)s.input_height) continue;
        global const real *line = input + input_at + input_y * s.input_width * s.input_pitch;
        for (int four = 0; four < s.share_quads; four++) {
            global const reals *from =
                QUADS_OF(reals, packed) + tap_y * KERNEL_WIDTH * tap_pitch + 4 * four * s.column_quads;
            reals pixels[SPAN];
            UNROLLED for (int at = 0; at < SPAN; at++) {
                pixels[at] = 0;
                if ((uint)(left + at) < (uint)s.input_width)
                    pixels[at] = load_quad(line + (left + at) * s.input_pitch + 4 * four, s.channels - 4 * four, INPUT_ALIGNED);
            }
            BEGIN_RUN;
            UNROLLED for (int tap_x = 0; tap_x < KERNEL_WIDTH; tap_x++) {
                MULTIPLY_QUAD(PIXEL, WEIGHT)
            }
            END_RUN;
        }
    }
    EACH_ROW(i) EACH_QUAD(j) {
        const int four = first_column + j * across;
        if (x + i < s.output_width && four < s.column_quads) FINISH_QUAD(0, y * s.output_width + x + i, four, sums[i][j]);
    }
}
