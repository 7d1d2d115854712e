/* The column layer, through batches and matrices. Each table is an exact linear function. */
#include "data/convert.h"
#include "support.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define VECTOR(c_type, type, ...)                                                                  \
    ((purelin_matrix){(const c_type[]){__VA_ARGS__}, type, COUNT(((const c_type[]){__VA_ARGS__})), \
                      1, sizeof(c_type), 0})
#define DOUBLES(...) VECTOR(double, PURELIN_F64, __VA_ARGS__)
#define INDICES(...) VECTOR(int8_t, PURELIN_I8, __VA_ARGS__)
#define COLUMN(...) (&(const purelin_column){__VA_ARGS__})
#define LEVELS(...)                                                                                \
    .categorical = true, .levels = NAMES(__VA_ARGS__), .level_count = COUNT(NAMES(__VA_ARGS__))
#define INPUT(matrix, ...) {.role = PURELIN_INPUT, .values = matrix __VA_OPT__(, ) __VA_ARGS__}
#define TARGET(matrix, ...) {.role = PURELIN_TARGET, .values = matrix __VA_OPT__(, ) __VA_ARGS__}
#define BATCH(row_count, ...)                                                                      \
    {.groups = (const purelin_column_group[]){__VA_ARGS__},                                        \
     .group_count = COUNT(((const purelin_column_group[]){__VA_ARGS__})),                          \
     .rows = row_count}
#define TABLE(...)                                                                                 \
    ((purelin_data){.batches = (const purelin_batch[]){__VA_ARGS__},                               \
                    .batch_count = COUNT(((const purelin_batch[]){__VA_ARGS__}))})

static double outputs[8];
static purelin_error error;

static purelin_status predict(purelin_data data)
{
    return purelin_predict(get_last_model(), &data, nullptr, outputs, &error);
}

TEST(every_numeric_type_gives_the_same_weights)
{
    const purelin_matrix columns[] = {
        VECTOR(float, PURELIN_F32, 0, 1, 1),     VECTOR(uint16_t, PURELIN_F16, 0, 0x3c00, 0x3c00),
        VECTOR(int64_t, PURELIN_I64, 0, 1, 1),   VECTOR(int32_t, PURELIN_I32, 0, 1, 1),
        VECTOR(int16_t, PURELIN_I16, 0, 1, 1),   VECTOR(int8_t, PURELIN_I8, 0, 1, 1),
        VECTOR(uint64_t, PURELIN_U64, 0, 1, 1),  VECTOR(uint32_t, PURELIN_U32, 0, 1, 1),
        VECTOR(uint16_t, PURELIN_U16, 0, 1, 1),  VECTOR(uint8_t, PURELIN_U8, 0, 1, 1),
        VECTOR(uint8_t, PURELIN_BOOL, 0, 1, 255)};
    for (size_t i = 0; i < COUNT(columns); i++) {
        const purelin_report *report =
            fit_or_fail((purelin_data){.x = columns[i], .y = DOUBLES(5, 7, 7)}, nullptr);
        assert_near(report->weights[0], 2);
        assert_near(report->bias[0], 5);
    }
    /* Each side of the limit of the vectorized conversion. */
    for (int64_t magnitude = (1LL << 51) - 1; magnitude <= (1LL << 51) + 1; magnitude++)
        for (int64_t value = -magnitude; value <= magnitude; value += 2 * magnitude) {
            double converted = 0;
            assert_false(pl_convert_column(VECTOR(int64_t, PURELIN_I64, value), &converted));
            assert_true(converted == (double)value);
        }
    const int16_t rows[][3] = {{-3, 1, 99}, {2, -7, 99}, {5, 4, 99}, {0, 0, 99}};
    purelin_matrix x = {rows, PURELIN_I16, 4, 2, sizeof *rows, sizeof **rows};
    const purelin_report *report =
        fit_or_fail((purelin_data){.x = x, .y = DOUBLES(7, -68, 45, 0)}, nullptr);
    assert_near(report->weights[0], 1);
    assert_near(report->weights[1], 10);
}

