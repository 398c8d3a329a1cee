/* A window of any size that slides over each channel on its own, and max pooling with it.
 *
 * A tile first lays out a pointer to every pixel of its padded band, so that edges need no code.
 */

enum { MOST_POOLED_BY_PIXELS = 3 };

struct band {
    struct range rows;
    const real **pixels; /* [padded row][padded column] */
    ptrdiff_t pitch;
};

/* The pitch covers whole groups of DEPTHWISE_PIXELS outputs; those past the edge are never stored. */
static struct band lay_out_band(const struct sliding_args *a, struct range rows, void *scratch) {
    const struct tensor in = a->input;
    const struct window w = a->window;
    const int top = rows.begin * w.stride_y - w.pad_top;
    const int height = (rows.end - rows.begin - 1) * w.stride_y + (w.kernel_y - 1) * w.dilation_y + 1;
    const int outputs = round_up(a->output.width, DEPTHWISE_PIXELS);
    const int pitch = (outputs - 1) * w.stride_x + (w.kernel_x - 1) * w.dilation_x + 1;
    const real **table = scratch, *padding = a->padding;
    for (int y = top; y < top + height; y++, table += pitch) {
        int x = 0;
        if (is_inside(y, in.height)) {
            for (; x < min_int(w.pad_left, pitch); x++) table[x] = padding;
            const real *pixel = pixel_at(&in, y % a->kept_rows, 0);
            for (const int end = min_int(w.pad_left + in.width, pitch); x < end; x++, pixel += in.pixel_stride)
                table[x] = pixel;
        }
        for (; x < pitch; x++) table[x] = padding;
    }
    return (struct band){rows, scratch, pitch};
}

INLINE vec greatest_of(const real **taps, int count, ptrdiff_t channel) {
    vec best = vec_load(taps[0] + channel);
    UNROLL for (int i = 1; i < count; i++) best = vec_max(best, vec_load(taps[i] + channel));
    return best;
}

/* A small window's pointers stay in registers while it goes through the channels. */
INLINE void pool_row_by_pixels(const struct sliding_args *a, struct band band, real *output, int kernel) {
    const int channels = a->output.channels, stride = a->window.stride_x;
    const ptrdiff_t pixel_stride = a->output.pixel_stride;
    for (int left = a->output.width; left; left--, band.pixels += stride, output += pixel_stride) {
        const real *taps[MOST_POOLED_BY_PIXELS * MOST_POOLED_BY_PIXELS];
        UNROLL for (int i = 0; i < kernel * kernel; i++) taps[i] = band.pixels[i / kernel * band.pitch + i % kernel];
        ptrdiff_t c = 0;
        for (; c < (channels & -LANES); c += LANES) vec_store(output + c, greatest_of(taps, kernel * kernel, c));
        if (c < channels) vec_store_first(output + c, greatest_of(taps, kernel * kernel, c), channels - c);
    }
}

/* A large one works on several pixels at once, so as not to wait on each comparison. */
INLINE void pool_row(const struct sliding_args *a, struct band band, real *row_start) {
    const struct tensor output = a->output;
    const struct window w = a->window;
    for (int x = 0; x < output.width; x += DEPTHWISE_PIXELS)
        for (int c = 0; c < output.channels; c += LANES) {
            vec best[DEPTHWISE_PIXELS];
            UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++) best[i] = vec_load(a->padding);
            const real **row = band.pixels + x * w.stride_x;
            for (int ky = 0; ky < w.kernel_y; ky++, row += band.pitch)
                for (int kx = 0; kx < w.kernel_x; kx++)
                    UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                        best[i] = vec_max(best[i], vec_load(row[i * w.stride_x + kx] + c));
            UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++)
                if (x + i < output.width)
                    store_up_to(row_start + (x + i) * output.pixel_stride + c, best[i], output.channels - c);
        }
}

static void KERNEL(max_pool)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    const int square = a->window.kernel_x == a->window.kernel_y ? a->window.kernel_x : 0;
    struct band band = lay_out_band(a, part_of(a->output.height, a->bands, tile), scratch);
    for (int y = band.rows.begin; y < band.rows.end; y++, band.pixels += a->window.stride_y * band.pitch) {
        if (square == 2)
            pool_row_by_pixels(a, band, pixel_at(&a->output, y, 0), 2);
        else if (square == MOST_POOLED_BY_PIXELS)
            pool_row_by_pixels(a, band, pixel_at(&a->output, y, 0), MOST_POOLED_BY_PIXELS);
        else
            pool_row(a, band, pixel_at(&a->output, y, 0));
    }
}
