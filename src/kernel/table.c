#include "kernel/internal.h"

#define INITIALIZE(member, function) .member = (function),

const pl_kernel ISA_NAME(kernel) = {
    .name = EXPAND_AND_STRINGIFY(INSTRUCTION_SET), .lanes = LANES, FOR_EACH_KERNEL(INITIALIZE)};
