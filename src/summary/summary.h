/* The summary: moments, with the schema that names their columns. It has a column for every level,
 * in order of first occurrence. */
#pragma once

#include "pass/reducer.h"
#include "summary/moments.h"

/* The sealed shards that a summary holds, sorted: each a fingerprint, a space, and a name. */
typedef struct {
    pl_arena arena;
    const char **entries;
    size_t count, spare; /* `spare` more entries fit */
} pl_shards;

/* Rows that were added to prepared moments as constraints; see coding.c. */
typedef struct {
    const double *rows; /* [count][m], orthogonal */
    size_t count;
    double eigenvalue; /* the squared norm of each */
} pl_constraints;

struct purelin_summary {
    bool has_columns;
    pl_arena arena; /* holds the schema and the arrays of the counts */
    purelin_schema schema;
    pl_row_counts counts;
    pl_moments moments;         /* only the mode, if there are sums */
    struct pl_level_sums *sums; /* in the scattered form; see scattered/ */
    pl_shards shards;
    pl_gram_backend backend; /* of the pass that made it */
    pl_constraints constraints;
    bool was_scattered; /* before pl_summary_prepare */
};

/* Whether it has no weight. A worker's summary has no counts until its pass ends. */
bool pl_is_empty(const purelin_summary *summary);

/* The summary that these initialize may be cleared even if they fail. */

/* Zero counts, and no moments yet. False if allocation fails. */
bool pl_summary_set_schema(purelin_summary *summary, const purelin_schema *schema);
/* The same, with the moments of no rows. */
purelin_status pl_summary_init(purelin_summary *summary, const purelin_schema *schema,
                               pl_accumulation_mode mode, purelin_error *error);

/* Copies the levels that a raw column of a worker's schema has gained, in O(1) amortized time each.
 * `capacity` starts at 0. False if allocation fails. */
bool pl_append_levels(purelin_summary *summary, const purelin_schema *schema, size_t index,
                      size_t *capacity);

extern const pl_reducer pl_summary_reducer;

/* One pass over a source. The columns of an array stay unnamed. */
purelin_status pl_summarize(purelin_summary *summary, pl_reader *reader, pl_accumulation_mode mode,
                            pl_gram_backend backend, purelin_error *error);

/* Whether the source's rows are matrices of indices into levels that the caller numbered. */
bool pl_declares_levels(const purelin_source *source);

/* A few plain rows in the summary's columns are one block, which is added atomically. So they need
 * no temporary summary to protect this one from a failure. */
bool pl_adds_in_place(const purelin_summary *summary, const pl_reader *reader);
purelin_status pl_add_in_place(purelin_summary *summary, pl_reader *reader, purelin_error *error);

/* A summary with the columns and levels of another schema, which are found by name. A level that
 * `from` lacks is a column of zeros. */
purelin_status pl_summary_project(purelin_summary *to, const purelin_schema *schema,
                                  pl_coding coding, const purelin_summary *from,
                                  purelin_error *error);

void pl_summary_clear(purelin_summary *summary);

/* Moves `other` into `summary` if `status` is PURELIN_OK, and otherwise clears `other`. */
purelin_status pl_replace_summary(purelin_summary *summary, purelin_summary *other,
                                  purelin_status status);

/* pl_summary_merge for the moments and the counts. The summary must list no shards. */
purelin_status pl_merge_rows(purelin_summary *summary, const purelin_summary *other,
                             const pl_execution_context *execution, purelin_error *error);

/* ---- coding.c ---- */

/* Chooses the baselines of a schema that has a model's levels, and refuses a single class. */
purelin_status pl_finish_model_schema(purelin_schema *schema, const purelin_options *options,
                                      purelin_error *error);
/* The schema of the model: the summary's with the levels that occur, sorted, and its baselines. */
purelin_status pl_get_model_schema(pl_arena *arena, const purelin_summary *summary,
                                   const purelin_options *options, purelin_schema *schema,
                                   purelin_error *error);
/* Turns a summary into what a model is solved from: the levels that occur, sorted and less any
 * baselines, signs for classes, and finalized moments, about the origin if there is no bias. */
purelin_status pl_summary_prepare(purelin_summary *summary, const purelin_options *options,
                                  const pl_execution_context *execution, purelin_error *error);

/* ---- scattered/scattered.c: the form that has level sums in place of moments ---- */

/* Whether rows of this schema are summed by level. `rows` is an estimate, or 0 if unknown. */
bool pl_prefers_scatter(const purelin_schema *schema, size_t rows);

/* A summary of no rows. It may be cleared even if this fails. */
purelin_status pl_init_scattered(purelin_summary *summary, const purelin_schema *schema,
                                 pl_accumulation_mode mode, bool is_exact, purelin_error *error);
/* Adds a block that has codes, and the new levels of its schema. */
purelin_status pl_add_scattered(purelin_summary *summary, const pl_block *block,
                                size_t expected_rows, const pl_execution_context *execution,
                                purelin_error *error);
/* Follows the last block of a summary that is not exact. Clears *is_usable if it has to be. */
purelin_status pl_complete_products(purelin_summary *summary, const pl_execution_context *execution,
                                    bool *is_usable, purelin_error *error);

/* pl_merge_rows, where each summary is scattered or has no rows. */
purelin_status pl_merge_scattered(purelin_summary *summary, const purelin_summary *other,
                                  const pl_execution_context *execution, purelin_error *error);
/* A copy with the columns of `schema`, which are found by name and have all their levels. */
purelin_status pl_project_scattered(purelin_summary *to, const purelin_schema *schema,
                                    const purelin_summary *from, purelin_error *error);
/* A summary with moments, for the same columns with the levels of `schema`: a Gram matrix if that
 * is in range and not `as_factor`, and otherwise F. */
purelin_status pl_expand_scattered(purelin_summary *to, const purelin_schema *schema,
                                   pl_coding coding, const purelin_summary *from, bool as_factor,
                                   const pl_execution_context *execution, purelin_error *error);

/* ---- fingerprint.c ---- */

/* The entry of a summary that has rows, for a list of shards. nullptr if allocation fails. */
const char *pl_format_shard_entry(pl_arena *arena, const purelin_summary *summary,
                                  const char *shard);

/* ---- shards.c ---- */

/* Refuses a shard that both hold. One without rows takes its columns' types from the other. */
purelin_status pl_summary_merge(purelin_summary *summary, const purelin_summary *other,
                                const pl_execution_context *execution, purelin_error *error);

purelin_status pl_add_shards(pl_shards *shards, const pl_shards *other, purelin_error *error);

/* The raw inputs' names, then the targets'. nullptr if allocation fails. */
const char **pl_column_names(pl_arena *arena, const purelin_schema *schema);

/* ---- align.c ---- */

/* The index in `from` of each raw column of `to`, and of the row weight. Fails if one is absent or
 * has another type. */
purelin_status pl_match_summary_columns(pl_arena *arena, const purelin_schema *to,
                                        const purelin_schema *from, ptrdiff_t **raw_indices,
                                        purelin_error *error);
/* The columns of `a` with the levels of both. It borrows their strings. */
purelin_status pl_unite_schemas(pl_arena *arena, const purelin_schema *a, const purelin_schema *b,
                                purelin_schema *united, purelin_error *error);
