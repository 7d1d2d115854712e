/* Reference methods for A w = B, in plain loops. Their error is about u cond(A).
 *
 * Gauss: elimination with partial pivoting, 2 m^3 / 3 + 2 m^2 k flops.
 * Cramer: w_j = det A_j / det A, where A_j has B for its column j. Each of the m k + 1 determinants
 * is an elimination, and is stored as a fraction and an exponent so that it cannot overflow. */
#include "runtime/threads.h"
#include "solve/primal.h"

/* A few minutes of plain loops. */
constexpr double MAX_CRAMER_FLOPS = 1e12;

typedef struct {
    double fraction;
    long exponent;
} determinant;

static void swap_doubles(double *a, double *b)
{
    double saved = *a;
    *a = *b;
    *b = saved;
}

/* Makes the first n of these columns, each of n numbers, upper triangular. */
static determinant eliminate(double *a, size_t n, size_t columns, pl_progress *progress)
{
    determinant product = {1, 0};
    for (size_t step = 0; step < n && product.fraction != 0 && pl_poll_progress(progress); step++) {
        double *factors = a + step * n;
        size_t pivot = step;
        for (size_t i = step + 1; i < n; i++)
            pivot = fabs(factors[i]) > fabs(factors[pivot]) ? i : pivot;
        swap_doubles(&factors[step], &factors[pivot]);
        int exponent = 0;
        product.fraction =
            frexp(product.fraction * (pivot == step ? factors[step] : -factors[step]), &exponent);
        product.exponent += exponent;
        for (size_t j = step + 1; product.fraction != 0 && j < columns; j++) {
            double *column = a + j * n;
            swap_doubles(&column[step], &column[pivot]);
            double multiple = column[step] / factors[step];
            for (size_t i = step + 1; i < n; i++)
                column[i] -= multiple * factors[i];
        }
    }
    return product;
}

static purelin_status store_solutions(pl_solution *solution, const double *solved,
                                      const char *method, purelin_error *error)
{
    if (!pl_poll_progress(solution->problem->execution.progress))
        return PL_CANCELLED(error);
    size_t n = solution->rank;
    for (size_t c = 0; c < solution->k; c++) {
        double squares = 0;
        for (size_t i = 0; i < n; i++)
            squares += pow(solved[c * n + i] - pl_get_coefficients(solution, c)[i].high, 2);
        solution->errors[c] += sqrt(squares) / solution->magnitudes[c];
        pl_set_coefficients(solution, c, solved + c * n);
    }
    solution->method = method;
    return PURELIN_OK;
}

purelin_status pl_solve_gauss(pl_solution *solution, purelin_error *error)
{
    size_t n = solution->rank;
    double *a = pl_build_normal_equations(solution);
    if (!a)
        return PL_NO_MEMORY(error);
    eliminate(a, n, n + solution->k, solution->problem->execution.progress);
    for (size_t c = 0; c < solution->k; c++) {
        double *w = a + (n + c) * n;
        for (size_t j = n; j--;) {
            w[j] /= a[j * n + j];
            for (size_t i = 0; i < j; i++)
                w[i] -= w[j] * a[j * n + i];
        }
    }
    return store_solutions(solution, a + n * n, "gauss", error);
}

static double count_cramer_flops(size_t m, size_t k)
{
    return ((double)m * (double)k + 1) * 2 / 3 * pow((double)m, 3);
}

purelin_status pl_check_cramer(size_t m, size_t k, purelin_error *error)
{
    if (count_cramer_flops(m, k) <= MAX_CRAMER_FLOPS)
        return PURELIN_OK;
    return PL_FAIL(error, PURELIN_TOO_LARGE,
                   "Cramer's rule would take %.1e operations for %zu inputs and %zu outputs, and "
                   "its limit is %.0e; use another solver",
                   count_cramer_flops(m, k), m, k, MAX_CRAMER_FLOPS);
}

typedef struct {
    const double *equations; /* [A B] */
    size_t size;
    determinant denominator;
    double *copies, *weights; /* a copy of A for each thread */
    pl_progress *progress;
} cramer_job;

static void compute_weight(void *context, size_t index, size_t thread)
{
    const cramer_job *job = context;
    if (!pl_poll_progress(job->progress))
        return;
    size_t n = job->size;
    double *replaced = memcpy(job->copies + thread * n * n, job->equations, n * n * sizeof(double));
    memcpy(replaced + index % n * n, job->equations + (n + index / n) * n, n * sizeof(double));
    determinant numerator = eliminate(replaced, n, n, nullptr);
    job->weights[index] = scalbln(numerator.fraction / job->denominator.fraction,
                                  numerator.exponent - job->denominator.exponent);
}

purelin_status pl_solve_cramer(pl_solution *solution, purelin_error *error)
{
    size_t n = solution->rank, k = solution->k;
    pl_progress *progress = solution->problem->execution.progress;
    size_t threads =
        pl_threads_for(16 * count_cramer_flops(n, k), solution->problem->execution.threads);
    double *a = pl_build_normal_equations(solution),
           *copies = pl_arena_doubles(&solution->arena, threads, n * n);
    double *w = pl_arena_doubles(&solution->arena, k, n);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    determinant denominator = eliminate(memcpy(copies, a, n * n * sizeof *a), n, n, progress);
    pl_parallel_for_dynamic(compute_weight, &(cramer_job){a, n, denominator, copies, w, progress},
                            k * n, threads);
    return store_solutions(solution, w, "cramer", error);
}
