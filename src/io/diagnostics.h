/* Errors and notes that name a location in a file. A `line` of 0 means the whole file. */
#pragma once

#include "io/file.h"
#include "util/error.h"

[[gnu::format(printf, 4, 5)]] void pl_set_file_error(purelin_error *error,
                                                     const pl_table_file *file, uint64_t line,
                                                     const char *format, ...);
#define PL_BAD_FILE(...) (pl_set_file_error(__VA_ARGS__), PURELIN_BAD_DATA)

/* Writes a row's location, as in "a.csv, line 7". */
void pl_locate_row(const pl_file_block *block, size_t row, char *text, size_t size);
/* Prepends a cell's location to the cause that the message holds, and returns `status`. */
purelin_status pl_locate_cell_error(const pl_file_block *block, size_t row, size_t field,
                                    purelin_status status, purelin_error *error);
/* Records a missing cell, which is an error under `missing_is_error`. */
purelin_status pl_record_missing(pl_file_block *block, size_t row, size_t field,
                                 purelin_error *error);
/* Records that an integer was rounded to a double. The fit decides whether that matters. */
void pl_record_rounded_integer(pl_file_block *block, size_t field);

/* A corrupt compressed file yields invalid text before its checksum is reached. Given a failure,
 * this verifies the file, and reports any corruption instead. */
purelin_status pl_check_corruption(pl_table_file *file, purelin_status status,
                                   purelin_error *error);

/* Adds a note that stands for `count` cases. The result does not depend on the order of calls. */
[[gnu::format(printf, 5, 6)]] void pl_add_note(const pl_table_file *file, pl_note_kind kind,
                                               uint64_t line, size_t count, const char *format,
                                               ...);
void pl_merge_note(pl_table_context *context, pl_note_kind kind, const pl_note *other);
