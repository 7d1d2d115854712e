#include "device/device.h"
#include "linalg/triangular.h"

static purelin_status form_products(const pl_products *job, pl_buffer *work, purelin_error *error)
{
    const pl_kernel *kernel = pl_get_kernel();
    if (!pl_buffer_reserve(work, kernel->products_work(job), 1, 0))
        return PL_NO_MEMORY(error);
    kernel->products(job, work->data);
    return PURELIN_OK;
}

static purelin_status solve(pl_system system, pl_arena *arena, bool *positive, purelin_error *error)
{
    *positive = pl_solve_positive_definite(system, arena);
    return arena->failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

const pl_device pl_cpu_device = {form_products, solve};
