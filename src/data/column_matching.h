/* Finding a schema's columns among those of some data. */
#pragma once

#include "data/schema.h"

/* As purelin_match_columns. Unless `strict`, columns with other names are taken by position, if
 * that contradicts none of the names. */
purelin_status pl_match_columns(const purelin_schema *schema, purelin_role role,
                                const char *const *names, size_t count, bool strict,
                                size_t *indices, purelin_error *error);
