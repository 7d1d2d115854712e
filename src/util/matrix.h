#pragma once

#include <math.h>
#include <string.h>

#include "purelin.h"

static inline size_t pl_type_size(purelin_type type)
{
    static const uint8_t sizes[] = {[PURELIN_F64] = 8, [PURELIN_F32] = 4, [PURELIN_F16] = 2,
                                    [PURELIN_I64] = 8, [PURELIN_I32] = 4, [PURELIN_I16] = 2,
                                    [PURELIN_I8] = 1,  [PURELIN_U64] = 8, [PURELIN_U32] = 4,
                                    [PURELIN_U16] = 2, [PURELIN_U8] = 1,  [PURELIN_BOOL] = 1};
    return sizes[type];
}

static inline bool pl_is_float(purelin_type type)
{
    return type <= PURELIN_F16;
}

static inline double pl_type_roundoff(purelin_type type)
{
    return type == PURELIN_F32 ? 0x1p-24 : type == PURELIN_F16 ? 0x1p-11 : 0x1p-53;
}

static inline double pl_half_to_double(uint16_t half)
{
    uint32_t bits = (uint32_t)(half & 0x7fffU) << 13;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    value = (half & 0x7c00U) == 0x7c00U ? ((half & 0x3ffU) ? NAN : INFINITY) : value * 0x1p112F;
    return (half & 0x8000U) ? -value : value;
}

/* One float64, float32 or float16, at any alignment. */
static inline double pl_load_double(const char *address, purelin_type type)
{
    union {
        double f64;
        float f32;
        uint16_t f16;
    } element;
    /* Unlike pl_type_size, these sizes compile to plain loads where `type` is not a constant. */
    memcpy(&element, address, type == PURELIN_F64 ? 8 : type == PURELIN_F32 ? 4 : 2);
    return type == PURELIN_F64   ? element.f64
           : type == PURELIN_F32 ? element.f32
                                 : pl_half_to_double(element.f16);
}

static inline const char *pl_element_address(const purelin_matrix *view, size_t row, size_t column)
{
    return (const char *)view->data + (ptrdiff_t)row * view->row_stride +
           (ptrdiff_t)column * view->column_stride;
}

static inline purelin_matrix pl_submatrix(purelin_matrix view, size_t row, size_t rows,
                                          size_t column, size_t columns)
{
    if (view.data && rows && columns)
        view.data = pl_element_address(&view, row, column);
    view.rows = rows;
    view.columns = columns;
    return view;
}

static inline purelin_matrix pl_slice_rows(purelin_matrix view, size_t first, size_t count)
{
    return pl_submatrix(view, first, count, 0, view.columns);
}

static inline purelin_matrix pl_transpose(purelin_matrix view)
{
    return (purelin_matrix){view.data, view.type,          view.columns,
                            view.rows, view.column_stride, view.row_stride};
}

/* Doubles whose rows start `stride` elements apart. */
static inline purelin_matrix pl_row_major(const double *data, size_t rows, size_t columns,
                                          size_t stride)
{
    return (purelin_matrix){
        data, PURELIN_F64, rows, columns, (ptrdiff_t)(stride * sizeof *data), sizeof *data};
}

static inline purelin_matrix pl_column_major(const double *data, size_t rows, size_t columns,
                                             size_t stride)
{
    return pl_transpose(pl_row_major(data, columns, rows, stride));
}
