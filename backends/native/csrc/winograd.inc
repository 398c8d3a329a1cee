/* Winograd F(4x4, 3x3): 36 multiplications in place of 144 for each patch of 4x4 outputs.
 *
 * The points are 0, +-1/sqrt(2), +-sqrt(2) and infinity, which round better than +-1 and +-2.
 * packing.py transforms the weights for the same points, in the same order.
 */

enum { PATCH = 4, SPAN = 6, POSITIONS = SPAN * SPAN };

static const float LOW = 0.70710678118654752f, HIGH = 1.41421356237309505f;

INLINE void transform_inputs(const vec d[SPAN], vec t[SPAN]) {
    const vec even_low = d[4] - d[2] * 2.0f, odd_low = d[3] - d[1] * 2.0f;
    const vec even_high = d[4] - d[2] * 0.5f, odd_high = d[3] - d[1] * 0.5f;
    t[0] = d[0] + d[4] - d[2] * 2.5f;
    t[1] = even_low + odd_low * LOW;
    t[2] = even_low - odd_low * LOW;
    t[3] = even_high + odd_high * HIGH;
    t[4] = even_high - odd_high * HIGH;
    t[5] = d[1] + d[5] - d[3] * 2.5f;
}

INLINE void transform_products(const vec m[SPAN], vec y[PATCH]) {
    const vec even_low = m[1] + m[2], odd_low = m[1] - m[2], even_high = m[3] + m[4], odd_high = m[3] - m[4];
    y[0] = m[0] + even_low + even_high;
    y[1] = odd_low * LOW + odd_high * HIGH;
    y[2] = even_low * 0.5f + even_high * 2.0f;
    y[3] = m[5] + odd_low * (LOW * 0.5f) + odd_high * (HIGH * 2.0f);
}

INLINE int patches_across(const struct winograd_args *a) { return divide_up(a->output.width, PATCH); }
INLINE int patch_count(const struct winograd_args *a) { return divide_up(a->output.height, PATCH) * patches_across(a); }

static void transform_input_patch(const struct winograd_args *a, int patch, float *transformed) {
    const int top = patch / patches_across(a) * PATCH - a->window.pad_top;
    const int left = patch % patches_across(a) * PATCH - a->window.pad_left;
    const float *pixels[SPAN][SPAN];
    for (int y = 0; y < SPAN; y++)
        for (int x = 0; x < SPAN; x++) {
            const bool inside = is_inside(top + y, a->input.height) && is_inside(left + x, a->input.width);
            pixels[y][x] = inside ? pixel_at(&a->input, top + y, left + x) : a->zeros;
        }

    const ptrdiff_t stride = a->position_stride;
    for (int c = 0, channels = a->input.channels; c < channels; c += LANES) {
        vec rows[SPAN][SPAN], line[SPAN], result[SPAN];
        for (int y = 0; y < SPAN; y++) {
            UNROLL for (int x = 0; x < SPAN; x++) line[x] = vec_load(pixels[y][x] + c);
            transform_inputs(line, rows[y]);
        }
        for (int x = 0; x < SPAN; x++) {
            UNROLL for (int y = 0; y < SPAN; y++) line[y] = rows[y][x];
            transform_inputs(line, result);
            UNROLL for (int y = 0; y < SPAN; y++) vec_store(transformed + (y * SPAN + x) * stride + c, result[y]);
        }
    }
}

/* `products` is [position][column] for the channels in `channels`. */
static void transform_output_patch(const struct winograd_args *a, int patch, const float *products,
                                   struct range channels) {
    const struct tensor output = a->output, residual = a->epilogue.residual;
    const int top = patch / patches_across(a) * PATCH, left = patch % patches_across(a) * PATCH;
    const int height = min_int(PATCH, output.height - top), width = min_int(PATCH, output.width - left);
    const ptrdiff_t stride = a->group_columns;
    const vec slope = vec_splat(a->epilogue.slope);

    for (int c = channels.begin; c < channels.end; c += LANES, products += LANES) {
        const vec bias = vec_load(a->epilogue.bias + c);
        vec columns[SPAN][PATCH], line[SPAN], result[PATCH];
        for (int x = 0; x < SPAN; x++) {
            UNROLL for (int y = 0; y < SPAN; y++) line[y] = vec_load(products + (y * SPAN + x) * stride);
            transform_products(line, columns[x]);
        }
        for (int y = 0; y < height; y++) {
            const ptrdiff_t pixel = (ptrdiff_t)(top + y) * output.width + left;
            UNROLL for (int x = 0; x < SPAN; x++) line[x] = columns[x][y];
            transform_products(line, result);
            UNROLL for (int x = 0; x < PATCH; x++)
                if (x < width) finish(result[x] + bias, slope, &residual, &output, pixel + x, c, channels.end - c);
        }
    }
    /* The output itself serves as the stage. */
    for (int y = top; a->epilogue.is_staged && y < top + height; y++)
        KERNEL(finish_block)(&a->epilogue.finishing, &output, pixel_at(&output, y, left) + channels.begin,
                             output.pixel_stride, (ptrdiff_t)y * output.width + left, width, channels);
}

/* A tile is one row of patches. */
static void KERNEL(winograd_input)(const void *arguments, int tile, void *scratch) {
    const struct winograd_args *a = arguments;
    (void)scratch;
    for (int patch = tile * patches_across(a); patch < (tile + 1) * patches_across(a); patch++)
        transform_input_patch(a, patch, a->transformed + patch * (POSITIONS * a->position_stride));
}

/* Scratch holds the block's products, its transformed input unless that is shared, and the pixel table. */
static void KERNEL(winograd)(const void *arguments, int tile, void *scratch) {
    const struct winograd_args *a = arguments;
    const struct range patches = part_of(patch_count(a), a->patch_blocks, tile % a->patch_blocks);
    const struct range groups =
        part_of(divide_up(a->output.channels, a->group_columns), a->column_blocks, tile / a->patch_blocks);
    const int rows = patches.end - patches.begin;
    const ptrdiff_t input_stride = POSITIONS * a->position_stride;
    const ptrdiff_t product_stride = POSITIONS * a->group_columns + LANES;

    float *products = scratch, *own_input = products + rows * product_stride;
    const float *input = a->transformed ? a->transformed + patches.begin * input_stride : own_input;
    const float **table = (const float **)(own_input + (a->transformed ? 0 : rows * input_stride));
    if (!a->transformed)
        for (int r = 0; r < rows; r++) transform_input_patch(a, patches.begin + r, own_input + r * input_stride);

    struct gemm g = {.pixels = table, .rows = rows, .taps = 1, .depth = a->input.channels,
                     .bias = a->zeros, .slope = 1, .output_stride = product_stride};
    for (int group = groups.begin; group < groups.end; group++) {
        const int first = group * a->group_columns;
        const struct range channels = {first, min_int(first + a->group_columns, a->output.channels)};
        const int columns = round_up(channels.end - first, LANES);
        g.weights = a->weights + (ptrdiff_t)first * POSITIONS * g.depth;
        for (int position = 0; position < POSITIONS; position++) {
            for (int r = 0; r < rows; r++) table[r] = input + r * input_stride + position * a->position_stride;
            for (int column = 0; column < columns; column += TILE_COLUMNS) {
                g.columns = min_int(TILE_COLUMNS, columns - column);
                g.output = products + position * a->group_columns + column;
                KERNEL(gemm)(&g);
                g.weights += panel_size(&g);
            }
        }
        for (int r = 0; r < rows; r++)
            transform_output_patch(a, patches.begin + r, products + r * product_stride, channels);
    }
}