TEST(batches_may_have_different_dictionaries)
{
    /* y = 2 x + (0, 10, 20) for (a, b, c). The second batch starts at its offset, past a bad row.
     */
    purelin_batch batches[] = {
        BATCH(3, INPUT(DOUBLES(1, 2, 3), .columns = COLUMN(.name = "x")),
              INPUT(INDICES(0, 1, 1), .columns = COLUMN(.name = "g", LEVELS("b", "a", "unused"))),
              TARGET(DOUBLES(12, 4, 6))),
        BATCH(2, INPUT(INDICES(9, 0, 1), .columns = COLUMN(.name = "g", LEVELS("c", " b "))),
              INPUT(DOUBLES(NAN, 4, 7), .columns = COLUMN(.name = "x")),
              TARGET(DOUBLES(NAN, 28, 24)))};
    batches[1].offset = 1;
    purelin_data data = {.batches = batches, .batch_count = 2};
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_int_equal(report->input_count, 3);
    assert_string_equal(report->inputs[2], "g=c");
    assert_near(report->weights[0], 2);
    assert_near(report->weights[1], 10);
    assert_near(report->weights[2], 20);
    assert_int_equal(predict(data), PURELIN_OK);
    assert_near(outputs[3], 28);
    assert_near(outputs[4], 24);
}

TEST(nulls_negative_indices_and_missing_codes_drop_rows)
{
    purelin_data data = TABLE(
        BATCH(7,
              INPUT(VECTOR(int32_t, PURELIN_I32, 1, 2, 77, 3, 4, -200, 5),
                    .validity = (const uint8_t[]){0xf7}, .validity_offset = 1),
              INPUT(INDICES(0, 1, 0, 0, -1, 1, 2), .columns = COLUMN(LEVELS("a", "b", "UNKNOWN"))),
              TARGET(DOUBLES(2, 14, 0, 6, 0, 0, 0))));
    data.schema =
        &(purelin_schema){.missing_codes = NAMES("-200", "unknown"), .missing_code_count = 2};
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "row 3 (index 2), input column 1 ('c1')");

    purelin_summary *summary = nullptr;
    data.has_missing = true;
    assert_int_equal(purelin_summary_new(&summary, nullptr), PURELIN_OK);
    assert_int_equal(purelin_summary_add(summary, &data, nullptr, nullptr), PURELIN_OK);
    assert_int_equal(purelin_summary_rows(summary), 3);
    assert_int_equal(purelin_summary_missing(summary, 0), 2);
    assert_int_equal(purelin_summary_missing(summary, 1), 2);
    purelin_summary_free(summary);
}

TEST(a_missing_code_applies_to_matrices_at_their_precision)
{
    purelin_schema schema = {.input_count = 1,
                             .target_count = 1,
                             .missing_codes = NAMES("-99.9"),
                             .missing_code_count = 1};
    purelin_data data = {.x = VECTOR(float, PURELIN_F32, 1, -99.9F, 2, 3),
                         .y = DOUBLES(2, 0, 4, 6),
                         .schema = &schema,
                         .has_missing = true};
    assert_near(fit_or_fail(data, nullptr)->weights[0], 2);
    assert_int_equal(predict((purelin_data){.x = DOUBLES(-99.9), .has_missing = true}), PURELIN_OK);
    assert_true(isnan(outputs[0]));
    assert_int_equal(predict((purelin_data){.x = DOUBLES(-99.9)}), PURELIN_BAD_DATA);
}

TEST(sparse_rows_equal_dense_ones)
{
    /* The rows are (1, 0), (0, 2), (0, 0) and (1 + 2, 1). */
    purelin_csr csr = {INDICES(0, 1, 2, 2, 5), INDICES(0, 1, 0, 1, 0), 2};
    purelin_data data =
        TABLE(BATCH(4, INPUT(DOUBLES(1, 2, 1, 1, 2), .csr = &csr), TARGET(DOUBLES(4, 11, 1, 15))));
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_near(report->weights[0], 3);
    assert_near(report->weights[1], 5);
    csr.column_indices = INDICES(0, 1, 0, 2, 0);
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "row 4 (index 3) has an index out of range");
    csr.row_offsets.rows--;
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "ends at row 4");
}

