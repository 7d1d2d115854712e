/* u' (L D L')^-1 u for many rows u and many unit bidiagonal L, which lie along the lanes.
 * Forward substitution, in 5 operations for each element of u and each L. */
#include "kernel/internal.h"

enum { ROWS = 6 };

void quadratic_forms(pl_dense_rows rows, const double *subdiagonals, const double *inverses,
                     size_t stride, double *out)
{
    for (size_t first = 0; first < rows.count; first += ROWS) {
        const double *u[ROWS];
        UNROLLED_FOR (size_t i = 0; i < ROWS; i++)
            u[i] = rows.data + pl_min(first + i, rows.count - 1) * rows.stride;
        for (size_t g = 0; g < stride; g += LANES) {
            vector solved[ROWS] = {}, sums[ROWS] = {};
            for (size_t j = 0; j < rows.columns; j++) {
                vector factor = load(subdiagonals + j * stride + g),
                       inverse = load(inverses + j * stride + g);
                UNROLLED_FOR (size_t i = 0; i < ROWS; i++) {
                    solved[i] = multiply_add(factor, solved[i], broadcast(u[i][j]));
                    sums[i] = multiply_add(solved[i] * inverse, solved[i], sums[i]);
                }
            }
            UNROLLED_FOR (size_t i = 0; i < ROWS; i++)
                store(out + pl_min(first + i, rows.count - 1) * stride + g, sums[i]);
        }
    }
}
