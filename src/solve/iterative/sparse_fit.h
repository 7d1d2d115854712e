/* Fits by conjugate gradients on the nonzeros of the rows, without a Gram matrix. */
#pragma once

#include "model/model.h"
#include "summary/summary.h"

/* Reads the rows once, into memory. `summary` is zeroed, and receives the schema and the row
 * counts, but no moments. The model has everything that pl_solve_directly fills in, and the
 * standard deviations. Fails with PURELIN_UNSOLVED if the iterations do not converge within
 * `max_flops`, the operations of a matrix product that takes as long, which may be infinite.
 * Without rows there is no model. Free the model even if it fails. */
purelin_status pl_fit_by_cg(pl_reader *reader, double max_flops, purelin_summary *summary,
                            purelin_model **model, purelin_error *error);