TEST(the_first_declared_level_that_occurs_is_the_baseline)
{
    const purelin_column *column =
        COLUMN(.name = "g", LEVELS("a", "b", "c", "d"), .level_order = NAMES("d", "c", "b", "a"),
               .level_order_count = 4);
    purelin_data early = TABLE(
                     BATCH(2, INPUT(INDICES(0, 1), .columns = column), TARGET(DOUBLES(1, 2)))),
                 late = TABLE(BATCH(1, INPUT(INDICES(2), .columns = column), TARGET(DOUBLES(4))));
    purelin_summary *summary = nullptr, *loaded = nullptr;
    void *bytes = nullptr;
    size_t size = 0;
    assert_false(purelin_summary_new(&summary, nullptr) ||
                 purelin_summary_add(summary, &early, nullptr, nullptr) ||
                 purelin_summary_encode(summary, &bytes, &size, nullptr) ||
                 purelin_summary_decode(bytes, size, &loaded, nullptr) ||
                 purelin_summary_add(loaded, &late, nullptr, nullptr));
    const purelin_report *report = solve_or_fail(loaded, nullptr);
    assert_string_equal(report->inputs[0], "g=b");
    assert_string_equal(report->inputs[1], "g=a");
    assert_near(report->bias[0], 4);
    purelin_free(bytes);
    purelin_summary_free(summary);
    purelin_summary_free(loaded);
}

static void record_unseen_level(void *context, size_t input, const char *level)
{
    assert_int_equal(input, 0);
    strncpy(context, level, 15);
}

TEST(numbers_are_levels_by_value)
{
    const purelin_report *report =
        fit_or_fail(TABLE(BATCH(3,
                                INPUT(VECTOR(float, PURELIN_F32, 2, 0.1F, 1e6F),
                                      .columns = COLUMN(.name = "g", .usage = PURELIN_AS_LEVELS)),
                                TARGET(DOUBLES(5, 1, 9)))),
                    nullptr);
    assert_string_equal(report->inputs[0], "g=2");
    assert_string_equal(report->inputs[1], "g=1000000");
    char unseen[16] = "";
    purelin_data data = TABLE(BATCH(3, INPUT(DOUBLES(0.1, 1e6, 7))),
                              BATCH(1, INPUT(INDICES(0), .columns = COLUMN(LEVELS("2.0")))));
    assert_int_equal(purelin_predict(get_last_model(), &data,
                                     OPTIONS(.unseen_level = record_unseen_level,
                                             .unseen_level_context = unseen),
                                     outputs, nullptr),
                     PURELIN_OK);
    assert_near(outputs[0], 1);
    assert_near(outputs[1], 9);
    assert_true(isnan(outputs[2]));
    assert_near(outputs[3], 5);
    assert_string_equal(unseen, "7");
}

TEST(strings_get_their_type_by_inference)
{
    purelin_data data = TABLE(
        BATCH(4,
              INPUT(INDICES(0, 1, 2, 0), .columns = COLUMN(.name = "x", LEVELS("0.5", "1.5", "3.5"),
                                                           .usage = PURELIN_AS_INFERRED)),
              INPUT(INDICES(0, 1, 2, 2),
                    .columns = COLUMN(.name = "g", LEVELS("Z\u00fcrich", "Zu\u0308rich", "Bern"),
                                      .usage = PURELIN_AS_INFERRED)),
              TARGET(DOUBLES(11, 13, 7, 1))));
    purelin_schema *schema = nullptr;
    assert_int_equal(purelin_schema_infer(&data, &schema, nullptr), PURELIN_OK);
    assert_false(schema->inputs[0].categorical);
    assert_int_equal(schema->inputs[1].level_count, 2);
    purelin_schema_free(schema);
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_near(report->weights[0], 2);
    assert_near(report->weights[1], 10);
    assert_fit_fails(TABLE(BATCH(3,
                                 INPUT(INDICES(0, 1, 2),
                                       .columns = COLUMN(.name = "x", LEVELS("1.5", "2.5", "oops"),
                                                         .usage = PURELIN_AS_INFERRED)),
                                 TARGET(DOUBLES(1, 2, 3)))),
                     nullptr, PURELIN_BAD_DATA, "row 3 (index 2), column 'x': 'oops'");
}

