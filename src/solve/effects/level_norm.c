/* A vector here is (e, w): the coefficients of all the levels, then the other inputs' weights. The
 * fit is unchanged along the space N, which is spanned by:
 *
 *   - the null space of G, which may be large, and is only applied as a projection P;
 *   - a constant in a factor's levels, which the bias compensates, or without one the first factor;
 *   - (-C v, v) for each null vector v of the reduced problem.
 *
 * The last two kinds are projected by I - P and orthogonalized, in double-double since their
 * entries may be badly scaled. That gives the projection P_N. With the unit vectors U of the
 * baselines, the minimum is (I - P_N) x + P_N U t, for the t that makes the baselines 0.
 * For d such null vectors and l levels, it costs O(l d (d + m + k)) beside P. */
#include "solve/effects/level_norm.h"

#include "solve/effects/null_space.h"
#include "solve/export_solution.h"
#include "util/random.h"

typedef struct {
    pl_dd *entries;
    double noise; /* the norm of the error of e */
    double gain;  /* of a direction: its norm in that of the guarantee, over its square */
} level_vector;

typedef struct {
    const pl_level_norm_job *job;
    pl_arena arena;
    size_t level_count, size, factor_count;
    size_t
        *bounds; /* [factor_count][2]: each factor's first level and its end, as in the effects */
    double *scales; /* [size]: the columns' norms */
    double max_level_scale;
    bool projects; /* P has more than the differences of the factors' constants */
    /* The columns that P is applied to: the outputs, the directions, the baselines, and a probe. */
    double *panel, *panel_errors;
    size_t width;
    level_vector *directions, *baselines; /* the constants are the first directions */
    size_t constant_count, direction_count;
} norm_state;

/* ---- Vectors ---- */

PL_VECTORIZED static pl_dd compute_dot_product(const pl_dd *a, const pl_dd *b, size_t count)
{
    constexpr size_t LANES = 8;
    pl_dd sums[LANES] = {}, sum = {};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma omp simd
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] = pl_dd_add_product(sums[lane], a[i + lane], b[i + lane]);
    for (; i < count; i++)
        sum = pl_dd_add_product(sum, a[i], b[i]);
    for (size_t lane = 0; lane < LANES; lane++)
        sum = pl_dd_add(sum, sums[lane]);
    return sum;
}

PL_VECTORIZED static void subtract_multiple(level_vector *vector, const level_vector *other,
                                            pl_dd factor, size_t count)
{
    pl_dd *entries = vector->entries;
    const pl_dd *other_entries = other->entries;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        entries[i] = pl_dd_subtract_product(entries[i], factor, other_entries[i]);
    vector->noise = pl_hypot(vector->noise, factor.high * other->noise);
}

static double compute_norm(const pl_dd *entries, size_t count)
{
    return pl_norm(&entries->high, count, 2);
}

static double compute_scaled_norm(const norm_state *state, const pl_dd *entries)
{
    double square = 0;
    for (size_t i = 0; i < state->size; i++)
        square += pow(entries[i].high * (state->scales[i] / state->max_level_scale), 2);
    return sqrt(square) * state->max_level_scale;
}

/* Scales a vector exactly, so that its first `count` entries have a norm near 1. */
static void normalize_vector(const norm_state *state, level_vector *vector, size_t count)
{
    double scale = pl_unit_scale(compute_norm(vector->entries, count));
    for (size_t i = 0; i < state->size; i++)
        vector->entries[i] = pl_dd_scale(vector->entries[i], scale);
    vector->noise *= scale;
    vector->gain =
        compute_scaled_norm(state, vector->entries) / pow(compute_norm(vector->entries, count), 2);
}

