#include "simd_portable.h"

#define TABLE portable_table
#include "table.inc"
