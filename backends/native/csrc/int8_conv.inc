/* Convolution in integers, as an indirect matrix product like that of conv.inc.
 *
 * A register tile's sums start from what the input's zero point will add, negated, and end as floats in a stage. So
 * every tile can be whole, and the rows past a block's end are dropped later.
 */

/* The pixels that make whole tiles of either height. */
enum { PIXEL_UNIT = TILE_ROWS % WIDE_TILE_ROWS ? TILE_ROWS * WIDE_TILE_ROWS / 2 : TILE_ROWS };
_Static_assert(PIXEL_UNIT % WIDE_TILE_ROWS == 0 && PIXEL_UNIT % TILE_ROWS == 0 && STAGED_PIXELS % PIXEL_UNIT == 0, "");

enum { RUN_STEPS = RUN_LENGTH / DOT_CHANNELS };

INLINE int tile_rows(int vectors) { return vectors > 2 ? WIDE_TILE_ROWS : TILE_ROWS; }

#define FOR_EACH_SUM(r, v) UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)

/* Up to LANES output channels. */
struct panel {
    const real *weights; /* after the first sums */
    const float *multipliers, *shifts;
    float slope;
    int vectors;
};

INLINE struct panel panel_at(const struct int8_conv_args *a, const real *weights, int channel, int columns) {
    const int vectors = divide_up(columns, SUM_LANES);
    return (struct panel){weights + vectors * LANES, a->multipliers + channel, a->shifts + channel, a->slope, vectors};
}

INLINE void start_sums(vec sums[][TILE_VECTORS], const real *weights, int rows, int vectors) {
    UNROLL for (int r = 0; r < rows; r++) sums_load(sums[r], r, weights - vectors * LANES, vectors);
}

enum slope_kind { SLOPE_ONE, SLOPE_ZERO, SLOPE_BETWEEN };

/* Every row leaves through the registers of the first, so that the compiler need move no other. */
INLINE real *stage_sums_as(vec sums[][TILE_VECTORS], const struct panel *p, real *stage, int rows, int vectors,
                           enum slope_kind kind) {
    const real *shifts = (const real *)p->shifts;
    const floats slope = floats_splat(kind == SLOPE_ZERO ? 0 : p->slope);
    floats multipliers[TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++)
        multipliers[v] = (floats)vec_load((const real *)p->multipliers + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
        floats x[TILE_VECTORS];
        vec row[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) x[v] = __builtin_convertvector((ints)sums[r][v], floats);
        sums_load(row, 0, shifts, vectors);
        UNROLL for (int v = 0; v < vectors; v++) {
            const floats y = floats_fma((floats)row[v], x[v], multipliers[v]);
            row[v] = (vec)(kind == SLOPE_ONE ? y : floats_max(kind == SLOPE_ZERO ? slope : y * slope, y));
        }
        stage = sums_store(row, 0, stage, vectors * LANES, vectors);
    }
    return stage;
}

/* Returns the place of the next tile. */
INLINE real *stage_sums(vec sums[][TILE_VECTORS], const struct panel *p, real *stage, int rows, int vectors) {
    if (p->slope == 1) return stage_sums_as(sums, p, stage, rows, vectors, SLOPE_ONE);
    if (p->slope == 0) return stage_sums_as(sums, p, stage, rows, vectors, SLOPE_ZERO);
    return stage_sums_as(sums, p, stage, rows, vectors, SLOPE_BETWEEN);
}

struct gemm {
    const real *const *pixels; /* [tap][row] */
    ptrdiff_t tap_stride;
    int first_row, rows, taps, steps;
    struct panel panel;
    /* Where weights have zero points: those, and the sum of each row's inputs, as a vector of equal floats. */
    const int32_t *zero_points;
    const struct stage *totals;
};

/* A register tile on its way through its operands. */
struct walk {
    const real *pixels[TILE_ROWS], *weights;
    ptrdiff_t index;
    ptrdiff_t ahead; /* each turn fetches the line that lies this many bytes after the weights */
};

/* Takes one run of each pixel, or two. Of a run at the end, only the first `steps` count. */
INLINE void take_runs(vec sums[][TILE_VECTORS], struct walk *w, int count, int steps, int rows, int vectors) {
    const int paired = count > 1 ? PAIRED_RUNS : 0;
    run runs[2][TILE_ROWS];
    UNROLL for (int i = 0; i < count; i++, w->index += RUN_LENGTH) {
        UNROLL for (int r = 0; r < rows; r++)
            if (r >= paired)
                runs[i][r] = run_next(&w->pixels[r], w->index);
            else if (i == 0)
                run_next_pair(&w->pixels[r], w->index, &runs[0][r], &runs[1][r]);
        if (i == 0 && count == RUNS_AT_ONCE) prefetch_at(w->weights, w->ahead);
        UNROLL for (int step = 0; step < RUN_STEPS; step++) {
            if (step && step == steps) break;
            w->weights = multiply_step(sums, w->weights, runs[i], step, rows, vectors);
        }
    }
}

