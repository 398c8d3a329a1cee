/* The kernels for int8 tensors, built on the vector operations that the including file chose. */
#include "kernels.h"

#include "common.inc"

#include "nest.inc"
#include "sliding.inc"
#include "taps.inc"

#include "int8_rounding.inc"

#include "int8_conv.inc"
#include "int8_elementwise.inc"

#include "int8_depthwise.inc"

const struct kernel_table TABLE = {
    .value_bytes = sizeof(real),
    .lanes = SUM_LANES,
    .tile_rows = PIXEL_UNIT,
    .tile_columns = LANES,
    .depthwise_pixels = DEPTHWISE_PIXELS,
    .staged_pixels = STAGED_PIXELS,
    .level_offset = LEVEL_OFFSET,
    .dot_channels = DOT_CHANNELS,
    .dot_rate = DOT_RATE,
    .splits_dots = SPLITS_DOTS,
    .conv = KERNEL(conv),
    .depthwise = KERNEL(depthwise),
    .max_pool = KERNEL(max_pool),
    .activate = KERNEL(copy),
    .transfer = KERNEL(copy),
    .binary = KERNEL(binary),
    .zip = KERNEL(zip),
    .quantize = KERNEL(quantize),
    .dequantize = KERNEL(dequantize),
    .look_up = KERNEL(look_up),
    .take = KERNEL(take),
    .peak = KERNEL(peak),
};
