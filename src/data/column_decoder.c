#include "data/column_decoder.h"

#include "data/convert.h"
#include "data/schema.h"
#include "util/norm.h"

/* A positive code is 1 + the index of a level, or of an item of `numbers`. */
enum : int32_t { UNTRANSLATED = 0, MISSING = -1, UNSEEN = -2 };

constexpr size_t TILE_ROWS = PL_LOOKUP_ROWS;
/* A lookup by binary search costs as much as indexing this many levels. */
constexpr size_t LEVELS_PER_SEARCH = 32;

void pl_column_decoder_reset(pl_column_decoder *decoder)
{
    pl_code_cache_clear(&decoder->cache, decoder->cache.type);
    decoder->numbers.size = decoder->row_count = 0;
    decoder->has_integer_levels = decoder->has_all_levels = false;
}

void pl_column_decoder_free(pl_column_decoder *decoder)
{
    pl_code_cache_free(&decoder->cache);
    pl_vector_free(&decoder->numbers);
    pl_dictionary_free(&decoder->levels);
    pl_string_list_free(&decoder->unseen_names);
}

/* ---- The cache ---- */

/* Caches every level that an integer names, which spares formatting and hashing the names. */
static bool cache_integer_levels(pl_column_decoder *decoder)
{
    const purelin_column *column = &decoder->column;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *values = pl_arena_doubles(&arena, column->level_count, 1);
    decoder->has_integer_levels = decoder->has_all_levels = true;
    for (size_t i = 0; values && i < column->level_count; i++)
        if (!pl_parse_integer_name(column->levels[i], &values[i])) {
            values[i] = NAN;
            decoder->has_all_levels = false;
        }
    return values && pl_store_integer_codes(&decoder->cache, values, column->level_count);
}

static bool init_levels(pl_column_decoder *decoder)
{
    return decoder->levels.names.count || pl_dictionary_init(&decoder->levels, &decoder->column);
}

/* Extends the table to the whole dictionary, and caches the entries that name a level exactly. */
static bool cache_dictionary(pl_column_decoder *decoder, const purelin_column *dictionary)
{
    const purelin_column *column = &decoder->column;
    const char *const *names = dictionary->levels;
    size_t first = (size_t)decoder->cache.size, end = dictionary->level_count, next = first;
    if (!pl_extend_code_table(&decoder->cache, end))
        return false;
    int32_t *codes = decoder->cache.table.data;
    /* Levels that were listed from this dictionary are in its order. */
    for (size_t i = first; i < end && next < column->level_count; i++)
        if (names[i] &&
            (names[i] == column->levels[next] || strcmp(names[i], column->levels[next]) == 0))
            codes[i] = (int32_t)++next;
    size_t unmatched_count = end - next;
    if (next >= column->level_count || (!decoder->levels.indexed_count &&
                                        LEVELS_PER_SEARCH * unmatched_count < column->level_count))
        return true;
    if (!init_levels(decoder) || !pl_dictionary_index(&decoder->levels))
        return false;
    for (ptrdiff_t indices[TILE_ROWS]; first < end; first += TILE_ROWS) {
        size_t count = pl_min(TILE_ROWS, end - first);
        pl_hash_map_find_names(&decoder->levels.indices, names + first, count, indices);
        for (size_t i = 0; i < count; i++)
            codes[first + i] = (int32_t)indices[i] + 1;
    }
    return true;
}

/* Fills the cache at once where there are enough rows, and otherwise leaves that to each row. */
static bool prepare_cache(pl_column_decoder *decoder, const purelin_column *dictionary,
                          purelin_type type, size_t rows)
{
    pl_code_cache *cache = &decoder->cache;
    if (decoder->has_dictionary != (dictionary != nullptr) || decoder->cache.type != type)
        pl_column_decoder_reset(decoder);
    decoder->has_dictionary = dictionary;
    decoder->translated_levels = dictionary ? dictionary->levels : nullptr;
    cache->type = type;
    decoder->row_count += rows;
    size_t max_count = pl_min(LEVELS_PER_SEARCH * pl_max(decoder->row_count, decoder->batch_rows),
                              PL_MAX_TABLE_SIZE);
    if (!pl_extend_code_table(cache, 0))
        return false;
    if (dictionary)
        return dictionary->level_count <= (size_t)cache->size ||
               dictionary->level_count > max_count || cache_dictionary(decoder, dictionary);
    if (type == PURELIN_BOOL)
        return pl_extend_code_table(cache, 2);
    return decoder->has_integer_levels || decoder->column.level_count > max_count ||
           cache_integer_levels(decoder);
}

