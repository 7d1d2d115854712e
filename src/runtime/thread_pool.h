/* The library's own POSIX threads. They start on demand, sleep when idle, and are shared by all
 * calls. A forked child starts with none. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

typedef void pl_task(void *context, size_t index);

/* Runs task(context, i) for each i below `count`, each on its own thread and 0 on the calling one.
 * The calling thread then runs every task whose thread could not be created or has not started
 * yet. So a task may wait for work that another has begun, but never for another to begin. */
void pl_run_tasks(pl_task *task, void *context, size_t count);

/* A value that threads can wait on. Zero-initialise it. */
typedef struct {
    atomic_uint value, sleeper_count;
} pl_signal;

void pl_set_signal(pl_signal *signal, unsigned value);

/* Returns the value once it differs from `old_value`. Spins briefly, and then sleeps. */
unsigned pl_wait_for_change(pl_signal *signal, unsigned old_value);
