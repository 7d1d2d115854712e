/* The dual Gram matrix F F' of q < m rows, in q^2 m flops. */
#include <stdatomic.h>

#include "runtime/threads.h"
#include "solve/problem.h"
#include "util/matrix.h"

constexpr size_t MAX_DOT_ROWS = 128;    /* up to here, dot products are faster than packing */
constexpr size_t MIN_SHARED_ROWS = 512; /* below, threads partition F, not the product */

typedef struct {
    const pl_problem *problem;
    double *first, *others; /* each thread's partial sums */
    size_t stride, step, threads;
    atomic_int *status;
} product_task;

static void form_partial_products(const void *context, size_t first, size_t end)
{
    const product_task *job = context;
    pl_dense_rows rows = pl_get_columns(job->problem->moments, first, end);
    double *sums =
        first ? job->others + (first / job->step - 1) * job->stride * (rows.count + 1) : job->first;
    memset(sums, 0, job->stride * (rows.count + 1) * sizeof *sums);
    if (rows.count <= MAX_DOT_ROWS) {
        pl_get_kernel()->add_row_products(rows, sums, job->stride);
        return;
    }
    pl_products products = {.x = pl_column_major(rows.data, rows.columns, rows.count, rows.stride),
                            .y = {.rows = rows.columns},
                            .gram = sums,
                            .stride = job->stride,
                            .threads = job->threads,
                            .progress = job->problem->execution.progress};
    [[gnu::cleanup(pl_buffer_free)]] pl_buffer work = {};
    purelin_status status = pl_form_products(&products, PL_BACKEND_FLOAT64, &work, nullptr);
    if (status)
        *job->status = (int)status;
}

static purelin_status form_row_products(pl_problem *problem, double *products, size_t stride,
                                        purelin_error *error)
{
    size_t q = problem->moments->row_count, m = problem->m, size = stride * (q + 1),
           threads = pl_get_row_threads(q, m, problem->execution.threads),
           step = pl_items_per_thread(m, q < MIN_SHARED_ROWS ? threads : 1),
           part_count = pl_ceil_div(m, step);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *others = part_count > 1 ? pl_arena_doubles(&arena, part_count - 1, size) : nullptr;
    atomic_int status = arena.failed ? PURELIN_NO_MEMORY : PURELIN_OK;
    product_task task = {problem, products, others, stride, step, part_count > 1 ? 1 : threads,
                         &status};
    if (!status)
        pl_parallel_for(form_partial_products, &task, m, step, part_count);
    for (size_t part = 1; !status && part < part_count; part++)
        for (size_t j = 0; j < q; j++)
            for (size_t i = 0; i <= j; i++)
                products[j * stride + i] += others[(part - 1) * size + j * stride + i];
    return !status                       ? PURELIN_OK
           : status == PURELIN_CANCELLED ? PL_CANCELLED(error)
                                         : PL_NO_MEMORY(error);
}

purelin_status pl_copy_row_products(pl_problem *problem, pl_arena *arena, size_t extra_columns,
                                    pl_triangle *copy, purelin_error *error)
{
    size_t q = problem->moments->row_count, stride = pl_round_up(q, PL_PAD) | PL_PAD;
    *copy = (pl_triangle){pl_arena_doubles(arena, q + pl_max(extra_columns, 1), stride), q, stride};
    if (!copy->data)
        return PL_NO_MEMORY(error);
    if (problem->row_products) {
        memcpy(copy->data, problem->row_products, q * stride * sizeof(double));
        return PURELIN_OK;
    }
    purelin_status status = form_row_products(problem, copy->data, stride, error);
    if (status || !pl_is_penalized(problem->options))
        return status;
    problem->row_products =
        pl_arena_memdup(&problem->arena, copy->data, q * stride, sizeof(double));
    return problem->row_products ? PURELIN_OK : PL_NO_MEMORY(error);
}
