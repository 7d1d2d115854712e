/* The command's output files: atomic files whose temporary files are also removed on an exit or a
 * signal. The path "-" is standard output. */
#pragma once

#include "cli/command.h"
#include "util/atomic_file.h"

typedef struct output_file {
    pl_atomic_file atomic;
    const char *name; /* for messages */
    struct output_file *next;
} output_file;

/* Rejects outputs that are unwritable, that are also inputs, or that are the same file. */
purelin_status output_check(const cli_settings *settings, purelin_error *error);
/* Standard output, or standard error if an output file is standard output. */
FILE *get_result_stream(const cli_settings *settings);

/* Sets *file even on failure. It stays valid until the process exits. */
purelin_status output_open(output_file **file, const char *path, purelin_error *error);
purelin_status output_write(output_file *file, const void *bytes, size_t size,
                            purelin_error *error);
/* Requires file->atomic.has_temporary. */
purelin_status output_rewind(output_file *file, purelin_error *error);
purelin_status output_close(output_file *file, purelin_error *error);
/* Opens, writes and closes the file, and frees `bytes`. */
purelin_status output_write_file(const char *path, void *bytes, size_t size, purelin_error *error);
/* Flushes standard output, and then replaces the files. Until then, their paths are unchanged. */
purelin_status output_commit_all(purelin_error *error);
