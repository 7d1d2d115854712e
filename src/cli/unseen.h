/* Records levels that a model has not seen, so that a note can name one for each input. */
#pragma once

#include "purelin.h"

/* Sets the callback options->unseen_level, and its context. */
void record_unseen_levels(const purelin_model *model, purelin_options *options);
void print_unseen_levels(const purelin_model *model, const purelin_options *options);
