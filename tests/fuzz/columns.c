/* Lists of columns. The first line is the list, and each other line is a column's name. */
#include "fuzz.h"
#include "purelin_table.h"

enum { MAX_NAMES = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size), *rest = text, *names[MAX_NAMES];
    char *list = strdup(strsep(&rest, "\n"));
    size_t count = 0, index_count = 0;
    while (rest && count < MAX_NAMES)
        names[count++] = strdup(strsep(&rest, "\n"));
    size_t *indices = calloc(count ? count : 1, sizeof *indices);
    purelin_error error = {};
    if (check_status(purelin_select_columns(list, "inputs", (const char *const *)names, count,
                                            indices, &index_count, &error),
                     &error)) {
        bool seen[MAX_NAMES] = {false};
        for (size_t i = 0; i < index_count; i++) {
            REQUIRE(indices[i] < count && !seen[indices[i]]);
            seen[indices[i]] = true;
        }
    }
    while (count)
        free(names[--count]);
    free(indices);
    free(list);
    free(text);
    return 0;
}
