#include "runtime/thread_pool.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A few times the cost of waking a thread. Longer spins stall threads that share a core. */
constexpr long SPIN_NANOSECONDS = 100'000;

/* ---- Signals ---- */

static long read_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

static void relax_processor(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#elifdef __aarch64__
    __asm__ volatile("yield");
#endif
}

void pl_set_signal(pl_signal *signal, unsigned value)
{
    signal->value = value;
    if (signal->sleeper_count)
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}

unsigned pl_wait_for_change(pl_signal *signal, unsigned old_value)
{
    constexpr unsigned SPINS_PER_CLOCK_READ = 32;
    long deadline = 0;
    for (unsigned spins = 1;; spins++) {
        unsigned value = signal->value;
        if (value != old_value)
            return value;
        relax_processor();
        if (spins % SPINS_PER_CLOCK_READ)
            continue;
        if (!deadline) {
            deadline = read_clock() + SPIN_NANOSECONDS;
        } else if (read_clock() >= deadline) {
            signal->sleeper_count++;
            syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, old_value, nullptr);
            signal->sleeper_count--;
            deadline = 0;
        }
    }
}

/* ---- Workers ---- */

typedef struct {
    pl_task *task;
    void *context;
    femode_t mode; /* the caller's rounding and denormal modes: any thread gives the same bits */
} task_group;

/* A caller moves a worker from IDLE to OFFERED. Whichever of the two first moves it on, to RUNNING
 * or back to IDLE, runs the task. */
typedef enum : unsigned { IDLE, OFFERED, RUNNING, STOPPING } worker_state;

typedef struct worker {
    alignas(64) pl_signal state;
    const task_group *group;
    size_t index;
    struct worker *next;
    pthread_t thread;
} worker;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static worker *idle_workers;

static bool claim_task(worker *offered, worker_state next_state)
{
    return atomic_compare_exchange_strong(&offered->state.value, &(unsigned){OFFERED}, next_state);
}

static void *run_worker(void *argument)
{
    worker *self = argument;
    while (pl_wait_for_change(&self->state, IDLE) != STOPPING)
        if (claim_task(self, RUNNING)) {
            fesetmode(&self->group->mode);
            self->group->task(self->group->context, self->index);
            pl_set_signal(&self->state, IDLE);
        }
    return nullptr;
}

/* No thread may outlive the library's code, which dlclose unmaps. At exit this runs before the
 * destructors of other libraries: in a forked child, LLVM's OpenMP may join a thread by mistake. */
static void stop_idle_workers(void)
{
    pthread_mutex_lock(&pool_lock);
    for (worker *member = idle_workers; member; member = member->next)
        pl_set_signal(&member->state, STOPPING);
    for (worker *next = nullptr; idle_workers; idle_workers = next) {
        next = idle_workers->next;
        pthread_join(idle_workers->thread, nullptr);
        free(idle_workers);
    }
    pthread_mutex_unlock(&pool_lock);
}

static worker *create_worker(void)
{
    static bool stops_at_exit;
    stops_at_exit = stops_at_exit || atexit(stop_idle_workers) == 0;
    worker *created = aligned_alloc(alignof(worker), sizeof *created);
    if (!created)
        return nullptr;
    *created = (worker){};
    if (pthread_create(&created->thread, nullptr, run_worker, created) == 0)
        return created;
    free(created);
    return nullptr;
}

/* A list of up to `count` workers. They keep their order from call to call, so that the same index
 * finds its data in the same core's cache. */
static worker *acquire_workers(size_t count)
{
    worker *first = nullptr, **link = &first;
    pthread_mutex_lock(&pool_lock);
    for (; count && (*link = idle_workers ? idle_workers : create_worker()); count--) {
        idle_workers = (*link)->next;
        link = &(*link)->next;
    }
    *link = nullptr;
    pthread_mutex_unlock(&pool_lock);
    return first;
}

static void release_workers(worker *first)
{
    worker **link = &first;
    while (*link)
        link = &(*link)->next;
    pthread_mutex_lock(&pool_lock);
    *link = idle_workers;
    idle_workers = first;
    pthread_mutex_unlock(&pool_lock);
}

void pl_run_tasks(pl_task *task, void *context, size_t count)
{
    if (count == 1) {
        task(context, 0);
        return;
    }
    task_group group = {.task = task, .context = context};
    fegetmode(&group.mode);
    worker *team = acquire_workers(count - 1);
    size_t index = 1;
    for (worker *member = team; member; member = member->next) {
        member->group = &group;
        member->index = index++;
        pl_set_signal(&member->state, OFFERED);
    }
    task(context, 0);
    for (; index < count; index++)
        task(context, index);
    for (worker *member = team; member; member = member->next)
        if (claim_task(member, IDLE))
            task(context, member->index);
    for (worker *member = team; member; member = member->next)
        pl_wait_for_change(&member->state, RUNNING);
    release_workers(team);
}

/* ---- Forking ---- */

static void lock_pool(void)
{
    pthread_mutex_lock(&pool_lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&pool_lock);
}

static void reset_pool_in_child(void)
{
    for (worker *next = nullptr; idle_workers; idle_workers = next) {
        next = idle_workers->next;
        free(idle_workers);
    }
    unlock_pool();
}

[[gnu::constructor]] static void register_fork_handlers(void)
{
    pthread_atfork(lock_pool, unlock_pool, reset_pool_in_child);
}
