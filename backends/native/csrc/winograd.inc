/* Winograd convolution: patches of the input and the weights are transformed, each position of a patch is
 * a matrix product of its own, and the products are transformed back into a patch of outputs.
 */

enum { LOW_TILE_ROWS = TILE_ROWS > 6 ? TILE_ROWS / 2 : TILE_ROWS - 2, FETCHED_VALUES = 2 * LINE_VALUES };

INLINE int patches_across(const struct winograd_args *a) { return divide_up(a->output.width, FORMS[a->form].outputs); }

INLINE int patch_count(const struct winograd_args *a) {
    return divide_up(a->output.height, FORMS[a->form].outputs) * patches_across(a);
}

INLINE void transform_input_patch(const struct winograd_args *a, struct form f, int patch, real *transformed) {
    const int span = span_of(f), reach = f.outputs * f.stride;
    const int top = patch / patches_across(a) * reach - a->window.pad_top;
    const int left = patch % patches_across(a) * reach - a->window.pad_left;
    const real *pixels[MOST_SPAN][MOST_SPAN];
    const struct tensor input = a->input;
    const bool is_within = left >= 0 && left + span <= input.width;
    for (int y = 0; y < span; y++)
        if (is_within && is_inside(top + y, input.height)) {
            const real *row = pixel_at(&input, top + y, left);
            UNROLL for (int x = 0; x < span; x++) pixels[y][x] = row + x * input.pixel_stride;
        } else {
            for (int x = 0; x < span; x++) {
                const bool inside = is_inside(top + y, input.height) && is_inside(left + x, input.width);
                pixels[y][x] = inside ? pixel_at(&input, top + y, left + x) : a->zeros;
            }
        }

    const ptrdiff_t stride = a->position_stride;
    const int channels = a->input.channels, depth_block = a->depth_block;
    for (int first = 0; first < channels; first += depth_block, transformed += span * span * stride)
        for (int c = first; c < min_int(first + depth_block, channels); c += LANES) {
            vec columns[MOST_SPAN][MOST_SPAN], line[MOST_SPAN], result[MOST_SPAN];
            for (int x = 0; x < span; x++) {
                UNROLL for (int y = 0; y < span; y++) line[y] = vec_load(pixels[y][x] + c);
                transform_inputs(f, line, columns[x]);
            }
            real *to = transformed + (c - first);
            for (int y = 0; y < span; y++) {
                UNROLL for (int x = 0; x < span; x++) line[x] = columns[x][y];
                transform_inputs(f, line, result);
                UNROLL for (int x = 0; x < span; x++) vec_store_and_step(&to, stride, result[x]);
            }
        }
}

static void KERNEL(input_patches)(const struct winograd_args *a, struct range patches, real *transformed) {
    for (int patch = patches.begin; patch < patches.end; patch++, transformed += a->depth_block)
        SPECIALISE(form, a->form, FORM_COUNT, transform_input_patch(a, FORMS[form], patch, transformed));
}

/* Live weights are transformed for this many input channels at once. A position of them takes one cache line
 * more than it needs, so that positions do not all fall into one cache set. */
enum { LIVE_DEPTH = 64, LIVE_STRIDE = LIVE_DEPTH * TILE_COLUMNS + LINE_VALUES };

INLINE void transform_live_weights(struct form f, const real *weights, int depth, real *transformed) {
    const int span = weight_span_of(f);
    for (int k = 0; k < depth; k++, weights += f.taps * f.taps * TILE_COLUMNS)
        for (int column = 0; column < TILE_COLUMNS; column += LANES) {
            vec columns[MOST_TAPS][MOST_SPAN], line[MOST_TAPS], result[MOST_SPAN];
            UNROLL for (int x = 0; x < f.taps; x++) {
                UNROLL for (int y = 0; y < f.taps; y++)
                    line[y] = vec_load(weights + (y * f.taps + x) * TILE_COLUMNS + column);
                transform_weights(f, line, columns[x]);
            }
            real *to = transformed + k * TILE_COLUMNS + column;
            UNROLL for (int y = 0; y < span; y++, to += span * LIVE_STRIDE) {
                /* Or the compiler would keep an address for every position, and run out of registers. */
                __asm__("" : "+r"(to));
                UNROLL for (int x = 0; x < f.taps; x++) line[x] = columns[x][y];
                transform_weights(f, line, result);
                UNROLL for (int x = 0; x < span; x++) vec_store(to + x * LIVE_STRIDE, result[x]);
            }
        }
}

