/* X W' on 16-bit integers, with exact 32-bit sums: about three times as fast as on doubles. */
#include "kernel/internal.h"

enum {
    WIDTH = 2, /* vectors: by PL_INT16_ROWS, with the operands, the sums fill 16 registers */
    SUMS_PER_VECTOR = 2 * LANES,
};

/* Inlined into its loops, it would spill its sums. */
[[gnu::noinline]] static void multiply_tile(const pl_int16_product *job, size_t row, size_t output)
{
    size_t m = job->inputs;
    const int16_t *x = job->x + row * m, *weights = job->weights + pl_get_int16_index(m, output, 0);
    size_t stride = pl_get_int16_index(m, SUMS_PER_VECTOR, 0);
    vector sums[PL_INT16_ROWS][WIDTH] = {};
#pragma GCC unroll 2
    for (const int16_t *end = x + m; x < end; x += 2, weights += 2 * PL_INT16_BAND) {
        vector loaded[WIDTH] = {load(weights), load(weights + stride)};
        UNROLLED_FOR (size_t i = 0; i < PL_INT16_ROWS; i++) {
            uint32_t pair = 0;
            memcpy(&pair, x + i * m, sizeof pair);
            UNROLLED_FOR (size_t v = 0; v < WIDTH; v++)
                sums[i][v] = dot_int16((vector)(pair + (float_bits){}), loaded[v], sums[i][v]);
        }
    }
    UNROLLED_FOR (size_t i = 0; i < PL_INT16_ROWS; i++) {
        UNROLLED_FOR (size_t v = 0; v < WIDTH; v++)
            store(job->sums + (row + i) * job->outputs + output + v * SUMS_PER_VECTOR, sums[i][v]);
    }
}

void multiply_int16(const pl_int16_product *job)
{
    for (size_t output = 0; output < job->outputs; output += (size_t)WIDTH * SUMS_PER_VECTOR)
        for (size_t row = 0; row < job->rows; row += PL_INT16_ROWS)
            multiply_tile(job, row, output);
}
