/* One file of a table, and the interface that a file format implements.
 *
 * A file is described once, from its first bytes. In each pass a cursor then splits it into blocks
 * serially, and the workers parse their blocks concurrently. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "data/dictionary.h"
#include "data/inference.h"
#include "io/csv/tokenizer.h"
#include "io/stream.h"
#include "purelin_table.h"

typedef enum {
    NOTE_TITLE,
    NOTE_HEADER,
    NOTE_NO_HEADER,
    NOTE_UNITS,
    NOTE_DECIMAL,
    NOTE_INDEX,
    NOTE_BY_POSITION,
    NOTE_EXTRA_COLUMN,
    NOTE_COMMENT, /* the kinds above arise in describing a file, and the rest in reading it */
    NOTE_REPEATED_HEADER,
    NOTE_TOTALS,
    NOTE_FOOTER,
    NOTE_TOTALS_LABEL,
    NOTE_UNPARTITIONED,
    NOTE_QUERY_ID,
    NOTE_NEW_FEATURE,
    NOTE_KIND_COUNT
} pl_note_kind;

/* The earliest note of one kind, and how many of that kind there are. */
typedef struct {
    size_t file_index, count;
    uint64_t line;
    size_t length; /* of the text before the suffix that gives the count */
    char text[1024];
} pl_note;

/* The indices of svmlight text, and the inputs that they are. */
typedef struct {
    uint64_t first, count;
    const uint32_t *inputs;       /* by index - first; null if each index in turn is an input */
    const purelin_schema *schema; /* the table's */
    bool is_exhaustive;           /* an index outside the range is an error */
} pl_feature_map;

/* State that all the files of a table share. */
typedef struct {
    purelin_table_options options;
    char delimiter, decimal; /* from the options, or 0 */
    char default_decimal;    /* the first that was detected in a file */
    pl_missing_codes codes;
    purelin_string_view expected_name; /* a name that the header should contain, or empty */
    bool keeps_empty_rows;             /* row indices are significant */
    bool is_prediction;
    bool is_svmlight; /* the first file decides */
    pl_feature_map features;
    const pl_simd_tokenizer *simd;
    pl_arena arena;       /* lives as long as the table; not for concurrent steps */
    pthread_mutex_t lock; /* guards the notes and the fields' levels */
    pl_note notes[NOTE_KIND_COUNT];
} pl_table_context;

/* A column that the table yields. */
typedef struct {
    const char *name;
    size_t column; /* its index in the first file, or SIZE_MAX if it is found by name */
    purelin_role role;
    bool categorical;
    bool absorbed;               /* implies categorical */
    bool is_inferred;            /* categorical by inference, which later cells must confirm */
    bool has_codes;              /* inference accepted digits as levels */
    const purelin_column *known; /* the model's column, if there is a model */
    pl_level_set levels;         /* of all workers */
    atomic_bool has_rounded_integers;
} pl_field;

/* One worker's levels of one field. */
typedef struct {
    pl_dictionary dictionary;
    pl_hash_map spellings; /* raw cells to level indices */
    const void *file;      /* where the spellings are valid, as they depend on the dialect */
} pl_level_cache;

typedef struct {
    uint32_t cell;    /* its index in a row */
    bool is_optional; /* a row index, or empty: read only if an option names it */
} pl_file_column;

typedef struct {
    char delimiter;
    bool quotes_mark_strings;       /* the writer quoted text, and not numbers */
    size_t width;                   /* cells in a row */
    bool *is_numeric;               /* for each cell, judging by the sample */
    pl_vector empty_cells;          /* uint32_t: the unnamed cells that are empty in the sample */
    uint64_t line;                  /* of the first row */
    uint64_t skipped_bytes;         /* of the rows in earlier parts */
    _Atomic uint64_t skipped_lines; /* in those bytes; counted when first needed */
} pl_csv_layout;

typedef struct {
    purelin_type type;
    size_t item_size;
    bool is_byte_swapped, is_column_major;
    bool is_direct; /* each worker reads its own rows */
} pl_npy_layout;

/* A range of a file, in fractions of its size. */
typedef struct {
    double from, to;
} pl_file_range;

constexpr pl_file_range PL_FULL_RANGE = {0, 1};

static inline bool pl_is_full_range(pl_file_range range)
{
    return range.from == 0 && range.to == 1;
}

