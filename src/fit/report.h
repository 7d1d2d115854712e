#pragma once

#include "solve/solution.h"

/* Fills in what no solver does, and fails if the weights overflow. The problem is zeroed if there
 * were no moments, and `reader` is nullptr if the rows cannot be read again. */
purelin_status pl_finish_report(purelin_model *model, const pl_problem *problem,
                                const pl_row_counts *counts, pl_reader *reader,
                                const pl_progress *progress, purelin_error *error);
