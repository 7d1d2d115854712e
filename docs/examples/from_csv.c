/* Trains on a CSV file. The path "-" is standard input. */
#include <stdio.h>

#include <purelin_table.h>

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "-";
    purelin_table_options options = {.paths = &path, .path_count = 1, .targets = "y"};
    purelin_table *table = NULL;
    purelin_model *model = NULL;
    purelin_error error;
    bool failed = purelin_table_open(&options, &table, &error) ||
                  purelin_fit_source(purelin_table_source(table), NULL, &model, &error);
    for (size_t i = 0; purelin_table_note(table, i); i++)
        fprintf(stderr, "note: %s\n", purelin_table_note(table, i));
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        const purelin_report *report = purelin_model_report(model);
        for (size_t i = 0; i < report->input_count; i++)
            printf("%s: %g\n", report->inputs[i], report->weights[i]);
        printf("bias: %g\n", report->bias[0]);
    }
    purelin_model_free(model);
    purelin_table_close(table);
    return failed;
}
