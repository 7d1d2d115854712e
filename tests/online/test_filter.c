/* The online filter. */
#include "reference.h"

static const char *const RULES[] = {"lms", "nlms", "rls"};
static const size_t TAPS[] = {0, 1, 2, 5};
static const purelin_schema DELAY_SCHEMA = {
    .input_count = 1, .target_count = 1, .delays = TAPS, .delay_count = COUNT(TAPS)};

static purelin_filter *create_filter(const purelin_schema *schema, const purelin_options *options)
{
    purelin_filter *filter = nullptr;
    assert_int_equal(purelin_filter_new(schema, nullptr, options, &filter, nullptr), PURELIN_OK);
    return filter;
}

static purelin_filter *create_dense_filter(size_t m, size_t k, const purelin_options *options)
{
    return create_filter(&(purelin_schema){.input_count = m, .target_count = k}, options);
}

static void process_in_batches(purelin_filter *filter, purelin_data data, size_t step,
                               double *outputs)
{
    for (size_t first = 0, n = data.x.rows; first < n; first += step) {
        purelin_data part = slice_data(data, first, n - first < step ? n - first : step);
        purelin_error error;
        if (purelin_filter_process(filter, &part, outputs + first * data.y.columns, &error))
            fail_msg("%s", error.message);
    }
}

/* Frees the filter. The report lasts until the next call. */
static const purelin_report *finish_filter(purelin_filter *filter)
{
    static purelin_model *model;
    purelin_model_free(model);
    assert_int_equal(purelin_filter_model(filter, &model, nullptr), PURELIN_OK);
    purelin_filter_free(filter);
    return purelin_model_report(model);
}

TEST(outputs_come_before_each_update)
{
    double outputs[4];
    purelin_filter *filter = create_dense_filter(2, 1, OPTIONS(.solver = "lms", .rate = 0.1));
    process_in_batches(filter, make_data(VALUES(1, 2, 2, 1, 2, 3, 3, 1), VALUES(4, 5, 7, 7), 4, 2),
                       4, outputs);
    for (size_t i = 0; i < 4; i++)
        assert_near(outputs[i], VALUES(0, 2, 6, 5.8)[i]);
    const purelin_report *report = finish_filter(filter);
    assert_weights(report, VALUES(1.56, 1.52, 0.92), 1e-14);
    assert_near(report->mse[0], (16 + 9 + 1 + 1.44) / 4);
    assert_true(report->rows == 4 && report->rank == PURELIN_UNKNOWN_RANK);
}

TEST(any_batch_size_matches_the_reference_and_gives_the_same_bits)
{
    enum { N = 400, K = 7, M = 25 };
    static double expected[N * K], unsplit[N * K], split[N * K], weights[K * (M + 1)],
        row_weights[N];
    for (size_t i = 0; i < N; i++)
        row_weights[i] = (double)(i % 3);
    for (size_t trial = 0; trial < 3 * M; trial++) {
        size_t rule = trial % 3, m = 1 + trial / 3, k = 1 + trial % K;
        purelin_data data = make_noisy_data(N, m, k);
        if (trial % 4 == 0)
            data.row_weights = purelin_row_major(row_weights, N, 1);
        purelin_options options = {.solver = RULES[rule],
                                   .rate = VALUES(0.02, 0.4, 5)[rule],
                                   .forget = rule == 2 ? 0.98 : 0,
                                   .no_bias = trial % 2};
        train_reference(data, &options, weights, expected);
        for (size_t step = 1 + trial % 5 * 3; step; step = step == N ? 0 : N) {
            purelin_filter *filter = create_dense_filter(m, k, &options);
            process_in_batches(filter, data, step, step == N ? unsplit : split);
            assert_weights(finish_filter(filter), weights, 1e-12);
        }
        assert_memory_equal(unsplit, split, N * k * sizeof(double));
        for (size_t i = 0; i < N * k; i++)
            assert_close(unsplit[i], expected[i], 1e-12);
    }
}

TEST(the_delay_line_persists_and_identifies_a_system)
{
    enum { N = 3000 };
    static double x[N], y[N], unsplit[N], split[N];
    for (size_t i = 0; i < N; i++) {
        x[i] = 300 * random_number();
        y[i] = i < 5 ? 1e9 : x[i] - 2 * x[i - 1] + 0.5 * x[i - 5];
    }
    for (size_t trial = 0; trial < 6; trial++) {
        purelin_filter *filter =
            create_filter(&DELAY_SCHEMA, OPTIONS(.solver = RULES[trial / 2], .no_bias = true));
        process_in_batches(filter, make_data(x, y, N, 1), trial % 2 ? 1 : N,
                           trial % 2 ? split : unsplit);
        const purelin_report *report = finish_filter(filter);
        assert_weights(report, VALUES(1, -2, 0, 0.5, 0), 1e-9);
        assert_true(report->rows == N - 5 && report->dropped_rows == 0);
        assert_true(isnan(unsplit[4]) && unsplit[5] == 0);
        if (trial % 2)
            assert_memory_equal(unsplit + 5, split + 5, (N - 5) * sizeof(double));
    }
}

