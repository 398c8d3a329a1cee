#include "simd_neon_half.h"

#define TABLE armv82_half_table
#include "table.inc"
