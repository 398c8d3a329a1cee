/* Depthwise convolution. The usual windows keep their weights in registers and read each input once a row. */

enum { MOST_KERNEL = 5, MOST_SLIDING_ROWS = 2 };

/* The sizes that are known at compile time. `height` rows of outputs share their loads. */
struct slide_shape {
    int kernel, stride, height;
};

/* One vector of channels on its way along some rows. Each input column goes into the sums of all outputs that
 * it reaches, so `sums` holds the outputs that are begun but not finished. */
struct slide {
    vec weights[MOST_KERNEL][MOST_KERNEL], sums[MOST_SLIDING_ROWS][MOST_KERNEL], slope;
    const real *rows[MOST_KERNEL], *bias;
    ptrdiff_t offset, step; /* of the next input column, and to the one after */
    real *outputs[MOST_SLIDING_ROWS];
    ptrdiff_t output_step;
};

INLINE int rows_read(struct slide_shape shape) { return (shape.height - 1) * shape.stride + shape.kernel; }

/* Takes the next `stride` columns from `column` on, and finishes the output whose sum is at `oldest`, in each row. At
 * an edge some columns are padding, and the sums move up so that the oldest is always the first. */
INLINE void slide_once(struct slide *s, struct slide_shape shape, int oldest, bool at_edge, int column, int width,
                       bool stores) {
    const int kernel = shape.kernel, stride = shape.stride, begun = divide_up(kernel, stride);
    UNROLL for (int h = 0; h < shape.height; h++) s->sums[h][(oldest + begun - 1) % begun] = vec_load_again(s->bias);
    UNROLL for (int i = 0; i < stride; i++, s->offset += s->step) {
        if (at_edge && !is_inside(column + i, width)) continue;
        UNROLL for (int y = 0; y < rows_read(shape); y++) {
            const vec input = vec_load(s->rows[y] + s->offset);
            UNROLL for (int h = 0; h < shape.height; h++)
                UNROLL for (int j = 0; j < begun; j++) {
                    const int ky = y - h * stride, kx = kernel - (j + 1) * stride + i;
                    vec *sum = &s->sums[h][(oldest + j) % begun];
                    if (is_inside(ky, kernel) && kx >= 0) *sum = vec_accumulate(*sum, input, s->weights[ky][kx]);
                }
        }
    }
    UNROLL for (int h = 0; h < shape.height; h++) {
        if (stores) vec_store_and_step(&s->outputs[h], s->output_step, vec_gentle_leaky(s->sums[h][oldest], s->slope));
        if (at_edge) UNROLL for (int j = 1; j < begun; j++) s->sums[h][j - 1] = s->sums[h][j];
    }
}

/* The first `inner` outputs take only columns that lie inside the input. */
INLINE void slide_along(struct slide *s, struct slide_shape shape, int pad, int width, int outputs, int inner) {
    const int stride = shape.stride, begun = divide_up(shape.kernel, stride), lead = shape.kernel - stride - pad;
    s->offset = ((1 - begun) * stride + lead) * s->step;
    UNROLL for (int h = 0; h < shape.height; h++)
        UNROLL for (int j = 0; j < begun - 1; j++) s->sums[h][j] = vec_load_again(s->bias);
    UNROLL for (int x = 1 - begun; x < 0; x++) slide_once(s, shape, 0, true, x * stride + lead, width, false);
    /* In groups after which the oldest sum is the first again. */
    const int groups = max_int(inner, 0) / begun;
    for (int left = groups; left; left--)
        UNROLL for (int i = 0; i < begun; i++) slide_once(s, shape, i, false, 0, 0, true);
    for (int x = groups * begun; x < outputs; x++)
        slide_once(s, shape, 0, true, x * stride + lead, width, true);
}

/* Finishes the sums of `count` pixels that could not go straight to the output. */
static __attribute__((noinline)) void KERNEL(unstage)(const struct sliding_args *a, const real *stage, int pixel,
                                                      int count, int c) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    for (int x = 0; x < count; x++)
        finish(vec_load(stage + x * LANES), vec_splat(1), &residual, &output, pixel + x, c, output.channels - c);
}

