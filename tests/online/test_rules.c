/* Training by the iterative rules. */
#include "reference.h"

static const char *const RULES[] = {"lms", "batch-lms", "nlms", "rls"};

static const double PAIRS[] = {1, 2, 2, 1, 2, 3, 3, 1}, PAIR_TARGETS[] = {4, 5, 7, 7};

static bool has_note(const purelin_report *report, const char *substring)
{
    for (size_t i = 0; i < report->note_count; i++)
        if (strstr(report->notes[i], substring))
            return true;
    return false;
}

static void assert_mse_matches_score(purelin_data data)
{
    const purelin_report *report = purelin_model_report(get_last_model());
    purelin_scores *scores = nullptr;
    assert_int_equal(purelin_score(get_last_model(), &data, nullptr, &scores, nullptr), PURELIN_OK);
    double mean = 0;
    for (size_t c = 0; c < report->output_count; c++) {
        assert_close(report->mse[c], scores->mse[c], 1e-6 * scores->mse[c]);
        assert_close(report->r2[c], scores->r2[c], 1e-6);
        mean += scores->mse[c] / (double)report->output_count;
    }
    assert_close(report->mse_by_epoch[report->epochs - 1], mean, 1e-6 * mean);
    purelin_free(scores);
}

TEST(one_epoch_sample_by_sample)
{
    const purelin_report *report = fit_or_fail(make_data(PAIRS, PAIR_TARGETS, 4, 2),
                                               OPTIONS(.solver = "lms", .rate = 0.1, .epochs = 1));
    assert_weights(report, VALUES(1.56, 1.52, 0.92), 1e-14);
    assert_string_equal(report->solver, "lms");
    assert_string_equal(report->stopped, "epochs");
    assert_int_equal(report->note_count, 0);
    assert_true(*report->rate == 0.1 && report->digits < 1);
}

TEST(one_batch_epoch_at_an_unstable_rate)
{
    purelin_data data = make_data(PAIRS, PAIR_TARGETS, 4, 2);
    const purelin_report *report =
        fit_or_fail(data, OPTIONS(.solver = "batch-lms", .rate = 0.1, .epochs = 1));
    assert_weights(report, VALUES(4.9, 4.1, 2.3), 1e-13);
    assert_true(has_note(report, "unstable"));
    assert_fit_fails(data, OPTIONS(.solver = "batch-lms", .rate = 0.1), PURELIN_UNSOLVED,
                     "safe rate");
    assert_fit_fails(data, OPTIONS(.solver = "batch-lms", .rate = 0.1, .epochs = 9),
                     PURELIN_UNSOLVED, "safe rate");
}

TEST(batch_epochs_stop_at_the_goal)
{
    const purelin_report *report =
        fit_or_fail(make_data(VALUES(2, 2, 1, -2, -2, 2, -1, 1), VALUES(0, 1, 0, 1), 4, 2),
                    OPTIONS(.solver = "batch-lms", .rate = 0.01, .goal = 0.1));
    assert_int_equal(report->epochs, 64);
    assert_string_equal(report->stopped, "goal");
    assert_weights(report, VALUES(-0.061482, -0.219381, 0.589899), 5e-7);
    assert_true(report->mse_by_epoch[62] > 0.1 && report->mse_by_epoch[63] <= 0.1);
}

TEST(the_safe_batch_rate)
{
    purelin_data data = make_data(VALUES(1, 0.1, 2, 3, -4, 10, 7, 6), VALUES(1, 2, 3, 4), 4, 2);
    purelin_options options = {.solver = "batch-lms", .rate = 0.014, .epochs = 1};
    assert_true(has_note(fit_or_fail(data, &options), "0.00673134202773"));
    options.no_bias = true;
    assert_true(has_note(fit_or_fail(data, &options), "0.00685451210906"));
    options.rate = 0.0136; /* just below twice that */
    assert_int_equal(fit_or_fail(data, &options)->note_count, 0);
}

