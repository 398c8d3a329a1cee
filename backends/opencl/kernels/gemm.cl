/* Any convolution, with no local memory. Neighbours in a work-group share their loads through the cache. */

#include "matrix.h"

#define PIXEL(i) pixels[i]
#define WEIGHT(k, j) from[k * s.column_quads + columns[j]]

kernel void gemm(MATRIX_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    const int across = (s.column_quads + QUADS - 1) / QUADS;
    const int first_column = get_global_id(0), first_row = get_global_id(1) * ROWS;
    if (first_column >= across || first_row >= s.rows) return;
    DECLARE_SHARE;

    int columns[QUADS];
    int2 corners[ROWS];
    EACH_QUAD(j) columns[j] = min(first_column + j * across, s.column_quads - 1);
    EACH_ROW(i) corners[i] = corner_of(&s, first_row + i);
    DECLARE_SUMS;

    for (int tap = 0; tap < taps; tap++) {
        int offsets[ROWS];
        EACH_ROW(i) offsets[i] = offset_of(&s, corners[i], tap % s.kernel_width, tap / s.kernel_width);
        for (int start = 0; start < s.share_quads; start += DEPTH) {
            BEGIN_RUN;
            UNROLLED for (int step = 0; step < DEPTH; step++) {
                const int four = start + step;
                if (s.share_quads % DEPTH == 0 || four < s.share_quads) {
                    global const reals *from = weights + tap * tap_pitch + 4 * four * s.column_quads;
                    reals pixels[ROWS];
                    EACH_ROW(i) pixels[i] = load_pixel(&s, input, offsets[i], first_quad + four);
                    MULTIPLY_QUAD(PIXEL, WEIGHT)
                }
            }
            END_RUN;
        }
    }
    EACH_ROW(i) EACH_QUAD(j) PUT_SUM(first_row + i, first_column + j * across, sums[i][j])
}
