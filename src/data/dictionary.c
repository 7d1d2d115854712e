#include "data/dictionary.h"

#include "data/convert.h"
#include "util/unicode.h"

typedef struct {
    char bytes[1 + sizeof(double)];
} number_key;

/* The key that a normalized name shares with its other spellings, or an empty one. With `by_value`
 * that holds for every number, and otherwise only for integers without a leading zero: 007 and 1.10
 * may be labels. A number's key is its bits after a control character, with which no trimmed name
 * starts. */
static purelin_string_view get_alias(purelin_string_view name, bool by_value, number_key *key)
{
    int flag = pl_parse_bool(name);
    if (flag >= 0)
        return pl_string_from(flag ? "true" : "false");
    const char *end = name.text + name.length;
    double value = 0;
    if (pl_parse_number(name.text, end, '.', &value) != end || !(fabs(value) < 0x1p53))
        return (purelin_string_view){};
    bool is_padded = name.text[0] == '0' && pl_count_digits(name) > 1;
    if (!by_value && (value != floor(value) || is_padded))
        return (purelin_string_view){};
    key->bytes[0] = by_value ? '\n' : '\r';
    memcpy(key->bytes + 1, &(double){value + 0.0}, sizeof value);
    return (purelin_string_view){key->bytes, sizeof key->bytes};
}

bool pl_dictionary_insert(pl_dictionary *dictionary, purelin_string_view name)
{
    return pl_string_list_append(&dictionary->names, name);
}

bool pl_dictionary_init(pl_dictionary *dictionary, const purelin_column *known)
{
    if (!pl_string_list_borrow(&dictionary->names, known->levels, known->level_count))
        return false;
    dictionary->known_count = known->level_count;
    return true;
}

bool pl_dictionary_index(pl_dictionary *dictionary)
{
    const pl_string_list *names = &dictionary->names;
    if (dictionary->indexed_count < names->count &&
        !pl_hash_map_insert_names(&dictionary->indices, names->items, dictionary->indexed_count,
                                  names->count))
        return false;
    dictionary->indexed_count = names->count;
    return true;
}

static bool index_normalized_names(pl_dictionary *dictionary)
{
    for (size_t i = 0; !dictionary->has_normalized_names && i < dictionary->known_count; i++) {
        purelin_string_view name = pl_string_from(dictionary->names.items[i]), normalized;
        if (!pl_normalize_text(name, &dictionary->scratch, &normalized) ||
            (!pl_string_equals(name, normalized) &&
             !pl_hash_map_insert(&dictionary->indices, normalized, (uint32_t)i)))
            return false;
    }
    return dictionary->has_normalized_names = true;
}

/* Plain integers need no aliases, as find_alias formats them. */
static bool index_aliases(pl_dictionary *dictionary)
{
    for (size_t i = 0; !dictionary->has_aliases && i < dictionary->known_count; i++) {
        if (pl_parse_integer_name(dictionary->names.items[i], &(double){}))
            continue;
        purelin_string_view name = pl_string_from(dictionary->names.items[i]);
        if (!pl_normalize_text(name, &dictionary->scratch, &name))
            return false;
        for (int by_value = 0; by_value < 2; by_value++) {
            number_key key;
            purelin_string_view alias = get_alias(name, by_value, &key);
            if (alias.length && !pl_hash_map_insert(&dictionary->aliases, alias, (uint32_t)i))
                return false;
        }
    }
    return dictionary->has_aliases = true;
}

/* Sets *found to the first known level of which the name is another spelling. */
static bool find_alias(pl_dictionary *dictionary, purelin_string_view name, bool is_number,
                       const uint32_t **found)
{
    number_key key = {};
    purelin_string_view alias = get_alias(name, is_number, &key);
    if (!alias.length || !index_aliases(dictionary))
        return !alias.length;
    *found = pl_hash_map_find(&dictionary->aliases, alias);
    double value = pl_load_double(key.bytes + 1, PURELIN_F64);
    if (alias.text != key.bytes || !pl_is_exact_integer(value))
        return true;
    char digits[PL_NUMBER_TEXT_SIZE];
    const uint32_t *plain =
        pl_hash_map_find(&dictionary->indices, pl_format_integer(value, digits));
    if (plain && *plain < (*found ? **found : dictionary->known_count))
        *found = plain;
    return true;
}

bool pl_dictionary_find(pl_dictionary *dictionary, purelin_string_view *text, bool is_number,
                        ptrdiff_t *index)
{
    if (!pl_dictionary_index(dictionary))
        return false;
    const uint32_t *found = pl_hash_map_find(&dictionary->indices, *text);
    if (!found) {
        purelin_string_view given = *text;
        size_t key_count = dictionary->indices.count;
        if (!index_normalized_names(dictionary) ||
            !pl_normalize_text(given, &dictionary->scratch, text))
            return false;
        if (text->text != given.text || text->length < given.length ||
            dictionary->indices.count > key_count)
            found = pl_hash_map_find(&dictionary->indices, *text);
        /* Indexing the aliases overwrites the scratch space. */
        if (!found && dictionary->known_count &&
            (!find_alias(dictionary, *text, is_number, &found) ||
             !pl_normalize_text(given, &dictionary->scratch, text)))
            return false;
    }
    *index = found ? (ptrdiff_t)*found : -1;
    return true;
}

void pl_dictionary_free(pl_dictionary *dictionary)
{
    pl_string_list_free(&dictionary->names);
    pl_hash_map_free(&dictionary->indices);
    pl_hash_map_free(&dictionary->aliases);
    pl_vector_free(&dictionary->scratch);
    *dictionary = (pl_dictionary){};
}

bool pl_find_names(const char *const *names, size_t count, const char *const *list,
                   size_t list_count, ptrdiff_t *indices)
{
    size_t i = 0; /* names in the list's order need no hashing */
    for (size_t j = 0; i < count && j < list_count; j++)
        if (names[i] == list[j] || strcmp(names[i], list[j]) == 0)
            indices[i++] = (ptrdiff_t)j;
    [[gnu::cleanup(pl_hash_map_free)]] pl_hash_map map = {};
    if (i < count && !pl_hash_map_insert_names(&map, list, 0, list_count))
        return false;
    pl_hash_map_find_names(&map, names + i, count - i, indices + i);
    return true;
}