TEST(rls_recovers_after_a_long_zero_input)
{
    enum { N = 1000000, AFTER = 50 };
    double *x = calloc(N + AFTER, 3 * sizeof *x), *y = x + N + AFTER;
    for (size_t i = N; i < N + AFTER; i++)
        y[i] = 2 * (x[i] = random_number());
    purelin_data data = make_data(x, y, N + AFTER, 1);
    for (int no_bias = 0; no_bias <= 1; no_bias++) {
        purelin_options options = {.solver = "rls", .forget = 0.99, .no_bias = no_bias};
        purelin_filter *filter = create_dense_filter(1, 1, &options);
        process_in_batches(filter, data, N, y + N + AFTER);
        assert_weights(finish_filter(filter), VALUES(2, 0), 1e-9);
        assert_weights(fit_or_fail(data, &options), VALUES(2, 0), 1e-9);
    }
    free(x);
}

/* A sinusoid excites only two of the four weights. The others must not adapt to rounding noise. */
TEST(rls_stays_bounded_on_a_pure_tone)
{
    enum { N = 100000 };
    double *x = calloc(N, 3 * sizeof *x), *y = x + N;
    for (size_t i = 0; i < N; i++) {
        x[i] = sin(0.25 * (double)i);
        y[i] = x[i] + 0.01 * random_number();
    }
    purelin_filter *filter = create_filter(&DELAY_SCHEMA, OPTIONS(.solver = "rls", .forget = 0.95));
    process_in_batches(filter, make_data(x, y, N, 1), N, y + N);
    const purelin_report *report = finish_filter(filter);
    for (size_t j = 0; j < COUNT(TAPS); j++)
        assert_true(fabs(report->weights[j]) < 2);
    assert_true(report->mse[0] < 1e-4);
    free(x);
}

TEST(a_failed_call_leaves_the_filter_unchanged)
{
    enum { N = 6000 };
    static double x[N], y[N], bad[N], expected[N], actual[N];
    for (size_t i = 0; i < N; i++)
        y[i] = (x[i] = random_number()) + random_number();
    for (size_t trial = 0; trial < 9; trial++) {
        purelin_options options = {.solver = RULES[trial % 3], .rate = 0.1};
        purelin_filter *control = create_filter(&DELAY_SCHEMA, &options),
                       *filter = create_filter(&DELAY_SCHEMA, &options);
        purelin_data data = make_data(x, y, N, 1);
        process_in_batches(control, data, N, expected);
        process_in_batches(filter, slice_data(data, 0, 3), 3, actual);
        memcpy(bad, x, sizeof x);
        bad[N - 2] = VALUES(NAN, INFINITY, 1e200)[trial / 3];
        for (int in_targets = 0; in_targets <= 1; in_targets++) {
            purelin_data invalid = in_targets ? make_data(x, bad, N, 1) : make_data(bad, y, N, 1);
            purelin_error error;
            assert_int_equal(purelin_filter_process(filter, &invalid, actual, &error),
                             PURELIN_BAD_DATA);
            assert_message_contains(&error, trial < 6 ? "row 5999" : "too large");
        }
        process_in_batches(filter, slice_data(data, 3, N - 3), N, actual + 3);
        assert_memory_equal(actual + 5, expected + 5, (N - 5) * sizeof(double));
        purelin_filter_free(control);
        assert_int_equal(finish_filter(filter)->rows, N - 5);
    }
}

TEST(a_huge_sample_cannot_block_later_ones)
{
    double outputs[8];
    const double *ordinary = VALUES(1, 2, 3, 4, 3, 2, 1, 0);
    for (size_t rule = 0; rule < 3; rule++) {
        purelin_filter *filter = create_filter(&DELAY_SCHEMA, OPTIONS(.solver = RULES[rule]));
        purelin_data huge[] = {make_data(VALUES(1e200), VALUES(1), 1, 1),
                               make_data(ordinary, VALUES(0, 0, 0, 0, 0, 0, 0, 1e154), 8, 1)};
        for (size_t i = 0; i < COUNT(huge); i++) {
            purelin_error error;
            assert_int_equal(purelin_filter_process(filter, &huge[i], outputs, &error),
                             PURELIN_BAD_DATA);
            assert_message_contains(&error, "too large");
            process_in_batches(filter, make_data(ordinary, ordinary, 8, 1), 8, outputs);
        }
        assert_int_equal(finish_filter(filter)->rows, 16 - 5);
    }
}

