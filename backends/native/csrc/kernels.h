/* The interface between Python and C. cffi parses this file, so it holds declarations only.
 *
 * Tensors are channel-last float32, and every stride counts floats. A kernel may read, but never use
 * or write, up to one vector past a pixel's last channel; each allocation leaves room for that.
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

/* output = leaky(sum + bias) + residual. A slope of 1 is no activation. */
struct epilogue {
    const float *bias;
    float slope;
    struct tensor residual; /* data is NULL for none */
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

/* A tile is a band of output rows. */
struct pixelwise_args {
    struct tensor input, other, output;
    float slope;
    int bands;
};

/* Copies an input with any strides, repeating each pixel. A tile is a band of output rows. */
struct copy_args {
    const float *input;
    ptrdiff_t channel_stride, row_stride, pixel_stride;
    struct tensor output;
    int repeat_y, repeat_x, bands;
};

/* Does one tile of a step. Tiles write disjoint outputs; `scratch` is the calling thread's own. */
typedef void (*tile_function)(const void *arguments, int tile, void *scratch);

struct kernel_table {
    int lanes, tile_columns, depthwise_pixels;
    tile_function conv, winograd_input, winograd, depthwise, max_pool, add, leaky, sigmoid, copy;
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
