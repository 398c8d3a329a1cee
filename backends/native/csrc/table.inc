/* Every kernel, built on the vector operations that the including file chose. */
#include "kernels.h"

#include "common.inc"
#include "gemm.inc"

#include "conv.inc"
#include "pixelwise.inc"
#include "sliding.inc"
#include "winograd.inc"

const struct kernel_table TABLE = {
    .lanes = LANES,
    .tile_columns = TILE_COLUMNS,
    .depthwise_pixels = DEPTHWISE_PIXELS,
    .conv = KERNEL(conv),
    .winograd_input = KERNEL(winograd_input),
    .winograd = KERNEL(winograd),
    .depthwise = KERNEL(depthwise),
    .max_pool = KERNEL(max_pool),
    .add = KERNEL(add),
    .leaky = KERNEL(leaky),
    .sigmoid = KERNEL(sigmoid),
    .copy = KERNEL(copy),
};
