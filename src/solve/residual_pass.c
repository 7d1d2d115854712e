/* The refinement pass: r = y - b - X w, then X'r, sum r and r'r, for each right-hand side.
 *
 * Codes and nonzeros are gathered into a partial residual, the dense kernel completes it, and the
 * result is scattered to their sums. Such blocks are always summed in double-double, because a
 * sparse column cannot be centered. */
#include "solve/refine.h"

/* A job's counts are these, the basis and the targets. Its numbers are the scales, the shifts and
 * the coefficients. With IN_FLOAT64 the shifts are the means, and otherwise they are exact. */
enum { INPUTS, OUTPUTS, RANK, RHS_COUNT, IN_FLOAT64, BASIS };

/* The partial residuals of this many rows stay in the cache. */
constexpr size_t TILE_ROWS = 512;
constexpr uint32_t NOT_IN_BASIS = UINT32_MAX;

/* A job, split between a block's x and its other inputs. */
typedef struct {
    pl_residuals full, dense; /* on all the inputs, and on those in x */
    size_t inputs;
    uint32_t *positions;     /* [inputs]: each one's index in the full basis */
    size_t *dense_positions; /* the same for the dense basis, followed by the bias's */
    const double *shifts;    /* the exact ones, or nullptr */
} split_job;

static bool select_dense_problems(pl_arena *arena, split_job *split, const pl_block *block,
                                  size_t k)
{
    const pl_residuals *full = &split->full;
    size_t m = split->inputs, width = block->x.columns, count = full->problems, rank = 0;
    size_t *columns = pl_arena_calloc(arena, 3 * width + 1 + count, sizeof *columns);
    double *scale = pl_arena_zeros(arena, 2 * width + k, 1);
    pl_dd *coefficients = pl_arena_calloc(arena, count * (2 * width + 3), sizeof *coefficients);
    if (arena->failed)
        return false;
    size_t *basis = columns + width, *targets = basis + width;
    double *shift = mempcpy(scale + width, full->scale + m, k * sizeof *scale);
    split->dense_positions = targets + count;
    if (width)
        pl_list_numeric_columns(block->schema, PL_MODEL_LEVELS, columns);
    for (size_t j = 0; j < width; j++) {
        scale[j] = full->scale[columns[j]];
        shift[j] = split->shifts ? split->shifts[columns[j]] : 0;
        basis[rank] = j;
        split->dense_positions[rank] = split->positions[columns[j]];
        rank += split->positions[columns[j]] != NOT_IN_BASIS;
    }
    split->dense_positions[rank] = full->rank;
    for (size_t p = 0; p < count; p++) {
        targets[p] = full->targets[p] < m ? PL_NO_TARGET : full->targets[p] - m + width;
        for (size_t j = 0; j < width; j++)
            targets[p] = columns[j] == full->targets[p] ? j : targets[p];
        for (size_t i = 0; i <= rank; i++)
            coefficients[p * (rank + 1) + i] =
                full->coefficients[p * (full->rank + 1) + split->dense_positions[i]];
    }
    split->dense = (pl_residuals){.scale = scale,
                                  .basis = basis,
                                  .targets = targets,
                                  .rank = rank,
                                  .problems = count,
                                  .coefficients = coefficients,
                                  .sums = coefficients + count * (rank + 1),
                                  .shift = shift};
    return true;
}

static split_job *make_split_job(pl_arena *arena, const pl_job *job, const pl_residuals *full,
                                 const pl_block *block)
{
    size_t m = job->counts[INPUTS];
    split_job *split = pl_arena_calloc(arena, 1, sizeof *split);
    uint32_t *positions = pl_arena_calloc(arena, m, sizeof *positions);
    if (arena->failed)
        return nullptr;
    *split = (split_job){*full, .inputs = m, .positions = positions,
                         .shifts = job->counts[IN_FLOAT64] ? nullptr : full->shift};
    for (size_t j = 0; j < m; j++)
        positions[j] = NOT_IN_BASIS;
    for (size_t i = 0; i < full->rank; i++)
        positions[full->basis[i]] = (uint32_t)i;
    return select_dense_problems(arena, split, block, job->counts[OUTPUTS]) ? split : nullptr;
}

