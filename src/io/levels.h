/* Converts the cells of a categorical field to indices into the worker's dictionary. */
#pragma once

#include "io/file.h"

/* Looks up a raw cell that the worker has read before. *code is NaN for a missing cell. */
bool pl_find_level(const pl_file_block *block, size_t field, purelin_string_view raw, double *code);
/* Prefetches those lookups for some rows of text. */
void pl_prefetch_levels(const pl_file_block *block, size_t field, size_t first, size_t rows);
/* Looks up a new raw cell, whose text is `name`. The caller adds the location to an error. */
purelin_status pl_add_level(pl_file_block *block, size_t field, purelin_string_view raw,
                            purelin_string_view name, bool is_string, double *code,
                            purelin_error *error);
/* Whether the field's model has a level with exactly this name. */
bool pl_is_known_level(const pl_field *field, purelin_string_view name);
