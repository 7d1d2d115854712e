/* DPOSV: A = R'R, then R'Z = B and R W = Z, in m^3 / 3 + 2 m^2 k operations. Fails at the first
 * pivot that is not positive.
 *
 * All three are substitutions. A band of columns, of A or of B, is packed with a column in each
 * lane, and its rows are computed from those above them, a register tile at a time. A band of A
 * extends past the finished part of R, and there supplies its own coefficients. */
#include "kernel/internal.h"
#include "runtime/thread_pool.h"
#include "runtime/threads.h"

enum {
    FEW_RHS = 2,         /* would leave most lanes empty */
    PREFETCH_STEPS = 24, /* in back substitution, each step reads a new cache line of R */
};

/* The system  sum over p <= i of coefficient(i, p) row(p) = row(i),  in any storage order. */
typedef struct {
    const double *coefficients; /* (i, p) is at i * row_stride + p * column_stride */
    ptrdiff_t row_stride, column_stride;
    double *rows;
    ptrdiff_t row_step;
} substitution;

/* Solves for `count` rows from `first` on. With `pivots`, their diagonal lies in the first vector
 * and is computed here; returns false if a pivot is not positive. */
ALWAYS_INLINE bool substitute(substitution system, ptrdiff_t first, ptrdiff_t count, size_t width,
                              bool pivots)
{
    vector x[LANES][TILE_VECTORS] = {};
    const double *coefficients[LANES];
    UNROLLED_FOR (ptrdiff_t i = 0; i < LANES; i++)
        coefficients[i] = system.coefficients + (i < count ? i : 0) * system.row_stride;
    for (ptrdiff_t p = 0; p < first; p++) {
        vector above[TILE_VECTORS];
        prefetch(coefficients[0],
                 (p + PREFETCH_STEPS) * system.column_stride * (ptrdiff_t)sizeof(double));
        UNROLLED_FOR (size_t v = 0; v < width; v++)
            above[v] = load(system.rows + p * system.row_step + v * LANES);
        UNROLLED_FOR (ptrdiff_t i = 0; i < LANES; i++) {
            vector coefficient = broadcast(coefficients[i][p * system.column_stride]);
            UNROLLED_FOR (size_t v = 0; v < width; v++)
                x[i][v] = multiply_add(coefficient, above[v], x[i][v]);
        }
    }
    UNROLLED_FOR (ptrdiff_t i = 0; i < LANES; i++) {
        if (i >= count)
            break;
        double *row = system.rows + (first + i) * system.row_step;
        UNROLLED_FOR (size_t v = 0; v < width; v++)
            x[i][v] = load(row + v * LANES) - x[i][v];
        if (pivots && !(x[i][0][i] > 0))
            return false;
        double factor = pivots ? sqrt(x[i][0][i]) * (1 / x[i][0][i])
                               : 1 / coefficients[i][(first + i) * system.column_stride];
        UNROLLED_FOR (size_t v = 0; v < width; v++)
            store(row + v * LANES, x[i][v] *= factor);
        UNROLLED_FOR (ptrdiff_t below = i + 1; below < LANES; below++) {
            vector coefficient = broadcast(
                coefficients[below][(first + (below < count ? i : 0)) * system.column_stride]);
            UNROLLED_FOR (size_t v = 0; v < width; v++)
                x[below][v] = multiply_add(coefficient, x[i][v], x[below][v]);
        }
    }
    return true;
}

/* Solves for the rows from `first` to `end` of a band of `columns` columns. */
static void substitute_rows(substitution system, size_t first, size_t end, size_t columns)
{
    for (; first < end; first += LANES) {
        substitution block = system;
        block.coefficients += (ptrdiff_t)first * system.row_stride;
        UNROLLED_FOR (size_t width = 1; width <= TILE_VECTORS; width++)
            if (pl_ceil_div(columns, LANES) == width)
                substitute(block, (ptrdiff_t)first, (ptrdiff_t)pl_min(end - first, LANES), width,
                           false);
    }
}

static bool factor_diagonal(double *band, size_t top, size_t columns)
{
    bool positive = true;
    for (size_t j = 0; positive && j < columns; j += LANES) {
        substitution block = {band + j, 1, BAND, band + j, BAND};
        UNROLLED_FOR (size_t width = 1; width <= TILE_VECTORS; width++)
            if (pl_ceil_div(columns - j, LANES) == width)
                positive = substitute(block, (ptrdiff_t)(top + j),
                                      (ptrdiff_t)pl_min(columns - j, LANES), width, true);
    }
    return positive;
}

