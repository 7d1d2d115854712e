/* Saving and loading: encoded models and summaries, to and from files. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/atomic_file.h"
#include "util/buffer.h"
#include "util/error.h"

static purelin_status set_io_error(const char *action, const char *path, purelin_error *error)
{
    if (errno == ENOMEM)
        return PL_NO_MEMORY(error);
    return PL_FAIL(error, PURELIN_IO, "cannot %s %s: %s", action, path, strerror(errno));
}

/* Frees `bytes`. */
static purelin_status write_file(const char *path, void *bytes, size_t size, purelin_error *error)
{
    pl_atomic_file file = {};
    bool saved = pl_atomic_file_open(&file, path) && fwrite(bytes, 1, size, file.stream) == size &&
                 pl_atomic_file_close(&file) && pl_atomic_file_commit(&file);
    purelin_status status = saved ? PURELIN_OK : set_io_error("write", path, error);
    pl_atomic_file_discard(&file);
    free(bytes);
    return status;
}

/* Stops after the first block of a file that cannot be safetensors, such as a large CSV file. */
static purelin_status read_file(const char *path, pl_buffer *buffer, size_t *size,
                                purelin_error *error)
{
    constexpr size_t FIRST_BLOCK_BYTES = 1 << 16;
    constexpr size_t HEADER_OFFSET = 8;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file = {};
    bool succeeded = descriptor >= 0 && fstat(descriptor, &file) == 0;
    for (ssize_t count = 1; succeeded && count != 0;) {
        size_t capacity = *size < FIRST_BLOCK_BYTES       ? FIRST_BLOCK_BYTES
                          : *size <= (size_t)file.st_size ? (size_t)file.st_size + 1
                                                          : 2 * *size;
        if (*size == buffer->size * sizeof(double))
            succeeded =
                pl_buffer_reserve(buffer, pl_ceil_div(capacity, sizeof(double)), 1, buffer->size);
        char *bytes = (char *)buffer->data;
        if (!succeeded)
            break;
        count = TEMP_FAILURE_RETRY(
            read(descriptor, bytes + *size, buffer->size * sizeof(double) - *size));
        succeeded = count >= 0;
        *size += succeeded ? (size_t)count : 0;
        if (*size > HEADER_OFFSET && bytes[HEADER_OFFSET] != '{')
            break;
    }
    purelin_status status = succeeded ? PURELIN_OK : set_io_error("read", path, error);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

purelin_status purelin_model_save(const purelin_model *model, const char *path,
                                  purelin_error *error)
{
    void *bytes = nullptr;
    size_t size = 0;
    purelin_status status =
        path ? purelin_model_encode(model, &bytes, &size, error) : PL_NULL_ARGUMENT(error);
    return status ? status : write_file(path, bytes, size, error);
}

purelin_status purelin_summary_save(const purelin_summary *summary, const char *path,
                                    purelin_error *error)
{
    void *bytes = nullptr;
    size_t size = 0;
    purelin_status status =
        path ? purelin_summary_encode(summary, &bytes, &size, error) : PL_NULL_ARGUMENT(error);
    return status ? status : write_file(path, bytes, size, error);
}

/* Decodes the file into whichever of `model` and `summary` is not null. */
static purelin_status load_file(const char *path, purelin_model **model, purelin_summary **summary,
                                purelin_error *error)
{
    [[gnu::cleanup(pl_buffer_free)]] pl_buffer bytes = {};
    size_t size = 0;
    purelin_error cause;
    purelin_status status = read_file(path, &bytes, &size, error);
    if (!status && (status = model ? purelin_model_decode(bytes.data, size, model, &cause)
                                   : purelin_summary_decode(bytes.data, size, summary, &cause)))
        pl_set_error(error, "%s: %s", path, cause.message);
    return status;
}

purelin_status purelin_model_load(const char *path, purelin_model **model, purelin_error *error)
{
    if (model)
        *model = nullptr;
    return path && model ? load_file(path, model, nullptr, error) : PL_NULL_ARGUMENT(error);
}

purelin_status purelin_summary_load(const char *path, purelin_summary **summary,
                                    purelin_error *error)
{
    if (summary)
        *summary = nullptr;
    return path && summary ? load_file(path, nullptr, summary, error) : PL_NULL_ARGUMENT(error);
}
