/* int8 tensors, whose levels a kernel handles as whole floats.
 *
 * A layer's numbers come in a table, so that one binary serves many layers: what becomes of each of the 256 levels,
 * then the bits of the scale and the zero point of the result, and of each input.
 */

#define TABLE_LEVELS 256

static float scale_of(global const int *table, int tensor) {
    return as_float(table[TABLE_LEVELS + 2 * tensor]);
}

static float zero_point_of(global const int *table, int tensor) {
    return as_float(table[TABLE_LEVELS + 2 * tensor + 1]);
}

static floats dequantized(floats x, global const int *table, int tensor) {
#pragma OPENCL FP_CONTRACT OFF
    return (x - zero_point_of(table, tensor)) * scale_of(table, tensor);
}

static floats looked_up(floats x, global const int *table) {
    const VECTOR(int) at = CONVERT(int, x) + TABLE_LEVELS / 2;
#if LANES == 1
    return table[at];
#else
    return convert_float4((int4)(table[at.s0], table[at.s1], table[at.s2], table[at.s3]));
#endif
}

/* These take NaN to the lowest level, so that it cannot index beyond the table. */
static floats rounded_even(floats x, global const int *table) {
    return looked_up(fmin(fmax(rint(x) + zero_point_of(table, 0), -128.0f), 127.0f), table);
}

static floats rounded_away(floats x, global const int *table) {
    return looked_up(fmin(fmax(round(x), -127.0f), 127.0f), table);
}
