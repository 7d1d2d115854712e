/* NumPy's arrays. The last byte selects the options. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char magic[] = "\x93NUMPY";
    if (size < sizeof magic || memcmp(bytes, magic, sizeof magic - 1) != 0)
        return -1; /* libFuzzer then leaves it out of the corpus */
    read_table(bytes, size - 1, bytes[size - 1]);
    return 0;
}
