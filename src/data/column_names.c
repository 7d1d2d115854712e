#include "data/column_names.h"

#include <stdlib.h>

#include "purelin_table.h"
#include "util/error.h"
#include "util/unicode.h"

constexpr size_t MAX_INDEX_DIGITS = 9;

/* A # before a header's first name may be part of that name, or the mark of a comment. */
static bool fold_name(pl_name_index *name_index, purelin_string_view *name)
{
    *name = pl_string_skip(*name, pl_string_starts_with(*name, "#"));
    return pl_fold_case(*name, &name_index->scratch, name);
}

static bool find_name(pl_name_index *name_index, bool folded, purelin_string_view name,
                      uint32_t *index)
{
    pl_hash_map *keys = folded ? &name_index->folded : &name_index->exact;
    for (size_t i = keys->count ? name_index->count : 0; i < name_index->count; i++) {
        purelin_string_view key = pl_string_from(name_index->names[i]);
        if (folded && !fold_name(name_index, &key))
            return false;
        uint32_t *existing = pl_hash_map_find(keys, key);
        if (existing)
            *existing = PL_NAME_REPEATED;
        else if (!pl_hash_map_insert(keys, key, (uint32_t)i))
            return false;
    }
    if (folded && !fold_name(name_index, &name))
        return false;
    const uint32_t *found = pl_hash_map_find(keys, name);
    *index = found ? *found : PL_NAME_ABSENT;
    return true;
}

bool pl_name_index_find(pl_name_index *name_index, purelin_string_view name, uint32_t *index)
{
    return find_name(name_index, false, name, index) &&
           (*index != PL_NAME_ABSENT || find_name(name_index, true, name, index));
}

void pl_name_index_free(pl_name_index *name_index)
{
    pl_hash_map_free(&name_index->exact);
    pl_hash_map_free(&name_index->folded);
    pl_vector_free(&name_index->scratch);
}

/* ---- Column lists ---- */

static bool parse_index(purelin_string_view *text, size_t *number)
{
    size_t digits = pl_count_digits(*text);
    if (digits == 0 || digits > MAX_INDEX_DIGITS)
        return false;
    *number = strtoul(text->text, nullptr, 10);
    *text = pl_string_trim(pl_string_skip(*text, digits));
    return true;
}

/* Reads "3", "3-7" or "3-", which leaves `last` unchanged. */
static bool parse_range(purelin_string_view item, size_t *first, size_t *last)
{
    item = pl_string_trim(item);
    if (!parse_index(&item, first))
        return false;
    if (!pl_string_starts_with(item, "-")) {
        *last = *first;
        return item.length == 0;
    }
    item = pl_string_trim(pl_string_skip(item, 1));
    return item.length == 0 || (parse_index(&item, last) && item.length == 0);
}

/* Resolves one item to an inclusive range of columns, numbered from 1. */
static purelin_status resolve_item(pl_name_index *name_index, purelin_string_view item,
                                   const char *option, size_t *first, size_t *last,
                                   purelin_error *error)
{
    uint32_t index = 0;
    if (!pl_name_index_find(name_index, item, &index))
        return PL_NO_MEMORY(error);
    if (index == PL_NAME_REPEATED)
        return PL_BAD_ARGUMENT(error, "%s: more than one column is named '%s'; give its number",
                               option, pl_make_excerpt(item).text);
    if (index != PL_NAME_ABSENT) {
        *first = *last = (size_t)index + 1;
        return PURELIN_OK;
    }
    *last = name_index->count;
    if (!parse_range(item, first, last))
        pl_set_error(error, "%s: there is no column '%s'; the columns are ", option,
                     pl_make_excerpt(item).text);
    else if (*first < 1 || *first > *last || *last > name_index->count)
        pl_set_error(error, "%s: '%s' is not a column or an increasing range in 1-%zu: ", option,
                     pl_make_excerpt(item).text, name_index->count);
    else
        return PURELIN_OK;
    pl_append_names(error, name_index->names, name_index->count);
    return PURELIN_BAD_ARGUMENT;
}

/* Names may contain commas, so an item is the longest sequence of pieces that is a name. */
static purelin_string_view split_next_item(const pl_name_index *name_index,
                                           purelin_string_view *rest)
{
    constexpr size_t MAX_COMMAS = 8;
    purelin_string_view item = pl_string_next_item(rest);
    purelin_string_view remainder = *rest;
    for (size_t commas = 0; commas < MAX_COMMAS && remainder.text; commas++) {
        purelin_string_view next_item = pl_string_next_item(&remainder);
        purelin_string_view joined =
            pl_string_between(item.text, next_item.text + next_item.length);
        if (pl_hash_map_find(&name_index->exact, joined)) {
            item = joined;
            *rest = remainder;
        }
    }
    return item;
}

purelin_status purelin_select_columns(const char *list, const char *option,
                                      const char *const *names, size_t name_count, size_t *indices,
                                      size_t *index_count, purelin_error *error)
{
    if (!list || !option || !index_count || (name_count && (!names || !indices)))
        return PL_NULL_ARGUMENT(error);
    [[gnu::cleanup(pl_name_index_free)]] pl_name_index name_index = {.names = names,
                                                                     .count = name_count};
    purelin_string_view rest = pl_string_from(list);

    bool *is_selected = calloc(name_count + 1, sizeof *is_selected);
    purelin_status status = is_selected && find_name(&name_index, false, rest, &(uint32_t){})
                                ? PURELIN_OK
                                : PL_NO_MEMORY(error);
    *index_count = 0;
    while (!status && rest.text) {
        size_t first = 0;
        size_t last = 0;
        status = resolve_item(&name_index, split_next_item(&name_index, &rest), option, &first,
                              &last, error);
        for (size_t column = first - 1; !status && column < last; column++) {
            if (!is_selected[column])
                indices[(*index_count)++] = column;
            is_selected[column] = true;
        }
    }
    free(is_selected);
    return status;
}
