/* An epoch of a per-sample rule: one pass over the rows, in their order. */
#pragma once

#include "online/learner.h"
#include "summary/summary.h"

/* Rejects a source that the options' rule cannot learn from. `reader` is nullptr for a summary. */
purelin_status pl_check_rule_rows(const purelin_options *options, const pl_reader *reader,
                                  purelin_error *error);

/* An epoch that precedes any summary. The summary gets the schema and the row counts, and the
 * moments too if the rows cannot be read again. After any status, free the summary and the
 * learner's arena. */
purelin_status pl_run_first_epoch(pl_learner *learner, pl_reader *reader, purelin_summary *summary,
                                  purelin_error *error);

/* A later epoch, which must read as many rows as the first pass did. */
purelin_status pl_run_epoch(pl_learner *learner, pl_reader *reader, const purelin_schema *schema,
                            size_t rows, purelin_error *error);
