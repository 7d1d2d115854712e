#pragma once

#include "cli/command.h"
#include "cli/labels.h"

/* The steps of a fit that purelin-mpi overrides. */
typedef struct {
    purelin_status (*open)(const purelin_table_options *options, purelin_table **opened,
                           purelin_error *error);
    purelin_status (*fit)(const purelin_source *source, const purelin_options *options,
                          purelin_model **model, purelin_error *error);
    /* Optional: after the fit, merges all processes' table notes and label detectors. */
    purelin_status (*gather)(purelin_table *table, label_detector *labels, purelin_error *error);
    bool is_secondary; /* another process prints the notes and writes the results */
} fit_steps;

/* Runs the command `fit`. A fit from summaries does not use `steps`. */
purelin_status run_fit(const cli_settings *settings, const fit_steps *steps, purelin_error *error);
