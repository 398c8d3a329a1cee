/* The table of pointers through which a matrix kernel reads its input. */

/* Of `count` windows of `length` columns from `first` on, those that lie wholly inside a row of the input. */
INLINE struct range inside_of(const struct conv_args *a, int row, int first, int length, int count) {
    const int stride = a->window.stride_x, room = a->input.width - length - first;
    const int begin = min_int(count, divide_up(max_int(0, -first), stride));
    const bool any = is_inside(row, a->input.height) && room >= 0;
    return (struct range){begin, any ? max_int(begin, min_int(count, room / stride + 1)) : begin};
}

INLINE void point_at_run(const real **table, const real *pixel, ptrdiff_t stride, int count) {
    typedef uintptr_t pair __attribute__((vector_size(2 * sizeof(uintptr_t))));
    const uintptr_t first = (uintptr_t)pixel, step = stride * sizeof(real);
    pair pairs[] = {{first, first + step}, {first + 2 * step, first + 3 * step}};
    int i = 0;
    for (; i + 4 <= count; i += 4)
        UNROLL for (int p = 0; p < 2; p++) memcpy(table + i + 2 * p, &pairs[p], sizeof(pair)), pairs[p] += 4 * step;
    for (; i < count; i++) table[i] = pixel + i * stride;
}

/* One tap of a row of outputs: `length` columns, from `first` on for the first output. A tap that is partly
 * in padding is rebuilt in `spare`, which is returned without the part that was used. */
static real *point_at_row(const struct conv_args *a, int row, int first, int length, int count, int channel,
                          const real **table, real *spare) {
    const struct tensor in = a->input;
    const struct range inside = inside_of(a, row, first, length, count);
    const int stride = a->window.stride_x;
    if (inside.begin < inside.end)
        point_at_run(table + inside.begin, pixel_at(&in, row, first + inside.begin * stride) + channel,
                     stride * in.pixel_stride, inside.end - inside.begin);
    const struct range edges[] = {{0, inside.begin}, {inside.end, count}};
    const bool rebuilds = length > 1 && is_inside(row, in.height);
    UNROLL for (int side = 0; side < 2; side++)
        for (int i = edges[side].begin; i < edges[side].end; i++) {
            table[i] = rebuilds ? spare : a->zeros;
            for (int x = first + i * stride, end = x + length; rebuilds && x < end; x++, spare += in.channels)
                memcpy(spare, is_inside(x, in.width) ? pixel_at(&in, row, x) : a->zeros, in.channels * sizeof(real));
        }
    return spare;
}

/* Fills table[tap][pixel] with where each tap of each output pixel reads. */
static void point_at_taps(const struct conv_args *a, struct range pixels, int channel, const real **table,
                          real *spare) {
    const struct window w = a->window;
    const int width = a->output.width, length = a->whole_rows ? w.kernel_x : 1;
    const bool is_pointwise = w.kernel_y * w.kernel_x * w.stride_y * w.stride_x == 1 &&
                              width == a->input.width && a->output.height == a->input.height;
    if (is_pointwise) {
        const ptrdiff_t stride = a->input.pixel_stride;
        point_at_run(table, a->input.data + pixels.begin * stride + channel, stride, pixels.end - pixels.begin);
        return;
    }
    const int first_y = pixels.begin / width, first_x = pixels.begin % width;
    for (int ky = 0; ky < w.kernel_y; ky++)
        for (int kx = 0; kx < w.kernel_x; kx += length)
            for (int y = first_y, x = first_x, left = pixels.end - pixels.begin; left > 0; y++, x = 0) {
                const int count = min_int(left, width - x), row = y * w.stride_y + ky * w.dilation_y - w.pad_top;
                const int first = x * w.stride_x + kx * w.dilation_x - w.pad_left;
                spare = point_at_row(a, row, first, length, count, channel, table, spare);
                table += count;
                left -= count;
            }
}
