#include "util/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

constexpr int MAX_SYMLINKS = 40; /* Linux's limit */

static bool join_path(char result[PATH_MAX], const char *directory, const char *name)
{
    errno = ENAMETOOLONG;
    return snprintf(result, PATH_MAX, "%s/%s", directory, name) < PATH_MAX;
}

/* Follows symbolic links to a file that need not exist, and gives its directory too. Stops at an
 * entry of /proc/self/fd, and then sets *descriptor. */
static bool resolve_path(const char *path, char *resolved, char *directory, int *descriptor)
{
    char current[PATH_MAX], target[PATH_MAX], descriptors[32];
    snprintf(descriptors, sizeof descriptors, "/proc/%d/fd", getpid());
    strcpy(directory, ".");
    for (int links = 0; links < MAX_SYMLINKS; links++, path = target) {
        if (!join_path(current, *path == '/' ? "" : directory, path))
            return false;
        char *name = strrchr(current, '/');
        *name++ = '\0';
        if (!join_path(resolved, strcpy(directory, current), name))
            return false;
        ssize_t length = readlink(resolved, target, sizeof target - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        target[length] = '\0';
        if (realpath(directory, current) && !strcmp(current, descriptors)) {
            *descriptor = (int)strtol(basename(resolved), nullptr, 10);
            return true;
        }
    }
    errno = ELOOP;
    return false;
}

/* The ACL is one of the extended attributes. The kernel manages those named "security.*". */
static bool copy_metadata(const char *path, const struct stat *status, int descriptor)
{
    fremovexattr(descriptor, "system.posix_acl_access"); /* inherited from the directory */
    char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    ssize_t length = names ? listxattr(path, names, XATTR_LIST_MAX) : -1;
    bool copied = (length >= 0 || errno == ENOTSUP) &&
                  fchown(descriptor, status->st_uid, status->st_gid) == 0;
    for (ssize_t offset = 0; copied && offset < length; offset += strlen(names + offset) + 1) {
        char *name = names + offset, *value = names + XATTR_LIST_MAX;
        ssize_t size = getxattr(path, name, value, XATTR_SIZE_MAX);
        copied = (size >= 0 && fsetxattr(descriptor, name, value, size, 0) == 0) ||
                 !strncmp(name, "security.", strlen("security."));
    }
    free(names);
    return copied && fchmod(descriptor, status->st_mode & ACCESSPERMS) == 0;
}

/* Takes ownership of `descriptor`, which is -1 after a failed call. */
static bool open_stream(pl_atomic_file *file, int descriptor)
{
    if (descriptor >= 0 && !(file->stream = fdopen(descriptor, "w")))
        close(descriptor);
    return file->stream != nullptr;
}

bool pl_atomic_file_open_descriptor(pl_atomic_file *file, int descriptor)
{
    return open_stream(file, fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

bool pl_atomic_file_open(pl_atomic_file *file, const char *path)
{
    char directory[PATH_MAX], name[40];
    int descriptor = -1;
    if (!resolve_path(path, file->path, directory, &descriptor))
        return false;
    if (descriptor >= 0)
        return pl_atomic_file_open_descriptor(file, descriptor);
    struct stat status;
    file->replaces = stat(path, &status) == 0;
    if (file->replaces && !S_ISREG(status.st_mode))
        return open_stream(file, open(path, O_WRONLY | O_CLOEXEC));
    if (file->replaces ? access(path, W_OK) != 0 : errno != ENOENT)
        return false;
    do {
        static atomic_uint counter;
        snprintf(name, sizeof name, ".purelin-%d-%u", getpid(), counter++);
        if (!join_path(file->temporary_path, directory, name))
            return false;
        file->has_temporary = true; /* before the file exists, so that no signal can leak it */
        /* For a new file, the kernel applies the umask or the directory's default ACL. */
        descriptor = open(file->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          file->replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
        file->has_temporary = descriptor >= 0;
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor >= 0 && file->replaces)
        file->commits_by_copy = status.st_nlink > 1 || !copy_metadata(path, &status, descriptor);
    return open_stream(file, descriptor);
}

bool pl_atomic_file_close(pl_atomic_file *file)
{
    FILE *stream = file->stream;
    /* Without the sync, a power failure could replace the old contents by unwritten blocks. */
    if (fflush(stream) || ferror(stream) ||
        (file->has_temporary && file->replaces && fdatasync(fileno(stream))))
        return false;
    file->stream = nullptr;
    return fclose(stream) == 0;
}

/* Reserves the space first, so that a full disk fails before the old contents change. From then on
 * the temporary file is the only complete copy, so it remains if the copy is interrupted. */
static bool copy_contents(pl_atomic_file *file)
{
    int source = open(file->temporary_path, O_RDONLY | O_CLOEXEC);
    int destination = source < 0 ? -1 : open(file->path, O_WRONLY | O_CLOEXEC);
    off_t size = destination < 0 ? -1 : lseek(source, 0, SEEK_END), offset = 0;
    bool copied = size >= 0 && (!size || !fallocate(destination, FALLOC_FL_KEEP_SIZE, 0, size) ||
                                errno == EOPNOTSUPP);
    file->has_temporary = !copied;
    while (copied && offset < size)
        copied = sendfile(destination, source, &offset, size - offset) > 0;
    copied = copied && !ftruncate(destination, size) && !fdatasync(destination);
    if (destination >= 0)
        close(destination);
    if (source >= 0)
        close(source);
    return copied && unlink(file->temporary_path) == 0;
}

bool pl_atomic_file_commit(pl_atomic_file *file)
{
    if (file->has_temporary && file->commits_by_copy)
        return copy_contents(file);
    if (file->has_temporary && rename(file->temporary_path, file->path) != 0)
        return false;
    file->has_temporary = false;
    return true;
}

void pl_atomic_file_discard(pl_atomic_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->has_temporary)
        unlink(file->temporary_path);
    file->stream = nullptr;
    file->has_temporary = false;
}
