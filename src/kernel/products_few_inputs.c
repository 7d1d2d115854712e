/* The products kernel for a few inputs and one target: all sums fit in registers, with no packing.
 */
#include "kernel/products.h"

enum {
    MAX_INPUTS = LANES == 8 ? 4 : 2,
    MAX_COLUMNS = MAX_INPUTS + 1,
    BLOCK_ROWS = 512, /* are summed separately, to limit rounding error */
    PREFETCH_BYTES = 2048,
};

typedef enum { COLUMN_MAJOR, ROW_MAJOR, STRIDED } storage_order;

/* Compile-time constants of one inlined loop. */
typedef struct {
    size_t m;
    storage_order order;
    purelin_type type;
} specialization;

/* [j][i] for columns i <= j, and [j][j + 1] for column j's own sum. */
typedef vector pair_sums[MAX_COLUMNS][MAX_COLUMNS + 1];

ALWAYS_INLINE void add_rows(const pl_products *job, specialization spec, const vector *shift,
                            size_t row, size_t count, pair_sums sums)
{
    const char *x = pl_element_address(&job->x, row, 0), *y = pl_element_address(&job->y, row, 0);
    vector z[BLOCK_LINES + 1];
    if (spec.order == ROW_MAJOR)
        load_transposed(x, job->x.row_stride, spec.m, count, spec.type, z);
    UNROLLED_FOR (size_t j = 0; j < spec.m; j++) {
        const char *column = x + (ptrdiff_t)j * job->x.column_stride;
        if (spec.order != ROW_MAJOR)
            z[j] = spec.order == COLUMN_MAJOR ? load_partial(column, count, spec.type)
                                              : gather(column, job->x.row_stride, count, spec.type);
        prefetch(spec.order == COLUMN_MAJOR
                     ? column
                     : x + (ptrdiff_t)(j * LANES / spec.m) * job->x.row_stride,
                 PREFETCH_BYTES);
    }
    z[spec.m] = load_partial(y, count, spec.type);
    prefetch(y, PREFETCH_BYTES);
    UNROLLED_FOR (size_t j = 0; j <= spec.m; j++) {
        z[j] = count < LANES ? keep_first(z[j] - shift[j], count) : z[j] - shift[j];
        vector weighted =
            job->weights ? z[j] * load_partial(job->weights + row, count, PURELIN_F64) : z[j];
        sums[j][j + 1] += weighted;
        UNROLLED_FOR (size_t i = 0; i <= j; i++)
            sums[j][i] = multiply_add(weighted, z[i], sums[j][i]);
    }
}

/* `job` is passed by value, so the compiler knows that no store aliases it. */
ALWAYS_INLINE void add_all_rows(pl_products job, specialization spec, pair_sums totals)
{
    vector shift[MAX_COLUMNS];
    UNROLLED_FOR (size_t j = 0; j <= spec.m; j++)
        shift[j] = broadcast(job.shift ? job.shift[j] : 0);
    for (size_t row = 0; row < job.x.rows;) {
        size_t end = pl_min(row + BLOCK_ROWS, job.x.rows);
        pair_sums sums = {};
        for (; row + LANES <= end; row += LANES)
            add_rows(&job, spec, shift, row, LANES, sums);
        if (row < end)
            add_rows(&job, spec, shift, row, end - row, sums);
        row = end;
        UNROLLED_FOR (size_t j = 0; j <= spec.m; j++) {
            UNROLLED_FOR (size_t i = 0; i <= j + 1; i++)
                totals[j][i] += sums[j][i];
        }
    }
}

ALWAYS_INLINE void dispatch_layout(const pl_products *job, purelin_type type, pair_sums totals)
{
    ptrdiff_t size = (ptrdiff_t)pl_type_size(type);
    UNROLLED_FOR (size_t m = 1; m <= MAX_INPUTS; m++) {
        if (job->x.columns != m)
            continue;
        if (job->x.row_stride == size)
            add_all_rows(*job, (specialization){m, COLUMN_MAJOR, type}, totals);
        else if (m > 1 && job->x.column_stride == size)
            add_all_rows(*job, (specialization){m, ROW_MAJOR, type}, totals);
        else
            add_all_rows(*job, (specialization){m, STRIDED, type}, totals);
    }
}

bool try_few_inputs(const pl_products *job)
{
    size_t m = job->x.columns;
    purelin_type type = job->x.type;
    if (!m || m > MAX_INPUTS || job->y.columns != 1 || job->arithmetic != PL_FLOAT64 ||
        job->y.type != type || job->y.row_stride != (ptrdiff_t)pl_type_size(type) ||
        (type != PURELIN_F64 && type != PURELIN_F32))
        return false;
    pair_sums totals = {};
    if (type == PURELIN_F64)
        dispatch_layout(job, PURELIN_F64, totals);
    else
        dispatch_layout(job, PURELIN_F32, totals);
    for (size_t i = 0; i < m; i++) {
        for (size_t j = i; j <= m; j++)
            job->gram[j * job->stride + i] += sum_lanes(totals[j][i]);
        job->gram[(m + 1) * job->stride + i] += sum_lanes(totals[i][i + 1]);
    }
    job->y_squares[0] += sum_lanes(totals[m][m]);
    job->y_sums[0] += sum_lanes(totals[m][m + 1]);
    return true;
}
