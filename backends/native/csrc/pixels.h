/* The loops that work on a camera's frames. imaging/pixel_kernels.py is their reference. cffi reads this file too. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* One channel of a picture. The strides are in bytes, and may be negative. */
struct channel {
    uint8_t *first;
    ptrdiff_t down, across;
    int height, width;
};

#pragma GCC visibility push(default)

/* `mesh` holds the source's x and y, in 256ths of a pixel, for every 8th pixel of the target and one past its edges. */
void sightd_remap(const struct channel *source, const int32_t *mesh, int mesh_columns, uint8_t fill,
                  const struct channel *target);
void sightd_look_up(const struct channel *source, const uint8_t *table, const struct channel *target);
/* `points` and `shifts` hold an x and a y for each of `count` points. The shifts are improved in place. */
void sightd_refine_flow(const struct channel *before, const struct channel *after, const float *points, float *shifts,
                        int count);

#pragma GCC visibility pop
