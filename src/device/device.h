/* The devices that form and solve the normal equations, behind one table. cuda.c implements the
 * GPU's, and no_cuda.c replaces it in builds without CUDA. */
#pragma once

#include <string.h>

#include "kernel/kernel.h"
#include "util/arena.h"
#include "util/buffer.h"

typedef struct {
    /* As pl_kernel's products. CUDA always sums in float64. */
    purelin_status (*form_products)(const pl_products *job, pl_buffer *work, purelin_error *error);
    /* Sets *positive to whether A is positive definite. CUDA requires that B follows A in memory,
     * and that the stride is A's size. */
    purelin_status (*solve)(pl_system system, pl_arena *arena, bool *positive,
                            purelin_error *error);
} pl_device;

extern const pl_device pl_cpu_device, pl_cuda_device;

static inline bool pl_requests_cuda(const purelin_options *options)
{
    return options->device && strcmp(options->device, "cuda") == 0;
}

/* Fails with PURELIN_UNAVAILABLE unless a GPU is usable. */
purelin_status pl_check_cuda(purelin_error *error);

static inline purelin_status pl_check_device(const purelin_options *options, purelin_error *error)
{
    if (!options->device || strcmp(options->device, "cpu") == 0)
        return PURELIN_OK;
    if (pl_requests_cuda(options))
        return pl_check_cuda(error);
    return PL_BAD_ARGUMENT(error, "unknown device '%s'; choose cpu or cuda", options->device);
}
