/* A column is numeric, or categorical if it is all text with values that repeat. Anything between
 * the two is an error: a column is never retyped because of a few cells. */
#include "data/inference.h"

#include "data/dictionary.h"
#include "util/error.h"

constexpr size_t FEW_LEVELS = 20; /* up to this many values are categories, if any repeats */
constexpr size_t FEW_ROWS = 6;    /* fewer rows may all differ */
/* A smaller sample does not show how many levels the whole column has. */
constexpr size_t MIN_SAMPLE_ROWS = 200;
/* Up to this many codes are levels even if none repeats. */
constexpr size_t FEW_CODES = 1000;
/* So many distinct texts show whether most are dates or quantities, which is slow to find. */
constexpr size_t MAX_CLASSIFIED_TEXTS = 1 << 14;
constexpr uint32_t UNCLASSIFIED = UINT32_MAX;
/* A sample of this many rows must have repeats. A shorter one may be one period of a panel. */
constexpr size_t CONCLUSIVE_ROWS = 100000;

#define ADVICE "convert it, leave the column out (`ignore`), or list it in `categorical`"
#define IDENTIFIER_ADVICE "like an identifier; use `absorb` for its effects, " ADVICE

static void record(pl_occurrence *occurrence, pl_occurrence cell)
{
    size_t count = occurrence->count;
    if (!count || cell.position < occurrence->position) /* a dictionary is not in row order */
        *occurrence = cell;
    occurrence->count = count + cell.count;
}

static bool has_too_many_levels(const pl_column_profile *profile)
{
    return profile->distinct.count > PURELIN_MAX_INFERRED_LEVELS;
}

bool pl_profile_add(pl_column_profile *profile, purelin_string_view cell, bool is_string,
                    size_t position, size_t count)
{
    pl_occurrence occurrence = {count, position, cell};
    pl_cell_kind kind = pl_parse_cell(cell, profile->format, &(double){});
    bool is_number = kind == PL_CELL_NUMBER || kind == PL_CELL_INEXACT;
    bool is_code = is_number && pl_is_digits(cell);
    if (kind == PL_CELL_INFINITE)
        record(&profile->infinite, occurrence);
    if (kind == PL_CELL_MISSING && !pl_is_missing_level(cell, is_string, profile->format))
        record(&profile->ambiguous, occurrence);
    if (kind == PL_CELL_MISSING && is_string && cell.length)
        profile->has_missing_word |= !pl_parses_as_number(cell, '.');
    if (is_number)
        record(&profile->numbers, occurrence);
    profile->code_count += is_code ? count : 0;
    profile->string_code_count += is_code && is_string ? count : 0;
    profile->has_leading_zero |= is_code && cell.length > 1 && cell.text[0] == '0';
    if (!count || !(kind == PL_CELL_TEXT || (is_code && (is_string || profile->has_leading_zero))))
        return true;

    const uint32_t *known =
        has_too_many_levels(profile) ? nullptr : pl_hash_map_find(&profile->distinct, cell);
    uint32_t text_kind = known                                             ? *known
                         : is_code                                         ? PL_TEXT_PLAIN
                         : profile->distinct.count >= MAX_CLASSIFIED_TEXTS ? UNCLASSIFIED
                                                                           : pl_classify_text(cell);
    if (!is_code)
        record(&profile->texts, occurrence);
    if (text_kind == UNCLASSIFIED)
        profile->unclassified_count += count;
    else if (text_kind != PL_TEXT_PLAIN)
        record(&profile->formatted, occurrence);
    return known || has_too_many_levels(profile) ||
           pl_hash_map_insert(&profile->distinct, cell, text_kind);
}

bool pl_profile_add_later(pl_column_profile *profile, purelin_string_view cell)
{
    if (pl_is_missing_name(cell, false, profile->format))
        return true;
    profile->later_count++;
    return pl_hash_map_insert(&profile->distinct, cell, UNCLASSIFIED);
}

static size_t count_rows(const pl_column_profile *profile)
{
    return profile->texts.count + profile->code_count + profile->later_count;
}

static bool has_few_repeats(const pl_column_profile *profile)
{
    size_t row_count = count_rows(profile), level_count = profile->distinct.count;
    return (level_count == row_count && row_count >= FEW_ROWS) ||
           (level_count > FEW_LEVELS && 2 * level_count > row_count) ||
           has_too_many_levels(profile);
}

static bool is_identifier(const pl_column_profile *profile)
{
    return has_few_repeats(profile) &&
           !(profile->is_sample && count_rows(profile) < MIN_SAMPLE_ROWS);
}

static bool is_mostly_formatted(const pl_column_profile *profile)
{
    return 2 * profile->formatted.count + profile->unclassified_count >
           profile->texts.count + profile->string_code_count;
}

/* n rows drawn from L equally likely levels have about n^2 / 2L repeats, and skewed levels have
 * more. A quarter of that number for the largest L rules out every acceptable column. */
bool pl_profile_needs_rows(const pl_column_profile *profile)
{
    size_t row_count = count_rows(profile), repeat_count = row_count - profile->distinct.count;
    bool may_be_levels = profile->numbers.count == profile->string_code_count &&
                         profile->role != PURELIN_ROW_WEIGHT && !is_mostly_formatted(profile);
    return profile->is_sample && may_be_levels && has_few_repeats(profile) &&
           !has_too_many_levels(profile) &&
           (row_count < CONCLUSIVE_ROWS ||
            8 * (size_t)PURELIN_MAX_INFERRED_LEVELS * repeat_count >= row_count * row_count);
}

