/* Kernels in which an output draws on other places of its input than its own. */

/* Rows that are rearranged together, few enough to stay in the first-level cache. */
enum { PICKED_ROWS = 16 };

INLINE vec fold_lanes(vec v, enum binary_function function) {
    UNROLL for (int distance = LANES / 2; distance; distance /= 2) {
        ints partners;
        UNROLL for (int lane = 0; lane < LANES; lane++) partners[lane] = lane ^ distance;
        v = combine(v, vec_pick(v, v, partners), function);
    }
    return v;
}

/* Folds values that lie side by side, at least a vector of them. */
INLINE real reduce_run(const real *input, int depth, enum binary_function function) {
    vec total = vec_load(input);
    int k = LANES;
    for (; k + LANES <= depth; k += LANES) total = combine(total, vec_load(input + k), function);
    total = fold_lanes(total, function);
    for (; k < depth; k++) total = combine(total, vec_splat(input[k]), function);
    return total[0];
}

INLINE void reduce_plane(struct plane p, int depth, ptrdiff_t depth_stride, enum binary_function function) {
    if (depth_stride == 1 && depth >= LANES) {
        for (int r = 0; r < p.rows; r++)
            for (int c = 0; c < p.columns; c++)
                row_of(p.output, r)[c] = reduce_run(row_of(p.first, r) + c * p.first.step, depth, function);
        return;
    }
    for (int r = 0; r < p.rows; r++)
        for (int c = 0; c < p.columns; c += LANES) {
            const real *input = row_of(p.first, r) + c * p.first.step;
            vec total = load_spaced(input, p.first.step, p.columns - c);
            for (int k = 1; k < depth; k++)
                total = combine(total, load_spaced(input + k * depth_stride, p.first.step, p.columns - c), function);
            store_up_to(row_of(p.output, r) + c, total, p.columns - c);
        }
}

static void KERNEL(reduce)(const void *arguments, int tile, void *scratch) {
    const struct depth_args *a = arguments;
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        SPECIALISE(function, a->function, BINARY_MIN + 1, reduce_plane(p, a->depth, a->depth_stride, function));
}

struct tap {
    int32_t place;
    float weight;
};

static void KERNEL(resample)(const void *arguments, int tile, void *scratch) {
    const struct depth_args *a = arguments;
    const int depth = a->depth;
    const ptrdiff_t depth_stride = a->depth_stride;
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r++) {
            const struct tap *tap = (const struct tap *)row_of(p.second, r);
            const real *input = row_of(p.first, r);
            real *output = row_of(p.output, r);
            int c = 0;
            if (depth == 2 && p.first.step == 1) {
                const real *one = input + tap[0].place * depth_stride, *other = input + tap[1].place * depth_stride;
                const vec weights[] = {vec_splat(tap[0].weight), vec_splat(tap[1].weight)};
                for (; c + LANES <= p.columns; c += LANES)
                    vec_store(output + c, vec_fma(vec_load(one + c) * weights[0], vec_load(other + c), weights[1]));
            }
            for (; c < p.columns; c += LANES) {
                vec total = vec_splat(-0.0f);
                for (int k = 0; k < depth; k++) {
                    const real *from = input + c * p.first.step + tap[k].place * depth_stride;
                    total = vec_fma(total, load_spaced(from, p.first.step, p.columns - c), vec_splat(tap[k].weight));
                }
                store_up_to(output + c, total, p.columns - c);
            }
        }
}

