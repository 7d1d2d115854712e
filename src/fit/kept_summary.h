/* The option `keep`: a fit returns a summary of its rows, to which more can be added. */
#pragma once

#include "summary/summary.h"

/* Before the solve: sets *kept to `summary`, or to `copy` if solving would alter it. */
purelin_status pl_preserve_summary(purelin_summary *summary, const purelin_options *options,
                                   purelin_summary *copy, purelin_summary **kept,
                                   purelin_error *error);
/* After it: moves that summary to `keep`, as accurate as PL_GRAM_CHECKED would have made it. */
purelin_status pl_keep_summary(purelin_summary *kept, pl_reader *reader, purelin_report *report,
                               purelin_error *error);
