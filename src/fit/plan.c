/* The policy of a fit. pl_make_plan, at the end, states all of it; the rest estimates costs, in
 * flops for each cell of the data. */
#include "fit/plan.h"

#include "device/device.h"
#include "online/epoch.h"
#include "solve/iterative/row_store.h"
#include "solve/mixed.h"
#include "solve/primal.h"
#include "util/limits.h"

constexpr double CONVERSION_COST = 30;  /* to a lower precision */
constexpr double LANE_READ_COST = 4.5;  /* from memory, for each lane of a vector, */
constexpr double CORES_PER_CHANNEL = 4; /* and more if more cores than this share the bandwidth */
constexpr size_t SAMPLE_ROWS_PER_INPUT = 2;
/* Past this size, a dense factorization costs more than eliminating the large factors. */
constexpr size_t MAX_DENSE_INPUTS = 1000;

typedef struct {
    double rows, m, k, read_cost;
} data_shape;

/* The cost of a mixed-precision fit, relative to that of a summary in doubles. */
static double estimate_mixed_cost(data_shape shape, const pl_precision *precision,
                                  pl_singular_range sigma)
{
    if (!pl_exceeds_rounding(precision, sigma) ||
        (precision->backend == PL_BACKEND_BFLOAT16 && !pl_has_bfloat16(pl_get_kernel())))
        return INFINITY;
    double contraction = pl_estimate_contraction(precision, sigma, shape.rows, shape.m),
           passes = ceil(log(16 * PL_ROUNDING) / log(contraction)) - 1,
           pass_cost = fmax(shape.read_cost, 12 + 5 * shape.k);
    return (shape.m / precision->speed + CONVERSION_COST + 3 * shape.k + passes * pass_cost) /
           (shape.m + 2 * shape.k);
}

/* The extreme singular values of independent columns of norm 1 (Marchenko-Pastur). */
static pl_singular_range get_ideal_range(double rows, double m)
{
    return (pl_singular_range){1 - sqrt(m / rows), 1 + sqrt(m / rows)};
}

/* Predicts the extreme singular values from evenly spaced rows. The minimum is 0 if the sample
 * rules out mixed precision. */
static purelin_status sample_singular_range(const pl_reader *reader, data_shape shape,
                                            pl_singular_range *sigma, purelin_error *error)
{
    purelin_data data;
    pl_get_plain_matrices(reader, &data);
    data.schema = reader->source->schema;
    data.has_missing = false;
    size_t rows = SAMPLE_ROWS_PER_INPUT * (size_t)shape.m, step = data.x.rows / rows;
    purelin_matrix *views[] = {&data.x, &data.y, &data.row_weights};
    for (size_t v = 0; v < 3; v++) {
        views[v]->rows = rows;
        views[v]->row_stride *= (ptrdiff_t)step;
    }
    purelin_options options = {.threads = reader->threads,
                               .no_bias = reader->progress.options->no_bias};
    pl_execution_context execution = {.threads = reader->threads};
    [[gnu::cleanup(pl_reader_close)]] pl_reader sampler;
    [[gnu::cleanup(pl_summary_clear)]] purelin_summary summary = {};
    pl_problem problem = {};
    pl_solution solution = {.problem = &problem};
    purelin_source source = {.resident = &data};
    purelin_status status = pl_reader_open(&sampler, &source, nullptr, true, &options, error);
    if (!status)
        status = pl_summarize(&summary, &sampler, PL_GRAM, PL_BACKEND_FLOAT32, error);
    if (!status)
        status = pl_summary_prepare(&summary, &options, &execution, error);
    if (!status)
        status = pl_problem_init(&problem, &summary, nullptr, &options, execution, error);
    if (!status && summary.moments.has_gram && pl_fits_float32(&problem))
        status = pl_solve_cholesky(&solution, error);
    *sigma = (pl_singular_range){0, 1};
    if (solution.method && pl_exceeds_rounding(&pl_float32_precision, solution.sigma)) {
        pl_singular_range sampled = get_ideal_range((double)rows, shape.m),
                          full = get_ideal_range(shape.rows, shape.m);
        *sigma = (pl_singular_range){fmin(solution.sigma.min / sampled.min, 1) * full.min,
                                     fmax(solution.sigma.max / sampled.max, 1) * full.max};
    }
    pl_arena_free(&solution.arena);
    pl_arena_free(&problem.arena);
    return status == PURELIN_NO_MEMORY ? status : PURELIN_OK; /* the full pass reports bad rows */
}

