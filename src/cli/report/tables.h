/* The report's tables. */
#pragma once

#include <stdio.h>

#include "purelin.h"

/* Output i's weights, each with a bar on a common scale. */
void write_weights_table(FILE *out, const purelin_report *report, size_t i);
void write_confusion_table(FILE *out, const purelin_report *report);