/* `rows` is a multiple of the shape's height. The stage holds one vector for each pixel of that many rows. */
INLINE void slide_rows(const struct sliding_args *a, struct range rows, real *stage, struct slide_shape shape) {
    const struct tensor input = a->input, output = a->output;
    const int kernel = shape.kernel, stride = shape.stride, pad = a->window.pad_left, lead = kernel - stride - pad;
    const int inner = lead < 0 ? 0 : min_int(output.width, (input.width - lead) / stride);
    const int writable = max_int(output.channels, a->writable_channels);
    const int direct_channels = a->epilogue.residual.data ? 0 : writable - LANES + 1;
    struct slide s;
    s.step = input.pixel_stride;
    finish_stores();

    /* A cache line of channels goes down all rows before the next, so that it is fetched only once. */
    for (int line = 0; line < output.channels; line += LINE_VALUES)
        for (int y = rows.begin; y < rows.end; y += shape.height) {
            UNROLL for (int ky = 0; ky < rows_read(shape); ky++) {
                const int row = y * stride + ky - a->window.pad_top;
                const bool is_real = is_inside(row, input.height);
                s.rows[ky] = is_real ? pixel_at(&input, (unsigned)row % a->kept_rows, 0) + line : a->padding;
            }
            const real *weights = a->weights + line * kernel * kernel;
            for (int c = line; c < min_int(line + LINE_VALUES, output.channels); c += LANES) {
                UNROLL for (int ky = 0; ky < kernel; ky++)
                    UNROLL for (int kx = 0; kx < kernel; kx++, weights += LANES) s.weights[ky][kx] = vec_load(weights);
                const bool is_direct = c < direct_channels;
                s.bias = a->epilogue.bias + c;
                s.slope = vec_splat(a->epilogue.slope);
                s.outputs[0] = is_direct ? pixel_at(&output, y, 0) + c : stage;
                s.output_step = is_direct ? output.pixel_stride : LANES;
                if (shape.height > 1) s.outputs[1] = s.outputs[0] + s.output_step * output.width;
                slide_along(&s, shape, pad, input.width, output.width, inner);
                if (!is_direct) KERNEL(unstage)(a, stage, y * output.width, shape.height * output.width, c);
                UNROLL for (int ky = 0; ky < rows_read(shape); ky++) s.rows[ky] += LANES;
            }
        }
}

/* Any other window, through a table of pointers. */
static void KERNEL(depthwise_by_table)(const struct sliding_args *a, struct range rows, void *scratch) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    const struct window w = a->window;
    struct band band = lay_out_band(a, rows, scratch);

    for (int y = rows.begin; y < rows.end; y++, band.pixels += w.stride_y * band.pitch)
        for (int x = 0; x < output.width; x += DEPTHWISE_PIXELS) {
            const real *weights = a->weights;
            const ptrdiff_t pixel = (ptrdiff_t)y * output.width + x;
            const int pixels = min_int(DEPTHWISE_PIXELS, output.width - x);
            for (int c = 0; c < output.channels; c += LANES) {
                vec sums[DEPTHWISE_PIXELS];
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) sums[i] = vec_load(a->epilogue.bias + c);
                const real **row = band.pixels + x * w.stride_x;
                for (int ky = 0; ky < w.kernel_y; ky++, row += w.dilation_y * band.pitch)
                    for (int kx = 0; kx < w.kernel_x; kx++, weights += LANES)
                        UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) {
                            const vec input = vec_load(row[i * w.stride_x + kx * w.dilation_x] + c);
                            sums[i] = vec_fma(sums[i], input, vec_load(weights));
                        }
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                    if (i < pixels)
                        finish(sums[i], vec_splat(a->epilogue.slope), &residual, &output, pixel + i, c,
                               output.channels - c);
            }
        }
}

#define SLIDING_KERNEL(kernel, stride, height)                                         \
    static __attribute__((noinline)) void KERNEL(depthwise_##kernel##_##stride##_##height)( \
        const struct sliding_args *a, struct range rows, void *scratch) {              \
        slide_rows(a, rows, scratch, (struct slide_shape){kernel, stride, height});    \
    }
SLIDING_KERNEL(3, 1, 1)
SLIDING_KERNEL(3, 1, 2)
SLIDING_KERNEL(3, 2, 1)
SLIDING_KERNEL(3, 2, 2)
SLIDING_KERNEL(5, 1, 1)
SLIDING_KERNEL(5, 2, 1)

static void depthwise_rows(const struct sliding_args *a, struct range rows, void *scratch) {
    const bool is_strided = a->window.stride_x > 1;
    if (!a->slides) {
        KERNEL(depthwise_by_table)(a, rows, scratch);
    } else if (a->window.kernel_x == 3) {
        /* Two rows at once take 18 registers. */
        const int split = VECTOR_REGISTERS > 16 ? rows.end - (rows.end - rows.begin) % 2 : rows.begin;
        const struct range pairs = {rows.begin, split}, rest = {split, rows.end};
        if (pairs.begin < pairs.end)
            (is_strided ? KERNEL(depthwise_3_2_2) : KERNEL(depthwise_3_1_2))(a, pairs, scratch);
        if (rest.begin < rest.end)
            (is_strided ? KERNEL(depthwise_3_2_1) : KERNEL(depthwise_3_1_1))(a, rest, scratch);
    } else {
        (is_strided ? KERNEL(depthwise_5_2_1) : KERNEL(depthwise_5_1_1))(a, rows, scratch);
    }
    const struct range pixels = {rows.begin * a->output.width, rows.end * a->output.width};
    second_pass(&a->epilogue, &a->output, pixels, (struct range){0, max_int(a->output.channels, a->writable_channels)});
}

static void KERNEL(depthwise)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    depthwise_rows(a, part_of(a->output.height, a->bands, tile), scratch);
}
