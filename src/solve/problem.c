/* Initializes a problem: the column norms, and the tolerances that define the numerical rank.
 *
 * A direction v is null if |X v| <= sum |v_j| tolerance_j, with X centered. A tolerance is the
 * noise of the arithmetic plus the rounding error of the input's values. The latter is capped at a
 * small fraction of the input's standard deviation: fitting a coarse direction is harmless, and
 * truncating it loses signal. */
#include "solve/problem.h"

/* A value may be a few ulps from the exact one, as a sum of rounded terms is. */
constexpr double ROUNDINGS_PER_VALUE = 4;
constexpr double MAX_TYPE_ROUNDING = 1e-4;
/* R and spreadsheets print 15 digits. A double may not have been printed, so its cap is lower. */
constexpr double PRINTED_ROUNDOFF = 5e-15;
constexpr double MAX_PRINTED_ROUNDING = 1e-6;
/* The relative residual that QR leaves of a dependent column; it grows as sqrt(n) for large n. */
constexpr double QR_NOISE = 1e-14;
constexpr double QR_NOISE_ROWS = 4e6;
/* The n m k up to which a double-double pass takes about 2 microseconds. The fixed cost of a
 * coefficient equals that of PASS_OVERHEAD rows. */
constexpr double SMALL_PROBLEM = 1 << 12;
constexpr size_t PASS_OVERHEAD = 32;
/* Up to this width the primal methods, which refine and find the rank under a ridge, are fast. */
constexpr size_t MAX_NARROW_INPUTS = 16;

/* If a few rows have nearly all the weight, the fit interpolates them, rounding error included, and
 * only the error of the other rows remains. */
static double get_rounding_attenuation(const pl_problem *problem)
{
    constexpr double ORDINARY_WEIGHT_RATIO = 100;
    const pl_moments *moments = problem->moments;
    double total = moments->weight.high;
    if (total > (double)(problem->m + 2) * moments->max_weight)
        return 1;
    return sqrt(
        pl_fmin(moments->min_weight / total * (double)problem->rows * ORDINARY_WEIGHT_RATIO, 1));
}

PL_VECTORIZED static void set_input_tolerances(pl_problem *problem, double min_noise)
{
    const pl_moments *moments = problem->moments;
    const double *norms = problem->norms, *mean = moments->mean, *excess = moments->excess_roundoff;
    double root = sqrt(moments->weight.high), inverse_weight = 1 / moments->weight.high,
           attenuation = get_rounding_attenuation(problem),
           relative_noise = pl_fmax(QR_NOISE, min_noise) *
                            sqrt(pl_fmax((double)problem->rows / QR_NOISE_ROWS, 1)),
           *tolerances = problem->tolerances, *noise = problem->noise;
    size_t m = problem->m;
#pragma omp simd
    for (size_t j = 0; j < m; j++) {
        /* The uncentered norm, within a factor of sqrt(2). */
        double norm = norms[j], offset = fabs(mean[j]),
               magnitude = attenuation * (root * offset + norm);
        double roundoff = sqrt(pl_fmax(PL_ROUNDOFF * PL_ROUNDOFF + excess[j] * inverse_weight, 0)),
               as_double = pl_fmin(roundoff, PL_ROUNDOFF) * magnitude;
        double rounding = pl_fmax(
            pl_fmin(ROUNDINGS_PER_VALUE * roundoff * magnitude, MAX_TYPE_ROUNDING * norm),
            pl_fmin(PRINTED_ROUNDOFF / PL_ROUNDOFF * as_double, MAX_PRINTED_ROUNDING * norm));
        /* {0.1 + 0.2, 0.3} is constant. Doubles in the range of int64 may be exact integers. */
        bool constant =
            (norm <= ROUNDINGS_PER_VALUE * as_double) & ((offset < 0x1p53) | (offset > 0x1p64));
        noise[j] = relative_noise * norm;
        tolerances[j] = constant ? norm : noise[j] + rounding;
    }
}

/* A power inherits the relative rounding of its input, and is itself rounded to a double. */
static void set_power_tolerances(pl_problem *problem, pl_powers powers)
{
    const pl_moments *moments = problem->moments;
    size_t base = powers.first;
    double inherited =
               pl_is_constant(problem, base)
                   ? 1
                   : (problem->tolerances[base] - problem->noise[base]) / problem->norms[base],
           attenuation = get_rounding_attenuation(problem);
    for (size_t p = 1; p < powers.count; p++) {
        size_t j = base + p * powers.step;
        double rounding =
            attenuation * PL_ROUNDOFF *
            pl_hypot(problem->norms[j], sqrt(moments->weight.high) * moments->mean[j]);
        problem->power_errors[j] = rounding / 2;
        problem->noise[j] += ROUNDINGS_PER_VALUE * rounding;
        problem->tolerances[j] = problem->noise[j] + inherited * problem->norms[j];
    }
}

void pl_set_tolerances(pl_problem *problem, double *norms, double min_noise)
{
    double *actual_norms = problem->norms;
    problem->norms = norms;
    set_input_tolerances(problem, min_noise);
    for (size_t i = 0; i < problem->power_count; i++)
        set_power_tolerances(problem, problem->powers[i]);
    problem->norms = actual_norms;
}

