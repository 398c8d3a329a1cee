/* Channels in fours. Where a tensor is not ALIGNED, its last four may be fewer, and others' values lie beyond. */

#include "epilogue.h"

#define QUADS_OF(type, name) ((global const type *)(name + name##_at))

static reals load_quad(global const real *from, int channels_left, bool aligned) {
    if (aligned) return *(global const reals *)from;
    if (channels_left >= 4) return vload4(0, from);
    reals quad = 0;
    quad.x = from[0];
    if (channels_left > 1) quad.y = from[1];
    if (channels_left > 2) quad.z = from[2];
    return quad;
}

static void store_quad(global real *to, floats x, int channels_left) {
    const reals quad = narrowed(x);
    if (OUTPUT_ALIGNED) {
        *(global reals *)to = quad;
    } else if (channels_left >= 4) {
        vstore4(quad, 0, to);
    } else {
        to[0] = quad.x;
        if (channels_left > 1) to[1] = quad.y;
        if (channels_left > 2) to[2] = quad.z;
    }
}

/* A batch is a group of channels, or one of Winograd's positions. */
static void finish_quad(const Sizes *s, global const float *bias, global const real *residual, global real *output,
                        int batch, int pixel, int quad, floats sum) {
    const int left = s->columns - 4 * quad, column = batch * s->output_batch + 4 * quad;
    floats other = 0;
    if (RESIDUAL) other = convert_float4(load_quad(residual + pixel * s->residual_pitch + column, left, OUTPUT_ALIGNED));
    const floats x = finished(sum, bias + 4 * (batch * s->column_quads + quad), other);
    store_quad(output + pixel * s->output_pitch + column, x, left);
}

#define FINISH_QUAD(batch, pixel, quad, sum) \
    finish_quad(&s, bias + bias_at, residual + residual_at, output + output_at, batch, pixel, quad, sum)
