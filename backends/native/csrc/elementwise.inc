/* Functions of single values that could not be fused into a convolution, and copies. */
#include <math.h>

INLINE void activate_plane(struct plane p, struct activation a, enum activation_kind kind) {
    const int whole = p.first.step == 1 ? p.columns & -LANES : 0;
    for (int r = 0; r < p.rows; r++) {
        const real *input = row_of(p.first, r);
        real *output = row_of(p.output, r);
        for (int c = 0; c < whole; c += LANES)
            vec_store(output + c, activate(vec_load(input + c), kind, a.first, a.second));
        for (int c = whole; c < p.columns; c += LANES) {
            const vec x = load_at(p.first, r, c, p.columns);
            store_up_to(output + c, activate(x, kind, a.first, a.second), p.columns - c);
        }
    }
}

static void KERNEL(activate)(const void *arguments, int tile, void *scratch) {
    const struct activate_args *a = arguments;
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        SPECIALISE(kind, a->activation.kind, ACTIVATION_KINDS, activate_plane(p, a->activation, kind));
}

enum { PICTURE_CHANNELS = 3 };

/* With a constant count, the compiler makes vector code of this. */
INLINE void interleave(real *restrict to, const real *restrict from, ptrdiff_t plane_stride, int count) {
    for (int i = 0; i < count; i++)
        UNROLL for (int c = 0; c < PICTURE_CHANNELS; c++) to[i * PICTURE_CHANNELS + c] = from[c * plane_stride + i];
}

static __attribute__((noinline)) void interleave_picture(real *restrict to, const real *restrict from,
                                                         ptrdiff_t plane_stride, int pixels) {
    for (; pixels >= LINE_VALUES; pixels -= LINE_VALUES, from += LINE_VALUES, to += PICTURE_CHANNELS * LINE_VALUES)
        interleave(to, from, plane_stride, LINE_VALUES);
    interleave(to, from, plane_stride, pixels);
}

INLINE void gather_row(real *to, const real *from, ptrdiff_t step, int count) {
    _Pragma("GCC unroll 8") for (int i = 0; i < count; i++) to[i] = from[i * step];
}

INLINE void transpose_square(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride) {
    vec lines[LANES], zipped[LANES];
    UNROLL for (int i = 0; i < LANES; i++) lines[i] = vec_load_and_step(&from, from_stride);
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLL for (int i = 0; i < LANES / 2; i++) vec_zip(lines[i], lines[i + LANES / 2], zipped + 2 * i);
        UNROLL for (int i = 0; i < LANES; i++) lines[i] = zipped[i];
    }
    UNROLL for (int i = 0; i < LANES; i++) vec_store_and_step(&to, to_stride, lines[i]);
}

/* Copies from an input whose rows lie side by side. Neither side is shorter than a vector, so the last squares can
 * overlap those before them. A block of columns fills whole cache lines of the output. */
static __attribute__((noinline)) void KERNEL(transpose)(struct cursor output, struct cursor input, int rows,
                                                        int columns) {
    finish_stores();
    for (int block = 0; block < columns; block += 2 * LINE_VALUES)
        for (int r = 0; r < rows; r += LANES)
            for (int c = block; c < min_int(block + 2 * LINE_VALUES, columns); c += LANES) {
                const int top = min_int(r, rows - LANES), left = min_int(c, columns - LANES);
                transpose_square(row_of(output, top) + left, output.row_stride, input.data + top + left * input.step,
                                 input.step);
            }
}

/* A copy that reads nothing beyond its input, and turns it in blocks that stay in the first-level cache. */
static void KERNEL(transfer)(const void *arguments, int tile, void *scratch) {
    enum { BLOCK_COLUMNS = 32 };
    (void)scratch;
    FOR_EACH_PLANE(p, arguments, tile) {
        const ptrdiff_t step = p.first.step;
        if (step == 1 && p.columns == PICTURE_CHANNELS)
            for (int r = 0; r < p.rows; r++)
                memcpy(row_of(p.output, r), row_of(p.first, r), PICTURE_CHANNELS * sizeof(real));
        else if (step == 1)
            for (int r = 0; r < p.rows; r++) memcpy(row_of(p.output, r), row_of(p.first, r), p.columns * sizeof(real));
        else if (p.columns == PICTURE_CHANNELS && p.output.row_stride == p.columns && p.first.row_stride == 1)
            interleave_picture(p.output.data, p.first.data, step, p.rows);
        else if (p.first.row_stride == 1 && min_int(p.rows, p.columns) >= LANES)
            KERNEL(transpose)(p.output, p.first, p.rows, p.columns);
        else
            for (int c = 0; c < p.columns; c += BLOCK_COLUMNS)
                for (int r = 0; r < p.rows; r++)
                    gather_row(row_of(p.output, r) + c, row_of(p.first, r) + c * step, step,
                               min_int(BLOCK_COLUMNS, p.columns - c));
    }
}

#ifdef HAS_FLOATS
INLINE void activate_values(struct activation a, float factor, float *values, int count, enum activation_kind kind) {
    _Pragma("GCC unroll 4") for (const float *end = values + count; values < end; values += LANES)
        vec_store(values, activate(vec_load(values), kind, a.first, a.second) * factor);
}

static void KERNEL(activate_block)(const struct activation *a, float factor, float *values, int count) {
    SPECIALISE(kind, a->kind, ACTIVATION_KINDS, activate_values(*a, factor, values, count, kind));
}
#else
static void KERNEL(narrow)(const void *arguments, int tile, void *scratch) {
    (void)scratch;
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0; r < p.rows; r++) {
            const real *input = row_of(p.first, r);
            int c = 0;
            for (; p.first.step == 2 && c + LANES <= p.columns; c += LANES)
                vec_store(row_of(p.output, r) + c, vec_load_floats((const float *)input + c));
            for (; c < p.columns; c++) row_of(p.output, r)[c] = *(const float *)(input + c * p.first.step);
        }
}

