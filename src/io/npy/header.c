/* The header is the magic string, two bytes of version, its own length, and a Python dictionary
 * such as {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }. */
#include <stdlib.h>

#include "io/npy/npy.h"
#include "util/matrix.h"

typedef struct {
    purelin_string_view type;
    bool is_column_major;
    size_t dimensions;
    uint64_t shape[2];
} npy_header;

/* Skips whitespace, and then the token if it is next. */
static bool consume_token(purelin_string_view *rest, const char *token)
{
    while (rest->length && (rest->text[0] == ' ' || rest->text[0] == '\n'))
        *rest = pl_string_skip(*rest, 1);
    bool found = pl_string_starts_with(*rest, token);
    *rest = pl_string_skip(*rest, found ? strlen(token) : 0);
    return found;
}

static bool consume_string(purelin_string_view *rest, purelin_string_view *string)
{
    if (!consume_token(rest, "'") && !consume_token(rest, "\""))
        return false;
    const char *end = memchr(rest->text, rest->text[-1], rest->length);
    if (!end)
        return false;
    *string = pl_string_between(rest->text, end);
    *rest = pl_string_skip(*rest, string->length + 1);
    return true;
}

static bool consume_shape(purelin_string_view *rest, npy_header *header)
{
    constexpr size_t MAX_DIGITS = 18;
    if (!consume_token(rest, "("))
        return false;
    for (header->dimensions = 0; !consume_token(rest, ")"); header->dimensions++) {
        size_t digits = pl_count_digits(*rest);
        if (digits == 0 || digits > MAX_DIGITS)
            return false;
        if (header->dimensions < 2)
            header->shape[header->dimensions] = strtoull(rest->text, nullptr, 10);
        *rest = pl_string_skip(*rest, digits);
        consume_token(rest, "L"); /* Python 2's long integers */
        consume_token(rest, ",");
    }
    return true;
}

/* The text is NUL-terminated. A structured array gets the type "[". */
static bool parse_header(purelin_string_view rest, npy_header *header)
{
    unsigned key_mask = 0;
    if (!consume_token(&rest, "{"))
        return false;
    while (!consume_token(&rest, "}")) {
        purelin_string_view key = {};
        if (!consume_string(&rest, &key) || !consume_token(&rest, ":"))
            return false;
        if (pl_string_is(key, "descr") && consume_token(&rest, "[")) {
            header->type = pl_string_from("[");
            return true;
        }
        if (pl_string_is(key, "descr") && consume_string(&rest, &header->type))
            key_mask |= 1;
        else if (pl_string_is(key, "shape") && consume_shape(&rest, header))
            key_mask |= 2;
        else if (pl_string_is(key, "fortran_order") &&
                 ((header->is_column_major = consume_token(&rest, "True")) ||
                  consume_token(&rest, "False")))
            key_mask |= 4;
        else
            return false;
        consume_token(&rest, ",");
    }
    return key_mask == 7;
}

static purelin_status set_type(pl_table_file *file, purelin_string_view dtype, purelin_error *error)
{
    /* In the order of purelin_type. */
    static const char *const codes[] = {"f8", "f4", "f2", "i8", "i4", "i2",
                                        "i1", "u8", "u4", "u2", "u1", "b1"};
    const char swapped_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<';
    purelin_string_view code = pl_string_skip(dtype, dtype.length && strchr("<>|=", dtype.text[0]));
    for (purelin_type type = 0; type < sizeof codes / sizeof *codes; type++) {
        if (!pl_string_is(code, codes[type]))
            continue;
        file->npy.type = type;
        file->npy.item_size = pl_type_size(type);
        file->npy.is_byte_swapped = dtype.text[0] == swapped_order;
        file->precision = pl_is_float(type) ? type : PURELIN_F64;
        return PURELIN_OK;
    }
    int letter = code.length ? code.text[0] : 0;
    const char *kind = letter == '['                    ? "a structured type"
                       : letter == 'c'                  ? "complex"
                       : letter == 'O'                  ? "pickled objects"
                       : letter == 'U' || letter == 'S' ? "strings"
                       : letter == 'M' || letter == 'm' ? "dates or times"
                                                        : "not supported";
    return PL_BAD_FILE(
        error, file, 0,
        "the array's dtype '%s' is %s; save float16, float32, float64, integers or booleans",
        pl_make_excerpt(dtype).text, kind);
}

