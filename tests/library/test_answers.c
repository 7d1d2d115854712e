/* Small cases with closed-form answers, each covering one failure mode of least squares. */
#include "support.h"

typedef struct {
    const double *values;
    size_t count;
} weight_list;

#define WEIGHTS(...) ((weight_list){VALUES(__VA_ARGS__), COUNT(VALUES(__VA_ARGS__))})

static void assert_layer(const purelin_report *report, weight_list weights, double bias,
                         size_t rank)
{
    assert_int_equal(report->input_count, weights.count);
    for (size_t j = 0; j < weights.count; j++) {
        double expected = weights.values[j];
        assert_close(report->weights[j], expected, 1e-10 * (expected != 0 ? fabs(expected) : 1));
    }
    assert_close(report->bias[0], bias, 1e-10 * fmax(fabs(bias), 1));
    assert_int_equal(report->rank, rank);
}

/* In memory, a row at a time, in batches, and merged from two shards. */
static void assert_fit_and_summaries(purelin_data data, const purelin_options *options,
                                     weight_list weights, double bias, size_t rank)
{
    size_t n = data.x.rows;
    assert_layer(fit_or_fail(data, options), weights, bias, rank);
    purelin_summary *single = summarize_in_batches(data, 1),
                    *batched = summarize_in_batches(data, 1000);
    purelin_summary *first_half = summarize_in_batches(slice_data(data, 0, n / 2), n),
                    *second_half = summarize_in_batches(slice_data(data, n / 2, n), n);
    assert_int_equal(purelin_summary_merge(second_half, first_half, nullptr), PURELIN_OK);
    purelin_summary *summaries[] = {single, batched, second_half, nullptr};
    for (size_t i = 0; summaries[i]; i++) {
        assert_layer(solve_or_fail(summaries[i], options), weights, bias, rank);
        purelin_summary_free(summaries[i]);
    }
    purelin_summary_free(first_half);
}

TEST(every_direct_solver_fits_a_line)
{
    for (size_t i = 0; purelin_solver_at(i); i++)
        if (!purelin_solver_at(i)->iterative)
            assert_layer(fit_or_fail(make_data(VALUES(1, 2, 3), VALUES(2, 4.1, 5.9), 3, 1),
                                     OPTIONS(.solver = purelin_solver_at(i)->name)),
                         WEIGHTS(1.95), 0.1,
                         strcmp(purelin_solver_at(i)->name, "cg") ? 1 : PURELIN_UNKNOWN_RANK);
}

TEST(a_large_offset_loses_no_digits)
{
    assert_fit_and_summaries(
        make_data(VALUES(1.7e9, 1.7e9 + 1, 1.7e9 + 2, 1.7e9 + 3), VALUES(1, 3, 5, 7), 4, 1),
        nullptr, WEIGHTS(2), -3399999999, 1);
    enum { N = 20000 };
    static double x[N], y[N];
    for (size_t i = 0; i < N; i++) {
        x[i] = 1.7e9 + (double)i / N;
        y[i] = 2 * (x[i] - 1.7e9) + 1;
    }
    assert_fit_and_summaries(make_data(x, y, N, 1), nullptr, WEIGHTS(2), -3399999999, 1);
}

TEST(integers_not_representable_as_doubles_are_rejected)
{
    int64_t x[] = {1700000000000000000, 1700000000000000001, 1700000000000000002,
                   1700000000000000003};
    purelin_data data = make_data((const double *)x, VALUES(1, 3, 5, 7), 4, 1);
    data.x.type = PURELIN_I64;
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "lose precision");
}

TEST(column_scales_may_differ_by_200_orders)
{
    const double x[] = {2001, 1e5, 2001, 9e5, 2003, 1e5, 2003, 9e5};
    assert_fit_and_summaries(make_data(x, VALUES(5100, -34900, 5300, -34700), 4, 2), nullptr,
                             WEIGHTS(100, -0.05), -190000, 2);
    const double scales[] = {1e7, 1e150, 1e-150, 1e200, 1e-200};
    for (size_t i = 0; i < COUNT(scales); i++)
        for (size_t n = 4; n <= 4000; n *= 10) {
            static double wide[8000], y[4000];
            for (size_t row = 0; row < n; row++) {
                double u = row % 4 < 2 ? -1 : 1, v = row % 2 ? 1 : -1;
                wide[2 * row] = scales[i] * u;
                wide[2 * row + 1] = v;
                y[row] = u + 2 * v + 3;
            }
            assert_fit_and_summaries(make_data(wide, y, n, 2), nullptr, WEIGHTS(1 / scales[i], 2),
                                     3, 2);
            assert_layer(fit_or_fail(make_data(wide, y, n, 2), OPTIONS(.solver = "cramer")),
                         WEIGHTS(1 / scales[i], 2), 3, 2);
        }
}

