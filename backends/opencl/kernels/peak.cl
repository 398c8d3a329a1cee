/* Only multiplies and adds, in as many independent chains as a small tile has. */

kernel void peak(WRITES(real, output), Sizes given) {
    const real factor = (real)(1.0f / given.turns);
    reals chains[4];
    UNROLLED for (int i = 0; i < 4; i++) chains[i] = (reals)(0, 1, 2, 3) + (real)(get_global_id(0) % 8 + 4 * i);
    for (int turn = 0; turn < given.turns; turn++) {
        UNROLLED for (int i = 0; i < MULTIPLIES_PER_TURN / LANES; i++) chains[i % 4] = chains[i % 4] * factor + factor;
    }
    const reals total = chains[0] + chains[1] + chains[2] + chains[3];
    output[output_at + get_global_id(0)] = total.x + total.y + total.z + total.w;
}
