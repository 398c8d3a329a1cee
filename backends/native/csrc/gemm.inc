/* The matrix kernel behind every dense convolution: a block of pixels times one panel of weights.
 *
 * Pixels arrive as a table of pointers, so strides, padding and dilation cost no copy. A panel is
 * TILE_COLUMNS output channels wide; a layer's last one is as many vectors wide as it needs.
 */

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

/* The activations that are applied in registers. */
enum tile_activation { TILE_PLAIN, TILE_LEAKY, TILE_RELU };

struct gemm {
    const real *const *pixels; /* [tap][row], each with `depth` values */
    int rows, taps, depth, columns;
    const real *weights; /* [tap][depth][column] */
    const real *bias;
    enum tile_activation activation;
    float slope;
    real *output;
    const real *residual;
    ptrdiff_t output_stride, residual_stride;
};

INLINE ptrdiff_t panel_size(const struct gemm *g) {
    return (ptrdiff_t)g->taps * g->depth * round_up(g->columns, LANES);
}

#define FOR_EACH_SUM(r, v) UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)

/* Moves the places of the output and the residual on to the next tile. */
INLINE void gemm_store(struct gemm *g, const float *slope, vec sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    if (g->activation == TILE_LEAKY) {
        const vec factor = vec_splat(*slope);
        FOR_EACH_SUM(r, v) sums[r][v] = vec_gentle_leaky(sums[r][v], factor);
    } else if (g->activation == TILE_RELU) {
        FOR_EACH_SUM(r, v) sums[r][v] = vec_max(vec_splat(0), sums[r][v]);
    }
    if (g->residual)
        UNROLL for (int r = 0; r < rows; r++, g->residual += g->residual_stride) {
            vec row[TILE_VECTORS];
            vec_load_row(row, g->residual, vectors);
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += row[v];
        }
    if (__builtin_expect(g->columns % LANES == 0, 1)) {
        UNROLL for (int r = 0; r < rows; r++) g->output = sums_store(sums[r], r, g->output, g->output_stride, vectors);
        return;
    }
    const int last = vectors - 1;
    UNROLL for (int r = 0; r < rows; r++, g->output += g->output_stride) {
        UNROLL for (int v = 0; v < last; v++) vec_store(g->output + v * LANES, sums[r][v]);
        vec_store_first(g->output + last * LANES, sums[r][last], g->columns - last * LANES);
    }
}

/* A register tile on its way through its operands. */
struct walk {
    const real **pixels, *weights;
    ptrdiff_t index;
    int unused_vectors; /* at the end of each row of weights */
    /* Each turn fetches the line that lies this many bytes after the weights, to arrive while other work goes on. */
    ptrdiff_t ahead;
    /* Where both operands come from afar, each run does so, and fetches as much from here on as it has read. */
    bool streams;
    const real *next_pixels;
};

INLINE void multiply_runs(vec sums[TILE_ROWS][TILE_VECTORS], struct walk *w, const run *runs, int length, int rows,
                          int vectors) {
    UNROLL for (int lane = 0; lane < length; lane++) {
        vec row[TILE_VECTORS];
        w->weights = vec_load_row(row, w->weights, vectors) + w->unused_vectors * LANES;
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_fma_lane(sums[r][v], row[v], runs[r], lane);
    }
    w->index += length;
}

/* Takes one run of each pixel, or two. */
INLINE void take_runs(vec sums[TILE_ROWS][TILE_VECTORS], struct walk *w, int count, int rows, int vectors) {
    const int paired = count > 1 ? RUN_REGISTERS - rows : 0;
    run runs[2][TILE_ROWS];
    UNROLL for (int i = 0; i < count; i++) {
        UNROLL for (int r = 0; r < rows; r++)
            if (r >= paired)
                runs[i][r] = run_next(&w->pixels[r], w->index);
            else if (i == 0)
                run_next_pair(&w->pixels[r], w->index, &runs[0][r], &runs[1][r]);
        if (i == 0 || w->streams) prefetch_at(w->weights, w->ahead);
        if (i == 0 && w->streams) {
            const int values = count * rows * RUN_LENGTH;
            UNROLL for (int at = 0; at < values; at += LINE_VALUES) __builtin_prefetch(w->next_pixels + at);
            w->next_pixels += values;
        }
        multiply_runs(sums, w, runs[i], RUN_LENGTH, rows, vectors);
    }
}

