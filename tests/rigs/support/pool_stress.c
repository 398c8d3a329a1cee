/* Each step reads what all tiles of the step before wrote, so a missing ordering is a race and a wrong sum. */
#include <stdio.h>

#include "kernels.h"

enum { STEPS = 12, TILES = 7, FRAMES = 400 };

static unsigned values[STEPS + 1][TILES];

static void add_previous(const void *arguments, int tile, void *scratch) {
    const int step = *(const int *)arguments;
    unsigned *sum = scratch;
    *sum = 0;
    for (int i = 0; i < TILES; i++) *sum += values[step][i];
    values[step + 1][tile] = *sum;
}

int main(void) {
    int numbers[STEPS];
    struct step steps[STEPS];
    unsigned growth = 1, scratch[8];
    for (int i = 0; i < STEPS; i++, growth *= TILES) {
        numbers[i] = i;
        steps[i] = (struct step){add_previous, &numbers[i], TILES};
    }
    for (int threads = 1; threads <= 8; threads *= 2) {
        struct pool *pool = sightd_pool_create(threads);
        for (unsigned frame = 1; frame <= FRAMES; frame++) {
            for (int i = 0; i < TILES; i++) values[0][i] = frame;
            /* Two programs take turns on the same threads. */
            const struct program program = {steps, frame % 2 ? STEPS : 1, (char *)scratch, sizeof *scratch};
            sightd_pool_run(pool, &program);
            for (int i = 0; i < TILES; i++)
                if (values[program.step_count][i] != frame * (frame % 2 ? growth : TILES)) return 1;
        }
        sightd_pool_destroy(pool);
    }
    puts("every sum is right");
}
