/* Every instruction set's kernels against BLAS, at every edge of their tiles and panels.
 * Small integers make every order of summation exact, so results must be equal. */
#include <cblas.h>

#include "kernel/kernel.h"
#include "support.h"
#include "util/arena.h"
#include "util/matrix.h"

typedef enum { ROW_MAJOR, COLUMN_MAJOR, STRIDED, REVERSED, LAYOUT_COUNT } layout;

/* Row-major values in another type and layout, in an allocation of exactly their size. */
static purelin_matrix convert_matrix(pl_arena *arena, const double *values, size_t rows,
                                     size_t columns, size_t variant)
{
    purelin_type type = (purelin_type)(variant / LAYOUT_COUNT % 3);
    layout order = (layout)(variant % LAYOUT_COUNT);
    ptrdiff_t size = (ptrdiff_t)pl_type_size(type) * (order == STRIDED ? 2 : 1),
              total = size * (ptrdiff_t)(rows * columns);
    char *bytes = pl_arena_calloc(arena, (size_t)total, 1);
    purelin_matrix view = {bytes, type, rows, columns, size * (ptrdiff_t)columns, size};
    if (order == COLUMN_MAJOR)
        view = (purelin_matrix){bytes, type, rows, columns, size, size * (ptrdiff_t)rows};
    if (order == REVERSED && total)
        view = (purelin_matrix){bytes + total - size, type, rows, columns, -view.row_stride, -size};
    for (size_t i = 0; i < rows * columns; i++) {
        const void *encodings[] = {&values[i], &(float){(float)values[i]},
                                   &(_Float16){(_Float16)values[i]}};
        memcpy((char *)pl_element_address(&view, i / columns, i % columns), encodings[type],
               pl_type_size(type));
    }
    return view;
}

static void check_products(const pl_kernel *kernel, size_t n, size_t m, size_t k, size_t variant)
{
    pl_arena arena = {};
    size_t p = m + k + 1, stride = pl_round_up(m, PL_PAD);
    double *x = random_integers(&arena, n * m), *y = random_integers(&arena, n * k),
           *shift = random_integers(&arena, m + k);
    double *weights = pl_arena_doubles(&arena, n, 1), *z = pl_arena_doubles(&arena, n, p),
           *expected = pl_arena_zeros(&arena, p, p);
    for (size_t i = 0; i < n; i++) {
        double sqrt_weight = variant % 3 ? 1 : (double)(i % 4);
        weights[i] = sqrt_weight * sqrt_weight;
        for (size_t j = 0; j < p; j++)
            z[j * n + i] = sqrt_weight * (j < m       ? x[i * m + j] - shift[j]
                                          : j < m + k ? y[i * k + j - m] - shift[j]
                                                      : 1);
    }
    cblas_dsyrk(CblasColMajor, CblasUpper, CblasTrans, (int)p, (int)n, 1, z, (int)n, 0, expected,
                (int)p);

    pl_products job = {
        convert_matrix(&arena, x, n, m, variant),
        convert_matrix(&arena, y, n, k,
                       variant % 5 ? variant / LAYOUT_COUNT * LAYOUT_COUNT : variant / 2),
        variant % 3 ? nullptr : weights,
        shift,
        pl_arena_zeros(&arena, stride, p),
        stride,
        pl_arena_zeros(&arena, k, 1),
        pl_arena_zeros(&arena, k, 1),
        1 + variant % 2,
        nullptr,
        (pl_arithmetic)(variant / 3 % (pl_has_bfloat16(kernel) ? 3 : 2))};
    kernel->products(&job, pl_arena_doubles(&arena, kernel->products_work(&job), 1));
    for (size_t j = 0; j < p; j++)
        for (size_t i = 0; i < pl_min(j + 1, m); i++)
            assert_close(job.gram[j * stride + i], expected[j * p + i], 0);
    for (size_t c = 0; c < k; c++) {
        assert_close(job.y_sums[c], expected[(m + k) * p + m + c], 0);
        assert_close(job.y_squares[c], expected[(m + c) * p + m + c], 0);
    }
    pl_arena_free(&arena);
}