/* Sets the backend to the cheaper low precision, if its relative cost is at most `max_cost`. */
static purelin_status choose_precision(const pl_reader *reader, data_shape shape, double max_cost,
                                       pl_gram_backend *backend, purelin_error *error)
{
    constexpr double MAX_SAMPLE_COST = 0.25; /* it is wasted if the fit stays in doubles */
    pl_singular_range sigma = get_ideal_range(shape.rows, shape.m);
    double sample_cost = (SAMPLE_ROWS_PER_INPUT * (shape.m / 2 + CONVERSION_COST) + shape.m / 3 +
                          4 * CONVERSION_COST) /
                         shape.rows,
           min_cost = fmin(estimate_mixed_cost(shape, &pl_float32_precision, sigma),
                           estimate_mixed_cost(shape, &pl_bfloat16_precision, sigma));
    if (isfinite(max_cost) && (min_cost + sample_cost > max_cost || sample_cost > MAX_SAMPLE_COST))
        return PURELIN_OK;
    purelin_status status = sample_singular_range(reader, shape, &sigma, error);
    double float32_cost = estimate_mixed_cost(shape, &pl_float32_precision, sigma),
           bfloat16_cost = estimate_mixed_cost(shape, &pl_bfloat16_precision, sigma);
    if (fmin(float32_cost, bfloat16_cost) <= max_cost)
        *backend = bfloat16_cost < float32_cost ? PL_BACKEND_BFLOAT16 : PL_BACKEND_FLOAT32;
    return status;
}

/* Whether scoring each epoch by another pass costs less than a summary, at m flops a cell. */
static bool is_scoring_cheaper(const purelin_source *source, size_t epochs)
{
    constexpr double SCORING_COST = 32;
    constexpr double MIN_SUMMARY_FLOPS = 1e8; /* a millisecond, which its diagnostics are worth */
    const purelin_schema *schema = source->schema;
    double m =
        (double)(schema->input_count * pl_max(schema->degree, 1) * pl_max(schema->delay_count, 1));
    return ((double)epochs - 1) * source->read_cost + SCORING_COST < m &&
           (double)source->rows * m * m > MIN_SUMMARY_FLOPS;
}

/* The flops that conjugate gradients may take on sparse rows: 0 where the direct solve is likely to
 * be faster, and otherwise what that would cost. */
static double choose_cg_budget(const purelin_source *source, bool is_penalized)
{
    constexpr double PRODUCT_COST = 40; /* of two nonzeros */
    constexpr double ENTRY_COST = 600;  /* of the Gram matrix, apart from its factorization */
    constexpr double NONZERO_BYTES = 16;
    constexpr double TYPICAL_ITERATIONS = 60;
    /* What the direct solve's rank and notes are worth. They matter less under a penalty. */
    double negligible_flops = is_penalized ? 5e7 : 3e8;
    constexpr size_t MAX_STREAMED_INPUTS = 4096; /* of a Gram matrix for any number of rows */
    size_t inputs = source->schema->input_count;
    double n = (double)source->rows, m = (double)inputs, nonzeros = n * source->row_nonzeros,
           k = fmax((double)pl_output_count(source->schema, PL_MODEL_LEVELS), 1);
    if (!source->rewinds)
        return inputs > MAX_STREAMED_INPUTS ? INFINITY : 0;
    if (pl_check_size(source->rows, inputs, nullptr))
        return INFINITY;
    double q = fmin(n, m),
           direct_flops = q * q * (q / 3 + 2 * k) + ENTRY_COST * q * m +
                          (n < m ? n * n * m : PRODUCT_COST * nonzeros * source->row_nonzeros / 2),
           iteration_flops = pl_estimate_entry_flops(nonzeros + n, k);
    bool is_direct = direct_flops < negligible_flops + TYPICAL_ITERATIONS * iteration_flops ||
                     NONZERO_BYTES * nonzeros > (double)pl_get_memory_limit() / 2;
    return is_direct ? 0 : direct_flops;
}

/* Whether exact products cost little beside the reading, or beside the solve. */
static bool are_exact_products_cheap(const purelin_source *source)
{
    constexpr double EXACT_PRODUCT_COST = 16;
    constexpr double NEGLIGIBLE_FLOPS = 1e6;
    double columns = (double)pl_list_numeric_columns(source->schema, PL_ALL_LEVELS, nullptr);
    return EXACT_PRODUCT_COST * columns <= source->read_cost ||
           EXACT_PRODUCT_COST * columns * columns * (double)source->rows <= NEGLIGIBLE_FLOPS;
}