TEST(level_indices_without_a_schema_are_refused_where_ambiguous)
{
    purelin_schema schema = {
        .inputs = COLUMN(.name = "g", LEVELS("red", "blue")), .input_count = 1, .target_count = 1};
    purelin_data data = {.x = DOUBLES(0, 1), .y = DOUBLES(3, 8), .schema = &schema};
    fit_or_fail(data, nullptr);
    assert_int_equal(predict(data), PURELIN_OK);
    assert_near(outputs[0], 3);
    assert_int_equal(predict((purelin_data){.x = data.x}), PURELIN_BAD_DATA);
    assert_message_contains(&error, "ambiguous");
    assert_int_equal(
        predict((purelin_data){.x = data.x, .schema = purelin_model_schema(get_last_model())}),
        PURELIN_OK);
    assert_near(outputs[0], 8);

    void *bytes = nullptr;
    size_t size = 0;
    purelin_model *loaded = nullptr;
    assert_false(purelin_model_encode(get_last_model(), &bytes, &size, nullptr) ||
                 purelin_model_decode(bytes, size, &loaded, nullptr));
    assert_int_equal(
        purelin_predict(loaded, &(purelin_data){.x = data.x}, nullptr, outputs, nullptr),
        PURELIN_BAD_DATA);
    purelin_free(bytes);
    purelin_model_free(loaded);

    schema.inputs = COLUMN(.name = "g", LEVELS("blue", "red"));
    fit_or_fail(data, nullptr);
    assert_int_equal(predict((purelin_data){.x = data.x}), PURELIN_OK);
    assert_near(outputs[0], 3);
}

TEST(a_schema_may_order_its_columns_differently)
{
    const purelin_column columns[] = {
        {.name = "a"}, {.name = "b"}, {.name = "A "}, {.name = "other"}, {.name = "another"}};
    purelin_schema schema = {.inputs = columns, .input_count = 2, .target_count = 1};
    purelin_data data = make_data(VALUES(0, 0, 1, 0, 0, 1), VALUES(0, 1, 10), 3, 2);
    data.schema = &schema;
    fit_or_fail(data, nullptr);
    data = (purelin_data){.x = purelin_row_major(VALUES(2, 1), 1, 2), .schema = &schema};
    schema.inputs = columns + 1;
    assert_int_equal(predict(data), PURELIN_OK);
    assert_near(outputs[0], 21);
    schema.inputs = (const purelin_column[]){columns[1], columns[3]};
    assert_int_equal(predict(data), PURELIN_BAD_DATA);
    assert_message_contains(&error, "the inputs lack 'a'");
    schema.inputs = columns + 3; /* no name in common: by position */
    assert_int_equal(predict(data), PURELIN_OK);
    assert_near(outputs[0], 12);
}

