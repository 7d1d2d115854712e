#pragma once

#include "util/number.h"

/* Writes the same text as pl_format_number, unterminated, and returns its end. Faster for
 * magnitudes from 0.002 to 1e8. */
char *format_decimal(double value, char text[PL_NUMBER_TEXT_SIZE]);