purelin_status pl_make_plan(const purelin_options *options, const purelin_schema *schema,
                            pl_reader *reader, pl_plan *plan, purelin_error *error)
{
    bool rewinds = reader && reader->source->rewinds;
    purelin_status status = pl_find_solver(options, schema, rewinds, &plan->solver, error);
    if (status || (status = pl_check_solver_rows(plan->solver, options, schema, reader, error)) ||
        (status = pl_check_rule_rows(options, reader, error)))
        return status;
    const pl_solver *solver = plan->solver;
    bool is_automatic = !solver->methods[0] && !(solver->flags & PL_NEEDS_ROWS);

    /* The methods, in fallback order; methods.h gives the precondition of each. An online rule is
     * measured against the automatic solution. */
    plan->chain = is_automatic
                      ? (pl_method_chain){{PL_DUAL_CHOLESKY, PL_DUAL_QR, PL_MIXED, PL_CHOLESKY,
                                           PL_PIVOTED_CHOLESKY, PL_PIVOTED_QR},
                                          .may_drop_inputs = true}
                      : (pl_method_chain){{solver->methods[0], solver->methods[1]},
                                          .needs_full_rank = solver->flags & PL_NEEDS_FULL_RANK};
    /* Elimination gives no standard errors or spectrum, and takes one penalty, with a bias. */
    bool needs_gram = !is_automatic || solver->about.iterative || options->stats ||
                      options->ridge_choice || pl_requests_cuda(options);
    bool can_eliminate =
        !needs_gram && !options->ridge_count && !(options->no_bias && pl_is_penalized(options));
    plan->max_dense_inputs = can_eliminate ? MAX_DENSE_INPUTS : SIZE_MAX;
    if (!reader)
        return PURELIN_OK;
    const purelin_source *source = reader->source;

    plan->cg_flops = solver->flags & PL_NEEDS_ROWS ? INFINITY
                     : !needs_gram && source->row_nonzeros > 0
                         ? choose_cg_budget(source, pl_is_penalized(options))
                         : 0;

    /* A per-sample rule goes first if there is only one pass, or if a few epochs at a given rate
     * are cheaper without a summary. */
    pl_rule rule = pl_find_rule(options->solver);
    plan->learns_first =
        rule && rule != PL_BATCH_LMS &&
        (!rewinds || (rule != PL_RLS && options->rate != 0 && options->epochs &&
                      !pl_has_levels(schema) && is_scoring_cheaper(source, options->epochs)));

    /* Without a second pass to correct it, the Gram matrix must be checked as it grows. */
    plan->mode = solver->flags & PL_NEEDS_QR_FORM ? PL_QR
                 : is_automatic && !rewinds       ? PL_GRAM_CHECKED
                                                  : PL_GRAM;

    /* The first two take each chunk in one call, and the others block by block. */
    plan->backend = pl_requests_cuda(options)                ? PL_BACKEND_CUDA
                    : solver->flags & PL_NEEDS_CORE_BLAS     ? PL_BACKEND_CORE
                    : solver->flags & PL_NEEDS_LOW_PRECISION ? PL_BACKEND_FLOAT32
                                                             : PL_BACKEND_FLOAT64;

    /* Factors are summed by level, but for the solvers that are defined on dense rows. Sums in
     * doubles suffice only where another pass can correct them, and nothing is eliminated. */
    if (pl_count_absorbed(schema) ||
        (is_automatic && plan->backend == PL_BACKEND_FLOAT64 &&
         (reader->remote || pl_prefers_scatter(schema, source->rows)))) {
        bool needs_exact = !rewinds || reader->remote || options->keep ||
                           pl_count_absorbed(schema) ||
                           pl_input_count(schema, PL_ALL_LEVELS) > plan->max_dense_inputs;
        plan->backend = needs_exact || are_exact_products_cheap(source) ? PL_BACKEND_EXACT_SCATTER
                                                                        : PL_BACKEND_SCATTER;
    }

    /* The precision. Only tall, plain data in memory is cheap to sample. The cost model is coarse,
     * so it must predict a gain of 10%, or 30% if that forfeits the summary for `keep`. */
    data_shape shape = {(double)source->rows, (double)schema->input_count,
                        (double)schema->target_count,
                        LANE_READ_COST * (double)pl_get_kernel()->lanes *
                            fmax((double)reader->threads / CORES_PER_CHANNEL, 1)};
    if (!pl_get_plain_matrices(reader, &(purelin_data){}) || shape.m == 0 ||
        shape.rows < 2 * SAMPLE_ROWS_PER_INPUT * shape.m || options->refine)
        return PURELIN_OK;
    if (solver->flags & PL_NEEDS_LOW_PRECISION)
        return choose_precision(reader, shape, INFINITY, &plan->backend, error);
    if (is_automatic && !rule && plan->backend == PL_BACKEND_FLOAT64 && !options->stats &&
        !options->ridge_choice)
        return choose_precision(reader, shape, options->keep ? 0.7 : 0.9, &plan->backend, error);
    return PURELIN_OK;
}
