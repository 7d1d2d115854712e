#include "fit/solvers.h"

#include "device/device.h"
#include "online/learner.h"
#include "solve/primal.h"

static const pl_solver SOLVERS[] = {
    {{"auto", "the fastest method that keeps ten digits", false}, PL_RUNS_ON_CUDA, {}},
    {{"cholesky", "the normal equations alone: DSYRK, DGEMV, DPOSV", false},
     PL_NEEDS_FULL_RANK | PL_NEEDS_CORE_BLAS | PL_RUNS_ON_CUDA,
     {PL_PLAIN_CHOLESKY}},
    {{"qr", "Householder QR of the rows, refined", false},
     PL_NEEDS_FULL_RANK | PL_NEEDS_QR_FORM,
     {PL_DUAL_QR, PL_REFINED_QR}},
    {{"svd", "QR, an SVD for the rank, and the minimum-norm weights, refined", false},
     PL_NEEDS_QR_FORM,
     {PL_DUAL_QR, PL_SVD}},
    {{"mixed", "X'X in low precision, refined in doubles: for wide, well-conditioned data", false},
     PL_NEEDS_FULL_RANK | PL_NEEDS_LOW_PRECISION,
     {PL_MIXED}},
    {{"gauss", "Gaussian elimination on the normal equations", false},
     PL_NEEDS_FULL_RANK | PL_NEEDS_CORE_BLAS,
     {PL_GAUSS}},
    {{"cramer", "Cramer's rule on the normal equations: one determinant a weight", false},
     PL_NEEDS_FULL_RANK | PL_NEEDS_CORE_BLAS,
     {PL_CRAMER}},
    {{"cg", "conjugate gradients on the nonzeros, without X'X: for wide, sparse data", false},
     PL_NEEDS_ROWS,
     {}},
    {.about = {"lms", "Widrow-Hoff learning, sample by sample", true}},
    {.about = {"batch-lms", "Widrow-Hoff learning, one update an epoch", true}},
    {.about = {"nlms", "normalised LMS: each step is divided by the sample's square", true}},
    {.about = {"rls", "recursive least squares, which can forget old samples", true}},
};
constexpr size_t SOLVER_COUNT = sizeof SOLVERS / sizeof *SOLVERS;

const purelin_solver *purelin_solver_at(size_t index)
{
    return index < SOLVER_COUNT ? &SOLVERS[index].about : nullptr;
}

static purelin_status find_by_name(const char *name, const pl_solver **solver, purelin_error *error)
{
    for (*solver = SOLVERS; *solver < SOLVERS + SOLVER_COUNT; ++*solver)
        if (!name || strcmp(name, (*solver)->about.name) == 0)
            return PURELIN_OK;
    pl_set_error(error, "there is no solver '%s'; choose from ", name);
    for (size_t i = 0; i < SOLVER_COUNT; i++)
        pl_append_error(error, "%s%s", i ? ", " : "", SOLVERS[i].about.name);
    return PURELIN_BAD_ARGUMENT;
}

static purelin_status check_ridge(const purelin_options *options, bool rewinds,
                                  purelin_error *error)
{
    if ((unsigned)options->ridge_choice > PURELIN_RIDGE_LOO ||
        (options->ridge_count && !options->ridges))
        return PL_BAD_ARGUMENT(error, "ridge_choice is unknown, or ridge_count > 0 without ridges");
    if (!(options->ridge >= 0) || isinf(options->ridge))
        return PL_BAD_ARGUMENT(
            error, "the ridge penalty must be a finite number, 0 or more, not %g", options->ridge);
    for (size_t i = 0; i < options->ridge_count; i++) {
        double ridge = options->ridges[i];
        if (!(options->ridge_choice ? ridge > 0 : ridge >= 0) || isinf(ridge))
            return PL_BAD_ARGUMENT(error, "each ridge penalty must be a finite number, %s, not %g",
                                   options->ridge_choice ? "above 0" : "0 or more", ridge);
    }
    if (options->stats && (options->ridge > 0 || pl_is_penalized(options)))
        return PL_BAD_ARGUMENT(error, "statistics require a ridge penalty of 0");
    if (options->ridge_choice == PURELIN_RIDGE_LOO && !rewinds)
        return PL_BAD_ARGUMENT(
            error, "leave-one-out (loo) needs the rows a second time, which a summary or a "
                   "long pipe cannot give; use gcv");
    return PURELIN_OK;
}

