/* Packs any view into a panel of doubles.
 *
 * A panel's vectors are vertical (down a column) or horizontal (along a row). Either way a few
 * columns are packed at a time, down a block of rows, so that the inner loop only loads and stores.
 * Where the source is contiguous in the other dimension, blocks are transposed in registers. */
#include <stdlib.h>

#include "kernel/internal.h"

typedef struct {
    purelin_matrix view;
    pl_affine_transform transform;
    double *out;
    size_t row_step, column_step; /* the panel's strides, in doubles */
    prefetch_range prefetches;
} pack_job;

typedef enum { ADJACENT, TRANSPOSED, GATHERED } access_pattern;

/* Compile-time constants of one inlined loop. */
typedef struct {
    bool vertical, scaled; /* `scaled`: the transform has more than a shift */
    access_pattern access;
    purelin_type type;
} specialization;

/* The rows and the columns of one step. */
ALWAYS_INLINE size_t step_rows(specialization spec)
{
    return spec.vertical ? LANES : spec.access == TRANSPOSED ? BLOCK_LINES : 1;
}
ALWAYS_INLINE size_t step_columns(specialization spec)
{
    return !spec.vertical ? LANES : spec.access == TRANSPOSED ? BLOCK_LINES : 1;
}

/* The shift and scale for each vector of a step. */
typedef struct {
    vector shift[BLOCK_LINES], scale[BLOCK_LINES];
} affine_terms;

ALWAYS_INLINE void pack_step(const pack_job *job, specialization spec, const affine_terms *terms,
                             const char *source, double *target, size_t row, size_t rows,
                             size_t columns)
{
    size_t lines = spec.vertical ? columns : rows, count = spec.vertical ? rows : columns;
    ptrdiff_t stride = spec.vertical ? job->view.row_stride : job->view.column_stride;
    const double *row_scale =
        spec.scaled && job->transform.row_scale ? job->transform.row_scale + row : nullptr;
    vector block[BLOCK_LINES];
    if (spec.access == TRANSPOSED)
        load_transposed(source, stride, lines, count, spec.type, block);
    else
        block[0] = spec.access == ADJACENT ? load_partial(source, count, spec.type)
                                           : gather(source, stride, count, spec.type);
    UNROLLED_FOR (size_t i = 0; i < BLOCK_LINES; i++) {
        if (i >= lines)
            break;
        vector value = block[i] - terms->shift[spec.vertical ? i : 0];
        if (spec.scaled)
            value *= terms->scale[spec.vertical ? i : 0];
        if (row_scale)
            value *= spec.vertical ? load_partial(row_scale, count, PURELIN_F64)
                                   : broadcast(row_scale[i]);
        store(target + i * (spec.vertical ? job->column_step : job->row_step),
              spec.vertical && count < LANES ? keep_first(value, count) : value);
    }
}

ALWAYS_INLINE vector load_term(const double *values, double neutral, bool vertical, size_t column,
                               size_t count)
{
    return !values    ? broadcast(neutral)
           : vertical ? broadcast(values[column])
                      : load_partial(values + column, count, PURELIN_F64);
}

/* The hardware prefetcher does not follow short reads down many columns. */
ALWAYS_INLINE void prefetch_later_columns(const pack_job *job, specialization spec,
                                          const char *source, size_t row)
{
    enum { PREFETCH_BYTES = 512 };
    if (spec.access != TRANSPOSED) {
        prefetch(source, PREFETCH_BYTES);
        if (spec.access == GATHERED)
            prefetch(source, PREFETCH_BYTES + LANES / 2 * job->view.column_stride);
        return;
    }
    UNROLLED_FOR (size_t i = 0; i < LANES / 2; i++)
        prefetch(source, (ptrdiff_t)(LANES + i + (row & BLOCK_LINES ? LANES / 2 : 0)) *
                             job->view.column_stride);
}

