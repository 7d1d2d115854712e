/* The classes that a classifier chooses, where its outputs are not needed. */
#pragma once

#include "model/layer.h"
#include "pass/sums.h"

/* The most rows that pl_classify_rows takes. */
constexpr size_t PL_CLASSIFIED_ROWS = 16 * PL_INT16_ROWS;

/* Writes what pl_choose_class gives for each row's outputs. It uses the state's memory. */
purelin_status pl_classify_rows(const pl_block_layer *layer, const pl_block *block,
                                pl_sum_state *state, size_t *classes, purelin_error *error);
