/* A frame's last launch leaves its number behind the results, which shows that they are not an earlier frame's. */

kernel void stamp(WRITES(uint, output), Sizes given) {
    output[output_at] = given.frame;
}
