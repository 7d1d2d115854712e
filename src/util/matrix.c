#include "util/matrix.h"

purelin_matrix purelin_row_major(const double *data, size_t rows, size_t columns)
{
    return pl_row_major(data, rows, columns, columns);
}

purelin_matrix purelin_column_major(const double *data, size_t rows, size_t columns)
{
    return pl_column_major(data, rows, columns, rows);
}
