/* purelin_mpi_fit on any number of ranks. Every rank checks what it gets, and rank 0 names each
 * check that has passed. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/transport.h"
#include "purelin_mpi.h"
#include "util/size.h"

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) check(condition, #condition, __LINE__)

constexpr int ROWS = 200;

static int rank, rank_count;
static purelin_error error;
static double x[ROWS][2], y[ROWS];

static void check(bool is_true, const char *condition, int line)
{
    if (is_true)
        return;
    fprintf(stderr, "rank %d, line %d: %s (%s)\n", rank, line, condition, error.message);
    MPI_Abort(WORLD, 1);
    abort();
}

static bool is_close(double actual, double expected)
{
    return fabs(actual - expected) <= 1e-10 * fabs(expected);
}

/* y = 2 a - 3 b + 5 in integers, with a and b so collinear that the fit needs refinement. */
static purelin_data make_local_data(void)
{
    for (int i = 0; i < ROWS; i++) {
        x[i][0] = 1e4 * (rank * ROWS + i);
        x[i][1] = x[i][0] + i % 3;
        y[i] = 2 * x[i][0] - 3 * x[i][1] + 5;
    }
    return (purelin_data){.x = purelin_row_major(&x[0][0], ROWS, 2),
                          .y = purelin_row_major(y, ROWS, 1)};
}

static void expect_exact_weights(MPI_Comm communicator, const purelin_data *data,
                                 int ranks_with_rows)
{
    purelin_model *model = nullptr;
    CHECK(purelin_mpi_fit(communicator, data, nullptr, &model, &error) == PURELIN_OK);
    const purelin_report *report = purelin_model_report(model);
    CHECK(report->rows == (size_t)ranks_with_rows * ROWS && report->passes > 1);
    CHECK(is_close(report->weights[0], 2) && is_close(report->weights[1], -3));
    double root_bias = report->bias[0];
    MPI_Bcast(&root_bias, 1, MPI_DOUBLE, 0, communicator);
    CHECK(root_bias == report->bias[0]);
    purelin_model_free(model);
}

static void expect_failure(const purelin_data *data, const purelin_options *options,
                           purelin_status status, const char *substring)
{
    purelin_model *model = (purelin_model *)&error;
    CHECK(purelin_mpi_fit(WORLD, data, options, &model, &error) == status);
    CHECK(!model && strstr(error.message, substring));
}

static void all_ranks_get_refined_model(void)
{
    purelin_data data = make_local_data();
    expect_exact_weights(WORLD, &data, rank_count);
}

static void any_rank_may_have_no_rows(void)
{
    purelin_data data = make_local_data(), empty = {};
    for (int empty_rank = 0; rank_count > 1 && empty_rank < rank_count; empty_rank++)
        expect_exact_weights(WORLD,
                             rank != empty_rank ? &data
                             : empty_rank % 2   ? &empty
                                                : nullptr,
                             rank_count - 1);
    expect_failure(nullptr, nullptr, PURELIN_BAD_DATA, "no rows");
}

static void split_communicators_fit_independently(void)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    purelin_data data = make_local_data();
    expect_exact_weights(half, &data, pl_get_rank_count(half));
    MPI_Comm_free(&half);
}

/* Rank r has the levels "r" and "0", in that order, and y is 10 times the level. */
static void levels_are_matched_by_name(void)
{
    char local_level[16];
    snprintf(local_level, sizeof local_level, "%d", rank + 1);
    purelin_column input = {"g", .categorical = true, (const char *[]){local_level, "0"}, 2};
    purelin_schema schema = {.inputs = &input, .input_count = 1, .target_count = 1};
    double codes[] = {0, 1, NAN, 0}, targets[] = {10 * (rank + 1), 0, 7, 10 * (rank + 1)};
    purelin_data data = {purelin_row_major(codes, 4, 1), purelin_row_major(targets, 4, 1),
                         .schema = &schema, .has_missing = true};
    purelin_model *model = nullptr;
    CHECK(!purelin_mpi_fit(WORLD, &data, &(purelin_options){.refine = true}, &model, &error));
    const purelin_report *report = purelin_model_report(model);
    CHECK(report->input_count == (size_t)rank_count && report->dropped_rows == (size_t)rank_count);
    for (int level = 1; level <= rank_count; level++)
        CHECK(is_close(report->weights[level - 1], 10 * level));
    purelin_model_free(model);
}