TEST(large_integers_are_refused_only_where_rounding_costs_digits)
{
    constexpr int64_t START = 1704067200123456789;
    constexpr int64_t DAY = 86400000000000;
    purelin_data data = {.x = VECTOR(int64_t, PURELIN_I64, START, START + DAY, START + 2 * DAY),
                         .y = DOUBLES(1, 3, 5)};
    assert_close(fit_or_fail(data, nullptr)->weights[0] * DAY, 2, 1e-10);
    data.x = VECTOR(int64_t, PURELIN_I64, START, START + 1, START + 2);
    assert_fit_fails(data, nullptr, PURELIN_BAD_DATA, "column 'c1' has integers beyond 2^53");

    purelin_summary *summary = summarize_in_batches(data, 1), *loaded = nullptr;
    purelin_model *model = nullptr;
    void *bytes = nullptr;
    size_t size = 0;
    assert_false(purelin_summary_encode(summary, &bytes, &size, nullptr) ||
                 purelin_summary_decode(bytes, size, &loaded, nullptr));
    assert_int_equal(purelin_summary_solve(loaded, nullptr, &model, nullptr), PURELIN_BAD_DATA);
    purelin_free(bytes);
    purelin_summary_free(summary);
    purelin_summary_free(loaded);
}

TEST(default_names_count_past_each_power_of_ten)
{
    purelin_data data = {.x = {VALUES(1), PURELIN_F64, 1, 1001, 0, 0}, .y = DOUBLES(1)};
    const char *const *names = fit_or_fail(data, nullptr)->inputs;
    for (size_t j = 0; j < 1001; j++)
        assert_true(names[j][0] == 'c' && names[j][1] != '0' &&
                    strtoul(names[j] + 1, nullptr, 10) == j + 1);
}

TEST(unnamed_columns_among_named_ones_match_by_position)
{
    purelin_data data =
        TABLE(BATCH(4, INPUT(DOUBLES(0, 1, 0, 2)),
                    INPUT(INDICES(0, 0, 1, 1), .columns = COLUMN(.name = "g", LEVELS("a", "b"))),
                    TARGET(DOUBLES(1, 3, 11, 15))));
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_string_equal(report->inputs[0], "c1");
    assert_near(report->weights[0], 2);
    assert_int_equal(predict(data), PURELIN_OK);
    assert_near(outputs[3], 15);
}

TEST(a_model_without_inputs_ignores_named_columns)
{
    fit_or_fail(TABLE(BATCH(2, TARGET(DOUBLES(1, 3)))), nullptr);
    purelin_data data = TABLE(
        BATCH(2, INPUT(DOUBLES(50, 70), .columns = COLUMN(.name = "x")), TARGET(DOUBLES(2, 6))));
    purelin_scores *scores = nullptr;
    assert_int_equal(purelin_score(get_last_model(), &data, nullptr, &scores, nullptr), PURELIN_OK);
    assert_near(scores->mse[0], 8);
    purelin_free(scores);
}

TEST(missing_strings_leave_the_type_to_a_later_batch)
{
    const purelin_column *column =
        COLUMN(.name = "x", LEVELS("0.5", "1.5", "3.5"), .usage = PURELIN_AS_INFERRED);
    purelin_data early = TABLE(BATCH(1, INPUT(INDICES(-1), .columns = column), TARGET(DOUBLES(9)))),
                 late = TABLE(BATCH(3, INPUT(INDICES(0, 1, 2), .columns = column),
                                    TARGET(DOUBLES(1, 9, 49))));
    early.has_missing = true;
    early.schema = &(purelin_schema){.degree = 2};
    purelin_summary *summary = nullptr;
    assert_false(purelin_summary_new(&summary, nullptr) ||
                 purelin_summary_add(summary, &early, nullptr, nullptr) ||
                 purelin_summary_add(summary, &late, nullptr, nullptr));
    const purelin_report *report = solve_or_fail(summary, nullptr);
    assert_string_equal(report->inputs[1], "x^2");
    assert_near(report->weights[1], 4);
    assert_int_equal(report->dropped_rows, 1);
    purelin_summary_free(summary);
}

TEST(null_strings_in_a_schema_are_refused)
{
    purelin_schema schema = {.input_count = 1, .target_count = 1, .missing_code_count = 1};
    assert_fit_fails((purelin_data){.x = DOUBLES(1, 2), .y = DOUBLES(1, 2), .schema = &schema},
                     nullptr, PURELIN_BAD_ARGUMENT, "missing_codes[0] is NULL");
    schema = (purelin_schema){.inputs = COLUMN(), .input_count = 1};
    assert_int_equal(
        purelin_match_columns(&schema, PURELIN_INPUT, NAMES("x"), 1, &(size_t){}, nullptr),
        PURELIN_BAD_ARGUMENT);
}

