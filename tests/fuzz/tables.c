/* Reads a data file as fit, predict and score do. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

enum { WORKERS = 2 };

/* Reads every byte, so that the sanitizer sees a view that overruns. */
static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + (unsigned char)bytes[i];
    return hash;
}

static uint64_t hash_row(uint64_t hash, const purelin_matrix *matrix, size_t row)
{
    static const size_t sizes[] = {
        [PURELIN_F64] = 8, [PURELIN_F32] = 4, [PURELIN_F16] = 2, [PURELIN_I64] = 8};
    for (size_t j = 0; matrix->data && j < matrix->columns; j++)
        hash = hash_bytes(hash,
                          (const char *)matrix->data + (ptrdiff_t)row * matrix->row_stride +
                              (ptrdiff_t)j * matrix->column_stride,
                          sizes[matrix->type]);
    return hash;
}

static uint64_t hash_sparse_batch(uint64_t hash, const purelin_batch *batch)
{
    const purelin_column_group *inputs = batch->groups;
    const int32_t *offsets = inputs->csr->row_offsets.data,
                  *indices = inputs->csr->column_indices.data;
    REQUIRE(offsets[0] == 0 && (size_t)offsets[batch->rows] == inputs->values.rows);
    for (size_t row = 0; row < batch->rows; row++) {
        REQUIRE(offsets[row] <= offsets[row + 1]);
        for (int32_t i = offsets[row]; i < offsets[row + 1]; i++) {
            REQUIRE((size_t)indices[i] < inputs->csr->column_count);
            hash = hash_row(hash + (uint64_t)indices[i], &inputs->values, (size_t)i);
        }
        if (batch->group_count > 1)
            hash = hash_row(hash, &batch->groups[1].values, row);
    }
    return hash;
}

static uint64_t hash_chunk(uint64_t hash, const purelin_table *table, size_t worker,
                           const purelin_data *data)
{
    if (data->batch_count)
        return hash_sparse_batch(hash, data->batches);
    REQUIRE(!data->y.columns || data->x.rows == data->y.rows);
    for (size_t row = 0; row < data->x.rows; row++) {
        hash = hash_row(hash_row(hash, &data->x, row), &data->y, row);
        hash = hash_row(hash, &data->row_weights, row);
        for (size_t kept = 0; kept < purelin_table_kept_count(table); kept++) {
            purelin_string_view cell = purelin_table_kept_cell(table, worker, row, kept);
            hash = hash_bytes(hash, cell.text, cell.length);
        }
    }
    return hash;
}

/* A digest of all the rows, or 0 if they are rejected. */
static uint64_t hash_pass(const purelin_table *table)
{
    const purelin_source *source = purelin_table_source(table);
    purelin_error error = {};
    uint64_t hash = 1;
    bool found = true;
    if (!check_status(source->begin(source->context, WORKERS, &error), &error))
        return 0;
    for (size_t worker = 0;; worker = (worker + 1) % WORKERS) {
        purelin_chunk chunk = {};
        if (!check_status(source->claim(source->context, worker, &found, &error), &error))
            return 0;
        if (!found)
            return hash;
        if (!check_status(source->read(source->context, worker, &chunk, &error), &error))
            return 0;
        hash = hash_chunk(hash, table, worker, &chunk.data);
        char location[100];
        size_t rows = chunk.data.batch_count ? chunk.data.batches->rows : chunk.data.x.rows;
        if (rows)
            source->locate(source->context, worker, rows - 1, location, sizeof location);
    }
}

static const char *const *write_memory_file(const uint8_t *bytes, size_t size)
{
    static char path[32];
    static const char *const paths[] = {path};
    static int file = -1;
    if (file < 0) {
        file = memfd_create("table", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size);
    return paths;
}

static purelin_table_options decode_options(unsigned option_bits)
{
    purelin_table_options options = {.targets = "1",
                                     .keep = option_bits & 1 ? "1" : nullptr,
                                     .categorical = option_bits & 2 ? "2" : nullptr,
                                     .missing_codes = option_bits & 4 ? "1,x" : nullptr,
                                     .header = (purelin_header)((option_bits >> 3 & 3) % 3),
                                     .target_path_count = option_bits & 32 ? 1 : 0};
    if (option_bits >> 6 == 1) {
        options.part = option_bits & 1;
        options.part_count = 2;
    } else if (option_bits >> 6 == 2) {
        options.row_weights = option_bits & 1 ? "3" : nullptr;
        options.encoding = option_bits & 4 ? "latin1" : nullptr;
        options.classify = option_bits & 2;
    } else if (option_bits >> 6 == 3) {
        options.skip = 1;
        options.delimiter = option_bits & 1 ? "space" : ",";
    }
    return options;
}

void read_table(const uint8_t *bytes, size_t size, unsigned option_bits)
{
    read_table_with_options(bytes, size, decode_options(option_bits));
}

void read_table_with_options(const uint8_t *bytes, size_t size, purelin_table_options options)
{
    options.paths = options.target_paths = write_memory_file(bytes, size);
    options.path_count = 1;
    purelin_error error = {};
    purelin_table *training = nullptr, *model_table = nullptr;
    if (!check_status(purelin_table_open(&options, &training, &error), &error))
        return;
    uint64_t first = hash_pass(training);
    REQUIRE(!first || hash_pass(training) == first);
    for (size_t i = 0; purelin_table_note(training, i); i++)
        REQUIRE(strlen(purelin_table_note(training, i)) > 0);
    options.targets = nullptr;
    const purelin_schema *schema = purelin_table_source(training)->schema;
    purelin_status status =
        size % 2 ? purelin_table_open_to_score(&options, schema, &model_table, &error)
                 : purelin_table_open_to_predict(&options, schema, &model_table, &error);
    if (check_status(status, &error))
        hash_pass(model_table);
    purelin_table_close(model_table);
    purelin_table_close(training);
}
