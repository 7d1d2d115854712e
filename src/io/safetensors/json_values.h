/* The parts of a file's metadata as JSON: schemas, strings and counts. */
#pragma once

#include "io/safetensors/container.h"

json_t *pl_strings_to_json(const char *const *strings, size_t count);
json_t *pl_counts_to_json(const size_t *counts, size_t count);
json_t *pl_schema_to_json(const purelin_schema *schema);

/* These return nullptr for a malformed value or a failed allocation. */
const char **pl_strings_from_json(pl_arena *arena, const json_t *value, size_t *count);
size_t *pl_counts_from_json(pl_arena *arena, const json_t *value, size_t *count);

/* Whether doubles, which may be unaligned, are all counts. */
bool pl_are_counts(const void *reals, size_t count);

/* Reads and validates the schema in the metadata. It lies in `arena`, and outlives the container.
 */
purelin_status pl_read_schema(pl_container *container, pl_arena *arena, purelin_schema *schema,
                              purelin_error *error);