TEST(divergence_is_an_error)
{
    double outputs[100];
    purelin_data data = make_noisy_data(100, 20, 1);
    purelin_filter *filter = create_dense_filter(20, 1, OPTIONS(.solver = "lms", .rate = 0.5));
    purelin_error error;
    assert_int_equal(purelin_filter_process(filter, &data, outputs, &error), PURELIN_UNSOLVED);
    assert_message_contains(&error, "safe rate");
    assert_weights(finish_filter(filter), (double[21]){}, 0);
}

TEST(a_missing_target_gives_an_output_and_no_update)
{
    double outputs[4];
    purelin_data data = make_data(VALUES(1, 2, NAN, 3), VALUES(2, NAN, 1, 3), 4, 1);
    data.has_missing = true;
    purelin_filter *filter = create_dense_filter(1, 1, OPTIONS(.solver = "lms", .rate = 0.1));
    assert_int_equal(purelin_filter_process(filter, &data, outputs, nullptr), PURELIN_OK);
    assert_near(outputs[1], 0.6);
    assert_true(isnan(outputs[2]));
    assert_near(outputs[3], 0.8);
    const purelin_report *report = finish_filter(filter);
    assert_weights(report, VALUES(0.86, 0.42), 1e-14);
    assert_true(report->rows == 2 && report->dropped_rows == 2);
}

TEST(a_filter_starts_from_a_model)
{
    double outputs[60], weights[2 * 4];
    purelin_data data = make_noisy_data(60, 3, 2);
    purelin_options options = {.solver = "nlms", .rate = 0.3, .epochs = 1};
    train_reference(data, &options, weights, nullptr);
    fit_or_fail(slice_data(data, 0, 30), &options);
    options.epochs = 0;
    purelin_filter *filter = nullptr;
    assert_int_equal(purelin_filter_new(nullptr, get_last_model(), &options, &filter, nullptr),
                     PURELIN_OK);
    process_in_batches(filter, slice_data(data, 30, 30), 30, outputs);
    assert_weights(finish_filter(filter), weights, 1e-13);
}

TEST(levels_and_classes_are_matched_by_name)
{
    const char *unsorted[] = {"b", "a"}, *sorted[] = {"a", "b"};
    purelin_column columns[] = {
        {.name = "x", .categorical = true, .levels = unsorted, .level_count = 2},
        {.name = "y", .categorical = true, .levels = unsorted, .level_count = 2},
        {.name = "x", .categorical = true, .levels = sorted, .level_count = 2},
        {.name = "y", .categorical = true, .levels = sorted, .level_count = 2}};
    purelin_schema first = {.inputs = columns,
                            .targets = columns + 1,
                            .input_count = 1,
                            .target_count = 1},
                   second = first;
    second.inputs = columns + 2;
    second.targets = columns + 3;
    purelin_filter *filter = create_filter(&first, OPTIONS(.solver = "rls", .rate = 1e12));
    double output = 0;
    purelin_data data = make_data(VALUES(0), VALUES(1), 1, 1); /* b gives a, and then a gives b */
    assert_int_equal(purelin_filter_process(filter, &data, &output, nullptr), PURELIN_OK);
    data.schema = &second;
    assert_int_equal(purelin_filter_process(filter, &data, &output, nullptr), PURELIN_OK);
    const purelin_report *report = finish_filter(filter);
    assert_string_equal(report->inputs[0], "x=b");
    assert_weights(report, VALUES(-2, 1), 1e-10);
}

TEST(incompatible_options_are_rejected)
{
    static const purelin_options cases[] = {{},
                                            {.solver = "batch-lms"},
                                            {.solver = "lms", .epochs = 2},
                                            {.solver = "lms", .goal = 1},
                                            {.solver = "nlms", .forget = 0.9},
                                            {.solver = "nlms", .rate = 2},
                                            {.solver = "nlms", .reserved = {1}},
                                            {.solver = "rls", .ridge = 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        purelin_filter *filter = nullptr;
        assert_int_not_equal(
            purelin_filter_new(&DELAY_SCHEMA, nullptr, &cases[i], &filter, nullptr), PURELIN_OK);
        assert_null(filter);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_come_before_each_update),
        cmocka_unit_test(any_batch_size_matches_the_reference_and_gives_the_same_bits),
        cmocka_unit_test(the_delay_line_persists_and_identifies_a_system),
        cmocka_unit_test(rls_recovers_after_a_long_zero_input),
        cmocka_unit_test(rls_stays_bounded_on_a_pure_tone),
        cmocka_unit_test(a_failed_call_leaves_the_filter_unchanged),
        cmocka_unit_test(a_huge_sample_cannot_block_later_ones),
        cmocka_unit_test(divergence_is_an_error),
        cmocka_unit_test(a_missing_target_gives_an_output_and_no_update),
        cmocka_unit_test(a_filter_starts_from_a_model),
        cmocka_unit_test(levels_and_classes_are_matched_by_name),
        cmocka_unit_test(incompatible_options_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