/* A column with an exact shift has an entry in every row whose weight is above 0. */
static double transform_entry(const split_job *split, size_t column, double value)
{
    return (value - (split->shifts ? split->shifts[column] : 0)) * split->full.scale[column];
}

/* The entries in the basis, transformed, with positions in place of columns. */
static pl_sparse_rows select_basis_entries(const split_job *split, pl_sparse_rows rows,
                                           double *storage)
{
    size_t count = pl_count_nonzeros(rows), *offsets = (size_t *)(storage + count),
           next = offsets[0] = 0;
    uint32_t *positions = (uint32_t *)(offsets + rows.rows + 1);
    for (size_t i = 0; i < rows.rows; offsets[++i] = next)
        for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1]; p++) {
            size_t j = rows.columns[p];
            if (j < split->inputs && split->positions[j] != NOT_IN_BASIS) {
                positions[next] = split->positions[j];
                storage[next++] = transform_entry(split, j, rows.values[p]);
            }
        }
    return (pl_sparse_rows){rows.rows, offsets, positions, storage};
}

PL_VECTORIZED static void gather_residuals(const split_job *split, pl_sparse_rows rows,
                                           pl_sparse_rows basis_rows, pl_dd *residuals)
{
    const pl_residuals *full = &split->full;
    for (size_t problem = 0; problem < full->problems; problem++, residuals += rows.rows) {
        const pl_dd *coefficients = full->coefficients + problem * (full->rank + 1);
        size_t target = full->targets[problem];
        bool is_sparse_target = split->dense.targets[problem] == PL_NO_TARGET;
        for (size_t i = 0; i < rows.rows; i++) {
            pl_dd sum = {};
            for (size_t p = rows.offsets[i]; is_sparse_target && p < rows.offsets[i + 1]; p++)
                if (rows.columns[p] == target)
                    sum.high = transform_entry(split, target, rows.values[p]);
            for (size_t p = basis_rows.offsets[i]; p < basis_rows.offsets[i + 1]; p++)
                sum = pl_accumulate_product(sum, -basis_rows.values[p],
                                            coefficients[basis_rows.columns[p]]);
            residuals[i] = sum;
        }
    }
}

PL_VECTORIZED static void scatter_residuals(const pl_residuals *full, pl_sparse_rows basis_rows,
                                            const pl_dd *residuals)
{
    for (size_t problem = 0; problem < full->problems; problem++) {
        pl_dd *sums = full->sums + problem * (full->rank + 2);
        for (size_t i = 0; i < basis_rows.rows; i++) {
            pl_dd residual = *residuals++;
            for (size_t p = basis_rows.offsets[i]; p < basis_rows.offsets[i + 1]; p++) {
                pl_dd *sum = &sums[basis_rows.columns[p]],
                      next = pl_accumulate_product(*sum, basis_rows.values[p], residual);
                *sum = pl_two_sum(next.high, next.low);
            }
        }
    }
}

/* Adds the dense problems' sums to the full ones', and zeroes them. */
static void flush_dense_sums(const split_job *split)
{
    size_t rank = split->dense.rank;
    pl_dd *from = split->dense.sums;
    for (size_t p = 0; p < split->full.problems; p++)
        for (size_t i = 0; i < rank + 2; i++, from++) {
            pl_dd *to = split->full.sums + p * (split->full.rank + 2) +
                        (i <= rank ? split->dense_positions[i] : split->full.rank + 1);
            *to = pl_dd_add(*to, *from);
            *from = (pl_dd){};
        }
}