/* Along each row. Scratch holds one row, in whole vectors. */
static void KERNEL(softmax)(const void *arguments, int tile, void *scratch) {
    const struct nest *nest = arguments;
    const int columns = nest->sizes[COLUMN_AXIS], last = (columns - 1) / LANES * LANES;
    real *row = scratch;
    ints used;
    for (int lane = 0; lane < LANES; lane++) used[lane] = last + lane < columns ? lane : -1;

    FOR_EACH_PLANE(p, nest, tile)
        for (int r = 0; r < p.rows; r++) {
            const vec tail = vec_pick(vec_splat(-INFINITY), load_at(p.first, r, last, columns), used);
            vec highest = tail;
            for (int c = 0; c < last; c += LANES) {
                const vec x = load_at(p.first, r, c, columns);
                vec_store(row + c, x);
                highest = vec_max(highest, x);
            }
            highest = fold_lanes(highest, BINARY_MAX);
            vec total = vec_exp(tail - highest);
            vec_store(row + last, total);
            for (int c = 0; c < last; c += LANES) {
                const vec power = vec_exp(vec_load(row + c) - highest);
                vec_store(row + c, power);
                total += power;
            }
            const vec share = vec_splat(1) / fold_lanes(total, BINARY_ADD);
            for (int c = 0; c < columns; c += LANES)
                store_up_to(row_of(p.output, r) + c, vec_load(row + c) * share, columns - c);
        }
}

/* Scratch holds one panel of the second operand, then a pointer to each row of the first. */
static void KERNEL(matmul)(const void *arguments, int tile, void *scratch) {
    static const real zeros[TILE_COLUMNS];
    const struct depth_args *a = arguments;
    real *panel = scratch;
    const real **rows = (const real **)(panel + (ptrdiff_t)a->depth * TILE_COLUMNS);

    FOR_EACH_PLANE(p, &a->nest, tile) {
        struct gemm g = {.pixels = rows, .rows = p.rows, .taps = 1, .depth = a->depth, .weights = panel,
                         .bias = zeros, .output_stride = p.output.row_stride};
        for (int r = 0; r < p.rows; r++) rows[r] = row_of(p.first, r);
        for (int column = 0; column < p.columns; column += TILE_COLUMNS) {
            g.columns = min_int(TILE_COLUMNS, p.columns - column);
            g.output = p.output.data + column;
            const int width = round_up(g.columns, LANES);
            const struct cursor second = {p.second.data + column * p.second.step, 1, p.second.step};
            const bool turns = a->depth_stride == 1 && a->depth >= LANES && g.columns == width;
            if (turns) KERNEL(transpose)((struct cursor){panel, width, 1}, second, a->depth, width);
            real *packed = panel;
            for (int k = 0; k < a->depth && !turns; k++)
                for (int c = column; c < column + g.columns; c += LANES, packed += LANES) {
                    const real *from = p.second.data + k * a->depth_stride + c * p.second.step;
                    vec_store(packed, load_spaced(from, p.second.step, p.columns - c));
                }
            KERNEL(gemm)(&g);
        }
    }
}

/* With a constant count, the compiler makes vector code of this. */
INLINE void zip_vectors(real *restrict to, const real *restrict even, const real *restrict odd) {
    for (int i = 0; i < LANES; i++) to[2 * i] = even[i], to[2 * i + 1] = odd[i];
}

/* Takes values from the two operands in turn. A row of each is at least one vector long. */
static void KERNEL(zip)(const void *arguments, int tile, void *scratch) {
    (void)scratch;
    FOR_EACH_PLANE(p, arguments, tile)
        for (int r = 0; r < p.rows; r++) {
            const real *even = row_of(p.first, r), *odd = row_of(p.second, r);
            real *output = row_of(p.output, r);
            const ptrdiff_t last = p.columns / 2 - LANES;
            _Pragma("GCC unroll 4") for (ptrdiff_t c = 0; c < last; c += LANES)
                zip_vectors(output + 2 * c, even + c, odd + c);
            zip_vectors(output + 2 * last, even + last, odd + last);
        }
}

enum { PICK_OPERAND, PICK_OFFSET, PICK_LANES, PICK_FIELDS = PICK_LANES + LANES };

INLINE struct cursor picked_cursor(struct plane p, const int32_t *entry) {
    struct cursor cursor = entry[PICK_OPERAND] ? p.second : p.first;
    cursor.data += entry[PICK_OFFSET];
    return cursor;
}

