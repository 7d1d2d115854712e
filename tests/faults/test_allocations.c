/* Fails each allocation of each call in turn: once alone, and once with all later ones. */
#include <limits.h>
#include <unistd.h>

#include "assert_model.h"
#include "failing_allocator.h"
#include "jobs.h"
#include "support.h"

/* ---- Trials ---- */

static struct {
    const job *job_case;
    purelin_model *model;     /* of all its rows */
    purelin_summary *summary; /* likewise */
    long first, last;
    bool was_injected; /* the call reached the injected failure */
    purelin_error error;
    char path[32];
} trial;

static bool check_status(purelin_status status)
{
    trial.was_injected = stop_failing_allocations();
    if (status && (status != PURELIN_NO_MEMORY || !trial.was_injected))
        fail_msg("%s, allocation %ld: %s", trial.job_case->name, trial.first, trial.error.message);
    if (status)
        assert_message_contains(&trial.error, "memory");
    return !status;
}

/* Calls the function with failures injected, and returns whether it succeeded. Appends the error
 * argument. */
#define CALL_WITH_FAILURES(function, ...)                                                          \
    check_status(                                                                                  \
        (start_failing_allocations(trial.first, trial.last), function(__VA_ARGS__, &trial.error)))

static void predict_rows(void);

static void fail_each_allocation(void (*operation)(void), bool is_persistent)
{
    trial.was_injected = true;
    for (trial.first = 1; trial.was_injected; trial.first++) {
        trial.last = is_persistent ? LONG_MAX : trial.first;
        long before = count_live_allocations();
        operation();
        if (count_live_allocations() != before)
            fail_msg("%s, allocation %ld: %ld leaked", trial.job_case->name, trial.first,
                     count_live_allocations() - before);
    }
    /* Predicting a few plain rows allocates nothing. */
    assert_true(trial.first > 2 || operation == predict_rows);
}

/* The jobs on which an operation is tested. */
typedef enum { EVERY_JOB, SUMMARY_JOBS, FILE_JOBS } job_set;

static void run_jobs(void (*operation)(void), job_set set)
{
    for (size_t i = 0; (trial.job_case = get_job(i)); i++) {
        const purelin_options *options = &trial.job_case->options;
        bool needs_rows = options->ridge_choice == PURELIN_RIDGE_LOO || options->epochs ||
                          options->refine ||
                          (options->solver && strcmp(options->solver, "cg") == 0);
        if ((set == FILE_JOBS && !trial.job_case->saved) ||
            (set == SUMMARY_JOBS && (needs_rows || trial.job_case->large)))
            continue;
        assert_int_equal(purelin_fit(&trial.job_case->data, options, &trial.model, nullptr),
                         PURELIN_OK);
        if (trial.job_case->expected_solver)
            assert_string_equal(purelin_model_report(trial.model)->solver,
                                trial.job_case->expected_solver);
        trial.summary = summarize_in_batches(trial.job_case->data, trial.job_case->data.x.rows);
        assert_int_equal(purelin_summary_seal(trial.summary, "all", nullptr), PURELIN_OK);
        fail_each_allocation(operation, false);
        fail_each_allocation(operation, true);
        purelin_model_free(trial.model);
        purelin_summary_free(trial.summary);
    }
}

/* A call that failed gave no model, and one that succeeded gave the right one. */
static void check_model(bool succeeded, purelin_model *model, const purelin_model *expected)
{
    assert_int_equal(model != nullptr, succeeded);
    if (succeeded)
        assert_same_model(model, expected);
    purelin_model_free(model);
}

/* Frees the first summary. */
static void check_summary(bool succeeded, purelin_summary *summary, const purelin_summary *expected)
{
    assert_int_equal(summary != nullptr, succeeded);
    if (!succeeded)
        return;
    purelin_model *models[2];
    assert_int_equal(purelin_summary_solve(summary, OPTIONS(.ridge = 1), &models[0], nullptr), 0);
    assert_int_equal(purelin_summary_solve(expected, OPTIONS(.ridge = 1), &models[1], nullptr), 0);
    const purelin_report *a = purelin_model_report(models[0]), *b = purelin_model_report(models[1]);
    assert_int_equal(a->rows, b->rows);
    assert_int_equal(a->dropped_rows, b->dropped_rows);
    assert_int_equal(a->input_count, b->input_count);
    for (size_t j = 0; j < a->input_count * a->output_count; j++)
        assert_close(a->weights[j], b->weights[j], 1e-10);
    assert_close(a->bias[0], b->bias[0], 1e-10);
    purelin_model_free(models[0]);
    purelin_model_free(models[1]);
    purelin_summary_free(summary);
}

/* ---- The calls ---- */

static void fit_model(void)
{
    purelin_model *model = nullptr;
    bool succeeded =
        CALL_WITH_FAILURES(purelin_fit, &trial.job_case->data, &trial.job_case->options, &model);
    check_model(succeeded, model, trial.model);
}

