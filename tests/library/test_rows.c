/* Sources, passes and the encoder: threads, invalid input, levels, missing cells and delays. */
#include <cblas.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { N = 40000, M = 6 };
static double x[N * M], y[N];

static purelin_data make_random_data(void)
{
    for (size_t i = 0; i < N; i++) {
        y[i] = random_number();
        for (size_t j = 0; j < M; j++)
            y[i] += (double)j * (x[i * M + j] = random_number());
    }
    return make_data(x, y, N, M);
}

static purelin_model *fit_chunks(purelin_data data, size_t chunk_rows, bool rewinds, size_t threads)
{
    chunked_source rows;
    purelin_model *model = nullptr;
    open_chunked(&rows, data, chunk_rows, rewinds);
    assert_int_equal(purelin_fit_source(&rows.source, OPTIONS(.threads = threads), &model, nullptr),
                     PURELIN_OK);
    return model;
}

static void assert_chunks_agree(purelin_data data)
{
    const purelin_report *expected = fit_or_fail(data, OPTIONS(.threads = 1));
    static const size_t sizes[] = {3, 100, 1111, N};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        purelin_model *model = fit_chunks(data, sizes[i / 2], i % 2, 1 + i % 3),
                      *repeated = fit_chunks(data, sizes[i / 2], i % 2, 1 + i % 3);
        const purelin_report *report = purelin_model_report(model);
        assert_int_equal(report->rows, expected->rows);
        assert_int_equal(report->dropped_rows, expected->dropped_rows);
        for (size_t j = 0; j < expected->input_count; j++)
            assert_close(report->weights[j], expected->weights[j], 1e-11);
        assert_memory_equal(report->weights, purelin_model_report(repeated)->weights,
                            expected->input_count * sizeof(double));
        purelin_model_free(model);
        purelin_model_free(repeated);
    }
}

TEST(results_agree_across_chunk_sizes_and_are_reproducible)
{
    assert_chunks_agree(slice_data(make_random_data(), 0, 9000));
}

TEST(delays_span_chunks_and_missing_rows_keep_their_index)
{
    purelin_data data = slice_data(make_random_data(), 0, 9000);
    for (size_t i = 7; i < N; i++)
        y[i] = 2 * x[(i - 1) * M] - 3 * x[(i - 7) * M + 1];
    x[500 * M + 2] = y[900] = NAN;
    data.has_missing = true;
    data.schema = &(purelin_schema){
        .input_count = M, .target_count = 1, .delays = (size_t[]){1, 7}, .delay_count = 2};
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_near(report->weights[0], 2);
    assert_near(report->weights[3], -3);
    assert_near(report->mse[0], 0);
    assert_int_equal(report->rows, 9000 - 7 - 3);
    assert_near(report->missing_cells[2], 2);
    assert_near(report->missing_cells[M], 1);

    static double outputs[N];
    assert_int_equal(
        purelin_predict(get_last_model(), &data, OPTIONS(.threads = 3), outputs, nullptr),
        PURELIN_OK);
    for (size_t i = 0; i < 9000; i++)
        if (i < 7 || i == 501 || i == 507)
            assert_true(isnan(outputs[i]));
        else if (i != 900)
            assert_near(outputs[i], y[i]);
    assert_chunks_agree(data);
}

TEST(levels_are_sorted_matched_by_name_and_dropped_if_absent)
{
    purelin_column size = {.name = "size",
                           .categorical = true,
                           .levels = (const char *[]){"10", "9", "100", "7"},
                           .level_count = 4};
    purelin_data data = make_data(VALUES(0, 1, 2, 0, 1, 2, 3), VALUES(5, 1, 8, 5, 1, 8, NAN), 7, 1);
    data.schema = &(purelin_schema){.inputs = &size, .input_count = 1, .target_count = 1};
    data.has_missing = true;
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_int_equal(report->input_count, 2);
    assert_string_equal(report->inputs[0], "size=10");
    assert_near(report->weights[0], 4);
    assert_near(report->weights[1], 7);
    assert_near(report->bias[0], 1);

    double outputs[7];
    assert_int_equal(purelin_predict(get_last_model(), &data, nullptr, outputs, nullptr),
                     PURELIN_OK);
    assert_near(outputs[2], 8);
    assert_true(isnan(outputs[6]));
    data.x.data = VALUES(0, 1, 2, 0, 1.5, 2, 3);
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "row 5 (index 4), input column 1 ('size')");
}