/* ---- New values ---- */

static purelin_status insert_level(pl_column_decoder *decoder, purelin_string_view name,
                                   int32_t *code, purelin_error *error)
{
    purelin_column *column = &decoder->column;
    if (column->level_count >= pl_get_level_limit(column->absorbed))
        return pl_report_level_limit(column->absorbed, error);
    if (!init_levels(decoder) || !pl_dictionary_insert(&decoder->levels, name))
        return PL_NO_MEMORY(error);
    column->levels = decoder->levels.names.items;
    *code = (int32_t)++column->level_count;
    return PURELIN_OK;
}

/* The code of a normalized name that no level has. */
static purelin_status translate_new_name(pl_column_decoder *decoder, purelin_string_view name,
                                         int32_t *code, purelin_error *error)
{
    const pl_number_format format = {.decimal = '.', .codes = decoder->missing_codes};
    *code = pl_is_missing_name(name, true, &format) ? MISSING : UNSEEN;
    if (*code == MISSING)
        return PURELIN_OK;
    if (!decoder->inserts_levels)
        return pl_string_list_append(&decoder->unseen_names, name) ? PURELIN_OK
                                                                   : PL_NO_MEMORY(error);
    return pl_is_ascii(name) || pl_is_utf8(name)
               ? insert_level(decoder, name, code, error)
               : PL_BAD_DATA(error, "'%s' is not UTF-8 text", pl_make_excerpt(name).text);
}

/* Finds a level without hashing all the names, so that a call with few rows is cheap. */
static int32_t search_level(pl_column_decoder *decoder, const char *name)
{
    return decoder->levels.indexed_count ||
                   LEVELS_PER_SEARCH * decoder->search_count++ > decoder->column.level_count
               ? UNTRANSLATED
               : (int32_t)pl_search_levels(&decoder->column, name) + 1;
}

static purelin_status translate_name(pl_column_decoder *decoder, purelin_string_view name,
                                     bool is_number, int32_t *code, purelin_error *error)
{
    ptrdiff_t index = 0;
    if (!init_levels(decoder) || !pl_dictionary_find(&decoder->levels, &name, is_number, &index))
        return PL_NO_MEMORY(error);
    *code = (int32_t)index + 1;
    return index >= 0 ? PURELIN_OK : translate_new_name(decoder, name, code, error);
}

static purelin_status parse_entry(pl_column_decoder *decoder, purelin_string_view text,
                                  int32_t *code, purelin_error *error)
{
    const pl_number_format format = {.decimal = '.', .codes = decoder->missing_codes};
    double value = 0;
    pl_cell_kind kind = pl_parse_cell(text, &format, &value);
    if (kind == PL_CELL_TEXT && pl_parse_bool(text) >= 0)
        value = pl_parse_bool(text);
    else if (kind == PL_CELL_TEXT || kind == PL_CELL_INFINITE)
        return PL_BAD_DATA(error, "it holds '%s', where finite numbers are expected",
                           pl_make_excerpt(text).text);
    if (!pl_vector_append(&decoder->numbers, &value, sizeof value))
        return PL_NO_MEMORY(error);
    *code = (int32_t)(decoder->numbers.size / sizeof value);
    return PURELIN_OK;
}

