/* --report: a self-contained HTML page without scripts. */
#pragma once

#include "cli/command.h"

/* Makes further passes over `table`, if it is not null and can rewind. */
purelin_status write_report(const cli_settings *settings, const purelin_model *model,
                            const purelin_table *table, purelin_error *error);