/* Modified Gram-Schmidt, with products over the first `count` entries. */
static void orthogonalize_vector(const norm_state *state, level_vector *vector,
                                 const level_vector *basis, size_t basis_count, size_t count)
{
    for (const level_vector *other = basis; other < basis + basis_count; other++) {
        pl_dd product = compute_dot_product(vector->entries, other->entries, count);
        if (product.high != 0)
            subtract_multiple(
                vector, other,
                pl_dd_divide(product, compute_dot_product(other->entries, other->entries, count)),
                state->size);
    }
}

static level_vector *allocate_vectors(norm_state *state, size_t count)
{
    level_vector *vectors = pl_arena_calloc(&state->arena, count, sizeof *vectors);
    for (size_t i = 0; vectors && i < count; i++)
        vectors[i].entries = pl_arena_calloc(&state->arena, state->size, sizeof(pl_dd));
    return vectors;
}

/* ---- The vectors of this problem ---- */

static void load_output(const norm_state *state, size_t output, level_vector *vector)
{
    const purelin_model *model = state->job->model;
    size_t m = state->size - state->level_count;
    const double *effects = model->effects + output * state->level_count;
    for (size_t f = 0; f < state->factor_count; f++)
        for (size_t level = state->bounds[2 * f]; level < state->bounds[2 * f + 1]; level++)
            vector->entries[level] = pl_dd_of(*effects++);
    for (size_t j = 0; j < m; j++)
        vector->entries[state->level_count + j] = pl_dd_of(model->weights[output * m + j]);
    vector->noise = 0;
}

/* Returns the change of the bias that keeps the mean prediction. */
static pl_dd store_output(const norm_state *state, size_t output, const level_vector *vector)
{
    const pl_elimination *elimination = state->job->elimination;
    purelin_model *model = state->job->model;
    size_t m = state->size - state->level_count;
    double *effects = model->effects + output * state->level_count;
    pl_dd change = {};
    for (size_t f = 0; f < state->factor_count; f++)
        for (size_t level = state->bounds[2 * f]; level < state->bounds[2 * f + 1]; level++) {
            bool is_baseline = f >= state->job->first_baseline && level == state->bounds[2 * f];
            double effect = is_baseline ? 0 : vector->entries[level].high;
            change = pl_dd_add_product(change, elimination->level_weights[level],
                                       pl_two_sum(*effects, -effect));
            *effects++ = effect;
        }
    change = pl_dd_divide(change, elimination->layout.weight);
    for (size_t j = 0; j < m; j++) {
        double *weight = &model->weights[output * m + j],
               minimal = vector->entries[state->level_count + j].high;
        change = pl_dd_add_product(change, pl_get_layout_mean(&elimination->layout, j),
                                   pl_two_sum(*weight, -minimal));
        *weight = minimal;
    }
    return change;
}

/* The norm up to which the levels' part of a direction is rounding error, scaled. */
static double get_null_threshold(const norm_state *state, const level_vector *vector,
                                 const double *tolerances)
{
    const pl_level_norm_job *job = state->job;
    double threshold = 0;
    for (size_t j = 0; j < job->problem->m; j++)
        threshold += fabs(vector->entries[state->level_count + j].high) *
                     (tolerances[j] + 4 * job->elimination->solution_error * job->norms[j]);
    return threshold;
}

/* Marks the levels whose weight in a null vector exceeds `threshold`. */
static void mark_support(const norm_state *state, const pl_dd *entries, double threshold)
{
    bool *dependent = state->job->dependent_levels;
    double constant = 0;
    for (size_t f = 1; f < state->factor_count; f++)
        constant += entries[state->bounds[2 * f]].high;
    for (size_t f = 0; f < state->factor_count; f++) {
        size_t first = state->bounds[2 * f];
        double offset = f || state->job->has_bias ? entries[first].high : -constant;
        for (size_t level = first; level < state->bounds[2 * f + 1]; level++)
            *dependent++ |= fabs(entries[level].high - offset) > threshold;
    }
}