static __attribute__((noinline)) void KERNEL(live_weights)(const struct winograd_args *a, const real *weights,
                                                           int depth, real *transformed) {
    SPECIALISE(form, a->form, FORM_COUNT, transform_live_weights(FORMS[form], weights, depth, transformed));
}

/* The matrix products of every position, for one panel and one block of input channels. */
struct batch {
    const real *inputs, *weights;
    real *products; /* [position][row][column] */
    ptrdiff_t input_stride, row_stride, weight_stride, product_stride;
    int span, weight_span, rows, depth;
    bool adds;
    /* With live weights, each tile also fetches a share of the plain ones that are needed next. */
    const real *next;
    ptrdiff_t next_step;
};

INLINE void batch_tile(struct batch *b, const real **input, const real *weights, real **products, int tile, int rows,
                       int vectors) {
    static const real zeros[TILE_ROWS * TILE_COLUMNS];
    /* Halves would lose too much in one long sum, so there each block of channels starts its own. */
    const bool continues = b->adds && MANTISSA_BITS > 10;
    vec sums[TILE_ROWS][TILE_VECTORS];
    const real *pixels[TILE_ROWS];
    /* Meanwhile it fetches the next position's weights, and the pixels of the tile after next. */
    const ptrdiff_t ahead = b->weight_stride * sizeof(real) + line_for(tile, 1);
    struct walk w = {.pixels = pixels, .weights = weights, .ahead = ahead, .streams = true};
    UNROLL for (int r = 0; r < rows; r++, *input += b->row_stride) {
        pixels[r] = *input;
        sums_load(sums[r], r, (continues ? *products : zeros) + r * TILE_COLUMNS, vectors);
    }
    w.unused_vectors = TILE_VECTORS - vectors;
    w.next_pixels = *input + TILE_ROWS * b->row_stride;
    for (const real *end = b->next + b->next_step; b->next != end; b->next += FETCHED_VALUES)
        UNROLL for (int at = 0; at < FETCHED_VALUES; at += LINE_VALUES) __builtin_prefetch(b->next + at, 0, 2);
    accumulate(sums, &w, b->depth, rows, vectors);
    if (b->adds && !continues)
        UNROLL for (int r = 0; r < rows; r++) {
            vec row[TILE_VECTORS];
            vec_load_row(row, *products + r * TILE_COLUMNS, vectors);
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += row[v];
        }
    UNROLL for (int r = 0; r < rows; r++) *products = sums_store(sums[r], r, *products, TILE_COLUMNS, vectors);
}

INLINE void multiply_batch(const struct batch *batch, int vectors) {
    struct batch copy = *batch, *b = &copy;
    const int tiles = divide_up(b->rows, TILE_ROWS);
    finish_stores();
    for (int y = 0, position = 0; y < b->span; y++)
        for (int x = 0; x < b->span; x++, position++) {
            const int last = b->weight_span - 1, weight_position = min_int(y, last) * b->weight_span + min_int(x, last);
            const real *input = b->inputs + position * b->input_stride;
            const real *weights = b->weights + weight_position * b->weight_stride;
            real *products = b->products + position * b->product_stride;
            /* Tiles of near-equal height, since a low one would wait on the latency of its few sums. */
            int left = b->rows, tile = 0;
            for (; tile < b->rows - tiles * (TILE_ROWS - 1); left -= TILE_ROWS)
                batch_tile(b, &input, weights, &products, tile++, TILE_ROWS, vectors);
            for (; left >= TILE_ROWS - 1 && left != 2 * LOW_TILE_ROWS; left -= TILE_ROWS - 1)
                batch_tile(b, &input, weights, &products, tile++, TILE_ROWS - 1, vectors);
            for (; left >= LOW_TILE_ROWS; left -= LOW_TILE_ROWS)
                batch_tile(b, &input, weights, &products, tile++, LOW_TILE_ROWS, vectors);
            for (; left; left--) batch_tile(b, &input, weights, &products, tile++, 1, vectors);
        }
}