static purelin_status translate_entry(pl_column_decoder *decoder, const purelin_column *dictionary,
                                      double value, int32_t *code, purelin_error *error)
{
    const purelin_column *column = &decoder->column;
    size_t index = pl_is_exact_integer(value) ? (size_t)value : SIZE_MAX;
    const char *name = index < dictionary->level_count ? dictionary->levels[index] : nullptr;
    if (!name)
        return PL_BAD_DATA(error, "the value is not the index of one of its levels");
    if (!column->categorical)
        return parse_entry(decoder, pl_string_trim(pl_string_from(name)), code, error);
    bool is_same_index = index < column->level_count && strcmp(name, column->levels[index]) == 0;
    *code = is_same_index ? (int32_t)index + 1 : search_level(decoder, name);
    return *code ? PURELIN_OK : translate_name(decoder, pl_string_from(name), false, code, error);
}

static purelin_status translate_number(pl_column_decoder *decoder, double value,
                                       const char *element, int32_t *code, purelin_error *error)
{
    if (isinf(value))
        return PL_BAD_DATA(error, "the value is infinite");
    char digits[PL_NUMBER_TEXT_SIZE];
    purelin_type type = decoder->cache.type;
    purelin_string_view name = type != PURELIN_BOOL && pl_is_exact_integer(value)
                                   ? pl_format_integer(value, digits)
                                   : pl_format_element(element, type, digits);
    if (!decoder->has_all_levels && (*code = search_level(decoder, name.text)))
        return PURELIN_OK;
    if (type != PURELIN_BOOL && !decoder->has_integer_levels) { /* cheaper than hashing the names */
        if (!cache_integer_levels(decoder))
            return PL_NO_MEMORY(error);
        if ((*code = pl_find_code(&decoder->cache, value, element)))
            return PURELIN_OK;
    }
    return decoder->has_all_levels ? translate_new_name(decoder, name, code, error)
                                   : translate_name(decoder, name, true, code, error);
}

static purelin_status translate_cell(pl_column_decoder *decoder, const purelin_column *dictionary,
                                     double value, const char *element, int32_t *code,
                                     purelin_error *error)
{
    pl_code_cache *cache = &decoder->cache;
    if (isnan(value) || (dictionary && value < 0)) {
        *code = MISSING;
        return PURELIN_OK;
    }
    *code = pl_find_code(cache, value, element);
    purelin_status status = *code        ? PURELIN_OK
                            : dictionary ? translate_entry(decoder, dictionary, value, code, error)
                                         : translate_number(decoder, value, element, code, error);
    return status || pl_store_code(cache, value, element, *code) ? status : PL_NO_MEMORY(error);
}

/* ---- Columns ---- */

/* Prefetches what translate_entry reads first for the entries that have no code. */
static void prefetch_entries(const pl_column_decoder *decoder, const purelin_column *dictionary,
                             const double *values, const int32_t *codes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!codes[i] && values[i] >= 0 && values[i] < (double)dictionary->level_count &&
            dictionary->levels[(size_t)values[i]])
            pl_hash_map_prefetch(&decoder->levels.indices,
                                 pl_string_from(dictionary->levels[(size_t)values[i]]));
}

PL_VECTORIZED static void convert_codes(const int32_t *codes, size_t count, double *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = codes[i] - 1;
}

static purelin_status translate_tile(pl_column_decoder *decoder, const purelin_column *dictionary,
                                     purelin_matrix stored, double *values, size_t *row,
                                     purelin_error *error)
{
    int32_t codes[TILE_ROWS];
    if (pl_find_codes(&decoder->cache, stored, values, codes) && decoder->column.categorical) {
        convert_codes(codes, stored.rows, values);
        return PURELIN_OK;
    }
    if (dictionary && decoder->levels.indexed_count > PL_SMALL_TABLE_SIZE)
        prefetch_entries(decoder, dictionary, values, codes, stored.rows);
    for (size_t i = 0; i < stored.rows; i++) {
        int32_t code = codes[i];
        purelin_status status =
            code ? PURELIN_OK
                 : translate_cell(decoder, dictionary, values[i], pl_element_address(&stored, i, 0),
                                  &code, error);
        if (status) {
            *row += i;
            return status;
        }
        values[i] = code == MISSING               ? NAN
                    : code == UNSEEN              ? decoder->unseen
                    : decoder->column.categorical ? code - 1
                                                  : ((double *)decoder->numbers.data)[code - 1];
    }
    return PURELIN_OK;
}

