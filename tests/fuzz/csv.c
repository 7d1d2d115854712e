/* Delimited text, plain or compressed. The last byte selects the options. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size)
        read_table(bytes, size - 1, bytes[size - 1]);
    return 0;
}
