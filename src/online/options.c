/* The rules' names, and the options that go with each. */
#include <math.h>
#include <string.h>

#include "online/learner.h"

static const char *const NAMES[] = {
    [PL_LMS] = "lms", [PL_BATCH_LMS] = "batch-lms", [PL_NLMS] = "nlms", [PL_RLS] = "rls"};

const char *pl_get_rule_name(pl_rule rule)
{
    return NAMES[rule];
}

pl_rule pl_find_rule(const char *name)
{
    for (pl_rule rule = PL_LMS; name && rule <= PL_RLS; rule++)
        if (strcmp(name, NAMES[rule]) == 0)
            return rule;
    return PL_NO_RULE;
}

purelin_status pl_check_rule_options(pl_rule rule, const purelin_options *options,
                                     purelin_error *error)
{
    if (options->forget != 0 && rule != PL_RLS)
        return PL_BAD_ARGUMENT(error, "the option forget requires the solver rls");
    const char *iterative = options->rate != 0   ? "rate"
                            : options->epochs    ? "epochs"
                            : options->goal != 0 ? "goal"
                                                 : nullptr;
    if (!rule && iterative)
        return PL_BAD_ARGUMENT(
            error, "the option %s requires the solver lms, batch-lms, nlms or rls", iterative);
    bool ridge = options->ridge != 0 || options->ridge_choice || options->ridge_count;
    const char *direct = ridge             ? "ridge"
                         : options->stats  ? "stats"
                         : options->refine ? "refine"
                                           : nullptr;
    if (rule && direct)
        return PL_BAD_ARGUMENT(error,
                               "the option %s requires a direct solver, such as auto (got %s)",
                               direct, NAMES[rule]);
    if (!(options->rate >= 0) || isinf(options->rate))
        return PL_BAD_ARGUMENT(error, "rate must be finite and above 0 (got %g)", options->rate);
    if (!(options->goal >= 0) || isinf(options->goal))
        return PL_BAD_ARGUMENT(error, "goal must be a finite MSE, 0 or more (got %g)",
                               options->goal);
    if (!(options->forget >= 0 && options->forget <= 1))
        return PL_BAD_ARGUMENT(error, "forget must be above 0 and at most 1 (got %g)",
                               options->forget);
    return PURELIN_OK;
}
