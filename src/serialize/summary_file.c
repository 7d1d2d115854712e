/* A summary's file: its finalized moments or its level sums as tensors, its schema, and its row
 * counts. */
#include <ctype.h>
#include <errno.h>
#include <float.h>

#include "io/safetensors/json_values.h"
#include "runtime/threads.h"
#include "serialize/level_sums_file.h"
#include "summary/summary.h"
#include "util/matrix.h"
#include "util/unicode.h"

/* The two about rounding are optional. A scattered summary has its own in place of MEAN and after.
 */
enum {
    WEIGHT,
    MISSING,
    ROUNDING,
    ROUNDING_ERRORS,
    MEAN,
    RESIDUAL_NORMS,
    GRAM_ERROR,
    MOMENTS,
    SQUARES,
    TENSOR_COUNT
};

/* MOMENTS holds [X'X X'Y] in the Gram form, and otherwise the rows of the factor F. */
static void list_tensors(const purelin_schema *schema, bool is_scattered, bool has_gram,
                         size_t rows, pl_tensor tensors[TENSOR_COUNT])
{
    size_t m = (is_scattered ? pl_list_numeric_columns(schema, PL_ALL_LEVELS, nullptr)
                             : pl_input_count(schema, PL_ALL_LEVELS)),
           k = pl_output_count(schema, PL_ALL_LEVELS);
    tensors[WEIGHT] = (pl_tensor){"weight_sum", 1, {2}, nullptr};
    tensors[MISSING] = (pl_tensor){"missing_cells", 1, {pl_column_count(schema) + 1}, nullptr};
    tensors[ROUNDING] = (pl_tensor){"rounding", 1, {m + 2}, nullptr};
    tensors[ROUNDING_ERRORS] =
        (pl_tensor){"rounding_errors", 1, {pl_column_count(schema) + 1}, nullptr};
    tensors[MEAN] = (pl_tensor){"mean", 2, {2, m + k}, nullptr};
    tensors[RESIDUAL_NORMS] = (pl_tensor){"leftover", 1, {k}, nullptr};
    tensors[GRAM_ERROR] = (pl_tensor){"gram_error", 1, {1}, nullptr};
    tensors[MOMENTS] =
        (pl_tensor){has_gram ? "gram" : "factor", 2, {has_gram ? m : rows, m + k}, nullptr};
    tensors[SQUARES] = (pl_tensor){"target_squares", 1, {has_gram ? k : 0}, nullptr};
}

/* Whether the values are finite and consistent with the row counts. Checked on save and load. */
static bool are_valid_moments(const pl_tensor *tensors, size_t rows, size_t dropped_rows)
{
    for (const pl_tensor *tensor = tensors; tensor < tensors + TENSOR_COUNT; tensor++) {
        purelin_matrix view = purelin_row_major(nullptr, 1, pl_count_elements(tensor));
        view.data = tensor->data;
        if (view.data && !pl_get_kernel()->all_finite(&view))
            return false;
    }
    pl_dd weight;
    memcpy(&weight, tensors[WEIGHT].data, sizeof weight);
    return (rows ? weight.high > 0 : weight.high == 0) &&
           fabs(weight.low) <= DBL_EPSILON * weight.high &&
           pl_max(rows, dropped_rows) <= PL_MAX_COUNT &&
           pl_are_counts(tensors[MISSING].data, tensors[MISSING].shape[0]);
}

/* A shard's name is often a path, which need not be UTF-8. It appears only in messages, so an
 * invalid one has its non-ASCII bytes replaced. */
static json_t *shards_to_json(pl_arena *arena, const pl_shards *shards)
{
    const char **entries = pl_arena_calloc(arena, shards->count, sizeof *entries);
    for (size_t i = 0; entries && i < shards->count; i++) {
        char *entry = pl_arena_sprintf(arena, "%s", shards->entries[i]);
        bool is_valid = !entry || pl_is_utf8(pl_string_from(entry));
        for (char *byte = entry; !is_valid && *byte; byte++)
            *byte = isascii(*byte) ? *byte : '?';
        entries[i] = entry;
    }
    return arena->failed ? nullptr : pl_strings_to_json(entries, shards->count);
}

static bool write_moments(pl_arena *arena, const pl_moments *moments, pl_tensor *tensors)
{
    size_t height = tensors[MOMENTS].shape[0], width = tensors[MOMENTS].shape[1];
    double *values = pl_arena_doubles(arena, height, width);
    for (size_t i = 0; values && i < height; i++)
        for (size_t j = 0; j < width; j++)
            values[i * width + j] =
                moments->has_gram ? pl_get_gram(moments, i, j) : pl_get_row(moments, i)[j];
    tensors[MEAN].data = moments->mean; /* the low halves follow */
    tensors[RESIDUAL_NORMS].data = moments->residual_norms;
    tensors[GRAM_ERROR].data = &moments->gram_error;
    tensors[MOMENTS].data = values;
    tensors[SQUARES].data =
        moments->has_gram ? moments->gram.data + pl_get_squares_offset(moments) : nullptr;
    return values;
}

