/* Forms a block's products from sparse rows, at the cost of their nonzeros. */
#pragma once

#include "data/block.h"
#include "summary/products.h"

/* The inputs of a sparse block that are summed as dense columns. Only they may have a shift. */
typedef struct {
    size_t m, count;
    const uint32_t *inputs;  /* [count], increasing */
    const uint32_t *indices; /* [m]: each input's index in `inputs`, or `count` */
    size_t other_nonzeros;   /* of the other inputs */
} pl_dense_columns;

/* The result lies in `storage`. False if allocation fails. */
bool pl_find_dense_columns(const pl_block *block, size_t m, pl_buffer *storage,
                           pl_dense_columns *dense);

/* Whether a sparse block is summed faster with all its columns dense. */
bool pl_is_dense_faster(const pl_block *block, size_t m, pl_buffer *storage);

typedef struct {
    pl_products products; /* its x has no columns */
    pl_sparse_rows rows;
    pl_dense_columns dense;
    pl_class_labels labels; /* if it has classes, the products' y has no columns */
} pl_sparse_products;

/* As pl_form_products or pl_form_class_products, in float64. */
purelin_status pl_form_sparse_products(const pl_sparse_products *job, pl_buffer *storage,
                                       pl_buffer *work, purelin_error *error);
