#pragma once

#include "util/error.h"

/* Whether any output has a ridge penalty above 0. */
static inline bool pl_is_penalized(const purelin_options *options)
{
    bool penalized = options->ridge_choice || (!options->ridge_count && options->ridge > 0);
    for (size_t i = 0; !penalized && i < options->ridge_count; i++)
        penalized = options->ridges[i] > 0;
    return penalized;
}

/* Writes the given penalty of each of k outputs. */
static inline purelin_status pl_copy_ridges(const purelin_options *options, size_t k,
                                            double *ridges, purelin_error *error)
{
    if (options->ridge_count && options->ridge_count != k)
        return PL_BAD_ARGUMENT(error, "%zu ridge penalties were given for %zu outputs",
                               options->ridge_count, k);
    for (size_t c = 0; c < k; c++)
        ridges[c] = options->ridge_count ? options->ridges[c] : options->ridge;
    return PURELIN_OK;
}

/* Rejects an option of a later release, rather than ignore it. */
static inline purelin_status pl_check_reserved(const purelin_options *options, purelin_error *error)
{
    for (size_t i = 0; i < sizeof options->reserved / sizeof *options->reserved; i++)
        if (options->reserved[i])
            return PL_FAIL(
                error, PURELIN_BAD_ARGUMENT,
                "a reserved field of purelin_options is nonzero; zero-initialise the struct");
    return PURELIN_OK;
}
