/* NumPy's .npy files: header.c describes one, and reader.c reads its rows. */
#pragma once

#include "io/diagnostics.h"

purelin_status pl_npy_describe(pl_table_file *file, pl_stream *stream, purelin_error *error);
/* Reports that the file has fewer or more bytes than its header declares. */
purelin_status pl_set_npy_size_error(const pl_table_file *file, bool is_short,
                                     purelin_error *error);

extern const pl_file_format pl_npy_format;