ALWAYS_INLINE void pack_column_block(pack_job *job, specialization spec, size_t row, size_t end,
                                     size_t column, size_t columns)
{
    affine_terms terms;
    UNROLLED_FOR (size_t i = 0; i < BLOCK_LINES; i++) {
        terms.shift[i] = load_term(job->transform.shift, 0, spec.vertical,
                                   column + (spec.vertical && i < columns ? i : 0), columns);
        terms.scale[i] = load_term(job->transform.scale, 1, spec.vertical,
                                   column + (spec.vertical && i < columns ? i : 0), columns);
    }
    size_t rows = step_rows(spec);
    const char *source = pl_element_address(&job->view, row, column);
    double *target = job->out + row * job->row_step +
                     (spec.vertical ? column : column / LANES) * job->column_step;
    for (; row + rows <= end; row += rows) {
        if (spec.vertical)
            issue_prefetches(&job->prefetches, spec.access == TRANSPOSED ? 2 : 1);
        else
            prefetch_later_columns(job, spec, source, row);
        pack_step(job, spec, &terms, source, target, row, rows, columns);
        source += (ptrdiff_t)rows * job->view.row_stride;
        target += rows * (spec.vertical ? 1 : job->row_step);
    }
    if (rows > 1 && row < end)
        pack_step(job, spec, &terms, source, target, row, end - row, columns);
}

/* Whether the view's smaller stride is along its rows. */
static bool is_row_oriented(const purelin_matrix *view)
{
    return view->rows == 1 ||
           (view->columns > 1 && labs(view->column_stride) <= labs(view->row_stride));
}

/* `job` is passed by value, so the compiler knows that no store aliases it. */
ALWAYS_INLINE void pack_all(pack_job job, specialization spec)
{
    enum { BLOCK_BYTES = 6144, MIN_BLOCK_ROWS = 16, MAX_BLOCK_ROWS = 256 };
    size_t rows = job.view.rows, total = job.view.columns, columns = step_columns(spec),
           height = rows;
    if (total > columns && is_row_oriented(&job.view))
        for (height = MAX_BLOCK_ROWS;
             height > MIN_BLOCK_ROWS && height * (size_t)labs(job.view.row_stride) > BLOCK_BYTES;)
            height /= 2;
    for (size_t row = 0; row < rows; row += height) {
        size_t end = pl_min(row + height, rows), column = 0;
        for (; column + columns <= total; column += columns)
            pack_column_block(&job, spec, row, end, column, columns);
        if (columns > 1 && column < total)
            pack_column_block(&job, spec, row, end, column, total - column);
    }
}

ALWAYS_INLINE void dispatch_scaling(const pack_job *job, bool vertical, access_pattern access,
                                    purelin_type type)
{
    if (job->transform.scale || job->transform.row_scale ||
        (type != PURELIN_F64 && type != PURELIN_F32))
        pack_all(*job, (specialization){vertical, true, access, type});
    else
        pack_all(*job, (specialization){vertical, false, access, type});
}

ALWAYS_INLINE void dispatch_access(const pack_job *job, bool vertical, purelin_type type)
{
    ptrdiff_t size = (ptrdiff_t)pl_type_size(type),
              along = vertical ? job->view.row_stride : job->view.column_stride,
              across = vertical ? job->view.column_stride : job->view.row_stride;
    if (along == size)
        dispatch_scaling(job, vertical, ADJACENT, type);
    else if (across == size && (vertical ? job->view.columns : job->view.rows) > 1)
        dispatch_scaling(job, vertical, TRANSPOSED, type);
    else
        dispatch_scaling(job, vertical, GATHERED, type);
}

ALWAYS_INLINE void dispatch_type(const pack_job *job, bool vertical)
{
    if (job->view.type == PURELIN_F64)
        dispatch_access(job, vertical, PURELIN_F64);
    else if (job->view.type == PURELIN_F32)
        dispatch_access(job, vertical, PURELIN_F32);
    else
        dispatch_access(job, vertical, PURELIN_F16);
}

