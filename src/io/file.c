#include "io/file.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/matrix.h"

constexpr size_t BLOCK_BYTES = 256 << 10; /* a block, its offsets and its values fit the L2 cache */
/* A Gram update is inefficient with fewer rows than this, or than columns. */
constexpr size_t MIN_BLOCK_ROWS = 256;
constexpr size_t MAX_BLOCK_BYTES = 8 << 20;
constexpr size_t MIN_COLUMN_BYTES = 16 << 10; /* in Fortran order, each column is a system call */

bool pl_add_file_column(pl_table_file *file, size_t width, purelin_string_view name,
                        pl_file_column column)
{
    char default_name[24] = "y";
    size_t index = file->names.count;
    if (!name.length && (!file->is_target_file || width > 1))
        snprintf(default_name, sizeof default_name, "%c%zu", file->is_target_file ? 'y' : 'c',
                 index + 1);
    if (index == 0 &&
        !(file->columns = pl_arena_calloc(&file->context->arena, width, sizeof column)))
        return false;
    file->columns[index] = column;
    return pl_string_list_append(&file->names, name.length ? name : pl_string_from(default_name));
}

void pl_file_free(pl_table_file *file)
{
    pl_input_free(&file->input);
    pl_string_list_free(&file->names);
    pl_vector_free(&file->text.empty_cells);
}

size_t pl_choose_block_rows(const pl_table_file *file, const pl_table_file *targets)
{
    size_t row_bytes = pl_max(file->row_bytes + (targets ? targets->row_bytes : 0), 1);
    size_t min_rows = file->npy.is_column_major
                          ? MIN_COLUMN_BYTES / file->npy.item_size
                          : pl_max(MIN_BLOCK_ROWS, row_bytes / sizeof(double));
    return pl_clamp(min_rows, pl_max(BLOCK_BYTES / row_bytes, 1), MAX_BLOCK_BYTES / row_bytes);
}

purelin_status pl_cursor_open(pl_cursor *cursor, pl_table_file *file, purelin_error *error)
{
    *cursor = (pl_cursor){.file = file};
    const char *encoding = file->format->is_text ? file->context->options.encoding : nullptr;
    return pl_stream_open(&file->input, encoding, &cursor->stream, error);
}

void pl_cursor_close(pl_cursor *cursor)
{
    pl_stream_close(&cursor->stream);
    pl_vector_free(&cursor->carry);
    *cursor = (pl_cursor){};
}

purelin_matrix pl_get_block_view(const pl_file_block *block, size_t first, size_t count)
{
    if (!block->is_file_layout || !count || !block->row_count)
        return pl_submatrix(block->matrix, 0, block->row_count, first, count);
    const uint32_t *cells = block->file->cell_indices + first;
    purelin_matrix view = pl_submatrix(block->matrix, 0, block->row_count, cells[0], count);
    view.column_stride *= count > 1 ? (ptrdiff_t)cells[1] - (ptrdiff_t)cells[0] : 1;
    return view;
}

void pl_file_block_free(pl_file_block *block)
{
    pl_input_close(&block->handle);
    pl_grid_free(&block->grid);
    free(block->sparse.is_in_row);
    free(block->sparse.columns);
    pl_vector *vectors[] = {&block->bytes,        &block->rows,           &block->scratch,
                            &block->level_fields, &block->values,         &block->kept,
                            &block->kept_text,    &block->sparse.offsets, &block->sparse.indices,
                            &block->sparse.labels};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        pl_vector_free(vectors[i]);
}
