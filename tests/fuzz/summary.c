/* Saved summaries. */
#include "fuzz.h"

static void solve_summary(const purelin_summary *summary, size_t seed)
{
    static const purelin_options option_sets[] = {{},
                                                  {.stats = true},
                                                  {.no_bias = true},
                                                  {.ridge = 1},
                                                  {.ridge_choice = PURELIN_RIDGE_GCV},
                                                  {.solver = "qr"},
                                                  {.solver = "svd"}};
    purelin_error error = {};
    purelin_model *model = nullptr;
    const purelin_options *options =
        &option_sets[seed % (sizeof option_sets / sizeof *option_sets)];
    if (check_status(purelin_summary_solve(summary, options, &model, &error), &error))
        exercise_model(model);
    purelin_model_free(model);
}

static void save_and_load(const purelin_summary *summary)
{
    purelin_error error = {};
    purelin_summary *copy = nullptr;
    void *bytes = nullptr;
    size_t size = 0;
    if (check_status(purelin_summary_encode(summary, &bytes, &size, &error), &error))
        REQUIRE(purelin_summary_decode(bytes, size, &copy, nullptr) == PURELIN_OK);
    purelin_summary_free(copy);
    purelin_free(bytes);
}

static void exercise_summary(purelin_summary *summary, const purelin_summary *duplicate,
                             size_t seed)
{
    const purelin_schema *schema = purelin_summary_schema(duplicate);
    purelin_error error = {};
    purelin_summary *selected = nullptr;
    purelin_data data;
    solve_summary(summary, seed);
    if (!schema || !make_rows(schema, &data))
        return;
    check_status(purelin_summary_merge(summary, duplicate, &error), &error);
    if (seed % 2)
        check_status(purelin_summary_add(summary, &data, nullptr, &error), &error);
    check_status(purelin_summary_seal(summary, "shard", &error), &error);
    REQUIRE(purelin_summary_missing(summary, 0) >= purelin_summary_missing(duplicate, 0));
    save_and_load(summary);
    if (schema->input_count &&
        check_status(purelin_summary_select(summary, &schema->inputs[0].name, 1, &selected, &error),
                     &error))
        solve_summary(selected, seed + 1);
    purelin_summary_free(selected);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    purelin_error error = {};
    purelin_summary *summary = nullptr, *duplicate = nullptr;
    char *file = repair_framing(bytes, size);
    size_t seed = 0;
    for (size_t i = 0; i < size; i++)
        seed += bytes[i];
    if (check_status(purelin_summary_decode(file, size, &summary, &error), &error)) {
        REQUIRE(purelin_summary_decode(file, size, &duplicate, nullptr) == PURELIN_OK);
        exercise_summary(summary, duplicate, seed);
    }
    purelin_summary_free(summary);
    purelin_summary_free(duplicate);
    free(file);
    return 0;
}
