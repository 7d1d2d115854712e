/* Saved files round-trip exactly, corruption is rejected, and a failed save preserves the old file.
 */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "assert_model.h"
#include "jobs.h"
#include "model/model.h"
#include "support.h"

static purelin_model *fit_job(const job *job_case)
{
    purelin_model *model = nullptr;
    assert_int_equal(purelin_fit(&job_case->data, &job_case->options, &model, nullptr), PURELIN_OK);
    return model;
}

TEST(every_report_field_round_trips)
{
    bool seen[PL_FIELD_GROUPS] = {false};
    for (size_t i = 0; get_job(i); i++) {
        purelin_model *model = fit_job(get_job(i)), *copy = nullptr;
        void *bytes = nullptr;
        size_t size = 0;
        assert_int_equal(purelin_model_encode(model, &bytes, &size, nullptr), PURELIN_OK);
        assert_int_equal(purelin_model_decode(bytes, size, &copy, nullptr), PURELIN_OK);
        assert_same_model(copy, model);
        purelin_field field;
        for (size_t f = 0; pl_get_field(f); f++)
            seen[pl_get_field(f)->group] |= pl_read_field(copy, pl_get_field(f), &field);
        purelin_free(bytes);
        purelin_model_free(model);
        purelin_model_free(copy);
    }
    assert_null(memchr(seen, false, sizeof seen));
}

TEST(summary_round_trips)
{
    for (size_t i = 0; get_job(i); i++) {
        purelin_summary *summary = summarize_in_batches(get_job(i)->data, get_job(i)->data.x.rows),
                        *copy = nullptr;
        void *bytes = nullptr, *reencoded = nullptr;
        size_t size = 0, reencoded_size = 0;
        assert_int_equal(purelin_summary_encode(summary, &bytes, &size, nullptr), PURELIN_OK);
        assert_int_equal(purelin_summary_decode(bytes, size, &copy, nullptr), PURELIN_OK);
        assert_int_equal(purelin_summary_encode(copy, &reencoded, &reencoded_size, nullptr),
                         PURELIN_OK);
        assert_int_equal(reencoded_size, size);
        assert_memory_equal(reencoded, bytes, size);
        double mse = solve_or_fail(summary, OPTIONS(.ridge = 1))->mse[0];
        assert_near(solve_or_fail(copy, OPTIONS(.ridge = 1))->mse[0], mse);
        purelin_free(bytes);
        purelin_free(reencoded);
        purelin_summary_free(summary);
        purelin_summary_free(copy);
    }
}

/* From a copy of exactly this size, so that a sanitizer sees any read past it. */
static void assert_damaged(const void *bytes, size_t size, bool is_model)
{
    void *copy = memcpy(malloc(size + !size), bytes, size);
    purelin_model *model = nullptr;
    purelin_summary *summary = nullptr;
    assert_int_equal(is_model ? purelin_model_decode(copy, size, &model, nullptr)
                              : purelin_summary_decode(copy, size, &summary, nullptr),
                     PURELIN_BAD_DATA);
    assert_true(!model && !summary);
    free(copy);
}

static void assert_corruptions_rejected(void *file, size_t size, bool is_model)
{
    unsigned char *bytes = realloc(file, size + 1);
    bytes[size] = 0;
    assert_damaged(bytes, size + 1, is_model);
    assert_damaged(bytes, size, !is_model);
    for (size_t offset = 0; offset < size; offset++) {
        assert_damaged(bytes, offset, is_model);
        for (int bit = 0; bit < 8; bit++) {
            bytes[offset] ^= 1U << bit;
            assert_damaged(bytes, size, is_model);
            bytes[offset] ^= 1U << bit;
        }
    }
    free(bytes);
}

TEST(truncations_and_bit_flips_are_rejected)
{
    const job *job_case = get_job(0);
    purelin_model *model = fit_job(job_case);
    purelin_summary *summary = summarize_in_batches(job_case->data, job_case->data.x.rows);
    void *bytes = nullptr;
    size_t size = 0;
    assert_int_equal(purelin_model_encode(model, &bytes, &size, nullptr), PURELIN_OK);
    assert_corruptions_rejected(bytes, size, true);
    assert_int_equal(purelin_summary_encode(summary, &bytes, &size, nullptr), PURELIN_OK);
    assert_corruptions_rejected(bytes, size, false);
    purelin_model_free(model);
    purelin_summary_free(summary);
}

/* Removes a directory and its files, and returns their count. */
static int remove_directory(const char *directory)
{
    int count = 0;
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += unlinkat(dirfd(listing), entry->d_name, 0) == 0; // NOLINT(*StdCLibrary*)
    assert_true(listing && closedir(listing) == 0 && rmdir(directory) == 0);
    return count;
}

/* Saves over a file in a process whose files may hold only 100 bytes, and gives its wait status.
 * Unless it is ignored, SIGXFSZ kills that process in the middle of the write. */
static int save_with_size_limit(void (*handler)(int))
{
    char directory[] = "files-XXXXXX", path[32];
    snprintf(path, sizeof path, "%s/model", mkdtemp(directory));
    purelin_model *old = fit_job(get_job(0)), *new = fit_job(get_job(1)), *loaded = nullptr;
    assert_int_equal(purelin_model_save(old, path, nullptr), PURELIN_OK);
    pid_t child = fork();
    if (!child) {
        purelin_error error;
        signal(SIGXFSZ, handler);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
        _exit(purelin_model_save(new, path, &error) != PURELIN_IO || !strstr(error.message, path) ||
              !strstr(error.message, strerror(EFBIG)));
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(purelin_model_load(path, &loaded, nullptr), PURELIN_OK);
    assert_same_model(loaded, old);
    int files = remove_directory(directory);
    assert_true(files == 1 || WIFSIGNALED(status));
    purelin_model_free(old);
    purelin_model_free(new);
    purelin_model_free(loaded);
    return status;
}

TEST(full_disk_preserves_existing_file)
{
    assert_int_equal(save_with_size_limit(SIG_IGN), 0);
}

TEST(kill_during_save_preserves_existing_file)
{
    assert_int_equal(WTERMSIG(save_with_size_limit(SIG_DFL)), SIGXFSZ);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_report_field_round_trips),
        cmocka_unit_test(summary_round_trips),
        cmocka_unit_test(truncations_and_bit_flips_are_rejected),
        cmocka_unit_test(full_disk_preserves_existing_file),
        cmocka_unit_test(kill_during_save_preserves_existing_file),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
