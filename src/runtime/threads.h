/* How many threads a job gets, and parallel loops on them. */
#pragma once

#include "purelin.h"
#include "util/arena.h"

/* The cores in the affinity mask, at most the CPU quota. Read once in each process. */
size_t pl_get_core_count(void);

/* The threads that a call may use: those requested, or the process's default. */
size_t pl_get_thread_count(const purelin_options *options);

/* How many of `threads` a job of `flops` floating-point operations keeps busy. */
size_t pl_threads_for(double flops, size_t threads);

/* The same where the threads read one another's results, which moves data between caches. */
size_t pl_threads_for_shared_data(double flops, size_t threads);

/* The same for one traversal of an m by m triangle. */
size_t pl_threads_for_triangle(size_t m, size_t threads);

/* Calls `work` on ranges of `step` items. Range i goes to thread i % threads; a step of 0 gives
 * each thread one range of whole cache lines. With one thread, one call covers all the items. */
typedef void pl_range_work(const void *context, size_t first, size_t end);
void pl_parallel_for(pl_range_work *work, const void *context, size_t count, size_t step,
                     size_t threads);

/* The same for the columns of an m by m triangle and those that follow it. */
void pl_parallel_for_columns(pl_range_work *work, const void *context, size_t m, size_t columns,
                             size_t threads);

/* Calls `work` on each item, with the index of the thread that claimed it. Items are claimed in
 * increasing order, so an item may wait for an earlier one. */
typedef void pl_item_work(void *context, size_t item, size_t thread);
void pl_parallel_for_dynamic(pl_item_work *work, void *context, size_t count, size_t threads);

static inline size_t pl_items_per_thread(size_t count, size_t threads)
{
    return pl_round_up(pl_ceil_div(count, threads), 8);
}