static purelin_status check_capabilities(const pl_solver *solver, const purelin_options *options,
                                         bool rewinds, purelin_error *error)
{
    if ((solver->flags & PL_NEEDS_LOW_PRECISION) && !rewinds)
        return PL_BAD_ARGUMENT(
            error, "the mixed solver needs the rows several times, which a summary or a long "
                   "pipe cannot give");
    if ((solver->flags & PL_NEEDS_LOW_PRECISION) && (options->stats || options->ridge_choice))
        return PL_BAD_ARGUMENT(error, "the mixed solver's precision is too low for statistics, or "
                                      "to choose a ridge; use the default solver");
    if (pl_requests_cuda(options) && !(solver->flags & PL_RUNS_ON_CUDA))
        return PL_BAD_ARGUMENT(
            error, "the solver %s does not run on the device cuda; auto and cholesky do",
            solver->about.name);
    return pl_check_device(options, error);
}

purelin_status pl_find_solver(const purelin_options *options, const purelin_schema *schema,
                              bool rewinds, const pl_solver **solver, purelin_error *error)
{
    purelin_status status = pl_check_reserved(options, error);
    if (!status)
        status = find_by_name(options->solver, solver, error);
    if (!status)
        status = pl_check_rule_options(pl_find_rule(options->solver), options, error);
    if (!status)
        status = check_ridge(options, rewinds, error);
    if (!status)
        status = check_capabilities(*solver, options, rewinds, error);
    if (status || !((*solver)->flags & PL_NEEDS_CORE_BLAS))
        return status;
    size_t min_inputs = 0;
    for (size_t j = 0; j < schema->input_count; j++)
        min_inputs += !schema->inputs || !schema->inputs[j].categorical;
    if ((*solver)->methods[0] == PL_CRAMER)
        status = pl_check_cramer(min_inputs, schema->target_count, error);
    return status ? status : pl_check_width(min_inputs, error);
}

static purelin_status check_absorbed(const pl_solver *solver, const purelin_options *options,
                                     purelin_error *error)
{
    if (solver->about.iterative || (solver->flags & (PL_NEEDS_LOW_PRECISION | PL_NEEDS_ROWS)))
        return PL_BAD_ARGUMENT(
            error, "the solver %s cannot fit the effects of `absorb`; use the default solver",
            solver->about.name);
    if (options->ridge_choice == PURELIN_RIDGE_LOO)
        return PL_BAD_ARGUMENT(error,
                               "leave-one-out (loo) is not available with `absorb`; use gcv");
    return pl_requests_cuda(options)
               ? PL_BAD_ARGUMENT(error, "`absorb` does not run on the device cuda")
               : PURELIN_OK;
}

purelin_status pl_check_solver_rows(const pl_solver *solver, const purelin_options *options,
                                    const purelin_schema *schema, const pl_reader *reader,
                                    purelin_error *error)
{
    if (pl_count_absorbed(schema))
        return check_absorbed(solver, options, error);
    if (!(solver->flags & PL_NEEDS_ROWS))
        return PURELIN_OK;
    if (!reader || reader->remote)
        return PL_BAD_ARGUMENT(error, "the solver cg needs the rows in one process, which a "
                                      "summary or a cluster cannot give");
    if (options->stats || options->ridge_choice)
        return PL_BAD_ARGUMENT(error, "the solver cg forms no X'X, which statistics and the choice "
                                      "of a ridge need; use the default solver");
    return PURELIN_OK;
}