static void check_multiply(const pl_kernel *kernel, size_t n, size_t m, size_t k, size_t variant)
{
    pl_arena arena = {};
    double *x = random_integers(&arena, n * m), *expected = pl_arena_zeros(&arena, n, k),
           *actual = pl_arena_doubles(&arena, n, k);
    pl_layer layer = {m, k, random_integers(&arena, k * m), random_integers(&arena, k), nullptr};
    for (size_t i = 0; i < n * k; i++)
        expected[i] = layer.bias[i % k];
    if (m)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)n, (int)k, (int)m, 1, x, (int)m,
                    layer.weights, (int)m, 1, expected, (int)k);
    double *work = pl_arena_doubles(&arena, kernel->multiply_work(n, &layer), 1);
    for (int contiguous = 0; contiguous <= 1; contiguous++) {
        purelin_matrix view =
            contiguous ? purelin_row_major(x, n, m) : convert_matrix(&arena, x, n, m, variant);
        assert_true(kernel->all_finite(&view));
        assert_true(kernel->multiply(&view, &layer, actual, work));
        for (size_t i = 0; i < n * k; i++)
            assert_close(actual[i], expected[i], 0);
    }
    if (n * m > 0) {
        purelin_matrix view = purelin_row_major(x, n, m);
        x[pl_min(variant, n * m - 1)] = variant % 2 ? NAN : INFINITY;
        assert_false(kernel->all_finite(&view));
        assert_false(kernel->multiply(&view, &layer, actual, work));
    }
    pl_arena_free(&arena);
}

/* The coefficients differ from integers by 2^-80, and the sums must show it. */
static void check_residuals(const pl_kernel *kernel, size_t n, size_t m, size_t k, size_t variant)
{
    pl_arena arena = {};
    double *x = random_integers(&arena, n * m), *y = random_integers(&arena, n * k),
           *scale = pl_arena_doubles(&arena, m + k, 1);
    size_t *basis = pl_arena_calloc(&arena, m, sizeof *basis), target = m + k - 1;
    pl_dd *w = pl_arena_calloc(&arena, m + 1, sizeof *w),
          *sums = pl_arena_calloc(&arena, m + 2, sizeof *sums),
          *expected = pl_arena_calloc(&arena, m + 1, sizeof *w);
    for (size_t j = 0; j < m + k; j++)
        scale[j] = 1;
    for (size_t j = 0; j < m; j++)
        basis[j] = j;
    for (size_t j = 0; j <= m; j++)
        w[j] = (pl_dd){round(3 * random_number()) + 8, 0x1p-80};
    for (size_t i = 0; i < n; i++) {
        double high = y[i * k + k - 1], low = 0;
        for (size_t j = 0; j <= m; j++) {
            high -= w[j].high * (j < m ? x[i * m + j] : 1);
            low -= w[j].low * (j < m ? x[i * m + j] : 1);
        }
        for (size_t j = 0; j <= m; j++) {
            expected[j].high += high * (j < m ? x[i * m + j] : 1);
            expected[j].low += low * (j < m ? x[i * m + j] : 1);
        }
    }
    pl_residuals job = {.x = convert_matrix(&arena, x, n, m, variant),
                        .y = convert_matrix(&arena, y, n, k, variant),
                        .scale = scale,
                        .basis = basis,
                        .targets = &target,
                        .rank = m,
                        .problems = 1,
                        .coefficients = w,
                        .sums = sums};
    kernel->residuals(&job, pl_arena_doubles(&arena, kernel->residuals_work(n, m, k), 1));
    for (size_t j = 0; j <= m; j++)
        assert_close((sums[j].high - expected[j].high) + sums[j].low, expected[j].low, 0);
    pl_arena_free(&arena);
}

static void check_edge_sizes(void (*check)(const pl_kernel *, size_t, size_t, size_t, size_t))
{
    static const size_t row_counts[] = {1, 2, 3, 5, 7, 8, 9, 25, 63, 64, 65, 129, 193, 257, 600};
    static const size_t widths[] = {127, 129, 161, 257, 641},
                        outputs[] = {1, 1, 2, 1, 3, 4, 5, 8, 9, 17, 30};
    for (size_t isa = 0; pl_kernel_at(isa); isa++) {
        size_t variant = 0;
        for (size_t m = 0; m <= 75; m++)
            for (size_t i = 0; i < COUNT(row_counts); i++, variant++)
                check(pl_kernel_at(isa), row_counts[i], m, outputs[variant % COUNT(outputs)],
                      variant);
        for (size_t i = 0; i < 3 * COUNT(widths); i++, variant++)
            check(pl_kernel_at(isa), i % 3 ? 200 : 9, widths[i / 3],
                  i == 1 ? 270 : outputs[variant % COUNT(outputs)], variant);
    }
}

