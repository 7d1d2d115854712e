/* Python's buffers as purelin_data. Nothing is copied or converted here. */
#include "binding.h"

#include "util/matrix.h"
#include "util/size.h"
#include "util/string_view.h"

bool describe_buffer(const Py_buffer *buffer, purelin_matrix *matrix)
{
    static const char TYPE_CODES[] = "dfeqihbQIHB?"; /* in the order of purelin_type */
    constexpr char NATIVE_ORDER = PY_LITTLE_ENDIAN ? '<' : '>';
    const char *code = buffer->format + (*buffer->format == '=' || *buffer->format == NATIVE_ORDER);
    /* The size of a long depends on that prefix. */
    const char *long_codes = buffer->itemsize == sizeof(int64_t) ? "qQ" : "iI";
    const char *type =
        strchr(TYPE_CODES, pl_to_lower(*code) == 'l' ? long_codes[*code == 'L'] : *code);
    if (!type || !code[0] || code[1] || buffer->ndim < 1 || buffer->ndim > 2)
        return false;
    bool is_vector = buffer->ndim == 1;
    *matrix = (purelin_matrix){.data = buffer->buf,
                               .type = (purelin_type)(type - TYPE_CODES),
                               .rows = (size_t)buffer->shape[0],
                               .columns = is_vector ? 1 : (size_t)buffer->shape[1],
                               .row_stride = buffer->strides[0],
                               .column_stride = is_vector ? buffer->itemsize : buffer->strides[1]};
    return true;
}

bool read_matrix(call_context *call, PyObject *array, purelin_matrix *matrix)
{
    if (array == Py_None)
        return true;
    const Py_buffer *buffer = array ? acquire_buffer(call, array) : nullptr;
    return buffer && (describe_buffer(buffer, matrix) ||
                      PyErr_Format(PyExc_ValueError,
                                   "expected an array of numbers with one or two dimensions"));
}

/* From a tuple of _data.Field. */
static purelin_column *read_columns(call_context *call, PyObject *tuple)
{
    constexpr int AS_ABSORBED = PURELIN_AS_NUMBERS + 1;
    size_t count = 0;
    purelin_column *columns = allocate_items(call, tuple, sizeof *columns, &count);
    for (size_t j = 0; columns && j < count; j++) {
        purelin_column *column = &columns[j];
        PyObject *levels = nullptr;
        int usage = 0, is_ordered = 0;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)j), "ziOp", &column->name, &usage,
                              &levels, &is_ordered))
            return nullptr;
        column->absorbed = usage == AS_ABSORBED;
        column->usage = column->absorbed ? PURELIN_AS_LEVELS : (purelin_usage)usage;
        column->categorical = levels != Py_None;
        if (column->categorical &&
            !(column->levels = read_dictionary(call, levels, &column->level_count)))
            return nullptr;
        column->level_order = is_ordered ? column->levels : nullptr;
        column->level_order_count = is_ordered ? column->level_count : 0;
    }
    return columns;
}

/* From a _columns.Chunk. */
static bool read_chunk(call_context *call, PyObject *tuple, purelin_column_group *group)
{
    PyObject *values = nullptr, *bitmap = nullptr, *sparse = nullptr, *offsets = nullptr,
             *indices = nullptr;
    Py_ssize_t bit_offset = 0, column_count = 0;
    purelin_matrix validity = {};
    if (!PyArg_ParseTuple(tuple, "OOnO", &values, &bitmap, &bit_offset, &sparse) ||
        !read_matrix(call, values, &group->values) || !read_matrix(call, bitmap, &validity))
        return false;
    group->validity = validity.data;
    group->validity_offset = (size_t)bit_offset;
    if (sparse == Py_None)
        return true;
    purelin_csr *csr = allocate_for_call(call, 1, sizeof *csr);
    if (!(group->csr = csr) || !PyArg_ParseTuple(sparse, "OOn", &offsets, &indices, &column_count))
        return false;
    csr->column_count = (size_t)column_count;
    return read_matrix(call, offsets, &csr->row_offsets) &&
           read_matrix(call, indices, &csr->column_indices);
}

static size_t count_rows(const purelin_column_group *chunk)
{
    return chunk->csr ? chunk->csr->row_offsets.rows - 1 : chunk->values.rows;
}

/* The chunks of one column group, and the first row of them that is in no batch yet. */
typedef struct {
    purelin_column_group *chunks;
    size_t chunk_count, row;
} chunk_cursor;

