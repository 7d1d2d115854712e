/* Trains on columns of several types, as Arrow stores them: price = 20 rooms + 50 in the harbour.
 */
#include <stdio.h>

#include <purelin.h>

enum { ROWS = 5 };

int main(void)
{
    const int32_t rooms[ROWS] = {2, 3, 0, 4, 5};
    const uint8_t rooms_validity[] = {0x1b}; /* the third is null */
    const int8_t districts[ROWS] = {0, 1, 0, 1, 0};
    const double prices[ROWS] = {90, 60, 75, 80, 150};
    const purelin_column columns[] = {{.name = "rooms"},
                                      {.name = "district",
                                       .categorical = true,
                                       .levels = (const char *[]){"harbour", "centre"},
                                       .level_count = 2}};
    const purelin_column_group groups[] = {
        {.role = PURELIN_INPUT,
         .values = {rooms, PURELIN_I32, ROWS, 1, sizeof *rooms, 0},
         .columns = &columns[0],
         .validity = rooms_validity},
        {.role = PURELIN_INPUT,
         .values = {districts, PURELIN_I8, ROWS, 1, sizeof *districts, 0},
         .columns = &columns[1]},
        {.role = PURELIN_TARGET, .values = purelin_row_major(prices, ROWS, 1)}};
    purelin_batch batch = {.groups = groups, .group_count = 3, .rows = ROWS};
    purelin_data data = {.batches = &batch, .batch_count = 1, .has_missing = true};

    purelin_model *model = NULL;
    purelin_error error;
    if (purelin_fit(&data, NULL, &model, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const purelin_report *report = purelin_model_report(model);
    for (size_t j = 0; j < report->input_count; j++)
        printf("%s: %g\n", report->inputs[j], report->weights[j]);
    printf("rows dropped: %zu\n", report->dropped_rows);
    purelin_model_free(model);
    return 0;
}