static void failure_reaches_every_rank(void)
{
    for (int failing_rank = 0; failing_rank < rank_count; failing_rank++) {
        purelin_data data = make_local_data();
        char location[48] = "row 8 ";
        if (rank_count > 1)
            snprintf(location, sizeof location, "rank %d: row 8 ", failing_rank);
        if (rank >= failing_rank)
            x[7][1] = NAN;
        expect_failure(&data, nullptr, PURELIN_BAD_DATA, location);
    }
    purelin_data data = make_local_data();
    purelin_model *model = nullptr;
    CHECK(purelin_mpi_fit(WORLD, &data, nullptr, rank == rank_count - 1 ? nullptr : &model,
                          nullptr) == PURELIN_BAD_ARGUMENT);
    expect_failure(&data, &(purelin_options){.solver = "lms"}, PURELIN_BAD_ARGUMENT, "one by one");
}

static void columns_are_matched_by_name(void)
{
    if (rank_count == 1)
        return;
    purelin_data data = make_local_data();
    bool differs = rank == rank_count - 1;
    purelin_column columns[] = {{.name = "a"}, {.name = "b"}, {.name = "a"}};
    purelin_schema schema = {.inputs = columns + differs, .input_count = 2, .target_count = 1};
    data.schema = &schema;
    if (differs) {
        data.x.data = &x[0][1];
        data.x.column_stride *= -1;
    }
    expect_exact_weights(WORLD, &data, rank_count);
    data = make_local_data();
    data.x.columns -= differs;
    expect_failure(&data, nullptr, PURELIN_BAD_DATA, "the input 'c2' is in one summary but not");
}

static bool cancel_second_pass(void *, size_t pass, size_t)
{
    return pass < 2;
}

static void any_rank_may_cancel(void)
{
    purelin_data data = make_local_data();
    purelin_options options = {.progress = rank == rank_count - 1 ? cancel_second_pass : nullptr};
    expect_failure(&data, &options, PURELIN_CANCELLED, "");
}

/* The linker's --wrap records the options of this rank's latest pass. */
static size_t pass_threads;
static char pass_device[8];

typeof(purelin_pass_run) __real_purelin_pass_run;

purelin_status __wrap_purelin_pass_run(purelin_bytes request, const purelin_source *source,
                                       const purelin_data *data, const purelin_options *options,
                                       purelin_bytes *result, purelin_error *pass_error)
{
    pass_threads = options->threads;
    snprintf(pass_device, sizeof pass_device, "%s", options->device ? options->device : "");
    return __real_purelin_pass_run(request, source, data, options, result, pass_error);
}

static void run_fit(purelin_options options)
{
    purelin_data data = make_local_data();
    purelin_model *model = nullptr;
    CHECK(purelin_mpi_fit(WORLD, &data, &options, &model, &error) == PURELIN_OK);
    purelin_model_free(model);
}

static void root_device_reaches_every_rank(void)
{
    run_fit((purelin_options){.device = rank ? "unused" : "cpu"});
    CHECK(strcmp(pass_device, "cpu") == 0);
    purelin_data data = make_local_data();
    expect_failure(&data, &(purelin_options){.device = rank ? nullptr : "tpu"},
                   PURELIN_BAD_ARGUMENT, "tpu");
}

/* test_mpi.py starts the ranks unbound, so they all share this machine's cores. */
static void only_cores_are_divided_among_ranks(void)
{
    size_t threads = purelin_about().threads;
    run_fit((purelin_options){});
    CHECK(pass_threads == (getenv("OMP_NUM_THREADS") ? threads : pl_max(threads / rank_count, 1)));
    run_fit((purelin_options){.threads = 3});
    CHECK(pass_threads == 3);
    purelin_set_default_threads(5);
    run_fit((purelin_options){});
    CHECK(pass_threads == 5 && purelin_set_default_threads(0) == 5);
}

int main(int argc, char **argv)
{
#define NAMED(function) function, #function
    static const struct {
        void (*run)(void);
        const char *name;
    } checks[] = {{NAMED(all_ranks_get_refined_model)},
                  {NAMED(any_rank_may_have_no_rows)},
                  {NAMED(split_communicators_fit_independently)},
                  {NAMED(levels_are_matched_by_name)},
                  {NAMED(failure_reaches_every_rank)},
                  {NAMED(columns_are_matched_by_name)},
                  {NAMED(any_rank_may_cancel)},
                  {NAMED(root_device_reaches_every_rank)},
                  {NAMED(only_cores_are_divided_among_ranks)}};
    purelin_model *model = nullptr;
    bool failed_before_init =
        purelin_mpi_fit(WORLD, nullptr, nullptr, &model, nullptr) != PURELIN_OK;
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    rank = pl_get_rank(WORLD);
    rank_count = pl_get_rank_count(WORLD);
    CHECK(failed_before_init);
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        checks[i].run();
        if (rank == 0)
            puts(checks[i].name);
    }
    MPI_Finalize();
    return 0;
}
