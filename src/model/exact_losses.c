#include "model/exact_losses.h"

#include "pass/sums.h"
#include "util/matrix.h"
#include "util/norm.h"

/* The rounding of a prediction may be this fraction of its residual: the MSE keeps six digits. */
constexpr double MAX_PREDICTION_ROUNDING = 1e-7;
/* The partial residuals of this many rows stay in the cache. */
constexpr size_t TILE_ROWS = 512;

typedef struct {
    const pl_block_layer *layer;
    const pl_block *block;
    pl_block_workspace *workspace;
    pl_layer dense;
    size_t *outputs, count;
} unresolved_outputs;

/* Sums the magnitudes of each output's terms, from a few evenly spaced rows. Both arrays start as
 * zeros. */
static bool measure_terms(const unresolved_outputs *self, double *terms, double *magnitudes)
{
    constexpr size_t SAMPLES = 4;
    const pl_block *block = self->block;
    size_t m = self->dense.inputs, k = self->dense.outputs;
    for (size_t i = 0; i < block->x.rows; i += pl_ceil_div(block->x.rows, SAMPLES)) {
        for (size_t j = 0; j < m; j++)
            magnitudes[j] =
                pl_fmax(fabs(pl_load_double(pl_element_address(&block->x, i, j), block->x.type)),
                        magnitudes[j]);
        pl_sparse_rows row = {};
        if (pl_has_sparse_inputs(block) &&
            !pl_get_sparse_inputs(block, PL_MODEL_LEVELS, i, 1, &self->workspace->entries, &row))
            return false;
        for (size_t c = 0; row.rows && c < k; c++)
            for (size_t p = row.offsets[0]; p < row.offsets[1]; p++)
                terms[c] += fabs(row.values[p] * pl_get_weight(self->layer, c, row.columns[p]));
    }
    for (size_t c = 0; c < k; c++) {
        double sum = fabs(self->dense.bias[c]);
#pragma omp simd reduction(+ : sum)
        for (size_t j = 0; j < m; j++)
            sum += fabs(self->dense.weights[c * m + j]) * magnitudes[j];
        terms[c] += sum;
    }
    return true;
}

/* Writes [count][rows]: minus the terms of the codes or nonzeros. */
PL_VECTORIZED static void gather_exactly(const unresolved_outputs *self, pl_sparse_rows rows,
                                         pl_dd *residuals)
{
    for (const size_t *c = self->outputs; c < self->outputs + self->count; c++)
        for (size_t i = 0; i < rows.rows; i++) {
            pl_dd sum = {};
            for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1]; p++)
                sum = pl_accumulate_product(
                    sum, -rows.values[p],
                    pl_dd_of(pl_get_weight(self->layer, *c, rows.columns[p])));
            *residuals++ = sum;
        }
}

static bool sum_exactly(const unresolved_outputs *self, pl_residuals *job)
{
    const pl_kernel *kernel = pl_get_kernel();
    const pl_block *block = self->block;
    bool is_sparse = pl_has_sparse_inputs(block);
    size_t step = is_sparse ? TILE_ROWS : block->x.rows,
           kernel_size = kernel->residuals_work(step, block->x.columns, block->y.columns);
    double *work = pl_buffer_reserve(&self->workspace->kernel_work,
                                     kernel_size + (is_sparse ? 2 * step * self->count : 0), 1, 0);
    for (size_t first = 0; work && first < block->x.rows; first += step) {
        pl_block tile = pl_slice_block(block, first, pl_min(block->x.rows - first, step));
        if (is_sparse) {
            pl_sparse_rows rows;
            if (!pl_get_sparse_inputs(&tile, PL_MODEL_LEVELS, 0, tile.x.rows,
                                      &self->workspace->entries, &rows))
                return false;
            job->partial_residuals = (pl_dd *)(work + kernel_size);
            gather_exactly(self, rows, job->partial_residuals);
        }
        pl_bind_residual_rows(job, &tile);
        kernel->residuals(job, work);
    }
    return work;
}

static bool replace_losses(const unresolved_outputs *self, pl_block_loss *losses)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t m = self->dense.inputs, k = self->dense.outputs, count = self->count;
    size_t *columns = pl_arena_calloc(&arena, m + count, sizeof *columns);
    double *ones = pl_arena_doubles(&arena, m + k, 1);
    pl_dd *coefficients = pl_arena_calloc(&arena, count * (m + 1), sizeof *coefficients),
          *exact = pl_arena_calloc(&arena, count * (m + 2), sizeof *exact);
    if (arena.failed)
        return false;
    for (size_t j = 0; j < m + k; j++)
        ones[j] = 1;
    for (size_t j = 0; j < m + count; j++)
        columns[j] = j < m ? j : m + self->outputs[j - m];
    for (size_t p = 0; p < count; p++)
        for (size_t j = 0, c = self->outputs[p]; j <= m; j++)
            coefficients[p * (m + 1) + j].high =
                j < m ? self->dense.weights[c * m + j] : self->dense.bias[c];
    pl_residuals job = {.scale = ones,
                        .basis = columns,
                        .targets = columns + m,
                        .rank = m,
                        .problems = count,
                        .coefficients = coefficients,
                        .sums = exact};
    if (!sum_exactly(self, &job))
        return false;
    for (size_t p = 0; p < count; p++)
        losses[self->outputs[p]] =
            (pl_block_loss){exact[p * (m + 2) + m + 1], exact[p * (m + 2) + m]};
    return true;
}

bool pl_resolve_losses(const pl_block_layer *layer, const pl_block *block,
                       pl_block_workspace *workspace, double *scratch, pl_block_loss *losses)
{
    size_t k = layer->outputs;
    unresolved_outputs self = {layer, block, workspace, .outputs = (size_t *)scratch};
    double *terms = memset(scratch + k, 0, (k + block->x.columns) * sizeof *terms);
    if (!pl_get_dense_layer(layer, block, workspace, &self.dense) ||
        !measure_terms(&self, terms, terms + k))
        return false;
    for (size_t c = 0; c < k; c++)
        if (PL_ROUNDOFF * terms[c] >
            MAX_PREDICTION_ROUNDING * sqrt(losses[c].loss.high / block->weight.high))
            self.outputs[self.count++] = c;
    return !self.count || replace_losses(&self, losses);
}
