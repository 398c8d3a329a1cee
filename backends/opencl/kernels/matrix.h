/* A convolution as a matrix product whose rows are read from the input where they lie.
 *
 * Weights are [batch][tap][input channel][column_quads] of fours, with the input channels padded to fours too.
 * A SPLIT product leaves the sums over each share of the input channels in `shares`, for add_shares.
 */

#include "tile.h"

#define MATRIX_OPERANDS READS(real, input), READS(real, packed), RESULT_OPERANDS, WRITES(float, shares)

/* Where an output pixel's window starts. With no window, it is the same pixel of the input. */
static int2 corner_of(const Sizes *s, int pixel) {
    pixel = min(pixel, s->rows - 1);
    if (!WINDOWED) return (int2)(pixel, 0);
    const int y = pixel / s->output_width, x = pixel - y * s->output_width;
    return (int2)(x * s->stride_x - s->pad_left, y * s->stride_y - s->pad_top);
}

/* The offset of the pixel that a tap reads, or -1 in the padding. */
static int offset_of(const Sizes *s, int2 corner, int tap_x, int tap_y) {
    if (!WINDOWED) return corner.x * s->input_pitch;
    const int x = corner.x + tap_x * s->dilation_x, y = corner.y + tap_y * s->dilation_y;
    const bool inside = (uint)x < (uint)s->input_width && (uint)y < (uint)s->input_height;
    return inside ? (y * s->input_width + x) * s->input_pitch : -1;
}

static reals load_pixel(const Sizes *s, global const real *input, int offset, int four) {
    if (WINDOWED && offset < 0) return 0;
    return load_quad(input + offset + 4 * four, s->channels - 4 * four, INPUT_ALIGNED);
}

#define DECLARE_SHARE                                                                 \
    const int layer = get_global_id(2);                                               \
    const int batch = SPLIT ? layer / s.splits : layer;                               \
    const int first_quad = SPLIT ? layer % s.splits * s.share_quads : 0;              \
    const int taps = WINDOWED ? s.kernel_height * s.kernel_width : 1;                 \
    const int tap_pitch = 4 * s.splits * s.share_quads * s.column_quads;              \
    input += input_at + batch * s.input_batch;                                        \
    global const reals *weights = QUADS_OF(reals, packed) + batch * taps * tap_pitch + 4 * first_quad * s.column_quads

#define PUT_SUM(pixel, four, sum)                                                        \
    if ((pixel) < s.rows && (four) < s.column_quads) {                                   \
        if (SPLIT) ((global floats *)(shares + shares_at))[(layer * s.rows + (pixel)) * s.column_quads + (four)] = sum; \
        else FINISH_QUAD(batch, pixel, four, sum);                                       \
    }