static __attribute__((noinline)) void KERNEL(gemm_batch)(const struct batch *b) { multiply_batch(b, TILE_VECTORS); }

/* For a last panel that is no more than half full. */
static __attribute__((noinline)) void KERNEL(half_batch)(const struct batch *b) { multiply_batch(b, TILE_VECTORS / 2); }

/* `products` holds one panel, with `stride` values from one position to the next. */
INLINE void transform_output_patch(const struct winograd_args *a, struct form f, int patch, const real *products,
                                   ptrdiff_t stride, struct range channels) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    const int span = span_of(f);
    const int top = patch / patches_across(a) * f.outputs, left = patch % patches_across(a) * f.outputs;
    const int height = min_int(f.outputs, output.height - top), width = min_int(f.outputs, output.width - left);
    const vec slope = vec_splat(a->epilogue.slope);
    const real *biases = a->epilogue.bias;
    const bool is_leaky = a->epilogue.slope != 1;

    for (int c = channels.begin; c < channels.end; c += LANES, products += LANES) {
        const real *bias = biases + c;
        vec columns[MOST_SPAN][MOST_OUTPUTS], line[MOST_SPAN], result[MOST_OUTPUTS];
        for (int x = 0; x < span; x++) {
            const real *from = products + x * stride;
            UNROLL for (int y = 0; y < span; y++) line[y] = vec_load_and_step(&from, span * stride);
            transform_products(f, line, NULL, false, columns[x]);
        }
        const ptrdiff_t corner = (ptrdiff_t)top * output.width + left;
        if (width < f.outputs || c + LANES > channels.end) {
            for (ptrdiff_t y = 0, pixel = corner; y < height; y++, pixel += output.width) {
                UNROLL for (int x = 0; x < span; x++) line[x] = columns[x][y];
                transform_products(f, line, bias, true, result);
                UNROLL for (int x = 0; x < f.outputs; x++)
                    if (x < width) finish(result[x], slope, &residual, &output, pixel + x, c, channels.end - c);
            }
            continue;
        }
        real *to = output.data + corner * output.pixel_stride + c;
        const real *added = residual.data ? residual.data + corner * residual.pixel_stride + c : NULL;
        for (int y = 0; y < height; y++, to += (output.width - f.outputs) * output.pixel_stride) {
            UNROLL for (int x = 0; x < span; x++) line[x] = columns[x][y];
            transform_products(f, line, bias, true, result);
            if (is_leaky) UNROLL for (int x = 0; x < f.outputs; x++) result[x] = vec_gentle_leaky(result[x], slope);
            if (added) {
                UNROLL for (int x = 0; x < f.outputs; x++)
                    result[x] += vec_load_and_step(&added, residual.pixel_stride);
                added += (output.width - f.outputs) * residual.pixel_stride;
            }
            UNROLL for (int x = 0; x < f.outputs; x++) vec_store_and_step(&to, output.pixel_stride, result[x]);
        }
    }
}