/* From a _data.Group, which has at least one chunk. */
static bool read_group(call_context *call, PyObject *tuple, chunk_cursor *cursor)
{
    PyObject *fields = nullptr, *chunks = nullptr;
    const purelin_column *columns = nullptr;
    int role = 0;
    if (!PyArg_ParseTuple(tuple, "iOO", &role, &fields, &chunks) ||
        (fields != Py_None && !(columns = read_columns(call, fields))) ||
        !(cursor->chunks =
              allocate_items(call, chunks, sizeof *cursor->chunks, &cursor->chunk_count)))
        return false;
    for (size_t i = 0; i < cursor->chunk_count; i++) {
        cursor->chunks[i] = (purelin_column_group){.role = (purelin_role)role, .columns = columns};
        if (!read_chunk(call, PyTuple_GetItem(chunks, (Py_ssize_t)i), &cursor->chunks[i]))
            return false;
    }
    return true;
}

/* Sets *group to the next `rows` rows, which are in one chunk, and advances the cursor. */
static bool slice_group(call_context *call, chunk_cursor *cursor, size_t rows,
                        purelin_column_group *group)
{
    *group = *cursor->chunks;
    group->validity_offset += cursor->row;
    if (group->csr) {
        purelin_csr *csr = allocate_for_call(call, 1, sizeof *csr);
        if (!csr)
            return false;
        *csr = *group->csr;
        csr->row_offsets = pl_slice_rows(csr->row_offsets, cursor->row, rows + 1);
        group->csr = csr;
    } else {
        group->values = pl_slice_rows(group->values, cursor->row, rows);
    }
    cursor->row += rows;
    if (cursor->row == count_rows(cursor->chunks) && cursor->chunk_count > 1)
        *cursor = (chunk_cursor){cursor->chunks + 1, cursor->chunk_count - 1, 0};
    return true;
}

/* Splits the groups into batches at the union of their chunk boundaries. */
static bool read_batches(call_context *call, PyObject *tuple)
{
    size_t count = 0, max_batches = 1 + call->rows / call->max_batch_rows,
           remaining_rows = call->rows;
    chunk_cursor *cursors = allocate_items(call, tuple, sizeof *cursors, &count);
    for (size_t g = 0; cursors && g < count; g++) {
        if (!read_group(call, PyTuple_GetItem(tuple, (Py_ssize_t)g), &cursors[g]))
            return false;
        max_batches += cursors[g].chunk_count - 1;
    }
    purelin_batch *batches =
        cursors ? allocate_for_call(call, max_batches, sizeof *batches) : nullptr;
    if (!(call->data.batches = batches))
        return false;
    do {
        size_t rows = pl_min(remaining_rows, call->max_batch_rows);
        for (size_t g = 0; g < count; g++)
            rows = pl_min(rows, count_rows(cursors[g].chunks) - cursors[g].row);
        purelin_column_group *groups = allocate_for_call(call, count, sizeof *groups);
        for (size_t g = 0; g < count; g++)
            if (!groups || !slice_group(call, &cursors[g], rows, &groups[g]))
                return false;
        batches[call->data.batch_count++] =
            (purelin_batch){.groups = groups, .group_count = count, .rows = rows};
        remaining_rows -= rows;
    } while (remaining_rows && call->data.batch_count < max_batches);
    return !remaining_rows ||
           PyErr_Format(PyExc_ValueError, "a column has fewer than %zu rows", call->rows);
}

int read_data(PyObject *tuple, void *context)
{
    call_context *call = context;
    enum { SCHEMA, HAS_MISSING, X, Y, ROW_WEIGHTS, GROUPS = X, ROW_COUNT = Y };
    PyObject *schema = PyTuple_GetItem(tuple, SCHEMA);
    purelin_data *data = &call->data;
    *data = (purelin_data){.schema = schema == Py_None ? nullptr : &call->schema};
    if (!schema || (data->schema && !read_schema(call, schema, &call->schema)))
        return false;
    data->has_missing = PyTuple_GetItem(tuple, HAS_MISSING) == Py_True;
    if (PyTuple_Size(tuple) == ROW_COUNT + 1) {
        call->rows = PyLong_AsSize_t(PyTuple_GetItem(tuple, ROW_COUNT));
        return !PyErr_Occurred() && read_batches(call, PyTuple_GetItem(tuple, GROUPS));
    }
    if (!read_matrix(call, PyTuple_GetItem(tuple, X), &data->x) ||
        !read_matrix(call, PyTuple_GetItem(tuple, Y), &data->y) ||
        !read_matrix(call, PyTuple_GetItem(tuple, ROW_WEIGHTS), &data->row_weights))
        return false;
    call->rows = data->x.rows;
    call->schema.input_count = data->x.columns;
    call->schema.target_count = data->y.columns;
    return true;
}