purelin_status pl_set_npy_size_error(const pl_table_file *file, bool is_short, purelin_error *error)
{
    return PL_BAD_DATA(error, "%s %s the %llu by %zu array that its header describes",
                       file->input.label,
                       is_short ? "is cut off: it ends before the end of" : "has more bytes than",
                       (unsigned long long)file->rows, file->row_bytes / file->npy.item_size);
}

static purelin_status set_shape(pl_table_file *file, const npy_header *header, purelin_error *error)
{
    pl_npy_layout *layout = &file->npy;
    const char *label = file->input.label;
    if (header->dimensions < 1 || header->dimensions > 2)
        return PL_BAD_FILE(error, file, 0, "the array has %zu dimensions, where a table has 1 or 2",
                           header->dimensions);
    uint64_t columns = header->dimensions == 2 ? header->shape[1] : 1;
    if (columns == 0)
        return PL_BAD_DATA(error, "%s has no columns", label);
    if (columns > PURELIN_MAX_COLUMNS)
        return PL_FAIL(error, PURELIN_TOO_LARGE, "%s: more columns than the limit of %d", label,
                       PURELIN_MAX_COLUMNS);
    file->rows = header->shape[0];
    file->row_bytes = columns * layout->item_size;
    layout->is_column_major = header->is_column_major && columns > 1 && file->rows > 1;
    uint64_t size = 0, actual_size = file->input.size - file->offset;
    bool overflows = ckd_mul(&size, file->rows, file->row_bytes);
    if (overflows || (layout->is_direct && size != actual_size))
        return pl_set_npy_size_error(file, overflows || size > actual_size, error);
    if (layout->is_column_major && !layout->is_direct)
        return PL_BAD_DATA(
            error,
            "%s is in Fortran order, which cannot be read by rows from a long pipe or "
            "while it is compressed; give the plain file",
            label);
    for (uint32_t column = 0; column < columns; column++)
        if (!pl_add_file_column(file, columns, pl_string_from(""), (pl_file_column){column, false}))
            return PL_NO_MEMORY(error);
    return PURELIN_OK;
}

static purelin_status read_exactly(pl_table_file *file, pl_stream *stream, void *bytes, size_t size,
                                   purelin_error *error)
{
    size_t read_size = 0;
    purelin_status status = pl_stream_read(stream, bytes, size, &read_size, error);
    file->offset += read_size;
    if (!status && read_size < size)
        return PL_BAD_DATA(error, "%s is cut off in its header", file->input.label);
    return status;
}

static purelin_status read_length(pl_table_file *file, pl_stream *stream, size_t *length,
                                  purelin_error *error)
{
    constexpr size_t MAJOR_VERSION_OFFSET = 6;
    uint8_t start[8];
    uint8_t bytes[4] = {};
    file->offset = 0;
    purelin_status status = read_exactly(file, stream, start, sizeof start, error);
    if (status)
        return status;
    unsigned version = start[MAJOR_VERSION_OFFSET];
    if (version < 1 || version > 3)
        return PL_BAD_FILE(error, file, 0, ".npy format version %u is unknown", version);
    status = read_exactly(file, stream, bytes, version == 1 ? 2 : 4, error);
    *length = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (size_t)bytes[3] << 24;
    if (!status && *length > PURELIN_MAX_NPY_HEADER_BYTES)
        return PL_FAIL(error, PURELIN_TOO_LARGE,
                       "%s: the header is longer than the limit of %d bytes", file->input.label,
                       PURELIN_MAX_NPY_HEADER_BYTES);
    return status;
}

purelin_status pl_npy_describe(pl_table_file *file, pl_stream *stream, purelin_error *error)
{
    npy_header header = {};
    size_t length = 0;
    purelin_status status = read_length(file, stream, &length, error);
    if (status)
        return status;
    char *text = calloc(length + 1, 1);
    status = text ? read_exactly(file, stream, text, length, error) : PL_NO_MEMORY(error);
    if (!status && !parse_header((purelin_string_view){text, length}, &header))
        status = PL_BAD_FILE(error, file, 0, "the .npy header is damaged");
    file->npy.is_direct = pl_stream_is_direct(stream);
    if (!status)
        status = set_type(file, header.type, error);
    free(text);
    return status ? status : set_shape(file, &header, error);
}