static void add_constant(const norm_state *state, size_t factor, pl_dd constant,
                         level_vector *vector)
{
    for (size_t level = state->bounds[2 * factor]; level < state->bounds[2 * factor + 1]; level++)
        vector->entries[level] = pl_dd_add(vector->entries[level], constant);
}

/* Writes (-C v, v). C is of the centered inputs. */
static void extend_null_vector(const norm_state *state, const pl_dd *null_vector,
                               level_vector *vector)
{
    const pl_elimination *elimination = state->job->elimination;
    size_t count = state->level_count, m = elimination->within.m, width = elimination->within.width;
    memcpy(vector->entries + count, null_vector, m * sizeof *null_vector);
    for (size_t j = 0; j < m; j++) {
        if (null_vector[j].high == 0)
            continue;
        pl_dd factor = pl_dd_scale(null_vector[j], 1 / elimination->layout.scale[j]);
        for (size_t level = 0; level < count; level++)
            vector->entries[level] = pl_dd_subtract_product(
                vector->entries[level], factor, pl_dd_of(elimination->solution[level * width + j]));
        if (!state->job->has_bias)
            add_constant(state, 0,
                         pl_dd_subtract_product((pl_dd){}, null_vector[j],
                                                pl_get_layout_mean(&elimination->layout, j)),
                         vector);
        vector->noise += fabs(factor.high) * (PL_ROUNDOFF + elimination->solution_error) *
                         pl_norm(elimination->solution + j, count, width);
    }
}

static void copy_to_panel(const norm_state *state, const level_vector *vector, size_t column)
{
    for (size_t level = 0; level < state->level_count; level++)
        state->panel[level * state->width + column] = vector->entries[level].high;
}

/* Adds `sign` times the projection P that a column of the panel holds. */
static void add_projection(const norm_state *state, size_t column, double sign,
                           level_vector *vector)
{
    if (!state->projects)
        return;
    for (size_t level = 0; level < state->level_count; level++)
        vector->entries[level] = pl_dd_add(
            vector->entries[level], pl_dd_of(sign * state->panel[level * state->width + column]));
    vector->noise += state->panel_errors[column];
}

static purelin_status project_levels(norm_state *state, level_vector *work, purelin_error *error)
{
    /* A null vector's entry counts as 0 below this fraction of those of the probe. */
    constexpr double MIN_PROBE_ENTRY = 1e-9;
    size_t k = state->job->problem->k, first_baseline = k + state->direction_count,
           probe = first_baseline + state->factor_count;
    state->width = pl_round_up(probe + 1, 4);
    state->panel = pl_arena_zeros(&state->arena, state->level_count, state->width);
    state->panel_errors = pl_arena_zeros(&state->arena, state->width, 1);
    if (state->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t c = 0; c < k; c++) {
        load_output(state, c, work);
        copy_to_panel(state, work, c);
    }
    for (size_t d = 0; d < state->direction_count; d++)
        copy_to_panel(state, &state->directions[d], k + d);
    for (size_t f = 0; f < state->factor_count; f++)
        state->panel[state->bounds[2 * f] * state->width + first_baseline + f] = 1;
    uint64_t random_state = 1;
    for (size_t level = 0; level < state->level_count; level++)
        state->panel[level * state->width + probe] = pl_draw_probe_value(&random_state);
    purelin_status status = pl_project_on_null_space(state->job->elimination, state->panel,
                                                     state->width, state->panel_errors, error);
    if (status)
        return status;
    for (size_t d = 0; d < state->direction_count; d++)
        add_projection(state, k + d, -1, &state->directions[d]);
    for (size_t f = 0; f < state->factor_count; f++)
        add_projection(state, first_baseline + f, 1, &state->baselines[f]);
    memset(work->entries, 0, state->size * sizeof(pl_dd));
    add_projection(state, probe, 1, work);
    mark_support(state, work->entries, MIN_PROBE_ENTRY);
    return PURELIN_OK;
}

