/* Summaries as DATA, alone or among files of rows. */
#pragma once

#include "cli/command.h"

/* Returns the first DATA path that is a summary, or nullptr. Consumes no bytes of a pipe. */
const char *find_summary_path(const purelin_table_options *data);

/* Merges all DATA into one summary with the selected columns, and prints the notes. The caller
 * frees *total even on failure. */
purelin_status summarize_data(const cli_settings *settings, purelin_summary **total,
                              purelin_error *error);
