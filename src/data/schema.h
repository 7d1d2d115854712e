/* Schemas, and the order of the columns that they expand to.
 *
 * A numeric input expands to its powers, a categorical one to its dummies, and each of those to its
 * delays. A summary has a dummy for every level. A model omits its baselines, and the first class
 * of two. An absorbed input expands to nothing. Except for pl_schema_check, these functions take
 * schemas with their defaults filled in.
 *
 * As in the public API, `inputs` or `targets` may be nullptr for unnamed numbers, so that a fit on
 * a wide array does no work for each column's name. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

typedef enum { PL_ALL_LEVELS, PL_MODEL_LEVELS } pl_coding;

purelin_status pl_schema_check(const purelin_schema *schema, purelin_error *error);
/* The part of that check which new levels can fail. */
purelin_status pl_check_input_count(const purelin_schema *schema, purelin_error *error);

/* Whether the names increase, by their bytes or else by their lengths first, as integers do. That
 * shows without hashing that they are distinct. */
bool pl_are_increasing(const char *const *names, size_t count);

static inline size_t pl_get_level_limit(bool absorbed)
{
    return absorbed ? PURELIN_MAX_LEVELS : PURELIN_MAX_INPUTS;
}

/* The failure of a level beyond that limit. The caller adds the location. */
purelin_status pl_report_level_limit(bool absorbed, purelin_error *error);

/* A shallow copy with an explicit degree and delays. */
purelin_schema pl_schema_with_defaults(const purelin_schema *schema);
/* A deep copy, whose columns are named if any is categorical. False if allocation fails. */
bool pl_schema_copy(pl_arena *arena, const purelin_schema *from, purelin_schema *to);
/* Gives unnamed columns their default names: c1, c2, ... and y, or y1, y2, .... */
bool pl_schema_name_columns(pl_arena *arena, purelin_schema *schema);
/* Whether one of the inputs or targets, or each of them, has that name. */
bool pl_is_default_name(const purelin_schema *schema, purelin_role role, size_t index,
                        const char *name);
bool pl_has_default_names(const purelin_schema *schema, purelin_role role);

/* Sets first_baseline_input for a model with these options. */
void pl_choose_baselines(purelin_schema *schema, const purelin_options *options);

/* Raw columns have one index: the inputs, then the targets, then the row weight. */
static inline size_t pl_column_count(const purelin_schema *schema)
{
    return schema->input_count + schema->target_count;
}

static inline size_t pl_role_start(const purelin_schema *schema, purelin_role role)
{
    return role == PURELIN_INPUT    ? 0
           : role == PURELIN_TARGET ? schema->input_count
                                    : pl_column_count(schema);
}

static inline size_t pl_role_width(const purelin_schema *schema, purelin_role role)
{
    return role == PURELIN_INPUT    ? schema->input_count
           : role == PURELIN_TARGET ? schema->target_count
                                    : 1;
}

static inline const purelin_column *pl_role_columns(const purelin_schema *schema, purelin_role role)
{
    return role == PURELIN_INPUT    ? schema->inputs
           : role == PURELIN_TARGET ? schema->targets
                                    : nullptr;
}

static inline void pl_set_role_columns(purelin_schema *schema, purelin_role role,
                                       const purelin_column *columns, size_t count)
{
    *(role == PURELIN_INPUT ? &schema->inputs : &schema->targets) = columns;
    *(role == PURELIN_INPUT ? &schema->input_count : &schema->target_count) = count;
}

static inline purelin_role pl_column_role(const purelin_schema *schema, size_t index)
{
    return (index >= schema->input_count) + (index >= pl_column_count(schema));
}

/* An unnamed column is numeric, and its name is nullptr. */
static inline const purelin_column *pl_column(const purelin_schema *schema, size_t index)
{
    static const purelin_column unnamed;
    purelin_role role = pl_column_role(schema, index);
    const purelin_column *columns = pl_role_columns(schema, role);
    return columns ? &columns[index - pl_role_start(schema, role)] : &unnamed;
}

/* For messages: the column's name, or its default name. */
pl_excerpt pl_column_name(const purelin_schema *schema, size_t index);

static inline size_t pl_max_delay(const purelin_schema *schema)
{
    return schema->delays[schema->delay_count - 1];
}

static inline bool pl_is_classifier(const purelin_schema *schema)
{
    return schema->target_count && schema->targets && schema->targets[0].categorical;
}

bool pl_has_levels(const purelin_schema *schema);
/* The categorical inputs, each counted at every delay: the columns of a block's codes. */
size_t pl_count_input_factors(const purelin_schema *schema);
/* The absorbed inputs, and all their levels. */
size_t pl_count_absorbed(const purelin_schema *schema);
size_t pl_count_effects(const purelin_schema *schema);
/* Whether the raw columns are the expanded ones. */
bool pl_is_plain(const purelin_schema *schema);

/* One raw column expands to `terms` powers or levels from `first` on, each at `taps` delays. */
typedef struct {
    size_t first, terms, taps;
} pl_expansion;

pl_expansion pl_get_expansion(const purelin_schema *schema, size_t index, pl_coding coding);
size_t pl_input_count(const purelin_schema *schema, pl_coding coding);
size_t pl_output_count(const purelin_schema *schema, pl_coding coding);

/* The names of a model's m inputs, or of its k outputs. nullptr if allocation fails. */
const char *const *pl_list_expanded_names(pl_arena *arena, const purelin_schema *schema,
                                          purelin_role role);
