#include "support.h"

#include "util/matrix.h"

static purelin_model *last_model;

void check_close(double actual, double expected, double tolerance, const char *file, int line)
{
    if (fabs(actual - expected) <= tolerance)
        return;
    print_error("%.17g is not within %g of %.17g\n", actual, tolerance, expected);
    _fail(file, line);
}

double random_number(void)
{
    static uint64_t bits = 0x2545f4914f6cdd1dU;
    bits ^= bits << 13;
    bits ^= bits >> 7;
    bits ^= bits << 17;
    return (double)(bits >> 11) * 0x1p-52 - 1;
}

double *random_numbers(size_t count)
{
    double *numbers = calloc(count + 1, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = random_number();
    return numbers;
}

purelin_data make_data(const double *x, const double *y, size_t n, size_t m)
{
    return (purelin_data){.x = purelin_row_major(x, n, m), .y = purelin_row_major(y, n, 1)};
}

static const purelin_report *store_model(purelin_status status, purelin_model *model,
                                         const purelin_error *error)
{
    if (status)
        fail_msg("%s", error->message);
    purelin_model_free(last_model);
    last_model = model;
    return purelin_model_report(model);
}

const purelin_report *fit_or_fail(purelin_data data, const purelin_options *options)
{
    purelin_model *model = nullptr;
    purelin_error error;
    purelin_status status = purelin_fit(&data, options, &model, &error);
    return store_model(status, model, &error);
}

const purelin_report *solve_or_fail(const purelin_summary *summary, const purelin_options *options)
{
    purelin_model *model = nullptr;
    purelin_error error;
    purelin_status status = purelin_summary_solve(summary, options, &model, &error);
    return store_model(status, model, &error);
}

const purelin_model *get_last_model(void)
{
    return last_model;
}

void assert_message_contains(const purelin_error *error, const char *substring)
{
    if (!strstr(error->message, substring))
        fail_msg("\"%s\" does not say \"%s\"", error->message, substring);
}

void assert_fit_fails(purelin_data data, const purelin_options *options, purelin_status status,
                      const char *substring)
{
    purelin_error error = {""};
    purelin_model *model = (purelin_model *)&error;
    assert_int_equal(purelin_fit(&data, options, &model, &error), status);
    assert_null(model);
    assert_message_contains(&error, substring);
}

purelin_data slice_data(purelin_data data, size_t first, size_t rows)
{
    rows = first + rows < data.x.rows ? rows : data.x.rows - first;
    data.x = pl_slice_rows(data.x, first, rows);
    data.y = pl_slice_rows(data.y, first, rows);
    data.row_weights = pl_slice_rows(data.row_weights, first, rows);
    return data;
}

purelin_summary *summarize_in_batches(purelin_data data, size_t batch)
{
    purelin_summary *summary = nullptr;
    assert_int_equal(purelin_summary_new(&summary, nullptr), PURELIN_OK);
    for (size_t first = 0; first < data.x.rows; first += batch) {
        purelin_data part = slice_data(data, first, batch);
        assert_int_equal(purelin_summary_add(summary, &part, nullptr, nullptr), PURELIN_OK);
    }
    return summary;
}

static purelin_status begin_pass(void *context, size_t workers, purelin_error *)
{
    chunked_source *rows = context;
    rows->next = 0;
    return workers <= COUNT(rows->first) ? PURELIN_OK : PURELIN_TOO_LARGE;
}

static purelin_status claim_chunk(void *context, size_t worker, bool *found, purelin_error *)
{
    chunked_source *rows = context;
    *found = rows->next < rows->data.x.rows;
    rows->first[worker] = rows->next;
    rows->next += rows->chunk_rows;
    return PURELIN_OK;
}

static purelin_status read_chunk(void *context, size_t worker, purelin_chunk *chunk,
                                 purelin_error *)
{
    const chunked_source *rows = context;
    chunk->data = slice_data(rows->data, rows->first[worker], rows->chunk_rows);
    return PURELIN_OK;
}

void open_chunked(chunked_source *rows, purelin_data data, size_t chunk_rows, bool rewinds)
{
    *rows =
        (chunked_source){.data = data,
                         .schema = {.input_count = data.x.columns, .target_count = data.y.columns},
                         .chunk_rows = chunk_rows};
    rows->source = (purelin_source){.context = rows,
                                    .schema = data.schema ? data.schema : &rows->schema,
                                    .rewinds = rewinds,
                                    .begin = begin_pass,
                                    .claim = claim_chunk,
                                    .read = read_chunk};
}

double *random_integers(pl_arena *arena, size_t count)
{
    double *numbers = pl_arena_doubles(arena, count, 1);
    for (size_t i = 0; i < count; i++)
        numbers[i] = round(7 * random_number());
    return numbers;
}
