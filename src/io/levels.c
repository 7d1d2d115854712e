#include "io/levels.h"

#include "data/convert.h"
#include "data/schema.h"

constexpr uint32_t MISSING_INDEX = UINT32_MAX;
/* A worker stores this many levels that a model lacks, and this many spellings beyond two for each
 * level, so that a column of identifiers takes bounded memory. */
constexpr size_t MAX_EXTRA_COUNT = 1 << 20;

bool pl_find_level(const pl_file_block *block, size_t field, purelin_string_view raw, double *code)
{
    const pl_level_cache *cache = &block->levels[field];
    const uint32_t *index =
        cache->file == block->file ? pl_hash_map_find(&cache->spellings, raw) : nullptr;
    if (index)
        *code = *index == MISSING_INDEX ? (double)NAN : *index;
    return index != nullptr;
}

void pl_prefetch_levels(const pl_file_block *block, size_t field, size_t first, size_t rows)
{
    constexpr size_t MAX_CACHED_COUNT = 1 << 13; /* a smaller map stays in the L2 cache */
    const pl_hash_map *spellings = &block->levels[field].spellings;
    const uint32_t *grid_rows = block->rows.data, cell = block->file->cell_indices[field];
    for (size_t row = first; spellings->count > MAX_CACHED_COUNT && row < first + rows; row++)
        pl_hash_map_prefetch(spellings, pl_get_raw_cell(&block->grid, grid_rows[row], cell));
}

/* A known field infers nothing, so its set is free to index the model's levels. */
bool pl_is_known_level(const pl_field *field, purelin_string_view name)
{
    if (!field || !field->known)
        return false;
    const purelin_column *known = field->known;
    pl_level_set *set = (pl_level_set *)&field->levels;
    pthread_mutex_lock(&set->lock);
    bool is_indexed = set->keys.count == known->level_count ||
                      pl_hash_map_insert_names(&set->keys, known->levels, 0, known->level_count),
         is_known = pl_hash_map_find(&set->keys, name);
    pthread_mutex_unlock(&set->lock);
    for (size_t i = 0; !is_indexed && !is_known && i < known->level_count; i++)
        is_known = pl_string_is(name, known->levels[i]);
    return is_known;
}

/* Checks a level that is new to the worker, which has `count` others. */
static purelin_status check_level(pl_field *field, purelin_string_view name, bool is_number,
                                  size_t count, purelin_error *error)
{
    if (!pl_is_ascii(name) && !pl_is_utf8(name))
        return PL_BAD_DATA(error, "'%s' is not UTF-8 text; give `encoding`, such as windows-1252",
                           pl_make_excerpt(name).text);
    if (field->known)
        return PURELIN_OK;
    if (!field->is_inferred)
        return count < PURELIN_MAX_LEVELS ? pl_check_level_length(name, error)
                                          : pl_report_level_limit(true, error);
    if (is_number && !(field->has_codes && pl_is_digits(name)))
        return PL_BAD_DATA(error, "'%s' is a number among text; use `categorical` or `ignore`",
                           pl_make_excerpt(name).text);
    return pl_level_set_add(&field->levels, name, error);
}

/* Sets *index to the level's index, or to -1 for a missing cell. */
static purelin_status intern_level(const pl_table_file *file, pl_field *field,
                                   pl_dictionary *dictionary, purelin_string_view name,
                                   bool is_string, ptrdiff_t *index, purelin_error *error)
{
    if ((field->known && !dictionary->names.count &&
         !pl_dictionary_init(dictionary, field->known)) ||
        !pl_dictionary_find(dictionary, &name, !file->format->is_text, index))
        return PL_NO_MEMORY(error);
    /* Where quotes cannot tell the level NA from a missing cell, the model's levels do. */
    const pl_number_format *format = &file->number_format;
    bool is_missing = pl_is_missing_name(name, is_string, format) &&
                      (file->text.quotes_mark_strings || pl_is_missing_level(name, true, format) ||
                       !pl_is_known_level(field, name));
    *index = is_missing ? -1 : *index;
    if (is_missing || *index >= 0)
        return PURELIN_OK;

    /* 2, 2.0 and 2.0e+00 are one level. Other numbers, such as 007 and 1.10, may be labels. */
    char digits[PL_NUMBER_TEXT_SIZE];
    double value = 0;
    pl_cell_kind kind =
        pl_is_letter(*name.text) ? PL_CELL_TEXT : pl_parse_cell(name, format, &value);
    bool is_number = kind == PL_CELL_NUMBER || kind == PL_CELL_INEXACT;
    if (is_number && pl_string_contains(name, format->decimal) && pl_is_exact_integer(value)) {
        name = pl_format_integer(value, digits);
        if (!pl_dictionary_find(dictionary, &name, false, index))
            return PL_NO_MEMORY(error);
    }
    size_t count = dictionary->names.count;
    purelin_status status = check_level(field, name, is_number, *index < 0 ? count : 0, error);
    /* A model predicts NaN for an unseen level, whether or not it is in the dictionary. */
    if (status || *index >= 0 || name.length > PURELIN_MAX_LEVEL_BYTES ||
        (field->known && count >= dictionary->known_count + MAX_EXTRA_COUNT))
        return status;
    *index = (ptrdiff_t)dictionary->names.count;
    return pl_dictionary_insert(dictionary, name) ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status pl_add_level(pl_file_block *block, size_t field, purelin_string_view raw,
                            purelin_string_view name, bool is_string, double *code,
                            purelin_error *error)
{
    const pl_table_file *file = block->file;
    pl_level_cache *cache = &block->levels[field];
    if (cache->file != file)
        pl_hash_map_free(&cache->spellings);
    cache->file = file;
    while (name.length && name.text[name.length - 1] == '\0') /* padding of fixed-width exports */
        name = pl_string_trim((purelin_string_view){name.text, name.length - 1});
    ptrdiff_t index = -1;
    purelin_status status = intern_level(file, &file->fields[field], &cache->dictionary, name,
                                         is_string, &index, error);
    *code = index < 0 ? (double)NAN : (double)index;
    if (status || cache->spellings.count >= 2 * cache->dictionary.names.count + MAX_EXTRA_COUNT ||
        raw.length > PURELIN_MAX_LEVEL_BYTES)
        return status;
    bool is_cached =
        pl_hash_map_insert(&cache->spellings, raw, index < 0 ? MISSING_INDEX : (uint32_t)index);
    return is_cached ? PURELIN_OK : PL_NO_MEMORY(error);
}
