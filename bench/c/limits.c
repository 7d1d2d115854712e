/* What the machine can do at best: read memory, and multiply matrices. */
#include <cblas.h>
#include <pthread.h>

#include "job.h"

/* One stream of loads leaves a core's memory bandwidth partly unused. */
enum { STREAMS = 4 };

#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
static double sum_values(const double *values, size_t count)
{
    size_t length = count / STREAMS;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < length; i++)
        sum += (values[i] + values[length + i]) + (values[2 * length + i] + values[3 * length + i]);
    for (size_t i = STREAMS * length; i < count; i++)
        sum += values[i];
    return sum;
}

typedef struct {
    const double *values;
    size_t count;
    double sum;
    pthread_t thread;
} range;

static void *sum_range(void *argument)
{
    range *part = argument;
    part->sum = sum_values(part->values, part->count);
    return nullptr;
}

/* Leaves the sum of X in outputs[0], so that no load can be optimised away. */
bool bench_read(bench_job *job)
{
    constexpr size_t MAX_THREADS = 1024;
    size_t count = job->x.rows * job->x.columns, started = 1,
           threads = job->threads < MAX_THREADS ? job->threads : MAX_THREADS;
    range parts[MAX_THREADS];
    for (size_t i = 0; i < threads; i++) {
        size_t first = count * i / threads, end = count * (i + 1) / threads;
        parts[i] = (range){.values = (const double *)job->x.data + first, .count = end - first};
    }
    while (started < threads &&
           pthread_create(&parts[started].thread, nullptr, sum_range, &parts[started]) == 0)
        started++;
    job->outputs[0] = threads ? sum_values(parts[0].values, parts[0].count) : 0;
    for (size_t i = 1; i < started; i++) {
        pthread_join(parts[i].thread, nullptr);
        job->outputs[0] += parts[i].sum;
    }
    return started == threads || bench_fail(job, "pthread_create failed");
}

bool bench_dgemm(bench_job *job)
{
    int n = (int)job->x.rows;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, job->x.data, n, job->y.data,
                n, 0, job->outputs, n);
    return true;
}
