#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/thread_pool.h"
#include "util/limits.h"

/* Less work than this takes about as long as waking a thread. */
constexpr double FLOPS_PER_THREAD = 2.5e6;
constexpr size_t MAX_THREADS = 1024;

/* ---- Thread counts. In these three, 0 means unset. ---- */

static atomic_size_t core_count, default_threads, environment_threads;

/* A forked worker often has an affinity mask or a control group of its own. */
static void clear_core_count(void)
{
    core_count = 0;
}

[[gnu::constructor]] static void register_fork_handler(void)
{
    pthread_atfork(nullptr, nullptr, clear_core_count);
}

size_t pl_get_core_count(void)
{
    if (!core_count) {
        cpu_set_t mask;
        long cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
        core_count = pl_clamp((size_t)cores, 1, pl_read_cpu_quota());
    }
    return core_count;
}

static void read_environment(void)
{
    const char *setting = getenv("OMP_NUM_THREADS");
    long count = setting ? strtol(setting, nullptr, 10) : 0;
    environment_threads = count > 0 ? pl_min((size_t)count, pl_read_cpu_quota()) : 0;
}

size_t purelin_set_default_threads(size_t count)
{
    return atomic_exchange(&default_threads, count);
}

size_t pl_get_thread_count(const purelin_options *options)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t count = options && options->threads ? options->threads : default_threads;
    if (!count) {
        pthread_once(&once, read_environment);
        count = environment_threads ? environment_threads : pl_get_core_count();
    }
    return pl_min(count, MAX_THREADS);
}

size_t pl_threads_for(double flops, size_t threads)
{
    double busy = flops / FLOPS_PER_THREAD;
    return busy >= (double)threads ? threads : pl_max((size_t)busy, 1);
}

size_t pl_threads_for_shared_data(double flops, size_t threads)
{
    return pl_threads_for(flops / 2, threads);
}

size_t pl_threads_for_triangle(size_t m, size_t threads)
{
    return pl_threads_for_shared_data(64 * (double)m * (double)m, threads);
}

/* ---- Loops ---- */

typedef struct {
    pl_range_work *work;
    const void *context;
    size_t count, step, threads;
} static_loop;

static void run_ranges(void *context, size_t thread)
{
    const static_loop *loop = context;
    for (size_t first = thread * loop->step; first < loop->count;
         first += loop->threads * loop->step)
        loop->work(loop->context, first, pl_min(first + loop->step, loop->count));
}

void pl_parallel_for(pl_range_work *work, const void *context, size_t count, size_t step,
                     size_t threads)
{
    if (threads == 1 || !count) {
        work(context, 0, count);
        return;
    }
    step = step ? step : pl_items_per_thread(count, threads);
    threads = pl_min(threads, pl_ceil_div(count, step));
    pl_run_tasks(run_ranges, &(static_loop){work, context, count, step, threads}, threads);
}

void pl_parallel_for_columns(pl_range_work *work, const void *context, size_t m, size_t columns,
                             size_t threads)
{
    constexpr size_t STEP = 64; /* short ranges give each thread both tall columns and low ones */
    pl_parallel_for(work, context, columns, STEP, pl_threads_for_triangle(m, threads));
}

typedef struct {
    pl_item_work *work;
    void *context;
    size_t count;
    atomic_size_t next;
} dynamic_loop;

static void run_items(void *context, size_t thread)
{
    dynamic_loop *loop = context;
    for (size_t item = loop->next++; item < loop->count; item = loop->next++)
        loop->work(loop->context, item, thread);
}

void pl_parallel_for_dynamic(pl_item_work *work, void *context, size_t count, size_t threads)
{
    pl_run_tasks(run_items, &(dynamic_loop){work, context, count, 0}, pl_clamp(count, 1, threads));
}