static bool add_sparse_block(split_job *split, const pl_block *block, pl_sum_state *state)
{
    const pl_kernel *kernel = pl_get_kernel();
    size_t capacity = pl_min(block->x.rows, TILE_ROWS),
           kernel_size = kernel->residuals_work(capacity, block->x.columns, block->y.columns);
    double *work = pl_buffer_reserve(&state->workspace.kernel_work,
                                     kernel_size + 2 * capacity * split->full.problems, 1, 0);
    if (!work)
        return false;
    pl_dd *residuals = split->dense.partial_residuals = (pl_dd *)(work + kernel_size);
    for (size_t first = 0; first < block->x.rows; first += TILE_ROWS) {
        pl_block tile = pl_slice_block(block, first, pl_min(block->x.rows - first, TILE_ROWS));
        pl_sparse_rows rows;
        if (!pl_get_sparse_inputs(&tile, PL_MODEL_LEVELS, 0, tile.x.rows, &state->workspace.entries,
                                  &rows) ||
            !pl_buffer_reserve(&state->work, 2 * pl_count_nonzeros(rows) + capacity + 1, 1, 0))
            return false;
        pl_sparse_rows basis_rows = select_basis_entries(split, rows, state->work.data);
        gather_residuals(split, rows, basis_rows, residuals);
        pl_bind_residual_rows(&split->dense, &tile);
        kernel->residuals(&split->dense, work);
        scatter_residuals(&split->full, basis_rows, residuals);
    }
    flush_dense_sums(split);
    return true;
}

static bool add_dense_block(pl_residuals *residuals, bool in_float64, const pl_block *block,
                            pl_buffer *work)
{
    const pl_kernel *kernel = pl_get_kernel();
    size_t m = block->x.columns,
           size = in_float64 ? kernel->float64_residuals_work(m, residuals->problems)
                             : kernel->residuals_work(block->x.rows, m, block->y.columns);
    if (!pl_buffer_reserve(work, size, 1, 0))
        return false;
    pl_bind_residual_rows(residuals, block);
    if (in_float64)
        kernel->float64_residuals(residuals, residuals->shift, work->data);
    else
        kernel->residuals(residuals, work->data);
    return true;
}

static purelin_status add_residuals(const pl_job *job, void *context, const pl_block *block,
                                    purelin_error *error)
{
    pl_sum_state *state = context;
    size_t columns = job->counts[INPUTS] + job->counts[OUTPUTS], rank = job->counts[RANK];
    pl_residuals residuals = {.scale = job->numbers,
                              .basis = job->counts + BASIS,
                              .targets = job->counts + BASIS + rank,
                              .rank = rank,
                              .problems = job->counts[RHS_COUNT],
                              .coefficients = (const pl_dd *)(job->numbers + 2 * columns),
                              .sums = state->sums,
                              .shift = job->numbers + columns};
    if (pl_has_sparse_inputs(block) && !state->cache)
        state->cache = make_split_job(&state->arena, job, &residuals, block);
    if (pl_has_sparse_inputs(block)
            ? !state->cache || !add_sparse_block(state->cache, block, state)
            : !add_dense_block(&residuals, job->counts[IN_FLOAT64], block, &state->work))
        return PL_NO_MEMORY(error);
    return isfinite(state->sums[rank + 1].high) ? PURELIN_OK : PL_NOT_FINITE(error);
}

const pl_reducer pl_residual_reducer = PL_SUM_REDUCER("residuals", add_residuals);

pl_residual_pass pl_allocate_residual_pass(pl_arena *arena, const pl_problem *problem, size_t rank,
                                           size_t count)
{
    size_t columns = problem->m + problem->k,
           *counts = pl_arena_calloc(arena, BASIS + rank + count, sizeof *counts);
    double *numbers = pl_arena_doubles(arena, columns + count * (rank + 1), 2);
    pl_dd *sums = (pl_dd *)pl_arena_doubles(arena, 2 * count, rank + 3);
    if (arena->failed)
        return (pl_residual_pass){};
    pl_dd *coefficients = (pl_dd *)(numbers + 2 * columns), *biases = sums + count * (rank + 2);
    size_t *basis = counts + BASIS;
    return (pl_residual_pass){rank, basis, basis + rank, numbers, coefficients, sums, biases};
}

/* The error of a double-double sum is relative to its terms. So the pass subtracts the inputs'
 * means where that is exact, and the bias and the sums compensate. */
