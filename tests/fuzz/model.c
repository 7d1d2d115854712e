/* Saved models. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    purelin_error error = {};
    purelin_model *model = nullptr;
    /* One input in eight keeps its framing unrepaired. */
    char *file = size % 8 == 7 ? nullptr : repair_framing(bytes, size);
    purelin_status status = purelin_model_decode(file ? (void *)file : bytes, size, &model, &error);
    free(file);
    if (check_status(status, &error))
        exercise_model(model);
    purelin_model_free(model);
    return 0;
}
