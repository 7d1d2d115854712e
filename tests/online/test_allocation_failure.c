/* Each allocation that the rules make fails in turn. */
#include "support.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

static long countdown; /* the allocation that brings it to 0 fails */

void *__wrap_malloc(size_t size)
{
    return --countdown ? __real_malloc(size) : nullptr;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return --countdown ? __real_calloc(count, size) : nullptr;
}

/* Whether an allocation failed in the call, which must then have reported it. */
static bool check_allocation_failure(purelin_status status)
{
    bool failed = countdown <= 0;
    countdown = 0;
    assert_int_equal(status, failed ? PURELIN_NO_MEMORY : PURELIN_OK);
    return failed;
}

TEST(a_fit_reports_allocation_failure)
{
    enum { N = 700, M = 400 };
    static const purelin_options cases[] = {{.solver = "lms", .epochs = 70, .goal = 1e-9},
                                            {.solver = "batch-lms"},
                                            {.solver = "rls"},
                                            {.solver = "lms", .rate = 1e-3, .epochs = 2}};
    double *x = random_numbers(N * (M + 1));
    for (size_t i = 0; i < COUNT(cases); i++) {
        purelin_data data = i < 3 ? make_data(x, x + N * M, 60, 20) : make_data(x, x + N * M, N, M);
        purelin_options options = cases[i];
        options.threads = 1;
        purelin_model *model = nullptr;
        long failure_index = 1;
        for (countdown = failure_index;
             check_allocation_failure(purelin_fit(&data, &options, &model, nullptr));
             countdown = ++failure_index)
            assert_null(model);
        assert_true(failure_index > 5);
        purelin_model_free(model);
    }
    free(x);
}

TEST(a_filter_reports_allocation_failure_and_is_unchanged)
{
    enum { N = 300 };
    static const size_t taps[] = {0, 1};
    const purelin_schema schema = {
        .input_count = 1, .target_count = 1, .delays = taps, .delay_count = 2};
    double *x = random_numbers(2 * N), outputs[2][N];
    purelin_data data = make_data(x, x + N, N, 1);
    for (int inject_failures = 0; inject_failures <= 1; inject_failures++) {
        purelin_filter *filter = nullptr;
        purelin_model *model = nullptr;
        for (int step = 0; step < 3; step++) {
            bool retry = true;
            for (long failure_index = 1; retry; failure_index++) {
                countdown = inject_failures ? failure_index : INT32_MAX;
                retry = check_allocation_failure(
                    step == 0 ? purelin_filter_new(&schema, nullptr, OPTIONS(.solver = "rls"),
                                                   &filter, nullptr)
                    : step == 1
                        ? purelin_filter_process(filter, &data, outputs[inject_failures], nullptr)
                        : purelin_filter_model(filter, &model, nullptr));
            }
        }
        purelin_model_free(model);
        purelin_filter_free(filter);
    }
    assert_memory_equal(outputs[0] + 1, outputs[1] + 1, (N - 1) * sizeof(double));
    free(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fit_reports_allocation_failure),
        cmocka_unit_test(a_filter_reports_allocation_failure_and_is_unchanged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
