/* Bounds the least eigenvalue, which turns residuals into errors.
 *
 * A solve's own Ritz values miss an eigenvalue that its right-hand side barely excites. The probe
 * solves for targets of 0 from random weights, so that its error is visible: whatever remains lies
 * along eigenvalues that the iteration did not find. Refinement then either removes the remainder,
 * or shows that it is a null vector.
 *
 * Conjugate gradients minimize |w|_M among the solutions. That is the minimum of |w| if M is
 * constant on the dependent columns, which are those where a random null vector is not 0. Where
 * that would cost many iterations, M stays, and damping makes the solution unique. */
#include "solve/iterative/normal_equations.h"
#include "util/random.h"

#include "util/norm.h"

/* The ridge proves a bound. Down to this for each output, the extra digits that it demands cost
 * less than a probe. */
constexpr double MIN_PROVEN_BOUND = 1e-3;

/* The start has a component of about 1 along each eigenvector, so this is also the probability that
 * an eigenvalue goes unnoticed. */
constexpr double MAX_REMAINDER = 1e-5;

/* Refinement needs the products' rounding errors to be well below the least eigenvalue. */
constexpr double MIN_EIGENVALUE = 1e-13;

/* A later round reduces the gradient by this, which stays above the rounding of a singular system.
 */
constexpr double ROUND_REDUCTION = 1e-9;
constexpr size_t MAX_ROUNDS = 8;

/* |Xc v| / |v|_M is below the first for a dependence that holds up to rounding, as in problem.c.
 * Below the second, the dependence is as good as exact. */
constexpr double RANK_TOLERANCE = 2e-14;
constexpr double EXACT_DEPENDENCE = 1e-20;

/* An entry of a null vector is not 0 if it exceeds its error bound by this factor. */
constexpr double SUPPORT_MARGIN = 100;

/* Damping costs a few solves, and iterations for each distinct eigenvalue that it gives to the null
 * space. That pays where the dependent columns' diagonal spans more than this ratio, */
constexpr double MIN_DAMPED_SPREAD = 1e3;
/* and they are many more than the null vectors. */
constexpr double MAX_DAMPED_NULL_SHARE = 0.1;
/* Each damped solve multiplies the error by at most the first, or if the damping would then be too
 * small to resolve, by up to the second. */
constexpr double DAMPED_CONTRACTION = 1e-5;
constexpr double MAX_DAMPED_CONTRACTION = 1e-2;

static void draw_weights(pl_panel *panel)
{
    uint64_t random_state = 0;
    const pl_design *design = panel->equations->context->design;
    for (size_t j = 0; j < design->size; j++)
        panel->step[j] =
            pl_draw_probe_value(&random_state) * sqrt(panel->equations->inverse_diagonal[j]);
    pl_apply_step(panel);
}

static bool is_dependent(const pl_normal_equations *equations, const double *null_vector, size_t j)
{
    double error = pl_fmax(equations->null_norm, EXACT_DEPENDENCE) *
                   sqrt(equations->inverse_diagonal[j] / equations->eigenvalue_bound);
    return fabs(null_vector[j]) > SUPPORT_MARGIN * error;
}

/* The null vector's squared norm in M estimates the dimension of the null space. */
static void handle_dependence(pl_normal_equations *equations, const double *null_vector,
                              double nullity)
{
    size_t size = equations->context->design->size, count = 0;
    double *inverses = equations->inverse_diagonal, min_inverse = INFINITY, max_inverse = 0,
           max_of_all = 0, bound = equations->eigenvalue_bound;
    for (size_t j = 0; j < size; j++) {
        max_of_all = pl_fmax(inverses[j], max_of_all);
        if (is_dependent(equations, null_vector, j)) {
            min_inverse = pl_fmin(inverses[j], min_inverse);
            max_inverse = pl_fmax(inverses[j], max_inverse);
            count++;
        }
    }
    double spread = max_inverse / min_inverse, unscaled_bound = bound / max_of_all,
           damping =
               pl_fmax(DAMPED_CONTRACTION * unscaled_bound, 10 * MIN_EIGENVALUE / min_inverse);
    if (spread > MIN_DAMPED_SPREAD && nullity < MAX_DAMPED_NULL_SHARE * (double)count &&
        damping < MAX_DAMPED_CONTRACTION * unscaled_bound &&
        equations->null_norm <= EXACT_DEPENDENCE) {
        equations->null_norm = 0;
        equations->damping = damping;
        equations->damping_gain = damping * (1 + sqrt(spread)) / bound;
        equations->eigenvalue_bound = damping * min_inverse / 2;
        return;
    }
    for (size_t j = 0; j < size; j++)
        if (is_dependent(equations, null_vector, j))
            inverses[j] = min_inverse;
    equations->eigenvalue_bound /= spread;
    equations->is_singular = true;
}