TEST(floats_are_summed_as_doubles)
{
    const float x[] = {10000, 10001, 10002};
    purelin_data data = {.x = {x, PURELIN_F32, 3, 1, sizeof *x, sizeof *x},
                         .y = purelin_row_major(VALUES(1, 3, 5), 3, 1)};
    assert_fit_and_summaries(data, nullptr, WEIGHTS(2), -19999, 1);
}

TEST(a_cubic_far_from_the_origin)
{
    double x[11], y[11];
    for (int i = 0; i < 11; i++) {
        x[i] = -300 + 10 * i;
        y[i] = pow(x[i] + 250, 3) / 1000;
    }
    purelin_data data = make_data(x, y, 11, 1);
    data.schema = &(purelin_schema){.input_count = 1, .target_count = 1, .degree = 3};
    assert_fit_and_summaries(data, nullptr, WEIGHTS(187.5, 0.75, 0.001), 15625, 3);
    assert_string_equal(fit_or_fail(data, nullptr)->inputs[2], "c1^3");
}

TEST(a_full_set_of_dummies)
{
    enum { N = 50000 };
    static double x[3 * N], y[N];
    for (size_t i = 0; i < N; i++) {
        size_t group = i < 6 ? i / 2 : i < 40000 ? 0 : 1 + (i % 7 == 0);
        x[3 * i + group] = 1;
        y[i] = VALUES(1, 2, 6)[group];
    }
    assert_fit_and_summaries(make_data(x, y, 6, 3), nullptr, WEIGHTS(-2, -1, 3), 3, 2);
    assert_fit_and_summaries(make_data(x, y, N, 3), nullptr, WEIGHTS(-2, -1, 3), 3, 2);
    const purelin_report *report = fit_or_fail(make_data(x, y, N, 3), OPTIONS(.stats = true));
    assert_non_null(strstr(report->notes[0], "'c1', 'c2', 'c3'"));
    assert_true(isnan(report->std_errors[0]) && isnan(report->bias_std_error[0]));
    assert_int_equal(report->passes, 2);
}

TEST(equal_and_constant_columns)
{
    purelin_data duplicates = make_data(VALUES(0, 0, 1, 1, 2, 2), VALUES(0, 1, 2), 3, 2);
    purelin_data constant = make_data(VALUES(0, 0.1, 1, 0.1, 2, 0.1), VALUES(1, 3, 5), 3, 2);
    assert_fit_and_summaries(duplicates, nullptr, WEIGHTS(0.5, 0.5), 0, 1);
    assert_fit_and_summaries(duplicates, OPTIONS(.ridge = 1), WEIGHTS(0.4, 0.4), 0.2, 1);
    assert_fit_and_summaries(constant, nullptr, WEIGHTS(2, 0), 1, 1);
    assert_fit_and_summaries(make_data(VALUES(0, 1e-12, 2e-12), VALUES(1, 3, 5), 3, 1), nullptr,
                             WEIGHTS(2e12), 1, 1);
    assert_fit_fails(duplicates, OPTIONS(.solver = "cholesky"), PURELIN_UNSOLVED, "dependent");
    assert_fit_fails(constant, OPTIONS(.solver = "gauss"), PURELIN_UNSOLVED, "'c2' is constant");
}

TEST(fewer_rows_than_inputs)
{
    purelin_data data = make_data(VALUES(1, 0, 0, 0, 1, 0), VALUES(1, 3), 2, 3);
    assert_fit_and_summaries(data, nullptr, WEIGHTS(-1, 1, 0), 2, 1);
    data.x = purelin_column_major(VALUES(101, 100, 100, 101, 100, 100), 2, 3);
    assert_fit_and_summaries(data, nullptr, WEIGHTS(-1, 1, 0), 2, 1);
    assert_fit_and_summaries(slice_data(data, 0, 1), nullptr, WEIGHTS(0, 0, 0), 1, 0);
}

