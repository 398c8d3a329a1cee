/* Every kernel, built on the vector operations that the including file chose. */
#include "kernels.h"

#include "common.inc"

#include "functions.inc"

#include "epilogue.inc"
#include "gemm.inc"
#include "nest.inc"

#include "conv.inc"
#include "elementwise.inc"
#include "gather.inc"
#include "sliding.inc"
#include "winograd.inc"

const struct kernel_table TABLE = {
    .lanes = LANES,
    .tile_columns = TILE_COLUMNS,
    .depthwise_pixels = DEPTHWISE_PIXELS,
    .word_values = WORD_VALUES,
    .splits_weight_words = SPLITS_WEIGHT_WORDS,
    .conv = KERNEL(conv),
    .conv_int8 = KERNEL(conv_int8),
    .winograd_input = KERNEL(winograd_input),
    .winograd = KERNEL(winograd),
    .depthwise = KERNEL(depthwise),
    .max_pool = KERNEL(max_pool),
    .activate = KERNEL(activate),
    .math = KERNEL(math),
    .binary = KERNEL(binary),
    .quantize = KERNEL(quantize),
    .reduce = KERNEL(reduce),
    .resample = KERNEL(resample),
    .softmax = KERNEL(softmax),
    .matmul = KERNEL(matmul),
    .pick = KERNEL(pick),
};
