/* Any convolution, with a work-group's block of each matrix staged in local memory.
 *
 * The next DEPTH quads of input channels are fetched while these are multiplied, so a step needs one barrier.
 * SLICES sets of work-items share out each step, which keeps a device busy on few outputs.
 */

#include "matrix.h"

#define ITEMS (GROUP_X * GROUP_Y * SLICES)
#define BLOCK_ROWS (GROUP_Y * ROWS)
#define BLOCK_QUADS (GROUP_X * QUADS)
/* Odd, so that neighbouring rows fall into different banks. */
#define ROW_PITCH (DEPTH | 1)
#define PIXEL_QUADS (BLOCK_ROWS * DEPTH)
#define WEIGHT_QUADS (4 * DEPTH * BLOCK_QUADS)
#define STAGE_QUADS (BLOCK_ROWS * ROW_PITCH + WEIGHT_QUADS)
#define TURNS(count) ((count + ITEMS - 1) / ITEMS)
/* Shares `count` places out among the work-items. */
#define EACH_PLACE(count) \
    UNROLLED for (int turn = 0; turn < TURNS(count); turn++) if (count % ITEMS == 0 || PLACE < count)
#define PLACE (turn * ITEMS + item)

#define FETCH(step)                                                                                  \
    {                                                                                                \
        const int tap = WINDOWED ? (step) / chunks : 0, start = ((step) - tap * chunks) * DEPTH;     \
        const bool whole = s.share_quads % DEPTH == 0;                                               \
        const int tap_y = tap / s.kernel_width, tap_x = tap - tap_y * s.kernel_width;                \
        EACH_PLACE(PIXEL_QUADS) {                                                                    \
            const int four = start + PLACE % DEPTH, offset = offset_of(&s, corners[turn], tap_x, tap_y); \
            next_pixels[turn] = 0;                                                                   \
            if (whole || four < s.share_quads) next_pixels[turn] = load_pixel(&s, input, offset, first_quad + four); \
        }                                                                                            \
        EACH_PLACE(WEIGHT_QUADS) {                                                                   \
            const int channel = 4 * start + PLACE / BLOCK_QUADS;                                     \
            const int column = min(first_column + (int)(PLACE % BLOCK_QUADS), s.column_quads - 1);   \
            next_weights[turn] = 0;                                                                  \
            if (whole || channel < 4 * s.share_quads)                                                \
                next_weights[turn] = weights[tap * tap_pitch + channel * s.column_quads + column];   \
        }                                                                                            \
    }

#define PIXEL(i) pixels[i]
#define WEIGHT(k, j) stage[(4 * four + k) * BLOCK_QUADS + j * GROUP_X + x]

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm_local(MATRIX_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    local floats memory[LOCAL_BYTES / sizeof(floats)];

    /* Pairs of neighbours share a weight and the next pair the pixels, which lets NVIDIA merge their local loads. */
    const uint item = get_local_id(0) % ITEMS, in_slice = item % (GROUP_X * GROUP_Y);
    const int x = in_slice / 2 % GROUP_X, y = in_slice / (2 * GROUP_X) * 2 + in_slice % 2;
    const int slice = item / (GROUP_X * GROUP_Y);
    const int first_column = (uint)get_global_id(0) / ITEMS * BLOCK_QUADS, first_row = get_global_id(1) * BLOCK_ROWS;
    DECLARE_SHARE;
    const int chunks = (s.share_quads + DEPTH - 1) / DEPTH, steps = taps * chunks;

    int2 corners[TURNS(PIXEL_QUADS)];
    reals next_pixels[TURNS(PIXEL_QUADS)], next_weights[TURNS(WEIGHT_QUADS)];
    EACH_PLACE(PIXEL_QUADS) corners[turn] = corner_of(&s, first_row + PLACE / DEPTH);
    DECLARE_SUMS;

    FETCH(0)
    _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
        local reals *stage = (local reals *)memory + (step & 1) * STAGE_QUADS, *rows = stage + WEIGHT_QUADS;
        EACH_PLACE(PIXEL_QUADS) rows[PLACE / DEPTH * ROW_PITCH + PLACE % DEPTH] = next_pixels[turn];
        EACH_PLACE(WEIGHT_QUADS) stage[PLACE] = next_weights[turn];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step + 1 < steps) FETCH(step + 1)

        BEGIN_RUN;
        UNROLLED for (int turn = 0; turn < DEPTH / SLICES; turn++) {
            const int four = turn * SLICES + slice;
            reals pixels[ROWS];
            EACH_ROW(i) pixels[i] = rows[(i * GROUP_Y + y) * ROW_PITCH + four];
            MULTIPLY_QUAD(PIXEL, WEIGHT)
        }
        END_RUN;
    }

#if SLICES == 1
    EACH_ROW(i) EACH_QUAD(j) PUT_SUM(first_row + i * GROUP_Y + y, first_column + j * GROUP_X + x, sums[i][j])
#else
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW(i) EACH_QUAD(j) memory[(slice * BLOCK_ROWS + i * GROUP_Y + y) * BLOCK_QUADS + j * GROUP_X + x] = sums[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_PLACE(BLOCK_ROWS * BLOCK_QUADS) {
        floats sum = memory[PLACE];
        UNROLLED for (int other = 1; other < SLICES; other++) sum += memory[other * BLOCK_ROWS * BLOCK_QUADS + PLACE];
        const int pixel = first_row + PLACE / BLOCK_QUADS, four = first_column + PLACE % BLOCK_QUADS;
        PUT_SUM(pixel, four, sum)
    }
#endif
}
