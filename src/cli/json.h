/* Results as JSON. Numbers read back exactly, and an undefined one is null. */
#pragma once

#include <stdio.h>

#include "purelin.h"

/* A null pointer is written as null. */
void json_write_string(FILE *out, const char *text);
void json_write_number(FILE *out, double value);
/* One object, with a line for each of at least one field. */
void json_write_fields(FILE *out, const purelin_field *fields, size_t count);
void json_write_model(FILE *out, const purelin_model *model);
