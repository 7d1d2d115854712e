#include "cli/summaries.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/refit.h"

/* ---- Detecting summary files ---- */

static bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* Reads the first bytes of a pipe without consuming them. */
static ssize_t peek_pipe(int source, char *bytes, size_t size)
{
    int copy[2];
    if (pipe2(copy, O_CLOEXEC) != 0)
        return -1;
    ssize_t byte_count = tee(source, copy[1], size, 0);
    byte_count = byte_count > 0 ? read(copy[0], bytes, size) : byte_count;
    close(copy[0]);
    close(copy[1]);
    return byte_count;
}

/* Returns false for an unreadable file; opening the table reports that error. */
static bool is_summary(const char *path)
{
    static const char marker[] = "\"purelin\":\"summary\"";
    constexpr int HEADER_START = 8;
    constexpr int PEEK_SIZE = 128;
    const char *name = is_stdin(path) ? "/dev/stdin" : path;
    struct stat file_status;
    /* Opening and closing a named pipe would send SIGPIPE to its writer. */
    if (stat(name, &file_status) != 0 ||
        !(S_ISREG(file_status.st_mode) ||
          (S_ISFIFO(file_status.st_mode) && !strncmp(name, "/dev/", 5))))
        return false;
    int file = is_stdin(path) ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    char start[PEEK_SIZE];
    ssize_t byte_count = S_ISREG(file_status.st_mode) ? pread(file, start, sizeof start, 0)
                                                      : peek_pipe(file, start, sizeof start);
    close(file);
    return byte_count > HEADER_START && !start[HEADER_START - 1] && start[HEADER_START] == '{' &&
           memmem(start, (size_t)byte_count, marker, strlen(marker));
}

const char *find_summary_path(const purelin_table_options *data)
{
    for (size_t i = 0; i < data->path_count; i++)
        if (is_summary(data->paths[i]))
            return data->paths[i];
    return nullptr;
}

/* ---- Merging ---- */

typedef struct {
    purelin_summary *total;
    const char *first_name; /* of the first shard merged */
    size_t count;
} merger;

static const char *get_display_name(const char *path)
{
    return is_stdin(path) ? "standard input" : path;
}

static purelin_status merge_shard(merger *self, const purelin_summary *shard, const char *path,
                                  purelin_error *error)
{
    purelin_status status = purelin_summary_merge(self->total, shard, error);
    if (status && self->count)
        return PL_FAIL(error, status, "cannot merge %s with %s%s: %s", get_display_name(path),
                       self->first_name,
                       self->count > 1 ? format_string(" and %zu more", self->count - 1) : "",
                       format_string("%s", error->message));
    if (self->count++ == 0)
        self->first_name = get_display_name(path);
    return status;
}

/* Also seals the summary, in case it was saved unsealed. */
static purelin_status load_shard(const char *path, purelin_summary **shard, purelin_error *error)
{
    purelin_status status =
        purelin_summary_load(is_stdin(path) ? "/dev/stdin" : path, shard, error);
    return status ? status : purelin_summary_seal(*shard, get_display_name(path), error);
}

/* Loads one summary at a time, except that summaries stay in memory until every column that the
 * options name has been found. */
static purelin_status merge_summaries(merger *self, const purelin_table_options *data,
                                      purelin_error *error)
{
    purelin_summary **shards = allocate(data->path_count, sizeof(purelin_summary *));
    refit *columns = allocate(1, sizeof *columns);
    columns->options = data;
    purelin_status status = PURELIN_OK, unresolved = PURELIN_BAD_ARGUMENT;
    for (size_t i = 0; !status && unresolved && i < data->path_count; i++)
        if (!(status = load_shard(data->paths[i], &shards[i], error)))
            unresolved = refit_resolve(columns, shards[i], error);
    status = status ? status : unresolved;
    for (size_t i = 0; i < data->path_count; i++) {
        purelin_error cause;
        if (!status && !shards[i])
            status = load_shard(data->paths[i], &shards[i], error);
        if (!status && (status = refit_select(columns, &shards[i], &cause)))
            pl_set_error(error, "%s: %s", get_display_name(data->paths[i]), cause.message);
        if (!status)
            status = merge_shard(self, shards[i], data->paths[i], error);
        purelin_summary_free(shards[i]);
    }
    if (!status)
        refit_print_notes(columns);
    return status;
}

/* Seals each file as a separate shard, so that a later merge detects a duplicate of it. */
static purelin_status merge_file(merger *self, const purelin_table *table, const char *path,
                                 const purelin_options *fit_options, purelin_error *error)
{
    purelin_summary *shard = nullptr;
    purelin_options options = progress_start("summarizing", table, *fit_options);
    purelin_status status = purelin_summary_new(&shard, error);
    if (!status)
        status = purelin_summary_add_source(shard, purelin_table_source(table), &options, error);
    progress_end();
    if (!status)
        status = purelin_summary_seal(shard, get_display_name(path), error);
    if (!status)
        status = merge_shard(self, shard, path, error);
    purelin_summary_free(shard);
    return status;
}

/* If the summaries have rows, their schema determines the columns and types. */
static purelin_status merge_rows(merger *self, purelin_table_options data,
                                 const purelin_options *options, purelin_error *error)
{
    purelin_table *table = nullptr;
    purelin_summary *columns = nullptr; /* a copy, as merging replaces the total's schema */
    purelin_status status = PURELIN_OK;
    if (purelin_summary_rows(self->total)) {
        data.new_feature_is_error = !data.inputs;
        data.targets = data.inputs = data.ignore = data.absorb = nullptr;
        if (!(status = purelin_summary_new(&columns, error)) &&
            !(status = purelin_summary_merge(columns, self->total, error)))
            status =
                purelin_table_open_to_score(&data, purelin_summary_schema(columns), &table, error);
    } else {
        status = purelin_table_open(&data, &table, error);
    }
    for (size_t i = 0; !status && i < data.path_count; i++) {
        purelin_table_select_files(table, i, 1);
        status = merge_file(self, table, data.paths[i], options, error);
    }
    print_table_notes(table);
    purelin_table_close(table);
    purelin_summary_free(columns);
    return status;
}

purelin_status summarize_data(const cli_settings *settings, purelin_summary **total,
                              purelin_error *error)
{
    purelin_table_options summaries = settings->data, files = settings->data;
    const char **summary_paths = allocate(files.path_count, sizeof(char *)),
               **file_paths = allocate(files.path_count, sizeof(char *));
    summaries.paths = summary_paths;
    files.paths = file_paths;
    summaries.path_count = files.path_count = 0;
    for (size_t i = 0; i < settings->data.path_count; i++) {
        const char *path = settings->data.paths[i];
        *(is_summary(path) ? &summary_paths[summaries.path_count++]
                           : &file_paths[files.path_count++]) = path;
    }
    merger state = {};
    purelin_status status = files.path_count ? PURELIN_OK : refit_check_no_reading(&files, error);
    if (!status)
        status = purelin_summary_new(&state.total, error);
    if (!status && summaries.path_count)
        status = merge_summaries(&state, &summaries, error);
    if (!status && purelin_summary_rows(state.total))
        status = refit_check_encoding(&summaries, purelin_summary_schema(state.total), error);
    if (!status && files.path_count)
        status = merge_rows(&state, files, &settings->fit, error);
    *total = state.total;
    return status;
}
