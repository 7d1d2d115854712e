/* Replaces a file atomically: the bytes go to a temporary file in the same directory, which a
 * commit renames over it. Symbolic links are followed, even dangling ones, and the file keeps its
 * owner, mode, ACL and extended attributes.
 *
 * If a rename would lose those or break a hard link, the commit copies the finished temporary file
 * into the existing one instead. Devices, FIFOs and open descriptors (/dev/stdout, /dev/fd/3) are
 * written directly. The functions return false on failure, and set errno. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    atomic_bool has_temporary; /* while set, a signal handler may unlink temporary_path */
    bool replaces, commits_by_copy;
    char path[PATH_MAX], temporary_path[PATH_MAX]; /* after following links */
} pl_atomic_file;

/* `file` must be zeroed, and discarded even if this fails. */
[[nodiscard]] bool pl_atomic_file_open(pl_atomic_file *file, const char *path);
/* Writes to a duplicate of `descriptor`, which shares its offset and O_APPEND. */
[[nodiscard]] bool pl_atomic_file_open_descriptor(pl_atomic_file *file, int descriptor);
/* Flushes and closes the stream. Several files can be closed before any is committed. */
[[nodiscard]] bool pl_atomic_file_close(pl_atomic_file *file);
[[nodiscard]] bool pl_atomic_file_commit(pl_atomic_file *file);
/* Closes the stream and removes the temporary file, if either remains. */
void pl_atomic_file_discard(pl_atomic_file *file);
