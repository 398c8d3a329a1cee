/* The interface between Python and C. cffi parses this file, so it holds declarations only.
 *
 * Tensors are channel-last float32, and every stride counts floats. A kernel may read, but never use
 * or write, up to one vector past a pixel's last channel; each allocation leaves room for that.
 *
 * The integer matrix kernel reads words: 32 bits that hold `word_values` whole numbers of consecutive
 * channels. A tensor of words is addressed like one of floats, and as an input its `channels` counts words.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#pragma GCC visibility push(default)

struct tensor {
    float *data;
    int height, width, channels;
    ptrdiff_t pixel_stride; /* more than `channels` inside a concatenation */
};

struct window {
    int kernel_y, kernel_x, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
};

enum activation_kind {
    ACTIVATION_NONE, ACTIVATION_LEAKY, ACTIVATION_CLIP, ACTIVATION_SIGMOID, ACTIVATION_SWISH, ACTIVATION_MISH,
    ACTIVATION_HARD_SIGMOID, ACTIVATION_HARD_SWISH, ACTIVATION_KINDS
};

struct activation {
    enum activation_kind kind;
    float first, second; /* a slope, two bounds, or a slope and an offset */
};

/* output = quantize(activation(sum * scale + shift) + residual), where NULL leaves a part out. */
struct finishing {
    const float *scale, *shift;
    struct activation activation;
    struct tensor residual;
    int residual_first; /* add it before the activation */
    const float *output_scale;
    int writes_words;
};

/* output = leaky(sum + bias) + residual, in registers. A slope of 1 is no activation.
 * Anything more is staged: sum + bias goes to a small block, and `finishing` takes it from there. */
struct epilogue {
    const float *bias;
    float slope;
    struct tensor residual; /* data is NULL for none */
    int is_staged;
    struct finishing finishing;
};

/* A tile is one group, one block of pixels and a range of weight panels. */
struct conv_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    const float *weights; /* [group][panel][tap][input channel][column] */
    const float *zeros;
    int groups, pixel_blocks, column_blocks;
    int whole_rows; /* treat each kernel row as one tap, for inputs of few channels */
};

/* F(4x4, 3x3). A patch is 4x4 outputs; a tile is one block of patches and a range of column groups. */
struct winograd_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    const float *weights; /* [column group][position][panel][input channel][column] */
    const float *zeros;
    float *transformed; /* [patch][position][channel]; NULL when each tile transforms its own block */
    ptrdiff_t position_stride;
    int patch_blocks, column_blocks, group_columns;
};

/* Depthwise convolution and max pooling. A tile is a band of output rows. */
struct sliding_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    const float *weights; /* [vector of channels][tap][lane] */
    const float *padding; /* one pixel of what lies outside the input */
    int bands;
};

enum { AXES = 6 };

struct operand {
    float *data;
    ptrdiff_t strides[AXES];
};

/* Loops over tensors of any layout. A row is the last axis, along which the output's stride is 1, and a
 * tile is a range of rows. */
struct nest {
    int sizes[AXES];
    int tiles;
    struct operand output, first, second;
};

/* A copy is the activation "none". */
struct activate_args {
    struct nest nest;
    struct activation activation;
};

enum math_function {
    MATH_ABS, MATH_NEG, MATH_FLOOR, MATH_CEIL, MATH_SQUARE, MATH_SQRT, MATH_RSQRT, MATH_EXP, MATH_LOG, MATH_SIN,
    MATH_COS, MATH_TAN, MATH_ASIN, MATH_ACOS, MATH_ATAN, MATH_RECIPROCAL, MATH_TANH, MATH_LOG10, MATH_ROUND,
    MATH_TRUNC, MATH_SIGN, MATH_EXPM1, MATH_SINH, MATH_ASINH, MATH_COSH, MATH_ACOSH, MATH_ATANH, MATH_LOG1P
};

struct math_args {
    struct nest nest;
    enum math_function function;
};

/* Those from BINARY_POW on have no vector form. */
enum binary_function {
    BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN, BINARY_SUB, BINARY_DIV, BINARY_PRELU, BINARY_POW, BINARY_ATAN2,
    BINARY_FMOD, BINARY_LOGADDEXP, BINARY_FLOORDIV, BINARY_REMAINDER
};

struct binary_args {
    struct nest nest;
    enum binary_function function;
};

struct quantize_args {
    struct nest nest;
    const float *scale;
    int writes_words;
};

/* Each output gathers `depth` inputs, along an axis that is not among the loops.
 * reduce folds those of the first operand with `function`.
 * resample sums those that the second operand lists, as pairs of an int32 place and a weight.
 * matmul multiplies the first, whose stride there is 1, with the second. */
struct depth_args {
    struct nest nest;
    int depth;
    ptrdiff_t depth_stride;
    enum binary_function function;
};

/* Rearranges rows. Each vector of the output has `loads` entries, two at least: which operand, where in
 * its row to load a vector, and for each lane the lane to take from that, or -1. */
struct pick_args {
    struct nest nest;
    const int32_t *table;
    int loads;
};

/* Does one tile of a step. Tiles write disjoint outputs; `scratch` is the calling thread's own. */
typedef void (*tile_function)(const void *arguments, int tile, void *scratch);

struct kernel_table {
    int lanes, tile_columns, depthwise_pixels, word_values, splits_weight_words;
    tile_function conv, conv_int8, winograd_input, winograd, depthwise, max_pool;
    tile_function activate, math, binary, quantize, reduce, resample, softmax, matmul, pick;
};

/* NULL where this build or this CPU lacks the instructions. */
const struct kernel_table *sightd_avx2_kernels(void);
const struct kernel_table *sightd_neon_kernels(void);
const struct kernel_table *sightd_portable_kernels(void);

struct step {
    tile_function function;
    const void *arguments;
    int tiles;
};

struct pool;

/* `scratch` holds `scratch_bytes` for each thread, the caller included. NULL if threads cannot start. */
struct pool *sightd_pool_create(const struct step *steps, int step_count, int threads, char *scratch,
                                size_t scratch_bytes);
/* Runs every step once, in order. One caller at a time. */
void sightd_pool_run(struct pool *pool);
void sightd_pool_destroy(struct pool *pool);

#pragma GCC visibility pop
