/* The core recipe makes exactly its three calls. The linker routes them through these counters. */
#include <cblas.h>
#include <lapacke.h>

#include "support.h"

static struct {
    int dsyrk, dgemv, dgemm, dposv, right_hand_sides;
} calls;

typeof(cblas_dsyrk) __real_cblas_dsyrk, __wrap_cblas_dsyrk;
typeof(cblas_dgemv) __real_cblas_dgemv, __wrap_cblas_dgemv;
typeof(cblas_dgemm) __real_cblas_dgemm, __wrap_cblas_dgemm;
typeof(LAPACKE_dposv_work) __real_LAPACKE_dposv_work, __wrap_LAPACKE_dposv_work;

void __wrap_cblas_dsyrk(CBLAS_ORDER order, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
                        double alpha, const double *a, int lda, double beta, double *c, int ldc)
{
    calls.dsyrk++;
    __real_cblas_dsyrk(order, uplo, trans, n, k, alpha, a, lda, beta, c, ldc);
}

void __wrap_cblas_dgemv(CBLAS_ORDER order, CBLAS_TRANSPOSE trans, int m, int n, double alpha,
                        const double *a, int lda, const double *x, int incx, double beta, double *y,
                        int incy)
{
    calls.dgemv++;
    __real_cblas_dgemv(order, trans, m, n, alpha, a, lda, x, incx, beta, y, incy);
}

void __wrap_cblas_dgemm(CBLAS_ORDER order, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m,
                        int n, int k, double alpha, const double *a, int lda, const double *b,
                        int ldb, double beta, double *c, int ldc)
{
    calls.dgemm++;
    __real_cblas_dgemm(order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

int __wrap_LAPACKE_dposv_work(int layout, char uplo, int n, int columns, double *a, int lda,
                              double *b, int ldb)
{
    calls.dposv++;
    calls.right_hand_sides = columns;
    return __real_LAPACKE_dposv_work(layout, uplo, n, columns, a, lda, b, ldb);
}

TEST(cholesky_makes_three_calls)
{
    static const size_t shapes[][3] = {
        {5, 2, 1}, {100, 5, 1}, {100000, 7, 1}, {70000, 12, 4}, {900, 300, 2}};
    for (size_t i = 0; i < 2 * COUNT(shapes); i++) {
        size_t n = shapes[i / 2][0], m = shapes[i / 2][1], k = shapes[i / 2][2];
        double *x = random_numbers(n * m), *y = random_numbers(n * k);
        memset(&calls, 0, sizeof calls);
        fit_or_fail(
            (purelin_data){.x = purelin_row_major(x, n, m), .y = purelin_column_major(y, n, k)},
            OPTIONS(.solver = "cholesky", .no_bias = i % 2));
        assert_int_equal(calls.dsyrk, 1);
        assert_int_equal(calls.dgemv, k == 1);
        assert_int_equal(calls.dgemm, k > 1);
        assert_int_equal(calls.dposv, 1);
        assert_int_equal(calls.right_hand_sides, k);
        free(x);
        free(y);
    }
}

TEST(ordinary_data_takes_one_pass_and_one_dposv)
{
    enum { N = 50000, M = 40, K = 3 };
    double *x = random_numbers((size_t)N * M), *y = random_numbers((size_t)N * K);
    memset(&calls, 0, sizeof calls);
    assert_int_equal(fit_or_fail((purelin_data){.x = purelin_row_major(x, N, M),
                                                .y = purelin_row_major(y, N, K)},
                                 nullptr)
                         ->passes,
                     1);
    assert_int_equal(calls.dposv, 1);
    assert_int_equal(calls.right_hand_sides, K);
    free(x);
    free(y);
}

/* Unscaled, det A overflows; scaled, these correlated columns make it underflow. */
TEST(cramer_handles_determinant_overflow_and_underflow)
{
    enum { N = 400, M = 110 };
    double *x = random_numbers((size_t)N * M), y[N] = {};
    for (size_t i = 0; i < N; i++) {
        double common = 1e5 * random_number();
        for (size_t j = 0; j < M; j++)
            y[i] += (double)j * (x[i * M + j] = common + 1e3 * x[i * M + j]);
    }
    const purelin_report *report = fit_or_fail(make_data(x, y, N, M), OPTIONS(.solver = "cramer"));
    for (size_t j = 0; j < M; j++)
        assert_close(report->weights[j], (double)j, 1e-6);
    free(x);
}

TEST(cramer_rejects_too_many_inputs_before_reading)
{
    purelin_data data = {.x = {VALUES(NAN), PURELIN_F64, 5000, 3000, 0, 0},
                         .y = {VALUES(NAN), PURELIN_F64, 5000, 1, 0, 0}};
    assert_fit_fails(data, OPTIONS(.solver = "cramer"), PURELIN_TOO_LARGE, "Cramer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cholesky_makes_three_calls),
        cmocka_unit_test(ordinary_data_takes_one_pass_and_one_dposv),
        cmocka_unit_test(cramer_handles_determinant_overflow_and_underflow),
        cmocka_unit_test(cramer_rejects_too_many_inputs_before_reading),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
