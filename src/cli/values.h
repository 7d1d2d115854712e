/* Parses the values of options. */
#pragma once

#include "cli/command.h"

typedef enum {
    VALUE_FLAG,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_COUNT,
    VALUE_EPOCHS,
    VALUE_DEGREE,
    VALUE_THREADS,
    VALUE_POSITIVE,
    VALUE_FRACTION,
    VALUE_RIDGE,
    VALUE_SOLVER,
    VALUE_MISSING,
    VALUE_HEADER,
    VALUE_NO_HEADER,
    VALUE_TARGET_FILE,
    VALUE_DELAYS
} value_type;

/* Stores the value in `field`, which is a member of `settings`. Returns nullptr on success, and
 * otherwise describes the expected value, or for a flag names the flag that it contradicts. */
const char *parse_value(value_type type, const char *text, void *field, cli_settings *settings);
