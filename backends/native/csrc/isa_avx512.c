#include "simd_avx512.h"

#define TABLE avx512_table
#include "table.inc"
