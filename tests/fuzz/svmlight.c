/* svmlight text. The last byte selects the options. */
#include "fuzz.h"

/* An index of five to seven digits makes so many inputs that a run would take milliseconds. */
static bool has_large_index(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0, digits = 0; i < size; i++) {
        if (bytes[i] == ':' && digits >= 5 && digits <= 7)
            return true;
        digits = bytes[i] >= '0' && bytes[i] <= '9' ? digits + (digits || bytes[i] != '0') : 0;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const ranges[] = {nullptr, nullptr, "0-99", "20"};
    if (!size)
        return 0;
    unsigned bits = bytes[size - 1];
    read_table_with_options(
        bytes, size - 1,
        (purelin_table_options){.features = ranges[has_large_index(bytes, size) ? 2 : bits & 3],
                                .classify = bits & 4,
                                .missing_codes = bits & 8 ? "1,x" : nullptr,
                                .inputs = bits & 16 ? "f3,f1" : nullptr,
                                .skip = bits >> 5 & 1,
                                .part = bits >> 6 == 3,
                                .part_count = bits >> 6 & 2});
    return 0;
}