purelin_status pl_translate_column(pl_column_decoder *decoder, const purelin_column *dictionary,
                                   purelin_matrix stored, double *values, size_t *row,
                                   purelin_error *error)
{
    purelin_status status = prepare_cache(decoder, dictionary, stored.type, stored.rows)
                                ? PURELIN_OK
                                : PL_NO_MEMORY(error);
    for (size_t first = 0; !status && first < stored.rows; first += TILE_ROWS) {
        *row = first;
        status =
            translate_tile(decoder, dictionary,
                           pl_slice_rows(stored, first, pl_min(TILE_ROWS, stored.rows - first)),
                           values + first, row, error);
    }
    if (status == PURELIN_NO_MEMORY) /* a filter's next call must not see a partial cache */
        pl_column_decoder_reset(decoder);
    return status;
}

/* Takes the marked entries as the first levels, without copies, if they are distinct names that
 * need no normalization. Otherwise leaves no levels. False if allocation fails. */
static bool borrow_entries(pl_column_decoder *decoder, const purelin_column *dictionary,
                           const bool *marks)
{
    const pl_number_format format = {.decimal = '.', .codes = decoder->missing_codes};
    pl_dictionary *levels = &decoder->levels;
    bool is_plain = true;
    for (size_t i = 0; is_plain && i < dictionary->level_count; i++) {
        if (!marks[i])
            continue;
        purelin_string_view name =
            pl_string_from(dictionary->levels[i] ? dictionary->levels[i] : "");
        is_plain = name.length && pl_is_ascii(name) && name.text[0] > ' ' &&
                   name.text[name.length - 1] > ' ' && !pl_is_missing_name(name, true, &format);
        if (!pl_string_list_borrow(&levels->names, &dictionary->levels[i], 1))
            return false;
    }
    size_t count = levels->names.count;
    is_plain &= count <= pl_get_level_limit(decoder->column.absorbed);
    if (is_plain && !pl_are_increasing(levels->names.items, count)) {
        if (!pl_dictionary_index(levels))
            return false;
        is_plain = levels->indices.count == count;
    }
    if (!is_plain)
        pl_dictionary_free(levels);
    decoder->column.levels = levels->names.items;
    decoder->column.level_count = levels->names.count;
    return true;
}

purelin_status pl_insert_marked_levels(pl_column_decoder *decoder, const purelin_column *dictionary,
                                       purelin_type type, double base, const bool *marks,
                                       size_t size, purelin_error *error)
{
    bool is_first = !decoder->column.level_count;
    if (is_first && dictionary && !borrow_entries(decoder, dictionary, marks))
        return PL_NO_MEMORY(error);
    if (is_first && decoder->column.level_count)
        return PURELIN_OK;
    pl_column_decoder_reset(decoder);
    decoder->batch_rows = pl_max(size, decoder->column.level_count);
    purelin_status status =
        prepare_cache(decoder, dictionary, type, 0) ? PURELIN_OK : PL_NO_MEMORY(error);
    for (size_t i = 0; !status && i < size;) {
        double values[TILE_ROWS];
        purelin_matrix tile = {.data = values, .type = type, .columns = 1}; /* never read */
        for (; i < size && tile.rows < TILE_ROWS; tile.rows += marks[i++])
            values[tile.rows] = base + (double)i;
        /* Each integer comes once, so the first levels need neither a lookup nor a cache entry. */
        for (size_t row = 0; is_first && !dictionary && !status && row < tile.rows; row++)
            status = translate_number(decoder, values[row], nullptr, &(int32_t){}, error);
        if (!is_first || dictionary)
            status = translate_tile(decoder, dictionary, tile, values, &(size_t){}, error);
    }
    pl_column_decoder_reset(decoder);
    return status;
}
