/* A block times a layer. The dense kernel takes the block's x, and each code or nonzero then adds
 * its weights. */
#pragma once

#include "data/block.h"
#include "kernel/kernel.h"

/* outputs = (inputs - shift) weights' + effects + bias, on blocks with PL_MODEL_LEVELS. */
typedef struct {
    size_t inputs, outputs, effect_count;
    /* As in a model: the weights [k][m], the bias [k] and the effects [k][l]. If `transposed`, they
     * are [m][k], [k] and [l][k], so that a nonzero reads adjacent weights. */
    const double *parameters;
    bool transposed;
    /* [m], or nullptr. An input outside x whose shift is not 0 costs as much as a dense one. */
    const double *shift;
} pl_block_layer;

static inline size_t pl_count_parameters(const pl_block_layer *layer)
{
    return layer->outputs * (layer->inputs + 1 + layer->effect_count);
}

static inline const double *pl_get_bias(const pl_block_layer *layer)
{
    return layer->parameters + layer->outputs * layer->inputs;
}

/* `column` counts the inputs, and then the levels of the absorbed ones. */
static inline double pl_get_weight(const pl_block_layer *layer, size_t output, size_t column)
{
    size_t m = layer->inputs, k = layer->outputs;
    return layer
        ->parameters[layer->transposed ? (column + (column >= m)) * k + output
                     : column < m      ? output * m + column
                                       : k * (m + 1) + output * layer->effect_count + column - m];
}

/* Transposes the parameters into `arena`, if the source's codes or nonzeros repay that. Returns the
 * floating-point operations for each row. Check the arena. */
double pl_prepare_layer(pl_arena *arena, pl_block_layer *layer, const purelin_schema *schema,
                        const purelin_source *source);

/* The part of the layer that takes the block's x. A workspace serves only one layer. False if
 * allocation fails. */
bool pl_get_dense_layer(const pl_block_layer *layer, const pl_block *block,
                        pl_block_workspace *workspace, pl_layer *dense);

/* Writes [rows][outputs]. If one is not finite it fails with PL_NOT_FINITE, unless
 * `allows_nonfinite`. */
purelin_status pl_multiply_block(const pl_block_layer *layer, const pl_block *block,
                                 bool allows_nonfinite, pl_block_workspace *workspace,
                                 double *outputs, purelin_error *error);
