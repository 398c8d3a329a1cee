/* The matrix kernel behind every dense convolution: a block of pixels times one panel of weights.
 *
 * Pixels arrive as a table of pointers, so strides, padding and dilation cost no copy. A panel is
 * TILE_COLUMNS output channels wide; a layer's last one is as many vectors wide as it needs.
 * The same code multiplies words of whole numbers, into int32 sums.
 */

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

struct gemm {
    const real *const *pixels; /* [tap][row], each with `depth` values */
    int rows, taps, depth, columns;
    const real *weights; /* [tap][depth][column] */
    const real *bias;
    float slope;
    real *output;
    const real *residual;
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
        real staged[TILE_ROWS * TILE_COLUMNS];
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) vec_store(staged + r * TILE_COLUMNS + v * LANES, sums[r][v]);
        const struct range channels = {g->channel, g->channel + g->columns};
        KERNEL(finish_block)(g->finishing, g->destination, staged, TILE_COLUMNS, g->pixel + first, rows, channels);
        return;
    }
    if (g->slope != 1) {
        const vec slope = vec_splat(g->slope);
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_gentle_leaky(sums[r][v], slope);
    }
    if (g->residual) {
        const real *residual = g->residual + first * g->residual_stride;
        UNROLL for (int r = 0; r < rows; r++, residual += g->residual_stride)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += vec_load(residual + v * LANES);
    }
    const ptrdiff_t stride = g->output_stride;
    const int last = vectors - 1, in_last = g->columns - last * LANES;
    real *output = g->output + first * stride;
    if (__builtin_expect(in_last == LANES, 1)) {
        UNROLL for (int r = 0; r < rows; r++, output += stride)
            UNROLL for (int v = 0; v < vectors; v++) vec_store(output + v * LANES, sums[r][v]);
        return;
    }
    UNROLL for (int r = 0; r < rows; r++, output += stride) {
        UNROLL for (int v = 0; v < last; v++) vec_store(output + v * LANES, sums[r][v]);
        vec_store_first(output + last * LANES, sums[r][last], in_last);
    }
}

INLINE vec multiply_lane(vec sum, vec weights, run values, int lane, __attribute__((unused)) bool words) {
#ifdef HAS_WORDS
    if (words) return vec_dot_lane(sum, weights, values, lane);
#endif
    return vec_fma_lane(sum, weights, values, lane);
}

/* Adds `depth` values of each pixel times as many rows of weights, and returns the weights that follow. For each
 * run it fetches the line that lies `ahead` bytes after the weights, so that it arrives while other work goes on,
 * and if asked, as much from `next_pixels` on as the run has read of the pixels. */
INLINE const real *accumulate(vec sums[TILE_ROWS][TILE_VECTORS], const real *pixels[TILE_ROWS], const real *weights,
                              ptrdiff_t depth, ptrdiff_t ahead, const real *next_pixels, bool fetches_pixels,
                              int rows, int vectors, bool words) {
    const real *const end = weights + depth * vectors * LANES;
    const real *const end_of_runs = weights + (depth & -RUN_LENGTH) * vectors * LANES;
    vec row[TILE_VECTORS];
    ptrdiff_t k = 0;
    for (; weights != end_of_runs; k += RUN_LENGTH) {
        run runs[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) runs[r] = run_next(&pixels[r], k);
        prefetch_at(weights, ahead);
        if (fetches_pixels) {
            UNROLL for (int at = 0; at < rows * RUN_LENGTH; at += LINE_VALUES) __builtin_prefetch(next_pixels + at);
            next_pixels += rows * RUN_LENGTH;
        }
        UNROLL for (int lane = 0; lane < RUN_LENGTH; lane++) {
            weights = vec_load_row(row, weights, vectors);
            UNROLL for (int r = 0; r < rows; r++)
                UNROLL for (int v = 0; v < vectors; v++)
                    sums[r][v] = multiply_lane(sums[r][v], row[v], runs[r], lane, words);
        }
    }
    for (; weights != end; k++) {
        run runs[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) runs[r] = run_load(RUNS_ADVANCE ? pixels[r]++ : pixels[r] + k);
        weights = vec_load_row(row, weights, vectors);
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_lane(sums[r][v], row[v], runs[r], 0, words);
    }
    return weights;
}

/* Successive tiles fetch different lines of what one run covers. */
INLINE ptrdiff_t line_for(int tile) { return (unsigned)tile * 64 % (RUN_LENGTH * TILE_VECTORS * sizeof(vec)); }

INLINE void gemm_tile(const struct gemm *g, int first, ptrdiff_t ahead, int rows, int vectors, bool words) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_splat(0);
        if (!words) vec_load_again(sums[r], g->bias, vectors);
    }

    const real *weights = g->weights;
    const real *const *table = g->pixels + first;
    int taps = g->taps;
    do {
        const real *pixels[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) pixels[r] = table[r];
        weights = accumulate(sums, pixels, weights, g->depth, ahead, NULL, false, rows, vectors, words);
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
    finish_stores();
    const ptrdiff_t next_panel = panel_size(g) * sizeof(real);
    int row = 0;
    for (int tile = 0; tile < tiles - short_tiles; tile++, row += TILE_ROWS)
        gemm_tile(g, row, next_panel + line_for(tile), TILE_ROWS, vectors, words);
    for (int tile = tiles - short_tiles; row + TILE_ROWS - 1 <= g->rows; tile++, row += TILE_ROWS - 1)
        gemm_tile(g, row, next_panel + line_for(tile), TILE_ROWS - 1, vectors, words);
    for (; row < g->rows; row++) gemm_tile(g, row, next_panel, 1, vectors, words);
}

static __attribute__((noinline)) void KERNEL(gemm)(const struct gemm *g) {
    SPECIALISE(last, (g->columns - 1) / LANES, TILE_VECTORS, gemm_rows(g, last + 1, false));
}

#ifdef HAS_WORDS
static __attribute__((noinline)) void KERNEL(gemm_int8)(const struct gemm *g) {
    SPECIALISE(last, (g->columns - 1) / LANES, TILE_VECTORS, gemm_rows(g, last + 1, true));
}

INLINE void gemm(const struct gemm *g, bool words) { (words ? KERNEL(gemm_int8) : KERNEL(gemm))(g); }
#else
INLINE void gemm(const struct gemm *g, __attribute__((unused)) bool words) { KERNEL(gemm)(g); }
#endif

INLINE void multiply_only(real *result, bool words) {
    enum { SUMS = 12 };
    vec sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_load(result + i * LANES);
    const vec weights = vec_load(result);
    const run values = run_load(result);
    for (int left = PEAK_MULTIPLIES / SUMS; left; left--)
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = multiply_lane(sums[i], weights, values, 0, words);
    UNROLL for (int i = 0; i < SUMS; i++) vec_store(result + i * LANES, sums[i]);
}

static void KERNEL(peak)(const void *arguments, __attribute__((unused)) int tile, void *scratch) {
    SPECIALISE(words, *(const int *)arguments, 2, multiply_only(scratch, words));
}
