/* A work-item's tile of sums: ROWS pixels by QUADS fours of output channels.
 *
 * Halves are multiplied and added as halves, at twice the rate, but only for a short run. Sums of runs are floats.
 */

#include "quads.h"

#define EACH_ROW(i) UNROLLED for (int i = 0; i < ROWS; i++)
#define EACH_QUAD(j) UNROLLED for (int j = 0; j < QUADS; j++)

#define DECLARE_SUMS          \
    floats sums[ROWS][QUADS]; \
    EACH_ROW(i) EACH_QUAD(j) sums[i][j] = 0

#if HALVES
#define BEGIN_RUN           \
    reals run[ROWS][QUADS]; \
    EACH_ROW(i) EACH_QUAD(j) run[i][j] = 0
#define END_RUN EACH_ROW(i) EACH_QUAD(j) sums[i][j] += convert_float4(run[i][j])
#else
#define run sums
#define BEGIN_RUN
#define END_RUN
#endif

#define MULTIPLY_CHANNEL(PIXEL, WEIGHT, k, lane)            \
    if (k < LIVE_CHANNELS) EACH_QUAD(j) {                   \
        const reals weight = WEIGHT(k, j);                  \
        EACH_ROW(i) run[i][j] += PIXEL(i).lane * weight;    \
    }

/* PIXEL(i) is four input channels of row i, and WEIGHT(k, j) the weights of the kth of them for quad j. */
#define MULTIPLY_QUAD(PIXEL, WEIGHT)      \
    MULTIPLY_CHANNEL(PIXEL, WEIGHT, 0, x) \
    MULTIPLY_CHANNEL(PIXEL, WEIGHT, 1, y) \
    MULTIPLY_CHANNEL(PIXEL, WEIGHT, 2, z) \
    MULTIPLY_CHANNEL(PIXEL, WEIGHT, 3, w)
