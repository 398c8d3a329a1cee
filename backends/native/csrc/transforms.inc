/* Winograd's transforms along one axis, for any size. All sizes are constants, so only the arithmetic is left.
 *
 * With n points, a product of polynomials is taken at pairs +p and -p, at infinity and, for an even n, at zero,
 * in that order. The weights' polynomial is divided by p at each pair, and that and the Lagrange divisors are
 * made up for in the outputs, which keeps the weights' transform short.
 * winograd.py transforms weights for the same points.
 */

enum { MOST_SPAN = 9, MOST_OUTPUTS = 6, MOST_TAPS = 5 };

struct form {
    int outputs, taps, stride;
};

static const struct form FORMS[] = {
    [WINOGRAD_F2_3] = {2, 3, 1}, [WINOGRAD_F4_3] = {4, 3, 1}, [WINOGRAD_F5_3] = {5, 3, 1},
    [WINOGRAD_F6_3] = {6, 3, 1}, [WINOGRAD_F4_5] = {4, 5, 1}, [WINOGRAD_F4_3_HALVING] = {4, 3, 2},
};
enum { FORM_COUNT = sizeof FORMS / sizeof *FORMS };

/* How many inputs a patch reads along one axis, and how many products it takes. */
INLINE int span_of(struct form f) { return (f.outputs - 1) * f.stride + f.taps; }

/* At a stride of 2, the even inputs meet the outer taps as a Winograd product of two taps. Each odd input meets
 * the middle tap as it is, so those positions, which come last, share one weight. */
INLINE int points_of(struct form f) { return f.stride == 1 ? span_of(f) : f.outputs + 1; }
INLINE int weight_span_of(struct form f) { return points_of(f) + f.stride - 1; }

/* Points and their inverses round far better than 1, 2 and 3. */
INLINE double point(int pairs, int j) {
    static const double POINTS[][3] = {{1}, {0.70710678118654752, 1.41421356237309505}, {0.5, 1, 2}};
    return POINTS[pairs - 1][j];
}

/* The coefficient of y^k in the product of (y - p^2) over all pairs but `skipped`. */
INLINE double coefficient(int pairs, int skipped, int k) {
    double c[5] = {0, 1};
    UNROLL for (int j = 0; j < pairs; j++)
        UNROLL for (int i = 4; i > 0; i--)
            if (j != skipped) c[i] = c[i - 1] - c[i] * point(pairs, j) * point(pairs, j);
    return c[k + 1];
}

INLINE double power_of(double x, int exponent) {
    double result = 1;
    UNROLL for (int i = 0; i < exponent; i++) result *= x;
    return result;
}

INLINE vec plus_times(vec sum, vec x, double factor) {
    if (factor == 1 || factor == -1) return factor > 0 ? sum + x : sum - x;
    return vec_fma(sum, x, vec_splat(factor));
}

/* That product's coefficients against every second value of `d`. */
INLINE vec against_product(const vec *d, int step, int pairs, int skipped) {
    const int degree = pairs - (skipped >= 0);
    vec sum = d[2 * degree * step];
    UNROLL for (int k = 0; k < degree; k++) sum = plus_times(sum, d[2 * k * step], coefficient(pairs, skipped, k));
    return sum;
}

INLINE void transform_inputs(struct form f, const vec *d, vec *t) {
    const int n = points_of(f), pairs = (n - 1) / 2, has_zero = n % 2 == 0, step = f.stride;
    UNROLL for (int j = 0; j < pairs; j++) {
        const vec even = against_product(d + (has_zero + 1) * step, step, pairs, j);
        const vec odd = against_product(d + has_zero * step, step, pairs, j);
        t[2 * j] = plus_times(even, odd, point(pairs, j));
        t[2 * j + 1] = plus_times(even, odd, -point(pairs, j));
    }
    t[2 * pairs] = against_product(d + has_zero * step, step, pairs, -1);
    if (has_zero) t[n - 1] = against_product(d, step, pairs, -1);
    UNROLL for (int i = n; i < span_of(f); i++) t[i] = d[2 * (i - n) + 1];
}

INLINE void transform_weights(struct form f, const vec *g, vec *t) {
    const int n = points_of(f), pairs = (n - 1) / 2, taps = divide_up(f.taps, f.stride), step = f.stride;
    UNROLL for (int j = 0; j < pairs; j++) {
        const double p = point(pairs, j);
        vec even = g[0] * vec_splat(1 / p), odd = g[step];
        UNROLL for (int k = 2; k < taps; k += 2) even = plus_times(even, g[k * step], power_of(p, k - 1));
        UNROLL for (int k = 3; k < taps; k += 2) odd = plus_times(odd, g[k * step], power_of(p, k - 1));
        t[2 * j] = even + odd;
        t[2 * j + 1] = even - odd;
    }
    t[2 * pairs] = g[f.taps - 1];
    if (n % 2 == 0) t[n - 1] = g[0];
    if (f.stride > 1) t[n] = g[1];
}

INLINE void transform_products(struct form f, const vec *m, const real *bias, bool is_biased, vec *y) {
    const int n = points_of(f), pairs = (n - 1) / 2, has_zero = n % 2 == 0;
    UNROLL for (int j = 0; j < pairs; j++) {
        const double p = point(pairs, j);
        double divisor = 2 * power_of(p, has_zero);
        UNROLL for (int other = 0; other < pairs; other++)
            if (other != j) divisor *= p * p - point(pairs, other) * point(pairs, other);
        const vec sum = m[2 * j] + m[2 * j + 1], difference = m[2 * j] - m[2 * j + 1];
        UNROLL for (int i = 0; i < f.outputs; i++) {
            const vec term = (i + has_zero) % 2 ? sum : difference;
            const double factor = power_of(p, i) / divisor;
            if (j == 0) {
                /* Adding to -0 costs nothing. */
                y[i] = is_biased ? vec_load_again(bias) : vec_splat(-0.0f);
                if (i == f.outputs - 1) y[i] += m[2 * pairs];
            }
            if (j == 0 && !is_biased && i < f.outputs - 1)
                y[i] = term * vec_splat(factor);
            else
                y[i] = plus_times(y[i], term, factor);
        }
    }
    if (has_zero) y[0] = plus_times(y[0], m[n - 1], 1 / coefficient(pairs, -1, 0));
    UNROLL for (int i = n; i < span_of(f); i++) y[i - n] += m[i];
}
