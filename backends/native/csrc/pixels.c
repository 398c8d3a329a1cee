/* These loops gather single bytes, which vectors do not speed up, so one build serves every processor. */
#include "pixels.h"

enum { CELL_BITS = 3, CELL = 1 << CELL_BITS, UNIT_BITS = 8, UNIT = 1 << UNIT_BITS };

static inline int32_t blend(int32_t first, int32_t second, int weight, int whole) {
    return first * (whole - weight) + second * weight;
}

static inline uint8_t interpolate(const uint8_t *corner, ptrdiff_t across, ptrdiff_t down, int32_t x, int32_t y) {
    const int right = x & (UNIT - 1), below = y & (UNIT - 1);
    const int32_t upper = blend(corner[0], corner[across], right, UNIT);
    const int32_t lower = blend(corner[down], corner[down + across], right, UNIT);
    return (uint8_t)((blend(upper, lower, below, UNIT) + UNIT * UNIT / 2) >> 2 * UNIT_BITS);
}

static inline uint8_t sample(const struct channel *source, int32_t x, int32_t y, uint8_t fill) {
    const int32_t last_x = (source->width - 1) * UNIT, last_y = (source->height - 1) * UNIT;
    ptrdiff_t across = source->across, down = source->down;
    if (__builtin_expect((uint32_t)x >= (uint32_t)last_x || (uint32_t)y >= (uint32_t)last_y, 0)) {
        /* The outermost pixels reach half a pixel beyond their centres, and have no neighbour there. */
        if (x < -UNIT / 2 || y < -UNIT / 2 || x > last_x + UNIT / 2 || y > last_y + UNIT / 2) return fill;
        if (x < 0 || x >= last_x) x = x < 0 ? 0 : last_x, across = 0;
        if (y < 0 || y >= last_y) y = y < 0 ? 0 : last_y, down = 0;
    }
    const uint8_t *corner = source->first + (y >> UNIT_BITS) * source->down + (x >> UNIT_BITS) * source->across;
    return interpolate(corner, across, down, x, y);
}

void sightd_remap(const struct channel *source, const int32_t *mesh, int mesh_columns, uint8_t fill,
                  const struct channel *target) {
    /* Copies, since a byte that is stored might otherwise alias their fields. */
    const struct channel from = *source, to = *target;
    for (int row = 0; row < to.height; row++) {
        const int32_t *above = mesh + (ptrdiff_t)(row / CELL) * mesh_columns * 2, *below = above + mesh_columns * 2;
        const int down = row % CELL;
        uint8_t *line = to.first + row * to.down;
        for (int start = 0; start < to.width; start += CELL, above += 2, below += 2) {
            const int32_t x0 = blend(above[0], below[0], down, CELL), y0 = blend(above[1], below[1], down, CELL);
            const int32_t x1 = blend(above[2], below[2], down, CELL), y1 = blend(above[3], below[3], down, CELL);
            const int end = start + CELL < to.width ? start + CELL : to.width;
            int32_t x = x0 * CELL, y = y0 * CELL;
            for (int column = start; column < end; column++, x += x1 - x0, y += y1 - y0)
                line[column * to.across] = sample(&from, x >> 2 * CELL_BITS, y >> 2 * CELL_BITS, fill);
        }
    }
}

void sightd_look_up(const struct channel *source, const uint8_t *table, const struct channel *target) {
    const struct channel from = *source, to = *target;
    for (int row = 0; row < to.height; row++) {
        const uint8_t *in = from.first + row * from.down;
        uint8_t *out = to.first + row * to.down;
#pragma GCC unroll 4
        for (int column = 0; column < to.width; column++) out[column * to.across] = table[in[column * from.across]];
    }
}

enum { FLOW_RADIUS = 3, FLOW_SIDE = 2 * FLOW_RADIUS + 1, WIDE_SIDE = FLOW_SIDE + 2, FLOW_ROUNDS = 6, FLOW_DAMPING = 50 };

static inline int within(int index, int length) {
    return index < 0 ? 0 : index < length ? index : length - 1;
}

/* Samples a square round x and y, bilinearly. Beyond the picture, its outermost pixels repeat. */
static void sample_patch(const struct channel *picture, float x, float y, int radius, float patch[][WIDE_SIDE]) {
    /* In this order, NaN becomes 0. */
    x = x > 0 ? (x < picture->width - 1 ? x : picture->width - 1) : 0;
    y = y > 0 ? (y < picture->height - 1 ? y : picture->height - 1) : 0;
    const int left = (int)x - radius, top = (int)y - radius, side = 2 * radius + 1;
    const float right = x - (int)x, below = y - (int)y;
    ptrdiff_t columns[WIDE_SIDE + 1];
    for (int column = 0; column <= side; column++)
        columns[column] = within(left + column, picture->width) * picture->across;
    float above[WIDE_SIDE];
    for (int row = 0; row <= side; row++) {
        const uint8_t *line = picture->first + within(top + row, picture->height) * picture->down;
        for (int column = 0; column < side; column++) {
            const float value = line[columns[column]] + (line[columns[column + 1]] - line[columns[column]]) * right;
            if (row) patch[row - 1][column] = above[column] + (value - above[column]) * below;
            above[column] = value;
        }
    }
}

void sightd_refine_flow(const struct channel *before, const struct channel *after, const float *points, float *shifts,
                        int count) {
    for (; count--; points += 2, shifts += 2) {
        float wide[WIDE_SIDE][WIDE_SIDE], moved[FLOW_SIDE][WIDE_SIDE];
        float across[FLOW_SIDE][FLOW_SIDE], down[FLOW_SIDE][FLOW_SIDE];
        double xx = FLOW_DAMPING, xy = 0, yy = FLOW_DAMPING;
        sample_patch(before, points[0], points[1], FLOW_RADIUS + 1, wide);
        for (int row = 0; row < FLOW_SIDE; row++)
            for (int column = 0; column < FLOW_SIDE; column++) {
                const float x = across[row][column] = (wide[row + 1][column + 2] - wide[row + 1][column]) / 2;
                const float y = down[row][column] = (wide[row + 2][column + 1] - wide[row][column + 1]) / 2;
                xx += x * x, xy += x * y, yy += y * y;
            }
        for (int round = 0; round < FLOW_ROUNDS; round++) {
            float x = 0, y = 0;
            sample_patch(after, points[0] + shifts[0], points[1] + shifts[1], FLOW_RADIUS, moved);
            for (int row = 0; row < FLOW_SIDE; row++)
                for (int column = 0; column < FLOW_SIDE; column++) {
                    const float error = wide[row + 1][column + 1] - moved[row][column];
                    x += error * across[row][column], y += error * down[row][column];
                }
            shifts[0] += (yy * x - xy * y) / (xx * yy - xy * xy);
            shifts[1] += (xx * y - xy * x) / (xx * yy - xy * xy);
        }
    }
}
