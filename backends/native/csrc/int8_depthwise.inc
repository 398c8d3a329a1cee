/* Depthwise convolution in integers. A dot product needs its terms side by side, so the rows under a window are first
 * interleaved, DOT_CHANNELS at a time. Each column of the kernel then takes one step for all those rows. */

/* Some pixels of one row of the output, in one panel of channels. */
struct strip {
    int y, x, pixels, channel;
    struct panel panel;
    real *interleaved; /* [group of rows][column][vector] */
    ptrdiff_t group_bytes;
};

INLINE void interleave_rows(const struct conv_args *a, const struct strip *s, int vectors) {
    const struct window w = a->window;
    const int left = s->x * w.stride_x - w.pad_left;
    const int span = (s->pixels - 1) * w.stride_x + (w.kernel_x - 1) * w.dilation_x + 1;
    const int before = min_int(span, max_int(0, -left));
    const int inside = max_int(0, min_int(span, a->input.width - left) - before);
    const ptrdiff_t column_bytes = vectors * LANES;
    vec padding[DOT_CHANNELS];
    UNROLL for (int i = 0; i < DOT_CHANNELS; i++) padding[i] = vec_load(a->zeros);

    for (int ky = 0; ky < w.kernel_y; ky += DOT_CHANNELS) {
        const real *rows[DOT_CHANNELS];
        ptrdiff_t steps[DOT_CHANNELS];
        UNROLL for (int i = 0; i < DOT_CHANNELS; i++) {
            const int y = s->y * w.stride_y + (ky + i) * w.dilation_y - w.pad_top;
            const bool is_read = inside && ky + i < w.kernel_y && is_inside(y, a->input.height);
            rows[i] = is_read ? pixel_at(&a->input, y, left + before) + s->channel : a->zeros;
            steps[i] = is_read ? a->input.pixel_stride : 0;
        }
        /* Four vectors are always stored. The next column overwrites those that a narrow panel lacks. */
        real *to = s->interleaved + ky / DOT_CHANNELS * s->group_bytes;
        for (int count = before; count; count--, to += column_bytes) store_interleaved(to, padding);
        for (int count = inside; count; count--, to += column_bytes) {
            vec levels[DOT_CHANNELS];
            UNROLL for (int i = 0; i < DOT_CHANNELS; i++) levels[i] = vec_load_and_step(&rows[i], steps[i]);
            store_interleaved(to, levels);
        }
        for (int count = span - before - inside; count; count--, to += column_bytes) store_interleaved(to, padding);
    }
}

INLINE void filter_strip(const struct conv_args *a, const struct strip *s, struct stage *stage, int vectors) {
    const int rows = tile_rows(vectors), kernel_x = a->window.kernel_x;
    const ptrdiff_t stride = a->window.stride_x * vectors * LANES, dilation = a->window.dilation_x * vectors * LANES;
    const ptrdiff_t group_bytes = s->group_bytes;
    const ptrdiff_t all_groups = divide_up(a->window.kernel_y, DOT_CHANNELS) * group_bytes;
    real *staged = (real *)stage->values;
    claim_registers();
    finish_stores();
    interleave_rows(a, s, vectors);
    finish_stores();
    const real *first = s->interleaved;
    for (int left = s->pixels; left > 0; left -= rows, first += rows * stride) {
        vec sums[TILE_ROWS][TILE_VECTORS];
        const real *weights = s->panel.weights, *group = first;
        start_sums(sums, weights, rows, vectors);
        do {
            const real *tap = group;
            int taps = kernel_x;
            do {
                vec factors[TILE_VECTORS], levels[TILE_VECTORS];
                UNROLL for (int v = 0; v < vectors; v++, weights += LANES) factors[v] = vec_load(weights);
                UNROLL for (int r = 0; r < rows; r++) {
                    vec_load_row(levels, tap + r * stride, vectors);
                    UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = dot(sums[r][v], levels[v], factors[v]);
                }
                tap += dilation;
            } while (--taps);
        } while ((group += group_bytes) != first + all_groups);
        staged = stage_sums(sums, &s->panel, staged, rows, vectors);
    }
}

/* A tile is a band of rows, of which there are `pixel_blocks`. */
static void KERNEL(depthwise)(const void *arguments, int tile, void *scratch) {
    const struct int8_conv_args *a = arguments;
    const struct conv_args *conv = &a->conv;
    const struct tensor *output = &conv->output;
    const struct range band = part_of(output->height, conv->pixel_blocks, tile);
    const int steps = divide_up(conv->window.kernel_y, DOT_CHANNELS) * conv->window.kernel_x;
    const int column_bytes = (steps + 1) * sizeof(int32_t);
    struct stage stage;
    struct strip s = {.interleaved = scratch, .group_bytes = a->interleaved_bytes};
    for (s.y = band.begin; s.y < band.end; s.y++)
        for (s.x = 0; s.x < output->width; s.x += STAGED_PIXELS)
            for (s.channel = 0; s.channel < output->channels; s.channel += LANES) {
                const int columns = min_int(LANES, output->channels - s.channel);
                s.pixels = min_int(STAGED_PIXELS, output->width - s.x);
                s.panel = panel_at(a, conv->weights + (ptrdiff_t)s.channel * column_bytes, s.channel, columns);
                SPECIALISE(last, s.panel.vectors - 1, TILE_VECTORS, filter_strip(conv, &s, &stage, last + 1));
                finish_stage(a, &stage, (ptrdiff_t)s.y * output->width + s.x, s.pixels, s.channel, columns);
            }
}
