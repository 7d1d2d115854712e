#include "io/safetensors/container.h"

#include <errno.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/safetensors/base64.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "safetensors is little-endian, and no bytes are swapped here"
#endif

#define KEY_PREFIX(key) "\"" key "\":\""
#define CHECKSUM_PLACEHOLDER "00000000"
constexpr int LENGTH_SIZE = sizeof(uint64_t);
constexpr int CHECKSUM_SIZE = sizeof CHECKSUM_PLACEHOLDER - 1;

/* A file has the lowest version whose readers neither misread nor reject it. */
static const char *choose_version(const json_t *metadata)
{
    const json_t *schema = json_object_get(metadata, "schema"),
                 *report = json_object_get(metadata, "report"),
                 *inputs = json_object_get(schema, "inputs");
    bool needs_version_3 =
        json_object_get(metadata, "scattered") ||
        (json_object_get(report, "accuracy") && !json_object_get(report, "confusion"));
    for (size_t j = 0; j < json_array_size(inputs); j++)
        needs_version_3 |= json_object_get(json_array_get(inputs, j), "absorbed") != nullptr;
    return needs_version_3 ? "3" : json_object_get(schema, "first_baseline_input") ? "2" : "1";
}

/* Returns the offset of a key's string value in a header, or 0. Quotes inside a JSON string are
 * escaped, so user text cannot match the KEY_PREFIX. */
static size_t find_value(const char *header, size_t length, const char *key_prefix)
{
    const char *key = memmem(header, length, key_prefix, strlen(key_prefix));
    return key ? (size_t)(key - header) + strlen(key_prefix) : 0;
}

/* Returns the offset of the file's stored checksum, or 0 if it has none. */
static size_t compute_checksum(const char *file, size_t size, size_t header_size,
                               char digits[CHECKSUM_SIZE + 1])
{
    size_t offset = find_value(file + LENGTH_SIZE, header_size, KEY_PREFIX("checksum"));
    if (!offset || offset + CHECKSUM_SIZE > header_size)
        return 0;
    offset += LENGTH_SIZE;
    uint32_t crc = libdeflate_crc32(0, file, offset);
    crc = libdeflate_crc32(crc, CHECKSUM_PLACEHOLDER, CHECKSUM_SIZE);
    crc = libdeflate_crc32(crc, file + offset + CHECKSUM_SIZE, size - offset - CHECKSUM_SIZE);
    snprintf(digits, CHECKSUM_SIZE + 1, "%08x", (unsigned)crc);
    return offset;
}

static size_t get_tensor_size(const pl_tensor *tensor)
{
    return pl_count_elements(tensor) * sizeof(double);
}

static json_t *shape_to_json(const pl_tensor *tensor)
{
    return json_pack(tensor->dimensions == 2 ? "[II]" : "[I]", (json_int_t)tensor->shape[0],
                     (json_int_t)tensor->shape[1]);
}

/* The host program may have given Jansson an allocator of its own. */
static void free_dump(char *text)
{
    json_free_t free_function = nullptr;
    json_get_alloc_funcs(nullptr, &free_function);
    if (text)
        free_function(text);
}

/* Leaves the value of "reals" empty: Jansson would spend ten times as long on it as on all the
 * rest. */
