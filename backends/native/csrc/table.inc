/* Every kernel, built on the vector operations that the including file chose. */
#include "kernels.h"

#include "common.inc"

#include "functions.inc"

#include "epilogue.inc"
#include "gemm.inc"
#include "nest.inc"
#include "taps.inc"
#include "transforms.inc"

#include "conv.inc"
#include "elementwise.inc"
#include "gather.inc"
#include "sliding.inc"
#include "winograd.inc"

#include "depthwise.inc"

#include "chain.inc"

const struct kernel_table TABLE = {
    .value_bytes = sizeof(real),
    .lanes = LANES,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_COLUMNS,
    .depthwise_pixels = DEPTHWISE_PIXELS,
    .live_depth = LIVE_DEPTH,
    .conv = KERNEL(conv),
    .winograd_input = KERNEL(winograd_input),
    .winograd = KERNEL(winograd),
    .depthwise = KERNEL(depthwise),
    .chain = KERNEL(chain),
    .max_pool = KERNEL(max_pool),
    .activate = KERNEL(activate),
    .transfer = KERNEL(transfer),
    .math = KERNEL(math),
    .binary = KERNEL(binary),
    .reduce = KERNEL(reduce),
    .resample = KERNEL(resample),
    .softmax = KERNEL(softmax),
    .matmul = KERNEL(matmul),
    .pick = KERNEL(pick),
    .zip = KERNEL(zip),
    .gather = KERNEL(gather),
    .top_k = KERNEL(top_k),
    .peak = KERNEL(peak),
#ifdef HAS_FLOATS
    .activate_block = KERNEL(activate_block),
#else
    .narrow = KERNEL(narrow),
    .widen = KERNEL(widen),
#endif
};
