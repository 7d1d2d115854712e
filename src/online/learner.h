/* A rule and its state: what training and the filter share. */
#pragma once

#include "data/block.h"
#include "kernel/rules.h"
#include "model/model.h"
#include "pass/reader.h"

/* A rule's coordinate frame: each input less its shift, times its scale; or, with a whitening
 * matrix, `inputs` combinations of the shifted inputs. nullptr arrays are the identity. */
typedef struct {
    size_t m, k, inputs;
    const double *shift;     /* [m + k] */
    const double *scale;     /* [m] */
    const double *whitening; /* [inputs][m] */
} pl_frame;

typedef struct {
    pl_frame frame;
    pl_adaptive layer;
    size_t state_size; /* of the layer's arrays, which are contiguous from its weights on */
    pl_arena arena;
    double *work, *whitened;
} pl_learner;

/* Starts from zeros, at options->rate, or else at `default_rate` limited to the safe rate. The
 * frame's arrays must outlive the learner. Free the arena even on failure. */
purelin_status pl_learner_init(pl_learner *learner, const purelin_options *options, pl_frame frame,
                               double default_rate, purelin_error *error);

/* A skipped sample is PL_NOT_FINITE, unless `allow_missing`. The caller checks for divergence. */
purelin_status pl_learn_samples(pl_learner *learner, const pl_samples *samples, bool allow_missing,
                                purelin_error *error);

/* The current rate, and one at which no sample so far would have overshot. */
double pl_get_current_rate(const pl_learner *learner);
double pl_get_safe_rate(const pl_learner *learner);

bool pl_learner_is_finite(const pl_learner *learner);

/* Writes the weights and biases, in the user's units. */
void pl_export_weights(const pl_learner *learner, purelin_model *model);

/* Fills in the report fields that every rule has. False if allocation fails. */
bool pl_report_epochs(purelin_model *model, pl_rule rule, double rate, const double *history,
                      size_t epochs, const char *stopped);

/* Marks as unknown the report fields that require a summary. */
void pl_report_no_summary(purelin_model *model);

/* A rule has diverged once its MSE is this many times that of weights of zero. */
constexpr double PL_DIVERGENCE_RATIO = 100;

purelin_status pl_fail_diverged(pl_rule rule, double rate, double safe_rate, purelin_error *error);

/* ---- options.c ---- */

const char *pl_get_rule_name(pl_rule rule);
/* PL_NO_RULE if the name is not a rule's. */
pl_rule pl_find_rule(const char *name);

/* Rejects options that do not apply to `rule`, or with PL_NO_RULE to a direct solver. */
purelin_status pl_check_rule_options(pl_rule rule, const purelin_options *options,
                                     purelin_error *error);
