/* Householder QR with column pivoting, in about 6 rows columns rank operations of BLAS 2.
 *
 * Column j is dependent once its remainder is within tolerance_j + sum |c_ij| tolerance_i, where
 * c_j are its coefficients on the pivots so far. The remainder is zeroed at that step, so the
 * rounding of a large column never mixes with the signal of a small one that comes later. */
#include "linalg/graded_qr.h"

#include <cblas.h>
#include <lapacke.h>

#include "util/accuracy.h"
#include "util/norm.h"

typedef struct {
    const pl_graded_matrix *matrix;
    size_t rank, max_rank;
    double *coefficients; /* [columns][max_rank] */
    double *tolerances;   /* [columns], scaled */
    double *work;
} factorization;

/* Deflates the dependent columns. Returns the next pivot, or SIZE_MAX if there is none. */
static size_t choose_pivot(const factorization *state, double margin)
{
    const pl_graded_matrix *matrix = state->matrix;
    size_t rank = state->rank, largest = SIZE_MAX, most_significant = SIZE_MAX;
    double max_size = 0, max_ratio = 0;
    for (size_t j = rank; j < matrix->columns; j++) {
        double *remainder = matrix->data + j * matrix->stride + rank,
               norm = pl_norm(remainder, matrix->rows - rank, 1), rounding = state->tolerances[j];
        const double *coefficients = state->coefficients + j * state->max_rank;
#pragma omp simd reduction(+ : rounding)
        for (size_t i = 0; i < rank; i++)
            rounding += fabs(coefficients[i]) * state->tolerances[i];
        if (norm <= rounding) {
            memset(remainder, 0, (matrix->rows - rank) * sizeof *remainder);
            continue;
        }
        double ratio = norm / rounding, size = norm / matrix->scale[matrix->order[j]];
        if (ratio >= margin && size > max_size) {
            largest = j;
            max_size = size;
        }
        if (ratio > max_ratio) {
            most_significant = j;
            max_ratio = ratio;
        }
    }
    return largest != SIZE_MAX ? largest : most_significant;
}

static void swap_columns(const factorization *state, size_t a, size_t b)
{
    const pl_graded_matrix *matrix = state->matrix;
    cblas_dswap((int)matrix->rows, matrix->data + a * matrix->stride, 1,
                matrix->data + b * matrix->stride, 1);
    cblas_dswap((int)state->rank, state->coefficients + a * state->max_rank, 1,
                state->coefficients + b * state->max_rank, 1);
    cblas_dswap(1, state->tolerances + a, 1, state->tolerances + b, 1);
    size_t input = matrix->order[a];
    matrix->order[a] = matrix->order[b];
    matrix->order[b] = input;
}

static void eliminate_column(const factorization *state)
{
    const pl_graded_matrix *matrix = state->matrix;
    size_t rank = state->rank, stride = matrix->stride, height = matrix->rows - rank;
    double *pivot = matrix->data + rank * (stride + 1), diagonal = *pivot, tau = 0;
    LAPACKE_dlarfg_work((int)height, &diagonal, pivot + 1, 1, &tau);
    *pivot = 1;
    LAPACKE_dlarfx_work(LAPACK_COL_MAJOR, 'L', (int)height,
                        (int)(matrix->columns + matrix->extra - rank - 1), pivot, tau,
                        pivot + stride, (int)stride, state->work);
    memset(pivot, 0, height * sizeof *pivot);
    *pivot = diagonal;
    const double *pivot_coefficients = state->coefficients + rank * state->max_rank;
    for (size_t j = rank + 1; j < matrix->columns; j++) {
        double *coefficients = state->coefficients + j * state->max_rank;
        coefficients[rank] = matrix->data[j * stride + rank] / diagonal;
        cblas_daxpy((int)rank, -coefficients[rank], pivot_coefficients, 1, coefficients, 1);
    }
}

bool pl_factor_graded(const pl_graded_matrix *matrix, double margin, size_t *rank)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t max_rank = pl_min(matrix->rows, matrix->columns);
    factorization state = {.matrix = matrix,
                           .max_rank = max_rank,
                           .coefficients = pl_arena_doubles(&arena, matrix->columns, max_rank),
                           .tolerances = pl_arena_doubles(&arena, matrix->columns, 1),
                           .work = pl_arena_doubles(&arena, matrix->columns + matrix->extra, 1)};
    if (arena.failed)
        return false;
    for (size_t j = 0; j < matrix->columns; j++) {
        size_t input = matrix->order[j];
        state.tolerances[j] =
            pl_fmax(matrix->tolerances[input] * matrix->scale[input], PL_ROUNDING);
    }
    for (; state.rank < max_rank; state.rank++) {
        size_t pivot = choose_pivot(&state, margin);
        if (pivot == SIZE_MAX)
            break;
        swap_columns(&state, state.rank, pivot);
        eliminate_column(&state);
    }
    *rank = state.rank;
    return true;
}
