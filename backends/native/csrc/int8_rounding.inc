/* Every computed level is first a float in a stage: a small block that stays in the first-level cache. */

enum { STAGED_VALUES = STAGED_PIXELS * LANES };

/* The spare values are there to be read and written past the end. */
struct stage {
    _Alignas(64) float values[STAGED_VALUES + LANES];
};

/* Part of a tensor, and its place in a stage. */
struct staged_rows {
    const float *from;
    real *to;
    ptrdiff_t to_stride;
    int rows, columns;
};

INLINE int staged_width(int columns) { return round_up(columns, SUM_LANES); }

INLINE vec round_next(const real **from, int zero_point, const level_table *t, bool ties_away) {
    vec x[TILE_VECTORS];
    ints whole[TILE_VECTORS];
    *from = vec_load_row(x, *from, TILE_VECTORS);
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) whole[v] = nearest((floats)x[v], ties_away);
    vec levels = narrow(whole, ties_away ? LEVEL_OFFSET : zero_point);
    if (ties_away) levels = vec_max(levels, vec_splat(LEVEL_OFFSET - INT8_MAX));
    return t ? look_up(t, levels) : levels;
}

INLINE void round_rows_as(const struct rounding *rounding, struct staged_rows s, bool ties_away, bool has_table) {
    level_table loaded;
    if (has_table) loaded = table_load(rounding->table);
    const level_table *t = has_table ? &loaded : NULL;
    const int zero_point = rounding->zero_point, width = staged_width(s.columns);
    const real *from = (const real *)s.from;
    finish_stores();
    if (s.columns == LANES) {
        for (; s.rows; s.rows--) vec_store_and_step(&s.to, s.to_stride, round_next(&from, zero_point, t, ties_away));
        return;
    }
    /* Narrow rows that follow one another share vectors. */
    if (s.columns == width && s.to_stride == width) s.columns *= s.rows, s.rows = 1;
    for (; s.rows; s.rows--, s.from += width, s.to += s.to_stride) {
        from = (const real *)s.from;
        for (int c = 0; c < s.columns; c += LANES)
            store_up_to(s.to + c, round_next(&from, zero_point, t, ties_away), s.columns - c);
    }
}

static __attribute__((noinline)) void KERNEL(round_rows)(const struct rounding *rounding, const struct staged_rows *s) {
    SPECIALISE(form, 2 * (rounding->kind == ROUND_AWAY) + (rounding->table != NULL), 4,
               round_rows_as(rounding, *s, form / 2, form % 2));
}

INLINE void store_floats(real *to, floats x, int count) { store_up_to(to, (vec)x, count * (int)sizeof(float)); }

extern const struct kernel_table FLOAT_TABLE;

/* Activates a convolution's scaled sums, and stores them as levels or as floats. */
static void finish_stage(const struct int8_conv_args *a, struct stage *stage, ptrdiff_t pixel, int pixels, int channel,
                         int columns) {
    const struct tensor *output = &a->conv.output;
    const ptrdiff_t place = pixel * output->pixel_stride + channel, width = staged_width(columns);
    if (a->activation.kind || a->factor != 1)
        FLOAT_TABLE.activate_block(&a->activation, a->factor, stage->values, pixels * width);
    if (a->rounding.kind) {
        const struct staged_rows rows = {stage->values, output->data + place, output->pixel_stride, pixels, columns};
        KERNEL(round_rows)(&a->rounding, &rows);
        return;
    }
    const float *from = stage->values;
    float *to = (float *)output->data + place;
    const ptrdiff_t stride = output->pixel_stride;
    finish_stores();
    for (; pixels; pixels--, from += width, to += stride)
        if (columns == LANES)
            memcpy(to, from, LANES * sizeof(float));
        else
            for (int c = 0; c < columns; c += SUM_LANES)
                store_floats((real *)(to + c), (floats)vec_load((const real *)(from + c)), columns - c);
}