/* An even number of lines, no more than the packing steps are certain to prefetch. */
static prefetch_range take_packing_prefetches(prefetch_queue *queue, const purelin_matrix *view)
{
    if (!queue)
        return (prefetch_range){};
    size_t count = pl_min(pl_min(queue->per_tile, (size_t)(queue->end - queue->next)),
                          view->rows * view->columns / LANES / 2) /
                   2 * 2;
    queue->next += count;
    return (prefetch_range){queue->next - count, queue->next, 0};
}

void pack_and_prefetch(const purelin_matrix *view, pl_affine_transform transform, double *out,
                       size_t stride, prefetch_queue *queue)
{
    if (view->rows && view->columns)
        dispatch_type(
            &(pack_job){*view, transform, out, 1, stride, take_packing_prefetches(queue, view)},
            true);
}

void pack_columns(const purelin_matrix *view, pl_affine_transform transform, double *out,
                  size_t stride)
{
    pack_and_prefetch(view, transform, out, stride, nullptr);
}

static void pack_horizontal(const pack_job *job)
{
    if (job->view.rows && job->view.columns)
        dispatch_type(job, false);
}

void pack_micropanels(const purelin_matrix *view, pl_affine_transform transform, double *out,
                      size_t stride)
{
    pack_horizontal(&(pack_job){*view, transform, out, LANES, stride, {}});
}

void pack_rows(const purelin_matrix *view, pl_affine_transform transform, double *out,
               size_t stride)
{
    pack_horizontal(&(pack_job){*view, transform, out, stride, LANES, {}});
}

bool unpack(const double *packed, size_t stride, size_t rows, size_t count, double *out,
            size_t step)
{
    lane_mask nan_bits = {};
    for (size_t row = 0; row < rows; row += LANES) {
        size_t height = pl_min(rows - row, LANES);
        if (step == 1) {
            nan_bits |= (lane_mask)(load(packed + row) * 0);
            store_partial(out + row, load(packed + row), height);
            continue;
        }
        for (size_t c = 0; c < count; c += LANES) {
            size_t width = pl_min(count - c, LANES);
            vector square[LANES];
            UNROLLED_FOR (size_t j = 0; j < LANES; j++) {
                square[j] = j < width ? load(packed + (c + j) * stride + row) : (vector){};
                nan_bits |= (lane_mask)(square[j] * 0);
            }
            transpose(square);
            UNROLLED_FOR (size_t i = 0; i < LANES; i++)
                if (i < height)
                    store_partial(out + (row + i) * step + c, square[i], width);
        }
    }
    return sum_lanes((vector)nan_bits) == 0;
}

bool all_finite(const purelin_matrix *view)
{
    enum { BUFFER_SIZE = 512 };
    double buffer[BUFFER_SIZE];
    purelin_matrix lines = is_row_oriented(view) ? pl_transpose(*view) : *view;
    if (lines.column_stride == (ptrdiff_t)lines.rows * lines.row_stride && lines.columns) {
        lines.rows *= lines.columns;
        lines.columns = 1;
    }
    lane_mask nan_bits = {};
    bool in_place = lines.type == PURELIN_F64 && lines.row_stride == sizeof(double);
    size_t aligned = in_place ? lines.rows / LANES * LANES : 0;
    for (size_t j = 0; j < lines.columns; j++) {
        for (size_t row = 0; row < aligned; row += LANES)
            nan_bits |=
                (lane_mask)(load(pl_element_address(&lines, row, j)) * 0); /* NaN unless finite */
        for (size_t row = aligned; row < lines.rows; row += BUFFER_SIZE) {
            purelin_matrix part =
                pl_submatrix(lines, row, pl_min(lines.rows - row, BUFFER_SIZE), j, 1);
            pack_columns(&part, (pl_affine_transform){}, buffer, BUFFER_SIZE);
            for (size_t i = 0; i < part.rows; i += LANES)
                nan_bits |= (lane_mask)(load(buffer + i) * 0);
        }
    }
    return sum_lanes((vector)nan_bits) == 0;
}
