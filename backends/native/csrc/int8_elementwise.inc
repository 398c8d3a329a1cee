/* Loops over int8 tensors of any layout: conversions, tables, sums, products and copies. */

/* Up to LANES levels, as the floats that they stand for. */
INLINE void load_dequantized(floats *x, struct cursor cursor, int row, int column, int columns, struct levels levels) {
    ints wide[TILE_VECTORS];
    widen(wide, load_at(cursor, row, column, columns));
    UNROLL for (int v = 0; v < TILE_VECTORS; v++)
        x[v] = __builtin_convertvector(wide[v] - levels.zero_point, floats) * levels.scale;
}

static void KERNEL(dequantize)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    const struct int8_args *a = arguments;
    const struct levels levels = a->first;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r++)
            for (int c = 0; c < p.columns; c += LANES) {
                floats x[TILE_VECTORS];
                load_dequantized(x, p.first, r, c, p.columns, levels);
                real *to = row_of(p.output, r) + c * sizeof(float);
                UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    if (c + LANES <= p.columns)
                        vec_store(to + v * LANES, (vec)x[v]);
                    else if (c + v * SUM_LANES < p.columns)
                        store_floats(to + v * LANES, x[v], p.columns - c - v * SUM_LANES);
            }
}

enum source { FLOATS_MULTIPLIED, FLOATS_DIVIDED, LEVELS_ADDED, LEVELS_MULTIPLIED };

INLINE void stage_row(const struct int8_args *a, const struct plane *p, int row, struct range columns, float *to,
                      enum source source) {
    const float scale = a->scale;
    if (source == FLOATS_MULTIPLIED || source == FLOATS_DIVIDED) {
        const ptrdiff_t step = p->first.step;
        const real *from = row_of(p->first, row) + columns.begin * step;
        const int count = columns.end - columns.begin;
        if (step != sizeof(float)) {
            for (int c = 0; c < count; c++) memcpy(to + c, from + c * step, sizeof(float));
            from = (const real *)to;
        }
        _Pragma("GCC unroll 4") for (size_t at = 0; at < count * sizeof(float); at += LANES) {
            const floats x = (floats)vec_load(from + at);
            vec_store((real *)to + at, (vec)(source == FLOATS_DIVIDED ? x / scale : x * scale));
        }
        return;
    }
    const struct levels first = a->first, second = a->second;
    for (int c = columns.begin; c < columns.end; c += LANES) {
        floats x[TILE_VECTORS], y[TILE_VECTORS];
        load_dequantized(x, p->first, row, c, columns.end, first);
        load_dequantized(y, p->second, row, c, columns.end, second);
        UNROLL for (int v = 0; v < TILE_VECTORS; v++, to += SUM_LANES)
            vec_store((real *)to, (vec)((source == LEVELS_ADDED ? x[v] + y[v] : x[v] * y[v]) / scale));
    }
}

INLINE void round_tile(const struct int8_args *a, int tile, enum source source) {
    struct stage stage;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int c = 0; c < p.columns; c += STAGED_VALUES) {
            const int columns = min_int(STAGED_VALUES, p.columns - c), width = staged_width(columns);
            for (int r = 0, at_once = STAGED_VALUES / width; r < p.rows; r += at_once) {
                const struct staged_rows rows = {stage.values, row_of(p.output, r) + c, p.output.row_stride,
                                                 min_int(at_once, p.rows - r), columns};
                for (int i = 0; i < rows.rows; i++)
                    stage_row(a, &p, r + i, (struct range){c, c + columns}, stage.values + i * width, source);
                KERNEL(round_rows)(&a->rounding, &rows);
            }
        }
}

static void KERNEL(quantize)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    const struct int8_args *a = arguments;
    SPECIALISE(divides, a->function == BINARY_DIV, 2, round_tile(a, tile, FLOATS_MULTIPLIED + divides));
}

static void KERNEL(binary)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    const struct int8_args *a = arguments;
    SPECIALISE(multiplies, a->function == BINARY_MUL, 2, round_tile(a, tile, LEVELS_ADDED + multiplies));
}

static void KERNEL(look_up)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    const struct int8_args *a = arguments;
    FOR_EACH_PLANE(p, &a->nest, tile) {
        const level_table t = table_load(a->rounding.table);
        for (int r = 0; r < p.rows; r++)
            for (int c = 0; c < p.columns; c += LANES)
                store_up_to(row_of(p.output, r) + c, look_up(&t, load_at(p.first, r, c, p.columns)), p.columns - c);
    }
}

INLINE void copy_row(real *to, const real *from, ptrdiff_t step, int count) {
    if (step == 1)
        for (int c = 0; c < count; c += LANES) store_up_to(to + c, vec_load(from + c), count - c);
    else
        for (int c = 0; c < count; c++) to[c] = from[c * step];
}

static void KERNEL(copy)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0; r < p.rows; r++) copy_row(row_of(p.output, r), row_of(p.first, r), p.first.step, p.columns);
}

/* The second operand holds, for each output, how far its value lies from the first operand's. */
static void KERNEL(take)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0; r < p.rows; r++) {
            const int32_t *offsets = (const int32_t *)row_of(p.second, r);
            const real *from = row_of(p.first, r);
            real *to = row_of(p.output, r);
            if (p.second.step)
                for (int c = 0; c < p.columns; c++) to[c] = from[offsets[c]];
            else
                copy_row(to, from + *offsets, p.first.step, p.columns);
        }
}

/* With a constant count, the compiler makes vector code of this. */
INLINE void zip_block(real *restrict to, const real *restrict even, const real *restrict odd) {
    for (int i = 0; i < MIN_ZIPPED; i++) to[2 * i] = even[i], to[2 * i + 1] = odd[i];
}

/* Takes from two operands in turn. The last block overlaps the one before it. */
static void KERNEL(zip)(const void *arguments, int tile, __attribute__((unused)) void *scratch) {
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0, half = p.columns / 2; r < p.rows; r++)
            for (int c = 0; c < half; c += MIN_ZIPPED) {
                const int at = min_int(c, half - MIN_ZIPPED);
                zip_block(row_of(p.output, r) + 2 * at, row_of(p.first, r) + at, row_of(p.second, r) + at);
            }
}