/* Whether the numbers are all category codes. Beside other text they need a leading zero, because
 * one word, even NA, makes a tool store a numeric column as strings. If they are not even strings,
 * the text must also be common and the levels few, as in 01, 23, 46, 7p. */
static bool has_codes(const pl_column_profile *profile)
{
    size_t count = profile->code_count;
    if (!count || count < profile->numbers.count || profile->role == PURELIN_ROW_WEIGHT)
        return false;
    if (profile->string_code_count == count)
        return profile->has_leading_zero ||
               (!profile->texts.count && !profile->has_missing_word && !is_identifier(profile));
    return profile->has_leading_zero && 10 * profile->texts.count >= count &&
           profile->distinct.count <= FEW_LEVELS && !is_identifier(profile);
}

/* Why a column that is mostly text cannot be categorical, or nullptr. */
static const char *get_text_error(const pl_column_profile *profile, bool is_coded)
{
    bool is_target = profile->role == PURELIN_TARGET;
    if (profile->role == PURELIN_ROW_WEIGHT)
        return "is text, where row weights are numbers";
    if (profile->numbers.count && !is_coded)
        return "is a number among text; " ADVICE;
    if (has_too_many_levels(profile) && !is_target)
        return "is one of too many distinct values, " IDENTIFIER_ADVICE;
    if (is_identifier(profile) && (!is_coded || profile->distinct.count > FEW_CODES))
        return is_target ? "is one of nearly as many distinct values as rows, like an identifier; "
                           "use `classify` if they are classes"
                         : "is one of nearly as many distinct values as rows, " IDENTIFIER_ADVICE;
    if (is_target && profile->target_count > 1)
        return "is text, and a target of classes has to be the only target";
    return nullptr;
}

purelin_status pl_infer_type(const pl_column_profile *profile, bool *categorical, size_t *position,
                             purelin_error *error)
{
    const pl_occurrence *texts = &profile->texts, *numbers = &profile->numbers;
    const pl_occurrence *cell = texts->count ? texts : &profile->infinite;
    const char *cause = nullptr;
    bool is_coded = has_codes(profile);
    *categorical = is_coded || texts->count > numbers->count ||
                   (profile->ambiguous.count && !numbers->count && !profile->infinite.count);
    if (*categorical && is_mostly_formatted(profile)) {
        cell = &profile->formatted;
    } else if (*categorical) {
        cell = numbers->count ? numbers : texts->count ? texts : &profile->ambiguous;
        if (!(cause = get_text_error(profile, is_coded)))
            return PURELIN_OK;
    } else if (!cell->count) {
        return PURELIN_OK;
    }
    *categorical = false;
    *position = cell->position;
    if (cause)
        return PL_BAD_DATA(error, "'%s' %s", pl_make_excerpt(cell->text).text, cause);
    pl_explain_cell(cell->text, profile->format, pl_clear_error(error));
    return PURELIN_BAD_DATA;
}

void pl_profile_free(pl_column_profile *profile)
{
    pl_hash_map_free(&profile->distinct);
}

purelin_status pl_check_level_length(purelin_string_view name, purelin_error *error)
{
    if (name.length <= PURELIN_MAX_LEVEL_BYTES)
        return PURELIN_OK;
    return PL_FAIL(error, PURELIN_TOO_LARGE,
                   "'%s' is longer than a level may be (%d bytes); shorten it, or leave the "
                   "column out (`ignore`)",
                   pl_make_excerpt(name).text, PURELIN_MAX_LEVEL_BYTES);
}

static purelin_status add_level(pl_level_set *set, purelin_string_view name, purelin_error *error)
{
    char lower_case[PURELIN_MAX_LEVEL_BYTES];
    unsigned char bits = 0;
    for (size_t i = 0; i < name.length; i++)
        bits |= (unsigned char)(lower_case[i] = pl_to_lower(name.text[i]));
    purelin_string_view key = {name.length ? lower_case : "", name.length};
    if (bits >= 0x80 && !pl_fold_case(name, &set->scratch, &key))
        return PL_NO_MEMORY(error);
    key.length -= key.length > 1 && key.text[key.length - 1] == '.';
    const uint32_t *index = pl_hash_map_find(&set->keys, key);
    if (index && !pl_string_is(name, set->names.items[*index]))
        return PL_BAD_DATA(error,
                           "the levels '%s' and '%s' differ only in case, a full stop or the form "
                           "of a letter; spell them alike, or keep them apart with `categorical`",
                           pl_make_name_excerpt(set->names.items[*index]).text,
                           pl_make_excerpt(name).text);
    if (index)
        return PURELIN_OK;
    if (set->names.count == PURELIN_MAX_INFERRED_LEVELS)
        return PL_FAIL(error, PURELIN_TOO_LARGE, "more than %d distinct values, " IDENTIFIER_ADVICE,
                       PURELIN_MAX_INFERRED_LEVELS);
    bool is_added = pl_string_list_append(&set->names, name) &&
                    pl_hash_map_insert(&set->keys, key, (uint32_t)set->names.count - 1);
    return is_added ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status pl_level_set_add(pl_level_set *set, purelin_string_view name, purelin_error *error)
{
    purelin_status status = pl_check_level_length(name, error);
    if (status)
        return status;
    pthread_mutex_lock(&set->lock);
    status = add_level(set, name, error);
    pthread_mutex_unlock(&set->lock);
    return status;
}

void pl_level_set_free(pl_level_set *set)
{
    pl_string_list_free(&set->names);
    pl_hash_map_free(&set->keys);
    pl_vector_free(&set->scratch);
}
