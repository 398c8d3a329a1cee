/* The interface between Python and C. cffi parses this file, so it holds declarations only.
 *
 * Tensors are channel-last, and every stride counts values. A kernel may read, but never use
 * or write, up to one vector past a pixel's last channel; each allocation leaves room for that.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#pragma GCC visibility push(default)

/* Each table has its own type of value, float, half or int8. Outside the kernels only the addresses matter. */
#ifndef KERNEL
typedef char real;
#endif

struct tensor {
    real *data;
    int height, width, channels;
    ptrdiff_t pixel_stride; /* more than `channels` inside a concatenation */
};

struct window {
    int kernel_y, kernel_x, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
};

enum activation_kind {
    ACTIVATION_NONE, ACTIVATION_LEAKY, ACTIVATION_CLIP, ACTIVATION_SIGMOID, ACTIVATION_SWISH, ACTIVATION_MISH,
    ACTIVATION_HARD_SIGMOID, ACTIVATION_HARD_SWISH, ACTIVATION_QUANTIZED, ACTIVATION_KINDS
};

struct activation {
    enum activation_kind kind;
    float first, second; /* a slope, two bounds, a slope and an offset, or a scale and a zero point */
};

/* output = activation(output) + residual, in a second pass while the output is still cached. */
struct second_pass {
    struct activation activation; /* ACTIVATION_NONE for no such pass */
    struct tensor residual;
};

/* output = leaky(sum + bias) + residual, in registers. The slope is from 0 to 1, which is no activation. */
struct epilogue {
    const real *bias;
    float slope;
    struct tensor residual; /* data is NULL for none */
    struct second_pass second_pass;
};

/* A tile is one group, one block of pixels and a range of weight panels. */
struct conv_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    const real *weights; /* [group][panel][tap][input channel][column] */
    const real *zeros;
    int groups, pixel_blocks, column_blocks;
    int whole_rows; /* treat each kernel row as one tap, for inputs of few channels */
    int writable_channels; /* the output's, up to a whole vector where each pixel has room to spare; or 0 */
};

/* Named for the outputs and the taps along each side of a patch. */
enum winograd_form { WINOGRAD_F2_3, WINOGRAD_F4_3, WINOGRAD_F5_3, WINOGRAD_F6_3, WINOGRAD_F4_5, WINOGRAD_F4_3_HALVING };

/* A tile is one block of patches and a range of panels. Output channels are padded to whole panels. */
struct winograd_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    enum winograd_form form;
    /* Transformed: [panel][position][input channel][column].
     * Live, to be transformed as they are used: [panel][input channel][tap][column]. */
    const real *weights;
    int is_live;
    const real *zeros;
    /* [depth block][position][patch][channel]; NULL when each tile transforms its own patches */
    real *transformed;
    ptrdiff_t position_stride;
    int depth_block, patch_blocks, column_blocks;
};

/* Depthwise convolution and max pooling. A tile is a band of output rows. */
struct sliding_args {
    struct tensor input, output;
    struct window window;
    struct epilogue epilogue;
    const real *weights; /* [vector of channels][tap][lane] */
    const real *padding; /* what lies outside the input: a pixel, or a row where it slides */
    int bands;
    int kept_rows; /* the input's row y lies where row y % kept_rows would */
    int slides;            /* the window is 3x3 or 5x5, its stride 1 or 2, and it never lies wholly in padding */
    int writable_channels; /* as in conv_args */
};

/* A depthwise convolution with the pointwise one after it, before it or both. A tile is a band of rows, done a
 * few at a time, so that the tensors between them never leave the thread's scratch. Their data is NULL. */
struct chain_args {
    struct conv_args before, after; /* weights is NULL for none */
    struct sliding_args depthwise;
    int rows_at_once;
    ptrdiff_t spread_offset, filtered_offset; /* in bytes, of the depthwise input and output in the scratch */
};

enum { AXES = 6 };

struct operand {
    real *data;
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
    MATH_TRUNC, MATH_SIGN, MATH_EXPM1, MATH_SINH, MATH_ASINH, MATH_COSH, MATH_ACOSH, MATH_ATANH, MATH_LOG1P,
    MATH_ERF
};

struct math_args {
    struct nest nest;
    enum math_function function;
};

/* Those from BINARY_POW on have no vector form. */
enum binary_function {
    BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN, BINARY_SUB, BINARY_DIV, BINARY_PRELU, BINARY_POW, BINARY_ATAN2,
    BINARY_FMOD, BINARY_LOGADDEXP, BINARY_FLOORDIV, BINARY_REMAINDER, BINARY_GREATER, BINARY_EQUAL
};

struct binary_args {
    struct nest nest;
    enum binary_function function;
};

/* Each output gathers `depth` inputs, along an axis that is not among the loops.
 * reduce folds those of the first operand with `function`.
 * resample sums those that the second operand lists, as pairs of an int32 place and a weight.
 * matmul multiplies the first, whose stride there is 1, with the second.
 * gather takes the one whose index the second operand holds.
 * top_k fills each row with the indices of the greatest. */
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

