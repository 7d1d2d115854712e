/* Which factors of a scattered summary are eliminated. */
#pragma once

#include "fit/plan.h"

/* Solves by elimination if the summary has absorbed inputs, or listed factors that are faster to
 * eliminate. Otherwise leaves the model nullptr. `reader` is nullptr if the rows cannot be read
 * again. */
purelin_status pl_try_elimination(purelin_summary *summary, const pl_plan *plan, pl_reader *reader,
                                  pl_progress *progress, purelin_model **model,
                                  purelin_error *error);
