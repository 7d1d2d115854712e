#include "kernel/kernel.h"

#include <stdlib.h>
#include <string.h>

extern const pl_kernel pl_kernel_avx512, pl_kernel_avx2, pl_kernel_baseline;

const pl_kernel *pl_kernel_at(size_t index)
{
    const pl_kernel *supported[3];
    size_t count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        supported[count++] = &pl_kernel_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported[count++] = &pl_kernel_avx2;
#endif
    supported[count++] = &pl_kernel_baseline;
    return index < count ? supported[index] : nullptr;
}

static const pl_kernel *selected_kernel;

static void select_kernel(void)
{
    const char *name = getenv("PURELIN_KERNEL");
    selected_kernel = pl_kernel_at(0);
    for (size_t i = 1; name && pl_kernel_at(i); i++)
        if (strcmp(name, pl_kernel_at(i)->name) == 0)
            selected_kernel = pl_kernel_at(i);
}

const pl_kernel *pl_get_kernel(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, select_kernel);
    return selected_kernel;
}

/* Intel's VDPBF16PS takes two cycles where AMD's takes one, and so is no faster than float32. */
bool pl_has_bfloat16([[maybe_unused]] const pl_kernel *kernel)
{
#ifdef __x86_64__
    return kernel == &pl_kernel_avx512 && __builtin_cpu_supports("avx512bf16") &&
           __builtin_cpu_is("amd");
#else
    return false;
#endif
}
