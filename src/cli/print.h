/* Results as text tables. Large ones are abridged, unless `full`. */
#pragma once

#include <stdio.h>

#include "purelin.h"

void print_model(FILE *out, const purelin_model *model, bool full);
/* The raw columns that a model reads, and how it encodes them. */
void print_columns(FILE *out, const purelin_model *model, bool full);
void print_scores(FILE *out, const purelin_model *model, const purelin_scores *scores, bool full);
