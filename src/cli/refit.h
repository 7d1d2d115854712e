/* The column options, applied to summaries: they can only select among the existing columns. */
#pragma once

#include "purelin_table.h"
#include "util/hash_map.h"

typedef struct {
    pl_string_list list; /* in insertion order */
    pl_hash_map indices;
} name_set;

/* Allocate it in the command's arena, which keeps its contents reachable, and set `options`. */
typedef struct {
    const purelin_table_options *options;
    name_set known_inputs, known_targets;        /* in the summaries loaded so far */
    name_set inputs, ignored, absorbed, targets; /* those that the options list */
    name_set lossy_columns;    /* excluded columns whose missing cells had dropped rows */
    pl_vector lost_row_counts; /* a size_t for each of those */
} refit;

/* Records a summary's columns, and resolves the options' lists against all known columns. After a
 * failure, it may be called again with a summary that has the missing column. */
purelin_status refit_resolve(refit *self, const purelin_summary *summary, purelin_error *error);
/* Replaces *summary by one with only the selected columns. */
purelin_status refit_select(refit *self, purelin_summary **summary, purelin_error *error);
void refit_print_notes(const refit *self);

/* Rejects an encoding that differs from the summary's. */
purelin_status refit_check_encoding(const purelin_table_options *options,
                                    const purelin_schema *schema, purelin_error *error);
/* Rejects options that apply only to reading rows. */
purelin_status refit_check_no_reading(const purelin_table_options *options, purelin_error *error);
