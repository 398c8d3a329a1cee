/* What every kernel uses. Before this stand a launch's definitions, and its sizes as `Sizes`.
 *
 * SIZES(given) is the kernel's argument, or constants in a build that is specialised for one layer.
 * REAL and OUT_REAL are the stored types, float or half. A work-item takes LANES values at once.
 */

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define UNROLLED _Pragma("unroll")

#if LANES == 1
#define VECTOR(type) type
#else
#define VECTOR(type) JOIN(type, LANES)
#endif
#define CONVERT(type, value) JOIN(convert_, VECTOR(type))(value)

typedef REAL real;
typedef VECTOR(REAL) reals;
typedef VECTOR(float) floats;

/* Tensors share one buffer, so each comes with its offset. */
#define READS(type, name) global const type *restrict name, int name##_at
#define WRITES(type, name) global type *restrict name, int name##_at

/* No activation or maximum drops a NaN, so unlike an infinity it reaches the outputs. */
static floats overflow_as_nan(floats x) {
    return sizeof(OUT_REAL) == 2 ? (fabs(x) > 65504.0f ? (floats)(NAN) : x) : x;
}

static VECTOR(OUT_REAL) narrowed(floats x) {
    return CONVERT(OUT_REAL, overflow_as_nan(x));
}

/* These need aligned addresses. NVIDIA's compiler would split a vloadn into single loads. */
static floats load_lanes(global const real *from) {
    return CONVERT(float, *(global const reals *)from);
}

static void store_lanes(global OUT_REAL *to, floats x) {
    *(global VECTOR(OUT_REAL) *)to = narrowed(x);
}

static floats larger(floats a, floats b) {
    return a > b || a != a ? a : b;
}

static floats smaller(floats a, floats b) {
    return a < b || a != a ? a : b;
}

static floats leaky(floats x, float slope) {
    return x < 0.0f ? x * slope : x;
}

static floats clip(floats x, float low, float high) {
    return x > high ? (floats)(high) : x < low ? (floats)(min(low, high)) : x;
}

static floats sigmoid(floats x) {
    return 1.0f / (1.0f + exp(-x));
}

static floats swish(floats x) {
    return x * sigmoid(x);
}

static floats mish(floats x) {
    const floats power = exp(fmin(x, 20.0f)), t = power * (power + 2.0f);
    return x * (t / (t + 2.0f));
}

static floats hard_sigmoid(floats x, float slope, float offset) {
    return clip(x * slope + offset, 0.0f, 1.0f);
}

static floats hard_swish(floats x, float slope, float offset) {
    return x * hard_sigmoid(x, slope, offset);
}

/* A GPU's division may be 2.5 units in the last place off, which rounding after it would turn into a whole one. */
static floats quotient(floats x, floats y) {
    const floats rough = x / y, better = rough + fma(-rough, y, x) / y;
    return isfinite(better) ? better : rough;
}

static floats quantized(floats x, float scale, float zero_point) {
    return rint(clip(quotient(x, (floats)(scale)), -128.0f - zero_point, 127.0f - zero_point)) * scale;
}
