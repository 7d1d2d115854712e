/* r = y - X w and X'Sr in float64: 4 n m operations for each problem, and memory-bound for a few
 * problems. The error of r is proportional to the size of the shifted terms, not of r.
 *
 * Each group of rows is read twice, with columns along the lanes: for the residuals, and then for
 * the gradients. Row-major doubles are read in place; anything else is packed first. */

#include "kernel/internal.h"

enum { GROUP = DOT_TILE, PANEL_ROWS = 96 };

typedef struct {
    const pl_residuals *job;
    const double *shift;
    size_t stride;
    double *weights, *gradients; /* [problems][stride] */
    double *y;                   /* [problems][PANEL_ROWS] */
    double *biases, *totals, *squares;
} pass_state;

/* Up to GROUP rows. A short group repeats its first row, with a weight of 0. */
typedef struct {
    const double *rows[GROUP];
    double weights[GROUP];
    size_t first;             /* in the panel */
    ptrdiff_t prefetch_bytes; /* from a row to the one that is prefetched */
} row_group;

static size_t get_stride(size_t m)
{
    return pl_round_up(m, PL_PAD) | PL_PAD;
}

size_t float64_residuals_work(size_t m, size_t problems)
{
    return (PANEL_ROWS + 2 * problems) * get_stride(m) + (PANEL_ROWS + 3) * problems + PL_PAD;
}

/* Restates the coefficients for unscaled inputs less their shifts. */
static void unscale_coefficients(pass_state *state)
{
    const pl_residuals *job = state->job;
    memset(state->weights, 0, 2 * job->problems * state->stride * sizeof(double));
    for (size_t p = 0; p < job->problems; p++) {
        const pl_dd *row = job->coefficients + p * (job->rank + 1);
        pl_dd bias = pl_dd_subtract(
            row[job->rank], pl_dd_of(state->shift[job->targets[p]] * job->scale[job->targets[p]]));
        for (size_t i = 0; i < job->rank; i++) {
            size_t j = job->basis[i];
            state->weights[p * state->stride + j] = row[i].high * job->scale[j];
            bias =
                pl_dd_add(bias, pl_dd_multiply(row[i], pl_dd_of(state->shift[j] * job->scale[j])));
        }
        state->biases[p] = bias.high;
        state->totals[p] = state->squares[p] = 0;
    }
}

/* Loads one vector of each row, less the shift. Each of the two reads prefetches half the rows. */
ALWAYS_INLINE void load_group(const pass_state *state, const row_group *group, size_t j,
                              size_t count, size_t half, vector x[GROUP])
{
    vector shift = load_partial(state->shift + j, count, PURELIN_F64);
    UNROLLED_FOR (size_t i = 0; i < GROUP; i++) {
        x[i] = load_partial(group->rows[i] + j, count, PURELIN_F64) - shift;
        if (i % 2 == half)
            __builtin_prefetch((const char *)(group->rows[i] + j) + group->prefetch_bytes, 0, 2);
    }
}

ALWAYS_INLINE void add_predictions(const pass_state *state, const row_group *group,
                                   const double *weights, size_t problems, size_t j, size_t count,
                                   vector sums[GROUP][GROUP])
{
    vector x[GROUP];
    load_group(state, group, j, count, 0, x);
    UNROLLED_FOR (size_t p = 0; p < problems; p++) {
        vector weight = load(weights + p * state->stride + j);
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++)
            sums[p][i] = multiply_add(x[i], weight, sums[p][i]);
    }
}

ALWAYS_INLINE void add_gradients(const pass_state *state, const row_group *group, double *gradients,
                                 size_t problems, size_t j, size_t count,
                                 vector residuals[GROUP][GROUP])
{
    vector x[GROUP];
    load_group(state, group, j, count, 1, x);
    UNROLLED_FOR (size_t p = 0; p < problems; p++) {
        vector sum = load(gradients + p * state->stride + j);
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++)
            sum = multiply_add(x[i], residuals[p][i], sum);
        store(gradients + p * state->stride + j, sum);
    }
}