TEST(the_divergence_error_suggests_a_stable_rate)
{
    double x[100], y[100];
    for (int i = 0; i < 100; i++)
        y[i] = 2 * (x[i] = i) + 1;
    purelin_data data = make_data(x, y, 100, 1);
    assert_fit_fails(data, OPTIONS(.solver = "batch-lms", .rate = 0.01), PURELIN_UNSOLVED,
                     "3.0445e-06");
    for (size_t i = 0; i < 6; i++) {
        purelin_options options = {.solver = RULES[i % 3], .rate = i < 3 ? 3 : 1e200, .epochs = 5};
        purelin_model *model = nullptr;
        purelin_error error;
        assert_int_equal(purelin_fit(&data, &options, &model, &error), PURELIN_UNSOLVED);
        assert_message_contains(&error, "a safe rate is ");
        options.rate = strtod(strstr(error.message, "rate is ") + 8, nullptr);
        assert_true(fit_or_fail(data, &options)->r2[0] > 0.99);
    }
}

TEST(a_fixed_rate_matches_the_reference_at_every_size)
{
    enum { N = 150 };
    static const size_t WIDTHS[] = {1, 2, 3, 7, 8, 9, 16, 23, 33};
    double weights[7 * 34], row_weights[N];
    for (size_t i = 0; i < N; i++)
        row_weights[i] = (double)(i % 4) / 2;
    for (size_t trial = 0; trial < 7 * COUNT(WIDTHS) * COUNT(RULES); trial++) {
        size_t rule = trial % 4, m = WIDTHS[trial / 4 % COUNT(WIDTHS)], k = 1 + trial % 7;
        purelin_data data = make_noisy_data(N, m, k);
        if (trial % 5 < 2)
            data.row_weights = purelin_row_major(row_weights, N, 1);
        purelin_options options = {.solver = RULES[rule],
                                   .rate = VALUES(0.01, 0.002, 0.5, 10)[rule],
                                   .forget = rule == 3 ? 0.99 : 0,
                                   .epochs = 2,
                                   .no_bias = trial % 3 == 0};
        train_reference(data, &options, weights, nullptr);
        assert_weights(fit_or_fail(data, &options), weights, 1e-12);
        assert_mse_matches_score(data);
    }
}

TEST(few_epochs_on_wide_rows_need_no_summary)
{
    enum { M = 300 };
    purelin_data data = make_noisy_data(1500, M, 2);
    purelin_options options = {.solver = "lms", .rate = 0.002, .epochs = 2};
    double weights[2 * (M + 1)];
    train_reference(data, &options, weights, nullptr);
    const purelin_report *report = fit_or_fail(data, &options);
    assert_weights(report, weights, 1e-12);
    assert_mse_matches_score(data);
    assert_int_equal(report->rows, 1500);
    assert_true(report->rank == PURELIN_UNKNOWN_RANK && isnan(report->digits));
    options.rate = 0.05;
    assert_fit_fails(data, &options, PURELIN_UNSOLVED, "safe rate");
    ((double *)data.x.data)[700 * M + 4] = NAN;
    assert_fit_fails(data, &options, PURELIN_BAD_DATA, "row 701");
}

/* An offset, very unequal scales, a near duplicate, a constant and an outlier, in sorted order. */
static purelin_data make_ill_conditioned_data(void)
{
    enum { N = 400, M = 6 };
    static double x[N][M], y[N];
    for (size_t i = 0; i < N; i++) {
        x[i][0] = 1.7e9 + (double)i;
        x[i][1] = 1e-8 * random_number();
        x[i][2] = 1e6 * random_number();
        x[i][3] = x[i][2] + 100 * random_number();
        x[i][4] = 0.1;
        x[i][5] = i == 17 ? 1000 : random_number();
        y[i] = 0.01 * (double)i + 1e8 * x[i][1] + 0.01 * (x[i][3] - x[i][2]) + random_number();
    }
    return make_data(*x, y, N, M);
}

TEST(the_automatic_rate_reaches_the_minimum_mse)
{
    purelin_data data = make_ill_conditioned_data();
    for (size_t trial = 0; trial < 8; trial++) {
        purelin_options options = {.no_bias = trial >= 4};
        double min_mse = fit_or_fail(data, &options)->mse[0];
        options.solver = RULES[trial % 4];
        const purelin_report *report = fit_or_fail(data, &options);
        assert_string_equal(report->stopped, "converged");
        assert_mse_matches_score(data);
        assert_close(report->mse[0], min_mse, VALUES(2e-4, 1e-9, 0.2, 1e-9)[trial % 4] * min_mse);
        assert_true(options.no_bias || report->weights[4] == 0);
    }
}

