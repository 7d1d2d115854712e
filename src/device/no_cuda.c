#include "device/device.h"

purelin_status pl_check_cuda(purelin_error *error)
{
    return PL_FAIL(
        error, PURELIN_UNAVAILABLE,
        "this purelin was built without CUDA; build it with -Dcuda=enabled, or use the device cpu");
}

static purelin_status form_products(const pl_products *, pl_buffer *, purelin_error *error)
{
    return pl_check_cuda(error);
}

static purelin_status solve(pl_system, pl_arena *, bool *positive, purelin_error *error)
{
    *positive = false;
    return pl_check_cuda(error);
}

const pl_device pl_cuda_device = {form_products, solve};
