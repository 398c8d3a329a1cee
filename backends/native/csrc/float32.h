/* For the tables whose values are floats. These also activate the sums of int8 layers. */
#pragma once

#define HAS_FLOATS

typedef float real;

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
