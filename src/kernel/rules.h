/* The state of the online learning rules, which update the weights after each sample. */
#pragma once

#include "kernel/kernel.h"
#include "util/arena.h"

typedef enum { PL_NO_RULE, PL_LMS, PL_BATCH_LMS, PL_NLMS, PL_RLS } pl_rule;

/* A sample's power is the fraction of its error that a rate of 1 would remove: s |x|^2 for LMS,
 * and s for NLMS. A step overshoots, and leaves a larger error, where rate * power > 2. */
typedef struct {
    double max_power, power; /* `power` is a sum over the samples, like those below */
    double weight, target_squares;
    size_t learned;
    size_t skipped; /* samples with a NaN, or with an infinite target or weight */
    bool overflowed;
} pl_sample_stats;

/* The safe rate is this over max_power: stable, with a margin that averages out noise. */
constexpr double PL_SAFE_STEP = 0.5;

struct pl_adaptive {
    pl_rule rule;
    size_t inputs, outputs;
    bool bias;        /* a further input, which is always 1 */
    bool limits_rate; /* keeps the rate safe for every sample so far */
    double rate;      /* for RLS, the variance that each weight starts with */
    double forget;
    pl_affine_transform input_transform, target_transform;

    /* The state. All of it starts as zeros, except that the variances start at `rate`. */
    pl_sample_stats stats;
    double *weights; /* [outputs][pl_weight_stride], the bias after the inputs */
    double *losses;  /* [outputs]: the sum of s e^2, each e taken before its update */
    double *variances, *peaks, *factor; /* RLS: two of pl_weight_stride, and pl_factor_size */
};

static inline size_t pl_weight_stride(size_t inputs)
{
    return pl_round_up(inputs + 1, PL_PAD);
}

static inline size_t pl_factor_size(size_t inputs)
{
    return pl_weight_stride(inputs) * (pl_weight_stride(inputs) + PL_PAD) / 2;
}

struct pl_samples {
    purelin_matrix x, y;
    const double *weights; /* nullptr: ones */
    double *outputs;       /* [rows][outputs], each before its update; or nullptr */
};
