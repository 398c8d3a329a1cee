/* What follows a convolution's sums: the bias, the activation and the residual add. */

#define RESIDUAL_NONE 0
#define RESIDUAL_FIRST 1
#define RESIDUAL_LAST 2

#define RESULT_OPERANDS READS(float, bias), READS(real, residual), WRITES(real, output)

static floats finished(floats sum, global const float *bias, floats residual) {
    floats x = HAS_BIAS ? sum + *(global const floats *)bias : sum;
    x = overflow_as_nan(RESIDUAL == RESIDUAL_FIRST ? x + residual : x);
    x = ACTIVATION;
    return RESIDUAL == RESIDUAL_LAST ? x + residual : x;
}
