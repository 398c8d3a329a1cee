/* Only multiplies and adds, in as many independent chains as a small tile has. */

#define CHAINS 8

kernel void peak(WRITES(real, output), Sizes given) {
    const real factor = (real)(1.0f / given.turns);
    reals chains[CHAINS], total = 0;
    UNROLLED for (int i = 0; i < CHAINS; i++) chains[i] = (reals)(0, 1, 2, 3) + (real)(get_global_id(0) % 8 + 4 * i);
    for (int turn = 0; turn < given.turns; turn++) {
        UNROLLED for (int i = 0; i < MULTIPLIES_PER_TURN / LANES; i++)
            chains[i % CHAINS] = chains[i % CHAINS] * factor + factor;
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) total += chains[i];
    output[output_at + get_global_id(0)] = total.x + total.y + total.z + total.w;
}