static purelin_status sum_shifted(const pl_problem *problem, const pl_residual_pass *pass,
                                  const pl_job *job, size_t count, purelin_error *error)
{
    size_t rank = pass->rank, m = problem->m;
    double *shifts = pass->scale + m + problem->k;
    for (size_t j = 0; j < m + problem->k; j++)
        shifts[j] = j < m ? pl_get_exact_shift(problem, j) : 0;
    for (size_t p = 0; p < count; p++) {
        size_t target = pass->targets[p];
        pl_dd *w = pass->coefficients + p * (rank + 1),
              offset = pl_dd_of(target < m ? -shifts[target] * pass->scale[target] : 0);
        for (size_t i = 0; i < rank; i++) {
            double shift = shifts[pass->basis[i]] * pass->scale[pass->basis[i]];
            if (shift != 0)
                offset = pl_dd_add_product(offset, w[i], pl_dd_of(shift));
        }
        pass->biases[p] = w[rank];
        w[rank] = pl_dd_add(w[rank], offset);
    }
    purelin_status status =
        pl_sum_rows_again(problem->reader, job, problem->rows, pass->sums, error);
    for (size_t p = 0; !status && p < count; p++) {
        pl_dd *sums = pass->sums + p * (rank + 2);
        pass->coefficients[p * (rank + 1) + rank] = pass->biases[p];
        for (size_t i = 0; i < rank; i++) {
            double shift = shifts[pass->basis[i]] * pass->scale[pass->basis[i]];
            if (shift != 0)
                sums[i] = pl_dd_add_product(sums[i], sums[rank], pl_dd_of(shift));
        }
    }
    return status;
}

/* Constraints count as rows to which the bias does not apply. */
static void add_constraint(const pl_residual_pass *pass, size_t p, const double *row, size_t m)
{
    size_t rank = pass->rank, target = pass->targets[p];
    const pl_dd *coefficients = pass->coefficients + p * (rank + 1);
    pl_dd residual = pl_dd_of(target < m ? row[target] * pass->scale[target] : 0),
          *sums = pass->sums + p * (rank + 2);
    for (size_t i = 0; i < rank; i++) {
        pl_dd entry = pl_dd_of(row[pass->basis[i]] * pass->scale[pass->basis[i]]);
        residual = pl_dd_subtract_product(residual, entry, coefficients[i]);
    }
    for (size_t i = 0; i < rank; i++) {
        pl_dd entry = pl_dd_of(row[pass->basis[i]] * pass->scale[pass->basis[i]]);
        sums[i] = pl_dd_add_product(sums[i], entry, residual);
    }
    sums[rank + 1] = pl_dd_add_product(sums[rank + 1], residual, residual);
}

purelin_status pl_run_residual_pass(const pl_problem *problem, const pl_residual_pass *pass,
                                    size_t count, bool in_float64, purelin_error *error)
{
    size_t rank = pass->rank, m = problem->m, *counts = pass->basis - BASIS;
    counts[INPUTS] = m;
    counts[OUTPUTS] = problem->k;
    counts[RANK] = rank;
    counts[RHS_COUNT] = count;
    counts[IN_FLOAT64] = in_float64;
    pl_job job = {.reducer = &pl_residual_reducer,
                  .schema = problem->schema,
                  .needs_low_halves = !in_float64,
                  .flops_per_row = (in_float64 ? 4 : 24) * (double)(rank + 2) * (double)count,
                  .sum_count = count * (rank + 2),
                  .counts = counts,
                  .count_count = BASIS + rank + count,
                  .numbers = pass->scale,
                  .number_count = 2 * (m + problem->k + count * (rank + 1))};
    if (in_float64)
        memcpy(pass->scale + m + problem->k, problem->moments->mean,
               (m + problem->k) * sizeof(double));
    purelin_status status =
        in_float64 ? pl_sum_rows_again(problem->reader, &job, problem->rows, pass->sums, error)
                   : sum_shifted(problem, pass, &job, count, error);
    for (size_t i = 0; !status && i < problem->constraints.count; i++)
        for (size_t p = 0; p < count; p++)
            add_constraint(pass, p, problem->constraints.rows + i * m, m);
    return status;
}
