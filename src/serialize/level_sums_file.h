/* The tensors that a scattered summary's file has in place of its moments. */
#pragma once

#include "io/safetensors/container.h"
#include "summary/scattered/level_sums.h"

enum { PL_LEVEL_TENSOR_COUNT = 4 };

/* Lays out the tensors in the arena, and returns the value of the key "scattered". nullptr if
 * allocation fails. */
json_t *pl_write_level_sums(pl_arena *arena, const pl_level_sums *sums,
                            const purelin_schema *schema, pl_tensor *tensors);
/* Fills new sums, whose weight is set. */
purelin_status pl_read_level_sums(pl_container *container, const purelin_schema *schema,
                                  pl_level_sums *sums, purelin_error *error);