static char *format_header(const char *kind, json_t *metadata, bool has_reals,
                           const pl_tensor *tensors, size_t count, size_t *data_size)
{
    json_t *header = json_pack("{s{ssssssssss*}}", "__metadata__", "checksum", CHECKSUM_PLACEHOLDER,
                               "format", "pt", "purelin", kind, "version", choose_version(metadata),
                               PL_REALS_KEY, has_reals ? "" : nullptr);
    json_t *strings = json_object_get(header, "__metadata__"), *value = nullptr;
    bool failed = !header || !metadata;
    const char *name = nullptr;
    json_object_foreach(metadata, name, value)
    {
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        failed |= json_object_set_new(strings, name, json_string_nocheck(text)) != 0;
        free_dump(text);
    }
    for (size_t i = 0; i < count; i++) {
        size_t end = *data_size + get_tensor_size(&tensors[i]);
        json_t *entry =
            json_pack("{sssos[II]}", "dtype", "F64", "shape", shape_to_json(&tensors[i]),
                      "data_offsets", (json_int_t)*data_size, (json_int_t)end);
        failed |= json_object_set_new(header, tensors[i].name, entry) != 0;
        *data_size = end;
    }
    char *text = failed ? nullptr : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

purelin_status pl_container_encode(const char *kind, json_t *metadata, const pl_tensor *tensors,
                                   size_t count, void **bytes, size_t *size, purelin_error *error)
{
    bool has_reals = count && strcmp(tensors[count - 1].name, PL_REALS_KEY) == 0;
    pl_tensor reals = has_reals ? tensors[--count] : (pl_tensor){};
    size_t data_size = 0, reals_length = pl_base64_length(get_tensor_size(&reals));
    char *header = format_header(kind, metadata, has_reals, tensors, count, &data_size);
    json_decref(metadata);
    size_t length = header ? strlen(header) : 0;
    uint64_t padded_length = pl_round_up(length + reals_length, sizeof(double));
    /* Jansson reports no cause of failure, and ignores some failed allocations, so errno decides.
     */
    char *file =
        header && errno != ENOMEM ? malloc(LENGTH_SIZE + padded_length + data_size) : nullptr;
    if (!file) {
        free_dump(header);
        return errno == ENOMEM ? PL_NO_MEMORY(error)
                               : PL_BAD_DATA(error, "a column's name or level is not valid UTF-8");
    }
    memcpy(file, &padded_length, LENGTH_SIZE);
    size_t reals_offset = find_value(header, length, KEY_PREFIX(PL_REALS_KEY));
    char *text = memset(file + LENGTH_SIZE, ' ', padded_length);
    pl_base64_encode(reals.data, get_tensor_size(&reals), mempcpy(text, header, reals_offset));
    memcpy(text + reals_offset + reals_length, header + reals_offset, length - reals_offset);
    free_dump(header);
    *size = LENGTH_SIZE + padded_length;
    for (size_t i = 0; i < count; *size += get_tensor_size(&tensors[i++]))
        if (get_tensor_size(&tensors[i]))
            memcpy(file + *size, tensors[i].data, get_tensor_size(&tensors[i]));
    char digits[CHECKSUM_SIZE + 1];
    size_t offset = compute_checksum(file, *size, padded_length, digits);
    memcpy(file + offset, digits, CHECKSUM_SIZE);
    *bytes = file;
    return PURELIN_OK;
}

purelin_status pl_report_corruption(const pl_container *container, const char *reason,
                                    purelin_error *error)
{
    if (errno == ENOMEM)
        return PL_NO_MEMORY(error);
    return PL_BAD_DATA(error, "the %s is damaged: %s", container->kind, reason);
}

static const char *get_metadata_string(const pl_container *container, const char *name)
{
    return json_string_value(
        json_object_get(json_object_get(container->header, "__metadata__"), name));
}

/* Jansson clears errno at each number, which would hide an earlier allocation failure. */
static json_t *parse_json(const char *text, size_t length)
{
    return errno == ENOMEM
               ? nullptr
               : json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, nullptr);
}

/* Parses a header without the value of "reals", which is recorded in the container. */
static json_t *parse_header(pl_container *container, const char *header, size_t length)
{
    size_t reals_offset = find_value(header, length, KEY_PREFIX(PL_REALS_KEY));
    const char *end =
        reals_offset ? memchr(header + reals_offset, '"', length - reals_offset) : nullptr;
    if (!end)
        return parse_json(header, length);
    container->reals = header + reals_offset;
    container->reals_length = (size_t)(end - container->reals);
    length -= container->reals_length;
    char *stripped = malloc(length);
    if (!stripped)
        return nullptr;
    memcpy(mempcpy(stripped, header, reals_offset), end, length - reals_offset);
    json_t *parsed = parse_json(stripped, length);
    free(stripped);
    return parsed;
}

