#include <cblas.h>
#include <stdio.h>

#include "kernel/kernel.h"
#include "runtime/threads.h"

static char blas[128];

/* OpenBLAS's own text starts "OpenBLAS 0.3.21 ", and goes on to its build options. */
static void describe_blas(void)
{
    char version[32] = "";
    sscanf(openblas_get_config(), "OpenBLAS %31s", version);
    snprintf(blas, sizeof blas, "OpenBLAS %s, %s", version, openblas_get_corename());
}

purelin_build purelin_about(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe_blas);
    return (purelin_build){PURELIN_VERSION, blas, pl_get_kernel()->name,
                           pl_get_thread_count(nullptr)};
}
