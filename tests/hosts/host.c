/* A host program: `host STEP...` runs its steps in order.
 *
 *     openmp       runs a parallel region of the OpenMP runtime that is loaded
 *     fork         runs the remaining steps in a child
 *     no-threads   makes pthread_create fail
 *     SOLVER       fits, checks the weights, and prints a hash of their bits */
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "purelin.h"

constexpr size_t ROWS = 2500;
constexpr size_t INPUTS = 1100;

static bool threads_fail;

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                   void *arg)
{
    typeof(pthread_create) *create = nullptr;
    *(void **)&create = dlsym(RTLD_NEXT, "pthread_create");
    return threads_fail ? EAGAIN : create(thread, attr, routine, arg);
}

static void do_nothing(void *)
{
}

static bool run_openmp_region(void)
{
    void (*run_parallel)(void (*)(void *), void *, unsigned, unsigned) = nullptr;
    *(void **)&run_parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    if (run_parallel)
        run_parallel(do_nothing, nullptr, 2, 0);
    return run_parallel;
}

static int get_openmp_threads(void)
{
    int (*get_max_threads)(void) = nullptr;
    *(void **)&get_max_threads = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
    return get_max_threads ? get_max_threads() : 0;
}

/* The targets are the row sums, so every weight is 1. */
static bool fit(const char *solver)
{
    static double x[ROWS * INPUTS], y[ROWS];
    srand48(1);
    memset(y, 0, sizeof y);
    for (size_t i = 0; i < ROWS * INPUTS; i++)
        y[i / INPUTS] += x[i] = drand48();
    purelin_data data = {.x = purelin_row_major(x, ROWS, INPUTS),
                         .y = purelin_row_major(y, ROWS, 1)};
    purelin_model *model = nullptr;
    purelin_error error;
    int openmp_threads = get_openmp_threads();
    if (purelin_fit(&data, &(purelin_options){.solver = solver, .threads = 2}, &model, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return false;
    }
    uint64_t hash = 0;
    bool correct = get_openmp_threads() == openmp_threads;
    for (size_t j = 0; j < INPUTS; j++) {
        const double *weight = &purelin_model_report(model)->weights[j];
        uint64_t bits = 0;
        memcpy(&bits, weight, sizeof bits);
        hash = hash * 1000003 + bits;
        correct &= fabs(*weight - 1) < 1e-10;
    }
    printf("%llx\n", (unsigned long long)hash);
    purelin_model_free(model);
    return fflush(stdout) == 0 && correct;
}

int main(int, char **argv)
{
    bool succeeded = true, forked = false;
    while (succeeded && *++argv) {
        if (strcmp(*argv, "openmp") == 0) {
            succeeded = run_openmp_region();
        } else if (strcmp(*argv, "no-threads") == 0) {
            threads_fail = true;
        } else if (strcmp(*argv, "fork") != 0) {
            succeeded = fit(*argv);
        } else if (fork()) {
            int status = 0;
            return wait(&status) < 0 || status != 0;
        } else {
            forked = true;
        }
    }
    if (forked)
        _exit(!succeeded); /* the exit handler of LLVM's OpenMP is not safe in a child */
    return !succeeded;
}