TEST(sparse_rows_take_codes_levels_and_powers_beside_other_groups)
{
    /* y = x^2 + 10 [g = 7] + 100 z. Row 4 has a missing code, row 5 a null input and row 6 a null
     * weight. The columns of the sparse group are x and g. */
    purelin_csr csr = {INDICES(0, 0, 1, 3, 4, 5, 6, 8, 9, 10, 11),
                       INDICES(0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0), 2};
    const purelin_column columns[] = {{.name = "x"}, {.name = "g", .usage = PURELIN_AS_LEVELS}};
    purelin_data data = TABLE(
        BATCH(10, INPUT(DOUBLES(0, 1, 2, 0, 0, 0, 1, 3, 0, 2), .columns = COLUMN(.name = "z")),
              INPUT(INDICES(1, 2, 7, -9, 5, 6, 3, 7, 7, 4, 5), .csr = &csr, .columns = columns,
                    .validity = (const uint8_t[]){0xef, 3}),
              TARGET(DOUBLES(0, 101, 214, 0, 0, 0, 119, 310, 16, 225)),
              {.role = PURELIN_ROW_WEIGHT,
               .values = INDICES(0, 1, 0, 1, 0, -1, 0, 1, 0, 1),
               .columns = COLUMN(LEVELS("2", "0.5"))}));
    data.has_missing = true;
    data.schema =
        &(purelin_schema){.degree = 2, .missing_codes = NAMES("-9"), .missing_code_count = 1};
    const purelin_report *report = fit_or_fail(data, nullptr);
    assert_int_equal(report->dropped_rows, 3);
    const double expected[] = {100, 0, 0, 1, 10};
    for (size_t j = 0; j < COUNT(expected); j++)
        assert_close(report->weights[j], expected[j], 1e-10);
}

/* ---- A series in many batches: y[t] = 2 x[t] - 3 x[t - 5] ---- */

constexpr size_t SERIES_ROWS = 6000;
constexpr size_t BATCH_ROWS = 3;
constexpr size_t BATCH_COUNT = SERIES_ROWS / BATCH_ROWS;
constexpr size_t SERIES_DELAYS[] = {0, 5};

typedef struct {
    purelin_batch batches[BATCH_COUNT];
    size_t next, claimed[4];
} batch_source;

static purelin_status begin_pass(void *context, size_t, purelin_error *)
{
    ((batch_source *)context)->next = 0;
    return PURELIN_OK;
}

static purelin_status claim_batch(void *context, size_t worker, bool *found, purelin_error *)
{
    batch_source *source = context;
    *found = (source->claimed[worker] = source->next++) < BATCH_COUNT;
    return PURELIN_OK;
}

static purelin_status read_batch(void *context, size_t worker, purelin_chunk *chunk,
                                 purelin_error *)
{
    const batch_source *source = context;
    chunk->data =
        (purelin_data){.batches = &source->batches[source->claimed[worker]], .batch_count = 1};
    return PURELIN_OK;
}

static purelin_status run_on_one_part(void *context, purelin_bytes request, purelin_bytes *result,
                                      purelin_error *cause)
{
    static purelin_bytes answer;
    purelin_free(answer.data);
    purelin_status status = purelin_pass_run(request, nullptr, context, nullptr, &answer, cause);
    *result = answer;
    return status;
}

static void assert_series_weights(const purelin_report *report)
{
    assert_int_equal(report->rows, SERIES_ROWS - 5);
    assert_close(report->weights[0], 2, 1e-6);
    assert_close(report->weights[1], -3, 1e-6);
}