/* Replaces a direction by `combination`, without its entries that are within the threshold. */
static void clean_direction(const norm_state *state, const level_vector *combination,
                            double threshold, level_vector *direction)
{
    for (size_t i = 0; i < state->size; i++) {
        pl_dd entry = combination->entries[i];
        bool is_noise = i < state->level_count || fabs(entry.high) * state->scales[i] <= threshold;
        direction->entries[i] = is_noise ? (pl_dd){} : entry;
    }
    /* A dependence counts as exact only within the arithmetic's error. */
    double residual = compute_norm(combination->entries, state->level_count),
           mean_weight = state->job->elimination->layout.weight.high / (double)state->level_count;
    bool is_exact = residual <= get_null_threshold(state, combination, state->job->problem->noise);
    direction->noise = is_exact ? 0 : residual / sqrt(mean_weight);
}

/* Finds the combinations of directions in which the levels cancel, and makes that exact: beside
 * inputs of a large scale, their rounding error would dominate the minimum-norm solution. */
static purelin_status clean_directions(norm_state *state, purelin_error *error)
{
    size_t count = state->level_count, rank = 0;
    const double *tolerances = state->job->problem->tolerances;
    level_vector *basis = allocate_vectors(state, state->direction_count);
    if (state->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t d = 0; d < state->direction_count; d++) {
        if (!pl_poll_progress(state->job->problem->execution.progress))
            return PL_CANCELLED(error);
        level_vector *direction = &state->directions[d], *scaled = &basis[rank];
        for (size_t i = 0; i < state->size; i++)
            scaled->entries[i] =
                pl_dd_multiply(direction->entries[i], pl_dd_of(i < count ? state->scales[i] : 1));
        orthogonalize_vector(state, scaled, basis, rank, count);
        double threshold = get_null_threshold(state, scaled, tolerances);
        if (compute_norm(scaled->entries, count) <= threshold) {
            clean_direction(state, scaled, threshold, direction);
            continue;
        }
        if (d >= state->constant_count)
            mark_support(state, direction->entries,
                         get_null_threshold(state, direction, tolerances) / state->max_level_scale +
                             16 * direction->noise);
        normalize_vector(state, &basis[rank++], count);
    }
    return PURELIN_OK;
}

/* Orthogonalizes the directions, and completes P_N U. */
static purelin_status build_basis(norm_state *state, purelin_error *error)
{
    for (size_t d = 0; d < state->direction_count; d++) {
        if (!pl_poll_progress(state->job->problem->execution.progress))
            return PL_CANCELLED(error);
        level_vector *direction = &state->directions[d];
        orthogonalize_vector(state, direction, state->directions, d, state->size);
        normalize_vector(state, direction, state->size);
        pl_dd square = compute_dot_product(direction->entries, direction->entries, state->size);
        for (size_t f = 0; f < state->factor_count; f++)
            subtract_multiple(
                &state->baselines[f], direction,
                pl_dd_divide(pl_dd_scale(direction->entries[state->bounds[2 * f]], -1), square),
                state->size);
    }
    return PURELIN_OK;
}

/* Adds null vectors that make the baselines of the first `count` factors 0. */
static void clear_baselines(const norm_state *state, level_vector *vector, size_t count)
{
    for (size_t f = state->job->first_baseline; f < count; f++) {
        size_t level = state->bounds[2 * f];
        subtract_multiple(vector, &state->baselines[f],
                          pl_dd_divide(vector->entries[level], state->baselines[f].entries[level]),
                          state->size);
    }
}

