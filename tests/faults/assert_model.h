#pragma once

#include "purelin.h"

/* Every field of the reports, bit for bit, and all of the schemas. */
void assert_same_model(const purelin_model *actual, const purelin_model *expected);
