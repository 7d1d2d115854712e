#pragma once

#include "summary/summary.h"

/* Fails if a summary has no rows, or if missing cells dropped more than half of them. */
purelin_status pl_check_row_counts(const purelin_summary *summary, purelin_error *error);
