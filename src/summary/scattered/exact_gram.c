#include "summary/scattered/exact_gram.h"

#include "runtime/threads.h"
#include "util/norm.h"

static void store_entry(void *context, size_t i, size_t j, pl_dd product)
{
    pl_exact_gram *gram = context;
    pl_set_entry(pl_get_exact_record(gram, i), gram->width, j, product);
    if (i == j)
        gram->squares[j] = product.high;
}

purelin_status pl_expand_exactly(pl_arena *arena, const pl_layout *layout, pl_exact_gram *gram,
                                 purelin_error *error)
{
    size_t m = layout->m, k = layout->k, width = pl_get_record_width(m + k);
    purelin_status status = pl_check_width(m, error);
    if (status)
        return status;
    *gram = (pl_exact_gram){m,
                            k,
                            width,
                            layout->scale,
                            pl_arena_zeros(arena, m + 1, 2 * width),
                            pl_arena_zeros(arena, m + k, 1)};
    if (arena->failed)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < m; i++)
        for (size_t j = i; j < m + k; j++)
            pl_set_entry(pl_get_exact_record(gram, i), width, j,
                         pl_dd_scale(pl_dd_multiply(layout->totals[i], layout->means[j]), -1));
    return pl_visit_products(layout, store_entry, gram) ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status pl_round_exact_gram(const pl_exact_gram *gram, pl_moments *moments,
                                   purelin_error *error)
{
    if (!pl_buffer_reserve(&moments->gram, pl_get_gram_size(moments), 1, 0))
        return PL_NO_MEMORY(error);
    moments->has_gram = true;
    for (size_t i = 0; i < gram->m + gram->k; i++)
        for (size_t j = i; j < (i < gram->m ? gram->m + gram->k : i + 1); j++) {
            double scaled = pl_get_exact_entry(gram, i, j).high,
                   entry = scaled / gram->scale[i] / gram->scale[j];
            moments->gram.data[pl_get_gram_offset(moments, i, j)] = entry;
            moments->has_gram &= i != j || scaled == 0 || pl_square_in_range(entry);
        }
    return PURELIN_OK;
}

/* ---- Cholesky with pivoting, as DPSTRF but without moving the columns ---- */

typedef struct {
    pl_exact_gram rest;     /* the Schur complement, but for the panel's rows */
    double *rows, *negated; /* the panel: up to PL_PANEL_ROWS rows of R, as records */
    size_t row_count;
    double *norms;   /* of the panel's columns */
    pl_dd *diagonal; /* [m + k], of the whole Schur complement */
    bool *is_pivot;
} factorization;

static size_t find_pivot(const factorization *state)
{
    size_t pivot = SIZE_MAX;
    double max = PL_EXACT_GRAM_NOISE;
    for (size_t j = 0; j < state->rest.m; j++)
        if (!state->is_pivot[j] && state->diagonal[j].high > max * state->rest.squares[j] &&
            state->rest.squares[j] > 0) {
            max = state->diagonal[j].high / state->rest.squares[j];
            pivot = j;
        }
    return pivot;
}

/* Appends the pivot's row of R to the panel. */
PL_VECTORIZED static const double *eliminate_pivot(factorization *state, size_t pivot)
{
    size_t width = state->rest.width, count = state->rest.m + state->rest.k;
    double *row = state->rows + 2 * width * state->row_count,
           *negated = state->negated + 2 * width * state->row_count;
    for (size_t j = 0; j < count; j++)
        pl_set_entry(row, width, j, pl_get_exact_entry(&state->rest, pivot, j));
    for (size_t r = 0; r < state->row_count; r++) {
        pl_dd multiplier = pl_get_entry(state->negated + 2 * width * r, width, pivot);
        const double *earlier = state->rows + 2 * width * r;
#pragma omp simd
        for (size_t j = 0; j < count; j++)
            pl_set_entry(row, width, j,
                         pl_dd_add(pl_get_entry(row, width, j),
                                   pl_dd_multiply(multiplier, pl_get_entry(earlier, width, j))));
    }
    pl_dd square = state->diagonal[pivot], root = pl_dd_of(sqrt(square.high));
    root = pl_dd_scale(pl_dd_add(root, pl_dd_divide(square, root)), 0.5); /* one Newton step */
    pl_dd inverse = pl_dd_divide(pl_dd_of(1), root);
    for (size_t j = 0; j < count; j++) {
        pl_dd entry = j == pivot           ? root
                      : state->is_pivot[j] ? (pl_dd){}
                                           : pl_dd_multiply(pl_get_entry(row, width, j), inverse);
        pl_set_entry(row, width, j, entry);
        pl_set_entry(negated, width, j, pl_dd_scale(entry, -1));
        state->diagonal[j] = pl_dd_subtract(state->diagonal[j], pl_dd_multiply(entry, entry));
    }
    state->is_pivot[pivot] = true;
    state->row_count++;
    return row;
}

