/* Winograd's F(OUTPUTS, 3) along one axis, in place. Between the transforms, values are [position][patch][channel].
 *
 * The points are 0, ±1 and infinity for 2 outputs. For 4 they are 0, ±1/√2, ±√2 and infinity, which round far less
 * than ±1 and ±2. packing.py evaluates the weights at the same points.
 */

#define SPAN (OUTPUTS + 2)
#define EACH(i, count) UNROLLED for (int i = 0; i < count; i++)

#if OUTPUTS == 2

static void transform_input(floats *v, int step) {
    const floats d0 = v[0], d1 = v[step], d2 = v[2 * step], d3 = v[3 * step];
    v[0] = d2 - d0;
    v[step] = d2 + d1;
    v[2 * step] = d2 - d1;
    v[3 * step] = d3 - d1;
}

static void transform_output(floats *v, int step) {
    v[0] += v[step] + v[2 * step];
    v[step] += v[3 * step] - v[2 * step];
}

#else

static void transform_input(floats *v, int step) {
    const floats d0 = v[0], d1 = v[step], d2 = v[2 * step], d3 = v[3 * step], d4 = v[4 * step], d5 = v[5 * step];
    const floats near_even = d4 - 2.0f * d2, near_odd = M_SQRT1_2_F * (d3 - 2.0f * d1);
    const floats far_even = d4 - 0.5f * d2, far_odd = M_SQRT2_F * (d3 - 0.5f * d1);
    v[0] = d0 - 2.5f * d2 + d4;
    v[step] = near_even + near_odd;
    v[2 * step] = near_even - near_odd;
    v[3 * step] = far_even + far_odd;
    v[4 * step] = far_even - far_odd;
    v[5 * step] = d1 - 2.5f * d3 + d5;
}

static void transform_output(floats *v, int step) {
    const floats near_even = v[step] + v[2 * step], near_odd = M_SQRT1_2_F * (v[step] - v[2 * step]);
    const floats far_even = v[3 * step] + v[4 * step], far_odd = M_SQRT2_F * (v[3 * step] - v[4 * step]);
    v[0] += near_even + far_even;
    v[step] = near_odd + far_odd;
    v[2 * step] = 0.5f * near_even + 2.0f * far_even;
    v[3 * step] = 0.5f * near_odd + 2.0f * far_odd + v[5 * step];
}

#endif

#define DECLARE_PATCH                                                        \
    const int channel = get_global_id(0) * LANES, patch = get_global_id(1);  \
    if (channel >= s.channels || patch >= s.patches) return;                 \
    const int top = patch / s.patches_across * OUTPUTS, left = patch % s.patches_across * OUTPUTS
