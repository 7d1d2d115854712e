/* Descriptions of a fit, shared by the terminal output and the HTML report. */
#pragma once

#include "purelin.h"

constexpr int MAX_LISTED_NAMES = 8; /* levels or columns in a sentence */
constexpr int MAX_NAME_WIDTH = 40;
constexpr char NOT_IDENTIFIED[] = "not identified";

/* The dropped rows, if any, and then the report's notes; nullptr past the last. */
const char *get_fit_note(const purelin_model *model, size_t index);
void print_fit_notes(const purelin_model *model);

/* One sentence each: the data's shape, and the solver's result. */
const char *describe_training(const purelin_report *report);
const char *describe_solver(const purelin_report *report);
/* A sentence for an absorbed column. */
const char *describe_absorbed(const purelin_column *column);
const char *describe_missing_cells(const purelin_schema *schema, size_t dropped_rows,
                                   const double *missing_counts);
const char *get_r2_label(const purelin_report *report);
/* ", within R² 0.5" for an output of a model with effects; otherwise empty. */
const char *format_within_r2(const purelin_report *report, size_t output);
const char *format_p_value(double p);