TEST(delays_reach_across_batches_in_every_consumer)
{
    static int32_t x[SERIES_ROWS];
    static double y[SERIES_ROWS], predicted[SERIES_ROWS];
    static batch_source series;
    for (size_t t = 0; t < SERIES_ROWS; t++) {
        x[t] = (int32_t)(100 * random_number());
        y[t] = t < 5 ? 0 : 2 * x[t] - 3 * x[t - 5];
    }
    const purelin_column_group groups[] = {
        INPUT(((purelin_matrix){x, PURELIN_I32, SERIES_ROWS, 1, sizeof *x, 0})),
        TARGET(purelin_row_major(y, SERIES_ROWS, 1))};
    for (size_t b = 0; b < BATCH_COUNT; b++)
        series.batches[b] = (purelin_batch){groups, 2, b * BATCH_ROWS, BATCH_ROWS, b * BATCH_ROWS};
    purelin_schema schema = {
        .input_count = 1, .target_count = 1, .delays = SERIES_DELAYS, .delay_count = 2};
    purelin_data data = {.schema = &schema, .batches = series.batches, .batch_count = BATCH_COUNT};
    assert_series_weights(fit_or_fail(data, nullptr));
    assert_int_equal(purelin_predict(get_last_model(), &data, nullptr, predicted, nullptr),
                     PURELIN_OK);
    assert_true(isnan(predicted[4]));
    for (size_t t = 5; t < SERIES_ROWS; t++)
        assert_close(predicted[t], y[t], 1e-9);

    purelin_source source = {.context = &series,
                             .schema = &schema,
                             .rewinds = true,
                             .begin = begin_pass,
                             .claim = claim_batch,
                             .read = read_batch};
    purelin_cluster cluster = {&data, true, run_on_one_part};
    purelin_model *models[3] = {};
    purelin_filter *filter = nullptr;
    assert_false(
        purelin_fit_source(&source, OPTIONS(.threads = 4, .refine = true), &models[0], nullptr) ||
        purelin_fit_cluster(&cluster, OPTIONS(.refine = true), &models[1], nullptr) ||
        purelin_filter_new(&schema, nullptr, OPTIONS(.solver = "rls"), &filter, nullptr) ||
        purelin_filter_process(filter, &data, predicted, nullptr) ||
        purelin_filter_model(filter, &models[2], nullptr));
    assert_close(predicted[SERIES_ROWS - 1], y[SERIES_ROWS - 1], 1e-6);
    for (size_t i = 0; i < COUNT(models); i++) {
        assert_series_weights(purelin_model_report(models[i]));
        purelin_model_free(models[i]);
    }
    purelin_filter_free(filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_numeric_type_gives_the_same_weights),
        cmocka_unit_test(batches_may_have_different_dictionaries),
        cmocka_unit_test(nulls_negative_indices_and_missing_codes_drop_rows),
        cmocka_unit_test(a_missing_code_applies_to_matrices_at_their_precision),
        cmocka_unit_test(sparse_rows_equal_dense_ones),
        cmocka_unit_test(the_first_declared_level_that_occurs_is_the_baseline),
        cmocka_unit_test(numbers_are_levels_by_value),
        cmocka_unit_test(strings_get_their_type_by_inference),
        cmocka_unit_test(level_indices_without_a_schema_are_refused_where_ambiguous),
        cmocka_unit_test(a_schema_may_order_its_columns_differently),
        cmocka_unit_test(large_integers_are_refused_only_where_rounding_costs_digits),
        cmocka_unit_test(default_names_count_past_each_power_of_ten),
        cmocka_unit_test(unnamed_columns_among_named_ones_match_by_position),
        cmocka_unit_test(a_model_without_inputs_ignores_named_columns),
        cmocka_unit_test(missing_strings_leave_the_type_to_a_later_batch),
        cmocka_unit_test(null_strings_in_a_schema_are_refused),
        cmocka_unit_test(sparse_rows_take_codes_levels_and_powers_beside_other_groups),
        cmocka_unit_test(delays_reach_across_batches_in_every_consumer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
