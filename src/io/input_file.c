#include "io/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "util/error.h"

constexpr size_t PIPE_BYTES = 1 << 20; /* Linux's default limit on a pipe's capacity */

static purelin_status set_system_error(const pl_input_file *input, purelin_error *error)
{
    return PL_FAIL(error, errno == ENOMEM ? PURELIN_NO_MEMORY : PURELIN_IO, "cannot read %s: %s",
                   input->label, strerror(errno));
}

static purelin_status set_changed_error(const pl_input_file *input, purelin_error *error)
{
    return PL_BAD_DATA(error, "%s changed while it was being read", input->label);
}

static int open_path(const char *path)
{
    return strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_RDONLY | O_CLOEXEC);
}

/* Reads until `size` bytes or the end. A pipe ignores the offset. */
static purelin_status read_fully(const pl_input_file *input, int descriptor, uint64_t offset,
                                 char *bytes, size_t size, size_t *read_size, purelin_error *error)
{
    for (*read_size = 0; *read_size < size;) {
        ssize_t count = input->is_pipe ? read(descriptor, bytes + *read_size, size - *read_size)
                                       : pread(descriptor, bytes + *read_size, size - *read_size,
                                               (off_t)(offset + *read_size));
        if (count == 0)
            break;
        if (count > 0)
            *read_size += (size_t)count;
        else if (errno != EINTR)
            return set_system_error(input, error);
    }
    return PURELIN_OK;
}

static purelin_status fill_buffer(pl_input_file *input, uint64_t size, purelin_error *error)
{
    while (!input->is_seekable && input->buffer.size < size) {
        size_t read_size = 0;
        if (!pl_vector_reserve(&input->buffer, input->buffer.size + PIPE_BYTES, 1))
            return PL_NO_MEMORY(error);
        char *end = (char *)input->buffer.data + input->buffer.size;
        purelin_status status =
            read_fully(input, input->pipe, 0, end, PIPE_BYTES, &read_size, error);
        if (status)
            return status;
        input->size = input->pipe_offset = input->buffer.size += read_size;
        input->is_seekable = read_size < PIPE_BYTES;
    }
    return PURELIN_OK;
}

purelin_status pl_input_init(pl_input_file *input, const char *path, size_t *buffer_budget,
                             purelin_error *error)
{
    const char *label = strcmp(path, "-") == 0 ? "standard input" : path;
    *input = (pl_input_file){.path = path, .label = label};
    int descriptor = open_path(path);
    if (descriptor < 0)
        return set_system_error(input, error);
    struct stat *info = &input->initial_stat;
    purelin_status status = fstat(descriptor, info) ? set_system_error(input, error) : PURELIN_OK;
    /* Some virtual files report a size of 0, and are read as pipes. */
    if (status || (S_ISREG(info->st_mode) && info->st_size > 0)) {
        off_t position = lseek(descriptor, 0, SEEK_CUR);
        input->base_offset = position > 0 && position <= info->st_size ? (uint64_t)position : 0;
        input->size = (uint64_t)info->st_size - input->base_offset;
        input->is_seekable = true;
        close(descriptor);
        return status;
    }
    input->is_pipe = true;
    input->pipe = descriptor;
#ifdef F_SETPIPE_SZ
    fcntl(descriptor, F_SETPIPE_SZ, (int)PIPE_BYTES);
#endif
    status = fill_buffer(input, *buffer_budget, error);
    *buffer_budget -= pl_min(*buffer_budget, input->buffer.size);
    return status;
}

void pl_input_free(pl_input_file *input)
{
    if (input->is_pipe)
        close(input->pipe);
    pl_vector_free(&input->buffer);
}

purelin_status pl_input_open(pl_input_handle *handle, pl_input_file *input, purelin_error *error)
{
    if (handle->input == input)
        return PURELIN_OK;
    pl_input_close(handle);
    if (!input->is_pipe && (handle->descriptor = open_path(input->path)) < 0)
        return set_system_error(input, error);
    handle->input = input;
    return PURELIN_OK;
}

void pl_input_close(pl_input_handle *handle)
{
    if (handle->input && !handle->input->is_pipe)
        close(handle->descriptor);
    handle->input = nullptr;
}

static purelin_status read_pipe(pl_input_file *input, uint64_t offset, char *bytes, size_t size,
                                size_t *read_size, purelin_error *error)
{
    purelin_status status =
        input->is_streaming ? PURELIN_OK : fill_buffer(input, offset + size, error);
    *read_size = offset < input->buffer.size ? pl_min(size, input->buffer.size - offset) : 0;
    if (*read_size)
        memcpy(bytes, (char *)input->buffer.data + offset, *read_size);
    if (status || input->is_seekable || *read_size == size)
        return status;
    if (offset + *read_size != input->pipe_offset)
        return PL_FAIL(error, PURELIN_IO, "%s is too long to read twice; save it to a file first",
                       input->label);
    size_t extra_size = 0;
    status = read_fully(input, input->pipe, 0, bytes + *read_size, size - *read_size, &extra_size,
                        error);
    input->pipe_offset += extra_size;
    *read_size += extra_size;
    return status;
}

purelin_status pl_input_read(pl_input_handle handle, uint64_t offset, void *bytes, size_t size,
                             size_t *read_size, purelin_error *error)
{
    pl_input_file *input = handle.input;
    if (input->is_pipe)
        return read_pipe(input, offset, bytes, size, read_size, error);
    size = offset < input->size ? pl_min(size, input->size - offset) : 0;
    purelin_status status = read_fully(input, handle.descriptor, input->base_offset + offset, bytes,
                                       size, read_size, error);
    return status || *read_size == size ? status : set_changed_error(input, error);
}

purelin_status pl_input_check_unchanged(pl_input_handle handle, purelin_error *error)
{
    struct stat now, initial = handle.input->initial_stat;
    if (handle.input->is_pipe)
        return PURELIN_OK;
    if (fstat(handle.descriptor, &now))
        return set_system_error(handle.input, error);
    bool is_unchanged = now.st_ino == initial.st_ino && now.st_size == initial.st_size &&
                        now.st_mtim.tv_sec == initial.st_mtim.tv_sec &&
                        now.st_mtim.tv_nsec == initial.st_mtim.tv_nsec;
    return is_unchanged ? PURELIN_OK : set_changed_error(handle.input, error);
}
