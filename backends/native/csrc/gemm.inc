/* The matrix kernel behind every dense convolution: a block of pixels times one panel of weights.
 *
 * Pixels arrive as a table of pointers, so strides, padding and dilation cost no copy. A panel is
 * TILE_COLUMNS output channels wide; a layer's last one is as many vectors wide as it needs.
 * The same code multiplies words of whole numbers, into int32 sums.
 */

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

struct gemm {
    const float *const *pixels; /* [tap][row], each with `depth` values */
    int rows, taps, depth, columns;
    const float *weights; /* [tap][depth][column] */
    const float *bias;
    float slope;
    float *output;
    const float *residual;
    ptrdiff_t output_stride, residual_stride;
    /* If set, sums go through this in place of the five fields above, from this pixel and channel on. */
    const struct finishing *finishing;
    const struct tensor *destination;
    int pixel, channel;
};

INLINE ptrdiff_t panel_size(const struct gemm *g) {
    return (ptrdiff_t)g->taps * g->depth * round_up(g->columns, LANES);
}

INLINE void gemm_store(const struct gemm *g, int first, vec sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    if (g->finishing) {
        float staged[TILE_ROWS * TILE_COLUMNS];
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) vec_store(staged + r * TILE_COLUMNS + v * LANES, sums[r][v]);
        const struct range channels = {g->channel, g->channel + g->columns};
        KERNEL(finish_block)(g->finishing, g->destination, staged, TILE_COLUMNS, g->pixel + first, rows, channels);
        return;
    }
    if (g->slope != 1) {
        const vec slope = vec_splat(g->slope);
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_leaky(sums[r][v], slope);
    }
    if (g->residual) {
        const float *residual = g->residual + first * g->residual_stride;
        UNROLL for (int r = 0; r < rows; r++, residual += g->residual_stride)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += vec_load(residual + v * LANES);
    }
    const ptrdiff_t stride = g->output_stride;
    const int last = vectors - 1, in_last = g->columns - last * LANES;
    float *output = g->output + first * stride;
    UNROLL for (int r = 0; r < rows; r++, output += stride) {
        UNROLL for (int v = 0; v < last; v++) vec_store(output + v * LANES, sums[r][v]);
        store_up_to(output + last * LANES, sums[r][last], in_last);
    }
}

INLINE vec multiply_lane(vec sum, vec weights, run values, int lane, bool words) {
    return words ? vec_dot_lane(sum, weights, values, lane) : vec_fma_lane(sum, weights, values, lane);
}

/* `ahead` walks through the next panel meanwhile, so that it comes from memory while this one is used. */
INLINE void gemm_tile(const struct gemm *g, int first, const char **ahead, int ahead_step, int rows, int vectors,
                      bool words) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = words ? vec_splat(0) : vec_load(g->bias + v * LANES);

    const float *weights = g->weights;
    const float *const *table = g->pixels + first;
    const ptrdiff_t depth = g->depth, in_runs = depth & -RUN_LENGTH;
    int taps = g->taps;
    do {
        const float *pixels[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) pixels[r] = table[r];
        ptrdiff_t k = 0;
        for (; k < in_runs; k += RUN_LENGTH) {
            run runs[TILE_ROWS];
            UNROLL for (int r = 0; r < rows; r++) runs[r] = run_load(pixels[r] + k);
            __builtin_prefetch(*ahead, 0, 2);
            *ahead += ahead_step;
            UNROLL for (int lane = 0; lane < RUN_LENGTH; lane++, weights += vectors * LANES)
                UNROLL for (int r = 0; r < rows; r++)
                    UNROLL for (int v = 0; v < vectors; v++)
                        sums[r][v] = multiply_lane(sums[r][v], vec_load(weights + v * LANES), runs[r], lane, words);
        }
        for (; k < depth; k++, weights += vectors * LANES)
            UNROLL for (int r = 0; r < rows; r++)
                UNROLL for (int v = 0; v < vectors; v++)
                    sums[r][v] =
                        multiply_lane(sums[r][v], vec_load(weights + v * LANES), run_load(pixels[r] + k), 0, words);
        table += g->rows;
    } while (--taps);
    if (words)
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = __builtin_convertvector((ints)sums[r][v], vec);
    gemm_store(g, first, sums, rows, vectors);
}

/* Ends on tiles that are one row short, not on one nearly empty tile that would wait on FMA latency. */
INLINE void gemm_rows(const struct gemm *g, int vectors, bool words) {
    const int tiles = divide_up(g->rows, TILE_ROWS), short_tiles = tiles * TILE_ROWS - g->rows;
    const int ahead_step = divide_up(RUN_LENGTH * vectors * (int)sizeof(vec), tiles);
    const char *ahead = (const char *)(g->weights + panel_size(g));
    int row = 0;
    for (int tile = short_tiles; tile < tiles; tile++, row += TILE_ROWS)
        gemm_tile(g, row, &ahead, ahead_step, TILE_ROWS, vectors, words);
    for (; row + TILE_ROWS - 1 <= g->rows; row += TILE_ROWS - 1)
        gemm_tile(g, row, &ahead, ahead_step, TILE_ROWS - 1, vectors, words);
    for (; row < g->rows; row++) gemm_tile(g, row, &ahead, ahead_step, 1, vectors, words);
}

static __attribute__((noinline)) void KERNEL(gemm)(const struct gemm *g) {
    SPECIALISE(last, (g->columns - 1) / LANES, TILE_VECTORS, gemm_rows(g, last + 1, false));
}

static __attribute__((noinline)) void KERNEL(gemm_int8)(const struct gemm *g) {
    SPECIALISE(last, (g->columns - 1) / LANES, TILE_VECTORS, gemm_rows(g, last + 1, true));
}