ALWAYS_INLINE void add_problems(pass_state state, row_group group, size_t first, size_t problems)
{
    size_t m = state.job->x.columns, aligned = m / LANES * LANES;
    const double *weights = state.weights + first * state.stride;
    double *gradients = state.gradients + first * state.stride;
    vector sums[GROUP][GROUP] = {};
    for (size_t j = 0; j < aligned; j += LANES)
        add_predictions(&state, &group, weights, problems, j, LANES, sums);
    if (aligned < m)
        add_predictions(&state, &group, weights, problems, aligned, m - aligned, sums);
    UNROLLED_FOR (size_t p = 0; p < problems; p++) {
        double total = 0, squares = 0;
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++) {
            double target =
                state.y[(first + p) * PANEL_ROWS + group.first + (group.weights[i] != 0 ? i : 0)];
            double residual = target - state.biases[first + p] - sum_lanes(sums[p][i]),
                   weighted = group.weights[i] * residual;
            total += weighted;
            squares += weighted * residual;
            sums[p][i] = broadcast(weighted);
        }
        state.totals[first + p] += total;
        state.squares[first + p] += squares;
    }
    for (size_t j = 0; j < aligned; j += LANES)
        add_gradients(&state, &group, gradients, problems, j, LANES, sums);
    if (aligned < m)
        add_gradients(&state, &group, gradients, problems, aligned, m - aligned, sums);
}

static void add_group(const pass_state *state, const row_group *group)
{
    for (size_t first = 0; first < state->job->problems; first += GROUP) {
        UNROLLED_FOR (size_t count = 1; count <= GROUP; count++)
            if (pl_min(state->job->problems - first, GROUP) == count)
                add_problems(*state, *group, first, count);
    }
}

static void add_panel(const pass_state *state, size_t first, double *packed)
{
    const pl_residuals *job = state->job;
    size_t m = job->x.columns, rows = pl_min(job->x.rows - first, PANEL_ROWS);
    for (size_t p = 0; p < job->problems; p++) {
        size_t target = job->targets[p];
        double *packed_y = state->y + p * PANEL_ROWS;
        if (job->classes) {
            for (size_t i = 0; i < rows; i += LANES) {
                vector y = load_class_targets(job->classes + first + i, pl_min(rows - i, LANES),
                                              job->first_class + target - m);
                store(packed_y + i, (y - state->shift[target]) * job->scale[target]);
            }
            continue;
        }
        purelin_matrix y = pl_submatrix(job->y, first, rows, target - m, 1);
        pack_columns(&y, (pl_affine_transform){state->shift + target, job->scale + target, nullptr},
                     packed_y, PANEL_ROWS);
    }
    purelin_matrix x = pl_slice_rows(job->x, first, rows);
    bool in_place = is_row_major_f64(&x);
    if (!in_place) {
        pack_rows(&x, (pl_affine_transform){}, packed, state->stride);
        x = pl_row_major(packed, rows, m, state->stride);
    }
    for (size_t row = 0; row < rows; row += GROUP) {
        row_group group = {.first = row,
                           .prefetch_bytes =
                               in_place ? (ptrdiff_t)(m < 256 ? 4 * GROUP : GROUP) * x.row_stride
                                        : 0};
        for (size_t i = 0; i < GROUP; i++) {
            bool exists = row + i < rows;
            group.rows[i] = (const double *)pl_element_address(&x, exists ? row + i : row, 0);
            group.weights[i] = !exists ? 0 : job->weights ? job->weights[first + row + i] : 1;
        }
        add_group(state, &group);
    }
}

void sum_float64_residuals(const pl_residuals *job, const double *shift, double *work)
{
    size_t problems = job->problems;
    pass_state state = {.job = job, .shift = shift, .stride = get_stride(job->x.columns)};
    state.weights = work + PANEL_ROWS * state.stride;
    state.gradients = state.weights + problems * state.stride;
    state.y = state.gradients + problems * state.stride;
    state.biases = state.y + problems * PANEL_ROWS;
    state.totals = state.biases + problems;
    state.squares = state.totals + problems;
    unscale_coefficients(&state);
    for (size_t first = 0; first < job->x.rows; first += PANEL_ROWS)
        add_panel(&state, first, work);
    for (size_t p = 0; p < problems; p++) {
        pl_dd *sums = job->sums + p * (job->rank + 2), total = pl_dd_of(state.totals[p]);
        for (size_t i = 0; i < job->rank; i++) {
            size_t j = job->basis[i];
            pl_dd unshifted = pl_dd_add(pl_dd_multiply(total, pl_dd_of(shift[j])),
                                        pl_dd_of(state.gradients[p * state.stride + j]));
            sums[i] = pl_dd_add(sums[i], pl_dd_scale(unshifted, job->scale[j]));
        }
        sums[job->rank] = pl_dd_add(sums[job->rank], total);
        sums[job->rank + 1] = pl_dd_add(sums[job->rank + 1], pl_dd_of(state.squares[p]));
    }
}