/* Adds `depth` values of each pixel times as many rows of weights. */
INLINE void accumulate(vec sums[TILE_ROWS][TILE_VECTORS], struct walk *w, size_t depth, int rows, int vectors) {
    enum { TURN = RUNS_AT_ONCE * RUN_LENGTH };
    const int row_values = (vectors + w->unused_vectors) * LANES;
    const real *const end_of_turns = w->weights + depth / TURN * TURN * row_values;
    w->index = 0;
    while (w->weights != end_of_turns) take_runs(sums, w, RUNS_AT_ONCE, rows, vectors);
    if (__builtin_expect(depth % TURN == 0, 1)) return;
    if (depth % TURN >= RUN_LENGTH) take_runs(sums, w, 1, rows, vectors);
    for (const real *end = w->weights + depth % RUN_LENGTH * row_values; w->weights != end;) {
        run runs[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++)
            runs[r] = run_load(RUNS_ADVANCE ? w->pixels[r]++ : w->pixels[r] + w->index);
        multiply_runs(sums, w, runs, 1, rows, vectors);
    }
}

/* Successive tiles fetch different lines of the weights that `runs` runs cover. */
INLINE ptrdiff_t line_for(int tile, int runs) {
    return (unsigned)tile * 64 % (runs * RUN_LENGTH * TILE_VECTORS * sizeof(vec));
}

/* Moves `g` on to the next tile. */
INLINE void gemm_tile(struct gemm *g, const float *slope, ptrdiff_t ahead, int rows, int vectors) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) sums_load(sums[r], r, g->bias, vectors);

    const real *pixels[TILE_ROWS];
    struct walk w = {.pixels = pixels, .weights = g->weights, .ahead = ahead};
    const real *const *table = g->pixels;
    int taps = g->taps;
    do {
        UNROLL for (int r = 0; r < rows; r++) pixels[r] = table[r];
        accumulate(sums, &w, g->depth, rows, vectors);
        table += g->rows;
    } while (--taps);
    g->pixels += rows;
    gemm_store(g, slope, sums, rows, vectors);
}

/* Ends on tiles that are one row short, not on one nearly empty tile that would wait on FMA latency. */
INLINE void gemm_rows(const struct gemm *block, int vectors) {
    /* A copy can stay in registers. The slope stays in memory, since the tile needs every vector register. */
    struct gemm g = *block;
    const float *slope = &block->slope;
    const int tiles = divide_up(g.rows, TILE_ROWS), full_tiles = max_int(0, g.rows - tiles * (TILE_ROWS - 1));
    const ptrdiff_t next_panel = panel_size(&g) * sizeof(real);
    int left = g.rows - full_tiles * TILE_ROWS;
    finish_stores();
    claim_registers();
    for (int tile = full_tiles; tile; tile--)
        gemm_tile(&g, slope, next_panel + line_for(tile, RUNS_AT_ONCE), TILE_ROWS, vectors);
    for (int tile = 0; left >= TILE_ROWS - 1; tile--, left -= TILE_ROWS - 1)
        gemm_tile(&g, slope, next_panel + line_for(tile, RUNS_AT_ONCE), TILE_ROWS - 1, vectors);
    for (; left; left--) gemm_tile(&g, slope, next_panel, 1, vectors);
}

static __attribute__((noinline)) void KERNEL(gemm)(const struct gemm *g) {
    SPECIALISE(last, (g->columns - 1) / LANES, TILE_VECTORS, gemm_rows(g, last + 1));
}

static void KERNEL(peak)(const void *arguments, int tile, void *scratch) {
    enum { SUMS = 12 };
    real *result = scratch;
    (void)arguments, (void)tile;
    vec sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_load(result + i * LANES);
    const vec weights = vec_load(result);
    const run values = run_load(result);
    for (int left = PEAK_MULTIPLIES / SUMS; left; left--)
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_fma_lane(sums[i], weights, values, 0);
    UNROLL for (int i = 0; i < SUMS; i++) vec_store(result + i * LANES, sums[i]);
}
