/* The raw bytes of a path. A regular file is read with pread and checked for modification. A pipe's
 * first bytes are buffered, so that they can be read again. */
#pragma once

#include <sys/stat.h>

#include "util/buffer.h"

typedef struct {
    const char *path, *label; /* the label is for messages */
    struct stat initial_stat;
    bool is_pipe;
    bool is_seekable;     /* a regular file, or a pipe that fits in the buffer */
    uint64_t size;        /* if seekable */
    uint64_t base_offset; /* the initial position of a redirected standard input */

    int pipe;
    pl_vector buffer;
    bool is_streaming; /* the buffer no longer grows */
    uint64_t pipe_offset;
} pl_input_file;

/* Buffers up to *buffer_budget bytes of a pipe, and deducts them. */
purelin_status pl_input_init(pl_input_file *input, const char *path, size_t *buffer_budget,
                             purelin_error *error);
void pl_input_free(pl_input_file *input);

/* One thread's descriptor of an input. A zeroed handle is closed. */
typedef struct {
    pl_input_file *input;
    int descriptor;
} pl_input_handle;

/* Does nothing if the handle is already open on this input. */
purelin_status pl_input_open(pl_input_handle *handle, pl_input_file *input, purelin_error *error);
void pl_input_close(pl_input_handle *handle);
/* Reads fewer than `size` bytes only at the end. Threads may share a seekable input. */
purelin_status pl_input_read(pl_input_handle handle, uint64_t offset, void *bytes, size_t size,
                             size_t *read_size, purelin_error *error);
/* Fails if the file was modified since pl_input_init. Call it after reading. */
purelin_status pl_input_check_unchanged(pl_input_handle handle, purelin_error *error);
