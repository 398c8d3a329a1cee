/* Depthwise convolution. The usual windows keep their weights in registers and read each input once a row. */

enum { MOST_KERNEL = 5, STAGED_CHANNELS = 128 };

/* One vector of channels on its way along a row. Each input column goes into the sums of all outputs that
 * it reaches, so `sums` holds the outputs that are begun but not finished. */
struct slide {
    vec weights[MOST_KERNEL][MOST_KERNEL], sums[MOST_KERNEL], bias, slope;
    const real *rows[MOST_KERNEL];
    ptrdiff_t offset, step; /* of the next input column, and to the one after */
    real *output;
    ptrdiff_t output_step;
};

/* Takes the next `stride` columns from `column` on, and finishes one output. At an edge, some columns are padding. */
INLINE void slide_once(struct slide *s, int kernel, int stride, bool at_edge, int column, int width, bool stores) {
    const int begun = divide_up(kernel, stride);
    s->sums[begun - 1] = s->bias;
    UNROLL for (int i = 0; i < stride; i++, s->offset += s->step) {
        if (at_edge && !is_inside(column + i, width)) continue;
        UNROLL for (int y = 0; y < kernel; y++) {
            const vec input = vec_load(s->rows[y] + s->offset);
            UNROLL for (int j = 0; j < begun; j++) {
                const int tap = kernel - (j + 1) * stride + i;
                if (tap >= 0) s->sums[j] = vec_fma(s->sums[j], input, s->weights[y][tap]);
            }
        }
    }
    if (stores) {
        vec_store(s->output, vec_gentle_leaky(s->sums[0], s->slope));
        s->output += s->output_step;
    }
    UNROLL for (int j = 1; j < begun; j++) s->sums[j - 1] = s->sums[j];
}

/* The first `inner` outputs take only columns that lie inside the input. */
INLINE void slide_row(struct slide *s, int kernel, int stride, int pad, int width, int outputs, int inner) {
    const int begun = divide_up(kernel, stride), lead = kernel - stride - pad;
    s->offset = ((1 - begun) * stride + lead) * s->step;
    UNROLL for (int j = 0; j < begun; j++) s->sums[j] = s->bias;
    UNROLL for (int x = 1 - begun; x < 0; x++) slide_once(s, kernel, stride, true, x * stride + lead, width, false);
    /* In groups after which the sums are back in their registers. */
    const int groups = max_int(inner, 0) / begun;
    for (int left = groups; left; left--)
        UNROLL for (int i = 0; i < begun; i++) slide_once(s, kernel, stride, false, 0, 0, true);
    for (int x = groups * begun; x < outputs; x++) slide_once(s, kernel, stride, true, x * stride + lead, width, true);
}

/* Scratch holds one vector for each pixel of a row. */
INLINE void slide_rows(const struct sliding_args *a, struct range rows, real *stage, int kernel, int stride) {
    const struct tensor input = a->input, output = a->output, residual = a->epilogue.residual;
    const int pad_top = a->window.pad_top, pad = a->window.pad_left, lead = kernel - stride - pad;
    const int inner = lead < 0 ? 0 : min_int(output.width, (input.width - lead) / stride);
    const int writable = max_int(output.channels, a->writable_channels);
    const int direct_channels = a->epilogue.is_staged || residual.data ? 0 : writable - LANES + 1;
    struct slide s = {.step = input.pixel_stride};

    /* A cache line of channels goes down all rows before the next, so that it is fetched only once. */
    for (int line = 0; line < output.channels; line += LINE_VALUES)
        for (int y = rows.begin; y < rows.end; y++) {
            const real *starts[MOST_KERNEL];
            bool is_real[MOST_KERNEL];
            UNROLL for (int ky = 0; ky < kernel; ky++) {
                /* A row of padding becomes the nearest real row, with weights of zero. */
                const int wanted = y * stride + ky - pad_top, row = max_int(0, min_int(wanted, input.height - 1));
                starts[ky] = pixel_at(&input, (unsigned)row % a->kept_rows, 0);
                is_real[ky] = row == wanted;
            }
            for (int c = line; c < min_int(line + LINE_VALUES, output.channels); c += LANES) {
                UNROLL for (int ky = 0; ky < kernel; ky++) {
                    const real *weights = is_real[ky] ? a->weights + (c * kernel + ky * LANES) * kernel : a->padding;
                    s.rows[ky] = starts[ky] + c;
                    UNROLL for (int kx = 0; kx < kernel; kx++) s.weights[ky][kx] = vec_load(weights + kx * LANES);
                }
                const bool is_direct = c < direct_channels;
                s.bias = vec_load(a->epilogue.bias + c);
                s.slope = vec_splat(a->epilogue.slope);
                s.output = is_direct ? pixel_at(&output, y, 0) + c : stage;
                s.output_step = is_direct ? output.pixel_stride : LANES;
                slide_row(&s, kernel, stride, pad, input.width, output.width, inner);
                if (is_direct) continue;

                const ptrdiff_t pixel = (ptrdiff_t)y * output.width;
                const struct range channels = {c, min_int(c + LANES, output.channels)};
                if (a->epilogue.is_staged)
                    KERNEL(finish_block)(&a->epilogue.finishing, &a->output, stage, LANES, pixel, output.width,
                                         channels);
                else
                    for (int x = 0; x < output.width; x++)
                        finish(vec_load(stage + x * LANES), vec_splat(1), &residual, &output, pixel + x, c,
                               channels.end - c);
            }
        }
}

/* Any other window, through a table of pointers. */
static void KERNEL(depthwise_by_table)(const struct sliding_args *a, struct range rows, void *scratch) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    const struct window w = a->window;
    struct band band = lay_out_band(a, rows, scratch);
    real staged[DEPTHWISE_PIXELS][STAGED_CHANNELS];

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
                const int slot = c % STAGED_CHANNELS;
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) vec_store(staged[i] + slot, sums[i]);
                if (!a->epilogue.is_staged)
                    for (int i = 0; i < pixels; i++)
                        finish(vec_load(staged[i] + slot), vec_splat(a->epilogue.slope), &residual, &output,
                               pixel + i, c, output.channels - c);
                else if (slot + LANES == STAGED_CHANNELS || c + LANES >= output.channels)
                    KERNEL(finish_block)(&a->epilogue.finishing, &a->output, staged[0], STAGED_CHANNELS, pixel, pixels,
                                         (struct range){c - slot, min_int(c + LANES, output.channels)});
            }
        }
}

#define SLIDING_KERNEL(kernel, stride)                                                                             \
    static __attribute__((noinline)) void KERNEL(depthwise_##kernel##_##stride)(const struct sliding_args *a,      \
                                                                                struct range rows, void *scratch) { \
        slide_rows(a, rows, scratch, kernel, stride);                                                              \
    }
SLIDING_KERNEL(3, 1)
SLIDING_KERNEL(3, 2)
SLIDING_KERNEL(5, 1)
SLIDING_KERNEL(5, 2)

static void depthwise_rows(const struct sliding_args *a, struct range rows, void *scratch) {
    if (!a->slides)
        KERNEL(depthwise_by_table)(a, rows, scratch);
    else if (a->window.kernel_x == 3)
        (a->window.stride_x == 1 ? KERNEL(depthwise_3_1) : KERNEL(depthwise_3_2))(a, rows, scratch);
    else
        (a->window.stride_x == 1 ? KERNEL(depthwise_5_1) : KERNEL(depthwise_5_2))(a, rows, scratch);
}

static void KERNEL(depthwise)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    depthwise_rows(a, part_of(a->output.height, a->bands, tile), scratch);
}
