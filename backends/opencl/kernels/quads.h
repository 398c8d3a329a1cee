/* Channels in fours. Where a tensor is not ALIGNED, its last four may be fewer, and others' values lie beyond.
 * No variable is named "quad", which OpenCL reserves for a type.
 */

#include "epilogue.h"

#define QUADS_OF(type, name) ((global const type *)(name + name##_at))

static reals load_quad(global const real *from, int channels_left, bool aligned) {
    if (aligned) return *(global const reals *)from;
    if (channels_left >= 4) return vload4(0, from);
    reals four = 0;
    four.x = from[0];
    if (channels_left > 1) four.y = from[1];
    if (channels_left > 2) four.z = from[2];
    return four;
}

static void store_quad(global real *to, floats x, int channels_left) {
    const reals four = narrowed(x);
    if (OUTPUT_ALIGNED) {
        *(global reals *)to = four;
    } else if (channels_left >= 4) {
        vstore4(four, 0, to);
    } else {
        to[0] = four.x;
        if (channels_left > 1) to[1] = four.y;
        if (channels_left > 2) to[2] = four.z;
    }
}

/* A batch is a group of channels, or one of Winograd's positions. */
static void finish_quad(const Sizes *s, global const float *bias, global const real *residual, global real *output,
                        int batch, int pixel, int four, floats sum) {
    const int left = s->columns - 4 * four, column = batch * s->output_batch + 4 * four;
    floats other = 0;
    if (RESIDUAL) other = convert_float4(load_quad(residual + pixel * s->residual_pitch + column, left, OUTPUT_ALIGNED));
    const floats x = finished(sum, bias + 4 * (batch * s->column_quads + four), other);
    store_quad(output + pixel * s->output_pitch + column, x, left);
}

#define FINISH_QUAD(batch, pixel, four, sum) \
    finish_quad(&s, bias + bias_at, residual + residual_at, output + output_at, batch, pixel, four, sum)
