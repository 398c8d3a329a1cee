/* A window of any size that slides over each channel on its own, and max pooling with it.
 *
 * A tile first lays out a pointer to every pixel of its padded band, so that edges need no code.
 */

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
            const real *pixel = pixel_at(&in, y, 0);
            for (const int end = min_int(w.pad_left + in.width, pitch); x < end; x++, pixel += in.pixel_stride)
                table[x] = pixel;
        }
        for (; x < pitch; x++) table[x] = padding;
    }
    return (struct band){rows, scratch, pitch};
}

static void KERNEL(max_pool)(const void *arguments, int tile, void *scratch) {
    const struct sliding_args *a = arguments;
    const struct tensor output = a->output;
    const struct window w = a->window;
    struct band band = lay_out_band(a, part_of(output.height, a->bands, tile), scratch);

    for (int y = band.rows.begin; y < band.rows.end; y++, band.pixels += w.stride_y * band.pitch)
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
                        store_up_to(pixel_at(&output, y, x + i) + c, best[i], output.channels - c);
            }
}