static substitution get_forward_system(pl_triangle r, double *band)
{
    return (substitution){r.data, (ptrdiff_t)r.stride, 1, band, BAND};
}

/* Packs the band of A at column `top`, and solves for its first `solved_rows` rows. */
static void begin_band(pl_triangle r, size_t top, size_t solved_rows, double *band)
{
    size_t columns = pl_min(r.size - top, BAND);
    purelin_matrix part =
        pl_column_major(r.data + top * r.stride, top + columns, columns, r.stride);
    pack_rows(&part, (pl_affine_transform){}, band, BAND);
    for (size_t i = 1; i < columns;
         i++) /* values below the diagonal could be subnormal, and so slow */
        for (size_t j = i / LANES * LANES; j < i; j++)
            band[(top + i) * BAND + j] = 0;
    substitute_rows(get_forward_system(r, band), 0, solved_rows, columns);
}

static bool finish_band(pl_triangle r, size_t top, double *band)
{
    size_t columns = pl_min(r.size - top, BAND);
    bool positive = factor_diagonal(band, top, columns);
    unpack(band, BAND, columns, top + columns, r.data + top * r.stride, r.stride);
    return positive;
}

static void solve_band(const pl_system *system, size_t first, double *band)
{
    pl_triangle r = system->a;
    size_t columns = pl_min(system->count - first, BAND), last = r.size - 1;
    double *rhs = system->rhs + first * r.stride;
    if (columns <= FEW_RHS) {
        for (size_t c = 0; c < 2 * columns; c++)
            apply_triangle(r, c % 2 ? PL_TRSV : PL_TRSV_TRANSPOSED, rhs + c / 2 * r.stride);
        return;
    }
    purelin_matrix part = pl_column_major(rhs, r.size, columns, r.stride);
    pack_rows(&part, (pl_affine_transform){}, band, BAND);
    substitute_rows(get_forward_system(r, band), 0, r.size, columns);
    substitution backward = {r.data + last * (r.stride + 1), -1, -(ptrdiff_t)r.stride,
                             band + last * BAND, -BAND};
    substitute_rows(backward, 0, r.size, columns);
    unpack(band, BAND, columns, r.size, rhs, r.stride);
}

typedef struct {
    const pl_system *system;
    double *work;
    pl_signal finished_bands;
    atomic_bool positive;
} shared_system;

/* Substitutes with each earlier band once it is finished. The result is independent of timing. */
static void factor_shared_band(void *context, size_t index, size_t thread)
{
    shared_system *shared = context;
    pl_triangle r = shared->system->a;
    double *band = shared->work + thread * solve_work(r.size);
    size_t top = index * BAND;
    unsigned finished = shared->finished_bands.value;
    if (shared->positive)
        begin_band(r, top, (size_t)finished * BAND, band);
    while (finished < index) {
        size_t solved_rows = (size_t)finished * BAND;
        finished = pl_wait_for_change(&shared->finished_bands, finished);
        if (shared->positive)
            substitute_rows(get_forward_system(r, band), solved_rows, (size_t)finished * BAND,
                            pl_min(r.size - top, BAND));
    }
    shared->positive = shared->positive && finish_band(r, top, band);
    pl_set_signal(&shared->finished_bands, finished + 1);
}

static void solve_shared_band(void *context, size_t index, size_t thread)
{
    const shared_system *shared = context;
    solve_band(shared->system, index * BAND,
               shared->work + thread * solve_work(shared->system->a.size));
}

static bool solve_parallel(const pl_system *system, double *work)
{
    shared_system shared = {.system = system, .work = work, .positive = true};
    pl_parallel_for_dynamic(factor_shared_band, &shared, pl_ceil_div(system->a.size, BAND),
                            system->threads);
    if (shared.positive)
        pl_parallel_for_dynamic(solve_shared_band, &shared, pl_ceil_div(system->count, BAND),
                                system->threads);
    return shared.positive;
}

size_t solve_work(size_t size)
{
    return pl_round_up(size * BAND, PL_PAD);
}

bool solve(const pl_system *system, double *work)
{
    if (system->threads > 1)
        return solve_parallel(system, work);
    for (size_t top = 0; top < system->a.size; top += BAND) {
        begin_band(system->a, top, top, work);
        if (!finish_band(system->a, top, work))
            return false;
    }
    for (size_t first = 0; first < system->count; first += BAND)
        solve_band(system, first, work);
    return true;
}
