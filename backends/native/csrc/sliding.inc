/* Depthwise convolution and max pooling: a window slides over each channel on its own.
 *
 * A tile first lays out a pointer to every pixel of its padded band, so that edges need no code.
 */

enum { STAGED_CHANNELS = 128 };

struct band {
    struct range rows;
    const float **pixels; /* [padded row][padded column] */
    ptrdiff_t pitch;
};

/* The pitch covers whole groups of DEPTHWISE_PIXELS outputs; those past the edge are never stored. */
static struct band lay_out_band(const struct sliding_args *a, int tile, void *scratch) {
    const struct tensor in = a->input;
    const struct window w = a->window;
    const struct range rows = part_of(a->output.height, a->bands, tile);
    const int top = rows.begin * w.stride_y - w.pad_top;
    const int height = (rows.end - rows.begin - 1) * w.stride_y + (w.kernel_y - 1) * w.dilation_y + 1;
    const int outputs = round_up(a->output.width, DEPTHWISE_PIXELS);
    const int pitch = (outputs - 1) * w.stride_x + (w.kernel_x - 1) * w.dilation_x + 1;
    const float **table = scratch, *padding = a->padding;
    for (int y = top; y < top + height; y++, table += pitch) {
        int x = 0;
        if (is_inside(y, in.height)) {
            for (; x < min_int(w.pad_left, pitch); x++) table[x] = padding;
            const float *pixel = pixel_at(&in, y, 0);
            for (const int end = min_int(w.pad_left + in.width, pitch); x < end; x++, pixel += in.pixel_stride)
                table[x] = pixel;
        }
        for (; x < pitch; x++) table[x] = padding;
    }
    return (struct band){rows, scratch, pitch};
}

/* With constant sizes, neighbouring outputs share each loaded input. */
INLINE void depthwise_band(const struct sliding_args *a, struct band band, int kernel_x, int stride_x, int dilation_x) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    const int kernel_y = a->window.kernel_y;
    const ptrdiff_t tap_pitch = a->window.dilation_y * band.pitch;
    const float *bias = a->epilogue.bias;
    const vec slope = vec_splat(a->epilogue.slope);
    const bool is_staged = a->epilogue.is_staged;
    float staged[DEPTHWISE_PIXELS][STAGED_CHANNELS];

    for (int y = band.rows.begin; y < band.rows.end; y++, band.pixels += a->window.stride_y * band.pitch)
        for (int x = 0; x < output.width; x += DEPTHWISE_PIXELS) {
            const float *weights = a->weights;
            const ptrdiff_t pixel = (ptrdiff_t)y * output.width + x;
            for (int c = 0; c < output.channels; c += LANES) {
                vec sums[DEPTHWISE_PIXELS];
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) sums[i] = vec_load(bias + c);
                const float **row = band.pixels + x * stride_x;
                for (int ky = 0; ky < kernel_y; ky++, row += tap_pitch)
                    _Pragma("GCC unroll 5") for (int kx = 0; kx < kernel_x; kx++, weights += LANES)
                        UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) {
                            const vec input = vec_load(row[i * stride_x + kx * dilation_x] + c);
                            sums[i] = vec_fma(sums[i], input, vec_load(weights));
                        }
                if (!is_staged) {
                    UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                        if (x + i < output.width)
                            finish(sums[i], slope, &residual, &output, pixel + i, c, output.channels - c);
                    continue;
                }
                const int slot = c & (STAGED_CHANNELS - 1);
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) vec_store(staged[i] + slot, sums[i]);
                if (slot + LANES == STAGED_CHANNELS || c + LANES >= output.channels)
                    KERNEL(finish_block)(&a->epilogue.finishing, &a->output, staged[0], STAGED_CHANNELS, pixel,
                                         min_int(DEPTHWISE_PIXELS, output.width - x),
                                         (struct range){c - slot, min_int(c + LANES, output.channels)});
            }
        }
}

static void KERNEL(depthwise)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    const struct band band = lay_out_band(a, tile, scratch);
    const int kernel = a->window.kernel_x, stride = a->window.stride_x, dilation = a->window.dilation_x;
    if (kernel == 3 && stride == 1 && dilation == 1)
        depthwise_band(a, band, 3, 1, 1);
    else if (kernel == 3 && stride == 2 && dilation == 1)
        depthwise_band(a, band, 3, 2, 1);
    else if (kernel == 5 && stride == 1 && dilation == 1)
        depthwise_band(a, band, 5, 1, 1);
    else
        depthwise_band(a, band, kernel, stride, dilation);
}

static void KERNEL(max_pool)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    const struct tensor output = a->output;
    const struct window w = a->window;
    struct band band = lay_out_band(a, tile, scratch);

    for (int y = band.rows.begin; y < band.rows.end; y++, band.pixels += w.stride_y * band.pitch)
        for (int x = 0; x < output.width; x += DEPTHWISE_PIXELS)
            for (int c = 0; c < output.channels; c += LANES) {
                vec best[DEPTHWISE_PIXELS];
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) best[i] = vec_load(a->padding);
                const float **row = band.pixels + x * w.stride_x;
                for (int ky = 0; ky < w.kernel_y; ky++, row += band.pitch)
                    for (int kx = 0; kx < w.kernel_x; kx++)
                        UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                            best[i] = vec_max(best[i], vec_load(row[i * w.stride_x + kx] + c));
                UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                    if (x + i < output.width)
                        store_up_to(pixel_at(&output, y, x + i) + c, best[i], output.channels - c);
            }
}
