#include "simd_neon.h"

#define TABLE neon_table
#include "table.inc"