TEST(with_no_inputs_the_bias_is_the_mean)
{
    assert_fit_and_summaries(make_data(nullptr, VALUES(1, 2, 6), 3, 0), nullptr, (weight_list){}, 3,
                             0);
    assert_near(fit_or_fail(make_data(nullptr, VALUES(1, 2, 6), 3, 0),
                            OPTIONS(.ridge_choice = PURELIN_RIDGE_LOO))
                    ->mse[0],
                14.0 / 3);
}

TEST(row_weights_and_ridge)
{
    purelin_data data = make_data(VALUES(5, 0, 1, 2), VALUES(1e6, 0, 0, 3), 4, 1);
    data.row_weights = purelin_row_major(VALUES(0, 1, 1, 2), 4, 1);
    for (size_t first = 0; first <= 1; first++) {
        assert_fit_and_summaries(slice_data(data, first, 4), nullptr, WEIGHTS(18.0 / 11), -6.0 / 11,
                                 1);
        assert_fit_and_summaries(slice_data(data, first, 4), OPTIONS(.ridge = 1), WEIGHTS(1.2), 0,
                                 1);
        const purelin_report *report =
            fit_or_fail(slice_data(data, first, 4), OPTIONS(.stats = true));
        assert_near(*report->degrees_of_freedom, 1);
        assert_near(report->residual_sd[0], sqrt(18.0 / 11));
        assert_near(report->mse[0], 18.0 / 11 / 4);
    }
}

TEST(leave_one_out_score)
{
    const purelin_report *report = fit_or_fail(
        make_data(VALUES(0, 1, 2), VALUES(0, 0, 3), 3, 1),
        OPTIONS(.ridge_choice = PURELIN_RIDGE_LOO, .ridges = VALUES(1e-14), .ridge_count = 1));
    assert_near(report->ridge_scores[0], 6.75);
}

TEST(fit_without_a_bias)
{
    purelin_data data = make_data(VALUES(0, 1, 2), VALUES(0, 0, 3), 3, 1);
    assert_fit_and_summaries(data, OPTIONS(.no_bias = true), WEIGHTS(1.2), 0, 1);
    assert_near(fit_or_fail(data, OPTIONS(.no_bias = true))->r2[0], 0.8);
}

/* The noise is orthogonal to the input and to the bias, and every value is exact. */
TEST(a_near_perfect_fit_reports_its_error)
{
    enum { N = 100000 };
    static double x[N], y[N];
    for (size_t i = 0; i < N; i++) {
        x[i] = i % 2 ? x[i - 1] : round(0x1p20 * random_number()) / 0x1p20;
        y[i] = 3 * x[i] + 1 + (i % 2 ? 0x1p-30 : -0x1p-30);
    }
    purelin_summary *summary = summarize_in_batches(make_data(x, y, N, 1), 5000);
    assert_close(solve_or_fail(summary, nullptr)->mse[0] * 0x1p60, 1, 1e-6);
    assert_close(fit_or_fail(make_data(x, y, N, 1), nullptr)->mse[0] * 0x1p60, 1, 1e-6);
    assert_close(fit_or_fail(make_data(x, y, N, 1), OPTIONS(.solver = "cholesky"))->mse[0] * 0x1p60,
                 1, 1e-6);
    purelin_summary_free(summary);
}

