/* Functions of whole vectors: the activations and their parts. NaN stays NaN in every activation. */

INLINE vec vec_clip(vec v, float low, float high) { return vec_min(vec_splat(high), vec_max(vec_splat(low), v)); }

/* 2^n times a minimax polynomial of what is left: within 3e-7 in floats. It ends in infinity, but not in zero. */
INLINE vec vec_exp(vec x) {
    /* Adding this leaves a value's whole part, with the exponent's bias, in its lowest bits. */
    const vec rounder = vec_splat((3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS);
    x = vec_clip(x, (1 - EXPONENT_BIAS) * 0.693f, (EXPONENT_BIAS + 1) * 0.694f);
    const vec shifted = vec_fma(rounder, x, vec_splat(1.44269504f)), n = shifted - rounder;
    const vec r = vec_fma(vec_fma(x, n, vec_splat(-0.693359375f)), n, vec_splat(2.12194440e-4f));
    vec p = vec_splat(0.166676362f);
    if (MANTISSA_BITS > 10) p = vec_fma(p, r, vec_fma(vec_splat(0.0418979294f), r, vec_splat(0.00829031453f)));
    p = vec_fma(vec_splat(0.499991495f), r, p);
    p = vec_fma(vec_splat(0.999999707f), r, p);
    return (vec)(((ints)shifted & (2 * EXPONENT_BIAS + 1)) << MANTISSA_BITS) * vec_fma(vec_splat(1), r, p);
}

/* 1 / (1 + 2^n * 2^r), where 2^r is a minimax quotient, which shares the division. That is within 5e-7 in floats,
 * and within the last bit in halves. */
INLINE vec vec_sigmoid(vec x) {
    const vec rounder = vec_splat((3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS);
    const vec power = vec_clip(x * vec_splat(-1.44269504f), -EXPONENT_BIAS, EXPONENT_BIAS + 1);
    const vec shifted = power + rounder, r = power - (shifted - rounder);
    vec even = vec_splat(2.9074f), odd = r;
    if (MANTISSA_BITS > 10) even = vec_fma(vec_splat(25.039115f), r, r), odd = r * vec_splat(8.6778417f);
    const vec above = even + odd, below = even - odd;
    return below / vec_fma(below, above, (vec)((ints)shifted << MANTISSA_BITS));
}

/* Formula 7.1.26 of Abramowitz and Stegun: within 5e-7 in floats. */
INLINE vec vec_erf(vec x) {
    const vec one = vec_splat(1), t = one / vec_fma(one, vec_max(-x, x), vec_splat(0.3275911f));
    vec p = vec_fma(vec_splat(-1.453152027f), t, vec_splat(1.061405429f));
    p = vec_fma(vec_splat(1.421413741f), t, p);
    p = vec_fma(vec_splat(-0.284496736f), t, p);
    p = vec_fma(vec_splat(0.254829592f), t, p);
    /* Bounding the exponent keeps the product clear of subnormal numbers, which are slow. */
    const vec magnitude = one - p * t * vec_exp(vec_max(vec_splat(-20), -x * x));
    return (vec)((ints)magnitude ^ ((ints)x & (ints)vec_splat(-0.0f)));
}

/* In halves an infinity is an overflow, which must reach the outputs. As NaN it outlasts every activation. */
INLINE vec vec_keep_overflow(vec x) { return MANTISSA_BITS > 10 ? x : vec_fma(x, x, vec_splat(0)); }

INLINE vec activate(vec x, enum activation_kind kind, float first, float second) {
    const vec two = vec_splat(2);
    /* A swish has x as a factor, and so keeps an overflow by itself. */
    if (kind > ACTIVATION_LEAKY && kind != ACTIVATION_SWISH && kind != ACTIVATION_HARD_SWISH) x = vec_keep_overflow(x);
    switch (kind) {
    case ACTIVATION_LEAKY: return vec_leaky(x, vec_splat(first));
    case ACTIVATION_CLIP: return vec_clip(x, first, second);
    case ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case ACTIVATION_SWISH: return x * vec_sigmoid(x);
    case ACTIVATION_MISH: {
        /* tanh(log(1 + e)) is n / (n + 2), and 1 to the last bit before n overflows. */
        const vec e = vec_exp(vec_min(vec_splat(EXPONENT_BIAS / 3), x)), n = e * (e + two);
        return x * (n / (n + two));
    }
    case ACTIVATION_HARD_SIGMOID: return vec_clip(vec_fma(vec_splat(second), x, vec_splat(first)), 0, 1);
    case ACTIVATION_HARD_SWISH: return x * vec_clip(vec_fma(vec_splat(second), x, vec_splat(first)), 0, 1);
    case ACTIVATION_QUANTIZED: {
        /* A sum of this size has no bits left for a fraction. */
        const vec rounder = vec_splat(3 << (MANTISSA_BITS - 1));
        return ((vec_clip(x / vec_splat(first), -128 - second, 127 - second) + rounder) - rounder) * vec_splat(first);
    }
    default: return x;
    }
}

/* A leaky activation whose slope is from 0 to 1, in fewer instructions. */
INLINE vec vec_gentle_leaky(vec x, vec slope) { return vec_max(x * slope, x); }