static __attribute__((noinline)) void KERNEL(output_patches)(const struct winograd_args *a, struct range patches,
                                                             const real *products, ptrdiff_t stride,
                                                             struct range channels) {
    finish_stores();
    for (int patch = patches.begin; patch < patches.end; patch++, products += TILE_COLUMNS)
        SPECIALISE(form, a->form, FORM_COUNT,
                   transform_output_patch(a, FORMS[form], patch, products, stride, channels));
    if (!a->epilogue.second_pass.activation.kind) return;
    /* Neighbouring patches take it together. */
    const int side = FORMS[a->form].outputs, across = patches_across(a), width = a->output.width;
    for (int patch = patches.begin, count; patch < patches.end; patch += count) {
        const int top = patch / across * side, left = patch % across * side;
        count = min_int(patches.end - patch, across - patch % across);
        for (int y = top; y < min_int(top + side, a->output.height); y++) {
            const struct range pixels = {y * width + left, y * width + min_int(left + count * side, width)};
            second_pass(&a->epilogue, &a->output, pixels, channels);
        }
    }
}

/* A tile is one row of patches. */
static void KERNEL(winograd_input)(const void *arguments, int tile, void *scratch) {
    const struct winograd_args *a = arguments;
    const struct range patches = {tile * patches_across(a), (tile + 1) * patches_across(a)};
    (void)scratch;
    KERNEL(input_patches)(a, patches, a->transformed + (ptrdiff_t)patches.begin * a->depth_block);
}

/* Scratch holds the products of one panel, then the live weights or else the tile's own transformed input. */
static void KERNEL(winograd)(const void *arguments, int tile, void *scratch) {
    const struct winograd_args *a = arguments;
    const struct form f = FORMS[a->form];
    const int inputs = a->input.channels, outputs = a->output.channels, positions = span_of(f) * span_of(f);
    const struct range patches = part_of(patch_count(a), a->patch_blocks, tile / a->column_blocks);
    const struct range panels = part_of(divide_up(outputs, TILE_COLUMNS), a->column_blocks, tile % a->column_blocks);
    const int rows = patches.end - patches.begin, tiles = positions * divide_up(rows, TILE_ROWS);
    const int stored = a->is_live ? f.taps * f.taps : weight_span_of(f) * weight_span_of(f);

    struct batch b = {
        .products = scratch,
        .input_stride = a->position_stride,
        .row_stride = a->depth_block,
        .weight_stride = a->is_live ? LIVE_STRIDE : (ptrdiff_t)inputs * TILE_COLUMNS,
        .product_stride = (rows | 1) * TILE_COLUMNS,
        .span = span_of(f),
        .weight_span = weight_span_of(f),
        .rows = rows,
        .next_step = a->is_live * round_up(divide_up(stored * LIVE_DEPTH * TILE_COLUMNS, tiles), FETCHED_VALUES),
    };
    real *spare = b.products + positions * b.product_stride;
    const real *transformed = a->transformed ? a->transformed + patches.begin * b.row_stride : spare;
    if (!a->transformed) KERNEL(input_patches)(a, patches, spare);

    for (int column = panels.begin * TILE_COLUMNS; column < panels.end * TILE_COLUMNS; column += TILE_COLUMNS) {
        b.inputs = transformed;
        for (int k = 0; k < inputs; k += a->depth_block, b.inputs += positions * b.input_stride) {
            b.depth = min_int(a->depth_block, inputs - k);
            b.adds = k > 0;
            b.weights = a->weights + ((ptrdiff_t)column * inputs + k * TILE_COLUMNS) * stored;
            b.next = b.weights + (ptrdiff_t)b.depth * stored * TILE_COLUMNS;
            if (a->is_live) {
                KERNEL(live_weights)(a, b.weights, b.depth, spare);
                b.weights = spare;
            }
            (outputs - column > TILE_COLUMNS / 2 ? KERNEL(gemm_batch) : KERNEL(half_batch))(&b);
        }
        const struct range channels = {column, min_int(column + TILE_COLUMNS, outputs)};
        KERNEL(output_patches)(a, patches, b.products, b.product_stride, channels);
    }
}
