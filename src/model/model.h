#pragma once

#include "model/layer.h"
#include "pass/reader.h"

struct purelin_model {
    pl_arena arena; /* holds everything below */
    purelin_schema schema;
    /* The same with every column named, for purelin_model_schema. Its first call describes the
     * inputs of a plain array, which would otherwise cost a wide fit 10% of its time. */
    purelin_schema named_schema;
    atomic_bool is_named;
    bool plain; /* pl_is_plain(&schema) */
    purelin_report report;
    double *weights, *bias, *effects; /* adjacent, in this order */
    double *ridge, *mse, *r2, *input_sd, *target_sd,
        *missing_cells;             /* writable aliases of the report's arrays */
    double *within_r2, *identified; /* likewise, if it has effects; at first NaN and 1 */
    double worst_error;             /* of the outputs exported so far */
};

/* A model with the names that a completed schema gives. Its weights are undefined, and all else is
 * zero. */
purelin_status pl_model_new(const purelin_schema *schema, purelin_model **model,
                            purelin_error *error);

static inline pl_block_layer pl_get_layer(const purelin_model *model)
{
    const purelin_report *report = &model->report;
    return (pl_block_layer){report->input_count,
                            report->output_count,
                            report->effect_count,
                            model->weights,
                            false,
                            nullptr};
}

/* Adds a note that is in the model's arena, or is a literal. False if allocation fails. */
bool pl_model_add_note(purelin_model *model, const char *note);

/* Opens a source of rows for the model. Close the reader even if it fails. */
purelin_status pl_open_for_model(pl_reader *reader, const purelin_model *model,
                                 const purelin_source *source, bool with_targets,
                                 const purelin_options *options, purelin_error *error);

/* The index of the class that one row of k outputs chooses; -1 for NaN. */
ptrdiff_t pl_choose_class(const double *outputs, size_t k);

/* ---- report_fields.c: the report as a table ---- */

typedef enum { PL_COUNT, PL_FLAG, PL_REAL, PL_TEXT, PL_REALS, PL_COUNTS, PL_TEXTS } pl_field_kind;

/* The fields of a group are present or absent together. */
typedef enum {
    PL_ALWAYS,
    PL_NOTES,
    PL_RIDGE_CURVE,
    PL_STATISTICS,
    PL_EPOCHS,
    PL_CLASSES,
    PL_ACCURACY,
    PL_CONFUSION,
    PL_ITERATIONS,
    PL_EFFECTS,
    PL_FIELD_GROUPS
} pl_field_group;

typedef struct {
    pl_field_group group;
    const char *name;
    pl_field_kind kind; /* a size_t, bool, double or string, or a pointer to doubles or strings */
    size_t offset;      /* in purelin_report */
    const char *shape;  /* a letter for each dimension; see pl_get_extent */
} pl_field;

/* nullptr past the last. */
const pl_field *pl_get_field(size_t index);
size_t pl_get_extent(const purelin_model *model, char dimension);
/* The report's length of a list that the schema does not determine; otherwise nullptr. */
size_t *pl_get_variable_extent(purelin_model *model, const pl_field *field);
/* False if the field does not apply to this model. */
bool pl_read_field(const purelin_model *model, const pl_field *entry, purelin_field *field);