purelin_status pl_container_open(pl_container *container, const char *kind, const void *bytes,
                                 size_t size, purelin_error *error)
{
    const char *file = bytes;
    uint64_t length = 0;
    errno = 0;
    *container = (pl_container){.kind = kind, .parsed = json_array()};
    if (size <= LENGTH_SIZE || file[LENGTH_SIZE] != '{')
        return PL_BAD_DATA(error, "this is not a purelin %s: it is not a safetensors file", kind);
    memcpy(&length, file, LENGTH_SIZE);
    if (length > size - LENGTH_SIZE)
        return pl_report_corruption(container, "it is truncated", error);
    container->header = parse_header(container, file + LENGTH_SIZE, length);
    if (!container->header || !container->parsed || errno == ENOMEM)
        return pl_report_corruption(container, "its header is not valid JSON", error);
    const char *actual_kind = get_metadata_string(container, "purelin"),
               *version = get_metadata_string(container, "version");
    if (!actual_kind || !version)
        return PL_BAD_DATA(
            error, "this is not a purelin %s: it is a safetensors file without purelin's metadata",
            kind);
    char digits[CHECKSUM_SIZE + 1];
    size_t offset = compute_checksum(file, size, length, digits);
    if (!offset || memcmp(file + offset, digits, CHECKSUM_SIZE) != 0)
        return pl_report_corruption(
            container, "its checksum is wrong, so it was truncated or modified", error);
    if (strcmp(actual_kind, kind) != 0)
        return PL_BAD_DATA(error, "this is a purelin %.32s, where a %s is expected", actual_kind,
                           kind);
    if (version[0] < '1' || version[0] > '3' || version[1])
        return PL_BAD_DATA(error, "the %s has format version %.32s, which needs a newer purelin",
                           kind, version);
    container->data = (const unsigned char *)file + LENGTH_SIZE + length;
    container->data_size = size - LENGTH_SIZE - length;
    return PURELIN_OK;
}

void pl_container_close(pl_container *container)
{
    json_decref(container->header);
    json_decref(container->parsed);
}

json_t *pl_container_get_json(pl_container *container, const char *name)
{
    const char *text = get_metadata_string(container, name);
    json_t *value = text ? parse_json(text, strlen(text)) : nullptr;
    return json_array_append_new(container->parsed, value) == 0 && errno != ENOMEM ? value
                                                                                   : nullptr;
}

const void *pl_container_get_tensor(const pl_container *container, pl_tensor expected)
{
    const char *type = nullptr;
    json_int_t begin = 0, end = 0, shape[2] = {};
    if (json_unpack(json_object_get(container->header, expected.name),
                    expected.dimensions == 2 ? "{sss[II!]s[II!]}" : "{sss[II!]s[I!]}", "dtype",
                    &type, "data_offsets", &begin, &end, "shape", &shape[0], &shape[1]) != 0 ||
        strcmp(type, "F64") != 0 || (size_t)shape[0] != expected.shape[0] ||
        (size_t)shape[1] != expected.shape[1])
        return nullptr;
    size_t size = pl_saturating_multiply(pl_count_elements(&expected), sizeof(double));
    bool is_in_bounds = begin >= 0 && begin <= end && (size_t)end <= container->data_size;
    return is_in_bounds && (size_t)(end - begin) == size ? container->data + begin : nullptr;
}

pl_tensor pl_container_decode_reals(const pl_container *container, pl_arena *arena)
{
    size_t size = 0;
    double *reals =
        pl_arena_doubles(arena, pl_ceil_div(container->reals_length, sizeof(double)), 1);
    bool valid = reals && container->reals &&
                 pl_base64_decode(container->reals, container->reals_length, reals, &size) &&
                 size % sizeof(double) == 0;
    return (pl_tensor){PL_REALS_KEY, 1, {size / sizeof(double)}, valid ? reals : nullptr};
}

bool pl_count_from_json(const json_t *value, size_t *count)
{
    *count = (size_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) <= PL_MAX_COUNT;
}