/* ROUND_EVEN is ONNX's: ties go to even, and then the zero point is added. ROUND_AWAY is ncnn's: ties go away from
 * zero, and no level is below -127. Here and below, a zero point is a level as the table stores it. */
enum rounding_kind { ROUND_NONE, ROUND_EVEN, ROUND_AWAY };

struct rounding {
    enum rounding_kind kind;
    int zero_point;
    const real *table; /* what then becomes of each level, by its bits; or NULL */
};

/* output = round(activation(leaky(sum * multiplier + shift)) * factor), which stays a float with ROUND_NONE.
 *
 * The weights are [group][panel][step][column] of 32-bit words, each with the weights of `dot_channels` input channels
 * of one tap. For a depthwise layer they are those of as many rows, and the steps are [group of rows][kernel column].
 * Before a panel's first step stands one with the int32 sums to start from. */
struct int8_conv_args {
    struct conv_args conv; /* without its epilogue; `zeros` holds the input's zero point */
    const float *multipliers, *shifts;
    float slope, factor;
    struct activation activation;
    struct rounding rounding;
    const int32_t *weight_zero_points; /* NULL if all are 0 */
    const real *ones;                  /* with those: the packed weights of one output, which are all 1 */
    ptrdiff_t interleaved_bytes;       /* depthwise: the scratch for each group of rows */
};

/* A level q stands for (q - zero_point) * scale. */
struct levels {
    float scale;
    int zero_point;
};

/* Before it is rounded, a float is divided by `scale`, unless it is quantized with BINARY_MUL. */
struct int8_args {
    struct nest nest; /* strides count bytes */
    struct levels first, second;
    enum binary_function function; /* to combine, BINARY_ADD or BINARY_MUL; to quantize, BINARY_DIV or BINARY_MUL */
    float scale;
    struct rounding rounding;
};

/* The shortest operands that an int8 table's zip takes. */
enum { MIN_ZIPPED = 16 };

/* Does one tile of a step. Tiles write disjoint outputs; `scratch` is the calling thread's own. */
typedef void (*tile_function)(const void *arguments, int tile, void *scratch);

struct kernel_table {
    int value_bytes, lanes, tile_rows, tile_columns, depthwise_pixels, live_depth;
    /* Of int8 tables, whose `lanes` count sums; isa_portable_int8.c explains them. With `splits_dots`, a vector of
     * weights holds the first halves of all its words, then the second halves, and two products share 16 bits. */
    int staged_pixels, level_offset, dot_channels, dot_rate, splits_dots;
    tile_function conv, winograd_input, winograd, depthwise, chain, max_pool;
    tile_function activate, transfer, math, binary, reduce, resample, softmax, matmul, pick, zip, gather, top_k;
    tile_function quantize, dequantize, look_up, take; /* where values are levels */
    /* Where they are floats: activation(value) * factor, in place, for the int8 kernels. */
    void (*activate_block)(const struct activation *activation, float factor, float *values, int count);
    tile_function narrow, widen; /* where they are halves: from floats and back. A float's strides count halves. */
    /* Multiplies whole vectors PEAK_MULTIPLIES times and does nothing else. */
    tile_function peak;
};

enum { PEAK_MULTIPLIES = 1200000 };

/* The CRC-32 of this folder's sources, in the order of their names, when the library was built. */
uint32_t sightd_source_checksum(void);

/* NULL where this build or this CPU lacks the instructions. */
const struct kernel_table *sightd_avx2_kernels(void);
const struct kernel_table *sightd_avx512_kernels(void);
const struct kernel_table *sightd_neon_kernels(void);
const struct kernel_table *sightd_neon_half_kernels(void);
const struct kernel_table *sightd_portable_kernels(void);
/* Each of these runs wherever its table of floats does. */
const struct kernel_table *sightd_avx2_int8_kernels(void);
const struct kernel_table *sightd_avx512_int8_kernels(void);
const struct kernel_table *sightd_neon_int8_kernels(void);
const struct kernel_table *sightd_portable_int8_kernels(void);

struct step {
    tile_function function;
    const void *arguments;
    int tiles;
};

struct program {
    const struct step *steps;
    uint32_t step_count;
    char *scratch; /* `scratch_bytes` for each thread, the caller included */
    size_t scratch_bytes;
};

struct pool;

/* NULL if threads cannot start. */
struct pool *sightd_pool_create(int threads);
/* Runs every step once, in order. One caller at a time. */
void sightd_pool_run(struct pool *pool, const struct program *program);
/* The same, and notes the nanosecond at which each step opened and the last one ended. */
void sightd_pool_time(struct pool *pool, const struct program *program, int64_t *moments);
/* Keeps the workers on these CPUs, and the caller too while it runs steps. */
void sightd_pool_confine(struct pool *pool, const int *cpus, int count);
void sightd_pool_destroy(struct pool *pool);

#pragma GCC visibility pop