static void minimize_output(const norm_state *state, size_t output, level_vector *vector)
{
    const pl_level_norm_job *job = state->job;
    size_t count = state->level_count, m = state->size - count;
    load_output(state, output, vector);
    double basic_norm = compute_scaled_norm(state, vector->entries);
    add_projection(state, output, -1, vector);
    orthogonalize_vector(state, vector, state->directions, state->direction_count, state->size);
    clear_baselines(state, vector, state->factor_count);

    /* An error in a direction's e changes the step along it by its product with the result's e. */
    double level_norm = compute_norm(vector->entries, count),
           weight_error = vector->noise * state->max_level_scale + PL_ROUNDING * basic_norm;
    for (size_t d = 0; d < state->direction_count; d++)
        weight_error = pl_hypot(weight_error, state->directions[d].noise * level_norm *
                                                  state->directions[d].gain);
    /* The levels may determine an input only to within the rounding of its values. */
    for (size_t j = 0; j < m; j++)
        if (pl_is_constant(job->problem, j))
            weight_error += fabs(vector->entries[count + j].high) * job->problem->norms[j];
    double magnitude = fmax(compute_scaled_norm(state, vector->entries), job->norms[m + output]);
    if (magnitude > 0)
        pl_record_weight_error(job->model, weight_error / magnitude);
    pl_dd change = store_output(state, output, vector);
    if (job->has_bias)
        job->model->bias[output] = pl_dd_add(pl_dd_of(job->model->bias[output]), change).high;
}

static bool init_state(norm_state *state, size_t level_rank)
{
    const pl_level_norm_job *job = state->job;
    const pl_elimination *elimination = job->elimination;
    const pl_layout *layout = &elimination->layout;
    size_t count = state->level_count = elimination->level_count;
    state->size = count + layout->m;
    state->factor_count = elimination->system.factor_count;
    state->projects = level_rank + state->factor_count - 1 < count;
    state->constant_count = (state->projects ? 1 : state->factor_count) - !job->has_bias;
    state->direction_count = state->constant_count + job->null_vectors->count;
    state->bounds = pl_arena_calloc(&state->arena, 2 * state->factor_count, sizeof(size_t));
    state->scales = pl_arena_doubles(&state->arena, state->size, 1);
    state->directions = allocate_vectors(state, state->direction_count);
    state->baselines = allocate_vectors(state, state->factor_count);
    if (state->arena.failed)
        return false;
    for (size_t f = 0, *bound = state->bounds; f < layout->sums->factor_count; f++)
        if (layout->factors[f].absorbed) {
            *bound++ = elimination->starts[f];
            *bound++ = elimination->starts[f] + layout->factors[f].level_count;
        }
    for (size_t level = 0; level < count; level++) {
        state->scales[level] = sqrt(elimination->level_weights[level].high);
        state->max_level_scale = fmax(state->max_level_scale, state->scales[level]);
    }
    memcpy(state->scales + count, job->norms, layout->m * sizeof(double));
    for (size_t d = 0; d < state->constant_count; d++) {
        add_constant(state, d + !job->has_bias, pl_dd_of(1), &state->directions[d]);
        if (!job->has_bias)
            add_constant(state, 0, pl_dd_of(-1), &state->directions[d]);
    }
    for (size_t d = 0; d < job->null_vectors->count; d++)
        extend_null_vector(state, job->null_vectors->entries + d * layout->m,
                           &state->directions[state->constant_count + d]);
    return true;
}

purelin_status pl_minimize_level_norm(const pl_level_norm_job *job, purelin_error *error)
{
    norm_state state = {.job = job};
    size_t level_rank = pl_get_level_rank(job->elimination->solver);
    level_vector *work = init_state(&state, level_rank) ? allocate_vectors(&state, 1) : nullptr;
    purelin_status status = !work || state.arena.failed ? PL_NO_MEMORY(error)
                            : state.projects            ? project_levels(&state, work, error)
                                                        : PURELIN_OK;
    if (!status && !(status = clean_directions(&state, error)))
        status = build_basis(&state, error);
    for (size_t f = 0; !status && f < state.factor_count; f++) /* to echelon form */
        clear_baselines(&state, &state.baselines[f], f);
    for (size_t c = 0; !status && c < job->problem->k; c++)
        minimize_output(&state, c, work);
    pl_arena_free(&state.arena);
    return status;
}
