/* An input's bytes in order: decompressed, and optionally converted to UTF-8. */
#pragma once

#include "io/input_file.h"

typedef struct pl_stream pl_stream;

/* `encoding` may be null. The caller closes the stream, even after a failure. */
purelin_status pl_stream_open(pl_input_file *input, const char *encoding, pl_stream **stream,
                              purelin_error *error);
/* Sets *stream to null. */
void pl_stream_close(pl_stream **stream);

/* Reads fewer than `size` bytes only at the end, by when any checksum has been verified. */
purelin_status pl_stream_read(pl_stream *self, void *bytes, size_t size, size_t *read_size,
                              purelin_error *error);
/* Skipping past the end is not an error. */
purelin_status pl_stream_skip(pl_stream *self, uint64_t size, purelin_error *error);

/* Whether the stream is the input's raw bytes, which can be read at any offset. */
bool pl_stream_is_direct(const pl_stream *self);
/* The number of the input's bytes that have been consumed. */
uint64_t pl_stream_get_offset(const pl_stream *self);