/* Subtracts the panel's products from the rows that are not yet pivots. */
static void update_rows(const void *context, size_t first, size_t end)
{
    const factorization *state = context;
    for (size_t start = first, stop = 0; start < end; start = stop + 1) {
        for (stop = start; stop < end && !state->is_pivot[stop];)
            stop++;
        if (stop > start)
            pl_get_kernel()->exact_products(&(pl_exact_products){
                state->row_count, state->rest.width, start, stop, state->negated, state->rows,
                .products = state->rest.records, .norms = state->norms, .has_norms = true});
    }
}

static purelin_status append_factor(factorization *state, size_t max_rank, pl_moments *moments,
                                    const pl_execution_context *execution, purelin_error *error)
{
    const pl_exact_gram *gram = &state->rest;
    size_t m = gram->m, count = m + gram->k;
    for (size_t pivot; moments->row_count < max_rank && (pivot = find_pivot(state)) != SIZE_MAX;) {
        if (state->row_count == PL_PANEL_ROWS) {
            if (!pl_poll_progress(execution->progress))
                return PL_CANCELLED(error);
            for (size_t j = 0; j < count; j++)
                state->norms[j] = pl_norm(state->rows + j, PL_PANEL_ROWS, 2 * gram->width);
            pl_parallel_for_columns(update_rows, state, 4 * m, m, execution->threads);
            state->row_count = 0;
        }
        const double *exact = eliminate_pivot(state, pivot);
        double *row = pl_get_row(moments, moments->row_count++);
        for (size_t j = 0; j < count; j++)
            row[j] = exact[j] / gram->scale[j];
    }
    for (size_t j = m; j < count; j++) {
        double loss = moments->row_count < max_rank ? state->diagonal[j].high : 0;
        moments->residual_norms[j - m] =
            loss > PL_EXACT_GRAM_NOISE * gram->squares[j] ? sqrt(loss) / gram->scale[j] : 0;
    }
    return PURELIN_OK;
}

purelin_status pl_factor_exact_gram(const pl_exact_gram *gram, size_t max_rank, pl_moments *moments,
                                    const pl_execution_context *execution, purelin_error *error)
{
    size_t m = gram->m, count = m + gram->k, record_size = 2 * gram->width,
           panel_rows = pl_min(m, PL_PANEL_ROWS);
    moments->has_gram = false;
    moments->mode = PL_QR;
    moments->gram_error = 0;
    moments->row_count = 0;
    pl_buffer_free(&moments->gram);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    factorization state = {*gram,
                           pl_arena_zeros(&arena, panel_rows, record_size),
                           pl_arena_zeros(&arena, panel_rows, record_size),
                           0,
                           pl_arena_zeros(&arena, gram->width, 1),
                           pl_arena_calloc(&arena, count, sizeof(pl_dd)),
                           pl_arena_calloc(&arena, count, sizeof(bool))};
    state.rest.records =
        pl_arena_memdup(&arena, gram->records, (m + 1) * record_size, sizeof(double));
    purelin_status status =
        arena.failed ? PL_NO_MEMORY(error) : pl_reserve_rows(moments, m + 1, error);
    if (status)
        return status;
    for (size_t j = 0; j < count; j++)
        state.diagonal[j] = pl_get_exact_entry(gram, j, j);
    memset(moments->rows.data, 0, m * pl_get_row_stride(moments) * sizeof(double));
    status = append_factor(&state, max_rank, moments, execution, error);
    moments->row_count = pl_min(max_rank, m);
    return status;
}
