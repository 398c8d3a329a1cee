/* A depthwise convolution with its pointwise neighbours, a few rows at a time. */

/* Lets `rows` stand for a tensor's rows from `first` on. */
INLINE real *as_rows_from(const struct tensor *t, real *rows, int first) {
    return (real *)((uintptr_t)rows - (uintptr_t)first * t->width * t->pixel_stride * sizeof(real));
}

INLINE void convolve_rows(const struct conv_args *a, struct range rows, void *scratch) {
    const struct range pixels = {rows.begin * a->output.width, rows.end * a->output.width};
    convolve(a, pixels, 0, (struct range){0, divide_up(a->output.channels, TILE_COLUMNS)}, scratch);
}

static void KERNEL(chain)(const void *arguments, int tile, void *scratch) {
    struct chain_args a = *(const struct chain_args *)arguments;
    struct tensor *spread = &a.depthwise.input, *filtered = &a.depthwise.output;
    const struct window w = a.depthwise.window;
    const struct range band = part_of(filtered->height, a.depthwise.bands, tile);
    if (a.before.weights) spread->data = (real *)((char *)scratch + a.spread_offset);
    real *filtered_rows = (real *)((char *)scratch + a.filtered_offset);

    for (int first = band.begin, made = 0; first < band.end; first += a.rows_at_once) {
        const struct range rows = {first, min_int(first + a.rows_at_once, band.end)};
        if (a.before.weights) {
            const int top = max_int(0, rows.begin * w.stride_y - w.pad_top);
            const int reach = (rows.end - 1) * w.stride_y + (w.kernel_y - 1) * w.dilation_y + 1 - w.pad_top;
            /* The rows go round a ring, so those that the last chunk shares with this one stay where they are. */
            made = max_int(made, top);
            for (const int end = min_int(reach, spread->height); made < end;) {
                const int lap = made - made % a.depthwise.kept_rows;
                const struct range fresh = {made, min_int(end, lap + a.depthwise.kept_rows)};
                a.before.output.data = as_rows_from(spread, spread->data, lap);
                convolve_rows(&a.before, fresh, scratch);
                made = fresh.end;
            }
        }
        if (a.after.weights) a.after.input.data = filtered->data = as_rows_from(filtered, filtered_rows, rows.begin);
        depthwise_rows(&a.depthwise, rows, scratch);
        if (a.after.weights) convolve_rows(&a.after, rows, scratch);
    }
}
