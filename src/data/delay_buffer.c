#include "data/delay_buffer.h"

#include "util/matrix.h"

void pl_delay_buffer_clear(pl_delay_buffer *buffer)
{
    for (size_t i = 0; buffer->values && i < buffer->columns * buffer->length; i++)
        buffer->values[i] = NAN;
    buffer->filled_rows = 0;
}

pl_delay_buffer pl_allocate_delay_buffer(pl_arena *arena, const purelin_schema *schema)
{
    pl_delay_buffer buffer = {.length = pl_max_delay(schema), .columns = schema->input_count};
    if (buffer.length)
        buffer.values = pl_arena_doubles(arena, buffer.columns, buffer.length);
    pl_delay_buffer_clear(&buffer);
    return buffer;
}

void pl_delay_buffer_copy(pl_delay_buffer *to, const pl_delay_buffer *from)
{
    if (from->values)
        memcpy(to->values, from->values, from->columns * from->length * sizeof(double));
    to->filled_rows = from->filled_rows;
}

void pl_delay_buffer_append(pl_delay_buffer *buffer, purelin_matrix x)
{
    size_t new_rows = pl_min(x.rows, buffer->length), old_rows = buffer->length - new_rows;
    for (size_t j = 0; new_rows && j < buffer->columns; j++) {
        double *column = buffer->values + j * buffer->length;
        memmove(column, column + new_rows, old_rows * sizeof *column);
        memcpy(column + old_rows, pl_element_address(&x, x.rows - new_rows, j),
               new_rows * sizeof *column);
    }
    buffer->filled_rows = pl_min(buffer->filled_rows + new_rows, buffer->length);
}