/* `moments` are finalized, or those of a scattered summary's numeric columns. */
static purelin_status encode_summary(const purelin_summary *summary, const pl_moments *moments,
                                     void **bytes, size_t *size, purelin_error *error)
{
    const pl_level_sums *sums = summary->sums;
    pl_tensor tensors[TENSOR_COUNT];
    list_tensors(&summary->schema, sums, moments->has_gram, moments->row_count, tensors);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *rounding = pl_arena_doubles(&arena, moments->m + 2, 1);
    json_auto_t *cell_counts =
        sums ? pl_write_level_sums(&arena, sums, &summary->schema, tensors + MEAN) : nullptr;
    if (!rounding || !(sums ? cell_counts != nullptr : write_moments(&arena, moments, tensors)))
        return PL_NO_MEMORY(error);
    rounding[0] = fmin(moments->min_weight, moments->max_weight);
    rounding[1] = moments->max_weight;
    memcpy(rounding + 2, moments->excess_roundoff, moments->m * sizeof *rounding);
    tensors[ROUNDING].data = rounding;
    tensors[WEIGHT].data = sums ? &sums->weight : &moments->weight;
    tensors[MISSING].data = summary->counts.missing_cells;
    tensors[ROUNDING_ERRORS].data = summary->counts.rounding_errors;
    if (!are_valid_moments(tensors, summary->counts.rows, summary->counts.dropped_rows))
        return PL_BAD_DATA(error, "the summary's sums have overflowed; scale the data down");
    size_t count = sums ? MEAN + PL_LEVEL_TENSOR_COUNT : TENSOR_COUNT;
    if (!summary->counts.has_rounding_errors)
        tensors[ROUNDING_ERRORS] = tensors[--count];
    errno = 0;
    json_t *metadata =
        json_pack("{sososIsIsIsO*}", "shards", shards_to_json(&arena, &summary->shards), "schema",
                  pl_schema_to_json(&summary->schema), "rows", (json_int_t)summary->counts.rows,
                  "dropped_rows", (json_int_t)summary->counts.dropped_rows, "factor_rows",
                  (json_int_t)moments->row_count, "scattered", cell_counts);
    return pl_container_encode("summary", metadata, tensors, count, bytes, size, error);
}

purelin_status purelin_summary_encode(const purelin_summary *summary, void **bytes, size_t *size,
                                      purelin_error *error)
{
    if (bytes)
        *bytes = nullptr;
    if (!summary || !bytes || !size)
        return PL_NULL_ARGUMENT(error);
    if (!summary->has_columns) {
        errno = 0;
        return pl_container_encode("summary", json_pack("{sn}", "schema"), nullptr, 0, bytes, size,
                                   error);
    }
    if (summary->sums)
        return encode_summary(summary, &summary->sums->numeric, bytes, size, error);
    pl_moments finalized;
    purelin_status status = pl_moments_remap(&finalized, summary->moments.m, summary->moments.k,
                                             &summary->moments, nullptr, error);
    if (!status)
        status = pl_moments_finalize(
            &finalized, &(pl_execution_context){.threads = pl_get_thread_count(nullptr)}, error);
    if (!status)
        status = encode_summary(summary, &finalized, bytes, size, error);
    pl_moments_free(&finalized);
    return status;
}

static bool find_tensors(const pl_container *container, pl_tensor *tensors, size_t count)
{
    for (size_t t = 0; t < count; t++) {
        tensors[t].data = pl_container_get_tensor(container, tensors[t]);
        if (!tensors[t].data && ((t != ROUNDING && t != ROUNDING_ERRORS) ||
                                 json_object_get(container->header, tensors[t].name)))
            return false;
    }
    return true;
}

static bool shards_from_json(pl_shards *shards, const json_t *value)
{
    constexpr int FINGERPRINT_DIGITS = 16;
    const char **entries = pl_strings_from_json(&shards->arena, value, &shards->count);
    shards->entries = entries;
    for (size_t i = 0; entries && i < shards->count; i++)
        if (strspn(entries[i], "0123456789abcdef") != FINGERPRINT_DIGITS ||
            entries[i][FINGERPRINT_DIGITS] != ' ' ||
            (i && strncmp(entries[i - 1], entries[i], FINGERPRINT_DIGITS) >= 0))
            return false;
    return entries != nullptr;
}

