/* The last raw inputs before a block, which its delays refer to. */
#pragma once

#include "data/schema.h"

typedef struct {
    double *values; /* column-major, NaN before the start of the series; nullptr without delays */
    size_t length, columns;
    size_t filled_rows;
} pl_delay_buffer;

/* An empty buffer for a schema's inputs. Check the arena. */
pl_delay_buffer pl_allocate_delay_buffer(pl_arena *arena, const purelin_schema *schema);
void pl_delay_buffer_clear(pl_delay_buffer *buffer);
void pl_delay_buffer_copy(pl_delay_buffer *to, const pl_delay_buffer *from);
/* Appends rows of contiguous columns of doubles, and drops as many old ones. */
void pl_delay_buffer_append(pl_delay_buffer *buffer, purelin_matrix x);
