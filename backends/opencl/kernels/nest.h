/* Loops over tensors of any layout. Each work-item takes one place, and its operands move there by their strides.
 * The first two axes are the launch's own, and the others are folded into its third.
 */

#define AXES 6
#define NEST_OPERANDS WRITES(OUT_REAL, output), READS(real, first), READS(real, second), READS(int, table)

static int4 strides_of(const Sizes *s, int axis) {
    return (int4)(s->output[axis], s->first[axis], s->second[axis], s->table[axis]);
}

static int4 offsets_here(const Sizes *s) {
    int4 offsets = strides_of(s, 0) * (int)(get_global_id(0) * LANES) + strides_of(s, 1) * (int)get_global_id(1);
    int rest = get_global_id(2);
    UNROLLED for (int axis = 2; axis < AXES - 1; axis++) {
        if (rest < s->sides[axis]) return offsets + strides_of(s, axis) * rest;
        offsets += strides_of(s, axis) * (rest % s->sides[axis]);
        rest /= s->sides[axis];
    }
    return offsets + strides_of(s, AXES - 1) * rest;
}

#define MOVE_TO_PLACE                                                                  \
    if (get_global_id(0) * LANES >= s.sides[0] || get_global_id(1) >= s.sides[1]) return; \
    const int4 offsets = offsets_here(&s);                                             \
    output += output_at + offsets.s0;                                                  \
    first += first_at + offsets.s1;                                                    \
    second += second_at + offsets.s2;                                                  \
    table += table_at + offsets.s3

/* An operand whose first axis stretches has one value for all lanes. */
static floats load_operand(global const real *from, int stride) {
    return LANES == 1 || stride ? load_lanes(from) : (floats)((float)*from);
}
