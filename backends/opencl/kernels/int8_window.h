/* What the kernels that slide a window over an int8 tensor share. A quad is four channels of one pixel. */

#include "levels.h"

#define WINDOW_OPERANDS \
    READS(char, input), READS(char, packed), READS(int, columns), READS(int, table), WRITES(OUT_REAL, output)

/* Returns the place in the input that a tap of an output pixel reads, or -1 in the padding. */
static int place_of(const Sizes *s, int2 pixel, int tap_y, int tap_x) {
    const int y = pixel.y * s->stride_y - s->pad_top + tap_y * s->dilation_y;
    const int x = pixel.x * s->stride_x - s->pad_left + tap_x * s->dilation_x;
    const bool is_inside = (uint)y < (uint)s->input_height && (uint)x < (uint)s->input_width;
    return is_inside ? (y * s->input_width + x) * s->input_pitch : -1;
}

/* Only the first `count` channels exist, and the other lanes hold nothing of use. */
static char4 load_levels(global const char *from, int count) {
    if (INPUT_ALIGNED) return *(global const char4 *)from;
    const int last = count - 1;
    return (char4)(from[0], from[min(1, last)], from[min(2, last)], from[min(3, last)]);
}

static void store_quad(global OUT_REAL *to, floats x, int count) {
    const VECTOR(OUT_REAL) values = CONVERT(OUT_REAL, x);
    if (count >= 4) {
        vstore4(values, 0, to);
        return;
    }
    to[0] = values.s0;
    if (count > 1) to[1] = values.s1;
    if (count > 2) to[2] = values.s2;
}

/* Each quad of outputs has four vectors of numbers. */
enum { FIRST_SUMS, MULTIPLIERS, SHIFTS, ZERO_POINTS, COLUMN_VECTORS };

static floats finished(int4 sums, global const int4 *numbers, global const int *table) {
    floats x = fma(convert_float4(sums), as_float4(numbers[MULTIPLIERS]), as_float4(numbers[SHIFTS]));
    x = (ACTIVATION) * scale_of(table, 0);
    return ROUNDING;
}