static void solve_summary(void)
{
    purelin_model *model = nullptr, *expected = nullptr;
    purelin_options options = trial.job_case->options;
    bool succeeded = CALL_WITH_FAILURES(purelin_summary_solve, trial.summary, &options, &model);
    assert_int_equal(purelin_summary_solve(trial.summary, &options, &expected, nullptr),
                     PURELIN_OK);
    check_model(succeeded, model, expected);
    purelin_model_free(expected);
}

/* If the failed call had changed the summary, the retry would give a wrong result. */
static void add_rows_with_retry(purelin_summary *summary, purelin_data rows)
{
    if (!CALL_WITH_FAILURES(purelin_summary_add, summary, &rows, &trial.job_case->options))
        assert_int_equal(purelin_summary_add(summary, &rows, nullptr, nullptr), PURELIN_OK);
}

static void add_first_batch(void)
{
    purelin_summary *summary = summarize_in_batches(slice_data(trial.job_case->data, 0, 0), 1);
    add_rows_with_retry(summary, trial.job_case->data);
    check_summary(true, summary, trial.summary);
}

static void add_second_batch(void)
{
    size_t half = trial.job_case->data.x.rows / 2;
    purelin_summary *summary =
                        summarize_in_batches(slice_data(trial.job_case->data, 0, half), half),
                    *expected = summarize_in_batches(trial.job_case->data, half);
    add_rows_with_retry(summary, slice_data(trial.job_case->data, half, half));
    check_summary(true, summary, expected);
    purelin_summary_free(expected);
}

static void merge_summaries(void)
{
    size_t half = trial.job_case->data.x.rows / 2;
    purelin_summary *first = summarize_in_batches(slice_data(trial.job_case->data, 0, half), half),
                    *second =
                        summarize_in_batches(slice_data(trial.job_case->data, half, half), half),
                    *expected = summarize_in_batches(trial.job_case->data, half);
    assert_int_equal(purelin_summary_seal(first, "first", nullptr), PURELIN_OK);
    assert_int_equal(purelin_summary_seal(second, "second", nullptr), PURELIN_OK);
    if (!CALL_WITH_FAILURES(purelin_summary_merge, first, second))
        assert_int_equal(purelin_summary_merge(first, second, nullptr), PURELIN_OK);
    assert_int_equal(purelin_summary_merge(first, second, nullptr), PURELIN_BAD_DATA);
    check_summary(true, first, expected);
    purelin_summary_free(second);
    purelin_summary_free(expected);
}

static void select_inputs(void)
{
    const purelin_schema *schema = purelin_summary_schema(trial.summary);
    size_t count = schema->input_count > 0;
    const char *name = count ? schema->inputs[schema->input_count - 1].name : "";
    purelin_summary *selected = nullptr, *expected = nullptr;
    bool succeeded =
        CALL_WITH_FAILURES(purelin_summary_select, trial.summary, &name, count, &selected);
    assert_int_equal(purelin_summary_select(trial.summary, &name, count, &expected, nullptr), 0);
    check_summary(succeeded, selected, expected);
    purelin_summary_free(expected);
}

static void predict_rows(void)
{
    size_t count = trial.job_case->data.x.rows * purelin_model_report(trial.model)->output_count;
    double *outputs = calloc(2 * count, sizeof *outputs);
    if (CALL_WITH_FAILURES(purelin_predict, trial.model, &trial.job_case->data, nullptr, outputs)) {
        assert_int_equal(
            purelin_predict(trial.model, &trial.job_case->data, nullptr, outputs + count, nullptr),
            0);
        assert_memory_equal(outputs, outputs + count, count * sizeof *outputs);
    }
    free(outputs);
}

static void score_rows(void)
{
    purelin_scores *scores = nullptr;
    if (CALL_WITH_FAILURES(purelin_score, trial.model, &trial.job_case->data, nullptr, &scores))
        assert_close(scores->mse[0], purelin_model_report(trial.model)->mse[0], 1e-8);
    else
        assert_null(scores);
    purelin_free(scores);
}

/* Saving and loading also cover encoding and decoding. The file must stay valid throughout. */
static void save_model(void)
{
    purelin_model *model = nullptr;
    if (trial.first == 1)
        assert_int_equal(purelin_model_save(trial.model, trial.path, nullptr), PURELIN_OK);
    CALL_WITH_FAILURES(purelin_model_save, trial.model, trial.path);
    assert_int_equal(purelin_model_load(trial.path, &model, nullptr), PURELIN_OK);
    check_model(true, model, trial.model);
}

static void load_model(void)
{
    purelin_model *model = nullptr;
    if (trial.first == 1)
        assert_int_equal(purelin_model_save(trial.model, trial.path, nullptr), PURELIN_OK);
    bool succeeded = CALL_WITH_FAILURES(purelin_model_load, trial.path, &model);
    check_model(succeeded, model, trial.model);
}

