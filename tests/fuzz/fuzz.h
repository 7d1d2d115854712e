/* What the fuzz targets share. scripts/fuzz runs them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "purelin_table.h"

/* libFuzzer calls this with each input. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition), abort()))

/* Whether a call succeeded. A failure must have a message, and must not be PURELIN_NO_MEMORY. */
static inline bool check_status(purelin_status status, purelin_error *error)
{
    REQUIRE(status != PURELIN_NO_MEMORY && (!status || error->message[0]));
    error->message[0] = '\0';
    return !status;
}

/* ---- tables.c ---- */

/* Reads the bytes as a data file, with the options that `option_bits` select. */
void read_table(const uint8_t *bytes, size_t size, unsigned option_bits);
/* The same with these options, whose paths it sets. */
void read_table_with_options(const uint8_t *bytes, size_t size, purelin_table_options options);

/* ---- saved_files.c ---- */

/* A copy of a saved file with the right header length and checksum. The caller frees it. */
char *repair_framing(const uint8_t *bytes, size_t size);
/* Reads all of a model, applies it to synthetic rows, and saves and loads it. */
void exercise_model(const purelin_model *model);
/* Synthetic rows for a schema, valid until the next call. False if it is too large to try. */
bool make_rows(const purelin_schema *schema, purelin_data *data);