INLINE ints picked_lanes(const int32_t *entry) { return ints_load(entry + PICK_LANES); }

/* One vector of some rows. The first two loads are all that a shuffle of two groups needs. */
INLINE void pick_vector(struct plane p, struct range rows, int column, const int32_t *entries, int loads) {
    const struct cursor one = picked_cursor(p, entries), other = picked_cursor(p, entries + PICK_FIELDS);
    const ints one_lanes = picked_lanes(entries), other_lanes = picked_lanes(entries + PICK_FIELDS);
    const int32_t *end = entries + loads * PICK_FIELDS;
    for (int r = rows.begin; r < rows.end; r++) {
        vec v = vec_pick(vec_splat(0), vec_load(row_of(one, r)), one_lanes);
        v = vec_pick(v, vec_load(row_of(other, r)), other_lanes);
        for (const int32_t *entry = entries + 2 * PICK_FIELDS; entry < end; entry += PICK_FIELDS)
            v = vec_pick(v, vec_load(row_of(picked_cursor(p, entry), r)), picked_lanes(entry));
        store_up_to(row_of(p.output, r) + column, v, p.columns - column);
    }
}

static void KERNEL(pick)(const void *arguments, int tile, void *scratch) {
    const struct pick_args *a = arguments;
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r += PICKED_ROWS) {
            const int32_t *entries = a->table;
            for (int c = 0; c < p.columns; c += LANES, entries += a->loads * PICK_FIELDS)
                pick_vector(p, (struct range){r, min_int(r + PICKED_ROWS, p.rows)}, c, entries, a->loads);
        }
}

INLINE ptrdiff_t place_of(float index, int depth) {
    if (index < 0) index += depth;
    return index >= 0 && index < depth ? (ptrdiff_t)index : 0;
}

static void KERNEL(gather)(const void *arguments, int tile, void *scratch) {
    const struct depth_args *a = arguments;
    (void)scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r++) {
            const real *input = row_of(p.first, r), *indices = row_of(p.second, r);
            real *output = row_of(p.output, r);
            if (p.second.step) {
                for (int c = 0; c < p.columns; c++)
                    output[c] = input[c * p.first.step + place_of(indices[c * p.second.step], a->depth) * a->depth_stride];
                continue;
            }
            input += place_of(*indices, a->depth) * a->depth_stride;
            for (int c = 0; c < p.columns; c += LANES)
                store_up_to(output + c, load_spaced(input + c * p.first.step, p.first.step, p.columns - c), p.columns - c);
        }
}

/* A number above 0 that is greater for a greater value, and among equal values for an earlier index. */
INLINE uint64_t rank_of(float value, int index) {
    uint32_t bits;
    value += 0.0f; /* -0 becomes 0 */
    memcpy(&bits, &value, sizeof bits);
    bits = value != value ? 0 : bits >> 31 ? ~bits : bits | 1u << 31;
    return (uint64_t)bits << 32 | (uint32_t)~index;
}

/* Replaces the least of a heap. */
static void sift_down(uint64_t *heap, int count, uint64_t rank) {
    int at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= rank) break;
        heap[at] = heap[child];
    }
    heap[at] = rank;
}

/* Scratch holds a heap of the best ranks so far. */
static void KERNEL(top_k)(const void *arguments, int tile, void *scratch) {
    const struct depth_args *a = arguments;
    uint64_t *heap = scratch;
    FOR_EACH_PLANE(p, &a->nest, tile)
        for (int r = 0; r < p.rows; r++) {
            memset(heap, 0, p.columns * sizeof *heap);
            for (int k = 0; k < a->depth; k++) {
                const uint64_t rank = rank_of(row_of(p.first, r)[k * a->depth_stride], k);
                if (rank > heap[0]) sift_down(heap, p.columns, rank);
            }
            for (int left = p.columns - 1; left >= 0; left--) {
                row_of(p.output, r)[left * p.output.step] = (float)(uint32_t)~heap[0];
                sift_down(heap, left, heap[left]);
            }
        }
}
