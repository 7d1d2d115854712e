/* The encoder converts one worker's batches to blocks, both for fitting and for predicting. Plain
 * numbers pass through as views. Otherwise it drops the rows with missing cells, and forms powers
 * and delays, a block at a time. Levels stay indices. */
#pragma once

#include "data/block.h"
#include "data/decoder.h"
#include "data/delay_buffer.h"
#include "data/sparse_decoder.h"
#include "runtime/progress.h"

/* What a consumer needs of its blocks. */
typedef struct {
    /* With PL_ALL_LEVELS, a block's schema is this one plus the levels that its worker has read. */
    const purelin_schema *schema;
    pl_coding coding;
    bool is_plain;       /* the schema is known to be plain, which avoids an O(m) check */
    bool skips_targets;  /* and the row weights */
    bool keeps_all_rows; /* a row with a missing cell or too little history has NaN */
    bool accepts_codes;  /* otherwise it gets what pl_densify_block gives */
    bool accepts_sparse; /* otherwise CSR is decoded to dense rows, as it is for powers or delays */
    bool needs_low_halves;
    bool single_block; /* each dense batch is one block */

    void *context;
    purelin_status (*consume)(void *context, size_t worker, const pl_block *block,
                              purelin_error *error);
} pl_block_consumer;

typedef struct {
    const pl_block_consumer *consumer;
    pl_progress *progress;
    pl_decoder decoder;
    bool plain_inputs;
    pl_delay_buffer history;
    pl_sparse_decoder sparse;
    pl_buffer row_indices, columns, dummies;
} pl_encoder;

/* Takes an encoder that is zero but for its decoder's worker and callback_lock. Free the encoder
 * even if it fails. */
purelin_status pl_encoder_init(pl_encoder *encoder, const pl_block_consumer *consumer,
                               const purelin_source *source, pl_progress *progress,
                               purelin_error *error);
void pl_encoder_free(pl_encoder *encoder);

/* Passes the slice that the decoder is bound to, as blocks, to the consumer. */
purelin_status pl_encode_batch(pl_encoder *encoder, purelin_error *error);

/* The type that a raw input's values were rounded to. */
purelin_type pl_get_precision(const pl_block *block, size_t input);

/* Whether the inputs are all stored as doubles of full precision, by a fast, conservative test. */
bool pl_has_double_inputs(const pl_block *block);
