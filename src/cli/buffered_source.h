/* A source's rows, copied into memory as doubles so that repeated fits do not parse them again. */
#pragma once

#include "purelin.h"

/* Sets *complete false if reading stopped at max_bytes. The rows last until the process exits, and
 * their column names and initial levels belong to the source. */
purelin_status buffer_rows(const purelin_source *source, size_t max_bytes,
                           const purelin_options *options, purelin_data *data, bool *complete,
                           purelin_error *error);
