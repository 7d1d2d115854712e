/* A container's CPU and memory quotas, read from mock files. */
#include <stdio.h>
#include <stdlib.h>

#include "support.h"
#include "util/arena.h"
#include "util/limits.h"

#define CGROUP_FILE "/proc/self/cgroup"
#define SET_FILES(...) (files = (const char *const[]){__VA_ARGS__, nullptr})
#define QUOTA_WITH(...) (SET_FILES(__VA_ARGS__), pl_read_cpu_quota())

static const char *const *files; /* a path, its contents, and so on */

/* Meson asks for 64-bit offsets, which gives fopen this name. */
FILE *__wrap_fopen64(const char *path, const char *)
{
    for (const char *const *file = files; *file; file += 2)
        if (strcmp(file[0], path) == 0)
            return fmemopen((void *)file[1], strlen(file[1]), "r");
    return nullptr;
}

TEST(container_root_cgroup_quota_is_read)
{
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/cpu.max", "250000 100000\n"),
                     3);
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/cpu.max", "1000 100000\n"),
                     1);
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n",
                                "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n",
                                "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n"),
                     4);
}

TEST(minimum_ancestor_quota_applies)
{
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "0::/jobs/a:b/step\n",
                                "/sys/fs/cgroup/jobs/a:b/step/cpu.max", "max 100000\n",
                                "/sys/fs/cgroup/jobs/a:b/cpu.max", "500000 100000\n",
                                "/sys/fs/cgroup/jobs/cpu.max", "700000 100000\n"),
                     5);
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "3:cpuacct,cpu:/pod/one\n0::/\n",
                                "/sys/fs/cgroup/cpu/pod/one/cpu.cfs_quota_us", "-1\n",
                                "/sys/fs/cgroup/cpu/pod/one/cpu.cfs_period_us", "100000\n",
                                "/sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us", "600000\n",
                                "/sys/fs/cgroup/cpu/pod/cpu.cfs_period_us", "100000\n"),
                     6);
}

TEST(absent_quota_is_unlimited)
{
    assert_true(QUOTA_WITH(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/cpu.max", "max 100000\n") ==
                SIZE_MAX);
    assert_true(QUOTA_WITH(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/cpu.max", "100000 0\n") ==
                SIZE_MAX);
    assert_true(QUOTA_WITH(CGROUP_FILE, "nonsense\n1:\n") == SIZE_MAX);
    assert_true(QUOTA_WITH("/another", "file") == SIZE_MAX);
}

TEST(cpu_quota_caps_thread_count)
{
    setenv("OMP_NUM_THREADS", "64,2", true);
    assert_int_equal(QUOTA_WITH(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/cpu.max", "300000 100000\n"),
                     3);
    assert_int_equal(purelin_about().threads, 3);
}

TEST(memory_quota_is_read_from_cgroup_v1_and_v2)
{
    SET_FILES(CGROUP_FILE, "0::/a/b\n", "/sys/fs/cgroup/a/b/memory.max", "max\n",
              "/sys/fs/cgroup/a/memory.max", "5000000\n");
    assert_int_equal(pl_read_memory_quota(), 5000000);
    SET_FILES(CGROUP_FILE, "4:memory:/a\n0::/\n", "/sys/fs/cgroup/memory/a/memory.limit_in_bytes",
              "7000000\n", "/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(pl_read_memory_quota(), 7000000);
}

TEST(allocation_above_memory_quota_fails)
{
    constexpr size_t DOUBLES_IN_30_MB = 3'750'000;
    SET_FILES(CGROUP_FILE, "0::/\n", "/sys/fs/cgroup/memory.max", "100000000\n");
    assert_int_equal(pl_get_memory_limit(), 100000000);
    pl_arena arena = {};
    for (int round = 0; round < 2; round++) {
        assert_non_null(pl_arena_doubles(&arena, 2, DOUBLES_IN_30_MB));
        assert_null(pl_arena_doubles(&arena, 2, DOUBLES_IN_30_MB));
        pl_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(container_root_cgroup_quota_is_read),
        cmocka_unit_test(minimum_ancestor_quota_applies),
        cmocka_unit_test(absent_quota_is_unlimited),
        cmocka_unit_test(cpu_quota_caps_thread_count),
        cmocka_unit_test(memory_quota_is_read_from_cgroup_v1_and_v2),
        cmocka_unit_test(allocation_above_memory_quota_fails),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
