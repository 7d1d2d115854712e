/* Writes predictions. Each worker formats its chunk, and the chunks are written in order. */
#pragma once

#include "cli/cells.h"
#include "cli/output.h"

/* The buffers are reachable from the command's arena, and last until the process exits. */
typedef struct {
    purelin_sink callbacks;
    const purelin_model *model;
    const purelin_table *table;
    output_file *file;
    const char *npy_type; /* null for text */
    text_format format;
    size_t kept_count, number_count; /* the columns before and after the label */
    output_buffer *labels;           /* a classifier's encoded labels; index 0 is for NaN */
    output_buffer *chunks;           /* one for each worker */
    output_counts written;
} writer;

/* The suffix of settings->output selects the format. */
purelin_status writer_open(writer *self, const cli_settings *settings, const purelin_table *table,
                           purelin_error *error);
purelin_status writer_close(writer *self, purelin_error *error);
