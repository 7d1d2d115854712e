/* A table as a purelin_source. table.c opens it. */
#pragma once

#include "io/selection.h"

enum { DATA_FILE, TARGET_FILE, FILE_KIND_COUNT };

typedef struct {
    pl_file_block blocks[FILE_KIND_COUNT];
    bool starts_series;
    pl_level_cache *levels;  /* for each field; null if none is categorical */
    purelin_column *columns; /* a copy of the table's, made when the worker first changes one */
    purelin_schema schema;
} pl_table_worker;

struct purelin_table {
    pl_table_context context;
    pl_table_file *files; /* each data file, followed by its target file if there is one */
    size_t file_count, kind_count;
    pl_selection selection;
    purelin_schema schema; /* its targets follow its inputs in one array */
    purelin_source source;

    uint64_t part_bytes;         /* this part's share of the data files */
    size_t first_file, end_file; /* those that a pass reads */
    size_t next_file;
    pl_cursor cursors[FILE_KIND_COUNT];
    pl_table_worker *workers; /* the last is a spare, which checks that a target file has ended */
    size_t worker_count;
    uint64_t closed_file_bytes, total_bytes;
    _Atomic uint64_t bytes_done;
};

/* Detects a file's format, layout and columns, unless that has been done. */
purelin_status pl_describe_file(const purelin_table *table, pl_table_file *file,
                                purelin_error *error);
/* Describes a file and binds the fields to it, unless that has been done. */
purelin_status pl_prepare_file(const purelin_table *table, pl_table_file *file,
                               purelin_error *error);
/* Fills in table->source, for the files from first_file to end_file. */
void pl_init_table_source(purelin_table *table);
void pl_end_table_pass(purelin_table *table);

/* partition.c: sets each file's `range` and `starts_in_part`. */
void pl_assign_ranges(purelin_table *table);
