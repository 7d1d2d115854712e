/* The state of one library call on one source. */
#pragma once

#include "data/batch.h"
#include "runtime/progress.h"

/* It must not move once it is open. */
typedef struct {
    const purelin_source *source;  /* has every capability filled in, and a checked schema */
    const purelin_cluster *remote; /* if set, the source has only `rewinds` and an empty schema */
    size_t threads;
    pl_progress progress; /* also counts the passes */

    purelin_source completed;
    purelin_schema schema;
    pl_arena arena;
} pl_reader;

/* `options` may be nullptr, and otherwise must outlive the reader. See pl_get_data_schema for
 * `known`. Close the reader even if it fails. */
purelin_status pl_reader_open(pl_reader *reader, const purelin_source *source,
                              const purelin_schema *known, bool with_targets,
                              const purelin_options *options, purelin_error *error);
void pl_reader_open_cluster(pl_reader *reader, const purelin_cluster *cluster,
                            const purelin_options *options);
void pl_reader_close(pl_reader *reader);

/* The number of workers for a pass that costs `flops_per_row`, besides reading. */
size_t pl_get_worker_count(const pl_reader *reader, double flops_per_row);

/* Gives the rows as matrices, if they are in memory and need no encoding. */
bool pl_get_plain_matrices(const pl_reader *reader, purelin_data *matrices);

static inline const purelin_options *pl_options_or_defaults(const purelin_options *options)
{
    static const purelin_options defaults;
    return options ? options : &defaults;
}
