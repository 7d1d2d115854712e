/* Sealing, selecting and passes over parts, as a C program sees them. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "purelin.h"

#define OK(call) assert_int_equal(call, PURELIN_OK)

constexpr int ROWS = 12;

static const purelin_column COLUMNS[] = {{.name = "a"}, {.name = "b"}, {.name = "a"}};
static const purelin_column TARGETS[] = {{.name = "u"}, {.name = "v"}};

/* u = 2 a + 1 and v = a - b. The seed offsets a. */
static purelin_summary *make_shard(int seed, size_t rows, bool swapped, const char *name)
{
    double x[ROWS][2], y[ROWS][2];
    for (int i = 0; i < ROWS; i++) {
        double a = x[i][swapped] = seed + i, b = x[i][!swapped] = i * i % 7;
        y[i][0] = 2 * a + 1;
        y[i][1] = a - b;
    }
    purelin_schema schema = {COLUMNS + swapped, TARGETS, .input_count = 2, .target_count = 2};
    purelin_data data = {purelin_row_major(&x[0][0], rows, 2), purelin_row_major(&y[0][0], rows, 2),
                         .schema = &schema};
    purelin_summary *summary = nullptr;
    OK(purelin_summary_new(&summary, nullptr));
    OK(purelin_summary_add(summary, &data, nullptr, nullptr));
    OK(purelin_summary_seal(summary, name, nullptr));
    return summary;
}

/* Frees the other. */
static purelin_status merge_and_free(purelin_summary *total, purelin_summary *other,
                                     purelin_error *error)
{
    purelin_status status = purelin_summary_merge(total, other, error);
    purelin_summary_free(other);
    return status;
}

static purelin_summary *round_trip(purelin_summary *summary)
{
    void *bytes = nullptr;
    size_t size = 0;
    OK(purelin_summary_encode(summary, &bytes, &size, nullptr));
    purelin_summary_free(summary);
    OK(purelin_summary_decode(bytes, size, &summary, nullptr));
    purelin_free(bytes);
    return summary;
}

static void duplicate_of_any_shard_is_detected(void **)
{
    constexpr int SHARDS = 60;
    purelin_summary *halves[] = {make_shard(0, ROWS, false, "day 0"),
                                 make_shard(1, ROWS, false, "day 1")};
    char name[32];
    for (int day = 2; day < SHARDS; day++) {
        snprintf(name, sizeof name, "day %d", day);
        OK(merge_and_free(halves[day % 2], make_shard(day, ROWS, day % 3, name), nullptr));
    }
    OK(merge_and_free(halves[0], round_trip(halves[1]), nullptr));
    purelin_summary *total = round_trip(halves[0]);
    for (int day = 0; day < SHARDS; day++) {
        purelin_error error;
        assert_int_equal(merge_and_free(total, make_shard(day, ROWS, day % 2, "a copy"), &error),
                         PURELIN_BAD_DATA);
        snprintf(name, sizeof name, "from day %d", day);
        assert_non_null(strstr(error.message, "rows of a copy"));
        assert_string_equal(strstr(error.message, "from day"), name);
    }
    assert_int_equal(purelin_summary_rows(total), SHARDS * ROWS);
    purelin_summary_free(total);
}

static void small_shard_may_repeat_under_another_name(void **)
{
    purelin_summary *total = make_shard(0, 3, false, "one");
    OK(merge_and_free(total, make_shard(0, 3, false, "two"), nullptr));
    assert_int_equal(merge_and_free(total, make_shard(0, 3, false, "two"), nullptr),
                     PURELIN_BAD_DATA);
    purelin_summary_free(total);
}

static void rejected_shard_is_not_recorded(void **)
{
    purelin_summary *total = make_shard(0, ROWS, false, "one"),
                    *other = make_shard(1, ROWS, false, "two");
    purelin_summary *narrow = nullptr;
    OK(purelin_summary_select(other, (const char *[]){"a"}, 1, &narrow, nullptr));
    assert_int_equal(merge_and_free(total, narrow, nullptr), PURELIN_BAD_DATA);
    OK(merge_and_free(total, other, nullptr));
    purelin_summary_free(total);
}

static void selection_solves_and_keeps_shard_identity(void **)
{
    purelin_summary *all = make_shard(0, ROWS, true, "one"), *only_a = nullptr, *a_to_u = nullptr;
    purelin_model *model = nullptr;
    OK(purelin_summary_select(all, (const char *[]){"a"}, 1, &only_a, nullptr));
    OK(purelin_summary_select_targets(only_a, (const char *[]){"u"}, 1, &a_to_u, nullptr));
    OK(purelin_summary_solve(a_to_u, nullptr, &model, nullptr));
    const purelin_report *report = purelin_model_report(model);
    assert_true(report->input_count == 1 && report->output_count == 1);
    assert_true(fabs(report->weights[0] - 2) < 1e-13 && fabs(report->bias[0] - 1) < 1e-12);
    purelin_error error;
    assert_int_equal(merge_and_free(all, only_a, &error), PURELIN_BAD_DATA);
    assert_non_null(strstr(error.message, "given twice"));

    const char *const invalid_names[][2] = {{"a", "a"}, {"a", "u"}, {"a", nullptr}};
    for (size_t i = 0; i < sizeof invalid_names / sizeof *invalid_names; i++) {
        assert_int_equal(purelin_summary_select(all, invalid_names[i], 2, &only_a, nullptr),
                         PURELIN_BAD_ARGUMENT);
        assert_null(only_a);
    }
    assert_int_equal(purelin_summary_select_targets(all, nullptr, 0, &only_a, nullptr),
                     PURELIN_BAD_ARGUMENT);
    purelin_model_free(model);
    purelin_summary_free(a_to_u);
    purelin_summary_free(all);
}

/* A cluster that truncates the request, or corrupts one byte of the response. */
static purelin_status run_with_corruption(void *context, purelin_bytes request,
                                          purelin_bytes *result, purelin_error *error)
{
    purelin_bytes *response = context;
    bool corrupts_request = response->size;
    double cells[] = {0, 1, 3};
    purelin_data data = {.x = purelin_row_major(cells, 3, 1), .y = purelin_row_major(cells, 3, 1)};
    request.size -= corrupts_request;
    purelin_status status = purelin_pass_run(request, nullptr, &data, nullptr, response, error);
    if (!status)
        ((char *)response->data)[response->size - 1] ^= 1;
    *result = *response;
    return status;
}

static void corrupt_messages_are_rejected(void **)
{
    for (size_t corrupts_request = 0; corrupts_request < 2; corrupts_request++) {
        purelin_bytes response = {nullptr, corrupts_request};
        purelin_model *model = nullptr;
        purelin_error error;
        purelin_cluster cluster = {&response, true, run_with_corruption};
        assert_int_equal(purelin_fit_cluster(&cluster, nullptr, &model, &error), PURELIN_BAD_DATA);
        assert_non_null(
            strstr(error.message, corrupts_request ? "request is damaged" : "summary is damaged"));
        purelin_free(response.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(duplicate_of_any_shard_is_detected),
        cmocka_unit_test(small_shard_may_repeat_under_another_name),
        cmocka_unit_test(rejected_shard_is_not_recorded),
        cmocka_unit_test(selection_solves_and_keeps_shard_identity),
        cmocka_unit_test(corrupt_messages_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
