/* The thread pool, and each parallel region with and without threads to run it. */
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>

#include "runtime/threads.h"
#include "support.h"

static atomic_int remaining_threads; /* how many more threads may be created */

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    return remaining_threads-- > 0 ? __real_pthread_create(thread, attributes, start, argument)
                                   : EAGAIN;
}

typedef struct {
    size_t rows, inputs, outputs;
    const char *solver;
    size_t chunk_rows; /* 0 for an array */
} fit_case;

static const fit_case CASES[] = {
    {60000, 12, 1, "auto", 0},  {60000, 12, 1, "auto", 700}, {9000, 40, 2, "qr", 0},
    {700, 420, 40, "auto", 0},  {90, 5000, 30, "auto", 0},   {600, 900, 1, "auto", 0},
    {4000, 200, 1, "mixed", 0}, {200, 40, 2, "cramer", 0},
};
constexpr size_t MAX_ELEMENTS = 720000;
static const double *elements;

static purelin_model *fit(fit_case shape)
{
    purelin_data data = {.x = purelin_row_major(elements, shape.rows, shape.inputs),
                         .y =
                             purelin_row_major(elements + MAX_ELEMENTS, shape.rows, shape.outputs)};
    purelin_options options = {.solver = shape.solver, .threads = 5};
    purelin_model *model = nullptr;
    chunked_source source;
    open_chunked(&source, data, shape.chunk_rows, true);
    if (shape.chunk_rows)
        purelin_fit_source(&source.source, &options, &model, nullptr);
    else
        purelin_fit(&data, &options, &model, nullptr);
    return model;
}

static purelin_model *expected_models[COUNT(CASES)];

/* Counts the cases whose weights differ from the expected ones in any bit. */
static void *count_mismatches(void *count)
{
    for (size_t i = 0; i < COUNT(CASES); i++) {
        purelin_model *model = fit(CASES[i]);
        *(size_t *)count +=
            !model || memcmp(purelin_model_report(model)->weights,
                             purelin_model_report(expected_models[i])->weights,
                             CASES[i].inputs * CASES[i].outputs * sizeof(double)) != 0;
        purelin_model_free(model);
    }
    return nullptr;
}

/* Runs first, while the pool is empty. */
TEST(results_do_not_depend_on_how_many_threads_start)
{
    elements = random_numbers(2 * MAX_ELEMENTS);
    for (size_t i = 0; i < COUNT(CASES); i++)
        assert_non_null(expected_models[i] = fit(CASES[i]));
    assert_true(remaining_threads < 0);
    size_t mismatch_count = 0;
    for (int thread_limit = 1; thread_limit < 2000; thread_limit *= 1000) {
        remaining_threads = thread_limit;
        count_mismatches(&mismatch_count);
    }
    pthread_t callers[2];
    size_t counts[2] = {};
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&callers[i], nullptr, count_mismatches, &counts[i]), 0);
    for (size_t i = 0; i < 2; i++)
        pthread_join(callers[i], nullptr);
    assert_int_equal(mismatch_count + counts[0] + counts[1], 0);
    for (size_t i = 0; i < COUNT(CASES); i++)
        purelin_model_free(expected_models[i]);
    free((void *)elements);
}

static void increment_range(const void *context, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        ((int *)context)[i]++;
}

static void run_nested_loop(void *context, size_t item, size_t)
{
    pl_parallel_for(increment_range, (int *)context + 100 * item, 100, 7, 3);
}

TEST(nested_loops_visit_each_item_once)
{
    constexpr int ROUNDS = 300;
    static int visits[900];
    for (int round = 0; round < ROUNDS; round++)
        pl_parallel_for_dynamic(run_nested_loop, visits, 9, 4);
    for (size_t i = 0; i < COUNT(visits); i++)
        assert_int_equal(visits[i], ROUNDS);
}

static void record_rounding_mode(void *context, size_t item, size_t)
{
    atomic_int *modes = context;
    modes[item] = fegetround() + 1;
    while (!modes[1]) /* so that item 1 runs on another thread than item 0 */
        sched_yield();
}

TEST(workers_use_the_callers_rounding_mode)
{
    atomic_int modes[2] = {};
    fesetround(FE_UPWARD);
    pl_parallel_for_dynamic(record_rounding_mode, modes, 2, 2);
    fesetround(FE_TONEAREST);
    assert_int_equal(modes[0], FE_UPWARD + 1);
    assert_int_equal(modes[1], FE_UPWARD + 1);
}

TEST(the_default_thread_count_can_be_set_and_restored)
{
    size_t initial = purelin_about().threads;
    assert_int_equal(purelin_set_default_threads(37), 0);
    assert_int_equal(purelin_about().threads, 37);
    assert_int_equal(pl_get_thread_count(OPTIONS(.threads = 2)), 2);
    assert_int_equal(purelin_set_default_threads(0), 37);
    assert_int_equal(purelin_about().threads, initial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_do_not_depend_on_how_many_threads_start),
        cmocka_unit_test(nested_loops_visit_each_item_once),
        cmocka_unit_test(workers_use_the_callers_rounding_mode),
        cmocka_unit_test(the_default_thread_count_can_be_set_and_restored),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