TEST(columns_dependent_up_to_their_rounding)
{
    enum { N = 30000 };
    static double x[3 * N], y[N];
    static float floats[3 * N];
    const double offsets[] = {0, 273.15, 1.7e9};
    for (size_t trial = 0; trial < 2 * (COUNT(offsets) + 1); trial++) {
        size_t n = trial % 2 ? N : 20, kind = trial / 2;
        for (size_t i = 0; i < n; i++) {
            double a = round(1e4 * random_number()), b = round(1e4 * random_number()),
                   offset = offsets[kind % COUNT(offsets)];
            x[3 * i] = offset + a / 100;
            x[3 * i + 1] = b / 100;
            x[3 * i + 2] = offset + (a + b) / 100;
            y[i] = 3 * a / 100 + 1e-3 * random_number();
            for (size_t j = 3 * i; j < 3 * i + 3; j++)
                floats[j] = (float)x[j];
        }
        purelin_data data = make_data(x, y, n, 3);
        if (kind == COUNT(offsets))
            data.x = (purelin_matrix){floats, PURELIN_F32, n, 3, 3 * sizeof(float), sizeof(float)};
        purelin_summary *summary = summarize_in_batches(data, 7000);
        for (int from_summary = 0; from_summary <= 1; from_summary++) {
            const purelin_report *report =
                from_summary ? solve_or_fail(summary, nullptr) : fit_or_fail(data, nullptr);
            assert_int_equal(report->rank, 2);
            for (size_t j = 0; j < 3; j++)
                assert_close(report->weights[j], VALUES(2, -1, 1)[j], 1e-4);
        }
        purelin_summary_free(summary);
    }
}

TEST(an_exact_fit_gives_exact_zeros)
{
    enum { N = 30000 };
    static double x[3 * N], y[N];
    for (size_t i = 0; i < N; i++) {
        for (size_t j = 0; j < 3; j++)
            x[3 * i + j] = round(100 * random_number() + 500);
        y[i] = x[3 * i] + x[3 * i + 2];
    }
    for (size_t n = 30; n <= N; n *= 1000) {
        const purelin_report *report = fit_or_fail(make_data(x, y, n, 3), OPTIONS(.stats = true));
        assert_memory_equal(report->weights, VALUES(1, 0, 1), 3 * sizeof(double));
        assert_true(isnan(report->p_values[1]));
    }
}

TEST(overflow_is_an_error)
{
    purelin_data data = make_data(VALUES(1, 2, 4, 1e200), VALUES(1, 3, 4, 9), 4, 1);
    assert_fit_fails(data, OPTIONS(.ridge_choice = PURELIN_RIDGE_GCV), PURELIN_UNSOLVED, "rescale");
    data.schema = &(purelin_schema){.input_count = 1, .target_count = 1, .degree = 2};
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "power 2 overflows");
    double outputs[4];
    fit_or_fail(slice_data(data, 0, 3), nullptr);
    assert_int_equal(purelin_predict(get_last_model(), &data, nullptr, outputs, nullptr),
                     PURELIN_BAD_DATA);
}

TEST(a_delay_line)
{
    purelin_data data =
        make_data(VALUES(1, 3, 1, 2, 1, 3, 3, 2), VALUES(-50, 70, 5, 6.1, 4, 6, 6.9, 8), 8, 1);
    data.schema = &(purelin_schema){
        .input_count = 1, .target_count = 1, .delays = (size_t[]){0, 1, 2}, .delay_count = 3};
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_layer(report, WEIGHTS(177.0 / 185, 713.0 / 740, 767.0 / 740), 73.0 / 740, 3);
    assert_string_equal(report->inputs[2], "c1[t-2]");
    assert_int_equal(report->rows, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_direct_solver_fits_a_line),
        cmocka_unit_test(a_large_offset_loses_no_digits),
        cmocka_unit_test(integers_not_representable_as_doubles_are_rejected),
        cmocka_unit_test(column_scales_may_differ_by_200_orders),
        cmocka_unit_test(floats_are_summed_as_doubles),
        cmocka_unit_test(a_cubic_far_from_the_origin),
        cmocka_unit_test(a_full_set_of_dummies),
        cmocka_unit_test(equal_and_constant_columns),
        cmocka_unit_test(fewer_rows_than_inputs),
        cmocka_unit_test(with_no_inputs_the_bias_is_the_mean),
        cmocka_unit_test(row_weights_and_ridge),
        cmocka_unit_test(leave_one_out_score),
        cmocka_unit_test(fit_without_a_bias),
        cmocka_unit_test(a_near_perfect_fit_reports_its_error),
        cmocka_unit_test(columns_dependent_up_to_their_rounding),
        cmocka_unit_test(an_exact_fit_gives_exact_zeros),
        cmocka_unit_test(overflow_is_an_error),
        cmocka_unit_test(a_delay_line),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
