/* Training by an iterative rule, until a stopping criterion holds. */
#pragma once

#include "online/epoch.h"
#include "solve/export_solution.h"

/* Replaces the direct solution in the model by the rule's, and reports how far apart they are.
 * The learner is zeroed, or has run its first epoch. Free its arena after any status. */
purelin_status pl_train(pl_problem *problem, pl_learner *learner, purelin_model *model,
                        purelin_error *error);

/* Continues from the first epoch without a summary, and reads the rows again for each MSE. */
purelin_status pl_train_by_scoring(pl_reader *reader, size_t rows, pl_learner *started,
                                   purelin_model *model, purelin_error *error);
