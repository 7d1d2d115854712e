/* Tests that need the C API: exact rounding, agreement of the tokenizers, parts, modified files,
 * null arguments and allocation failures. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "io/csv/tokenizer.h"
#include "purelin_table.h"
#include "util/number.h"

/* ---- Allocations, of which one can be made to fail ---- */

static long allocations_left = -1;

static bool should_fail_allocation(void)
{
    if (allocations_left < 0)
        return false;
    return allocations_left-- == 0;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

void *__wrap_malloc(size_t size)
{
    return should_fail_allocation() ? nullptr : __real_malloc(size);
}
void *__wrap_calloc(size_t count, size_t size)
{
    return should_fail_allocation() ? nullptr : __real_calloc(count, size);
}
void *__wrap_realloc(void *memory, size_t size)
{
    return should_fail_allocation() ? nullptr : __real_realloc(memory, size);
}

/* ---- Helpers ---- */

static char path[] = "/tmp/purelin-table-XXXXXX";
static const char *const paths[] = {path, path, path};

static uint64_t draw_random_bits(void)
{
    static uint64_t state = 88172645463325252U;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static FILE *create_file(const char *header)
{
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fputs(header, file);
    return file;
}

/* Makes one pass, and appends the first input of each row to `values` if that is not NULL. */
static purelin_status read_all(purelin_table *table, pl_vector *values, purelin_error *error)
{
    const purelin_source *source = purelin_table_source(table);
    purelin_status status = source->begin(source->context, 2, error);
    for (size_t worker = 0; !status; worker ^= 1) {
        purelin_chunk chunk = {};
        bool found = false;
        if ((status = source->claim(source->context, worker, &found, error)) || !found)
            break;
        status = source->read(source->context, worker, &chunk, error);
        const purelin_matrix *x = &chunk.data.x;
        for (size_t row = 0; !status && values && row < x->rows; row++)
            assert_true(pl_vector_append(
                values, (const char *)x->data + (ptrdiff_t)row * x->row_stride, sizeof(double)));
    }
    return status;
}

static purelin_status read_table(const purelin_table_options *options, pl_vector *values,
                                 purelin_error *error)
{
    purelin_table *table = nullptr;
    purelin_status status = purelin_table_open(options, &table, error);
    if (!status)
        status = read_all(table, values, error);
    purelin_table_close(table);
    return status;
}

/* ---- Tests ---- */

static void format_random_number(char *text, size_t size)
{
    double value = ldexp((double)(draw_random_bits() >> 11), (int)(draw_random_bits() % 100) - 105);
    int digits = (int)(draw_random_bits() % 24);
    value = draw_random_bits() % 2 ? value : -value;
    /* Halfway between two doubles, as nearly as these digits can say. */
    long double tie = ((long double)value + nextafter(value, INFINITY)) / 2;
    switch (draw_random_bits() % 5) {
    case 0:
        snprintf(text, size, "%.*f", digits, value);
        break;
    case 1:
        snprintf(text, size, "%.*e", digits, value * pow(10, (double)(draw_random_bits() % 12)));
        break;
    case 2:
        snprintf(text, size, "%.19Lg", tie);
        break;
    case 3:
        snprintf(text, size, "%.18Le", tie * 1024);
        break;
    default:
        pl_format_number(value, text);
        assert_true(strtod(text, nullptr) == value);
    }
}

static void numbers_are_rounded_as_strtod_rounds_them(void **)
{
    static const char *const edge_cases[] = {"0",
                                             "-0",
                                             "-0.0",
                                             ".5",
                                             "5.",
                                             "1e-400",
                                             "4.9e-324",
                                             "9007199254740992",
                                             "9.007199254740993e+15",
                                             "1.7976931348623157e308",
                                             "999999999999999.9999",
                                             "0.9999999999999999999",
                                             "18446744073709.551616",
                                             "0.0000000000000000000001",
                                             "1e+22"};
    const size_t edge_count = sizeof edge_cases / sizeof *edge_cases;
    pl_vector expected = {};
    pl_vector values = {};
    FILE *file = create_file("x,y\n");
    for (size_t i = 0; i < 400000; i++) {
        char text[64];
        format_random_number(text, sizeof text);
        const char *cell = i < edge_count ? edge_cases[i] : text;
        double value = strtod(cell, nullptr);
        assert_true(pl_vector_append(&expected, &value, sizeof value));
        fprintf(file, i % 7 ? "%s,1\n" : "\"%s\",1\r\n", cell);
    }
    fclose(file);
    purelin_table_options options = {.paths = paths, .path_count = 1, .targets = "y"};
    assert_int_equal(read_table(&options, &values, nullptr), PURELIN_OK);
    assert_int_equal(values.size, expected.size);
    assert_memory_equal(values.data, expected.data, expected.size);
    pl_vector_free(&expected);
    pl_vector_free(&values);
}

static void scalar_and_simd_tokenizers_agree(void **)
{
    static const char *const pieces[] = {",",        ",",   " ",         "\t",
                                         "\n",       "\r",  "\r\n",      "a",
                                         "12",       "345", ",\"a,b\",", "\n\"\n\"\"\"\n",
                                         " \"a b\" "};
    const pl_simd_tokenizer *simd = pl_get_simd_tokenizer();
    if (!simd) {
        skip();
        return;
    }
    pl_grid scalar_grid = {};
    pl_grid simd_grid = {};
    size_t compared = 0;
    for (size_t trial = 0; trial < 30000; trial++) {
        char scratch[2 * TEXT_PADDING + 1024] = {};
        char *start = (char *)memset(scratch, '\n', TEXT_PADDING) + TEXT_PADDING;
        char *end = start;
        char delimiter = ",\t "[trial % 3];
        for (size_t count = draw_random_bits() % 100; count > 0; count--)
            end = stpcpy(end, draw_random_bits() % 200
                                  ? pieces[draw_random_bits() % (trial % 2 ? 10 : 13)]
                                  : "\"");
        pl_row_span span = simd->scan(pl_string_between(start, end), delimiter);
        if (!span.is_regular)
            continue;
        pl_row_span expected = pl_scan_rows(pl_string_between(start, end), delimiter);
        assert_int_equal(span.size, expected.size);
        assert_int_equal(span.lines, expected.lines);
        assert_true(simd->split_cells(&simd_grid, start, span, delimiter));
        assert_int_equal(
            pl_split_cells(&scalar_grid, (purelin_string_view){start, span.size}, delimiter),
            SPLIT_OK);
        assert_int_equal(simd_grid.row_count, scalar_grid.row_count);
        assert_memory_equal(simd_grid.first_cells.data, scalar_grid.first_cells.data,
                            (scalar_grid.row_count + 1) * sizeof(uint32_t));
        size_t cells = ((const uint32_t *)scalar_grid.first_cells.data)[scalar_grid.row_count];
        assert_memory_equal(simd_grid.offsets.data, scalar_grid.offsets.data,
                            (cells + 1) * sizeof(uint32_t));
        compared++;
    }
    assert_true(compared > 10000);
    pl_grid_free(&scalar_grid);
    pl_grid_free(&simd_grid);
}

/* The first input counts the rows. */
static void write_numbered_rows(const char *kind, size_t rows)
{
    static const char magic[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, 70, 0};
    FILE *file = create_file(kind ? "x,kind,y\n" : "");
    if (!kind) {
        fwrite(magic, 1, sizeof magic, file);
        fprintf(file, "{'descr': '=f8', 'fortran_order': False, 'shape': (%11zu, 3), }\n", rows);
    }
    for (size_t row = 0; row < rows; row++) {
        if (kind)
            fprintf(file, "%zu,%s,1\n", row, kind);
        else
            fwrite((double[]){(double)row, 0, 1}, sizeof(double), 3, file);
    }
    fclose(file);
}

static void check_parts(size_t rows, size_t files, size_t parts)
{
    purelin_table_options options = {
        .paths = paths, .path_count = files, .targets = "3", .part_count = parts};
    pl_vector values = {};
    for (; options.part < parts; options.part++)
        assert_int_equal(read_table(&options, &values, nullptr), PURELIN_OK);
    assert_int_equal(values.size, rows * files * sizeof(double));
    size_t *counts = test_calloc(rows, sizeof *counts);
    for (size_t i = 0; i < values.size / sizeof(double); i++)
        assert_true(++counts[(size_t)((double *)values.data)[i]] <= files);
    test_free(counts);
    pl_vector_free(&values);
}

static void parts_cover_each_row_once(void **)
{
    static const char *const kinds[] = {"a", "\"a\nb\"", nullptr};
    for (size_t kind = 0; kind < 3; kind++) {
        for (size_t rows = 3; rows < 100000; rows *= 150) {
            write_numbered_rows(kinds[kind], rows);
            check_parts(rows, 1, 2);
            check_parts(rows, 1, 7);
            check_parts(rows, 3, 2);
            check_parts(rows, 2, 3);
        }
    }
}

static void a_part_reports_file_line_numbers(void **)
{
    purelin_error error;
    write_numbered_rows("a", 90000);
    FILE *file = fopen(path, "a");
    if (!file)
        abort();
    fputs("oops,a,1\n", file);
    fclose(file);
    purelin_table_options options = {
        .paths = paths, .path_count = 1, .targets = "y", .part = 2, .part_count = 3};
    assert_int_equal(read_table(&options, nullptr, &error), PURELIN_BAD_DATA);
    assert_non_null(strstr(error.message, "line 90002, column 'x'"));
}

static void a_file_that_changes_is_an_error(void **)
{
    for (size_t trial = 0; trial < 4; trial++) {
        purelin_table_options options = {.paths = paths, .path_count = 1, .targets = "3"};
        purelin_table *table = nullptr;
        purelin_error error;
        write_numbered_rows(trial % 2 ? "a" : nullptr, 1000);
        assert_int_equal(purelin_table_open(&options, &table, nullptr), PURELIN_OK);
        assert_int_equal(read_all(table, nullptr, nullptr), PURELIN_OK);
        assert_int_equal(read_all(table, nullptr, nullptr), PURELIN_OK);
        assert_int_equal(truncate(path, trial < 2 ? 500 : 50000), 0);
        assert_int_equal(read_all(table, nullptr, &error), PURELIN_BAD_DATA);
        assert_non_null(strstr(error.message, "changed while"));
        purelin_table_close(table);
    }
}

static void each_failed_allocation_is_a_status(void **)
{
    const purelin_table_options option_sets[] = {
        {.paths = paths, .path_count = 2, .targets = "3", .keep = "2", .missing_codes = "-1"},
        {.paths = paths,
         .path_count = 1,
         .target_paths = paths,
         .target_path_count = 1,
         .targets = "3",
         .inputs = "1-2",
         .categorical = "2",
         .encoding = "latin1"}};
    for (size_t trial = 0; trial < 4; trial++) {
        write_numbered_rows(trial % 2 ? "a" : nullptr, 30);
        long successful_count = 0;
        for (bool failed = true; failed; successful_count++) {
            allocations_left = successful_count;
            purelin_status status = read_table(&option_sets[trial / 2], nullptr, nullptr);
            failed = allocations_left < 0;
            allocations_left = -1;
            assert_int_equal(status, failed ? PURELIN_NO_MEMORY : PURELIN_OK);
        }
        assert_true(successful_count > 20);
    }
}

static void rounded_integers_are_flagged(void **)
{
    FILE *file = create_file("a,b,y\n9007199254740992,9007199254740993,1\n1,2,3\n");
    fclose(file);
    purelin_table_options options = {.paths = paths, .path_count = 1, .targets = "y"};
    purelin_table *table = nullptr;
    assert_int_equal(purelin_table_open(&options, &table, nullptr), PURELIN_OK);
    const purelin_source *source = purelin_table_source(table);
    purelin_chunk chunk = {};
    assert_int_equal(source->begin(source->context, 1, nullptr), PURELIN_OK);
    assert_int_equal(source->claim(source->context, 0, &(bool){}, nullptr), PURELIN_OK);
    assert_int_equal(source->read(source->context, 0, &chunk, nullptr), PURELIN_OK);
    const purelin_schema *schema = chunk.data.schema;
    assert_true(schema && !schema->inputs[0].has_rounded_integers &&
                schema->inputs[1].has_rounded_integers);
    purelin_table_close(table);
}

static void null_arguments_are_rejected(void **)
{
    write_numbered_rows("a", 10);
    purelin_table_options options = {.paths = paths, .path_count = 1, .targets = "y", .keep = "x"};
    purelin_table *table = nullptr;
    assert_int_equal(purelin_table_open(&options, &table, nullptr), PURELIN_OK);
    purelin_table *failed = table;
    purelin_bytes state = {};
    const purelin_status statuses[] = {
        purelin_table_open(nullptr, &failed, nullptr),
        purelin_table_open(&options, nullptr, nullptr),
        purelin_table_open(&(purelin_table_options){.path_count = 1}, &failed, nullptr),
        purelin_table_open_to_predict(&options, nullptr, &failed, nullptr),
        purelin_table_open_to_score(&options, nullptr, &failed, nullptr),
        purelin_table_digest(table, nullptr, nullptr),
        purelin_table_encode_part(nullptr, &state, nullptr),
        purelin_table_merge_part(table, state, nullptr),
        purelin_table_merge_part(table, (purelin_bytes){path, sizeof path}, nullptr),
        purelin_table_join_parts(nullptr, nullptr),
        purelin_select_columns(nullptr, "inputs", nullptr, 0, nullptr, nullptr, nullptr)};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_int_equal(statuses[i], PURELIN_BAD_ARGUMENT);
    assert_null(failed);
    assert_null(purelin_table_source(nullptr));
    assert_null(purelin_table_note(nullptr, 0));
    assert_null(purelin_table_kept_name(table, 1));
    assert_null(purelin_table_kept_cell(table, 0, 0, 0).text);
    uint64_t done = 1;
    purelin_table_progress(nullptr, &done, nullptr);
    assert_int_equal(done, 0);
    purelin_table_select_files(table, 0, SIZE_MAX);
    assert_int_equal(read_all(table, nullptr, nullptr), PURELIN_OK);
    purelin_table_close(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_rounded_as_strtod_rounds_them),
        cmocka_unit_test(scalar_and_simd_tokenizers_agree),
        cmocka_unit_test(parts_cover_each_row_once),
        cmocka_unit_test(a_part_reports_file_line_numbers),
        cmocka_unit_test(a_file_that_changes_is_an_error),
        cmocka_unit_test(rounded_integers_are_flagged),
        cmocka_unit_test(null_arguments_are_rejected),
        cmocka_unit_test(each_failed_allocation_is_a_status),
    };
    int descriptor = mkstemp(path);
    int failures = descriptor < 0 ? 1 : cmocka_run_group_tests(tests, nullptr, nullptr);
    close(descriptor);
    unlink(path);
    return failures;
}
