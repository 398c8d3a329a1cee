#include "simd_avx2.h"

#define TABLE avx2_table
#include "table.inc"