TEST(a_near_perfect_fit_has_the_right_mse)
{
    double x[200], y[200];
    for (size_t i = 0; i < COUNT(x); i++)
        y[i] = 3 * (x[i] = random_number()) + 1 + 1e-8 * random_number();
    for (size_t i = 0; i < COUNT(RULES); i++) {
        assert_true(fit_or_fail(make_data(x, y, 200, 1), OPTIONS(.solver = RULES[i]))->mse[0] <
                    1e-16);
        assert_mse_matches_score(make_data(x, y, 200, 1));
    }
}

TEST(degenerate_data_is_learned)
{
    for (size_t i = 0; i < COUNT(RULES); i++) {
        purelin_options options = {.solver = RULES[i]};
        assert_weights(fit_or_fail(make_data(VALUES(3), VALUES(5), 1, 1), &options), VALUES(0, 5),
                       1e-12);
        assert_weights(fit_or_fail(make_data(nullptr, VALUES(2, 2), 2, 0), &options), VALUES(2),
                       1e-12);
        assert_weights(fit_or_fail(make_data(VALUES(1, 2), VALUES(0, 0), 2, 1), &options),
                       VALUES(0, 0), 0);
        assert_true(fit_or_fail(make_noisy_data(5, 20, 1), &options)->mse[0] < 1e-18);
        options.no_bias = true;
        assert_weights(fit_or_fail(make_data(VALUES(0, 0), VALUES(1, 2), 2, 1), &options),
                       VALUES(0, 0), 0);
    }
}

TEST(the_report_names_the_stopping_criterion)
{
    purelin_data data = make_noisy_data(100, 3, 1);
    double min_mse = fit_or_fail(data, nullptr)->mse[0];
    const purelin_report *report =
        fit_or_fail(data, OPTIONS(.solver = "lms", .goal = min_mse * 1.00001));
    assert_string_equal(report->stopped, "goal");
    report = fit_or_fail(data, OPTIONS(.solver = "lms", .goal = min_mse / 2));
    assert_true(strcmp(report->stopped, "converged") == 0 && has_note(report, "no weights can"));
    report = fit_or_fail(data, OPTIONS(.solver = "lms", .rate = 0.3));
    assert_true(strcmp(report->stopped, "converged") == 0 && has_note(report, "direct solver"));
    report = fit_or_fail(data, OPTIONS(.solver = "batch-lms", .rate = 1e-9));
    assert_true(strcmp(report->stopped, "epochs") == 0 && has_note(report, "direct solver"));
    assert_int_equal(
        fit_or_fail(data, OPTIONS(.solver = "lms", .rate = 1e-3, .epochs = 70))->epochs, 70);
}

TEST(chunks_threads_and_pipes_change_no_bit)
{
    purelin_data data = make_noisy_data(3000, 5, 2);
    for (size_t trial = 0; trial < 6; trial++) {
        purelin_options options = {
            .solver = RULES[trial % 3 + (trial % 3 > 0)], .rate = 0.05, .epochs = 1, .threads = 3};
        const purelin_report *unsplit = fit_or_fail(data, &options);
        chunked_source rows;
        open_chunked(&rows, data, 37, trial < 3);
        rows.source.rows = 0;
        purelin_model *model = nullptr;
        assert_int_equal(purelin_fit_source(&rows.source, &options, &model, nullptr), PURELIN_OK);
        const purelin_report *report = purelin_model_report(model);
        assert_memory_equal(report->weights, unsplit->weights, 10 * sizeof(double));
        assert_close(report->mse[1], unsplit->mse[1], 1e-9 * unsplit->mse[1]);
        assert_int_equal(report->rows, 3000);
        purelin_model_free(model);
    }
}

