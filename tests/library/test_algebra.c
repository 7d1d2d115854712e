/* Every instruction set's triangular and dense-row kernels against BLAS, at every tile edge.
 * Small integers, and powers of two on the diagonal, make every step exact. */
#include <cblas.h>

#include "linalg/triangular.h"
#include "support.h"
#include "util/matrix.h"

static pl_triangle make_exact_triangle(pl_arena *arena, size_t size, double below)
{
    pl_triangle r = {random_integers(arena, size * size), size, size};
    for (size_t j = 0; j < size; j++)
        for (size_t i = j; i < size; i++)
            r.data[j * size + i] = i > j ? below : (double)(1U << j % 3);
    return r;
}

static void check_solve(const pl_kernel *kernel, size_t size, size_t count)
{
    pl_arena arena = {};
    int n = (int)size;
    pl_triangle r = make_exact_triangle(&arena, size, 0);
    double *w = random_integers(&arena, size * count), *a = pl_arena_zeros(&arena, size, size),
           *b = pl_arena_zeros(&arena, size, count);
    cblas_dsyrk(CblasColMajor, CblasUpper, CblasTrans, n, n, 1, r.data, n, 0, a, n);
    cblas_dsymm(CblasColMajor, CblasLeft, CblasUpper, n, (int)count, 1, a, n, w, n, 0, b, n);
    for (size_t j = 0; j < size; j++)
        for (size_t i = j + 1; i < size; i++)
            a[j * size + i] = NAN;
    size_t threads = 1 + (size + count) % 3, zero_pivot = count % pl_max(size, 1);
    double *singular = pl_arena_memdup(&arena, a, size * size, sizeof *a),
           *work = pl_arena_doubles(&arena, threads, kernel->solve_work(size));
    assert_true(kernel->solve(&(pl_system){{a, size, size}, b, count, threads}, work));
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i <= j; i++)
            assert_close(a[j * size + i], r.data[j * size + i], 0);
    for (size_t i = 0; i < size * count; i++)
        assert_close(b[i], w[i], 0);

    singular[zero_pivot * (size + 1)] -= pow(r.data[zero_pivot * (size + 1)], 2);
    assert_false(kernel->solve(&(pl_system){{singular, size, size}, b, count, threads}, work));
    pl_arena_free(&arena);
}

static void check_trmv_and_trsv(const pl_kernel *kernel, size_t size, size_t count)
{
    pl_arena arena = {};
    bool transposed = count % 2;
    pl_triangle r = make_exact_triangle(&arena, size, NAN);
    double *x = random_integers(&arena, size),
           *actual = pl_arena_memdup(&arena, x, size, sizeof *x),
           *expected = pl_arena_memdup(&arena, x, size, sizeof *x);
    cblas_dtrmv(CblasColMajor, CblasUpper, transposed ? CblasTrans : CblasNoTrans, CblasNonUnit,
                (int)size, r.data, (int)size, expected, 1);
    kernel->apply_triangle(r, transposed ? PL_TRMV_TRANSPOSED : PL_TRMV, actual);
    for (size_t i = 0; i < size; i++)
        assert_close(actual[i], expected[i], 0);
    kernel->apply_triangle(r, transposed ? PL_TRSV_TRANSPOSED : PL_TRSV, actual);
    for (size_t i = 0; i < size; i++)
        assert_close(actual[i], x[i], 0);
    pl_arena_free(&arena);
}

static void check_dense_rows(const pl_kernel *kernel, size_t columns, size_t count)
{
    pl_arena arena = {};
    size_t stride = columns + PL_PAD, k = 1 + columns % 11;
    int q = (int)count, m = (int)columns;
    double *f = random_integers(&arena, count * stride),
           *factors = random_integers(&arena, k * count);
    for (size_t i = 0; i < count * stride; i++)
        f[i] = i % stride < columns ? f[i] : NAN;
    pl_dense_rows rows = {f, count, columns, stride};

    double *actual = random_integers(&arena, k * columns),
           *expected = pl_arena_memdup(&arena, actual, k * columns, sizeof *actual);
    kernel->add_combinations(rows, factors, k, actual, columns);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)k, m, q, 1, factors, q, f,
                (int)stride, 1, expected, m);
    kernel->add_squares(rows, actual);
    for (size_t j = 0; j < columns; j++)
        expected[j] += cblas_ddot(q, f + j, (int)stride, f + j, (int)stride);
    for (size_t i = 0; i < k * columns; i++)
        assert_close(actual[i], expected[i], 0);

    actual = random_integers(&arena, count * count);
    expected = pl_arena_memdup(&arena, actual, count * count, sizeof *actual);
    kernel->add_row_products(rows, actual, count);
    cblas_dsyrk(CblasColMajor, CblasUpper, CblasTrans, q, m, 1, f, (int)stride, 1, expected, q);
    for (size_t j = 0; j < count; j++)
        for (size_t i = 0; i <= j; i++)
            assert_close(actual[j * count + i], expected[j * count + i], 0);
    pl_arena_free(&arena);
}

static void check_edge_sizes(void (*check)(const pl_kernel *, size_t, size_t))
{
    static const size_t counts[] = {1, 2, 3, 8, 13, 25, 26, 50};
    for (size_t isa = 0; pl_kernel_at(isa); isa++) {
        for (size_t size = 1; size <= 75; size++)
            for (size_t i = 0; i < COUNT(counts); i++)
                check(pl_kernel_at(isa), size, counts[i]);
        check(pl_kernel_at(isa), 201, 131);
        check(pl_kernel_at(isa), 517, 6);
    }
}

TEST(solving_recovers_the_factor_and_the_weights)
{
    check_edge_sizes(check_solve);
}

TEST(trmv_equals_blas_and_trsv_inverts_it)
{
    check_edge_sizes(check_trmv_and_trsv);
}

TEST(dense_row_products_equal_blas)
{
    check_edge_sizes(check_dense_rows);
}

/* Ones on and just above the diagonal have the singular values 2 cos(j pi / (2 size + 1)). */
TEST(extreme_singular_values_are_estimated_at_any_scale)
{
    static const double scales[] = {1, 1e-140, 1e140};
    for (size_t size = 1; size < 2000; size = 3 * size + 1)
        for (size_t s = 0; s < COUNT(scales); s++) {
            pl_arena arena = {};
            pl_triangle r = {pl_arena_zeros(&arena, size, size), size, size};
            for (size_t j = 0; j < size; j++)
                r.data[j * size + j] = r.data[j * size + (j ? j - 1 : 0)] = scales[s];
            pl_singular_range range =
                pl_estimate_singular_range(r, pl_arena_doubles(&arena, size, 1), 1);
            double angle = M_PI / (double)(2 * size + 1);
            assert_close(log(range.max / (2 * scales[s] * cos(angle))), 0, log(1.5));
            assert_close(log(range.min / (2 * scales[s] * cos((double)size * angle))), 0, log(2));
            pl_arena_free(&arena);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(solving_recovers_the_factor_and_the_weights),
        cmocka_unit_test(trmv_equals_blas_and_trsv_inverts_it),
        cmocka_unit_test(dense_row_products_equal_blas),
        cmocka_unit_test(extreme_singular_values_are_estimated_at_any_scale),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
