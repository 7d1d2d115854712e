/* A quota binds a control group and its descendants, so the minimum on the path to the root
 * applies. A container may see its own group as the root; the deeper files then do not exist. */
#include "util/limits.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/size.h"

/* The files of one quota in one version of control groups. Without a period, it is absolute. */
typedef struct {
    const char *controller, *mount, *quota, *period;
    int period_field;
} quota_files;

static const quota_files CPU_FILES[] = {
    {"cpu", "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", 0},
    {"", "/sys/fs/cgroup", "cpu.max", "cpu.max", 1},
    {},
};
static const quota_files MEMORY_FILES[] = {
    {"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", nullptr, 0},
    {"", "/sys/fs/cgroup", "memory.max", nullptr, 0},
    {},
};

/* The integer in a field of a file's first line; 0 or less if there is none. */
static long read_integer(const char *mount, const char *group, const char *name, int field)
{
    char path[PATH_MAX], line[128] = "", *cursor = line;
    bool fits = snprintf(path, sizeof path, "%s%s/%s", mount, group, name) < PATH_MAX;
    FILE *file = fits ? fopen(path, "re") : nullptr;
    if (!file)
        return 0;
    long number = 0;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i <= field; i++)
            number = strtol(cursor, &cursor, 10);
    fclose(file);
    return number;
}

/* Truncates `group` as it ascends. */
static size_t find_min_quota(const quota_files *files, char *group)
{
    size_t min_quota = SIZE_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        long quota = read_integer(files->mount, group, files->quota, 0),
             period = quota > 0 && files->period
                          ? read_integer(files->mount, group, files->period, files->period_field)
                          : 1;
        if (quota > 0 && period > 0)
            min_quota = pl_min(min_quota, pl_ceil_div((size_t)quota, (size_t)period));
    }
    return min_quota;
}

static const quota_files *find_files(const quota_files *versions, char *controllers)
{
    while (controllers) {
        const char *controller = strsep(&controllers, ",");
        for (const quota_files *files = versions; files->mount; files++)
            if (strcmp(controller, files->controller) == 0)
                return files;
    }
    return nullptr;
}

static size_t read_quota(const quota_files *versions)
{
    size_t quota = SIZE_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    /* A line is number:controllers:path, and version 2 lists no controllers. */
    while (groups && fgets(line, sizeof line, groups)) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        const quota_files *files = find_files(versions, strsep(&group, ":"));
        if (group && files)
            quota = pl_min(quota, find_min_quota(files, group));
    }
    if (groups)
        fclose(groups);
    return quota;
}

size_t pl_read_cpu_quota(void)
{
    return read_quota(CPU_FILES);
}

size_t pl_read_memory_quota(void)
{
    return read_quota(MEMORY_FILES);
}

/* 0 until read. A forked worker often has a control group of its own. */
static atomic_size_t memory_quota;

static void clear_memory_quota(void)
{
    memory_quota = 0;
}

[[gnu::constructor]] static void register_fork_handler(void)
{
    pthread_atfork(nullptr, nullptr, clear_memory_quota);
}

static size_t get_memory_quota(void)
{
    if (!memory_quota)
        memory_quota = pl_read_memory_quota();
    return memory_quota;
}

static size_t get_physical_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

size_t pl_get_memory_limit(void)
{
    return pl_min(get_physical_memory(), get_memory_quota());
}

bool pl_exceeds_memory_quota(size_t allocated, size_t size)
{
    enum { RESIDENT_FIELD = 1, FILE_BACKED_FIELD };
    /* For what is not counted: stacks, small blocks, page tables and OpenBLAS's buffers. */
    constexpr size_t MAX_MARGIN = 64 << 20;
    size_t quota = get_memory_quota();
    if (quota >= get_physical_memory())
        return false;
    long anonymous_pages = read_integer("/proc", "/self", "statm", RESIDENT_FIELD) -
                           read_integer("/proc", "/self", "statm", FILE_BACKED_FIELD);
    size_t resident = anonymous_pages > 0 ? (size_t)(anonymous_pages * sysconf(_SC_PAGESIZE)) : 0;
    return pl_max(allocated, resident) + size > quota - pl_min(quota / 8, MAX_MARGIN);
}