TEST(only_batch_lms_runs_without_the_rows)
{
    purelin_data data = make_noisy_data(500, 4, 1);
    purelin_options options = {.solver = "batch-lms", .rate = 1e-3, .epochs = 7};
    double weights[5];
    train_reference(data, &options, weights, nullptr);
    purelin_summary *summary = summarize_in_batches(data, 60);
    assert_weights(solve_or_fail(summary, &options), weights, 1e-12);

    purelin_model *model = nullptr;
    purelin_error error;
    options.solver = "lms";
    assert_int_equal(purelin_summary_solve(summary, &options, &model, &error),
                     PURELIN_BAD_ARGUMENT);
    assert_message_contains(&error, "a summary cannot give");
    chunked_source rows;
    open_chunked(&rows, data, 50, false);
    assert_int_equal(purelin_fit_source(&rows.source, &options, &model, &error),
                     PURELIN_BAD_ARGUMENT);
    assert_message_contains(&error, "only once");
    purelin_summary_free(summary);
}

TEST(incompatible_options_are_rejected)
{
    static const struct {
        purelin_options options;
        const char *substring;
    } cases[] = {
        {{.rate = 0.1}, "rate"},
        {{.solver = "qr", .epochs = 3}, "epochs"},
        {{.goal = 1}, "goal"},
        {{.solver = "lms", .forget = 0.9}, "forget"},
        {{.solver = "rls", .forget = 1.5}, "at most 1"},
        {{.solver = "lms", .rate = -1}, "rate"},
        {{.solver = "nlms", .rate = NAN}, "rate"},
        {{.solver = "lms", .goal = -1}, "goal"},
        {{.solver = "rls", .ridge = 1}, "ridge"},
        {{.solver = "lms", .ridge_choice = PURELIN_RIDGE_GCV}, "ridge"},
        {{.solver = "batch-lms", .stats = true}, "stats"},
        {{.solver = "nlms", .refine = true}, "refine"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fit_fails(make_data(PAIRS, PAIR_TARGETS, 4, 2), &cases[i].options,
                         PURELIN_BAD_ARGUMENT, cases[i].substring);
}

static bool allow_one_report(void *context, size_t, size_t)
{
    return (*(int *)context)++ == 0;
}

TEST(training_can_be_cancelled)
{
    for (size_t i = 0; i < 2; i++) {
        int reports = 0;
        assert_fit_fails(make_noisy_data(100, 3, 1),
                         OPTIONS(.solver = RULES[i], .rate = 1e-12, .epochs = SIZE_MAX,
                                 .progress = allow_one_report, .progress_context = &reports),
                         PURELIN_CANCELLED, "cancelled");
    }
}

TEST(the_mse_history_is_saved_with_the_model)
{
    const purelin_report *report = fit_or_fail(make_noisy_data(50, 2, 1), OPTIONS(.solver = "lms"));
    void *bytes = nullptr;
    size_t size = 0;
    purelin_model *model = nullptr;
    assert_int_equal(purelin_model_encode(get_last_model(), &bytes, &size, nullptr), PURELIN_OK);
    assert_int_equal(purelin_model_decode(bytes, size, &model, nullptr), PURELIN_OK);
    const purelin_report *loaded = purelin_model_report(model);
    assert_true(loaded->epochs == report->epochs && *loaded->rate == *report->rate);
    assert_string_equal(loaded->stopped, report->stopped);
    assert_memory_equal(loaded->mse_by_epoch, report->mse_by_epoch,
                        report->epochs * sizeof(double));
    purelin_model_free(model);
    purelin_free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_epoch_sample_by_sample),
        cmocka_unit_test(one_batch_epoch_at_an_unstable_rate),
        cmocka_unit_test(batch_epochs_stop_at_the_goal),
        cmocka_unit_test(the_safe_batch_rate),
        cmocka_unit_test(the_divergence_error_suggests_a_stable_rate),
        cmocka_unit_test(a_fixed_rate_matches_the_reference_at_every_size),
        cmocka_unit_test(few_epochs_on_wide_rows_need_no_summary),
        cmocka_unit_test(the_automatic_rate_reaches_the_minimum_mse),
        cmocka_unit_test(a_near_perfect_fit_has_the_right_mse),
        cmocka_unit_test(degenerate_data_is_learned),
        cmocka_unit_test(the_report_names_the_stopping_criterion),
        cmocka_unit_test(chunks_threads_and_pipes_change_no_bit),
        cmocka_unit_test(only_batch_lms_runs_without_the_rows),
        cmocka_unit_test(incompatible_options_are_rejected),
        cmocka_unit_test(training_can_be_cancelled),
        cmocka_unit_test(the_mse_history_is_saved_with_the_model),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
