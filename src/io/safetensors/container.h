/* The safetensors container of models and summaries: the header's length, a JSON header, and F64
 * tensors. Its metadata names the kind of file and its version, and holds a CRC-32 of every byte.
 * docs/file-formats.md specifies it. */
#pragma once

#include <jansson.h>

#include "data/schema.h"

/* PyTorch's load_state_dict rejects extra tensors, so a model's other real values go in the
 * metadata. They are passed as the last pl_tensor, with this name. */
#define PL_REALS_KEY "reals"

typedef struct {
    const char *name;
    size_t dimensions, shape[2];
    const void *data; /* doubles, which may be unaligned */
} pl_tensor;

static inline size_t pl_count_elements(const pl_tensor *tensor)
{
    return tensor->shape[0] * (tensor->dimensions == 2 ? tensor->shape[1] : 1);
}

/* `metadata` is an object whose values become strings of JSON. It is released, and may be null
 * if building it failed. */
purelin_status pl_container_encode(const char *kind, json_t *metadata, const pl_tensor *tensors,
                                   size_t count, void **bytes, size_t *size, purelin_error *error);

typedef struct {
    const char *kind;
    json_t *header, *parsed; /* `parsed` owns the values that pl_container_get_json returns */
    const unsigned char *data;
    size_t data_size;
    const char *reals; /* in base64 */
    size_t reals_length;
} pl_container;

/* Checks the header length, kind, version and checksum. Close the container even on failure. */
purelin_status pl_container_open(pl_container *container, const char *kind, const void *bytes,
                                 size_t size, purelin_error *error);
void pl_container_close(pl_container *container);

/* These return nullptr, or a tensor with null data, for an absent or malformed entry. */
json_t *pl_container_get_json(pl_container *container, const char *name);
const void *pl_container_get_tensor(const pl_container *container, pl_tensor expected);
pl_tensor pl_container_decode_reals(const pl_container *container, pl_arena *arena);

purelin_status pl_report_corruption(const pl_container *container, const char *reason,
                                    purelin_error *error);

/* Counts are also stored as doubles, which are exact up to this. */
#define PL_MAX_COUNT (1LL << 53)
/* False for a value that is not a count. */
bool pl_count_from_json(const json_t *value, size_t *count);