static void save_summary(void)
{
    purelin_summary *summary = nullptr;
    if (trial.first == 1)
        assert_int_equal(purelin_summary_save(trial.summary, trial.path, nullptr), PURELIN_OK);
    CALL_WITH_FAILURES(purelin_summary_save, trial.summary, trial.path);
    assert_int_equal(purelin_summary_load(trial.path, &summary, nullptr), PURELIN_OK);
    check_summary(true, summary, trial.summary);
}

static void load_summary(void)
{
    purelin_summary *summary = nullptr;
    if (trial.first == 1)
        assert_int_equal(purelin_summary_save(trial.summary, trial.path, nullptr), PURELIN_OK);
    bool succeeded = CALL_WITH_FAILURES(purelin_summary_load, trial.path, &summary);
    check_summary(succeeded, summary, trial.summary);
}

/* ---- Batches ---- */

static void fit_batches(void)
{
    purelin_data data = get_batches(0, 1);
    purelin_model *model = nullptr;
    bool succeeded = CALL_WITH_FAILURES(purelin_fit, &data, nullptr, &model);
    check_model(succeeded, model, trial.model);
}

static void add_batch_with_new_level(void)
{
    purelin_data first = get_batches(0, 1);
    purelin_summary *summary = nullptr;
    assert_false(purelin_summary_new(&summary, nullptr) ||
                 purelin_summary_add(summary, &first, nullptr, nullptr));
    add_rows_with_retry(summary, get_batches(1, 1));
    check_summary(true, summary, trial.summary);
}

/* Only the last row has an unseen level. */
static void check_batch_outputs(const double *outputs, size_t rows)
{
    for (size_t i = 0; i < rows; i++)
        assert_int_equal(isnan(outputs[2 * i]) != 0, i == rows - 1);
}

static void predict_unseen_level(void)
{
    purelin_data data = get_batches(1, 1);
    double *outputs = calloc(2 * data.batches->rows, sizeof *outputs);
    if (CALL_WITH_FAILURES(purelin_predict, trial.model, &data, nullptr, outputs))
        check_batch_outputs(outputs, data.batches->rows);
    free(outputs);
}

static void filter_with_retry(void)
{
    purelin_data data = get_batches(1, 1);
    double *outputs = calloc(2 * data.batches->rows, sizeof *outputs);
    purelin_filter *filter = nullptr;
    assert_int_equal(
        purelin_filter_new(nullptr, trial.model, OPTIONS(.solver = "nlms"), &filter, nullptr),
        PURELIN_OK);
    if (!CALL_WITH_FAILURES(purelin_filter_process, filter, &data, outputs))
        assert_int_equal(purelin_filter_process(filter, &data, outputs, nullptr), PURELIN_OK);
    check_batch_outputs(outputs, data.batches->rows);
    purelin_filter_free(filter);
    free(outputs);
}

TEST(batches_survive_allocation_failures)
{
    static const job BATCH_JOB = {.name = "batches"};
    void (*const operations[])(void) = {fit_batches, add_batch_with_new_level, predict_unseen_level,
                                        filter_with_retry};
    purelin_data first = get_batches(0, 1), both = get_batches(0, 2);
    trial.job_case = &BATCH_JOB;
    assert_false(purelin_fit(&first, nullptr, &trial.model, nullptr) ||
                 purelin_summary_new(&trial.summary, nullptr) ||
                 purelin_summary_add(trial.summary, &both, nullptr, nullptr));
    for (size_t i = 0; i < COUNT(operations); i++) {
        fail_each_allocation(operations[i], false);
        fail_each_allocation(operations[i], true);
    }
    purelin_model_free(trial.model);
    purelin_summary_free(trial.summary);
}

typedef struct {
    void (*operation)(void);
    job_set set;
} test_case;

static void run_test_case(void **state)
{
    const test_case *parameters = *state;
    run_jobs(parameters->operation, parameters->set);
}

#define TEST_CASE(operation, set)                                                                  \
    {                                                                                              \
        #operation, run_test_case, nullptr, nullptr, &(test_case)                                  \
        {                                                                                          \
            operation, set                                                                         \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE(fit_model, EVERY_JOB),
        TEST_CASE(solve_summary, SUMMARY_JOBS),
        TEST_CASE(add_first_batch, SUMMARY_JOBS),
        TEST_CASE(add_second_batch, EVERY_JOB),
        TEST_CASE(merge_summaries, SUMMARY_JOBS),
        TEST_CASE(select_inputs, SUMMARY_JOBS),
        TEST_CASE(predict_rows, EVERY_JOB),
        TEST_CASE(score_rows, EVERY_JOB),
        TEST_CASE(save_model, FILE_JOBS),
        TEST_CASE(load_model, FILE_JOBS),
        TEST_CASE(save_summary, FILE_JOBS),
        TEST_CASE(load_summary, FILE_JOBS),
        cmocka_unit_test(batches_survive_allocation_failures),
    };
    install_json_allocator();
    strcpy(trial.path, "allocations-XXXXXX");
    close(mkstemp(trial.path));
    int failed = cmocka_run_group_tests(tests, nullptr, nullptr);
    unlink(trial.path);
    return failed;
}
