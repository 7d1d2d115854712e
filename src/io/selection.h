/* Which columns are read, and in which roles. */
#pragma once

#include "io/file.h"

typedef struct {
    const purelin_schema *model; /* null in training */
    /* The first data file, and the file that holds its targets, which may be the same. */
    const pl_table_file *data, *targets;
    /* The inputs, the row weights and the targets, in that order. After them, the kept columns. */
    pl_field *fields;
    size_t input_count, first_target, target_count, field_count, kept_count;
} pl_selection;

/* The field of a schema's column, where the targets are numbered after the inputs. */
static inline size_t pl_get_field_index(const pl_selection *selection, size_t column)
{
    return column +
           (column < selection->input_count ? 0 : selection->first_target - selection->input_count);
}

/* Creates the fields, given `model` and the two described files. */
purelin_status pl_select_fields(pl_selection *selection, purelin_error *error);

/* binding.c: finds the fields in a described file. */
purelin_status pl_bind_fields(const pl_selection *selection, pl_table_file *file,
                              purelin_error *error);