/* Refines until the remainder is negligible or stops changing. */
static purelin_status reduce_remainder(pl_panel *panel, double *remainder, purelin_error *error)
{
    pl_normal_equations *equations = panel->equations;
    pl_cg_column column = {.tolerance = MAX_REMAINDER / 2};
    double previous_norm = INFINITY, gradient_norm = 0, gap = 0;
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        if (round < 2)
            pl_update_gradient(panel);
        pl_compute_panel_norms(panel, panel->gradient, true, &gradient_norm);
        column.rhs_noise = round ? ROUND_REDUCTION * gradient_norm : 0;
        purelin_status status = pl_correct_weights(panel, &column, &gap, error);
        if (status)
            return status;
        equations->min_eigenvalue = column.min_eigenvalue;
        equations->max_eigenvalue = column.max_eigenvalue;
        equations->null_norm = sqrt(pl_get_residual_square(panel, 0));
        pl_compute_panel_norms(panel, panel->weights, false, remainder);
        if (*remainder <= MAX_REMAINDER || equations->null_norm <= EXACT_DEPENDENCE ||
            equations->null_norm > previous_norm / 2 || column.min_eigenvalue < MIN_EIGENVALUE)
            break;
        previous_norm = round ? equations->null_norm : INFINITY;
        column.tolerance = 0;
        if (!panel->is_exact)
            pl_make_panel_exact(panel);
    }
    return PURELIN_OK;
}

/* Probes with the given ridge, which may be less than that of the equations. */
static purelin_status run_probe(pl_normal_equations *equations, double ridge, size_t max_iterations,
                                purelin_error *error)
{
    /* One nearly null direction must not hide among many exact ones. */
    constexpr double MAX_NULL_SCALE = 10;
    pl_normal_equations probed = *equations;
    probed.ridge = ridge;
    pl_panel panel;
    double remainder = 0;
    purelin_status status =
        pl_panel_init(&panel, &probed, nullptr, 0) ? PURELIN_OK : PL_NO_MEMORY(error);
    if (!status) {
        panel.max_iterations = pl_min(max_iterations, panel.max_iterations);
        draw_weights(&panel);
        status = reduce_remainder(&panel, &remainder, error);
    }
    bool is_definite = remainder <= MAX_REMAINDER,
         is_null =
             ridge == 0 && probed.null_norm <= RANK_TOLERANCE * pl_fmin(remainder, MAX_NULL_SCALE);
    if (!status && !(probed.min_eigenvalue >= MIN_EIGENVALUE && (is_definite || is_null)))
        status = pl_report_divergence(&panel, error);
    if (!status) {
        probed.ridge = equations->ridge;
        probed.eigenvalue_bound = probed.min_eigenvalue / 2;
        if (is_definite)
            probed.null_norm = 0;
        else
            handle_dependence(&probed, panel.weights, remainder * remainder);
        *equations = probed;
    }
    pl_arena_free(&panel.arena);
    return status;
}

/* Whether there are many null vectors, to which the ridge gives eigenvalues that are too small and
 * too various to resolve quickly. */
static bool has_weakly_penalized_null_space(const pl_normal_equations *equations)
{
    constexpr double WEAK_RIDGE = 0.03; /* of a column's square; it takes about 250 iterations */
    const pl_design *design = equations->context->design;
    size_t count = 0;
    for (size_t j = 0; j < design->size; j++)
        count += equations->ridge < WEAK_RIDGE * design->squares[j];
    return count > design->store.rows;
}

purelin_status pl_bound_eigenvalues(pl_normal_equations *equations, size_t output_count,
                                    purelin_error *error)
{
    double ridge = equations->ridge, max_square = equations->context->design->max_square,
           proven_bound = max_square > 0 ? ridge / (max_square + ridge) : 1;
    purelin_status status = PURELIN_OK;
    if (proven_bound < MIN_PROVEN_BOUND * (double)pl_min(output_count, PL_MAX_PANEL_WIDTH)) {
        constexpr size_t MAX_TRIAL_ITERATIONS = 1000; /* the ridge may be what makes it converge */
        status = ridge > 0 && has_weakly_penalized_null_space(equations)
                     ? run_probe(equations, 0, MAX_TRIAL_ITERATIONS, error)
                     : PURELIN_UNSOLVED;
        if (status == PURELIN_UNSOLVED)
            status = run_probe(equations, ridge, SIZE_MAX, error);
        if (status == PURELIN_UNSOLVED && ridge > 0)
            status = run_probe(equations, 0, SIZE_MAX, error);
    }
    equations->eigenvalue_bound = pl_fmax(equations->eigenvalue_bound, proven_bound);
    return status;
}
