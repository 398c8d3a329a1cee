/* Convolution of any kernel, stride, dilation, padding and grouping, as an indirect matrix product. */

/* Halves need the product even with a slope of 0: it makes NaN of a negative overflow. */
INLINE enum tile_activation tile_activation_of(float slope) {
    return slope == 1 ? TILE_PLAIN : slope == 0 && MANTISSA_BITS > 10 ? TILE_RELU : TILE_LEAKY;
}

static void convolve(const struct conv_args *a, struct range pixels, int group, struct range panels, void *scratch) {
    const int inputs = a->input.channels / a->groups, outputs = a->output.channels / a->groups;
    const struct tensor *residual = &a->epilogue.residual;

    const real **table = scratch;
    struct gemm g = {
        .pixels = table,
        .rows = pixels.end - pixels.begin,
        .taps = a->window.kernel_y * (a->whole_rows ? 1 : a->window.kernel_x),
        .depth = inputs * (a->whole_rows ? a->window.kernel_x : 1),
        .activation = tile_activation_of(a->epilogue.slope),
        .slope = a->epilogue.slope,
        .output_stride = a->output.pixel_stride,
        .residual_stride = residual->pixel_stride,
    };
    point_at_taps(a, pixels, group * inputs, table, (real *)(table + g.taps * g.rows));

    for (int panel = panels.begin; panel < panels.end; panel++) {
        const int column = panel * TILE_COLUMNS, channel = group * outputs + column;
        const ptrdiff_t packed_column = (ptrdiff_t)group * round_up(outputs, LANES) + column;
        g.columns = min_int(TILE_COLUMNS, max_int(outputs, a->writable_channels) - column);
        g.weights = a->weights + packed_column * g.taps * g.depth;
        g.bias = a->epilogue.bias + channel;
        g.output = a->output.data + pixels.begin * g.output_stride + channel;
        g.residual = residual->data ? residual->data + pixels.begin * g.residual_stride + channel : NULL;
        KERNEL(gemm)(&g);
        second_pass(&a->epilogue, &a->output, pixels, (struct range){channel, channel + g.columns});
    }
}

static void KERNEL(conv)(const void *arguments, int tile, void *scratch) {
    const struct conv_args *a = arguments;
    const int pixel_block = tile / a->column_blocks % a->pixel_blocks, column_block = tile % a->column_blocks;
    const int panels = divide_up(a->output.channels / a->groups, TILE_COLUMNS);
    convolve(a, part_of(a->output.height * a->output.width, a->pixel_blocks, pixel_block),
             tile / (a->pixel_blocks * a->column_blocks), part_of(panels, a->column_blocks, column_block), scratch);
}
