/* OpenBLAS reports no failure of its own. It retries for ever where it cannot map a buffer, raises
 * SIGINT or hangs where it cannot create a thread, and corrupts the heap where callers outnumber
 * its table of buffers. So each resource is checked before OpenBLAS asks for it.
 *
 * An OpenMP build always runs on one thread for each caller: its runtime hangs in a forked child
 * and exits where a thread cannot start, and neither can be detected beforehand. */
#include "runtime/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/threads.h"

/* Exported by OpenBLAS, but absent from its headers. */
[[gnu::weak]] extern int blas_cpu_number, blas_num_threads;
[[gnu::weak]] void *blas_memory_alloc(int);
[[gnu::weak]] void blas_memory_free(void *);

/* The address space of one buffer, which each concurrent caller and each OpenBLAS thread holds. */
constexpr size_t BUFFER_BYTES = 129 << 20;
/* Buffers beyond the first may take at most this fraction of the free address space. */
constexpr size_t ADDRESS_SPACE_DIVISOR = 4;
constexpr size_t MAX_CALLERS = 256;
/* Idle OpenBLAS threads spin for about 0.1 s, so only operations this much larger use them. */
constexpr double THREAD_COST_FACTOR = 1600;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_size_t max_callers; /* 0 until the buffers are reserved */
    size_t caller_count, requested_threads;
    bool draining;          /* a thread waits for all callers to leave, so no other may join them */
    size_t checked_threads; /* OpenBLAS is known to be able to run on so many */
    int host_threads;
    int (*get_openmp_threads)(void);
    void (*set_openmp_threads)(int);
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static thread_local size_t bracket_depth;
static thread_local int host_openmp_threads;

/* ---- Resources ---- */

static bool can_map(size_t size)
{
    void *start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start != MAP_FAILED && munmap(start, size) == 0;
}

static bool can_afford_buffers(size_t count)
{
    return can_map(ADDRESS_SPACE_DIVISOR * count * BUFFER_BYTES);
}

/* Its table has two buffers for each of MAX_THREADS. A sequential build may have no locks. */
static size_t get_compiled_thread_limit(void)
{
    static const char KEY[] = "MAX_THREADS=";
    const char *setting = strstr(openblas_get_config(), KEY);
    return setting ? pl_clamp(strtoul(setting + strlen(KEY), nullptr, 10), 1, MAX_CALLERS) : 1;
}

static size_t reserve_buffers(void)
{
    size_t count = pl_min(pl_get_core_count(), get_compiled_thread_limit());
    while (count > 1 && !can_afford_buffers(count))
        count /= 2;
    if (!can_map(BUFFER_BYTES))
        return 0;
    void *buffers[MAX_CALLERS]; /* OpenBLAS keeps a freed buffer mapped for the next call */
    for (size_t i = 0; blas_memory_alloc && i < count; i++)
        buffers[i] = blas_memory_alloc(0);
    for (size_t i = 0; blas_memory_alloc && i < count; i++)
        blas_memory_free(buffers[i]);
    if (openblas_get_parallel() == OPENBLAS_OPENMP) {
        *(void **)&blas.get_openmp_threads = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
        *(void **)&blas.set_openmp_threads = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    }
    return count;
}

purelin_status pl_reserve_blas(purelin_error *error)
{
    if (blas.max_callers)
        return PURELIN_OK;
    pthread_mutex_lock(&blas.lock);
    if (!blas.max_callers)
        blas.max_callers = reserve_buffers();
    pthread_mutex_unlock(&blas.lock);
    return blas.max_callers ? PURELIN_OK
                            : PL_FAIL(error, PURELIN_NO_MEMORY,
                                      "out of memory: OpenBLAS needs %zu MB of address space for "
                                      "its buffer; raise the limit (ulimit -v)",
                                      BUFFER_BYTES / 1000000);
}

static void *wait_for_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return nullptr;
}

static bool can_create_threads(size_t count)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[MAX_CALLERS];
    size_t created = 0;
    pthread_mutex_lock(&gate);
    while (created < pl_min(count, MAX_CALLERS) &&
           pthread_create(&threads[created], nullptr, wait_for_mutex, &gate) == 0)
        created++;
    pthread_mutex_unlock(&gate);
    for (size_t i = 0; i < created; i++)
        pthread_join(threads[i], nullptr);
    return created == count;
}

/* ---- The thread count ---- */

/* For a count that OpenBLAS has had. Its own function would restart all its threads after a fork.
 */
static void restore_thread_count(int count)
{
    if (&blas_cpu_number)
        blas_cpu_number = count;
    else
        openblas_set_num_threads(count);
}

static void apply_thread_count(size_t count)
{
    if (count > 1 && count > blas.checked_threads) {
        /* It starts as many threads as it has ever had. A thread that has just been joined may
         * still count against a limit, hence the factor of 2. */
        size_t pool_size = pl_max(count, &blas_num_threads ? (size_t)blas_num_threads : 0) - 1;
        if (can_afford_buffers(pool_size) &&
            can_create_threads(pl_min(2 * pool_size, MAX_CALLERS))) {
            openblas_set_num_threads((int)count);
            blas.checked_threads = count;
        }
    }
    restore_thread_count(count <= blas.checked_threads ? (int)count : 1);
}

void pl_blas_enter(size_t threads)
{
    if (bracket_depth++)
        return;
    size_t max_callers = pl_max(blas.max_callers, 1);
    threads = openblas_get_parallel() == OPENBLAS_THREAD ? pl_min(threads, max_callers) : 1;
    pthread_mutex_lock(&blas.lock);
    while (blas.caller_count && (blas.draining || blas.requested_threads != threads ||
                                 blas.caller_count >= max_callers)) {
        blas.draining |= blas.requested_threads != threads;
        pthread_cond_wait(&blas.changed, &blas.lock);
    }
    if (blas.caller_count++ == 0) {
        blas.draining = false;
        blas.requested_threads = threads;
        blas.host_threads = &blas_cpu_number ? blas_cpu_number : openblas_get_num_threads();
        apply_thread_count(threads);
    }
    pthread_mutex_unlock(&blas.lock);
    if (blas.set_openmp_threads) { /* an OpenMP build follows the calling thread's setting */
        host_openmp_threads = blas.get_openmp_threads();
        blas.set_openmp_threads(1);
    }
}

void pl_blas_leave(void)
{
    if (--bracket_depth)
        return;
    pthread_mutex_lock(&blas.lock);
    if (--blas.caller_count == 0)
        restore_thread_count(blas.host_threads);
    pthread_cond_broadcast(&blas.changed);
    pthread_mutex_unlock(&blas.lock);
    if (blas.set_openmp_threads)
        blas.set_openmp_threads(host_openmp_threads);
}

size_t pl_blas_threads(size_t a, size_t b, size_t c, size_t threads)
{
    return pl_threads_for((double)a * (double)b * (double)c / THREAD_COST_FACTOR, threads);
}

/* ---- Forking: OpenBLAS stops its threads first, so no call may be running. ---- */

static void prepare_fork(void)
{
    pthread_mutex_lock(&blas.lock);
    while (blas.caller_count) {
        blas.draining = true;
        pthread_cond_wait(&blas.changed, &blas.lock);
    }
    blas.checked_threads = 0;
}

static void resume_parent(void)
{
    pthread_mutex_unlock(&blas.lock);
}

static void resume_child(void)
{
    pthread_cond_init(&blas.changed, nullptr);
    pthread_mutex_unlock(&blas.lock);
}

[[gnu::constructor]] static void register_fork_handlers(void)
{
    pthread_atfork(prepare_fork, resume_parent, resume_child);
}
