/* The option --effects: a model's fixed effects as CSV or TSV, one row for each level. */
#pragma once

#include "cli/command.h"

/* Fails if the option is given, and the model has no effects or the path names another format. */
purelin_status check_effects_option(const cli_settings *settings, bool has_effects,
                                    purelin_error *error);
/* Does nothing without the option. */
purelin_status write_effects(const cli_settings *settings, const purelin_model *model,
                             purelin_error *error);
