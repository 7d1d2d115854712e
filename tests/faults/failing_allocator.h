/* An allocator that injects failures and counts live blocks, installed by the linker's --wrap. */
#pragma once

#include <stdbool.h>

void install_json_allocator(void);
/* Fails allocations number `first` to `last`, counting from 1 at this call. */
void start_failing_allocations(long first, long last);
/* Returns whether any failure was injected. */
bool stop_failing_allocations(void);
long count_live_allocations(void);
