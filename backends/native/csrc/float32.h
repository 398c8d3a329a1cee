/* For the tables whose values are floats. These also run int8 layers. */
#pragma once

#define HAS_WORDS

typedef float real;

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