static void KERNEL(widen)(const void *arguments, int tile, void *scratch) {
    (void)scratch;
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0; r < p.rows; r++) {
            float *output = (float *)row_of(p.output, r);
            int c = 0;
            for (; c + LANES <= p.columns; c += LANES)
                vec_store_floats(output + c, vec_keep_overflow(load_at(p.first, r, c, p.columns)));
            for (; c < p.columns; c++)
                output[c] = vec_keep_overflow(vec_splat(row_of(p.first, r)[c * p.first.step]))[0];
        }
}
#endif

static float negated(float x) { return -x; }
static float squared(float x) { return x * x; }
static float inverse_root(float x) { return 1 / sqrtf(x); }
static float inverse(float x) { return 1 / x; }
static float sign_of(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

static float (*const MATH_FUNCTIONS[])(float) = {
    [MATH_ABS] = fabsf,     [MATH_NEG] = negated,        [MATH_FLOOR] = floorf,       [MATH_CEIL] = ceilf,
    [MATH_SQUARE] = squared, [MATH_SQRT] = sqrtf,        [MATH_RSQRT] = inverse_root, [MATH_EXP] = expf,
    [MATH_LOG] = logf,      [MATH_SIN] = sinf,           [MATH_COS] = cosf,           [MATH_TAN] = tanf,
    [MATH_ASIN] = asinf,    [MATH_ACOS] = acosf,         [MATH_ATAN] = atanf,         [MATH_RECIPROCAL] = inverse,
    [MATH_TANH] = tanhf,    [MATH_LOG10] = log10f,       [MATH_ROUND] = nearbyintf,   [MATH_TRUNC] = truncf,
    [MATH_SIGN] = sign_of,  [MATH_EXPM1] = expm1f,       [MATH_SINH] = sinhf,         [MATH_ASINH] = asinhf,
    [MATH_COSH] = coshf,    [MATH_ACOSH] = acoshf,       [MATH_ATANH] = atanhf,       [MATH_LOG1P] = log1pf,
};

/* Transformers apply this to their largest tensors, so it alone has a vector form. */
static void erf_tile(const struct nest *nest, int tile) {
    FOR_EACH_PLANE(p, nest, tile)
        for (int r = 0; r < p.rows; r++)
            for (int c = 0; c < p.columns; c += LANES)
                store_up_to(row_of(p.output, r) + c, vec_erf(load_at(p.first, r, c, p.columns)), p.columns - c);
}

static void KERNEL(math)(const void *arguments, int tile, void *scratch) {
    const struct math_args *a = arguments;
    (void)scratch;
    if (a->function == MATH_ERF) {
        erf_tile(&a->nest, tile);
        return;
    }
    float (*const function)(float) = MATH_FUNCTIONS[a->function];
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r++)
            for (int c = 0; c < p.columns; c++) row_of(p.output, r)[c] = function(row_of(p.first, r)[c * p.first.step]);
}

INLINE vec combine(vec a, vec b, enum binary_function function) {
    switch (function) {
    case BINARY_ADD: return a + b;
    case BINARY_MUL: return a * b;
    case BINARY_MAX: return vec_max(b, a);
    case BINARY_MIN: return vec_min(b, a);
    case BINARY_SUB: return a - b;
    case BINARY_DIV: return a / b;
    default: return vec_leaky(a, b);
    }
}

static float log_of_exp_sum(float a, float b) { return fmaxf(a, b) + log1pf(expf(a == b ? 0 : -fabsf(a - b))); }
static float floored_quotient(float a, float b) { return floorf(a / b); }
static float is_greater(float a, float b) { return a > b; }
static float is_equal(float a, float b) { return a == b; }

static float (*const BINARY_FUNCTIONS[])(float, float) = {
    [BINARY_POW] = powf,
    [BINARY_ATAN2] = atan2f,
    [BINARY_FMOD] = fmodf,
    [BINARY_LOGADDEXP] = log_of_exp_sum,
    [BINARY_FLOORDIV] = floored_quotient,
    [BINARY_REMAINDER] = remainderf,
    [BINARY_GREATER] = is_greater,
    [BINARY_EQUAL] = is_equal,
};

INLINE void combine_plane(struct plane p, enum binary_function function) {
    const int whole = p.first.step == 1 && p.second.step == 1 ? p.columns & -LANES : 0;
    for (int r = 0; r < p.rows; r++) {
        const real *first = row_of(p.first, r), *second = row_of(p.second, r);
        real *output = row_of(p.output, r);
        for (int c = 0; c < whole; c += LANES)
            vec_store(output + c, combine(vec_load(first + c), vec_load(second + c), function));
        for (int c = whole; c < p.columns; c += LANES) {
            const vec x = load_at(p.first, r, c, p.columns), y = load_at(p.second, r, c, p.columns);
            store_up_to(output + c, combine(x, y, function), p.columns - c);
        }
    }
}

static void KERNEL(binary)(const void *arguments, int tile, void *scratch) {
    const struct binary_args *a = arguments;
    float (*const scalar)(float, float) = BINARY_FUNCTIONS[a->function];
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile) {
        SPECIALISE(function, a->function, BINARY_POW, combine_plane(p, function));
        for (int r = 0; scalar && r < p.rows; r++)
            for (int c = 0; c < p.columns; c++)
                row_of(p.output, r)[c] =
                    scalar(row_of(p.first, r)[c * p.first.step], row_of(p.second, r)[c * p.second.step]);
    }
}