static bool list_powers(pl_problem *problem)
{
    const purelin_schema *schema = problem->schema;
    problem->powers =
        pl_arena_calloc(&problem->arena, problem->m / schema->degree, sizeof(pl_powers));
    for (size_t raw = 0, first = 0; problem->powers && raw < schema->input_count; raw++) {
        pl_expansion expansion = pl_get_expansion(schema, raw, PL_MODEL_LEVELS);
        for (size_t tap = 0; !pl_column(schema, raw)->categorical && tap < expansion.taps; tap++)
            problem->powers[problem->power_count++] =
                (pl_powers){first + tap, expansion.taps, expansion.terms};
        first += expansion.terms * expansion.taps;
    }
    return problem->powers;
}

purelin_status pl_problem_init(pl_problem *problem, purelin_summary *summary, pl_reader *reader,
                               const purelin_options *options, pl_execution_context execution,
                               purelin_error *error)
{
    pl_moments *moments = &summary->moments;
    size_t m = moments->m, k = moments->k;
    *problem = (pl_problem){moments,
                            &summary->schema,
                            options,
                            reader,
                            summary->counts.rows,
                            m,
                            k,
                            execution,
                            .constraints = summary->constraints,
                            .is_scattered = summary->was_scattered};
    problem->norms = pl_arena_doubles(&problem->arena, 4 * m + k, 1);
    if (!problem->norms || (problem->schema->degree > 1 && !list_powers(problem)))
        return PL_NO_MEMORY(error);
    problem->is_small =
        (double)(problem->rows + PASS_OVERHEAD) * (double)((m + 2) * k) <= SMALL_PROBLEM;
    problem->unit_sd = 1 / sqrt(moments->weight.high);
    problem->tolerances = problem->norms + m + k;
    problem->noise = problem->tolerances + m;
    problem->power_errors = memset(problem->noise + m, 0, m * sizeof(double));
    pl_compute_norms(moments, problem->norms, problem->execution.threads);
    purelin_matrix norms = purelin_row_major(problem->norms, 1, m + k);
    if (!pl_get_kernel()->all_finite(&norms))
        return PL_NOT_FINITE(error);
    pl_set_tolerances(problem, problem->norms, 0);
    return PURELIN_OK;
}

void pl_exclude_aliased_dummies(pl_problem *problem)
{
    const purelin_schema *schema = problem->schema;
    size_t factor = (size_t)schema->first_baseline_input - 1;
    if (pl_is_penalized(problem->options) || factor >= schema->input_count ||
        !pl_column(schema, factor)->categorical)
        return;
    problem->first_aliased = factor * schema->degree * schema->delay_count + 1;
    problem->aliased_count = schema->delay_count - 1;
    for (size_t j = problem->first_aliased; pl_is_aliased(problem, j); j++)
        problem->tolerances[j] = problem->noise[j] = problem->norms[j];
}

void pl_raise_tolerances(pl_problem *problem)
{
    /* Rounding the weights then moves the predictions by about the inverse of this, or less. */
    constexpr double MIN_ROUNDINGS = 3e3;
    double root = sqrt(problem->moments->weight.high) * get_rounding_attenuation(problem);
    for (size_t j = 0; j < problem->m; j++) {
        double magnitude = problem->norms[j] + root * fabs(problem->moments->mean[j]);
        problem->noise[j] = fmax(problem->noise[j], MIN_ROUNDINGS * PL_ROUNDOFF * magnitude);
        problem->tolerances[j] = fmax(problem->tolerances[j], problem->noise[j]);
    }
    problem->drops_inputs = true;
}

purelin_status pl_summarize_again(pl_problem *problem, pl_accumulation_mode mode,
                                  purelin_error *error)
{
    pl_moments *moments = problem->moments;
    problem->execution.backend = PL_BACKEND_FLOAT64;
    [[gnu::cleanup(pl_summary_clear)]] purelin_summary summary = {};
    purelin_status status =
        pl_summarize(&summary, problem->reader, mode,
                     problem->is_scattered ? PL_BACKEND_EXACT_SCATTER : PL_BACKEND_FLOAT64, error);
    if (!status)
        status = pl_check_same_rows(problem->rows, summary.counts.rows, error);
    if (!status)
        status = pl_summary_prepare(&summary, problem->options, &problem->execution, error);
    if (!status && (summary.moments.m != moments->m || summary.moments.k != moments->k))
        status = PL_BAD_DATA(error, "the data changed while it was being read: its levels differ");
    if (status)
        return status;
    pl_moments_free(moments);
    *moments = summary.moments;
    summary.moments = (pl_moments){};
    problem->row_products = nullptr;
    return PURELIN_OK;
}

purelin_status pl_factor_problem(pl_problem *problem, purelin_error *error)
{
    pl_moments *moments = problem->moments;
    if (!moments->has_gram && (moments->gram_error == 0 || !problem->reader))
        return PURELIN_OK;
    if (problem->exact)
        return pl_factor_exact_gram(problem->exact, SIZE_MAX, moments, &problem->execution, error);
    return problem->reader ? pl_summarize_again(problem, PL_QR, error)
                           : pl_factor_moments(moments, &problem->execution, error);
}

bool pl_is_underdetermined(const pl_problem *problem)
{
    const pl_moments *moments = problem->moments;
    return !moments->has_gram && moments->row_count && moments->row_count < problem->m &&
           (problem->m > MAX_NARROW_INPUTS ||
            !(problem->is_small || pl_is_penalized(problem->options)));
}
