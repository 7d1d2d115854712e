/* Assertions and fixtures that the library's tests share. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "purelin.h"
#include "util/arena.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEST(name) static void name(void **)
#define VALUES(...) ((const double[]){__VA_ARGS__})
#define OPTIONS(...) (&(purelin_options){__VA_ARGS__})

#define assert_close(actual, expected, tolerance)                                                  \
    check_close(actual, expected, tolerance, __FILE__, __LINE__)
/* Twelve digits, or as many decimals below 1. */
#define assert_near(actual, expected)                                                              \
    assert_close(actual, expected, 1e-12 * fmax(fabs((double)(expected)), 1))

void check_close(double actual, double expected, double tolerance, const char *file, int line);

/* Uniform in [-1, 1), from one repeatable stream. */
double random_number(void);
double *random_numbers(size_t count);
/* From -7 to 7, so that sums of their products are exact. */
double *random_integers(pl_arena *arena, size_t count);

/* Row-major inputs and one target. */
purelin_data make_data(const double *x, const double *y, size_t n, size_t m);

/* A fit that must succeed. The report is valid until the next call. */
const purelin_report *fit_or_fail(purelin_data data, const purelin_options *options);
const purelin_report *solve_or_fail(const purelin_summary *summary, const purelin_options *options);
const purelin_model *get_last_model(void);

/* A fit that must fail with `status`, and with `substring` in its message. */
void assert_fit_fails(purelin_data data, const purelin_options *options, purelin_status status,
                      const char *substring);
void assert_message_contains(const purelin_error *error, const char *substring);

/* A summary of the rows, added `batch` at a time. */
purelin_summary *summarize_in_batches(purelin_data data, size_t batch);
purelin_data slice_data(purelin_data data, size_t first, size_t rows);

/* Rows in memory as a source of small chunks. */
typedef struct {
    purelin_source source;
    purelin_data data;
    purelin_schema schema;
    size_t chunk_rows, next, first[8];
} chunked_source;

void open_chunked(chunked_source *rows, purelin_data data, size_t chunk_rows, bool rewinds);
