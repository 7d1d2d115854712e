/* The one table of options, which the parser and the help both read. */
#pragma once

#include "cli/command.h"

/* The help's list of the options that the command accepts. */
void print_options(const command *selected);

/* Replaces the option fields that a library message names in backquotes by their flags. */
const char *substitute_flags(const char *message);

/* argv[0] is the command's name. */
purelin_status parse_options(const command *selected, int argc, char **argv, cli_settings *settings,
                             purelin_error *error);
