/* Residuals in double-double, where the terms of a prediction cancel so that doubles lose them. */
#pragma once

#include "model/layer.h"

/* One output's weighted sums over a block: of its squared residuals, and of its residuals. */
typedef struct {
    pl_dd loss, residual;
} pl_block_loss;

/* Takes each output's sums from doubles, and replaces those that doubles did not resolve. `scratch`
 * holds a double for each column of x, and two for each output. False if allocation fails. */
bool pl_resolve_losses(const pl_block_layer *layer, const pl_block *block,
                       pl_block_workspace *workspace, double *scratch, pl_block_loss *losses);
