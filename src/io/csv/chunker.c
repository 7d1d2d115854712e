/* Splits text into blocks of complete rows. This is the serial step, so it only copies and scans.
 */
#include "io/csv/csv.h"

/* Text is read this far past a block, so that the last block contains the whole footer. */
constexpr size_t LOOKAHEAD = 4096;
constexpr size_t MAX_BLOCK_BYTES = 1 << 30; /* offsets in a block have 32 bits */

purelin_status pl_csv_seek(pl_cursor *cursor, pl_file_range range, purelin_error *error)
{
    pl_table_file *file = cursor->file;
    uint64_t size = file->input.size, bounds[2] = {file->offset, UINT64_MAX};
    purelin_status status = PURELIN_OK;
    for (size_t i = 0; !status && !pl_is_full_range(range) && i < 2; i++) {
        uint64_t offset = (uint64_t)((double)size * (i ? range.to : range.from));
        status = pl_find_row_start(file, offset, &bounds[i], error);
        /* The footer stays with the rows above it. */
        if (bounds[i] > file->offset && bounds[i] + LOOKAHEAD > size)
            bounds[i] = size;
    }
    if (!status && bounds[1] < bounds[0])
        return pl_set_syntax_error(file, file->text.line, SPLIT_PART_BOUNDARY, error);
    cursor->position = file->text.line;
    file->text.skipped_bytes = bounds[0] - file->offset;
    cursor->remaining = bounds[1] - bounds[0];
    cursor->reaches_end = bounds[1] >= size;
    return status ? status : pl_stream_skip(cursor->stream, bounds[0], error);
}

/* Reads until the block has `size` bytes and the lookahead, and finds its complete rows. */
static purelin_status extend_block(pl_cursor *cursor, pl_file_block *block, size_t size,
                                   purelin_error *error)
{
    const pl_table_file *file = cursor->file;
    size_t buffered = pl_get_padded_text(&block->bytes).length, read_size = 0;
    size_t requested = size + LOOKAHEAD - pl_min(buffered, size + LOOKAHEAD);
    size_t allowed = cursor->at_eof ? 0 : pl_min(requested, cursor->remaining);
    purelin_status status =
        pl_read_padded(&block->bytes, cursor->stream, allowed, &read_size, error);
    if (status)
        return status;
    cursor->remaining -= read_size;
    cursor->at_eof |= read_size < requested;
    if (cursor->at_eof)
        block->lacks_newline = pl_terminate_last_line(&block->bytes);
    block->is_last = cursor->at_eof && cursor->reaches_end;

    purelin_string_view text = pl_get_padded_text(&block->bytes);
    text.length -= cursor->at_eof ? 0 : LOOKAHEAD;
    const pl_simd_tokenizer *simd = file->context->simd;
    block->span = simd ? simd->scan(text, file->text.delimiter) : (pl_row_span){};
    if (!block->span.is_regular)
        block->span = pl_scan_rows(text, file->text.delimiter);
    pl_split_status cause = SPLIT_OK;
    if (text.length - block->span.size > PURELIN_MAX_LINE_BYTES || text.length > MAX_BLOCK_BYTES)
        cause = SPLIT_TOO_LONG;
    else if (cursor->at_eof && block->span.size < text.length)
        cause = cursor->reaches_end ? SPLIT_OPEN_QUOTE : SPLIT_PART_BOUNDARY;
    else
        return PURELIN_OK;
    return pl_set_syntax_error(file, pl_get_first_line(block) + block->span.lines, cause, error);
}

purelin_status pl_csv_claim(pl_cursor *cursor, size_t rows, pl_file_block *block,
                            purelin_error *error)
{
    size_t row_bytes = cursor->file->row_bytes;
    size_t size = rows ? rows * row_bytes + rows + rows * row_bytes / 16
                       : pl_choose_block_rows(cursor->file, nullptr) * row_bytes;
    block->is_filtered = false;
    if (!pl_clear_padded(&block->bytes) ||
        !pl_vector_append(&block->bytes, cursor->carry.data, cursor->carry.size))
        return PL_NO_MEMORY(error);
    for (;; size += pl_min(size + 1, PURELIN_MAX_LINE_BYTES / 4)) {
        purelin_status status = extend_block(cursor, block, size, error);
        if (!status && rows)
            status = pl_filter_rows(block, rows, error);
        if (status)
            return status;
        if (cursor->at_eof || (rows ? block->row_count == rows : block->span.size > 0))
            break;
    }
    purelin_string_view rest = pl_string_skip(pl_get_padded_text(&block->bytes), block->span.size);
    cursor->carry.size = 0;
    cursor->position += block->span.lines;
    cursor->is_finished = cursor->at_eof && !rest.length;
    return pl_vector_append(&cursor->carry, rest.text, rest.length) ? PURELIN_OK
                                                                    : PL_NO_MEMORY(error);
}