typedef struct {
    pl_table_context *context;
    pl_input_file input;
    size_t index;
    bool is_target_file;
    pl_file_range range; /* that this part reads */
    bool starts_in_part; /* several parts may describe a file, but only one adds the notes */

    const struct pl_file_format *format; /* null until described */
    pl_string_list names;
    pl_file_column *columns; /* for each name */
    bool has_header;
    purelin_type precision;
    pl_number_format number_format;
    uint64_t offset; /* of the first row */
    uint64_t rows;   /* for text, this and row_bytes are estimates */
    size_t row_bytes;
    double row_nonzeros; /* svmlight only; an estimate */
    pl_csv_layout text;
    pl_npy_layout npy;

    pl_field *fields; /* those that this file supplies */
    size_t field_count, kept_count;
    uint32_t *cell_indices;   /* of each field, then of each kept column; null until bound */
    bool has_constant_stride; /* between the inputs' cells, and between the targets' */
    uint64_t first_unread;    /* the first position whose notes are not yet published */
} pl_table_file;

typedef struct {
    pl_table_file *file;
    pl_stream *stream;
    pl_vector carry;    /* text that is read but not yet in a block */
    uint64_t position;  /* the next line, or the next row of an array */
    uint64_t remaining; /* bytes of text, or rows of an array, left in the range */
    bool reaches_end;   /* the range includes the end of the file */
    bool at_eof, is_finished;
} pl_cursor;

/* The rows of a block of svmlight text. */
typedef struct {
    pl_vector offsets, indices, labels; /* int32_t, int32_t and double */
    bool *is_in_row;                    /* for each input; allocated at the first unsorted row */
    purelin_column
        *columns; /* the inputs, then the label; allocated at the first rounded integer */
    purelin_csr csr;
    purelin_column_group groups[2];
    purelin_batch batch;
} pl_sparse_block;

typedef struct {
    pl_table_file *file;
    uint64_t position; /* as in the cursor */
    bool is_first_read, is_last;
    pl_vector bytes;
    size_t row_count;
    pl_input_handle handle; /* arrays only */

    pl_row_span span; /* text only */
    bool is_filtered, lacks_newline;
    pl_grid grid;
    pl_vector rows; /* uint32_t: the grid's rows that hold data, or svmlight rows' offsets */
    struct {
        size_t count, row; /* the first; in svmlight text, its offset */
    } notes[NOTE_KIND_COUNT];
    pl_vector level_fields; /* size_t: the categorical fields */
    pl_vector scratch;

    pl_vector values;
    purelin_matrix matrix; /* the fields, or with `is_file_layout` the file's own columns */
    bool is_file_layout, has_missing, has_rounded_integers;
    pl_level_cache *levels;    /* for each of the file's fields */
    pl_vector kept, kept_text; /* purelin_string_view [row][kept], and their storage */
    pl_sparse_block sparse;
} pl_file_block;

typedef struct pl_file_format {
    bool is_text;
    /* Moves a new cursor to the first row of a range. Only a direct stream has partial ranges. */
    purelin_status (*seek)(pl_cursor *cursor, pl_file_range range, purelin_error *error);
    /* Takes `rows` rows, or fewer at the end. If `rows` is 0 it chooses the block's size, and
     * row_count may be unknown until the block is read. */
    purelin_status (*claim)(pl_cursor *cursor, size_t rows, pl_file_block *block,
                            purelin_error *error);
    purelin_status (*read)(pl_file_block *block, purelin_error *error);
    /* The line of text, or the row of an array, numbered from 1. */
    uint64_t (*locate)(const pl_file_block *block, size_t row);
} pl_file_format;

/* Adds one of at most `width` columns. An empty name becomes c1, c2, ..., or y, or y1, y2, .... */
bool pl_add_file_column(pl_table_file *file, size_t width, purelin_string_view name,
                        pl_file_column column);
void pl_file_free(pl_table_file *file);

/* The rows in a block of `file`, together with its target file if that is not null. */
size_t pl_choose_block_rows(const pl_table_file *file, const pl_table_file *targets);

purelin_status pl_cursor_open(pl_cursor *cursor, pl_table_file *file, purelin_error *error);
void pl_cursor_close(pl_cursor *cursor);

/* A view of `count` consecutive fields. */
purelin_matrix pl_get_block_view(const pl_file_block *block, size_t first, size_t count);
void pl_file_block_free(pl_file_block *block);