TEST(classifiers_separate_and_but_not_xor)
{
    purelin_column truth = {.name = "truth",
                            .categorical = true,
                            .levels = (const char *[]){"yes", "no"},
                            .level_count = 2};
    purelin_data data = make_data(VALUES(-1, -1, -1, 1, 1, -1, 1, 1), VALUES(1, 1, 1, 0), 4, 2);
    data.schema = &(purelin_schema){.targets = &truth, .input_count = 2, .target_count = 1};
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_near(report->weights[0], 0.5);
    assert_near(report->bias[0], -0.5);
    assert_near(*report->accuracy, 1);
    data.y.data = VALUES(1, 0, 0, 1);
    report = fit_or_fail(data, nullptr);
    assert_memory_equal(report->weights, VALUES(0, 0), 2 * sizeof(double));
    assert_memory_equal(report->confusion, VALUES(2, 0, 2, 0), 4 * sizeof(double));
}

TEST(scores_are_accurate_with_a_large_offset)
{
    fit_or_fail(make_data(VALUES(0, 1, 2), VALUES(1e12, 1e12 + 2, 1e12 + 4), 3, 1), nullptr);
    purelin_data other =
        make_data(VALUES(0, 1, 2, 9), VALUES(1e12 + 1, 1e12 + 2, 1e12 + 6, 0), 4, 1);
    other.row_weights = purelin_row_major(VALUES(1, 1, 1, 0), 4, 1);
    purelin_scores *scores = nullptr;
    assert_int_equal(purelin_score(get_last_model(), &other, nullptr, &scores, nullptr),
                     PURELIN_OK);
    assert_near(scores->mse[0], 5.0 / 3);
    assert_near(scores->r2[0], 1 - 5.0 / 14);
    assert_int_equal(scores->rows, 3);
    purelin_free(scores);
}

TEST(errors_name_the_invalid_input)
{
    purelin_data data = make_random_data(), other = data;
    other.y.rows--;
    assert_fit_fails(other, nullptr, PURELIN_BAD_DATA, "40000 rows, but the targets have 39999");
    assert_fit_fails(slice_data(data, 0, 0), nullptr, PURELIN_BAD_DATA, "no rows");
    assert_fit_fails(data, OPTIONS(.solver = "magic"), PURELIN_BAD_ARGUMENT, "cholesky");
    assert_fit_fails(data, OPTIONS(.ridge = -1), PURELIN_BAD_ARGUMENT, "ridge");
    assert_fit_fails(data, OPTIONS(.ridge = 1, .stats = true), PURELIN_BAD_ARGUMENT, "statistics");

    other = data;
    other.row_weights = (purelin_matrix){VALUES(0), PURELIN_F64, N, 1, 0, 0};
    assert_fit_fails(other, nullptr, PURELIN_BAD_DATA, "every row weight is 0");
    other.row_weights.data = VALUES(-1);
    assert_fit_fails(other, nullptr, PURELIN_BAD_DATA,
                     "row 1 (index 0), the row weight: the value is negative");
    other.row_weights.data = VALUES(NAN);
    assert_fit_fails(other, nullptr, PURELIN_BAD_DATA, "the row weight: the value is NaN");
    other = data;
    other.y = (purelin_matrix){VALUES(NAN), PURELIN_F64, N, 1, 0, 0};
    other.has_missing = true;
    assert_fit_fails(other, nullptr, PURELIN_BAD_DATA, "'y' (40000)");

    x[39000 * M + 4] = NAN;
    y[39500] = INFINITY;
    for (size_t i = 0; purelin_solver_at(i); i++)
        assert_fit_fails(data, OPTIONS(.solver = purelin_solver_at(i)->name, .threads = 2),
                         PURELIN_BAD_DATA,
                         "row 39001 (index 39000), input column 5 ('c5'): the value is NaN");
    assert_fit_fails(slice_data(data, 39499, 2), nullptr, PURELIN_BAD_DATA,
                     "target column 1 ('y'): the value is infinite");

    purelin_error error;
    static double outputs[N];
    fit_or_fail(slice_data(data, 0, 100), nullptr);
    assert_int_equal(purelin_predict(get_last_model(), &data, nullptr, outputs, &error),
                     PURELIN_BAD_DATA);
    assert_message_contains(&error, "row 39001");
}

TEST(size_limits_are_checked_before_reading)
{
    purelin_data data = {.x = {VALUES(NAN), PURELIN_F64, 1000000, 40000, 0, 0},
                         .y = {VALUES(NAN), PURELIN_F64, 1000000, 1, 0, 0}};
    assert_fit_fails(data, nullptr, PURELIN_TOO_LARGE, "32768");
    data.x.columns = 1500000;
    assert_fit_fails(data, nullptr, PURELIN_TOO_LARGE, "32768");
    data.x.columns = PURELIN_MAX_INPUTS + 1;
    assert_fit_fails(data, nullptr, PURELIN_TOO_LARGE, "2000000");
}

