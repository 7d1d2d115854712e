/* Finds columns by name: exactly first, then ignoring case, outer spaces and a leading #. */
#pragma once

#include "util/hash_map.h"

#define PL_NAME_ABSENT UINT32_MAX
#define PL_NAME_REPEATED (UINT32_MAX - 1)

/* Set `names` and `count`, and leave the rest zero. */
typedef struct {
    const char *const *names;
    size_t count;
    pl_hash_map exact, folded; /* each is filled when first needed */
    pl_vector scratch;
} pl_name_index;

static inline pl_name_index pl_index_names(const pl_string_list *names)
{
    return (pl_name_index){.names = names->items, .count = names->count};
}
/* Sets *index to a position, PL_NAME_ABSENT or PL_NAME_REPEATED. False if allocation fails. */
bool pl_name_index_find(pl_name_index *name_index, purelin_string_view name, uint32_t *index);
void pl_name_index_free(pl_name_index *name_index);
