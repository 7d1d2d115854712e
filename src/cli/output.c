#include "cli/output.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/memory.h"
#include "util/error.h"

static const char STDOUT_NAME[] = "standard output";

static purelin_status check_write(bool succeeded, const char *name, purelin_error *error)
{
    return succeeded ? PURELIN_OK
                     : PL_FAIL(error, PURELIN_IO, "cannot write %s: %s", name, strerror(errno));
}

/* ---- Cleanup ---- */

static output_file *_Atomic opened_files; /* a linked list */

static void remove_temporary_files(void)
{
    for (const output_file *file = opened_files; file; file = file->next)
        if (file->atomic.has_temporary)
            unlink(file->atomic.temporary_path);
}

static void handle_signal(int number)
{
    remove_temporary_files();
    signal(number, SIG_DFL);
    raise(number);
}

static void install_cleanup_handlers(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
    atexit(remove_temporary_files);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signal(signals[i], handle_signal) == SIG_IGN) /* as under nohup */
            signal(signals[i], SIG_IGN);
}

/* ---- Writing ---- */

/* "-" stands for `standard_descriptor`. */
static bool stat_path(const char *path, int standard_descriptor, struct stat *file)
{
    return (strcmp(path, "-") ? stat(path, file) : fstat(standard_descriptor, file)) == 0;
}

static bool contains_file(const char *const *paths, size_t count, const struct stat *file)
{
    struct stat other;
    for (size_t i = 0; i < count; i++)
        if (stat_path(paths[i], STDIN_FILENO, &other) && other.st_dev == file->st_dev &&
            other.st_ino == file->st_ino)
            return true;
    return false;
}

static bool output_is_stdout(const char *path)
{
    struct stat file;
    return path &&
           (!strcmp(path, "-") || (strcmp(path, "/dev/null") && !fstat(STDOUT_FILENO, &file) &&
                                   contains_file(&path, 1, &file)));
}

purelin_status output_open(output_file **file, const char *path, purelin_error *error)
{
    if (!opened_files)
        install_cleanup_handlers();
    output_file *self = allocate(1, sizeof *self);
    bool is_stdout = output_is_stdout(path);
    self->name = is_stdout ? STDOUT_NAME : path;
    self->next = opened_files;
    *file = opened_files = self;
    return check_write(is_stdout ? pl_atomic_file_open_descriptor(&self->atomic, STDOUT_FILENO)
                                 : pl_atomic_file_open(&self->atomic, path),
                       self->name, error);
}

purelin_status output_write(output_file *file, const void *bytes, size_t size, purelin_error *error)
{
    return check_write(!size || fwrite(bytes, 1, size, file->atomic.stream) == size, file->name,
                       error);
}

purelin_status output_rewind(output_file *file, purelin_error *error)
{
    return check_write(!fseek(file->atomic.stream, 0, SEEK_SET), file->name, error);
}

purelin_status output_close(output_file *file, purelin_error *error)
{
    return check_write(pl_atomic_file_close(&file->atomic), file->name, error);
}

purelin_status output_write_file(const char *path, void *bytes, size_t size, purelin_error *error)
{
    output_file *file = nullptr;
    purelin_status status = output_open(&file, path, error);
    if (!status)
        status = output_write(file, bytes, size, error);
    purelin_free(bytes);
    return status ? status : output_close(file, error);
}

purelin_status output_commit_all(purelin_error *error)
{
    purelin_status status = check_write(!fflush(stdout) && !ferror(stdout), STDOUT_NAME, error);
    for (output_file *file = opened_files; file && !status; file = file->next)
        status = check_write(pl_atomic_file_commit(&file->atomic), file->name, error);
    return status;
}

/* ---- Checks before any row is read ---- */

/* Sets *resolved_path if the path is standard output or a regular file. */
static purelin_status check_path(const cli_settings *settings, const char *path,
                                 const char **resolved_path, purelin_error *error)
{
    const purelin_table_options *data = &settings->data;
    struct stat file;
    bool exists = stat_path(path, STDOUT_FILENO, &file);
    if (exists && S_ISREG(file.st_mode) &&
        (contains_file(&settings->model_path, settings->model_path != nullptr, &file) ||
         contains_file(data->paths, data->path_count, &file) ||
         contains_file(data->target_paths, data->target_path_count, &file)))
        return PL_BAD_ARGUMENT(error, "%s is also an input, which writing to it would destroy",
                               strcmp(path, "-") ? path : STDOUT_NAME);
    if (output_is_stdout(path)) {
        *resolved_path = STDOUT_NAME;
        return PURELIN_OK;
    }
    if (exists && S_ISFIFO(file.st_mode)) /* opening and closing it would give its reader EOF */
        return check_write(!access(path, W_OK), path, error);
    output_file *probe = nullptr;
    purelin_status status = output_open(&probe, path, error);
    char absolute[PATH_MAX];
    if (probe->atomic.has_temporary && realpath(probe->atomic.temporary_path, absolute))
        *resolved_path =
            format_string("%s/%s", dirname(absolute), strrchr(probe->atomic.path, '/') + 1);
    pl_atomic_file_discard(&probe->atomic);
    return status;
}

purelin_status output_check(const cli_settings *settings, purelin_error *error)
{
    static const char *const flags[] = {nullptr, "--output", "--report", "--effects"};
    const char *paths[] = {"-", settings->output, settings->report, settings->effects},
               *resolved[COUNT_OF(paths)] = {};
    purelin_status status = PURELIN_OK;
    for (size_t i = 0; i < COUNT_OF(paths) && !status; i++)
        if (paths[i])
            status = check_path(settings, paths[i], &resolved[i], error);
    for (size_t i = 1; i < COUNT_OF(paths) && !status; i++)
        for (size_t j = i + 1; resolved[i] && j < COUNT_OF(paths); j++)
            if (resolved[j] && !strcmp(resolved[i], resolved[j]))
                return PL_BAD_ARGUMENT(error, "%s and %s both name %s", flags[i], flags[j],
                                       paths[i]);
    return status;
}

FILE *get_result_stream(const cli_settings *settings)
{
    return output_is_stdout(settings->output) || output_is_stdout(settings->report) ||
                   output_is_stdout(settings->effects)
               ? stderr
               : stdout;
}
