/* Reads delimited text, svmlight text and .npy files, plain or compressed, as one purelin_source.
 *
 * The conventions of purelin.h apply: a function that can fail returns a status and takes a
 * nullable error last, and on failure its out-pointer is NULL. A function without a status treats a
 * NULL table as an empty one. PURELIN_BAD_ARGUMENT means that an option is malformed or names no
 * column; any other status comes from the data or the system. A message names an option by its
 * field in backquotes, as in `delimiter`. docs/data-files.md describes the formats. */
#ifndef PURELIN_TABLE_H
#define PURELIN_TABLE_H

#include "purelin.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define PURELIN_MAX_COLUMNS 2000000
#define PURELIN_MAX_LINE_BYTES (64U << 20) /* in a row of text, or in a header */
#define PURELIN_MAX_NPY_HEADER_BYTES 1000000

typedef enum {
    PURELIN_HEADER_DETECT,
    PURELIN_HEADER_PRESENT,
    PURELIN_HEADER_ABSENT
} purelin_header;

/* Zero means the default. The table copies this struct, but not its strings and arrays, which must
 * outlive the table. */
typedef struct {
    const char *const *paths; /* the data files, matched by column name; "-" is standard input */
    size_t path_count;
    const char *const *target_paths; /* none, or for each data file the file of its targets */
    size_t target_path_count;

    /* Each is a comma-separated list of column names, indices from 1, and ranges such as 3-7. */
    const char *targets;     /* required for training, unless there are target_paths */
    const char *inputs;      /* NULL: every column that has no other role */
    const char *ignore;      /* columns that are not inputs */
    const char *row_weights; /* at most one column */
    const char *categorical; /* columns whose values are levels, whatever their type */
    const char *keep;        /* columns whose text purelin_table_kept_cell returns */

    bool classify;             /* the target's values are classes, even if they are numbers */
    bool missing_is_error;     /* otherwise a missing cell drops its row */
    const char *missing_codes; /* a comma-separated list of values that mean a missing cell */

    size_t degree; /* this and the delays are copied into the source's schema */
    const size_t *delays;
    size_t delay_count;

    /* For text. Each file's delimiter, decimal mark and header are detected unless given. */
    const char *delimiter; /* one character; or "tab", "\\t" or "space" (runs of blanks) */
    const char *decimal;   /* "." or "," */
    const char *encoding;  /* a name that iconv accepts; NULL is UTF-8 */
    purelin_header header;
    size_t skip; /* lines before the table */

    /* Read only part `part` (from 0) of `part_count`. Each row is in exactly one part. */
    size_t part, part_count;

    /* A list as for `inputs`: columns whose levels get effects. Each is a categorical input,
     * whatever its type, and follows those of `inputs` unless that lists it. */
    const char *absorb;

    /* For svmlight text, which this option implies: its indices, as "FIRST-LAST", or "N" for 1-N.
     * NULL in training: from 0 if that index occurs, and else from 1, up to the largest, which a
     * scan of all the files finds. A model needs it only if its inputs are not named f0, f1, ....
     */
    const char *features;
    /* An index beyond a model's inputs fails. Otherwise its value is left out. */
    bool new_feature_is_error;

    uint64_t reserved[5]; /* for later options; leave zero */
} purelin_table_options;

typedef struct purelin_table purelin_table;

/* For training: the options select the columns, and the first rows determine their types. */
purelin_status purelin_table_open(const purelin_table_options *options, purelin_table **table,
                                  purelin_error *error);
/* For a model: finds its inputs by name, and reads them with its types and missing codes. The
 * source has no targets. `model` is from purelin_model_schema, and must outlive the table. */
purelin_status purelin_table_open_to_predict(const purelin_table_options *options,
                                             const purelin_schema *model, purelin_table **table,
                                             purelin_error *error);
/* The same, with any row weights, and with the model's targets unless the options give others. */
purelin_status purelin_table_open_to_score(const purelin_table_options *options,
                                           const purelin_schema *model, purelin_table **table,
                                           purelin_error *error);
void purelin_table_close(purelin_table *table);

/* The rows, for purelin_fit_source and the like. The table owns the source, and serves one pass at
 * a time. The chunks of svmlight text have one batch: CSR inputs, then any labels as numbers. */
const purelin_source *purelin_table_source(const purelin_table *table);

/* Messages for the user, such as that a title was skipped; NULL past the last. Reading the rows may
 * add notes, so call this after the pass, whether or not it failed. */
const char *purelin_table_note(const purelin_table *table, size_t index);

/* The bytes of the files that the current pass has read, and their total, or 0 if that is unknown.
 * Either pointer may be NULL. Any thread may call this during a pass. */
void purelin_table_progress(const purelin_table *table, uint64_t *done, uint64_t *total);

/* Later passes read only `count` of the paths, from index `first`. The range is clipped. */
void purelin_table_select_files(purelin_table *table, size_t first, size_t count);

/* ---- A table that is read in parts, by processes of one build ---- */

/* A checksum of the files' sizes and the first file's leading bytes. It detects processes that find
 * different files under the same paths. */
purelin_status purelin_table_digest(purelin_table *table, uint32_t *digest, purelin_error *error);
/* Serializes this part's notes and levels. The caller frees the bytes with purelin_free. */
purelin_status purelin_table_encode_part(const purelin_table *table, purelin_bytes *state,
                                         purelin_error *error);
/* Adds another part's state. Fails if the combined levels are too many, or if two look alike; the
 * table may then hold some of that state. */
purelin_status purelin_table_merge_part(purelin_table *table, purelin_bytes state,
                                        purelin_error *error);
/* Makes part 0, once it has merged all the others, the whole table: later passes read every row. */
purelin_status purelin_table_join_parts(purelin_table *table, purelin_error *error);

/* ---- The columns of `keep` ---- */

size_t purelin_table_kept_count(const purelin_table *table);
/* NULL past the last. */
const char *purelin_table_kept_name(const purelin_table *table, size_t kept);
/* A cell of the chunk that a worker has read, without its quotes. It is valid until that worker's
 * next claim. An index out of range gives NULL text. */
purelin_string_view purelin_table_kept_cell(const purelin_table *table, size_t worker, size_t row,
                                            size_t kept);

/* ---- Column lists ---- */

/* Resolves a list in the syntax of `inputs` to indices into `names`, in the order given and without
 * duplicates. `indices` has capacity for name_count. A message starts with the label `option`. */
purelin_status purelin_select_columns(const char *list, const char *option,
                                      const char *const *names, size_t name_count, size_t *indices,
                                      size_t *index_count, purelin_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