/* Narrow inputs have loops of their own for each type and layout. */
static void check_types_and_layouts(void (*check)(const pl_kernel *, size_t, size_t, size_t,
                                                  size_t))
{
    static const size_t row_counts[] = {7, 16, 531}, outputs[] = {1, 11, 24, 130};
    for (size_t isa = 0; pl_kernel_at(isa); isa++)
        for (size_t m = 1; m <= 7; m++)
            for (size_t variant = 0; variant < 72; variant++)
                for (size_t i = 0; i < COUNT(row_counts); i++)
                    for (size_t c = 0; c < (i ? 1 : COUNT(outputs)); c++)
                        check(pl_kernel_at(isa), row_counts[i], m, outputs[c], variant);
}

TEST(products_equal_dsyrk)
{
    check_edge_sizes(check_products);
    check_types_and_layouts(check_products);
}

TEST(outputs_equal_dgemm)
{
    check_edge_sizes(check_multiply);
    check_types_and_layouts(check_multiply);
}

TEST(residuals_keep_their_low_halves)
{
    check_edge_sizes(check_residuals);
}

TEST(every_float16_converts_exactly)
{
    enum { HALVES = 1 << 16 };
    static uint16_t halves[HALVES];
    static double actual[HALVES];
    for (size_t bits = 0; bits < HALVES; bits++)
        halves[bits] = (uint16_t)bits;
    for (size_t isa = 0; pl_kernel_at(isa); isa++) {
        pl_kernel_at(isa)->pack(&(purelin_matrix){halves, PURELIN_F16, HALVES, 1, 2, 2},
                                (pl_affine_transform){}, actual, HALVES);
        for (int bits = 0; bits < HALVES; bits++) {
            int exponent = bits >> 10 & 31, fraction = bits & 1023;
            double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
            if (exponent == 31)
                assert_true(fraction ? isnan(actual[bits]) : isinf(actual[bits]));
            else
                assert_close(actual[bits], bits >> 15 ? -size : size, 0);
        }
    }
}

static void int16_products_are_exact(void **)
{
    for (size_t size = 1; size <= 3; size++) {
        pl_arena arena = {};
        size_t n = size * PL_INT16_ROWS, m = 2 * size * size, k = 2 * size * PL_INT16_BAND;
        double *x = random_integers(&arena, n * m), *weights = random_integers(&arena, k * m),
               *expected = pl_arena_doubles(&arena, n, k);
        int16_t *rows = pl_arena_calloc(&arena, n * m, sizeof *rows),
                *table = pl_arena_calloc(&arena, k * m, sizeof *table);
        for (size_t i = 0; i < n * m; i++)
            rows[i] = (int16_t)(x[i] *= 1001);
        for (size_t i = 0; i < k * m; i++)
            table[pl_get_int16_index(m, i / m, i % m)] = (int16_t)(weights[i] *= 999);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)n, (int)k, (int)m, 1, x, (int)m,
                    weights, (int)m, 0, expected, (int)k);
        for (size_t isa = 0; pl_kernel_at(isa); isa++) {
            int32_t *sums = pl_arena_calloc(&arena, n * k, sizeof *sums);
            pl_kernel_at(isa)->multiply_int16(&(pl_int16_product){n, m, k, rows, table, sums});
            for (size_t i = 0; i < n * k; i++)
                assert_close(sums[i], expected[i], 0);
        }
        pl_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_equal_dsyrk),
        cmocka_unit_test(outputs_equal_dgemm),
        cmocka_unit_test(int16_products_are_exact),
        cmocka_unit_test(residuals_keep_their_low_halves),
        cmocka_unit_test(every_float16_converts_exactly),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
