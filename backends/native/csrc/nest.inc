/* Walks through a tile's share of a `struct nest`, one plane of rows at a time. */

enum { ROW_AXIS = AXES - 2, COLUMN_AXIS = AXES - 1 };

struct cursor {
    real *data;
    ptrdiff_t row_stride, step;
};

struct plane {
    struct cursor output, first, second;
    int rows, columns;
    struct range left;
};

INLINE struct cursor cursor_at(const struct operand *operand, ptrdiff_t offset) {
    return (struct cursor){operand->data ? operand->data + offset : NULL, operand->strides[ROW_AXIS],
                           operand->strides[COLUMN_AXIS]};
}

/* The rows from left.begin to the end of their plane or of the tile. None when the tile is done. */
static struct plane plane_at(const struct nest *n, struct range left) {
    const int rows = min_int(left.end - left.begin, n->sizes[ROW_AXIS] - left.begin % n->sizes[ROW_AXIS]);
    ptrdiff_t output = 0, first = 0, second = 0;
    for (int axis = ROW_AXIS, rest = rows ? left.begin : 0; rest; rest /= n->sizes[axis--]) {
        const int at = rest % n->sizes[axis];
        output += at * n->output.strides[axis];
        first += at * n->first.strides[axis];
        second += at * n->second.strides[axis];
    }
    return (struct plane){cursor_at(&n->output, output), cursor_at(&n->first, first), cursor_at(&n->second, second),
                          rows, n->sizes[COLUMN_AXIS], {left.begin + rows, left.end}};
}

static struct plane first_plane(const struct nest *n, int tile) {
    int rows = 1;
    for (int axis = 0; axis <= ROW_AXIS; axis++) rows *= n->sizes[axis];
    return plane_at(n, part_of(rows, n->tiles, tile));
}

#define FOR_EACH_PLANE(p, nest, tile) for (struct plane p = first_plane(nest, tile); p.rows; p = plane_at(nest, p.left))

INLINE real *row_of(struct cursor cursor, int row) { return cursor.data + row * cursor.row_stride; }

/* Up to `count` values that lie `step` apart. The other lanes hold nothing of use. */
INLINE vec load_spaced(const real *from, ptrdiff_t step, int count) {
    if (__builtin_expect(step == 1, 1)) return vec_load(from);
    vec v = vec_splat(*from);
    if (step) UNROLL for (int lane = 1; lane < LANES; lane++) v[lane] = from[min_int(lane, count - 1) * step];
    return v;
}

INLINE vec load_at(struct cursor cursor, int row, int column, int columns) {
    return load_spaced(row_of(cursor, row) + column * cursor.step, cursor.step, columns - column);
}