INLINE void gemm_rows(const struct gemm *g, struct stage *stage, int vectors) {
    enum { TURN_STEPS = RUNS_AT_ONCE * RUN_STEPS };
    const int rows = tile_rows(vectors), row_bytes = vectors * LANES, last_steps = (unsigned)g->steps % TURN_STEPS;
    const ptrdiff_t turns_bytes = (ptrdiff_t)(g->steps - last_steps) * row_bytes, tap_stride = g->tap_stride;
    const ptrdiff_t next_panel = (ptrdiff_t)g->taps * g->steps * row_bytes;
    real *staged = (real *)stage->values;
    finish_stores();
    claim_registers();
    for (int row = g->first_row, end = row + g->rows; row < end; row += rows) {
        vec sums[TILE_ROWS][TILE_VECTORS];
        struct walk w;
        /* Successive tiles fetch different lines of the next panel. */
        w.weights = g->panel.weights, w.ahead = next_panel + (unsigned)row / rows * 64 % (TURN_STEPS * LANES * 4);
        start_sums(sums, w.weights, rows, vectors);
        const real *const *table_of_tap = g->pixels + row;
        int taps = g->taps;
        do {
            UNROLL for (int r = 0; r < rows; r++) w.pixels[r] = table_of_tap[r];
            w.index = 0;
            for (const real *end_of_turns = w.weights + turns_bytes; w.weights != end_of_turns;)
                take_runs(sums, &w, RUNS_AT_ONCE, RUN_STEPS, rows, vectors);
            for (int left = last_steps; left > 0; left -= RUN_STEPS) take_runs(sums, &w, 1, left, rows, vectors);
            table_of_tap += tap_stride;
        } while (--taps);
        if (__builtin_expect(g->zero_points != NULL, 0))
            FOR_EACH_SUM(r, v) {
                const uint32_t total = (int32_t)g->totals->values[(row - g->first_row + r) * SUM_LANES];
                const wrapping zero_points = (wrapping)vec_load((const real *)(g->zero_points + v * SUM_LANES));
                sums[r][v] = (vec)((wrapping)sums[r][v] - zero_points * total);
            }
        staged = stage_sums(sums, &g->panel, staged, rows, vectors);
    }
}

static __attribute__((noinline)) void KERNEL(gemm)(const struct gemm *g, struct stage *stage) {
    SPECIALISE(last, g->panel.vectors - 1, TILE_VECTORS, gemm_rows(g, stage, last + 1));
}

static void sum_inputs(struct gemm g, const real *ones, struct stage *totals) {
    const floats multipliers = floats_splat(1), shifts = floats_splat(0);
    g.panel = (struct panel){ones + LANES, (const float *)&multipliers, (const float *)&shifts, 1, 1};
    g.zero_points = NULL;
    KERNEL(gemm)(&g, totals);
}

static void KERNEL(conv)(const void *arguments, int tile, void *scratch) {
    const struct int8_conv_args *a = arguments;
    const struct conv_args *conv = &a->conv;
    const int inputs = conv->input.channels / conv->groups, outputs = conv->output.channels / conv->groups;
    const int group = tile / (conv->pixel_blocks * conv->column_blocks), all = conv->output.height * conv->output.width;
    const struct range panels = part_of(divide_up(outputs, LANES), conv->column_blocks, tile % conv->column_blocks);
    const struct range units =
        part_of(divide_up(all, PIXEL_UNIT), conv->pixel_blocks, tile / conv->column_blocks % conv->pixel_blocks);
    const struct range pixels = {units.begin * PIXEL_UNIT, min_int(units.end * PIXEL_UNIT, all)};
    const int count = pixels.end - pixels.begin, columns_in_tap = conv->whole_rows ? conv->window.kernel_x : 1;

    struct stage stage, totals;
    const real **pointers = scratch;
    struct gemm g = {
        .pixels = pointers,
        .tap_stride = count,
        .taps = conv->window.kernel_y * conv->window.kernel_x / columns_in_tap,
        .steps = divide_up(inputs * columns_in_tap, DOT_CHANNELS),
        .totals = &totals,
    };
    /* Past the block's end, a tile reads the next tap's pointers, and these after the last. */
    const real **end = pointers + g.taps * count;
    UNROLL for (int r = 0; r < TILE_ROWS; r++) end[r] = conv->zeros;
    point_at_taps(conv, pixels, group * inputs, pointers, (real *)(end + TILE_ROWS));

    const ptrdiff_t column_bytes = ((ptrdiff_t)g.taps * g.steps + 1) * sizeof(int32_t);
    for (int column = panels.begin * LANES; column < panels.end * LANES; column += LANES) {
        const int channel = group * outputs + column, columns = min_int(LANES, outputs - column);
        const real *weights = conv->weights + (group * staged_width(outputs) + column) * column_bytes;
        g.panel = panel_at(a, weights, channel, columns);
        g.zero_points = a->weight_zero_points ? a->weight_zero_points + channel : NULL;
        for (g.first_row = 0; g.first_row < count; g.first_row += STAGED_PIXELS) {
            g.rows = min_int(STAGED_PIXELS, count - g.first_row);
            if (g.zero_points) sum_inputs(g, a->ones, &totals);
            KERNEL(gemm)(&g, &stage);
            finish_stage(a, &stage, pixels.begin + g.first_row, g.rows, channel, columns);
        }
    }
}

static void KERNEL(peak)(const void *arguments, int tile, void *scratch) {
    enum { SUMS = 12 };
    (void)arguments, (void)tile;
    real *result = scratch;
    vec sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_load(result + i * LANES);
    vec values = vec_load(result);
    for (int left = PEAK_MULTIPLIES / SUMS; left; left--)
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = dot(sums[i], DOT_CHANNELS == 2 ? sums[i] : values, values);
    UNROLL for (int i = 0; i < SUMS; i++) vec_store(result + i * LANES, sums[i]);
}
