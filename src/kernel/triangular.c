/* DTRMV and DTRSV for an upper triangle: size^2 operations, on LANES columns at a time.
 * A zero on the diagonal makes a solution infinite or NaN. */
#include "kernel/internal.h"

/* The block on the diagonal at column j, with zeros below its diagonal. */
typedef struct {
    vector lines[LANES]; /* its columns or its rows, without the diagonal */
    vector diagonal;     /* ones past the triangle's end */
} diagonal_block;

ALWAYS_INLINE diagonal_block load_block(pl_triangle r, size_t j, size_t count, bool by_rows)
{
    diagonal_block block = {.diagonal = broadcast(1) - keep_first(broadcast(1), count)};
    UNROLLED_FOR (size_t i = 0; i < LANES; i++)
        if (i < count) {
            vector column = load_partial(r.data + (j + i) * r.stride + j, i + 1, PURELIN_F64);
            block.lines[i] = keep_first(column, i);
            block.diagonal =
                (vector)((lane_mask)block.diagonal | ((lane_mask)column & ~mask_first(i)));
        }
    if (by_rows)
        transpose(block.lines);
    return block;
}

ALWAYS_INLINE vector multiply_block(const diagonal_block *block, vector x)
{
    vector sums[2] = {block->diagonal * x};
    UNROLLED_FOR (size_t i = 0; i < LANES; i++)
        sums[i % 2] = multiply_add(block->lines[i], broadcast(x[i]), sums[i % 2]);
    return sums[0] + sums[1];
}

ALWAYS_INLINE vector solve_block(const diagonal_block *block, vector x, bool by_rows)
{
    vector inverse = 1 / block->diagonal;
    UNROLLED_FOR (size_t step = 0; step < LANES - 1; step++) {
        size_t i = by_rows ? step : LANES - 1 - step;
        x = multiply_add(block->lines[i] * -inverse[i], broadcast(x[i]), x);
    }
    return x * inverse;
}

/* The dot products of x with the columns above the diagonal block. */
ALWAYS_INLINE vector dot_above(pl_triangle r, size_t j, size_t count, const double *x)
{
    vector sums[LANES] = {};
    if (!j)
        return sums[0];
    for (size_t p = 0; p < j; p += LANES) {
        UNROLLED_FOR (size_t i = 0; i < LANES; i++)
            if (i < count)
                sums[i] = multiply_add(load(r.data + (j + i) * r.stride + p), load(x + p), sums[i]);
    }
    return sum_each(sums);
}

/* Adds to x multiples of the columns above the diagonal block. */
ALWAYS_INLINE void add_above(pl_triangle r, size_t j, size_t count, vector factors, double *x)
{
    for (size_t p = j; p;) {
        p -= LANES;
        vector sums[2] = {load(x + p)};
        UNROLLED_FOR (size_t i = 0; i < LANES; i++)
            if (i < count)
                sums[i % 2] = multiply_add(load(r.data + (j + i) * r.stride + p),
                                           broadcast(factors[i]), sums[i % 2]);
        store(x + p, sums[0] + sums[1]);
    }
}

ALWAYS_INLINE void apply_columns(pl_triangle r, pl_triangular_op op, size_t j, size_t count,
                                 double *x)
{
    diagonal_block block =
        load_block(r, j, count, op == PL_TRMV_TRANSPOSED || op == PL_TRSV_TRANSPOSED);
    vector part = load_partial(x + j, count, PURELIN_F64);
    if (op == PL_TRMV) {
        add_above(r, j, count, part, x);
        part = multiply_block(&block, part);
    } else if (op == PL_TRMV_TRANSPOSED) {
        part = multiply_block(&block, part) + dot_above(r, j, count, x);
    } else if (op == PL_TRSV) {
        part = solve_block(&block, part, false);
        add_above(r, j, count, -part, x);
    } else {
        part = solve_block(&block, part - dot_above(r, j, count, x), true);
    }
    if (count == LANES)
        store(x + j, part);
    else
        store_partial(x + j, part, count);
}

ALWAYS_INLINE void apply_blocks(pl_triangle r, pl_triangular_op op, double *x)
{
    size_t blocks = pl_ceil_div(r.size, LANES);
    for (size_t b = 0; b < blocks; b++) {
        size_t j = (pl_runs_backward(op) ? blocks - 1 - b : b) * LANES;
        if (j + LANES <= r.size)
            apply_columns(r, op, j, LANES, x);
        else
            apply_columns(r, op, j, r.size - j, x);
    }
}

void apply_triangle(pl_triangle r, pl_triangular_op op, double *x)
{
    UNROLLED_FOR (int constant = 0; constant < PL_TRIANGULAR_OP_COUNT; constant++)
        if (op == (pl_triangular_op)constant)
            apply_blocks(r, (pl_triangular_op)constant, x);
}