TEST(a_failed_add_leaves_the_summary_unchanged)
{
    purelin_data data = make_random_data();
    purelin_summary *summary = summarize_in_batches(slice_data(data, 0, 500), 100);
    double before = solve_or_fail(summary, nullptr)->weights[1];
    y[N - 1] = NAN;
    assert_int_equal(purelin_summary_add(summary, &data, nullptr, nullptr), PURELIN_BAD_DATA);
    assert_int_equal(purelin_summary_rows(summary), 500);
    assert_close(solve_or_fail(summary, nullptr)->weights[1], before, 0);
    purelin_summary_free(summary);
}

static bool drop_last_row(void *context, size_t, size_t)
{
    ((chunked_source *)context)->chunk_rows = 49;
    ((chunked_source *)context)->data = slice_data(((chunked_source *)context)->data, 0, 49);
    return true;
}

static bool cancel_fit(void *context, size_t pass, size_t)
{
    *(size_t *)context = pass;
    return false;
}

TEST(a_fit_can_return_its_summary)
{
    purelin_data data = make_random_data(), second_half = slice_data(data, N / 2, N / 2);
    double expected[M];
    memcpy(expected, fit_or_fail(data, nullptr)->weights, sizeof expected);
    purelin_summary *summary = nullptr;
    assert_int_equal(purelin_summary_new(&summary, nullptr), PURELIN_OK);
    fit_or_fail(data, OPTIONS(.keep = summary, .solver = "mixed"));
    assert_null(purelin_summary_schema(summary));
    fit_or_fail(slice_data(data, 0, N / 2), OPTIONS(.keep = summary, .no_bias = true));
    assert_fit_fails(data, OPTIONS(.keep = summary), PURELIN_BAD_ARGUMENT, "must be new");
    assert_int_equal(purelin_summary_add(summary, &second_half, nullptr, nullptr), PURELIN_OK);
    const purelin_report *report = solve_or_fail(summary, nullptr);
    for (size_t j = 0; j < M; j++)
        assert_near(report->weights[j], expected[j]);
    purelin_summary_free(summary);
}

TEST(cancelling_and_changing_data_stop_a_fit)
{
    size_t pass = 0;
    assert_fit_fails(make_random_data(), OPTIONS(.progress = cancel_fit, .progress_context = &pass),
                     PURELIN_CANCELLED, "cancelled");
    assert_int_equal(pass, 1);

    chunked_source rows;
    purelin_model *model = nullptr;
    purelin_error error;
    open_chunked(&rows, slice_data(make_random_data(), 0, 50), 50, true);
    assert_int_equal(purelin_fit_source(&rows.source,
                                        OPTIONS(.threads = 1, .progress = drop_last_row,
                                                .progress_context = &rows),
                                        &model, &error),
                     PURELIN_BAD_DATA);
    assert_message_contains(&error, "changed");
}

enum { WIDE = 200 };

static void *fit_wide(void *weight)
{
    purelin_model *model = nullptr;
    purelin_data data = make_data(x, y, N * M / WIDE, WIDE);
    if (purelin_fit(&data,
                    OPTIONS(.threads = 2, .solver = *(double *)weight != 0 ? "cholesky" : nullptr),
                    &model, nullptr) == PURELIN_OK)
        *(double *)weight = purelin_model_report(model)->weights[7];
    purelin_model_free(model);
    return nullptr;
}

TEST(concurrent_and_forked_fits_agree)
{
    make_random_data();
    int blas_threads = openblas_get_num_threads();
    double sequential[2] = {0, 1}, concurrent[6] = {0, 1, 0, 1, 0, 1};
    pthread_t threads[COUNT(concurrent)];
    fit_wide(&sequential[0]);
    fit_wide(&sequential[1]);
    assert_close(sequential[0], sequential[1], 1e-12);
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, fit_wide, &concurrent[i]), 0);
    for (size_t i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], nullptr);
        assert_close(concurrent[i], sequential[i % 2], 0);
    }
    assert_int_equal(openblas_get_num_threads(), blas_threads);

    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        double weight = 0;
        alarm(60);
        fit_wide(&weight);
        _exit(weight != sequential[0]);
    }
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_agree_across_chunk_sizes_and_are_reproducible),
        cmocka_unit_test(delays_span_chunks_and_missing_rows_keep_their_index),
        cmocka_unit_test(levels_are_sorted_matched_by_name_and_dropped_if_absent),
        cmocka_unit_test(classifiers_separate_and_but_not_xor),
        cmocka_unit_test(scores_are_accurate_with_a_large_offset),
        cmocka_unit_test(errors_name_the_invalid_input),
        cmocka_unit_test(size_limits_are_checked_before_reading),
        cmocka_unit_test(a_failed_add_leaves_the_summary_unchanged),
        cmocka_unit_test(a_fit_can_return_its_summary),
        cmocka_unit_test(cancelling_and_changing_data_stop_a_fit),
        cmocka_unit_test(concurrent_and_forked_fits_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
