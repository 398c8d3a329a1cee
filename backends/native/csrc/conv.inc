/* Convolution of any kernel, stride, dilation, padding and grouping, as an indirect matrix product. */

/* Fills table[tap][pixel] with where each tap of each output pixel reads. */
static void point_at_taps(const struct conv_args *a, struct range pixels, int first_channel, const float **table) {
    const struct tensor in = a->input;
    const struct window w = a->window;
    const int width = a->output.width, first_y = pixels.begin / width, first_x = pixels.begin % width;
    for (int ky = 0; ky < w.kernel_y; ky++)
        for (int kx = 0; kx < w.kernel_x; kx++)
            for (int y = first_y, x = first_x, left = pixels.end - pixels.begin; left > 0; y++, x = 0) {
                const int in_y = y * w.stride_y + ky * w.dilation_y - w.pad_top, count = min_int(left, width - x);
                const int readable = is_inside(in_y, in.height) ? in.width : 0;
                int in_x = x * w.stride_x + kx * w.dilation_x - w.pad_left;
                for (int i = 0; i < count; i++, in_x += w.stride_x)
                    *table++ = is_inside(in_x, readable) ? pixel_at(&in, in_y, in_x) + first_channel : a->zeros;
                left -= count;
            }
}

/* The same with one tap per kernel row. A row that crosses a side edge is rebuilt in `spare`. */
static void point_at_kernel_rows(const struct conv_args *a, struct range pixels, const float **table, float *spare) {
    const struct tensor in = a->input;
    const struct window w = a->window;
    const int width = a->output.width, first_y = pixels.begin / width, first_x = pixels.begin % width;
    for (int ky = 0; ky < w.kernel_y; ky++)
        for (int y = first_y, x = first_x, left = pixels.end - pixels.begin; left > 0; y++, x = 0) {
            const int in_y = y * w.stride_y + ky * w.dilation_y - w.pad_top, count = min_int(left, width - x);
            int in_x = x * w.stride_x - w.pad_left;
            for (int i = 0; i < count; i++, in_x += w.stride_x) {
                if (!is_inside(in_y, in.height)) {
                    *table++ = a->zeros;
                } else if (in_x >= 0 && in_x + w.kernel_x <= in.width) {
                    *table++ = pixel_at(&in, in_y, in_x);
                } else {
                    *table++ = spare;
                    for (int at = in_x; at < in_x + w.kernel_x; at++)
                        for (int c = 0; c < in.channels; c++)
                            *spare++ = is_inside(at, in.width) ? pixel_at(&in, in_y, at)[c] : 0;
                }
            }
            left -= count;
        }
}

static void convolve(const struct conv_args *a, int tile, void *scratch, void multiply(const struct gemm *)) {
    const int inputs = a->input.channels / a->groups, outputs = a->output.channels / a->groups;
    const int group = tile / (a->pixel_blocks * a->column_blocks);
    const struct range pixels =
        part_of(a->output.height * a->output.width, a->pixel_blocks, tile / a->column_blocks % a->pixel_blocks);
    const struct range panels = part_of(divide_up(outputs, TILE_COLUMNS), a->column_blocks, tile % a->column_blocks);
    const struct tensor *residual = &a->epilogue.residual;

    const float **table = scratch;
    struct gemm g = {
        .pixels = table,
        .rows = pixels.end - pixels.begin,
        .taps = a->window.kernel_y * (a->whole_rows ? 1 : a->window.kernel_x),
        .depth = inputs * (a->whole_rows ? a->window.kernel_x : 1),
        .slope = a->epilogue.slope,
        .output_stride = a->output.pixel_stride,
        .residual_stride = residual->pixel_stride,
        .finishing = a->epilogue.is_staged ? &a->epilogue.finishing : NULL,
        .destination = &a->output,
        .pixel = pixels.begin,
    };
    if (a->whole_rows)
        point_at_kernel_rows(a, pixels, table, (float *)(table + g.taps * g.rows));
    else
        point_at_taps(a, pixels, group * inputs, table);

    for (int panel = panels.begin; panel < panels.end; panel++) {
        const int column = panel * TILE_COLUMNS, channel = group * outputs + column;
        const ptrdiff_t packed_column = (ptrdiff_t)group * round_up(outputs, LANES) + column;
        g.columns = min_int(TILE_COLUMNS, outputs - column);
        g.weights = a->weights + packed_column * g.taps * g.depth;
        g.bias = a->epilogue.bias + channel;
        g.output = a->output.data + pixels.begin * g.output_stride + channel;
        g.residual = residual->data ? residual->data + pixels.begin * g.residual_stride + channel : NULL;
        g.channel = channel;
        multiply(&g);
    }
}

static void KERNEL(conv)(const void *arguments, int tile, void *scratch) {
    convolve(arguments, tile, scratch, KERNEL(gemm));
}

static void KERNEL(conv_int8)(const void *arguments, int tile, void *scratch) {
    convolve(arguments, tile, scratch, KERNEL(gemm_int8));
}