static purelin_status read_moments(pl_moments *moments, bool has_gram, size_t rows,
                                   const pl_tensor *tensors, purelin_error *error)
{
    size_t m = moments->m, k = moments->k;
    const char *values = tensors[MOMENTS].data;
    purelin_status status = pl_reserve_rows(moments, rows, error);
    if (status || (has_gram && !pl_buffer_reserve(&moments->gram, pl_get_gram_size(moments), 1, 0)))
        return status ? status : PL_NO_MEMORY(error);

    memcpy(moments->mean, tensors[MEAN].data, 2 * (m + k) * sizeof(double));
    memcpy(moments->residual_norms, tensors[RESIDUAL_NORMS].data, k * sizeof(double));
    memcpy(&moments->gram_error, tensors[GRAM_ERROR].data, sizeof(double));
    moments->has_gram = has_gram;
    moments->row_count = rows;
    for (size_t i = 0; i < rows; i++)
        memcpy(pl_get_row(moments, i), values + i * (m + k) * sizeof(double),
               (m + k) * sizeof(double));
    for (size_t i = 0; has_gram && i < m; i++)
        for (size_t j = i; j < m + k; j++)
            moments->gram.data[pl_get_gram_offset(moments, i, j)] =
                pl_load_double(values + (i * (m + k) + j) * sizeof(double), PURELIN_F64);
    if (has_gram)
        memcpy(moments->gram.data + pl_get_squares_offset(moments), tensors[SQUARES].data,
               k * sizeof(double));
    return PURELIN_OK;
}

static void read_rounding(purelin_summary *summary, const char *values)
{
    pl_moments *moments = summary->sums ? &summary->sums->numeric : &summary->moments;
    if (!summary->counts.rows)
        return;
    if (!values) {
        pl_assume_rounding(moments, &summary->schema);
        return;
    }
    memcpy(&moments->min_weight, values, sizeof(double));
    memcpy(&moments->max_weight, values + sizeof(double), sizeof(double));
    memcpy(moments->excess_roundoff, values + 2 * sizeof(double), moments->m * sizeof(double));
}

static purelin_status read_summary(pl_container *container, purelin_summary *summary,
                                   purelin_error *error)
{
    bool has_tensors = json_object_get(container->header, "weight_sum") != nullptr;
    if (!has_tensors && json_equal(pl_container_get_json(container, "schema"), json_null()))
        return PURELIN_OK;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema;
    purelin_status status = pl_read_schema(container, &arena, &schema, error);
    if (status)
        return status;
    size_t rows = 0, dropped = 0, factor_rows = 0;
    bool has_gram = json_object_get(container->header, "gram") != nullptr,
         is_scattered = json_object_get(container->header, "level_sums") != nullptr;
    if (!pl_count_from_json(pl_container_get_json(container, "rows"), &rows) ||
        !pl_count_from_json(pl_container_get_json(container, "dropped_rows"), &dropped) ||
        !pl_count_from_json(pl_container_get_json(container, "factor_rows"), &factor_rows) ||
        factor_rows > (has_gram ? 0 : pl_input_count(&schema, PL_ALL_LEVELS)))
        return pl_report_corruption(container, "its counts are not valid", error);
    pl_tensor tensors[TENSOR_COUNT];
    list_tensors(&schema, is_scattered, has_gram, factor_rows, tensors);
    if (!find_tensors(container, tensors, is_scattered ? MEAN : TENSOR_COUNT) ||
        (is_scattered ? !pl_count_input_factors(&schema) || !tensors[ROUNDING].data
                      : rows && pl_count_absorbed(&schema)))
        return pl_report_corruption(container, "its tensors do not match its schema", error);
    if (!are_valid_moments(tensors, rows, dropped))
        return pl_report_corruption(container,
                                    "its sums are not finite or contradict its row count", error);
    status = is_scattered ? pl_init_scattered(summary, &schema, PL_GRAM_CHECKED, true, error)
                          : pl_summary_init(summary, &schema, PL_GRAM_CHECKED, error);
    if (status)
        return status;
    if (!shards_from_json(&summary->shards, pl_container_get_json(container, "shards")))
        return pl_report_corruption(container, "its list of shards is not valid", error);
    summary->counts.rows = rows;
    summary->counts.dropped_rows = dropped;
    memcpy(summary->counts.missing_cells, tensors[MISSING].data,
           tensors[MISSING].shape[0] * sizeof(double));
    if ((summary->counts.has_rounding_errors = tensors[ROUNDING_ERRORS].data))
        memcpy(summary->counts.rounding_errors, tensors[ROUNDING_ERRORS].data,
               tensors[ROUNDING_ERRORS].shape[0] * sizeof(double));
    memcpy(is_scattered ? &summary->sums->weight : &summary->moments.weight, tensors[WEIGHT].data,
           sizeof(pl_dd));
    status = is_scattered ? pl_read_level_sums(container, &schema, summary->sums, error)
                          : read_moments(&summary->moments, has_gram, factor_rows, tensors, error);
    if (!status)
        read_rounding(summary, tensors[ROUNDING].data);
    return status;
}

purelin_status purelin_summary_decode(const void *bytes, size_t size, purelin_summary **summary,
                                      purelin_error *error)
{
    if (summary)
        *summary = nullptr;
    if (!summary || (!bytes && size))
        return PL_NULL_ARGUMENT(error);
    pl_container container;
    purelin_status status = pl_container_open(&container, "summary", bytes, size, error);
    if (!status)
        status = purelin_summary_new(summary, error);
    if (!status)
        status = read_summary(&container, *summary, error);
    if (status) {
        purelin_summary_free(*summary);
        *summary = nullptr;
    }
    pl_container_close(&container);
    return status;
}
