/* The schema of data in memory. */
#pragma once

#include "data/schema.h"

/* Checks the data, and gives its schema with the defaults filled in. Batches take `known`, if that
 * is not nullptr, and matrices do if they have none. The result may borrow from all three. Only
 * batches use the arena. */
purelin_status pl_get_data_schema(pl_arena *arena, const purelin_data *data,
                                  const purelin_schema *known, bool with_targets,
                                  purelin_schema *schema, purelin_error *error);
